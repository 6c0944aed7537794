//! Events folded into runs, calls, totals and findings. There is no I/O or clock here, and no body is kept.

mod context;
mod findings;
mod fold;
mod loaded;
mod moment;
mod nodes;
pub mod profile;
#[cfg(test)]
pub mod sample;
mod subject;
mod totals;

use std::collections::{BTreeMap, BTreeSet};

pub use findings::{Finding, Findings, Symptom};
use indexmap::IndexMap;
pub use loaded::Loaded;
pub use moment::Moment;
pub use nodes::{CallNode, Exchange, Hold, Life, Node, RunNode};
use rustc_hash::{FxBuildHasher, FxHashMap};
pub use subject::RowSubject;
pub use totals::Totals;

use crate::event::{
    BodyRef, CallId, Controls, Entry, Event, Header, Held, HoldId, ItemId, Kind, Mode, RequestId, RunId, Status,
    Verdict,
};

/// An event's position in [`Tree::entries`]. It equals `seq` unless lines were lost or filtered out.
pub type Row = u32;

/// Totals are kept after every so many rows, so that past ones need no second fold.
const CHECKPOINT: usize = 64;

/// In the order of first appearance.
type ById<T> = IndexMap<u32, T, FxBuildHasher>;

#[derive(Default)]
pub struct Tree {
    entries: Vec<Entry>,
    runs: ById<RunNode>,
    calls: ById<CallNode>,
    exchanges: ById<Exchange>,
    holds: ById<Hold>,
    items: FxHashMap<ItemId, BodyRef>,
    open_holds: BTreeSet<HoldId>,
    totals: Totals,
    /// `totals` after every [`CHECKPOINT`] rows.
    checkpoints: Vec<Totals>,
    /// By depth and run, what has yet to be added to its subtree and those above.
    unsettled: BTreeMap<(u32, RunId), Totals>,
    findings: Findings,
    controls: Controls,
    chart: Option<Row>,
    finished: Option<Row>,
    abandoned: bool,
}

impl Tree {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entry(&self, row: Row) -> &Entry {
        &self.entries[row as usize]
    }

    pub fn event(&self, row: Row) -> &Event {
        &self.entry(row).event
    }

    /// The rows that a person would call events, without stored items, batched deltas and other bookkeeping.
    pub fn story(&self) -> impl Iterator<Item = Row> {
        (0..self.entries.len() as Row).filter(|&row| self.is_story(row))
    }

    pub fn is_story(&self, row: Row) -> bool {
        use Kind::*;
        !matches!(
            self.event(row).kind,
            Header(_)
                | Server(_)
                | Chart(_)
                | Effect(_)
                | Item(_)
                | Delta(_)
                | Controls(_)
                | Queued(_)
                | Relink(_)
                | Rename(_)
                | Other
        )
    }

    pub fn header(&self) -> Option<&Header> {
        match &self.entries.first()?.event.kind {
            Kind::Header(header) => Some(header),
            _ => None,
        }
    }

    pub fn mode(&self) -> Option<Mode> {
        self.header().map(|header| header.mode)
    }

    pub fn run(&self, id: RunId) -> Option<&RunNode> {
        self.runs.get(&id)
    }

    pub fn call(&self, id: CallId) -> Option<&CallNode> {
        self.calls.get(&id)
    }

    /// The row with a call's arguments, if they are not those that the model wrote.
    pub fn edit(&self, call: &CallNode) -> Option<Row> {
        // An edited call can be held again before it starts, as a repeat.
        call.exec.or(call.decided).filter(|&row| match &self.event(row).kind {
            Kind::Exec(exec) => exec.edited,
            Kind::Decided(decided) => decided.verdict == Verdict::Edited,
            _ => false,
        })
    }

    pub fn exchange(&self, id: RequestId) -> Option<&Exchange> {
        self.exchanges.get(&id)
    }

    pub fn hold(&self, id: HoldId) -> Option<&Hold> {
        self.holds.get(&id)
    }

    pub fn item(&self, id: ItemId) -> Option<BodyRef> {
        self.items.get(&id).copied()
    }

    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &RunNode> + ExactSizeIterator {
        self.runs.values()
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &CallNode> + ExactSizeIterator {
        self.calls.values()
    }

    pub fn roots(&self) -> impl Iterator<Item = &RunNode> {
        self.runs().filter(|run| run.link.is_none())
    }

    /// The run itself, then its parent, up to a root.
    pub fn lineage(&self, run: RunId) -> impl Iterator<Item = &RunNode> {
        std::iter::successors(self.run(run), |run| self.run(run.link?.parent))
    }

    /// The run and everything below it, parents first.
    pub fn subtree(&self, run: RunId) -> impl Iterator<Item = &RunNode> {
        let mut stack = vec![run];
        std::iter::from_fn(move || {
            let run = self.run(stack.pop()?)?;
            stack.extend(run.children.iter().rev());
            Some(run)
        })
    }

    /// Whether this event is part of a call that was run again by hand, and so no part of the run itself.
    pub fn is_by_hand(&self, event: &Event) -> bool {
        let above = event.run.into_iter().flat_map(|run| self.lineage(run)).filter_map(RunNode::call);
        event.call.into_iter().chain(above).any(|call| self.call(call).is_some_and(|call| call.again.is_some()))
    }

    /// The undecided holds, oldest first, each with the row of its event.
    pub fn queue(&self) -> impl DoubleEndedIterator<Item = (Row, &Held)> {
        self.open_holds.iter().filter_map(|&id| {
            let row = self.hold(id)?.held;
            let Kind::Held(held) = &self.event(row).kind else { return None };
            Some((row, &**held))
        })
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    pub fn controls(&self) -> &Controls {
        &self.controls
    }

    pub fn chart(&self) -> Option<Row> {
        self.chart
    }

    pub fn finished(&self) -> Option<Row> {
        self.finished
    }

    /// Says whether the source has gone, in which case whatever is still open is unfinished.
    pub fn set_abandoned(&mut self, abandoned: bool) {
        self.abandoned = abandoned;
    }

    pub fn is_over(&self) -> bool {
        self.abandoned || self.finished.is_some()
    }

    /// The run that speaks for this one now: itself, or the last in its chain of hand-offs.
    pub fn heir<'a>(&'a self, run: &'a RunNode) -> &'a RunNode {
        let next = |run: &&'a RunNode| {
            let mut children = run.children.iter().rev().filter_map(|&child| self.run(child));
            let is_handed_off = run.life.last() == Status::HandedOff;
            children.find(|child| is_handed_off && child.link.is_some_and(|link| link.handoff))
        };
        std::iter::successors(Some(run), next).last().unwrap_or(run)
    }

    /// The `end` event that holds the answer of the latest root to have one.
    pub fn answer(&self) -> Option<Row> {
        let answered = self.roots().map(|root| self.heir(root)).filter(|run| run.life.last() == Status::Done);
        answered.filter_map(|run| run.end).max()
    }

    /// `Done`, `Failed`, `Cancelled` or `Unfinished`.
    pub fn status(&self) -> Status {
        if let Some(Kind::Finished(finished)) = self.finished.map(|row| &self.event(row).kind) {
            return finished.status.coarse();
        }
        let roots = self.roots().filter(|root| !root.loose);
        let statuses: Vec<_> = roots.map(|root| self.heir(root).life.last().coarse()).collect();
        let worst_first = [Status::Unfinished, Status::Failed, Status::Cancelled, Status::Done];
        worst_first.into_iter().find(|status| statuses.contains(status)).unwrap_or(Status::Unfinished)
    }
}

impl Extend<Entry> for Tree {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        for entry in entries {
            self.apply(entry);
        }
        self.settle();
    }
}

#[cfg(test)]
mod tests;
