//! Reads a recording, whole, torn or still growing. Bodies stay in the file.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use super::{
    FORMAT,
    echo::{self, Echoes},
};
use crate::{
    event::{Bodies, Body, BodyRef, Entry, Event, Kind},
    feed::{Progress, Reader},
};

const CHUNK: u64 = 1 << 20;
const LONGEST_LINE: usize = 1 << 30;
const BOM: &[u8] = "\u{FEFF}".as_bytes();

/// Whether a file that begins with these bytes is one of ours.
pub fn is_recording(head: &[u8]) -> bool {
    let head = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
    let envelope: Vec<u8> = head.iter().take(200).copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    envelope.starts_with(br#"{"seq":"#) && memchr::memmem::find(&envelope, br#""type":"recording""#).is_some()
}

pub struct FileBodies(pub(super) Arc<File>);

impl Bodies for FileBodies {
    fn read(&self, at: BodyRef) -> Result<Body> {
        if at == BodyRef::NONE {
            return Ok(Body::default());
        }
        let mut line = vec![0; at.len as usize];
        self.0.read_exact_at(&mut line, at.offset).context("the recording was cut short")?;
        let body: Body = serde_json::from_slice(&line).context("the line is damaged")?;
        Ok(if at.part == echo::TEXT_ONLY { Body::text(body.text) } else { body })
    }
}

pub struct RecordingReader {
    file: Arc<File>,
    /// Where `rest`, the bytes after the last whole line, begins in the file.
    offset: u64,
    rest: Vec<u8>,
    echoes: Echoes,
    damaged: u64,
    is_finished: bool,
}

impl RecordingReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self {
            file: Arc::new(file),
            offset: 0,
            rest: Vec::new(),
            echoes: Echoes::default(),
            damaged: 0,
            is_finished: false,
        })
    }

    /// Whether its writer is still alive.
    pub fn is_being_written(&self) -> bool {
        let is_locked = matches!(self.file.try_lock_shared(), Err(TryLockError::WouldBlock));
        _ = self.file.unlock();
        is_locked
    }

    /// Takes the first `len` bytes of `rest[from..]` as an event, and says whether they were one or blank.
    fn take(&mut self, from: usize, len: usize, entries: &mut Vec<Entry>) -> Result<bool> {
        let whole = &self.rest[from..from + len];
        let line = whole.strip_prefix(BOM).unwrap_or(whole);
        let Ok(event) = serde_json::from_slice::<Event>(line) else { return Ok(line.trim_ascii().is_empty()) };
        match &event.kind {
            Kind::Header(header) => ensure!(
                header.format <= FORMAT,
                "this recording has format {}, and this bough reads up to {FORMAT}; update bough",
                header.format
            ),
            Kind::Finished(_) => self.is_finished = true,
            _ => {}
        }
        let offset = self.offset + (from + len - line.len()) as u64;
        let at = BodyRef { offset, len: line.len() as u32, ..BodyRef::NONE };
        let is_echo = || serde_json::from_slice::<Body>(line).is_ok_and(|body| body == echo::mark());
        entries.push(Entry { body: self.echoes.place(&event, at, "", is_echo), event });
        Ok(true)
    }
}

impl Reader for RecordingReader {
    fn read(&mut self, entries: &mut Vec<Entry>) -> Result<Progress> {
        // Asked first, so that a writer that leaves now has nothing unread behind it.
        let is_over = !self.is_being_written();
        let (total, kept) = (self.file.metadata()?.len(), self.rest.len());
        let position = self.offset + kept as u64;
        ensure!(total >= position, "the recording was cut short while it was open");
        ensure!(kept < LONGEST_LINE, "a line of the recording is longer than 1 GiB");
        let len = CHUNK.min(total - position);
        self.rest.resize(kept + len as usize, 0);
        self.file.read_exact_at(&mut self.rest[kept..], position)?;

        let (mut from, mut searched) = (0, kept);
        while let Some(found) = memchr::memchr(b'\n', &self.rest[searched..]) {
            searched += found + 1;
            self.damaged += u64::from(!self.take(from, searched - from, entries)?);
            from = searched;
        }
        // The last line may lack only its newline. If it is torn, it is kept, since the rest may still come.
        let done = position + len;
        let is_whole = done == total && self.take(from, self.rest.len() - from, entries)?;
        let is_torn = done == total && !is_whole && is_over;
        let used = if is_whole { self.rest.len() } else { from };
        self.rest.drain(..used);
        self.offset += used as u64;
        Ok(Progress { done, total, damaged: self.damaged + u64::from(is_torn), is_over })
    }

    fn bodies(&self) -> Arc<dyn Bodies> {
        Arc::new(FileBodies(self.file.clone()))
    }

    fn is_growing(&self) -> bool {
        !self.is_finished
    }
}
