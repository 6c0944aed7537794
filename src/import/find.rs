//! Lists other tools' recordings for the picker. Sub-agents' files are left out, since their roots bring them.

use std::{
    cmp::Reverse,
    env,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;

use super::{
    claude, codex,
    detect::Format,
    read::{Stamp, children},
};
use crate::feed::Recent;

/// The Claude Code and Codex sessions that were started in `project`, newest first.
pub fn recent(project: &Path) -> Vec<Recent> {
    let project = project.canonicalize().unwrap_or_else(|_| project.to_owned());
    let claude = home("CLAUDE_CONFIG_DIR", ".claude").map(|home| claude::sessions(&home, &project));
    let codex = home("CODEX_HOME", ".codex").map(|home| codex::sessions(&home, &project));
    let claude = claude.into_iter().flatten().map(|path| (path, Format::Claude));
    newest_first(claude.chain(codex.into_iter().flatten().map(|path| (path, Format::Codex))).collect())
}

/// The files of a known foreign format in a folder and the folders below it, newest first.
pub fn in_folder(folder: &Path) -> Vec<Recent> {
    let known = candidates(folder).into_par_iter().filter_map(|path| Format::of(&path).ok().map(|f| (path, f)));
    let is_root = |(path, format): &(PathBuf, Format)| match format {
        Format::Claude => claude::is_root(path),
        Format::Codex => codex::is_root(path),
        _ => true,
    };
    let (roots, others): (Vec<_>, Vec<_>) = known.partition(is_root);
    newest_first(if roots.is_empty() { others } else { roots })
}

fn home(variable: &str, name: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(etcetera::home_dir().ok()?.join(name)))
}

/// Every file in the folder, and further down those whose names suggest a recording.
fn candidates(folder: &Path) -> Vec<PathBuf> {
    /// Enough for `.codex/sessions/YYYY/MM/DD`.
    const DEPTH: usize = 4;
    /// So that opening a home folder does not crawl all of it.
    const MOST_PATHS: usize = 20_000;
    let is_likely = |path: &PathBuf| path.extension().is_some_and(|end| end == "jsonl" || end == "json" || end == "pb");
    let (mut folders, mut files): (Vec<_>, Vec<_>) = children(folder).into_iter().partition(|path| path.is_dir());
    for _ in 0..DEPTH {
        let skipped = |path: &&PathBuf| ["subagents", "node_modules", ".git"].iter().any(|name| path.ends_with(name));
        let below = folders.iter().rev().filter(|path| !skipped(path)).flat_map(|folder| children(folder));
        let (deeper, found): (Vec<_>, Vec<_>) = below.take(MOST_PATHS).partition(|path| path.is_dir());
        files.extend(found.into_iter().filter(is_likely));
        folders = deeper;
    }
    files
}

fn newest_first(files: Vec<(PathBuf, Format)>) -> Vec<Recent> {
    let recent = |(path, format): (PathBuf, Format)| {
        let age = Stamp::of(&path).ok()?.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Some(Recent { path, source: format.name(), modified: age.as_micros() as u64 })
    };
    let mut all: Vec<_> = files.into_iter().filter_map(recent).collect();
    all.sort_by_key(|recent| Reverse(recent.modified));
    all
}
