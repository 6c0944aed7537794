//! The one writer of a recording. Each event is in the file before anyone hears of it, so `kill -9` loses nothing.

use std::{
    fs::{File, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::{
    FORMAT, FileBodies,
    echo::{self, Echoes},
};
use crate::{
    event::{
        Bodies, Body, BodyRef, CallId, Entry, Event, Finished, Hash, Header, HoldId, Item, ItemId, Json, Micros, Mode,
        Origin, RequestId, RunId, Status,
    },
    feed::Update,
    tree::Tree,
};

/// The time of day.
pub fn now() -> Micros {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as Micros
}

/// Numbers events, writes them, folds them into a tree and passes them to the front end.
pub struct Recorder {
    id: String,
    path: PathBuf,
    file: Arc<File>,
    /// Times count on from here, so that a change of the system clock bends no duration.
    started: (Micros, Instant),
    updates: UnboundedSender<Update>,
    log: Mutex<Log>,
    broken: CancellationToken,
    runs: AtomicU32,
    calls: AtomicU32,
    requests: AtomicU32,
    holds: AtomicU32,
}

#[derive(Default)]
struct Log {
    tree: Tree,
    items: FxHashMap<Hash, ItemId>,
    echoes: Echoes,
    written: u64,
    /// Lines that go out with the next write.
    lines: Vec<u8>,
    entries: Vec<Entry>,
    failure: Option<String>,
}

impl Recorder {
    /// Creates the file, which must not exist, and writes its header.
    pub fn create(
        path: &Path,
        (mode, title, origin): (Mode, &str, Option<Origin>),
        data: Json,
        updates: UnboundedSender<Update>,
    ) -> Result<Self> {
        let file = match OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
                bail!("{} already exists, and a recording never replaces a file", path.display())
            }
            opened => opened.with_context(|| format!("cannot create the recording {}", path.display()))?,
        };
        // The lock only tells readers that a writer is alive, so a file system without locks can still record.
        _ = file.lock();
        let recorder = Self {
            id: format!("{:012x}", fastrand::u64(..1 << 48)),
            path: path.to_owned(),
            file: Arc::new(file),
            started: (now(), Instant::now()),
            updates,
            log: Mutex::default(),
            broken: CancellationToken::new(),
            runs: AtomicU32::new(1),
            calls: AtomicU32::new(1),
            requests: AtomicU32::new(1),
            holds: AtomicU32::new(1),
        };
        let writer = concat!("bough ", env!("CARGO_PKG_VERSION")).to_owned();
        let header = Header { format: FORMAT, id: recorder.id.clone(), mode, title: title.to_owned(), writer, origin };
        recorder.record(Event::new(header), Body::data(data));
        recorder.check()?;
        Ok(recorder)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bodies(&self) -> Arc<dyn Bodies> {
        Arc::new(FileBodies(self.file.clone()))
    }

    /// Everything so far, but for the totals of subtrees, which wait for [`Self::finish`].
    /// Recording blocks while the guard lives.
    pub fn tree(&self) -> MappedMutexGuard<'_, Tree> {
        MutexGuard::map(self.log.lock(), |log| &mut log.tree)
    }

    pub fn next_run(&self) -> RunId {
        self.runs.fetch_add(1, Ordering::Relaxed)
    }

    pub fn next_call(&self) -> CallId {
        self.calls.fetch_add(1, Ordering::Relaxed)
    }

    pub fn next_request(&self) -> RequestId {
        self.requests.fetch_add(1, Ordering::Relaxed)
    }

    pub fn next_hold(&self) -> HoldId {
        self.holds.fetch_add(1, Ordering::Relaxed)
    }

    /// Stamps the event with its `seq` and time, and writes it. A failure shows in [`Self::check`] and
    /// [`Self::broken`]. After a failure or [`Self::finish`], events are dropped.
    pub fn record(&self, event: Event, body: Body) {
        let mut log = self.log.lock();
        self.append(&mut log, event, &body);
        self.flush(&mut log);
    }

    /// Stores native JSON unless it is there already. It is written with the next event.
    pub fn item(&self, json: &Json) -> ItemId {
        let hash = json.hash();
        let mut log = self.log.lock();
        let next = log.items.len() as ItemId + 1;
        let item = *log.items.entry(hash).or_insert(next);
        if item == next {
            self.append(&mut log, Event::new(Item { item }), &Body::data(json.clone()));
        }
        item
    }

    /// Writes the last event. What is dropped afterwards leaves no result and no decision behind.
    /// Fails if anything could not be written.
    pub fn finish(&self, status: Status, reason: &str) -> Result<()> {
        self.record(Event::new(Finished { status }), Body::text(reason));
        self.tree().settle();
        _ = self.file.unlock();
        self.log.lock().failure.clone().map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }

    /// Tells the front end something that is not recorded.
    pub fn announce(&self, update: Update) {
        _ = self.updates.send(update);
    }

    /// Fails if events are being dropped. What cannot be recorded must not run.
    pub fn check(&self) -> Result<()> {
        let log = self.log.lock();
        log.failure.clone().map_or(Ok(()), |failure| Err(anyhow!(failure)))?;
        ensure!(log.tree.finished().is_none(), "the session has ended");
        Ok(())
    }

    /// Waits until a write fails.
    pub async fn broken(&self) {
        self.broken.cancelled().await;
    }

    /// Waits until everything so far would survive a loss of power.
    pub async fn sync(&self) -> Result<()> {
        let file = self.file.clone();
        if let Err(error) = tokio::task::spawn_blocking(move || file.sync_data()).await? {
            self.fail(&mut self.log.lock(), &error);
        }
        self.check()
    }

    fn append(&self, log: &mut Log, mut event: Event, body: &Body) {
        if log.failure.is_some() || log.tree.finished().is_some() {
            return;
        }
        event.seq = log.tree.entries().len() as u64;
        event.t = self.started.0 + self.started.1.elapsed().as_micros() as Micros;
        let start = log.lines.len();
        let mark = log.echoes.is_echo(&event, body).then(echo::mark);
        event.write_line(mark.as_ref().unwrap_or(body), &mut log.lines);
        let line =
            BodyRef { offset: log.written + start as u64, len: (log.lines.len() - start) as u32, ..BodyRef::NONE };
        let line = log.echoes.place(&event, line, &body.text, || mark.is_some());
        let entry = Entry { event, body: if *body == Body::default() { BodyRef::NONE } else { line } };
        log.tree.apply(entry.clone());
        log.entries.push(entry);
    }

    fn flush(&self, log: &mut Log) {
        if log.lines.is_empty() {
            return;
        }
        match (&*self.file).write_all(&log.lines) {
            Ok(()) => self.announce(Update::Entries(std::mem::take(&mut log.entries))),
            Err(error) => self.fail(log, &error),
        }
        log.written += log.lines.len() as u64;
        log.lines.clear();
    }

    fn fail(&self, log: &mut Log, error: &std::io::Error) {
        log.failure = Some(format!("cannot write the recording {}: {error}", self.path.display()));
        self.broken.cancel();
    }
}
