//! Codex rollouts: a file for each thread, whose first line names the thread that spawned it.

mod body;
mod layout;
mod line;
mod thread;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use layout::{is_root, sessions};
use rustc_hash::FxHashMap;

use self::{
    layout::{Layout, Meta},
    line::{Line, Said},
    thread::{Spawn, Thread},
};
use super::{
    Opened,
    log::Log,
    read::{Files, Merge, Pause, Place, Scan, Scanner, Text, Transcript},
};
use crate::event::{Link, Micros, Name, RunId, Start};

pub fn open(path: &Path) -> Result<Opened> {
    let (layout, files) = (Layout::around(path)?, Files::new(None, body::decode));
    let title = layout.project();
    let (threads, by_id, spawns, missing) = Default::default();
    let session = Session { layout, threads, by_id, spawns, missing };
    Ok(Opened { importer: Box::new(Merge::new(session, files.clone())), files, title })
}

struct Session {
    layout: Layout,
    /// By file.
    threads: Vec<Thread>,
    by_id: FxHashMap<Name, usize>,
    /// Children that a parent has named, and that have not started.
    spawns: FxHashMap<Name, Spawn>,
    /// Those that were shown as missing, in case their files appear.
    missing: FxHashMap<Name, RunId>,
}

impl Transcript for Session {
    type Line = Line;

    fn parse(scanner: &mut Scanner, place: Place, lines: &mut Vec<(Micros, Line)>) -> Scan {
        line::parse(scanner, place).map(|line| lines.push(line))
    }

    fn discover(&mut self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for (path, meta) in self.layout.discover() {
            let mut thread = Thread::new(meta);
            thread.run = self.missing.remove(&thread.meta.id);
            if let Some(source) = self.layout.source_of(&thread.meta).filter(|_| self.threads.is_empty()) {
                thread.inherited = line::fingerprints(source)?;
            }
            self.by_id.insert(thread.meta.id.clone(), self.threads.len());
            self.threads.push(thread);
            paths.push(path);
        }
        Ok(paths)
    }

    fn apply(&mut self, file: usize, t: Micros, line: Line, log: &mut Log) {
        let is_parents = self.parent(file).is_some_and(|parent| self.threads[parent].has(line.fingerprint));
        let Some(said) = self.threads[file].own(t, line, is_parents) else { return };
        let is_first = self.threads[file].run.is_none();
        let task = if let Said::Prompt { text, .. } = said { text } else { Text::default() };
        let run = self.start(file, t, task, log);
        if let Some((id, spawn)) = self.threads[file].hear(run, t, said, is_first, log) {
            match self.by_id.get(&id).and_then(|&child| self.threads[child].run) {
                Some(child) => log.relink(child, log.link_to(spawn.call)),
                None => drop(self.spawns.insert(id, spawn)),
            }
        }
    }

    fn pause(&mut self, file: usize, pause: Pause, log: &mut Log) {
        if pause == Pause::Final {
            // A thread with nothing to show is still a thread.
            let run = self.start(file, self.threads[file].began, Text::default(), log);
            self.threads[file].rest(run, log);
        }
    }

    fn catch_up(&mut self, pause: Pause, log: &mut Log) {
        if pause == Pause::Brief {
            return;
        }
        for thread in &mut self.threads {
            thread.run.into_iter().for_each(|run| thread.rest(run, log));
        }
        let mut spawns: Vec<_> = std::mem::take(&mut self.spawns).into_iter().collect();
        spawns.sort_unstable_by_key(|(_, spawn)| spawn.call);
        for (id, Spawn { call, name, task }) in spawns {
            let (agent, link) = (name.unwrap_or_else(|| "agent".into()), Some(log.link_to(call)));
            let start = Start { agent, link, source_id: Some(id.to_string()), missing: true, ..Start::default() };
            self.missing.insert(id, log.start(0, start, task));
        }
    }
}

impl Session {
    /// Files are found from the root down, so a parent's number is lower than its child's, and no links loop.
    fn parent(&self, file: usize) -> Option<usize> {
        self.by_id.get(self.threads[file].meta.parent.as_ref()?).copied().filter(|&parent| parent < file)
    }

    /// The thread's run, which starts now if it has not yet, after any ancestor that has not.
    fn start(&mut self, file: usize, t: Micros, task: Text, log: &mut Log) -> RunId {
        if let Some(run) = self.threads[file].run {
            return run;
        }
        let above = std::iter::successors(self.parent(file), |&file| self.parent(file));
        let unstarted: Vec<_> = above.take_while(|&file| self.threads[file].run.is_none()).collect();
        for &above in unstarted.iter().rev() {
            self.begin(above, self.threads[above].began, Text::default(), log);
        }
        self.begin(file, t, task, log)
    }

    fn begin(&mut self, file: usize, t: Micros, task: Text, log: &mut Log) -> RunId {
        let Meta { id, role, path_name, nickname, .. } = self.threads[file].meta.clone();
        let parent = self.parent(file).map(|parent| &mut self.threads[parent]);
        let named = self.spawns.remove(&id);
        let (above, is_root) = (parent.as_ref().and_then(|parent| parent.run), parent.is_none());
        let spawn = named.or_else(|| parent?.take_spawn(path_name.as_ref()?));
        let link = spawn.as_ref().map(|spawn| log.link_to(spawn.call));
        let link = link.or(above.map(|parent| Link { parent, ..Link::default() }));
        let task = spawn.filter(|_| task.body.len == 0).map_or(task, |spawn| spawn.task);
        let agent = path_name.or(role);
        let display =
            agent.as_ref().zip(nickname.as_ref()).map(|(agent, nickname)| format!("{agent}: {nickname}").into());
        let agent = agent.or(nickname).unwrap_or_else(|| if is_root { "codex" } else { "agent" }.into());
        let start = Start { agent, display, link, source_id: Some(id.to_string()), ..Start::default() };
        *self.threads[file].run.insert(log.start(t, start, task))
    }
}
