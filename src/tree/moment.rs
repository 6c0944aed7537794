//! The tree as it was just after one event. Links and names are the latest known, since corrections are better.

use std::cell::OnceCell;

use super::{CHECKPOINT, CallNode, Life, Node, Row, RunNode, Totals, Tree};
use crate::event::{Micros, RequestId, RunId, Status};

pub struct Moment<'a> {
    pub tree: &'a Tree,
    /// The last row that has happened. `Row::MAX` is the present.
    row: Row,
    /// Past totals of each run's subtree, in the order of `Tree::runs`.
    past: OnceCell<Vec<Totals>>,
}

impl Tree {
    pub fn now(&self) -> Moment<'_> {
        self.at(Row::MAX)
    }

    pub fn at(&self, row: Row) -> Moment<'_> {
        let row = if row as usize + 1 >= self.entries.len() { Row::MAX } else { row };
        Moment { tree: self, row, past: OnceCell::new() }
    }

    /// The run that a node is directly below.
    pub fn parent(&self, node: Node) -> Option<RunId> {
        match node {
            Node::Run(run) => Some(self.run(run)?.link?.parent),
            Node::Call(call) => Some(self.call(call)?.run),
        }
    }

    pub fn life(&self, node: Node) -> Option<&Life> {
        match node {
            Node::Run(run) => self.run(run).map(|run| &run.life),
            Node::Call(call) => self.call(call).map(|call| &call.life),
        }
    }
}

impl<'a> Moment<'a> {
    pub fn is_present(&self) -> bool {
        self.row == Row::MAX
    }

    /// Whether that row had happened.
    pub fn has(&self, row: Row) -> bool {
        row <= self.row
    }

    /// Those of some rows in order that had happened.
    pub fn among<'r>(&self, rows: &'r [Row]) -> &'r [Row] {
        &rows[..rows.partition_point(|&row| self.has(row))]
    }

    /// The time of the last event that had happened.
    pub fn time(&self) -> Micros {
        let entries = self.tree.entries();
        entries.get(self.row as usize).or(entries.last()).map_or(0, |entry| entry.event.t)
    }

    /// The changes of status so far. Empty if the node had not started.
    pub fn changes(&self, node: Node) -> &'a [(Row, Status)] {
        self.tree.life(node).map_or(&[], |life| life.until(self.row))
    }

    /// `None` if the node had not started.
    pub fn status(&self, node: Node) -> Option<Status> {
        let &(_, status) = self.changes(node).last()?;
        if !(status.is_open() && self.is_present() && self.tree.is_over()) {
            return Some(status);
        }
        let was_under_way = |call: &CallNode| status == Status::Running && call.exec.is_some() && !call.delegation;
        Some(match node {
            Node::Call(call) if self.tree.call(call).is_some_and(was_under_way) => Status::Unknown,
            _ => Status::Unfinished,
        })
    }

    /// When the node started, and when it ended if it had.
    pub fn interval(&self, node: Node) -> Option<(Micros, Option<Micros>)> {
        let changes = self.changes(node);
        let (&(first, _), &(last, status)) = changes.first().zip(changes.last())?;
        let time = |row| self.tree.event(row).t;
        Some((time(first), (!status.is_open()).then(|| time(last).max(time(first)))))
    }

    /// The event that had ended the run, unless it was at work. A follow-up opens a run again.
    pub fn end(&self, run: &RunNode) -> Option<Row> {
        let &(changed, _) = run.life.until(self.row).last().filter(|(_, status)| !status.is_open())?;
        Some(run.end.filter(|&row| self.has(row)).unwrap_or(changed))
    }

    pub fn latest_request(&self, run: &RunNode) -> Option<RequestId> {
        let has_begun = |&id: &RequestId| self.tree.exchange(id).is_some_and(|exchange| self.has(exchange.request));
        run.requests[..run.requests.partition_point(has_begun)].last().copied()
    }

    pub fn own(&self, run: &RunNode) -> Totals {
        match self.among(&run.rows).len() {
            count if count == run.rows.len() => run.own,
            count => self.sum(&run.checkpoints, count, |at| run.rows[at]),
        }
    }

    pub fn subtree(&self, run: &RunNode) -> Totals {
        match self.tree.runs.get_index_of(&run.id).filter(|_| !self.is_present()) {
            None => run.subtree,
            // These two need no visit to every run.
            Some(_) if run.children.is_empty() => self.own(run),
            Some(_) if run.subtree == self.tree.totals => self.totals(),
            Some(index) => self.past()[index],
        }
    }

    pub fn totals(&self) -> Totals {
        match self.is_present() {
            true => self.tree.totals,
            false => self.sum(&self.tree.checkpoints, self.row as usize + 1, |at| at as Row),
        }
    }

    /// The totals of the first `count` of some rows.
    fn sum(&self, checkpoints: &[Totals], count: usize, row: impl Fn(usize) -> Row) -> Totals {
        let passed = count / CHECKPOINT;
        let mut totals = passed.checked_sub(1).map(|last| checkpoints[last]).unwrap_or_default();
        let since = (passed * CHECKPOINT..count).filter_map(|at| Totals::of(self.tree.event(row(at))));
        since.for_each(|added| totals.add(&added));
        totals
    }

    fn past(&self) -> &[Totals] {
        self.past.get_or_init(|| {
            let runs = &self.tree.runs;
            let mut totals: Vec<_> = runs.values().map(|run| self.own(run)).collect();
            let mut deepest_first: Vec<_> = (0..runs.len()).filter(|&at| self.has(runs[at].life.start())).collect();
            deepest_first.sort_by_cached_key(|&at| std::cmp::Reverse(runs[at].depth));
            for at in deepest_first {
                let (parent, below) = (runs[at].link.and_then(|link| runs.get_index_of(&link.parent)), totals[at]);
                parent.into_iter().for_each(|parent| totals[parent].add(&below));
            }
            totals
        })
    }

    pub fn roots(&self) -> impl Iterator<Item = Node> {
        self.tree.roots().filter(|run| self.has(run.life.start())).map(|run| Node::Run(run.id))
    }

    /// Appends what is drawn directly under a run. A delegation is drawn as the runs it started, or as a call until
    /// there is one. A call that was run again follows its original.
    pub fn children(&self, run: &RunNode, out: &mut Vec<Node>) {
        let tree = self.tree;
        let started = |id: &u32| tree.run(*id).filter(|run| self.has(run.life.start()));
        let mut uncalled = run.children.iter().filter_map(started).filter(|run| run.call().is_none()).peekable();
        let calls = run.calls.iter().filter_map(|&id| tree.call(id)).take_while(|call| self.has(call.life.start()));
        for call in calls.filter(|call| call.again.is_none()) {
            while let Some(child) = uncalled.next_if(|child| child.life.start() < call.life.start()) {
                out.push(Node::Run(child.id));
            }
            let repeats = call.repeats.iter().filter_map(|&id| tree.call(id));
            for call in std::iter::once(call).chain(repeats.filter(|call| self.has(call.life.start()))) {
                let before = out.len();
                out.extend(call.runs.iter().filter_map(started).map(|run| Node::Run(run.id)));
                if out.len() == before {
                    out.push(Node::Call(call.id));
                }
            }
        }
        out.extend(uncalled.map(|run| Node::Run(run.id)));
    }
}
