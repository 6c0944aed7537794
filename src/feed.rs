//! What a front end gets from a source of events, whichever source it is.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::event::{Bodies, CallId, Command, Entry, Json, Micros, RequestId};

/// One session or file, as it unfolds.
pub struct Feed {
    pub path: PathBuf,
    pub updates: UnboundedReceiver<Update>,
    pub bodies: Arc<dyn Bodies>,
    /// Absent for a file, which takes no commands.
    pub commands: Option<UnboundedSender<Command>>,
    pub outputs: Outputs,
}

#[derive(Debug)]
pub enum Update {
    Entries(Vec<Entry>),
    /// Streamed text, ahead of the batched `delta` events that repeat it.
    Streamed {
        request: RequestId,
        text: String,
        reasoning: String,
    },
    /// [`Outputs`] has grown since it was last read.
    Output,
    /// How far a file has been read. It is all there once `done == total`, though it may still grow.
    Progress(Progress),
    /// What the source is waiting for, such as a server or a first request. Empty when the wait is over.
    Waiting(String),
    /// The session has nothing to do until it gets a message: the first prompt, or a follow-up.
    Idle,
    /// Nothing more will come. With the cause, if the source broke.
    Closed(Option<String>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// In bytes.
    pub done: u64,
    pub total: u64,
    /// Lines that could not be read and were skipped.
    pub damaged: u64,
    /// Nobody seems to be writing the file, so whatever is open at its end is unfinished.
    pub is_over: bool,
}

/// A file of events, ours or another tool's, read a little at a time.
pub trait Reader: Send {
    /// Reads on for a few milliseconds. At the end, `done == total`; a later call picks up what has been added.
    fn read(&mut self, entries: &mut Vec<Entry>) -> anyhow::Result<Progress>;

    fn bodies(&self) -> Arc<dyn Bodies>;

    /// Whether the file may still grow, and so is worth following.
    fn is_growing(&self) -> bool;

    /// Reads to the present end.
    fn read_all(&mut self, into: &mut dyn FnMut(std::vec::Drain<Entry>)) -> anyhow::Result<Progress> {
        let mut entries = Vec::new();
        loop {
            let progress = self.read(&mut entries)?;
            into(entries.drain(..));
            if progress.done >= progress.total {
                return Ok(progress);
            }
        }
    }
}

/// The tails of what child processes print, by name. They are shown and never recorded. Clones share them.
#[derive(Clone, Default)]
pub struct Outputs(Arc<Mutex<Tails>>);

#[derive(Default)]
struct Tails {
    by_name: IndexMap<String, String>,
    unread: bool,
}

impl Outputs {
    const TAIL_BYTES: usize = 256 * 1024;

    /// Returns whether this is the first text since the last read, which is when a front end needs waking.
    pub fn push(&self, name: &str, text: &str) -> bool {
        let mut tails = self.0.lock();
        let tail = tails.by_name.entry(name.to_owned()).or_default();
        tail.push_str(text);
        if tail.len() > 2 * Self::TAIL_BYTES {
            tail.drain(..tail.floor_char_boundary(tail.len() - Self::TAIL_BYTES));
        }
        !std::mem::replace(&mut tails.unread, true)
    }

    pub fn read<T>(&self, look: impl FnOnce(&IndexMap<String, String>) -> T) -> T {
        let mut tails = self.0.lock();
        tails.unread = false;
        look(&tails.by_name)
    }
}

/// Starts other feeds for the TUI. Nothing here blocks for long, except `recent` and `describe`.
pub trait Host: Send + Sync {
    /// Recordings and transcripts to pick from, newest first: in `folder`, or in the usual places.
    fn recent(&self, folder: Option<&Path>) -> Vec<Recent>;

    /// Reads a whole file for the picker.
    fn describe(&self, path: &Path) -> anyhow::Result<Description>;

    fn open(&self, path: &Path) -> anyhow::Result<Feed>;

    fn demo(&self) -> anyhow::Result<Feed>;

    /// The commands, hosts and variables that a fork would use, for the operator to confirm first. Empty if all of
    /// them were already given on the command line or confirmed.
    fn contacts(&self, fork: &Fork) -> anyhow::Result<Vec<String>>;

    fn fork(&self, fork: &Fork) -> anyhow::Result<Feed>;

    /// The scenario file that a recording was made from, if it is still there to edit.
    fn scenario_file(&self, recording: &Path) -> Option<PathBuf>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recent {
    pub path: PathBuf,
    /// Which tool wrote it.
    pub source: &'static str,
    pub modified: Micros,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub title: String,
    pub prompt: String,
    pub status: crate::event::Status,
    pub runs: usize,
    /// Worded for display.
    pub cost: String,
}

/// A new session that takes its answers from a recording until something differs.
#[derive(Clone, Debug, PartialEq)]
pub struct Fork {
    pub recording: PathBuf,
    pub edit: Edit,
}

/// Ids are those of the recording that is forked.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Reads the scenario file again, and goes live wherever it now differs.
    Scenario,
    /// Runs the call live, with new arguments or as it was.
    Call {
        call: CallId,
        arguments: Option<Json>,
    },
    Result {
        call: CallId,
        text: String,
    },
    /// Asks the model again, and keeps any change for the rest of that run.
    Request {
        request: RequestId,
        instructions: Option<String>,
        model: Option<String>,
    },
    /// Changes nothing, and then runs the call again beside the original.
    Again {
        call: CallId,
        arguments: Option<Json>,
    },
}

impl Edit {
    /// The call that it is for.
    pub fn call(&self) -> Option<CallId> {
        match self {
            Self::Call { call, .. } | Self::Result { call, .. } | Self::Again { call, .. } => Some(*call),
            Self::Scenario | Self::Request { .. } => None,
        }
    }
}
