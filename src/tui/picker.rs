//! The list of recordings to open. Files are listed and read on another thread, and only once they are in sight.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    task::{Context, Poll},
};

use rustc_hash::FxHashMap;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{
    feed::{Description, Host, Recent},
    filter::Needle,
};

enum Found {
    List(Vec<Recent>),
    Description(PathBuf, Result<Description, String>),
}

pub struct Picker {
    pub folder: Option<PathBuf>,
    /// `None` until the list has come.
    pub recent: Option<Vec<Recent>>,
    pub needle: Option<Needle>,
    pub at: usize,
    pub top: usize,
    is_new: bool,
    /// `None` while the file is being read.
    descriptions: FxHashMap<PathBuf, Option<Result<Description, String>>>,
    wanted: mpsc::Sender<PathBuf>,
    found: UnboundedReceiver<Found>,
}

impl Picker {
    pub fn new(host: Arc<dyn Host>, folder: Option<PathBuf>) -> Self {
        let ((wanted, paths), (sender, found)) = (mpsc::channel::<PathBuf>(), unbounded_channel());
        let within = folder.clone();
        std::thread::spawn(move || {
            sender.send(Found::List(host.recent(within.as_deref()))).ok()?;
            paths.iter().try_for_each(|path| {
                let description = host.describe(&path).map_err(|error| format!("{error:#}"));
                sender.send(Found::Description(path, description)).ok()
            })
        });
        Self {
            folder,
            recent: None,
            needle: None,
            at: 0,
            top: 0,
            is_new: true,
            descriptions: FxHashMap::default(),
            wanted,
            found,
        }
    }

    pub fn poll(&mut self, context: &mut Context) -> Poll<()> {
        match self.found.poll_recv(context) {
            Poll::Ready(Some(Found::List(recent))) => self.recent = Some(recent),
            Poll::Ready(Some(Found::Description(path, found))) => drop(self.descriptions.insert(path, Some(found))),
            Poll::Ready(None) | Poll::Pending => return Poll::Pending,
        }
        Poll::Ready(())
    }

    /// Says once, when the list has come, whether it is of a folder with one recording.
    pub fn has_no_choice(&mut self) -> bool {
        let Some(recent) = &self.recent else { return false };
        std::mem::take(&mut self.is_new) && self.folder.is_some() && recent.len() == 1
    }

    pub fn description(&self, path: &Path) -> Option<&Result<Description, String>> {
        self.descriptions.get(path)?.as_ref()
    }

    /// The entries that the search leaves. `None` is the demo.
    pub fn entries(&self) -> Vec<Option<&Recent>> {
        let matches = |recent: &&Recent| {
            let Some(needle) = &self.needle else { return true };
            let described = self.description(&recent.path).and_then(|found| found.as_ref().ok());
            needle.is_in(&recent.path.to_string_lossy())
                || described.is_some_and(|it| needle.is_in(&it.title) || needle.is_in(&it.prompt))
        };
        let demo = (self.folder.is_none() && self.needle.is_none()).then_some(None);
        demo.into_iter().chain(self.recent.iter().flatten().filter(matches).map(Some)).collect()
    }

    /// Asks for the descriptions of the entries in sight, or under a search for all.
    pub fn want(&mut self, in_sight: Range<usize>) {
        let paths: Vec<_> = match self.needle {
            Some(_) => self.recent.iter().flatten().map(|recent| recent.path.clone()).collect(),
            None => self.entries()[in_sight].iter().flatten().map(|recent| recent.path.clone()).collect(),
        };
        for path in paths {
            self.descriptions.entry(path.clone()).or_insert_with(|| self.wanted.send(path).err().and(None));
        }
    }
}
