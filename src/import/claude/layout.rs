//! Where Claude Code keeps the files of a session.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::{
    event::{Hash, Name},
    import::{
        content::last_folder,
        read::{Raw, Window, children, file_name, lines},
    },
};

pub struct Layout {
    root: PathBuf,
    session: Name,
    /// The last part of the folder that the session worked in.
    pub project: Option<String>,
    /// The root is a sub-agent whose session's file is gone.
    pub is_orphan: bool,
    seen: FxHashSet<PathBuf>,
}

/// From a file's first message.
#[derive(Default)]
struct Head {
    session: Option<Name>,
    folder: Option<Name>,
}

impl Head {
    fn of(path: &Path) -> Result<Option<Self>> {
        lines::first(path, |line| {
            let [message, session, folder] = line.fields(["message", "sessionId", "cwd"]);
            message.0.starts_with(b"{").then(|| Self { session: session.name(), folder: folder.name() })
        })
    }
}

impl Layout {
    /// The session that a file belongs to.
    pub fn around(path: &Path) -> Result<Self> {
        let root = session_file(path).unwrap_or_else(|| path.to_owned());
        let (head, stem) = (Head::of(&root)?.unwrap_or_default(), stem(&root));
        // A resumed session begins with lines of the old one, so a file that still has its name knows better.
        let is_uuid = stem.len() == 36 && stem.matches('-').count() == 4;
        let session = agent_id(&root).or(head.session.filter(|_| !is_uuid)).unwrap_or_else(|| stem.into());
        let project = head.folder.and_then(|folder| last_folder(&folder));
        Ok(Self { is_orphan: agent_id(&root).is_some(), root, session, project, seen: FxHashSet::default() })
    }

    /// The files that are new since the last call, each with its thread's id.
    pub fn discover(&mut self) -> Vec<(Name, PathBuf)> {
        let mut found = Vec::new();
        if self.seen.insert(self.root.clone()) {
            found.push((self.session.clone(), self.root.clone()));
        }
        let Some(folder) = self.root.parent().filter(|_| !self.is_orphan) else { return found };
        let mut beside = children(folder);
        let is_ours = |path: &&PathBuf| [stem(&self.root), &self.session].contains(&file_name(path));
        let mut agents: Vec<_> =
            beside.iter().filter(is_ours).flat_map(|ours| below(&ours.join("subagents"))).collect();
        beside.retain(|path| agent_id(path).is_some() && !self.seen.contains(path));
        let heads: Vec<_> = beside.into_par_iter().filter_map(|path| Some((Head::of(&path).ok()??, path))).collect();
        for (head, path) in heads {
            if head.session.as_ref() == Some(&self.session) {
                agents.push(path);
            } else {
                self.seen.insert(path);
            }
        }
        agents.retain(|path| self.seen.insert(path.clone()));
        found.extend(agents.into_iter().filter_map(|path| Some((agent_id(&path)?, path))));
        found
    }
}

/// The agents' files in a folder, and in the `workflows/<id>` folders below it.
fn below(folder: &Path) -> Vec<PathBuf> {
    let workflows = children(&folder.join("workflows"));
    let all = children(folder).into_iter().chain(workflows.iter().flat_map(|workflow| children(workflow)));
    all.filter(|path| agent_id(path).is_some()).collect()
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

fn agent_id(path: &Path) -> Option<Name> {
    Some(file_name(path).strip_prefix("agent-")?.strip_suffix(".jsonl")?.into())
}

/// The file of the session that a sub-agent's file belongs to.
fn session_file(path: &Path) -> Option<PathBuf> {
    agent_id(path)?;
    let named = match path.ancestors().take(4).find(|folder| folder.ends_with("subagents")) {
        Some(folder) => folder.parent()?.to_owned(),
        None => path.with_file_name(Path::new(&*Head::of(path).ok()??.session?).file_name()?),
    };
    Some(named.with_added_extension("jsonl")).filter(|root| root.is_file())
}

/// Whether a transcript is a session's own, and holds a conversation.
pub fn is_root(path: &Path) -> bool {
    agent_id(path).is_none() && matches!(Head::of(path), Ok(Some(_)))
}

/// The sessions that were started in `project`.
pub fn sessions(home: &Path, project: &Path) -> Vec<PathBuf> {
    /// A longer name is cut here, and a hash follows.
    const LONGEST: usize = 200;
    let dash = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let dashed: String = project.to_string_lossy().encode_utf16().map(dash).collect();
    let is_ours = |name: &str| name == dashed || (dashed.len() > LONGEST && name.starts_with(&dashed[..LONGEST]));
    let folders = children(&home.join("projects")).into_iter().filter(|folder| is_ours(file_name(folder)));
    let files: Vec<_> = folders.flat_map(|folder| children(&folder)).collect();
    files.into_par_iter().filter(|path| file_name(path).ends_with(".jsonl") && is_root(path)).collect()
}

/// A sub-agent's `.meta.json`.
#[derive(Default)]
pub struct Meta {
    pub agent: Option<Name>,
    pub description: Option<Name>,
    pub tool_use: Option<Hash>,
    pub parent: Option<Name>,
}

impl Meta {
    pub fn beside(transcript: &Path) -> Self {
        let path = transcript.with_extension("meta.json");
        let Ok(window) = Window::head(&path, 1 << 20) else { return Self::default() };
        let names = ["agentType", "description", "toolUseId", "parentAgentId"];
        let [agent, description, tool_use, parent] = Raw(&window.bytes).fields(names).map(Raw::name);
        Self { agent, description, tool_use: tool_use.map(|id| Hash::of(&*id)), parent }
    }
}
