//! The user's state folder: where recordings go by default, which one is `last`, and which were resumed.

use std::{
    fs::{self, DirBuilder},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;

use crate::event::Hash;

/// Stands for the newest recording.
pub const LAST: &str = "last";

fn folder(name: &str) -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy().context("cannot find a home folder; set HOME")?;
    Ok(base.state_dir().unwrap_or_else(|| base.data_dir()).join("bough").join(name))
}

fn create(name: &str) -> Result<PathBuf> {
    let folder = folder(name)?;
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// A path for a new recording. Names sort by age.
pub fn new_path(title: &str) -> Result<PathBuf> {
    let title: String = title.chars().take(40).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%6f");
    Ok(create("recordings")?.join(format!("{time}-{title}.jsonl")))
}

/// Lists a recording that is kept elsewhere, so that `last` and the picker find it.
pub fn remember(path: &Path, title: &str) -> Result<()> {
    Ok(symlink(fs::canonicalize(path)?, new_path(title)?)?)
}

/// Newest first.
pub fn recordings() -> Vec<PathBuf> {
    let listing = folder("recordings").ok().and_then(|folder| fs::read_dir(folder).ok());
    let mut paths: Vec<_> = listing.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| b.cmp(a));
    let present: indexmap::IndexSet<_> = paths.into_iter().filter_map(|path| fs::canonicalize(path).ok()).collect();
    present.into_iter().collect()
}

/// The path itself, or the newest recording for `last`.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    if path != Path::new(LAST) {
        return Ok(path.to_owned());
    }
    recordings().into_iter().next().context("there is no recording yet; try `bough demo`")
}

/// The right to go on from where a recording stopped. It is kept here because recordings are never modified.
pub struct Sequel(PathBuf);

impl Sequel {
    /// Fails if the recording with this id was resumed already.
    pub fn of(id: &str) -> Result<Self> {
        let sequel = Self(create("resumed")?.join(Hash::of(id).to_string()));
        sequel.refuse_if_taken()?;
        Ok(sequel)
    }

    fn refuse_if_taken(&self) -> Result<()> {
        match fs::read_link(&self.0) {
            Ok(taken) => bail!("this run was already resumed, as {}; resume that one, or fork", taken.display()),
            Err(_) => Ok(()),
        }
    }

    /// Takes the right for a new recording. Of two that try at once, one fails.
    pub fn take(&self, recording: &Path) -> Result<()> {
        match symlink(fs::canonicalize(recording)?, &self.0) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.refuse_if_taken(),
            taken => taken.with_context(|| format!("cannot write {}", self.0.display())),
        }
    }
}
