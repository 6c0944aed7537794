//! One thread's turns. A model's items come first, and the `token_count` that makes them a model call comes last.

use std::{collections::VecDeque, iter};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    layout::Meta,
    line::{Line, Said, ToolCall},
};
use crate::{
    event::{BodyRef, Call, CallId, Hash, Micros, Name, Note, Response, RunId, Status},
    import::{
        log::{Exchange, Log, failed_if},
        read::{Part, Text},
    },
};

#[derive(Default)]
pub struct Thread {
    pub meta: Meta,
    pub run: Option<RunId>,
    pub began: Micros,
    /// The fingerprints of the file that it was forked from, where that is not its parent's.
    pub inherited: FxHashSet<Hash>,
    fingerprints: FxHashSet<Hash>,
    /// It has made a model call of its own, after which nothing is inherited.
    is_under_way: bool,
    model: Option<Name>,
    total: Option<Hash>,
    exchange: Option<Exchange>,
    /// The latest message, unless a call has followed it.
    answer: BodyRef,
    /// Whether the latest prompt was an event or an item. The other kind repeats it.
    prompt_was_event: Option<bool>,
    failure: Option<BodyRef>,
    calls: FxHashMap<Hash, Called>,
    /// By the id of their call, until their child is known.
    spawns: FxHashMap<Hash, Spawn>,
    /// The ids of the calls that asked for each task name.
    tasks: FxHashMap<Name, VecDeque<Hash>>,
}

#[derive(Clone, Copy)]
struct Called {
    call: CallId,
    is_spawn: bool,
    has_failed: bool,
    has_result: bool,
}

pub struct Spawn {
    pub call: CallId,
    pub name: Option<Name>,
    pub task: Text,
}

impl Thread {
    pub fn new(meta: Meta) -> Self {
        Self { meta, ..Self::default() }
    }

    pub fn has(&self, fingerprint: Hash) -> bool {
        self.fingerprints.contains(&fingerprint)
    }

    /// What a line says, unless it is bookkeeping or a replay of the history that the thread was given.
    pub fn own(&mut self, t: Micros, line: Line, is_parents: bool) -> Option<Said> {
        if self.began == 0 {
            self.began = t;
        }
        let is_replay = !self.is_under_way && (is_parents || self.inherited.contains(&line.fingerprint));
        let is_inherited = is_replay || line.ordinal.is_some_and(|ordinal| ordinal < self.meta.first_ordinal);
        let said = match line.said? {
            Said::Model(model) => return self.model.replace(model).and(None),
            said => said,
        };
        self.fingerprints.insert(line.fingerprint);
        if let Said::Usage { total, .. } = said {
            if self.total.replace(total) == Some(total) || is_inherited {
                return None;
            }
            self.is_under_way = true;
        }
        (!is_inherited).then_some(said)
    }

    /// Logs a line. If it names the child of a call, that is returned.
    pub fn hear(&mut self, run: RunId, t: Micros, said: Said, is_first: bool, log: &mut Log) -> Option<(Name, Spawn)> {
        match said {
            Said::Model(_) => {}
            Said::Prompt { is_event, .. } if self.prompt_was_event == Some(!is_event) => {}
            Said::Prompt { text, is_event } => {
                self.prompt_was_event = Some(is_event);
                if !is_first {
                    self.rest(run, log);
                    log.message(run, t, text.body);
                }
            }
            Said::Aside(body) => log.note(run, t, body),
            Said::Words { line, is_answer } => {
                let exchange = self.exchange(run, t, log);
                (exchange.answered, exchange.body) = (log.slot(run, t), Part::Reply.across(exchange.body, line));
                self.answer = if is_answer { Part::Answer.of(line) } else { BodyRef::NONE };
            }
            Said::Call(call) => self.call(run, t, *call, log),
            Said::Usage { usage, window, .. } => {
                let exchange = self.exchange.take().unwrap_or_else(|| log.exchange(run, t, self.model.clone()));
                self.prompt_was_event = None;
                log.close(&exchange, Response { usage, window, ..Response::default() });
            }
            Said::Output { id, text, has_failed, is_json, child } => {
                let called = self.calls.get_mut(&id).filter(|called| !called.has_result)?;
                called.has_result = true;
                called.has_failed |= has_failed || (called.is_spawn && !is_json);
                log.outcome(called.call, t, failed_if(called.has_failed), called.is_spawn && !called.has_failed, text);
                if called.has_failed {
                    self.spawns.remove(&id);
                }
                return Some((child?, self.spawns.remove(&id)?));
            }
            Said::Spawned { id, child } => return Some((child, self.spawns.remove(&id)?)),
            Said::Failed { id, body } => {
                let called = self.calls.get_mut(&id);
                let is_told = called.is_some_and(|c| std::mem::replace(&mut c.has_failed, true) || !c.has_result);
                if !is_told {
                    log.error(run, t, body);
                }
            }
            Said::Error(body) => {
                self.failure = Some(body);
                log.error(run, t, body);
            }
            Said::Complete(answer) => {
                let failure = self.failure.take().filter(|_| answer == BodyRef::NONE);
                let answer = if answer == BodyRef::NONE { self.answer } else { answer };
                self.end(run, t, failed_if(failure.is_some()), failure.unwrap_or(answer), log);
            }
            Said::Broke(reason) => {
                if self.failure.take().is_none() {
                    log.error(run, t, reason);
                }
                self.end(run, t, Status::Failed, reason, log);
            }
            Said::Aborted(reason) => self.end(run, t, Status::Cancelled, reason, log),
        }
        None
    }

    fn exchange(&mut self, run: RunId, t: Micros, log: &mut Log) -> &mut Exchange {
        (self.prompt_was_event, self.failure) = (None, None);
        self.exchange.get_or_insert_with(|| log.exchange(run, t, self.model.clone()))
    }

    fn call(&mut self, run: RunId, t: Micros, asked: ToolCall, log: &mut Log) {
        self.exchange(run, t, log);
        self.answer = BodyRef::NONE;
        let ToolCall { id, tool, arguments, has_failed, is_hosted, spawn } = asked;
        let (key, is_spawn) = (Hash::of(id.as_deref().unwrap_or_default()), spawn.is_some());
        let call = log.call(run, t, Call { tool, id, delegation: is_spawn, ..Call::default() }, arguments);
        if is_hosted {
            log.outcome(call, t, failed_if(has_failed), false, Text::default());
        }
        self.calls.insert(key, Called { call, is_spawn, has_failed, has_result: is_hosted });
        if let Some((name, task)) = spawn {
            name.iter().for_each(|name| self.tasks.entry(name.clone()).or_default().push_back(key));
            self.spawns.insert(key, Spawn { call, name, task });
        }
    }

    /// The call that asked for a child with this task name.
    pub fn take_spawn(&mut self, name: &Name) -> Option<Spawn> {
        let ids = self.tasks.get_mut(name)?;
        iter::from_fn(|| ids.pop_front()).find_map(|id| self.spawns.remove(&id))
    }

    /// Ends the turn if its last item is an answer, since older versions do not say when it ends.
    pub fn rest(&mut self, run: RunId, log: &mut Log) {
        if self.answer != BodyRef::NONE {
            self.end(run, 0, Status::Done, self.answer, log);
        }
    }

    fn end(&mut self, run: RunId, t: Micros, status: Status, body: BodyRef, log: &mut Log) {
        // Words whose usage never came are no model call, but are still worth reading.
        if let Some(exchange) = self.exchange.take().filter(|exchange| exchange.body != BodyRef::NONE) {
            log.put(exchange.answered, None, Note::default(), exchange.body);
        }
        (self.answer, self.prompt_was_event) = (BodyRef::NONE, None);
        log.end(run, t, status, body);
    }
}
