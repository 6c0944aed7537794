//! Opens a file in any format that bough knows, whole or as a feed that follows it.

use std::{fs::File, io::Read, path::Path, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::{
    event::{Body, Entry, Event, Header, Kind},
    feed::{Feed, Outputs, Reader, Update},
    import,
    recording::{RecordingReader, is_recording, store},
    tree::Loaded,
};

const POLL: Duration = Duration::from_millis(250);

pub(super) fn is_ours(path: &Path) -> Result<bool> {
    let cannot_open = || format!("cannot open {}", path.display());
    let kind = path.metadata().with_context(cannot_open)?;
    ensure!(!kind.is_dir(), "{0} is a folder; `bough open {0}` lists what is in it", path.display());
    ensure!(
        kind.is_file(),
        "{} is not a regular file; save it to one first, since bodies are read on demand",
        path.display()
    );
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head)).with_context(cannot_open)?;
    Ok(is_recording(&head))
}

fn reader(path: &Path) -> Result<Box<dyn Reader>> {
    if is_ours(path)? { Ok(Box::new(RecordingReader::open(path)?)) } else { import::open(path) }
}

/// Reads all of a file, or of `last`.
pub fn load(path: &Path) -> Result<Loaded> {
    let path = store::resolve(path)?;
    let loaded = Loaded::read(&mut *reader(&path)?).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        !loaded.tree.entries().is_empty(),
        "{} has no line that is a whole event; if it was indented, `jq -c .` undoes that",
        path.display()
    );
    Ok(loaded)
}

/// The first event of one of our recordings, if that is its header. It spares reading the rest.
pub(super) fn header(path: &Path) -> Result<Option<(Header, Body)>> {
    let path = store::resolve(path)?;
    if !is_ours(&path)? {
        return Ok(None);
    }
    let (mut reader, mut entries, mut is_left) = (RecordingReader::open(&path)?, Vec::new(), true);
    while entries.is_empty() && is_left {
        let progress = reader.read(&mut entries).with_context(|| format!("cannot read {}", path.display()))?;
        is_left = progress.done < progress.total;
    }
    let Some(Entry { event: Event { kind: Kind::Header(header), .. }, body }) = entries.into_iter().next() else {
        return Ok(None);
    };
    Ok(Some((*header, reader.bodies().read(body)?)))
}

/// Reads a file, or `last`, in the background.
pub fn open(path: &Path) -> Result<Feed> {
    let path = store::resolve(path)?;
    let (mut reader, (send, updates)) = (reader(&path)?, unbounded_channel());
    let bodies = reader.bodies();
    thread::Builder::new().name("reader".into()).spawn(move || {
        let failure = follow(&mut *reader, &send).err();
        _ = send.send(Update::Closed(failure.map(|error| format!("{error:#}"))));
    })?;
    Ok(Feed { path, updates, bodies, commands: None, outputs: Outputs::default() })
}

fn follow(reader: &mut dyn Reader, send: &UnboundedSender<Update>) -> Result<()> {
    let mut reported = None;
    while !send.is_closed() {
        let mut entries = Vec::new();
        let progress = reader.read(&mut entries)?;
        if !entries.is_empty() {
            send.send(Update::Entries(entries))?;
        }
        if reported.replace(progress) != Some(progress) {
            send.send(Update::Progress(progress))?;
        }
        if progress.done >= progress.total {
            if !reader.is_growing() {
                break;
            }
            thread::sleep(POLL);
        }
    }
    Ok(())
}
