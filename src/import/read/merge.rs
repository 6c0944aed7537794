//! Reads the files of one session side by side, in order of time, and follows them as they grow.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    ops::Range,
    path::PathBuf,
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::Result;
use rayon::prelude::*;

use super::{Batch, Files, Place, ROUND, STRETCH, Scan, Scanner, Stamp, lines::Lines};
use crate::{
    event::Micros,
    feed::Progress,
    import::{Importer, log::Log},
};

/// A format with a file of JSON lines for each agent.
pub trait Transcript: Send + 'static {
    type Line: Send;

    /// Adds a line with its time, or with 0 if it has none.
    fn parse(scanner: &mut Scanner, place: Place, lines: &mut Vec<(Micros, Self::Line)>) -> Scan;

    /// The files that have appeared since the last call, which are numbered from 0 in this order. The root's is first.
    fn discover(&mut self) -> Result<Vec<PathBuf>>;

    fn apply(&mut self, file: usize, t: Micros, line: Self::Line, log: &mut Log);

    /// One file has no more lines for now.
    fn pause(&mut self, file: usize, pause: Pause, log: &mut Log);

    /// No file has more lines for now.
    fn catch_up(&mut self, pause: Pause, log: &mut Log);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// The reader may never ask again, so nothing can be kept back.
    Final,
    /// The files are being followed, and what is half-written can wait.
    Brief,
}

pub struct Merge<T: Transcript> {
    transcript: T,
    files: Arc<Files>,
    streams: Vec<Stream<T::Line>>,
    ahead: Option<JoinHandle<Round<T::Line>>>,
    damaged: u64,
    is_caught_up: bool,
    is_following: bool,
}

/// What was read from each of some files.
type Round<L> = Vec<(usize, Result<Batch<(Micros, L)>>)>;

struct Stream<L> {
    path: PathBuf,
    stamp: Stamp,
    offset: u64,
    is_torn: bool,
    lines: VecDeque<(Micros, L)>,
    /// The time of the last line read. Those still unread are taken to be no earlier.
    horizon: Micros,
}

impl<L> Stream<L> {
    fn unread(&self) -> u64 {
        if self.is_torn { 0 } else { self.stamp.len - self.offset }
    }

    fn renew(&mut self) -> Result<bool> {
        // A child's file that could never be read is merely missing.
        let has_grown =
            self.stamp.renew(&self.path).or_else(|e| if self.stamp.len == 0 { Ok(false) } else { Err(e) })?;
        self.is_torn &= !has_grown;
        Ok(has_grown)
    }
}

impl<T: Transcript> Merge<T> {
    pub fn new(transcript: T, files: Arc<Files>) -> Self {
        Self {
            transcript,
            files,
            streams: Vec::new(),
            ahead: None,
            damaged: 0,
            is_caught_up: true,
            is_following: false,
        }
    }

    fn is_over(&self) -> bool {
        !self.streams.iter().any(|stream| stream.stamp.is_fresh())
    }

    /// A silent session costs a look at its root's file. A silent child can wake only when another file grows.
    fn look_for_more(&mut self) -> Result<()> {
        let mut has_grown = false;
        for (file, stream) in self.streams.iter_mut().enumerate() {
            if file == 0 || stream.stamp.is_fresh() {
                has_grown |= stream.renew()?;
            }
        }
        if has_grown {
            self.streams.iter_mut().try_for_each(|stream| stream.renew().map(drop))?;
        }
        if self.streams.is_empty() || !self.is_over() {
            for path in self.transcript.discover()? {
                self.files.add(&path);
                let stamp = Stamp::of(&path).unwrap_or(Stamp::UNSEEN);
                self.streams.push(Stream { path, stamp, offset: 0, is_torn: false, lines: [].into(), horizon: 0 });
            }
        }
        Ok(())
    }

    /// How much to read from the files that are furthest behind. Of a new one, a line tells when its turn comes.
    fn shares(&self) -> Vec<(usize, u64)> {
        const LEAST: u64 = STRETCH / 32;
        let unread = self.streams.iter().enumerate().filter(|(_, stream)| stream.unread() > 0);
        let mut behind: BinaryHeap<_> = unread.map(|(file, stream)| Reverse((stream.horizon, file))).collect();
        let (mut shares, mut left) = (Vec::new(), ROUND);
        while let Some(Reverse((_, file))) = behind.pop().filter(|_| left > 0) {
            let stream = &self.streams[file];
            let share = if stream.offset == 0 { 1 } else { stream.unread().min(ROUND / 2) };
            left = left.saturating_sub(share.max(LEAST));
            shares.push((file, share));
        }
        shares
    }

    fn round(&self) -> impl FnOnce() -> Round<T::Line> + Send + use<T> {
        let job = |(file, share): (usize, u64)| {
            let Stream { path, stamp, offset, .. } = &self.streams[file];
            (file, path.clone(), stamp.len, *offset..offset + share)
        };
        let jobs: Vec<_> = self.shares().into_iter().map(job).collect();
        let read = |(file, path, len, range): (usize, PathBuf, u64, Range<u64>)| {
            (file, Lines { path: &path, file: file as u32, len }.read(range, T::parse))
        };
        move || jobs.into_par_iter().with_max_len(1).map(read).collect()
    }

    /// Takes in a round, and starts the next so that it is read while this one is applied and folded.
    fn read(&mut self) -> Result<()> {
        let round = match self.ahead.take() {
            Some(ahead) => ahead.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => self.round()(),
        };
        for (file, batch) in round {
            let (stream, batch) = (&mut self.streams[file], batch?);
            (stream.offset, stream.is_torn) = (batch.end, batch.is_torn);
            self.damaged += batch.damaged;
            for (t, line) in batch.records {
                stream.horizon = if t == 0 { stream.horizon } else { t };
                stream.lines.push_back((stream.horizon, line));
            }
        }
        // One of rayon's own threads must not block on work that needs them.
        if self.streams.iter().any(|stream| stream.unread() > 0) && rayon::current_thread_index().is_none() {
            self.ahead = Some(thread::spawn(self.round()));
        }
        Ok(())
    }

    /// Applies the lines that no unread line comes before, and says whether that was all of them.
    fn apply(&mut self, pause: Pause, log: &mut Log) -> bool {
        let limit = self.streams.iter().filter(|stream| stream.unread() > 0).map(|stream| stream.horizon).min();
        let due = |file: usize, stream: &Stream<T::Line>| {
            stream
                .lines
                .front()
                .filter(|(t, _)| limit.is_none_or(|limit| *t <= limit))
                .map(|(t, _)| Reverse((*t, file)))
        };
        let mut next: BinaryHeap<_> = self.streams.iter().enumerate().filter_map(|(file, s)| due(file, s)).collect();
        while let Some(Reverse((_, file))) = next.pop() {
            let stream = &mut self.streams[file];
            if let Some((t, line)) = stream.lines.pop_front() {
                self.transcript.apply(file, t, line, log);
            }
            next.extend(due(file, stream));
            if stream.lines.is_empty() && stream.unread() == 0 {
                stream.lines.shrink_to_fit();
                self.transcript.pause(file, pause, log);
            }
        }
        limit.is_none()
    }
}

impl<T: Transcript> Importer for Merge<T> {
    fn advance(&mut self, log: &mut Log) -> Result<Progress> {
        if self.is_caught_up {
            self.look_for_more()?;
        }
        self.read()?;
        log.begin(self.streams.first().map_or(0, |root| root.horizon));
        let is_over = self.is_over();
        let pause = if self.is_following && !is_over { Pause::Brief } else { Pause::Final };
        self.is_caught_up = self.apply(pause, log);
        if self.is_caught_up {
            self.transcript.catch_up(pause, log);
            self.is_following = true;
        }
        let sum = |of: fn(&Stream<T::Line>) -> u64| self.streams.iter().map(of).sum::<u64>();
        let total = sum(|stream| stream.stamp.len);
        let torn = if pause == Pause::Final { sum(|stream| stream.is_torn.into()) } else { 0 };
        Ok(Progress { done: total - sum(Stream::unread), total, damaged: self.damaged + torn, is_over })
    }

    /// Any session may be resumed.
    fn is_growing(&self) -> bool {
        true
    }
}
