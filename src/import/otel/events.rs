//! Turns a forest into events: one where each span opens and one where it closes, in order of time.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    forest::{Forest, Index, Tie, preorder},
    siblings::SKEW,
    span::{Role, Span},
};
use crate::{
    event::{BodyRef, Call, Hash, Link, Micros, Note, Response, Start, Status, Stop},
    import::{
        log::{Log, failed_if},
        read::{Part, Text},
    },
};

/// How many marks are logged between two reports of progress.
const BATCH: usize = 8192;

pub struct Events {
    spans: Vec<Span>,
    ties: Vec<Tie>,
    marks: std::vec::IntoIter<Mark>,
    /// Of each span's run, call or request, once it is open.
    ids: Vec<u32>,
    runs: FxHashMap<Index, Run>,
    /// The tool spans that ended before the agents they started.
    outlived: FxHashSet<Index>,
    /// The made-up run of the spans that are under no agent.
    loose: Index,
}

#[derive(Clone, Copy)]
struct Mark {
    t: Micros,
    span: u32,
    opens: bool,
}

/// What a run's own span may not say.
#[derive(Default)]
struct Run {
    task: Text,
    answer: BodyRef,
    has_heir: bool,
}

impl Events {
    pub fn new(spans: Vec<Span>) -> Self {
        let Forest { mut spans, mut ties } = Forest::new(spans);
        let (loose, start) = (spans.len(), spans.first().map_or(0, |span| span.start));
        spans.push(Span { name: Some("(no agent)".into()), start, end: start, ..Span::default() });
        ties.push(Tie::default());
        let mut events = Self {
            ids: vec![0; spans.len()],
            spans,
            ties,
            marks: Vec::new().into_iter(),
            runs: FxHashMap::default(),
            outlived: FxHashSet::default(),
            loose,
        };
        events.gather();
        events.marks = events.marks().into_iter();
        events
    }

    fn is_shown(&self, at: Index) -> bool {
        self.spans[at].role != Role::Other || self.spans[at].rare().error.is_some()
    }

    /// Gives every span a run, and every run what its spans know about it.
    fn gather(&mut self) {
        for at in 0..self.loose {
            let (tie, is_shown) = (self.ties[at], self.is_shown(at));
            if self.spans[at].role == Role::Agent {
                if let Some(giver) = tie.run.filter(|_| tie.handoff) {
                    self.runs.entry(giver).or_default().has_heir = true;
                }
                let is_outlived = |&call: &Index| self.spans[at].end > self.spans[call].end.saturating_add(SKEW);
                self.outlived.extend(tie.call.filter(is_outlived).filter(|_| !tie.handoff));
            } else if is_shown {
                let owner = *self.ties[at].run.get_or_insert(self.loose);
                self.spans[owner].end = self.spans[owner].end.max(self.spans[at].end);
                self.spans[owner].role = Role::Agent;
                let (span, run) = (&self.spans[at], self.runs.entry(owner).or_default());
                if span.role == Role::Model {
                    if run.task.body == BodyRef::NONE {
                        run.task.body = content(span, span.input, Part::Message).body;
                    }
                    run.answer = content(span, span.output, Part::Answer).body;
                }
            }
        }
    }

    /// Where times are equal, the order is that of a walk through the tree.
    fn marks(&mut self) -> Vec<Mark> {
        let owner = |(span, tie): (&Span, &Tie)| {
            tie.run.map(|run| tie.call.filter(|_| span.role == Role::Agent).unwrap_or(run))
        };
        let mut owners: Vec<_> = self.spans.iter().zip(&self.ties).map(owner).collect();
        let (mut marks, mut open) = (Vec::with_capacity(2 * owners.len()), Vec::<Mark>::new());
        for at in preorder(&mut owners) {
            if !self.is_shown(at) {
                continue;
            }
            while let Some(close) = open.pop_if(|outer| Some(outer.span as Index) != owners[at]) {
                marks.push(close);
            }
            let earliest = owners[at].map_or(0, |owner| self.spans[owner].start);
            let span = &mut self.spans[at];
            (span.start, span.end) = (span.start.max(earliest), span.end.max(earliest));
            marks.push(Mark { t: span.start, span: at as u32, opens: true });
            open.push(Mark { t: span.end, span: at as u32, opens: false });
        }
        marks.extend(open.into_iter().rev());
        marks.sort_by_key(|mark| mark.t);
        marks
    }

    /// Says whether there is more.
    pub fn log_some(&mut self, log: &mut Log) -> bool {
        if self.marks.len() == 0 {
            let start = Start { agent: "(no agent)".into(), loose: true, ..Start::default() };
            let (first, run) = (&self.spans[0], log.start(self.spans[0].start, start, Text::default()));
            let slot = log.slot(run, 0);
            log.put(slot, None, Note { warning: true, error: false }, Part::Note.of(first.body));
            log.end(run, 0, Status::Done, BodyRef::NONE);
        }
        for _ in 0..BATCH {
            let Some(Mark { t, span, opens }) = self.marks.next() else { break };
            if opens { self.open(span as Index, t, log) } else { self.close(span as Index, t, log) }
        }
        self.marks.len() > 0
    }

    fn id(&self, at: Option<Index>) -> Option<u32> {
        at.map(|at| self.ids[at]).filter(|&id| id > 0)
    }

    fn open(&mut self, at: Index, t: Micros, log: &mut Log) {
        let (id, tie) = (std::mem::take(&mut self.spans[at].id), self.ties[at]);
        let (span, owner) = (&self.spans[at], self.id(tie.run));
        let name = span.name.clone();
        self.ids[at] = match (span.role, owner) {
            (Role::Agent, _) => {
                let (handoff, guess) = (tie.handoff || span.rare().handoff, tie.guess || span.rare().guess);
                let link = owner.map(|parent| Link { parent, call: self.id(tie.call), handoff, guess });
                let task = match content(span, span.input, Part::Message) {
                    own if own.body != BodyRef::NONE => own,
                    none => self.runs.get(&at).map_or(none, |run| run.task),
                };
                let (agent, loose) = (name.unwrap_or_default(), at == self.loose);
                log.start(
                    t,
                    Start { agent, link, loose, source_id: (!id.is_empty()).then(|| id.into()), ..Start::default() },
                    task,
                )
            }
            (Role::Tool, Some(run)) => {
                let call = Call { tool: name.unwrap_or_default(), id: Some(id), ..Call::default() };
                log.call(run, t, call, content(span, span.input, Part::Arguments))
            }
            (Role::Model, Some(run)) => {
                let slot = log.slot(run, t);
                log.request(slot, name, content(span, span.input, Part::Prompt).body)
            }
            _ => 0,
        };
    }

    fn close(&mut self, at: Index, t: Micros, log: &mut Log) {
        let (span, id, run) = (&self.spans[at], self.ids[at], self.runs.remove(&at).unwrap_or_default());
        let (error, note) = (&span.rare().error, Part::Note.of(span.body));
        let status = span.rare().status.filter(|status| !status.is_open()).unwrap_or(failed_if(error.is_some()));
        match (span.role, self.id(self.ties[at].run)) {
            (Role::Agent, _) => {
                if span.usage.is_some() {
                    let (request, slot) = (log.request_id(), log.slot(id, t));
                    log.response(slot, None, Response { request, ..response(span) }, BodyRef::NONE);
                }
                if error.is_some() && span.rare().status.is_none() {
                    log.error(id, t, note);
                }
                let answer = content(span, span.output, Part::Answer).body;
                let answer =
                    [answer, if error.is_some() { note } else { run.answer }].into_iter().find(|it| it.len > 0);
                let status = if run.has_heir && status == Status::Done { Status::HandedOff } else { status };
                log.end(id, t, status, answer.unwrap_or_default());
            }
            (Role::Tool, Some(_)) => {
                let reason = error.as_ref().map(Hash::of).filter(|_| span.output == Hash::default());
                let result = content(span, reason.unwrap_or(span.output), Part::Result);
                log.outcome(id, t, status, self.outlived.contains(&at), result);
            }
            (Role::Model, Some(run)) => {
                let failure = error.as_ref().map_or(Stop::End, |_| Stop::Broken);
                let stop = if span.is_cut_off { Stop::Length } else { failure };
                let response = Response { request: id, stop, error: error.clone(), ..response(span) };
                let slot = log.slot(run, t);
                log.response(slot, span.name.as_deref(), response, content(span, span.output, Part::Reply).body);
            }
            (Role::Other, Some(run)) => log.error(run, t, note),
            (_, None) => {}
        }
    }
}

/// A part of a span, unless its hash says that there is none.
fn content(span: &Span, hash: Hash, part: Part) -> Text {
    Text { body: if hash == Hash::default() { BodyRef::NONE } else { part.of(span.body) }, hash }
}

fn response(span: &Span) -> Response {
    let rare = span.rare();
    Response { usage: span.usage.as_deref().copied(), cost: rare.cost, at_least: rare.at_least, ..Response::default() }
}
