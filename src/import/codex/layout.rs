//! Finds the rollouts that belong together, from their first lines.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    event::Name,
    import::{
        content::last_folder,
        read::{children, file_name, lines},
    },
};

/// A file's first `session_meta`.
#[derive(Clone, Default)]
pub struct Meta {
    pub id: Name,
    pub parent: Option<Name>,
    forked_from: Option<Name>,
    folder: Option<Name>,
    pub role: Option<Name>,
    /// The last part of its `agent_path`.
    pub path_name: Option<Name>,
    pub nickname: Option<Name>,
    /// Lines before this one are its parent's history.
    pub first_ordinal: u64,
}

impl Meta {
    fn of(path: &Path) -> Result<Option<Self>> {
        lines::first(path, |line| {
            let [kind, meta] = line.fields(["type", "payload"]);
            (kind.word() == b"session_meta").then_some(())?;
            let [id, source, thread_source, forked_from, folder, first] = meta.fields([
                "id",
                "source",
                "thread_source",
                "forked_from_id",
                "cwd",
                "subagent_history_start_ordinal",
            ]);
            let names = ["parent_thread_id", "agent_role", "agent_path", "agent_nickname"];
            let (inner, outer) = (source.get("subagent").get("thread_spawn").fields(names), meta.fields(names));
            let [_, role, agent_path, nickname] = [0, 1, 2, 3].map(|at| inner[at].or(outer[at]).name());
            let parent = inner[0].name().or(outer[0].name().filter(|_| thread_source.word() == b"subagent"));
            Some(Self {
                id: id.name()?,
                parent,
                forked_from: forked_from.name(),
                folder: folder.name(),
                role: role.filter(|role| &**role != "default"),
                path_name: agent_path.and_then(|path| last_folder(&path)).map(Name::from),
                nickname,
                first_ordinal: first.number().unwrap_or_default(),
            })
        })
    }
}

pub struct Layout {
    opened: (PathBuf, Meta),
    /// Every rollout seen so far, by its thread.
    known: FxHashMap<Name, (PathBuf, Meta)>,
    seen: FxHashSet<PathBuf>,
    /// The threads of the tree.
    members: FxHashSet<Name>,
    /// The first day's folder in which to look.
    since: Option<PathBuf>,
}

impl Layout {
    pub fn around(path: &Path) -> Result<Self> {
        let meta = Meta::of(path)?.unwrap_or_else(|| Meta { id: file_name(path).into(), ..Meta::default() });
        let since = path.parent().filter(|_| meta.parent.is_none() && meta.forked_from.is_none()).map(Path::to_owned);
        let known = FxHashMap::from_iter([(meta.id.clone(), (path.to_owned(), meta.clone()))]);
        let (seen, members) = (FxHashSet::from_iter([path.to_owned()]), FxHashSet::default());
        Ok(Self { opened: (path.to_owned(), meta), known, seen, members, since })
    }

    pub fn project(&self) -> Option<String> {
        last_folder(self.opened.1.folder.as_ref()?)
    }

    /// The file of the thread that this one was forked from.
    pub fn source_of(&self, meta: &Meta) -> Option<&Path> {
        let source = meta.forked_from.as_ref().filter(|source| **source != meta.id)?;
        self.known.get(source).map(|(path, _)| path.as_path())
    }

    /// The files of the tree that are new since the last call, parents first.
    pub fn discover(&mut self) -> Vec<(PathBuf, Meta)> {
        let mut found = Vec::new();
        if !self.survey() && !self.members.is_empty() {
            return found;
        }
        if self.members.is_empty() {
            let root = self.root();
            self.members.insert(root.1.id.clone());
            found.push(root);
        }
        let mut strangers: FxHashMap<&Name, Vec<&(PathBuf, Meta)>> = FxHashMap::default();
        for rollout in self.known.values().filter(|(_, meta)| !self.members.contains(&meta.id)) {
            rollout.1.parent.iter().for_each(|parent| strangers.entry(parent).or_default().push(rollout));
        }
        let mut parents: Vec<_> = self.members.iter().cloned().collect();
        while let Some(parent) = parents.pop() {
            let mut spawned = strangers.remove(&parent).unwrap_or_default();
            spawned.sort_unstable_by_key(|(path, _)| path);
            parents.extend(spawned.iter().map(|(_, meta)| meta.id.clone()));
            found.extend(spawned.into_iter().cloned());
        }
        self.members.extend(found.iter().map(|(_, meta)| meta.id.clone()));
        found
    }

    /// The topmost ancestor of the opened thread whose file is there.
    fn root(&self) -> (PathBuf, Meta) {
        let mut passed = FxHashSet::default();
        let line = std::iter::successors(Some(&self.opened), |(_, meta)| self.known.get(meta.parent.as_ref()?));
        line.take_while(|(_, meta)| passed.insert(&meta.id)).last().unwrap_or(&self.opened).clone()
    }

    /// Reads the first lines of rollouts that have appeared, and says whether there were any.
    fn survey(&mut self) -> bool {
        let Some(folder) = self.opened.0.parent() else { return false };
        let is_dated = folder.ancestors().take(3).all(|part| file_name(part).parse::<u16>().is_ok());
        let mut folders = folder.ancestors().nth(3).filter(|_| is_dated).map_or_else(|| vec![folder.to_owned()], days);
        folders.retain(|day| self.since.as_ref().is_none_or(|since| day >= since));
        self.since = folders.last().cloned();
        let new: Vec<_> =
            folders.iter().flat_map(|day| rollouts(day)).filter(|path| !self.seen.contains(path)).collect();
        let metas: Vec<_> = new.into_par_iter().filter_map(|path| Some((Meta::of(&path).ok()??, path))).collect();
        let has_new = !metas.is_empty();
        for (meta, path) in metas {
            self.seen.insert(path.clone());
            self.known.entry(meta.id.clone()).or_insert((path, meta));
        }
        has_new
    }
}

/// The `YYYY/MM/DD` folders, oldest first.
fn days(sessions: &Path) -> Vec<PathBuf> {
    let numbered = |folders: Vec<PathBuf>, _| {
        folders
            .iter()
            .flat_map(|folder| children(folder))
            .filter(|path| file_name(path).parse::<u16>().is_ok())
            .collect()
    };
    (0..3).fold(vec![sessions.to_owned()], numbered)
}

fn rollouts(folder: &Path) -> impl DoubleEndedIterator<Item = PathBuf> + use<> {
    children(folder).into_iter().filter(|path| file_name(path).ends_with(".jsonl"))
}

pub fn is_root(path: &Path) -> bool {
    matches!(Meta::of(path), Ok(Some(Meta { parent: None, .. })))
}

/// The threads that a person started in `project`, among the most recent rollouts.
pub fn sessions(home: &Path, project: &Path) -> Vec<PathBuf> {
    const MOST: usize = 5000;
    let is_ours =
        |meta: Meta| meta.parent.is_none() && meta.folder.is_some_and(|folder| Path::new(&*folder) == project);
    let newest: Vec<_> =
        days(&home.join("sessions")).iter().rev().flat_map(|day| rollouts(day).rev()).take(MOST).collect();
    newest.into_par_iter().filter(|path| Meta::of(path).ok().flatten().is_some_and(is_ours)).collect()
}
