//! The records of a format that has one file, a round at a time.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    Batch, ROUND, Stamp,
    elements::Elements,
    lines::{Lines, Parse},
};
use crate::feed::Progress;

/// Reads on from an offset, in a file of some length.
type Read<R> = dyn FnMut(&Path, u64, u64) -> Result<Batch<R>> + Send;

pub struct Source<R> {
    path: PathBuf,
    pub stamp: Stamp,
    offset: u64,
    damaged: u64,
    is_torn: bool,
    read: Box<Read<R>>,
}

impl<R: Send + 'static> Source<R> {
    pub fn new(path: &Path, read: impl FnMut(&Path, u64, u64) -> Result<Batch<R>> + Send + 'static) -> Self {
        Self { path: path.into(), stamp: Stamp::UNSEEN, offset: 0, damaged: 0, is_torn: false, read: Box::new(read) }
    }

    /// The objects in arrays called `key`.
    pub fn document(path: &Path, key: &'static str, parse: Parse<R>) -> Self {
        let mut elements = Elements::new(key);
        Self::new(path, move |path, from, len| elements.read(path, from, len, parse))
    }

    pub fn lines(path: &Path, parse: Parse<R>) -> Self {
        Self::new(path, move |path, from, len| Lines { path, file: 0, len }.read(from..from + ROUND, parse))
    }

    fn is_read(&self) -> bool {
        self.is_torn || self.offset >= self.stamp.len
    }

    pub fn read(&mut self) -> Result<Vec<R>> {
        if self.is_read() && !self.stamp.renew(&self.path)? {
            return Ok(Vec::new());
        }
        let batch = (self.read)(&self.path, self.offset, self.stamp.len)?;
        (self.offset, self.is_torn) = (batch.end, batch.is_torn);
        self.damaged += batch.damaged;
        Ok(batch.records)
    }

    pub fn progress(&self) -> Progress {
        let (total, damaged) = (self.stamp.len, self.damaged + u64::from(self.is_torn));
        Progress { done: if self.is_read() { total } else { self.offset }, total, damaged, is_over: true }
    }
}
