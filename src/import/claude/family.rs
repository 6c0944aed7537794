//! Ties each sub-agent to the call that started it.
//!
//! The call's result names its agent, but only when the agent is done. Until then the link comes from the agent's
//! `.meta.json`, else from its prompt, else from a guess.

use std::{collections::BTreeSet, path::Path};

use rustc_hash::FxHashMap;

use super::{layout::Meta, line::Task};
use crate::{
    event::{BodyRef, CallId, Hash, Link, Micros, Name, RunId, Start},
    import::{
        log::Log,
        read::{Pause, Text},
    },
};

pub type ThreadId = u32;

const ROOT: ThreadId = 0;

#[derive(Default)]
pub struct Family {
    threads: Vec<Thread>,
    by_id: FxHashMap<Name, ThreadId>,
    delegations: FxHashMap<CallId, Delegation>,
    by_tool_use: FxHashMap<Hash, CallId>,
    /// The delegations that have neither a child nor a result, under the hash of their prompt and again under none.
    unclaimed: BTreeSet<(Option<Hash>, CallId)>,
    /// Threads that started before the `tool_use` that they name.
    early: FxHashMap<Hash, ThreadId>,
    /// Threads that a result has named, and that have not started.
    awaited: Vec<ThreadId>,
}

#[derive(Default)]
struct Thread {
    id: Name,
    path: Option<Box<Path>>,
    run: Option<RunId>,
    link: Option<Link>,
    has_own_task: bool,
    /// Notes from before the first prompt.
    notes: Vec<BodyRef>,
}

struct Delegation {
    task: Task,
    child: Option<ThreadId>,
}

impl Family {
    /// The thread with this id. The first is the root.
    pub fn thread(&mut self, id: &Name, path: Option<&Path>) -> ThreadId {
        let thread = *self.by_id.entry(id.clone()).or_insert_with(|| {
            self.threads.push(Thread { id: id.clone(), ..Thread::default() });
            self.threads.len() as ThreadId - 1
        });
        if let Some(path) = path {
            self.at(thread).path = Some(path.into());
        }
        thread
    }

    fn at(&mut self, thread: ThreadId) -> &mut Thread {
        &mut self.threads[thread as usize]
    }

    pub fn find(&self, id: &str) -> Option<ThreadId> {
        self.by_id.get(id).copied()
    }

    pub fn started(&self, thread: ThreadId) -> Option<RunId> {
        self.threads[thread as usize].run
    }

    pub fn note(&mut self, thread: ThreadId, t: Micros, body: BodyRef, log: &mut Log) {
        match self.started(thread) {
            Some(run) => log.note(run, t, body),
            None => self.at(thread).notes.push(body),
        }
    }

    /// The thread's run, which starts now if it has not yet.
    pub fn start(&mut self, thread: ThreadId, t: Micros, prompt: Text, log: &mut Log) -> RunId {
        self.started(thread).unwrap_or_else(|| self.begin(thread, t, prompt, false, log))
    }

    fn begin(&mut self, thread: ThreadId, t: Micros, prompt: Text, missing: bool, log: &mut Log) -> RunId {
        let meta = self.at(thread).path.as_deref().map(Meta::beside).unwrap_or_default();
        if thread != ROOT && self.at(thread).link.is_none() {
            let link = self.infer(thread, t, &meta, prompt, log);
            self.claim(thread, link);
        }
        let (id, link) = (self.at(thread).id.to_string(), self.at(thread).link);
        let asked = link.and_then(|link| self.delegations.get(&link.call?)).map(|delegation| &delegation.task);
        let has_own_task = prompt.body != BodyRef::NONE;
        let task = asked.filter(|_| !has_own_task).map_or(prompt, |task| task.prompt);
        let guess = meta.agent.is_none() && link.is_some_and(|link| link.guess);
        let agent = meta.agent.or_else(|| asked.map(|task| task.agent.clone()));
        let agent = agent.unwrap_or_else(|| if thread == ROOT { "claude" } else { "agent" }.into());
        let display = display(&agent, meta.description.as_ref().or(asked.and_then(|task| task.description.as_ref())));
        let start = Start { agent, display, guess, link, source_id: Some(id), missing, ..Start::default() };
        let run = log.start(t, start, task);
        let thread = self.at(thread);
        (thread.run, thread.has_own_task) = (Some(run), has_own_task);
        std::mem::take(&mut thread.notes).into_iter().for_each(|body| log.note(run, t, body));
        run
    }

    fn infer(&mut self, thread: ThreadId, t: Micros, meta: &Meta, prompt: Text, log: &mut Log) -> Link {
        if let Some(id) = meta.tool_use {
            match self.by_tool_use.get(&id) {
                Some(&call) => return log.link_to(call),
                None => drop(self.early.insert(id, thread)),
            }
        }
        let asked = (prompt.body != BodyRef::NONE).then_some(prompt.hash);
        let mut fitting = self.unclaimed.range((asked, 0)..=(asked, CallId::MAX));
        if let Some(&(_, call)) = fitting.next() {
            return Link { guess: asked.is_none() || fitting.next().is_some(), ..log.link_to(call) };
        }
        let parent = meta.parent.as_ref().and_then(|id| self.started(self.find(id)?));
        Link { parent: parent.unwrap_or_else(|| self.start(ROOT, t, Text::default(), log)), ..Link::default() }
    }

    fn claim(&mut self, thread: ThreadId, link: Link) {
        let before = self.at(thread).link.replace(link).and_then(|link| link.call);
        if let Some(delegation) = before.and_then(|call| self.delegations.get_mut(&call)) {
            delegation.child.take_if(|child| *child == thread);
        }
        if let Some(call) = link.call {
            self.withdraw(call);
            self.delegations.entry(call).and_modify(|delegation| delegation.child = Some(thread));
        }
    }

    fn withdraw(&mut self, call: CallId) {
        if let Some(Delegation { task, .. }) = self.delegations.get(&call) {
            self.unclaimed.remove(&(None, call));
            self.unclaimed.remove(&(Some(task.prompt.hash), call));
        }
    }

    /// Replaces whatever was inferred about a thread with what its call says.
    fn confirm(&mut self, thread: ThreadId, call: CallId, log: &mut Log) {
        let link = log.link_to(call);
        self.claim(thread, link);
        let Some(run) = self.started(thread) else { return self.awaited.push(thread) };
        log.relink(run, link);
        if let Some(Delegation { task, .. }) = self.delegations.get(&call) {
            let prompt = (!self.threads[thread as usize].has_own_task).then_some(task.prompt);
            log.restart(run, task.agent.clone(), display(&task.agent, task.description.as_ref()), prompt);
        }
    }

    pub fn delegate(&mut self, call: CallId, tool_use: Hash, task: Task, log: &mut Log) {
        self.by_tool_use.insert(tool_use, call);
        self.unclaimed.extend([(None, call), (Some(task.prompt.hash), call)]);
        self.delegations.insert(call, Delegation { task, child: None });
        if let Some(thread) = self.early.remove(&tool_use) {
            self.confirm(thread, call, log);
        }
    }

    /// Takes note of a call's result, which may name an agent. Returns the thread that did the work.
    pub fn settle(&mut self, call: CallId, agent: Option<&Name>, log: &mut Log) -> Option<ThreadId> {
        self.withdraw(call);
        let claimant = self.delegations.get(&call).map(|delegation| delegation.child);
        let named = agent.and_then(|id| if claimant.is_some() { Some(self.thread(id, None)) } else { self.find(id) });
        let Some(thread) = named.filter(|&thread| thread != ROOT) else { return claimant.flatten() };
        if let Some(other) = claimant.flatten().filter(|&other| other != thread) {
            let link = Link { call: None, ..log.link_to(call) };
            self.claim(other, link);
            self.started(other).into_iter().for_each(|run| log.relink(run, link));
        }
        // An agent that is resumed stays under the call that started it.
        if self.at(thread).link.is_none_or(|link| link.guess || link.call.is_none()) {
            self.confirm(thread, call, log);
        }
        Some(thread)
    }

    /// Shows the children that have left no line. While a session is followed, their files may still appear.
    pub fn catch_up(&mut self, pause: Pause, log: &mut Log) {
        if pause == Pause::Brief {
            return;
        }
        for thread in std::mem::take(&mut self.awaited) {
            if self.started(thread).is_none() {
                self.begin(thread, 0, Text::default(), true, log);
            }
        }
    }
}

/// Most sub-agents have one of a few types, so their descriptions tell them apart.
fn display(agent: &str, description: Option<&Name>) -> Option<Name> {
    description.map(|it| if agent == Task::ANY_AGENT { it.clone() } else { format!("{agent}: {it}").into() })
}
