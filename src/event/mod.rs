//! Commands go in and events come out. Both are plain data, and `docs/recording.md` describes their JSON.

mod body;
mod command;
mod defaults;
mod json;
mod kinds;
mod line;
mod status;
mod usage;

pub use body::{Bodies, Body, BodyRef};
pub use command::{Command, Decision, Step, Target};
pub use json::{Hash, Json};
pub use kinds::*;
pub use status::Status;
pub use usage::{Price, Usage};

/// One invocation of an agent. Like every id here it is bough's own, counted from 1 within a recording.
pub type RunId = u32;
pub type CallId = u32;
pub type RequestId = u32;
pub type HoldId = u32;
pub type ItemId = u32;
/// Unix time in microseconds.
pub type Micros = u64;
/// A short name that is repeated on many events.
pub type Name = std::sync::Arc<str>;

/// The small part of something that happened. Its text is in a [`Body`], which is read only when it is needed.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub seq: u64,
    pub t: Micros,
    pub run: Option<RunId>,
    pub call: Option<CallId>,
    /// Taken from an earlier recording: it cost nothing and touched nothing.
    pub replayed: bool,
    pub kind: Kind,
}

impl Event {
    /// An event that still needs its `seq` and time.
    pub fn new(kind: impl Into<Kind>) -> Self {
        Self { seq: 0, t: 0, run: None, call: None, replayed: false, kind: kind.into() }
    }

    pub fn in_run(self, run: impl Into<Option<RunId>>) -> Self {
        Self { run: run.into(), ..self }
    }

    pub fn of_call(self, call: impl Into<Option<CallId>>) -> Self {
        Self { call: call.into(), ..self }
    }

    pub fn at(self, t: Micros) -> Self {
        Self { t, ..self }
    }

    pub fn replayed(self, replayed: bool) -> Self {
        Self { replayed, ..self }
    }
}

/// An event, and where its source keeps the body.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub event: Event,
    pub body: BodyRef,
}
