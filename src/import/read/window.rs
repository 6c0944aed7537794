//! A stretch of a file in memory. Files are read and not mapped, since a mapped file that is cut short kills its reader.

use std::{
    cell::Cell,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use super::{Part, Raw, STRETCH, Stamp, Text};
use crate::event::{BodyRef, Hash};

const LONGEST_RECORD: usize = 1 << 30;

thread_local! {
    /// The last window's buffer. New ones would leave holes between the records that outlive them.
    static SPARE: Cell<Vec<u8>> = Cell::default();
}

pub struct Window<'a> {
    path: &'a Path,
    file: File,
    /// Where `bytes` begin in the file.
    pub start: u64,
    pub bytes: Vec<u8>,
    /// The window never reaches past this offset.
    limit: u64,
}

impl<'a> Window<'a> {
    /// Holds `len` bytes from `start`, or as many as lie before `limit`.
    pub fn open(path: &'a Path, start: u64, len: u64, limit: u64) -> Result<Self> {
        let file = File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(start)).map(|_| file));
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        let mut window = Self { path, file, start, bytes: SPARE.take(), limit };
        window.extend(len)?;
        Ok(window)
    }

    /// The first `len` bytes of a file, or all of a shorter one.
    pub fn head(path: &'a Path, len: u64) -> Result<Self> {
        Self::open(path, 0, len, Stamp::of(path)?.len)
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Reads on, in steps that keep the work on a long record linear. False at the limit.
    pub fn grow(&mut self) -> Result<bool> {
        ensure!(self.bytes.len() < LONGEST_RECORD, "a record in {} is longer than 1 GiB", self.path.display());
        self.extend((self.bytes.len() as u64 / 4).max(16 << 10))
    }

    fn extend(&mut self, len: u64) -> Result<bool> {
        let len = len.min(self.limit.saturating_sub(self.end()));
        self.bytes.reserve(len as usize);
        let read = (&self.file).take(len).read_to_end(&mut self.bytes);
        let read = read.with_context(|| format!("cannot read {}", self.path.display()))?;
        ensure!(read as u64 == len, "{} was cut short while it was open", self.path.display());
        Ok(len > 0)
    }

    pub fn place(&self, file: u32) -> Place {
        Place { file, start: self.start, address: self.bytes.as_ptr().addr() }
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        self.bytes.clear();
        if self.bytes.capacity() as u64 <= 6 * STRETCH {
            SPARE.set(std::mem::take(&mut self.bytes));
        }
    }
}

/// Tells where in its file a value from a window lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub file: u32,
    start: u64,
    address: usize,
}

impl Place {
    pub fn body(self, value: Raw, part: Part) -> BodyRef {
        if !value.is_set() {
            return BodyRef::NONE;
        }
        let offset = self.start + (value.0.as_ptr().addr() - self.address) as u64;
        BodyRef { offset, len: value.0.len() as u32, file: self.file, part: part as u32 }
    }

    pub fn text(self, value: Raw, part: Part) -> Text {
        Text { body: self.body(value, part), hash: value.set().map(|value| Hash::of(value.word())).unwrap_or_default() }
    }
}
