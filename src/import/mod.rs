//! Turns other tools' recordings into events. `docs/imports.md` says how each format is counted.
//!
//! An importer scans its files once, on every core, for the few facts that events hold. Bodies stay in the files.

mod adk;
mod claude;
mod codex;
mod content;
mod detect;
mod find;
mod log;
mod otel;
mod read;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
pub use find::{in_folder, recent};

use self::{detect::Format, log::Log, read::Files};
use crate::{
    event::{Bodies, Entry, Hash, Header, Mode},
    feed::{Progress, Reader},
    recording::FORMAT,
};

/// Opens a file in any known foreign format. The file of a sub-agent brings its whole tree.
pub fn open(path: &Path) -> Result<Box<dyn Reader>> {
    let format = Format::of(path)?;
    let path = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
    let Opened { importer, files, title } = match format {
        Format::Claude => claude::open(&path)?,
        Format::Codex => codex::open(&path)?,
        Format::Otel(encoding) => otel::open(&path, encoding),
        Format::Adk => adk::open(&path),
    };
    let header = Header {
        format: FORMAT,
        id: Hash::of(path.as_os_str().as_encoded_bytes()).to_string(),
        mode: Mode::Import,
        title: title.unwrap_or_else(|| read::file_name(&path).to_owned()),
        writer: format.name().into(),
        origin: None,
    };
    Ok(Box::new(Import { importer, files, log: Log::new(header) }))
}

/// What each format implements.
trait Importer: Send {
    /// Works for a few milliseconds. `done == total` only once everything in the files is in the log.
    fn advance(&mut self, log: &mut Log) -> Result<Progress>;

    fn is_growing(&self) -> bool;
}

struct Opened {
    importer: Box<dyn Importer>,
    files: Arc<Files>,
    /// Where there is a better one than the file's name.
    title: Option<String>,
}

struct Import {
    importer: Box<dyn Importer>,
    files: Arc<Files>,
    log: Log,
}

impl Reader for Import {
    fn read(&mut self, entries: &mut Vec<Entry>) -> Result<Progress> {
        let progress = self.importer.advance(&mut self.log)?;
        self.log.release(progress.done >= progress.total, entries);
        Ok(progress)
    }

    fn bodies(&self) -> Arc<dyn Bodies> {
        self.files.clone()
    }

    fn is_growing(&self) -> bool {
        self.importer.is_growing()
    }
}
