//! Google ADK sessions: one list of events, each with its author.

mod event;

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use rustc_hash::FxHashMap;

use self::event::{FunctionCall, FunctionResponse, Happening};
use super::{
    Importer, Opened,
    log::{Log, Slot, failed_if},
    read::{Files, Part, Source, Text},
};
use crate::{
    event::{BodyRef, Call, CallId, Link, Micros, Name, Response, RunId, Start, Status, Stop},
    feed::Progress,
};

pub fn open(path: &Path) -> Opened {
    let importer = Adk { source: Source::document(path, "\"events\"", event::parse), session: Session::default() };
    Opened { importer: Box::new(importer), files: Files::new(Some(path), event::decode), title: None }
}

struct Adk {
    source: Source<Happening>,
    session: Session,
}

impl Importer for Adk {
    fn advance(&mut self, log: &mut Log) -> Result<Progress> {
        self.source.read()?.into_iter().for_each(|happening| self.session.apply(happening, log));
        let progress = self.source.progress();
        if progress.done == progress.total {
            self.session.catch_up(log);
        }
        Ok(progress)
    }

    /// A session is saved whole.
    fn is_growing(&self) -> bool {
        false
    }
}

#[derive(Default)]
struct Session {
    runs: FxHashMap<String, RunId>,
    /// By id, or by tool where they have none.
    calls: FxHashMap<Name, Vec<Called>>,
    /// The latest transfer to each agent.
    transfers: FxHashMap<Name, CallId>,
    /// What the user has said, which is for whoever acts next.
    prompts: Vec<(Micros, Text)>,
    /// The user's latest words, which go with the conversation when it is handed over.
    topic: Text,
    latest: Option<RunId>,
    /// How children end whose calls have results, unless they speak again: a shared result has its first part's time.
    endings: BTreeMap<RunId, (Slot, Status, BodyRef)>,
}

struct Called {
    call: CallId,
    arguments: Text,
    is_transfer: bool,
    has_result: bool,
    child: Option<RunId>,
}

impl Session {
    fn apply(&mut self, mut happening: Happening, log: &mut Log) {
        let (t, results) = (happening.t, std::mem::take(&mut happening.results));
        if &*happening.author == "user" {
            if happening.has_text {
                self.topic = Text { body: Part::Message.of(happening.words.body), ..happening.words };
                self.prompts.push((t, self.topic));
            }
        } else {
            let run = self.run(&happening, log);
            self.latest = Some(run);
            self.endings.remove(&run);
            self.prompts.drain(..).for_each(|(t, prompt)| log.message(run, t, prompt.body));
            self.act(run, happening, log);
        }
        results.into_iter().for_each(|result| self.result(t, result, log));
    }

    fn run(&mut self, happening: &Happening, log: &mut Log) -> RunId {
        let author = &happening.author;
        let scope = happening.scopes.iter().flatten().find(|scope| self.calls.contains_key(*scope));
        let id = scope.map_or_else(|| author.to_string(), |scope| format!("{author}@{scope}"));
        if let Some(&run) = self.runs.get(&id) {
            return run;
        }
        let start = |link| Start { agent: author.clone(), link, source_id: Some(id.clone()), ..Start::default() };
        // The file has no event for a start, so a child begins with its call.
        let run = if let Some(called) = scope.and_then(|scope| self.calls.get_mut(scope)?.last_mut()) {
            let task = Text { body: Part::Prompt.of(called.arguments.body), ..called.arguments };
            *called.child.insert(log.start(0, start(Some(log.link_to(called.call))), task))
        } else if let Some(call) = self.transfers.remove(author) {
            log.start(0, start(Some(Link { handoff: true, ..log.link_to(call) })), self.topic)
        } else {
            let (t, task) = if self.prompts.is_empty() { (happening.t, self.topic) } else { self.prompts.remove(0) };
            log.start(t, start(None), task)
        };
        self.runs.insert(id, run);
        run
    }

    fn act(&mut self, run: RunId, happening: Happening, log: &mut Log) {
        let Happening { t, usage, words, is_cut_off, .. } = happening;
        let (error, reason) = happening.error.unzip();
        if happening.is_model_call {
            let mut exchange = log.exchange(run, t, happening.model);
            exchange.body = words.body;
            let stop = if is_cut_off { Stop::Length } else { error.as_ref().map_or(Stop::End, |_| Stop::Broken) };
            log.close(&exchange, Response { stop, error, usage, ..Response::default() });
        } else {
            // A response that was blocked, or spent all its tokens on thought, has no content and is still paid for.
            if usage.is_some() {
                log.spend(run, t, happening.model.as_deref(), Response { usage, ..Response::default() });
            }
            (words.body != BodyRef::NONE).then(|| log.note(run, t, words.body));
            reason.into_iter().for_each(|reason| log.error(run, t, reason));
        }
        if happening.calls.is_empty() {
            match reason {
                _ if is_cut_off => log.end(run, t, Status::CutOff, Part::Answer.of(words.body)),
                Some(reason) => log.end(run, t, Status::Failed, reason),
                None if happening.has_text => log.end(run, t, Status::Done, Part::Answer.of(words.body)),
                None => {}
            }
        }
        for FunctionCall { id, tool, arguments, transfer } in happening.calls {
            let (key, is_transfer) = (id.clone().unwrap_or_else(|| tool.clone()), transfer.is_some());
            let event = Call { tool, id: id.as_deref().map(Box::from), delegation: is_transfer, ..Call::default() };
            let call = log.call(run, t, event, arguments);
            let same = self.calls.entry(key).or_default();
            same.retain(|called| !called.has_result);
            same.push(Called { call, arguments, is_transfer, has_result: false, child: None });
            self.transfers.extend(transfer.map(|agent| (agent, call)));
        }
    }

    fn result(&mut self, t: Micros, result: FunctionResponse, log: &mut Log) {
        let Some(same) = self.calls.get_mut(&result.key) else { return };
        // A long-running tool answers more than once.
        let at = same.iter().position(|called| !called.has_result).unwrap_or(same.len() - 1);
        let (called, status) = (&mut same[at], failed_if(result.is_error));
        let run = log.link_to(called.call).parent;
        if result.is_error && result.awaits_confirmation {
            return log.error(run, t, result.text.body);
        }
        called.has_result = true;
        self.endings.extend(called.child.map(|child| (child, (log.slot(child, t), status, result.text.body))));
        log.outcome(called.call, t, status, false, result.text);
        if called.is_transfer && !result.is_error {
            log.end(run, t, Status::HandedOff, BodyRef::NONE);
        }
    }

    /// Also shows what the user said last, though nobody has answered.
    fn catch_up(&mut self, log: &mut Log) {
        std::mem::take(&mut self.endings).into_values().for_each(|(slot, status, body)| log.end_in(slot, status, body));
        if let Some(run) = self.latest {
            self.prompts.drain(..).for_each(|(t, prompt)| log.message(run, t, prompt.body));
        }
    }
}
