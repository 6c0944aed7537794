//! The rows that the events pane lists. They are found a slice of time at a go, so that keys never wait for a filter.

use std::time::Instant;

use rustc_hash::FxHashSet;

use super::ancestry::{Ancestry, Scanned};
use crate::{
    event::{HoldId, Kind, RunId, Status, Verdict},
    filter::{Filter, Needle, Term},
    tree::{Node, Row, Tree},
    tui::source::Source,
};

/// The part of the tree that is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    All,
    Subtree(RunId),
    /// A run's own events: its children are only calls and results.
    Saw(RunId),
    /// From one turn of the user up to the next.
    Turn(Row, Row),
}

#[derive(Default)]
pub struct Story {
    /// In order.
    pub rows: Vec<Row>,
    pub scope: Scope,
    pub filter: Option<Filter>,
    /// Events in scope that the filter hides.
    pub hidden: usize,
    /// Under a filter, the nodes with a listed event, and the runs above them.
    pub nodes: FxHashSet<Node>,
    /// The filter asks for events by type or number, so none is left out as a detail.
    is_literal: bool,
    /// The filter asks for what later events change, such as a status or a cost.
    is_fickle: bool,
    /// Holds that wait are listed only if they match.
    is_search: bool,
    ancestry: Ancestry,
    scanned: Row,
    /// How many events there were when the scan began, and whether a later one may have changed what it found.
    began_at: Row,
    is_outdated: bool,
    /// A second scan, which takes over when it has caught up.
    successor: Option<Box<Story>>,
}

impl Story {
    pub fn new(scope: Scope, filter: Option<Filter>, tree: &Tree) -> Self {
        use Term::*;
        let has = |is_it: fn(&Term) -> bool| filter.iter().flat_map(Filter::terms).any(is_it);
        let is_literal = has(|term| matches!(term, Type(_) | Seq(_) | Finding(_)));
        let is_fickle = has(|term| matches!(term, Status(_) | Cost(_) | Tokens(_) | Finding(_)));
        Self { scope, filter, is_literal, is_fickle, began_at: tree.entries().len() as Row, ..Self::default() }
    }

    pub fn of_search(scope: Scope, needle: Needle, tree: &Tree) -> Self {
        Self { is_search: true, ..Self::new(scope, Some(needle.into()), tree) }
    }

    pub fn has_work(&self, tree: &Tree) -> bool {
        self.is_outdated || self.progress(tree).is_some()
    }

    /// How much has been looked at, in percent, until all has.
    pub fn progress(&self, tree: &Tree) -> Option<usize> {
        let total = tree.entries().len();
        ((self.scanned as usize) < total).then(|| self.scanned as usize * 100 / total)
    }

    /// The index of the row, or else of the last one before it.
    pub fn position(&self, row: Row) -> usize {
        self.rows.partition_point(|&listed| listed <= row).saturating_sub(1)
    }

    /// Lists a row that would be left out, because the operator is sent there.
    pub fn include(&mut self, row: Row) {
        if let Err(at) = self.rows.binary_search(&row) {
            self.rows.insert(at, row);
        }
    }

    pub fn advance(&mut self, source: &Source, deadline: Instant) {
        while self.progress(&source.tree).is_some() {
            self.is_outdated |=
                self.scanned >= self.began_at && self.is_outdated_by(&source.tree.event(self.scanned).kind);
            self.scan(source, self.scanned);
            self.scanned += 1;
            if (self.filter.is_some() || self.scanned.is_multiple_of(256)) && Instant::now() >= deadline {
                return;
            }
        }
    }

    /// Scans again if earlier rows may now match otherwise, and says whether the list has been replaced.
    pub fn renew(&mut self, source: &Source, deadline: Instant) -> bool {
        if !self.is_outdated {
            return false;
        }
        let begin = || Box::new(Self::new(self.scope, self.filter.clone(), &source.tree));
        self.successor.get_or_insert_with(begin).advance(source, deadline);
        self.successor.take_if(|it| it.progress(&source.tree).is_none()).map(|it| *self = *it).is_some()
    }

    fn is_outdated_by(&self, kind: &Kind) -> bool {
        match kind {
            _ if self.is_search => false,
            Kind::Relink(_) | Kind::Rename(_) => self.filter.is_some() || matches!(self.scope, Scope::Subtree(_)),
            Kind::Item(_) | Kind::Delta(_) => false,
            _ => self.is_fickle,
        }
    }

    fn scan(&mut self, source: &Source, row: Row) {
        let tree = &source.tree;
        let is_waiting = !self.is_search && matches!(&tree.event(row).kind, Kind::Held(it) if is_open(tree, it.hold));
        if !is_waiting && (!tree.is_story(row) || !self.is_in_scope(tree, row) || self.is_detail(tree, row)) {
            return;
        }
        if let Some(filter) = &self.filter {
            let (event, subject) = (tree.event(row), tree.subject(row, source.bodies()));
            if !is_waiting && !filter.matches(&Scanned { tree, run: event.run, subject, ancestry: &self.ancestry }) {
                return self.hidden += 1;
            }
            self.nodes.extend(event.call.map(Node::Call));
            for run in event.run.into_iter().flat_map(|run| tree.lineage(run)) {
                if !self.nodes.insert(Node::Run(run.id)) {
                    break;
                }
            }
        }
        let replaced = replaced_by(tree, row).filter(|&earlier| self.is_detail(tree, earlier));
        if let Some(Ok(at)) = replaced.map(|earlier| self.rows.binary_search(&earlier)) {
            self.rows.remove(at);
        }
        if self.rows.last().is_some_and(|&last| last >= row) { self.include(row) } else { self.rows.push(row) }
    }

    fn is_in_scope(&self, tree: &Tree, row: Row) -> bool {
        let run = tree.event(row).run;
        match self.scope {
            Scope::All => true,
            Scope::Subtree(top) => self.ancestry.has(tree, run, None, |above| above.id == top),
            Scope::Saw(own) => run == Some(own),
            Scope::Turn(from, to) => (from..to).contains(&row),
        }
    }

    /// Whether another row already tells what this one would: a response its request, a child its delegation,
    /// a result the denial or answer that it came from.
    fn is_detail(&self, tree: &Tree, row: Row) -> bool {
        let event = tree.event(row);
        let shows_child = || {
            let shows_children = !matches!(self.scope, Scope::Saw(_)) && self.filter.is_none();
            shows_children && event.call.and_then(|call| tree.call(call)).is_some_and(|call| !call.runs.is_empty())
        };
        match &event.kind {
            _ if self.is_literal => false,
            Kind::Exec(_) => true,
            Kind::Request(request) => tree.exchange(request.request).is_some_and(|it| it.response.is_some()),
            Kind::Call(_) => shows_child(),
            Kind::Decided(decided) if self.filter.is_none() => {
                let call = event.call.and_then(|call| tree.call(call)).filter(|call| call.decided == Some(row));
                matches!(
                    (decided.verdict, call.and_then(|call| tree.status_of(call.result?))),
                    (Verdict::Denied, Some(Status::Denied)) | (Verdict::Answered, Some(Status::Answered))
                )
            }
            Kind::Outcome(outcome) => outcome.status == Status::Done && shows_child(),
            _ => false,
        }
    }
}

/// The earlier row that this one makes a detail.
fn replaced_by(tree: &Tree, row: Row) -> Option<Row> {
    match &tree.event(row).kind {
        Kind::Response(response) => Some(tree.exchange(response.request)?.request),
        Kind::Outcome(_) => tree.call(tree.event(row).call?)?.decided,
        Kind::Start(start) => Some(tree.call(start.link?.call?)?.life.start()),
        _ => None,
    }
}

pub fn is_open(tree: &Tree, hold: HoldId) -> bool {
    tree.hold(hold).is_some_and(|hold| hold.decided.is_none())
}
