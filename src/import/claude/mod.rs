//! Claude Code transcripts: a file for the session, with sub-agents inline, beside it or in a folder of their own.

mod body;
mod family;
mod layout;
mod line;
mod replies;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use layout::{is_root, sessions};
use rustc_hash::{FxHashMap, FxHashSet};

use self::{
    family::{Family, ThreadId},
    layout::Layout,
    line::{Inline, Line, Said, ToolResult, ToolUse},
    replies::Replies,
};
use super::{
    Opened,
    log::{Log, failed_if},
    read::{Files, Merge, Part, Pause, Place, Scan, Scanner, Text, Transcript},
};
use crate::event::{BodyRef, Call, CallId, Hash, Micros, RunId, Status};

pub fn open(path: &Path) -> Result<Opened> {
    let (layout, files) = (Layout::around(path)?, Files::new(None, body::decode));
    let title = layout.project.clone();
    let session = Session { layout, state: State::default() };
    Ok(Opened { importer: Box::new(Merge::new(session, files.clone())), files, title })
}

struct Session {
    layout: Layout,
    state: State,
}

#[derive(Default)]
struct State {
    family: Family,
    replies: Replies,
    /// The thread of each file.
    threads: Vec<ThreadId>,
    /// The thread of each inline line by its uuid, and of the latest.
    chains: FxHashMap<Hash, ThreadId>,
    last_chain: Option<ThreadId>,
    /// By thread and `tool_use` id. `None` once a call has its result.
    calls: FxHashMap<Hash, Option<CallId>>,
    /// The uuids of prompts and notices, which resumed sessions and forked agents repeat.
    heard: FxHashSet<Hash>,
}

impl Transcript for Session {
    type Line = Line;

    fn parse(scanner: &mut Scanner, place: Place, lines: &mut Vec<(Micros, Line)>) -> Scan {
        line::parse(scanner, place, lines)
    }

    fn discover(&mut self) -> Result<Vec<PathBuf>> {
        let (found, State { family, threads, .. }) = (self.layout.discover(), &mut self.state);
        threads.extend(found.iter().map(|(id, path)| family.thread(id, Some(path))));
        Ok(found.into_iter().map(|(_, path)| path).collect())
    }

    fn apply(&mut self, file: usize, t: Micros, line: Line, log: &mut Log) {
        let thread = match line.inline.filter(|_| !self.layout.is_orphan) {
            Some(inline) => self.state.chain(line.uuid, &inline),
            None => Some(self.state.threads[file]),
        };
        if let Some(thread) = thread {
            self.state.hear(thread, t, line.uuid, line.said, log);
        }
    }

    fn pause(&mut self, file: usize, pause: Pause, log: &mut Log) {
        self.state.replies.pause(Some(self.state.threads[file]), pause, log);
    }

    fn catch_up(&mut self, pause: Pause, log: &mut Log) {
        self.state.replies.pause(None, pause, log);
        self.state.family.catch_up(pause, log);
    }
}

impl State {
    /// The thread of a sub-agent's line in the session's own file.
    fn chain(&mut self, uuid: Hash, inline: &Inline) -> Option<ThreadId> {
        let thread = match inline {
            Inline::Of(id) => self.family.thread(id, None),
            // A chain is broken where a line was damaged.
            Inline::After(parent) => self.chains.get(parent).copied().or(self.last_chain)?,
        };
        self.chains.insert(uuid, thread);
        self.last_chain = Some(thread);
        Some(thread)
    }

    fn hear(&mut self, thread: ThreadId, t: Micros, uuid: Hash, said: Said, log: &mut Log) {
        match said {
            Said::Nothing => {}
            Said::Result(result) => self.result(thread, t, result, log),
            Said::Reply(reply) if self.replies.is_copy(thread, &reply, log) => {}
            Said::Reply(reply) => {
                let run = self.family.start(thread, t, Text::default(), log);
                self.replies.add(thread, run, t, &reply, log);
                reply.calls.into_iter().for_each(|call| self.call(thread, run, t, call, log));
            }
            _ if uuid != Hash::default() && !self.heard.insert(uuid) => {}
            Said::Prompt(text) => {
                self.replies.close(thread, log);
                match self.family.started(thread) {
                    Some(run) => log.message(run, t, text.body),
                    None => drop(self.family.start(thread, t, text, log)),
                }
            }
            Said::Aside(body) => self.family.note(thread, t, body, log),
            Said::Interruption(body) => self.stop(thread, t, Status::Cancelled, body, log),
            Said::Failure(body) => {
                self.replies.cut(thread, log);
                let run = self.family.start(thread, t, Text::default(), log);
                log.error(run, t, body);
                log.end(run, t, Status::Failed, body);
            }
            Said::Notification { agent, status, body } => {
                if let Some(child) = self.family.find(&agent) {
                    self.stop(child, t, status, body, log);
                }
                self.replies.close(thread, log);
                self.family.note(thread, t, body, log);
            }
        }
    }

    fn call(&mut self, thread: ThreadId, run: RunId, t: Micros, call: ToolUse, log: &mut Log) {
        let ToolUse { id, tool, arguments, task } = call;
        let tool_use = Hash::of(&*id);
        self.calls.entry(call_key(thread, tool_use)).or_insert_with(|| {
            let call =
                log.call(run, t, Call { tool, id: Some(id), delegation: task.is_some(), ..Call::default() }, arguments);
            task.into_iter().for_each(|task| self.family.delegate(call, tool_use, *task, log));
            Some(call)
        });
    }

    /// Ends a thread that did not end with an answer of its own.
    fn stop(&mut self, thread: ThreadId, t: Micros, status: Status, body: BodyRef, log: &mut Log) {
        if status == Status::Done {
            self.replies.close(thread, log)
        } else {
            self.replies.cut(thread, log)
        }
        if let Some(run) = self.family.started(thread) {
            log.end(run, t, status, Part::Answer.of(body));
        }
    }

    fn result(&mut self, thread: ThreadId, t: Micros, result: ToolResult, log: &mut Log) {
        let Some(call) = self.calls.get_mut(&call_key(thread, result.id)).and_then(Option::take) else { return };
        let (status, child) = (failed_if(result.is_error), self.family.settle(call, result.agent.as_ref(), log));
        if let Some(child) = child.filter(|_| !result.is_background) {
            self.stop(child, t, status, result.text.body, log);
        }
        log.outcome(call, t, status, result.is_background, result.text);
    }
}

fn call_key(thread: ThreadId, id: Hash) -> Hash {
    id.then(thread.to_le_bytes())
}
