//! One feed, folded into a tree and the few indexes that drawing needs.

mod bodies;
mod facts;
mod lanes;
mod timeline;

use std::{
    cell::Cell,
    path::Path,
    rc::Rc,
    sync::{Arc, mpsc},
    task::{Context, Poll},
    time::Instant,
};

use anyhow::{Context as _, Result};
pub use bodies::{gist, unmarked};
pub use facts::{name, tool};
pub use lanes::{Lanes, Traffic};
use rustc_hash::FxHashMap;
pub use timeline::{Scale, Timeline};
use tokio::sync::mpsc::error::TryRecvError;

use crate::{
    event::{Bodies, Body, Command, Entry, Kind, Micros, RequestId, RunId, Status},
    feed::{Feed, Outputs, Progress, Update},
    tree::{Row, Tree},
};

/// Something that the operator should hear of.
pub enum News {
    Held { is_soft: bool },
    Finished,
    AwaitsPrompt,
    Rejected(String),
    Broke(String),
}

/// A source's tree, for another thread to read. Its feed waits until this is dropped.
pub struct Loan {
    pub tree: Arc<Tree>,
    pub bodies: Arc<dyn Bodies>,
    /// Last, so that it closes once the tree has been let go.
    _open: mpsc::Sender<()>,
}

pub struct Source {
    pub tree: Arc<Tree>,
    pub lanes: Lanes,
    pub timeline: Timeline,
    pub progress: Option<Progress>,
    /// What the feed says it is waiting for.
    pub waiting: String,
    pub failure: Option<String>,
    pub is_scripted: bool,
    pub has_replayed: bool,
    /// Model requests and tools under way.
    pub in_flight: usize,
    /// Rows in the tree when nothing is folded.
    pub nodes: usize,
    /// Changes with every update.
    pub revision: u64,
    pub news: Vec<News>,
    /// The rows where each run was spoken to.
    messages: FxHashMap<RunId, Vec<Row>>,
    /// The rows where a message was left for each run, or for none yet.
    queued: FxHashMap<Option<RunId>, Vec<Row>>,
    /// The first row at which each run, or one below it, did something that was not replayed.
    went_live: FxHashMap<RunId, Row>,
    loan: Option<mpsc::Receiver<()>>,
    feed: Feed,
    is_closed: bool,
    /// The rest of a batch that was too large for one slice of time.
    unfolded: std::vec::IntoIter<Entry>,
    streams: FxHashMap<RequestId, Rc<Body>>,
    cache: bodies::Cache,
    status: Cell<Option<(u64, Status)>>,
}

impl Source {
    pub fn new(feed: Feed) -> Self {
        Self {
            tree: Arc::default(),
            lanes: Lanes::default(),
            timeline: Timeline::default(),
            progress: None,
            waiting: String::new(),
            failure: None,
            is_scripted: false,
            has_replayed: false,
            in_flight: 0,
            nodes: 0,
            revision: 0,
            news: Vec::new(),
            messages: FxHashMap::default(),
            queued: FxHashMap::default(),
            went_live: FxHashMap::default(),
            loan: None,
            feed,
            is_closed: false,
            unfolded: Vec::new().into_iter(),
            streams: FxHashMap::default(),
            cache: bodies::Cache::default(),
            status: Cell::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.feed.path
    }

    pub fn bodies(&self) -> &dyn Bodies {
        &*self.feed.bodies
    }

    pub fn outputs(&self) -> &Outputs {
        &self.feed.outputs
    }

    /// Whether it takes commands.
    pub fn is_live(&self) -> bool {
        self.feed.commands.is_some() && !self.tree.is_over()
    }

    /// Whether quitting would interrupt something.
    pub fn is_busy(&self) -> bool {
        let Traffic { open, held, .. } = self.lanes.at(None);
        self.is_live() && (open > 0 || held > 0 || self.in_flight > 0)
    }

    pub fn is_loading(&self) -> bool {
        self.feed.commands.is_none() && !self.is_closed && self.progress.is_none_or(|read| read.done < read.total)
    }

    /// The time of the present: the clock while agents work, and otherwise that of the last event.
    pub fn present(&self, now: Micros) -> Micros {
        self.timeline.end().max(if self.is_busy() { now } else { 0 })
    }

    /// [`Tree::status`], which looks at every run, worked out once for each revision.
    pub fn status(&self) -> Status {
        let known = self.status.get().filter(|known| known.0 == self.revision);
        let known = known.unwrap_or_else(|| (self.revision, self.tree.status()));
        self.status.set(Some(known));
        known.1
    }

    pub fn require_live(&self) -> Result<()> {
        let why = if self.feed.commands.is_some() { "this run has ended" } else { "this is a recording" };
        anyhow::ensure!(self.is_live(), "{why}, so nothing runs; R forks it");
        Ok(())
    }

    pub fn send(&self, command: Command) -> Result<()> {
        self.require_live()?;
        self.feed.commands.as_ref().and_then(|commands| commands.send(command).ok()).context("this run has ended")
    }

    pub fn is_lent(&self) -> bool {
        self.loan.is_some()
    }

    pub fn lend(&mut self) -> Loan {
        let (_open, loan) = mpsc::channel();
        self.loan = Some(loan);
        Loan { tree: self.tree.clone(), bodies: self.feed.bodies.clone(), _open }
    }

    fn tree_mut(&mut self) -> &mut Tree {
        Arc::get_mut(&mut self.tree).expect("no update is taken during a loan")
    }

    /// Ready when [`Self::work`] has something to do, or an update was taken.
    pub fn poll(&mut self, context: &mut Context) -> Poll<()> {
        if self.unfolded.len() > 0 || self.is_lent() {
            return Poll::Ready(());
        }
        if self.is_closed {
            return Poll::Pending;
        }
        self.feed.updates.poll_recv(context).map(|update| self.apply(update.unwrap_or(Update::Closed(None))))
    }

    /// Takes updates until there are none or the time is up.
    pub fn work(&mut self, deadline: Instant) {
        let patience = deadline.saturating_duration_since(Instant::now());
        self.loan.take_if(|loan| loan.recv_timeout(patience) != Err(mpsc::RecvTimeoutError::Timeout));
        if !self.is_lent() {
            while self.take_some() && Instant::now() < deadline {}
            self.tree_mut().settle();
        }
    }

    /// Says whether there was anything to take.
    fn take_some(&mut self) -> bool {
        if self.unfolded.len() > 0 {
            self.revision += 1;
            for _ in 0..self.unfolded.len().min(256) {
                self.unfolded.next().into_iter().for_each(|entry| self.push(entry));
            }
            return true;
        }
        match self.feed.updates.try_recv() {
            Ok(update) => self.apply(update),
            Err(TryRecvError::Disconnected) if !self.is_closed => self.apply(Update::Closed(None)),
            Err(_) => return false,
        }
        true
    }

    fn apply(&mut self, update: Update) {
        self.revision += 1;
        match update {
            Update::Entries(entries) => self.unfolded = entries.into_iter(),
            Update::Streamed { request, text, reasoning } => {
                let stream = Rc::make_mut(self.streams.entry(request).or_default());
                stream.text += &text;
                stream.reasoning += &reasoning;
            }
            Update::Output => {}
            Update::Progress(progress) => {
                self.tree_mut().set_abandoned(progress.is_over && progress.done >= progress.total);
                self.progress = Some(progress);
            }
            Update::Waiting(what) => self.waiting = what,
            Update::Idle if self.tree.runs().len() == 0 => self.news.push(News::AwaitsPrompt),
            Update::Idle => self.news.push(News::Finished),
            Update::Closed(cause) => {
                self.is_closed = true;
                self.tree_mut().set_abandoned(true);
                self.waiting.clear();
                self.news.extend(cause.clone().map(News::Broke));
                self.failure = cause;
            }
        }
    }

    fn push(&mut self, entry: Entry) {
        let was_live = self.is_live();
        let row = self.tree_mut().apply(entry);
        self.lanes.push(&self.tree, row);
        self.timeline.push(&self.tree, row);
        self.count(row);
        self.note_live(row);
        if was_live {
            self.news.extend(self.news_in(row));
        }
    }

    fn count(&mut self, row: Row) {
        let event = self.tree.event(row);
        let is_tool =
            || event.call.and_then(|id| self.tree.call(id)).is_some_and(|c| !c.delegation && c.exec.is_some());
        self.has_replayed |= event.replayed;
        match &event.kind {
            Kind::Start(start) => self.nodes += usize::from(start.link.is_none_or(|link| link.call.is_none())),
            Kind::Call(_) => self.nodes += 1,
            Kind::Message(_) => event.run.into_iter().for_each(|run| self.messages.entry(run).or_default().push(row)),
            Kind::Queued(_) => self.queued.entry(event.run).or_default().push(row),
            Kind::Request(request) => {
                self.in_flight += 1;
                self.is_scripted |= is_scripted(&request.model);
            }
            Kind::Response(response) => {
                self.in_flight = self.in_flight.saturating_sub(1);
                self.streams.remove(&response.request);
            }
            Kind::Exec(_) if is_tool() => self.in_flight += 1,
            Kind::Outcome(_) if is_tool() => self.in_flight = self.in_flight.saturating_sub(1),
            _ => {}
        }
    }

    fn note_live(&mut self, row: Row) {
        let event = self.tree.event(row);
        let Some(run) = event.run else { return };
        let known = match event.kind {
            Kind::Request(_) | Kind::Response(_) | Kind::Exec(_) | Kind::Outcome(_) if !event.replayed => 0,
            Kind::Relink(_) if self.went_live.contains_key(&run) => 1,
            _ => return,
        };
        for run in self.tree.lineage(run).skip(known) {
            if *self.went_live.entry(run.id).or_insert(row) != row {
                break;
            }
        }
    }

    fn news_in(&self, row: Row) -> Option<News> {
        let event = self.tree.event(row);
        match &event.kind {
            Kind::Held(held) if !event.replayed => Some(News::Held { is_soft: held.soft }),
            Kind::Rejected(rejected) => Some(News::Rejected(rejected.reason.clone())),
            Kind::Finished(_) => Some(News::Finished),
            _ => None,
        }
    }
}

pub fn is_scripted(model: &str) -> bool {
    model == "script"
}
