//! The files of one import, and the way back to the bodies in them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;

use super::{Raw, Window};
use crate::event::{Bodies, Body, BodyRef, Hash};

/// Which body to make of a stretch of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// What someone says to an agent.
    Message,
    /// All that a model was sent.
    Prompt,
    /// What a model wrote, with its reasoning.
    Reply,
    /// A run's last words.
    Answer,
    Arguments,
    Result,
    /// Anything else worth a row.
    Note,
}

impl Part {
    const ALL: [Self; 7] =
        [Self::Message, Self::Prompt, Self::Reply, Self::Answer, Self::Arguments, Self::Result, Self::Note];

    /// This part of the same stretch.
    pub fn of(self, body: BodyRef) -> BodyRef {
        if body.len == 0 { BodyRef::NONE } else { BodyRef { part: self as u32, ..body } }
    }

    /// This part of all from `first` to `last`. Either may be absent.
    pub fn across(self, first: BodyRef, last: BodyRef) -> BodyRef {
        let len = (last.offset + u64::from(last.len)).checked_sub(first.offset).and_then(|len| len.try_into().ok());
        self.of(match len {
            _ if first.len == 0 => last,
            Some(len) if last.len > 0 && last.file == first.file => BodyRef { len, ..first },
            _ => first,
        })
    }
}

/// A body, and the hash of the bytes that spell it.
#[derive(Clone, Copy, Default)]
pub struct Text {
    pub body: BodyRef,
    pub hash: Hash,
}

pub struct Files {
    paths: RwLock<Vec<PathBuf>>,
    decode: fn(Raw, Part) -> Body,
}

impl Files {
    pub fn new(first: Option<&Path>, decode: fn(Raw, Part) -> Body) -> Arc<Self> {
        Arc::new(Self { paths: RwLock::new(first.into_iter().map(Path::to_owned).collect()), decode })
    }

    pub fn add(&self, path: &Path) {
        self.paths.write().push(path.to_owned());
    }
}

impl Bodies for Files {
    fn read(&self, at: BodyRef) -> Result<Body> {
        if at == BodyRef::NONE {
            return Ok(Body::default());
        }
        let path = self.paths.read().get(at.file as usize).cloned();
        let (path, &part) = path.zip(Part::ALL.get(at.part as usize)).context("there is no such body")?;
        let window = Window::open(&path, at.offset, at.len.into(), u64::MAX)?;
        let body = (self.decode)(Raw(&window.bytes), part);
        Ok(if part == Part::Answer { Body::text(body.text) } else { body })
    }
}

/// A file's size and age at one moment.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub len: u64,
    pub modified: SystemTime,
}

impl Stamp {
    /// No tool says that it has left a file for good, so silence has to do. It outlasts most builds and tests.
    const SILENCE: Duration = Duration::from_secs(10 * 60);

    pub const UNSEEN: Self = Self { len: 0, modified: SystemTime::UNIX_EPOCH };

    pub fn of(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(metadata.is_file(), "{} is not a regular file; save a stream to a file first", path.display());
        Ok(Self { len: metadata.len(), modified: metadata.modified()? })
    }

    /// Looks at the file again, and says whether it has grown.
    pub fn renew(&mut self, path: &Path) -> Result<bool> {
        let now = Self::of(path)?;
        ensure!(now.len >= self.len, "{} was cut short while it was open", path.display());
        Ok(std::mem::replace(self, now).len < now.len)
    }

    pub fn is_fresh(&self) -> bool {
        self.modified.elapsed().unwrap_or_default() < Self::SILENCE
    }
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// What is in a folder, in order of name. Nothing if it cannot be listed.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}
