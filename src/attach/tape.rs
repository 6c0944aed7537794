//! A recording as a source of answers for a program. Places are only inferred here, so requests are matched by content.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    extra::{self, Extra},
    heard::Heard,
    history::{History, Message, Reader},
    splice::Fate,
    tracker::{Change, Tracker},
};
use crate::{
    compare,
    event::{Body, CallId, Hash, ItemId, Json, Kind, Name, RequestId, Response, RunId, Status, Stop},
    feed::Edit,
    gate::Halt,
    text::{Secrets, plural},
    tree::{CallNode, Loaded, Row, RunNode},
    wire::{Reply, Request},
};

/// Settings that say nothing about the answer, and may differ from run to run.
const VOLATILE: [&str; 8] = [
    "stream",
    "stream_options",
    "previous_response_id",
    "conversation",
    "user",
    "metadata",
    "prompt_cache_key",
    "safety_identifier",
];

/// What became of a recorded call, or what a fork makes of it.
#[derive(Default)]
pub struct Past {
    pub id: Option<CallId>,
    pub fate: Option<Fate>,
    pub overruled: Option<String>,
    pub is_forked: bool,
}

#[derive(Default)]
pub struct Found {
    pub change: Option<Change>,
    /// Absent if the model has to be asked.
    pub recorded: Option<(Heard, Vec<Past>, Response)>,
}

struct Entry {
    request: RequestId,
    run: RunId,
    response: Row,
    calls: Vec<CallId>,
    /// The request's exact key, and the system prompt that the program sent.
    key: Hash,
    system: Option<Hash>,
    change: Option<Change>,
    /// A fork asks this one again.
    is_live: bool,
    is_used: bool,
}

pub struct Tape {
    recording: Arc<Loaded>,
    /// A miss goes upstream.
    pub goes_live: bool,
    edit: Option<Edit>,
    entries: Vec<Entry>,
    /// By the key without clocks.
    index: FxHashMap<Hash, Vec<usize>>,
}

impl Tape {
    pub fn new(recording: Arc<Loaded>, goes_live: bool, edit: Option<Edit>) -> Result<Self> {
        let mut tape =
            Self { recording: recording.clone(), goes_live, edit, entries: Vec::new(), index: FxHashMap::default() };
        let mut items = Items {
            recording: &recording,
            reader: Reader::new(Secrets::default(), true),
            messages: FxHashMap::default(),
        };
        recording.tree.runs().try_for_each(|run| tape.add_run(run, &mut items))?;
        tape.apply_edit()?;
        Ok(tape)
    }

    fn add_run(&mut self, run: &RunNode, items: &mut Items) -> Result<()> {
        let (recording, mut overridden) = (items.recording, None);
        let (mut last, mut failures) = (None::<usize>, Vec::<usize>::new());
        for &row in &run.rows {
            let event = recording.tree.event(row);
            match &event.kind {
                Kind::Override(change) => {
                    let Body { text, data, .. } = recording.body(row)?;
                    let own: (Json, Option<Json>) = data.context("an override lacks the program's request")?.read()?;
                    overridden = Some((
                        Change { model: change.model.clone(), instructions: change.instructions.then_some(text) },
                        own,
                    ));
                }
                Kind::Response(response) if response.stop != Stop::Cancelled => {
                    let (mut frame, history) = items.request(response.request)?;
                    overridden.iter().for_each(|(_, own)| (frame.settings, frame.system) = own.clone());
                    let [key, loose] = keys(&frame, &history, &items.reader);
                    // Failed attempts count only if none succeeded after them.
                    failures.retain(|&n| self.entries[n].key == key);
                    match response.error {
                        Some(_) => failures.push(self.entries.len()),
                        None => failures.drain(..).for_each(|n| self.entries[n].is_used = true),
                    }
                    last = Some(self.entries.len());
                    self.index.entry(loose).or_default().push(self.entries.len());
                    self.entries.push(Entry {
                        request: response.request,
                        run: run.id,
                        response: row,
                        calls: Vec::new(),
                        key,
                        system: frame.system.as_ref().map(Json::hash),
                        change: overridden.as_ref().map(|(change, _)| change.clone()),
                        is_live: self.goes_live && response.error.is_some(),
                        is_used: false,
                    });
                }
                Kind::Call(_) => last.into_iter().for_each(|n| self.entries[n].calls.extend(event.call)),
                _ => {}
            }
        }
        Ok(())
    }

    fn apply_edit(&mut self) -> Result<()> {
        let tree = &self.recording.tree;
        match &self.edit {
            Some(Edit::Request { request, instructions, model }) => {
                let row = tree.exchange(*request).with_context(|| format!("there is no request {request}"))?.request;
                let is_here = |entry: &&mut Entry| Some(entry.run) == tree.event(row).run && entry.request >= *request;
                // The provider is the program's to choose.
                let model = model.as_deref().map(|model| Name::from(without_provider(model)));
                let change = (model.is_some() || instructions.is_some())
                    .then(|| Change { model, instructions: instructions.clone() });
                for entry in self.entries.iter_mut().filter(is_here) {
                    (entry.is_live, entry.change) = (true, change.clone().or(entry.change.take()));
                }
            }
            Some(Edit::Call { call, .. }) => {
                let children = &tree.call(*call).with_context(|| format!("there is no call {call}"))?.runs;
                let below: FxHashSet<_> =
                    children.iter().flat_map(|&run| tree.subtree(run)).map(|run| run.id).collect();
                self.entries.iter_mut().for_each(|entry| entry.is_live |= below.contains(&entry.run));
            }
            Some(Edit::Again { .. }) => bail!(
                "an attached program runs its own calls, so one cannot be run again beside it; fork there instead"
            ),
            Some(Edit::Result { .. } | Edit::Scenario) | None => {}
        }
        Ok(())
    }

    /// Uses up the recorded reply to a request of `run`. A miss is an error unless the tape goes live.
    pub(super) fn take(
        &mut self,
        frame: &Request,
        history: &History,
        run: RunId,
        tracker: &mut Tracker,
    ) -> Result<Found, Halt> {
        let ([key, loose], (past, caller)) = (keys(frame, history, &tracker.reader), tracker.counterpart(run));
        let is_called_alike = |run| caller.is_some() && self.recording.tree.run(run).and_then(RunNode::call) == caller;
        let unused = self.index.get(&loose).into_iter().flatten().filter(|&&n| !self.entries[n].is_used);
        let likeness = |entry: &Entry| (entry.key == key, Some(entry.run) == past, is_called_alike(entry.run));
        let found = unused.max_by_key(|&&n| (likeness(&self.entries[n]), std::cmp::Reverse(self.entries[n].request)));
        let Some(&n) = found else {
            let (seq, difference) = self.difference(frame, history, (past, caller))?;
            let name = &tracker.run(run).name.clone();
            if !self.goes_live {
                return Err(Halt::Differs(
                    seq,
                    format!("a request of {name} is not in the recording: {difference}\n--fork would ask the model"),
                ));
            } else if !std::mem::replace(&mut tracker.run(run).is_live, true) {
                tracker.log.warn(run, format!("{name} goes live: {difference}"));
            }
            return Ok(Found::default());
        };
        self.entries[n].is_used = true;
        let entry = &self.entries[n];
        let run_state = tracker.run(run);
        (run_state.past, run_state.is_live) = (Some(entry.run), run_state.is_live || entry.is_live);
        if entry.key != key && !std::mem::replace(&mut run_state.is_loose, true) {
            let text = format!(
                "a request of {} differs from the recorded one in times or UUIDs, which are ignored",
                run_state.name
            );
            tracker.log.warn(run, text);
        }
        let is_changed = entry.change.is_none() && tracker.run(run).change.is_some();
        let mut recorded = (!entry.is_live && !is_changed).then(|| self.read(entry)).transpose()?;
        if let Some((heard, past, _)) = &recorded
            && let Some(flaw) = extra::flaw(frame, heard, past.iter().map(|call| call.fate.as_ref()))
        {
            let text = format!("a reply to {} cannot be replayed: {flaw}", tracker.run(run).name);
            if !self.goes_live {
                let seq = self.recording.tree.event(entry.response).seq;
                return Err(Halt::Differs(seq, format!("{text}\n--fork would ask the model")));
            }
            tracker.log.warn(run, text);
            recorded = None;
        }
        Ok(Found { change: entry.change.clone(), recorded })
    }

    fn read(&self, entry: &Entry) -> Result<(Heard, Vec<Past>, Response)> {
        let Loaded { tree, bodies, .. } = &*self.recording;
        let Kind::Response(response) = &tree.event(entry.response).kind else { unreachable!("entries are responses") };
        let items = response.items.iter().map(|&item| tree.read_item(item, &**bodies)).collect::<Result<_>>()?;
        let Extra { head, status, body } =
            self.recording.body(entry.response)?.data.map(|it| it.read()).transpose()?.unwrap_or_default();
        let reply = Reply { items, stop: response.stop, error: response.error.clone(), usage: response.usage };
        let was_cut = reply.error.is_some() && entry.calls.is_empty();
        let past = entry
            .calls
            .iter()
            .filter_map(|&call| tree.call(call))
            .map(|call| self.past(call))
            .collect::<Result<_>>()?;
        let rest = body.map(String::into_bytes);
        Ok((Heard { reply, head, status, rest, was_cut, ..Heard::default() }, past, Response::clone(response)))
    }

    fn past(&self, call: &CallNode) -> Result<Past> {
        let forked = |fate| Ok(Past { id: Some(call.id), fate: Some(fate), overruled: None, is_forked: true });
        let result =
            || anyhow::Ok(call.result.map(|row| self.recording.body(row)).transpose()?.unwrap_or_default().text);
        let (fate, overruled) = match (&self.edit, call.exec, call.life.last()) {
            (Some(Edit::Call { call: id, arguments }), ..) if *id == call.id => {
                return forked(Fate::Shown(arguments.clone()));
            }
            (Some(Edit::Result { call: id, text }), ..) if *id == call.id => {
                return forked(Fate::Withheld(Status::Answered, text.clone()));
            }
            (_, None, status @ (Status::Denied | Status::Answered)) => (Some(Fate::Withheld(status, result()?)), None),
            (_, Some(exec), status) => (
                Some(Fate::Shown(self.recording.body(exec)?.arguments)),
                (status == Status::Answered).then(result).transpose()?,
            ),
            _ => (None, None),
        };
        Ok(Past { id: Some(call.id), fate, overruled, is_forked: false })
    }

    /// How a request differs from the unused one that it most likely stands for, and the `seq` of that.
    fn difference(
        &self,
        frame: &Request,
        history: &History,
        (past, caller): (Option<RunId>, Option<CallId>),
    ) -> Result<(u64, String)> {
        let (tree, system) = (&self.recording.tree, frame.system.as_ref().map(Json::hash));
        let is_called_alike = |run| tree.run(run).and_then(RunNode::call) == caller;
        let likeness = |it: &&Entry| {
            (Some(it.run) == past, is_called_alike(it.run), it.system == system, std::cmp::Reverse(it.request))
        };
        let unused = self.entries.iter().filter(|entry| !entry.is_used && past.is_none_or(|past| past == entry.run));
        let Some(nearest) = unused.max_by_key(likeness) else {
            return Ok((0, "the recording has no more requests like it".into()));
        };
        let actual =
            Request { messages: history.messages.iter().map(|it| it.stored.clone()).collect(), ..frame.clone() };
        let recorded = tree.rebuild(nearest.request, &*self.recording.bodies)?;
        Ok((tree.event(nearest.response).seq, compare::requests(&recorded, &actual)))
    }

    /// The tools that were called.
    pub(super) fn tools(&self) -> impl Iterator<Item = Name> {
        self.recording.tree.calls().map(|call| call.tool.clone())
    }

    /// If a replay did not get through the recording: the `seq` of the first answer left, and how many there are.
    pub(super) fn leftovers(&self) -> Option<(u64, String)> {
        let left = self.entries.iter().filter(|entry| !entry.is_used && !self.goes_live);
        let seq = left.clone().map(|entry| self.recording.tree.event(entry.response).seq).min()?;
        Some((seq, format!("the program did not make {} of the recording", plural(left.count(), "request"))))
    }

    pub(super) fn is_finished(&self) -> bool {
        self.recording.tree.status() != Status::Unfinished
    }
}

/// Reads a recording's requests, and each message in them once.
struct Items<'a> {
    recording: &'a Loaded,
    reader: Reader,
    messages: FxHashMap<ItemId, Arc<Message>>,
}

impl Items<'_> {
    fn request(&mut self, id: RequestId) -> Result<(Request, History)> {
        let Loaded { tree, bodies, .. } = self.recording;
        let input = tree.input(id).with_context(|| format!("request {id} is missing from the recording"))?;
        let (protocol, read) = (input.protocol, |item| tree.read_item(item, &**bodies));
        let (system, tools) = (input.system.map(read).transpose()?, input.tools.map(read).transpose()?);
        let frame = Request { protocol, settings: read(input.settings)?, system, tools, messages: Vec::new() };
        let mut messages = Vec::new();
        for item in tree.messages(id) {
            if !self.messages.contains_key(&item) {
                self.messages.insert(item, self.reader.read(protocol, &read(item)?));
            }
            messages.push(self.messages[&item].clone());
        }
        Ok((frame, History::new(messages)))
    }
}

/// A request's keys: exact, and without clocks and random ids. Neither depends on the order of settings or tools.
fn keys(frame: &Request, history: &History, reader: &Reader) -> [Hash; 2] {
    let settings = reader.masked(&frame.settings).members().unwrap_or_default().into_iter();
    let settings =
        settings.filter(|(key, _)| !VOLATILE.contains(&&**key)).map(|(key, value)| value.content_hash().then(key));
    let tools =
        frame.tool_specs().into_iter().map(|it| it.parameters.content_hash().then(&*it.name).then(it.description));
    let sum = settings.chain(tools).fold(frame.protocol as u64, |sum, hash| sum.wrapping_add(hash.0));
    let instructions = reader
        .keys(&Request { system: frame.system.as_ref().map(|it| reader.masked(it)), ..frame.clone() }.instructions());
    [0, 1].map(|n| history.keys[n].then(instructions[n].0.to_le_bytes()).then(sum.to_le_bytes()))
}

fn without_provider(model: &str) -> &str {
    ["openai/", "openai-responses/", "anthropic/", "gemini/"]
        .iter()
        .find_map(|prefix| model.strip_prefix(prefix))
        .unwrap_or(model)
}
