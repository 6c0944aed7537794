//! The files of one import, and the way back to the bodies in them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use parking_lot::RwLock;

use super::{Part, Raw, Window};
use crate::event::{Bodies, Body, BodyRef};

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

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// What is in a folder, in order of name. Nothing if it cannot be listed.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}
