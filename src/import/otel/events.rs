//! Turns spans into events, one where each opens and one where it closes. A span's memory is freed as it goes.

use std::collections::BTreeMap;

use super::{
    forest::Index,
    plan::{Instant, NO_AGENT, Node, content, plan},
    span::{Role, Span},
};
use crate::{
    event::{BodyRef, Call, Hash, Link, Micros, Note, Response, Start, Status, Stop},
    import::{
        log::{Log, failed_if},
        read::{Part, Text},
    },
};

/// How many spans open or close between two reports of progress.
const BATCH: usize = 4096;

pub struct Events {
    waiting: Vec<Node>,
    /// By when they close.
    open: BTreeMap<Instant, Node>,
    /// Of each span's run, call or request, once it has opened.
    ids: Vec<u32>,
}

impl Events {
    pub fn new(spans: Vec<Span>) -> Self {
        Self { ids: vec![0; spans.len() + 1], waiting: plan(spans), open: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.open.is_empty()
    }

    pub fn log_some(&mut self, log: &mut Log) {
        for _ in 0..BATCH {
            let closes = self.open.first_key_value().map(|(closes, _)| *closes);
            if let Some(mut node) = self.waiting.pop_if(|node| closes.is_none_or(|closes| node.opens < closes)) {
                self.ids[node.index] = self.open(&mut node, log);
                self.open.insert(node.closes, node);
            } else if let Some((_, node)) = self.open.pop_first() {
                self.close(node, log);
            }
        }
        self.waiting.shrink_to_fit();
    }

    fn id(&self, at: Option<Index>) -> Option<u32> {
        at.map(|at| self.ids[at]).filter(|&id| id > 0)
    }

    fn open(&self, node: &mut Node, log: &mut Log) -> u32 {
        let (id, Node { span, tie, told, opens: (t, _), .. }) = (std::mem::take(&mut node.span.id), &*node);
        let (name, told) = (span.name.clone(), told.as_deref());
        match (span.role, self.id(tie.run)) {
            (Role::Agent, parent) => {
                let (handoff, guess) = (tie.handoff || span.rare().handoff, tie.guess || span.rare().guess);
                let link = parent.map(|parent| Link { parent, call: self.id(tie.call), handoff, guess });
                let own = content(span, span.input, Part::Message);
                let task = told.filter(|_| own.body == BodyRef::NONE).map_or(own, |told| told.task);
                let (loose, source_id) = (told.is_some_and(|told| told.is_loose), (!id.is_empty()).then(|| id.into()));
                log.start(
                    *t,
                    Start { agent: name.unwrap_or_default(), link, loose, source_id, ..Start::default() },
                    task,
                )
            }
            (Role::Tool, Some(run)) => {
                let call = Call { tool: name.unwrap_or_default(), id: Some(id), ..Call::default() };
                log.call(run, *t, call, content(span, span.input, Part::Arguments))
            }
            (Role::Model, Some(run)) => {
                let slot = log.slot(run, *t);
                log.request(slot, name, content(span, span.input, Part::Prompt).body)
            }
            _ => 0,
        }
    }

    fn close(&self, node: Node, log: &mut Log) {
        let Node { index, span, tie, told, closes: (t, _), .. } = node;
        let (id, told) = (self.ids[index], told.unwrap_or_default());
        let (error, note) = (&span.rare().error, Part::Note.of(span.body));
        let status = span.rare().status.filter(|status| !status.is_open()).unwrap_or(failed_if(error.is_some()));
        match (span.role, self.id(tie.run)) {
            (Role::Agent, _) => {
                if span.usage.is_some() {
                    log.spend(id, t, None, response(&span));
                }
                if error.is_some() && span.rare().status.is_none() {
                    log.error(id, t, note);
                }
                let own = content(&span, span.output, Part::Answer).body;
                let answer = [own, if error.is_some() { note } else { told.answer }].into_iter().find(|it| it.len > 0);
                let status = if told.has_heir && status == Status::Done { Status::HandedOff } else { status };
                log.end(id, t, status, answer.unwrap_or_default());
            }
            (Role::Tool, Some(_)) => {
                let reason = error.as_ref().map(Hash::of).filter(|_| span.output == Hash::default());
                log.outcome(
                    id,
                    t,
                    status,
                    told.is_outlived,
                    content(&span, reason.unwrap_or(span.output), Part::Result),
                );
            }
            (Role::Model, Some(run)) => {
                let failure = error.as_ref().map_or(Stop::End, |_| Stop::Broken);
                let stop = if span.is_cut_off { Stop::Length } else { failure };
                let response = Response { request: id, stop, error: error.clone(), ..response(&span) };
                let slot = log.slot(run, t);
                log.response(slot, span.name.as_deref(), response, content(&span, span.output, Part::Reply).body);
            }
            (Role::Other, Some(run)) => log.error(run, t, note),
            (_, None) => {}
        }
    }
}

/// Says why a file with spans shows nothing. `span` is any of them.
pub fn warn_of_no_agents(t: Micros, span: BodyRef, log: &mut Log) {
    let run = log.start(t, Start { agent: NO_AGENT.into(), loose: true, ..Start::default() }, Text::default());
    let slot = log.slot(run, t);
    log.put(slot, None, Note { warning: true, error: false }, Part::Note.of(span));
    log.end(run, t, Status::Done, Part::Note.of(span));
}

fn response(span: &Span) -> Response {
    let rare = span.rare();
    Response { usage: span.usage.as_deref().copied(), cost: rare.cost, at_least: rare.at_least, ..Response::default() }
}
