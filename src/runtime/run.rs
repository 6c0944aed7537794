//! The state of one run of an agent, from its place in the tree to its ending.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{history::History, kit::Kit, threads::Threads};
use crate::{
    event::{CallId, Hash, Name, RunId, Status},
    gate::Budget,
    recording::Prefix,
    replay::{PastRun, Step},
    scenario::Agent,
    wire::{self, Part},
};

/// Where a run stands in the tree.
#[derive(Clone)]
pub struct Scope {
    pub run: RunId,
    /// Of the path of turns and call indexes from the root.
    pub place: Hash,
    /// In delegations. A hand-off stays at its depth.
    pub depth: u32,
    pub budget: Arc<Budget>,
    pub threads: Arc<Threads>,
    /// The threads that it and its ancestors are in.
    pub inside: Vec<Name>,
    /// The call above it that is being run again by hand.
    pub again: Option<CallId>,
}

/// The operator's hold on a run, and on those that it hands off to.
#[derive(Default)]
pub struct Handle {
    pub cancel: CancellationToken,
    /// It was cancelled in order to keep its work.
    pub is_stopped: AtomicBool,
    pub inbox: Mutex<Vec<String>>,
}

impl Handle {
    pub fn below(cancel: &CancellationToken) -> Arc<Self> {
        Arc::new(Self { cancel: cancel.child_token(), ..Self::default() })
    }
}

pub struct Run {
    pub scope: Arc<Scope>,
    pub handle: Arc<Handle>,
    pub kit: Arc<Kit>,
    /// The kit's, unless a fork has changed it.
    pub agent: Arc<Agent>,
    /// The whole conversation, as the next request.
    pub request: wire::Request,
    pub prefix: Prefix,
    pub turn: u32,
    /// `None` once it has gone live.
    pub past: Option<PastRun>,
    /// A call returned something other than what was recorded.
    pub has_news: bool,
    /// Where its own messages begin.
    pub first: usize,
    pub reminders: u32,
}

impl Run {
    pub fn next_step(&self) -> Option<&Step> {
        self.past.as_ref()?.steps.front()
    }

    pub fn take_step(&mut self) -> Option<Step> {
        self.past.as_mut()?.steps.pop_front()
    }

    /// An agent that was handed a conversation has no task of its own.
    pub fn has_new_task(&self) -> bool {
        self.turn == 0 && self.request.messages.len() > self.first
    }

    /// Takes a conversation over, translating it if it was held under other settings.
    pub fn continue_from(&mut self, History { request: old, prefix }: History) {
        let wire::Request { protocol, settings, system, tools, .. } = &self.request;
        let is_same = (&old.protocol, &old.settings, &old.system, &old.tools) == (protocol, settings, system, tools);
        let carried = (!is_same).then(|| wire::carry(old.protocol, *protocol, &old.messages));
        (self.request.messages, self.prefix) = match carried.filter(|carried| *carried != old.messages) {
            Some(carried) => (carried, Prefix::default()),
            None => (old.messages, prefix),
        };
    }

    /// How it ends when its token is cancelled. `partial` is what its model was in the middle of saying.
    pub fn interrupted(&self, partial: &str) -> Ending {
        if !self.handle.is_stopped.load(Ordering::Relaxed) {
            return Ending::new(Status::Cancelled, "");
        }
        let messages = self.request.messages.iter().skip(self.first);
        let parts = messages.map(|message| wire::describe(self.request.protocol, message));
        let parts = parts.filter(|(role, _)| *role != wire::Role::User).flat_map(|(_, parts)| parts);
        let work = parts.filter_map(|part| match part {
            Part::Text(text) => Some(text),
            Part::Call(call) => Some(format!("Called {} with {}", call.name, call.arguments)),
            Part::Result(result) => Some(format!("Result: {}", result.text)),
            _ => None,
        });
        Ending::new(Status::Stopped, work.chain([partial.to_owned()]).collect::<Vec<_>>().join("\n").trim_end())
    }
}

#[derive(Clone, PartialEq)]
pub struct Ending {
    pub status: Status,
    /// The answer, or why there is none.
    pub text: String,
}

impl Ending {
    pub fn new(status: Status, text: impl Into<String>) -> Self {
        Self { status, text: text.into() }
    }
}
