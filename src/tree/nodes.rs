//! What the fold keeps for each run, call, request and hold: rows and small facts.

use super::{Row, Totals};
use crate::event::{CallId, Hash, Link, Name, RequestId, RunId, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Node {
    Run(RunId),
    Call(CallId),
}

/// Every change of a node's status, with the row where it happened. Never empty.
#[derive(Clone, Debug)]
pub struct Life(Vec<(Row, Status)>);

impl Life {
    pub(super) fn new(row: Row, status: Status) -> Self {
        // Most nodes change once, and so never need a second allocation.
        let mut changes = Vec::with_capacity(3);
        changes.push((row, status));
        Self(changes)
    }

    pub(super) fn set(&mut self, row: Row, status: Status) {
        if status != self.last() {
            self.0.push((row, status));
        }
    }

    pub fn start(&self) -> Row {
        self.0[0].0
    }

    pub fn last(&self) -> Status {
        self.0[self.0.len() - 1].1
    }

    /// The changes up to and including `row`.
    pub fn until(&self, row: Row) -> &[(Row, Status)] {
        &self.0[..self.0.partition_point(|&(changed, _)| changed <= row)]
    }
}

#[derive(Clone, Debug)]
pub struct RunNode {
    pub id: RunId,
    pub agent: Name,
    pub display: Option<Name>,
    /// The name was inferred.
    pub guess: bool,
    /// Not an agent, only a place for events that belong to none.
    pub loose: bool,
    /// Of its latest request.
    pub model: Option<Name>,
    pub link: Option<Link>,
    pub depth: u32,
    /// Its start is the `start` event, whose text is the task. `Held` while one of its own actions is.
    pub life: Life,
    /// The latest `end` event, whose text is the answer.
    pub end: Option<Row>,
    pub calls: Vec<CallId>,
    pub children: Vec<RunId>,
    pub requests: Vec<RequestId>,
    /// Its own events.
    pub rows: Vec<Row>,
    pub own: Totals,
    pub subtree: Totals,
    pub(super) task: Hash,
    pub(super) open_holds: u32,
    /// `own` after every [`super::CHECKPOINT`] of its rows.
    pub(super) checkpoints: Vec<Totals>,
}

impl RunNode {
    pub fn name(&self) -> &str {
        self.display.as_deref().unwrap_or(&self.agent)
    }

    /// The call that started it.
    pub fn call(&self) -> Option<CallId> {
        self.link?.call
    }
}

#[derive(Clone, Debug)]
pub struct CallNode {
    pub id: CallId,
    pub run: RunId,
    pub tool: Name,
    pub delegation: bool,
    /// Its start is the `call` event, which has the arguments that the model wrote.
    pub life: Life,
    /// The `exec` event, which has the arguments if they were edited.
    pub exec: Option<Row>,
    /// The latest `decided` event.
    pub decided: Option<Row>,
    pub result: Option<Row>,
    /// The runs that it started.
    pub runs: Vec<RunId>,
    /// The call that this one repeats by hand.
    pub again: Option<CallId>,
    /// The calls that repeat this one by hand.
    pub repeats: Vec<CallId>,
    pub(super) arguments: Hash,
}

/// One attempt to ask a model.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Row,
    pub deltas: Vec<Row>,
    pub response: Option<Row>,
}

#[derive(Clone, Copy, Debug)]
pub struct Hold {
    pub held: Row,
    pub decided: Option<Row>,
}
