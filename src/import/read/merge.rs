//! Reads the files of one session side by side, in order of time, and follows them as they grow.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use anyhow::Result;
use rayon::prelude::*;

use super::{Batch, Files, Place, ROUND, STRETCH, Scan, Scanner, Stamp, lines::Lines, stretches};
use crate::{
    event::Micros,
    feed::Progress,
    import::{Importer, log::Log},
};

/// What it costs to open a file, as a number of bytes read.
const LEAST: u64 = STRETCH / 32;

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
    ahead: VecDeque<Round<T::Line>>,
    damaged: u64,
    is_caught_up: bool,
    is_following: bool,
    is_over: bool,
}

/// Stretches that other threads are reading, each with its file.
type Round<L> = Vec<(usize, mpsc::Receiver<Result<Batch<(Micros, L)>>>)>;

struct Stream<L> {
    path: Arc<Path>,
    stamp: Stamp,
    /// How far the rounds that are under way will reach.
    asked: u64,
    offset: u64,
    is_torn: bool,
    lines: VecDeque<(Micros, L)>,
    /// The time of the last line read. Those still unread are taken to be no earlier.
    horizon: Micros,
}

impl<L> Stream<L> {
    fn new(path: PathBuf) -> Self {
        let stamp = Stamp::of(&path).unwrap_or(Stamp::UNSEEN);
        Self { path: path.into(), stamp, asked: 0, offset: 0, is_torn: false, lines: VecDeque::new(), horizon: 0 }
    }

    /// How much to ask for next. Of a new file a little, which tells when its turn comes.
    fn share(&self) -> u64 {
        let most = match (self.asked, self.offset) {
            _ if self.is_torn => 0,
            (0, _) => LEAST,
            (_, 0) => 0,
            _ => ROUND / 2,
        };
        most.min(self.stamp.len - self.asked)
    }

    fn unread(&self) -> u64 {
        if self.is_torn { 0 } else { self.stamp.len - self.offset }
    }

    fn renew(&mut self) -> Result<bool> {
        // A child's file that could never be read is merely missing.
        let has_grown =
            self.stamp.renew(&self.path).or_else(|e| if self.stamp.len == 0 { Ok(false) } else { Err(e) })?;
        if has_grown {
            (self.is_torn, self.asked) = (false, self.offset);
        }
        Ok(has_grown)
    }
}

impl<T: Transcript> Merge<T> {
    pub fn new(transcript: T, files: Arc<Files>) -> Self {
        Self {
            transcript,
            files,
            streams: Vec::new(),
            ahead: VecDeque::new(),
            damaged: 0,
            is_caught_up: true,
            is_following: false,
            is_over: false,
        }
    }

    fn is_silent(&self) -> bool {
        self.streams
            .iter()
            .map(|stream| stream.stamp)
            .max_by_key(|stamp| stamp.modified)
            .is_none_or(|it| !it.is_fresh())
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
        if self.streams.is_empty() || !self.is_silent() {
            let paths = self.transcript.discover()?;
            paths.iter().for_each(|path| self.files.add(path));
            self.streams.par_extend(paths.into_par_iter().map(Stream::new));
        }
        self.is_over = self.is_silent();
        Ok(())
    }

    /// Starts to read from the files that are furthest behind.
    fn ask(&mut self) -> Round<T::Line> {
        let wanted = self.streams.iter().enumerate().filter(|(_, stream)| stream.share() > 0);
        let mut behind: BinaryHeap<_> = wanted.map(|(file, stream)| Reverse((stream.horizon, file))).collect();
        let (mut round, mut left) = (Vec::new(), ROUND);
        while let Some(Reverse((_, file))) = behind.pop().filter(|_| left > 0) {
            let stream = &mut self.streams[file];
            let share = stream.share();
            for range in stretches(stream.asked..stream.asked + share) {
                let (path, len, is_first) = (stream.path.clone(), stream.stamp.len, range.start == stream.offset);
                let read = move || Lines { path: &path, file: file as u32, len }.stretch(is_first, range, T::parse);
                round.push((file, spawn(read)));
            }
            stream.asked += share;
            left = left.saturating_sub(share.max(LEAST));
        }
        round
    }

    /// Takes in a round. The next is asked for first, so that no thread waits while this one ends and is applied.
    fn read(&mut self) -> Result<()> {
        while self.ahead.len() < 2
            && let round = self.ask()
            && !round.is_empty()
        {
            self.ahead.push_back(round);
        }
        // Waiting for the last stretch first saves waking up for each.
        let round = self.ahead.pop_front().unwrap_or_default().into_iter().rev();
        let batches: Vec<_> = round.map(|(file, batch)| (file, batch.recv())).collect();
        for (file, batch) in batches.into_iter().rev() {
            let (stream, batch) = (&mut self.streams[file], batch??);
            stream.offset = stream.offset.max(batch.end);
            stream.asked = stream.asked.max(batch.end);
            stream.is_torn |= batch.is_torn;
            self.damaged += batch.damaged;
            stream.lines.reserve(batch.records.len());
            for (t, line) in batch.records {
                stream.horizon = if t == 0 { stream.horizon } else { t };
                stream.lines.push_back((stream.horizon, line));
            }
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

fn spawn<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> mpsc::Receiver<R> {
    let (send, result) = mpsc::sync_channel(1);
    let job = move || drop(send.send(work()));
    // One of rayon's own threads must not block on work that needs them.
    if rayon::current_thread_index().is_some() {
        job()
    } else {
        rayon::spawn(job)
    }
    result
}

impl<T: Transcript> Importer for Merge<T> {
    fn advance(&mut self, log: &mut Log) -> Result<Progress> {
        if self.is_caught_up {
            self.look_for_more()?;
        }
        self.read()?;
        log.begin(self.streams.first().map_or(0, |root| root.horizon));
        let is_over = self.is_over;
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
