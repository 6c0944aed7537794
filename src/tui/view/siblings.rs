//! The children of each run, in order, with the rows at which they change. The tree of any past moment is read off
//! these compact lists, so moving the time cursor visits no node that is not on screen.

use std::{cmp::Reverse, rc::Rc};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    event::{CallId, Entry, Kind, RunId, Status},
    tree::{Life, Moment, Node, Row, RunNode},
    tui::source::Source,
};

/// Each event that is mended may have its list searched.
const MOST_MENDED: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sort {
    #[default]
    Start,
    Cost,
    Tokens,
    Time,
    Errors,
}

impl Sort {
    pub const ALL: [(Self, &str); 5] = [
        (Self::Start, "start"),
        (Self::Cost, "cost"),
        (Self::Tokens, "tokens"),
        (Self::Time, "time"),
        (Self::Errors, "errors"),
    ];

    /// By the latest figures, so that rows keep their places while the cursor moves.
    fn weight(self, now: &Moment, node: Node) -> u64 {
        let run = if let Node::Run(run) = node { now.tree.run(run) } else { None };
        let totals = run.map(|run| run.subtree).unwrap_or_default();
        match self {
            Self::Start => 0,
            Self::Cost => (totals.known_cost() * 1e9) as u64,
            Self::Tokens => totals.tokens().map_or(0, |usage| usage.total()),
            Self::Time => now.interval(node).map_or(0, |(from, to)| to.unwrap_or(now.time()).saturating_sub(from)),
            Self::Errors => u64::from(totals.errors) + u64::from(now.status(node).is_some_and(Status::is_error)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Sibling {
    pub node: Node,
    pub start: Row,
    /// When it and the agents that it started had all ended.
    pub end: Option<Row>,
    /// For a run, the call that stands for it until it starts, and that call's row.
    pub call: Option<(CallId, Row)>,
    /// When it first had something to unfold.
    pub first_child: Option<Row>,
    /// For a plain call, which may be folded with its neighbours: the user's turn that it is in.
    pub turn: Option<u32>,
    pub has_failed: bool,
}

fn end(life: &Life) -> Option<Row> {
    let &(row, status) = life.until(Row::MAX).last()?;
    (!status.is_open() && status != Status::HandedOff).then_some(row)
}

impl Sibling {
    pub fn of(source: &Source, node: Node) -> Option<Self> {
        let (tree, life) = (&source.tree, source.tree.life(node)?);
        let (start, has_failed) = (life.start(), life.last().is_error());
        let bare = Self { node, start, end: end(life), call: None, first_child: None, turn: None, has_failed };
        match node {
            Node::Run(run) => Some(bare.with_run(source, tree.run(run)?)),
            Node::Call(call) => {
                let call = tree.call(call).filter(|it| it.again.is_none() && it.repeats.is_empty() && !it.delegation);
                let turn = call.map(|_| source.timeline.turns.partition_point(|&turn| turn <= start) as u32);
                Some(Self { turn, ..bare })
            }
        }
    }

    fn with_run(self, source: &Source, run: &RunNode) -> Self {
        let tree = &source.tree;
        let children = || run.children.iter().filter_map(|&child| tree.run(child));
        let call = run.call().and_then(|call| tree.call(call)).filter(|call| call.runs.first() == Some(&run.id));
        let first_call = run.calls.first().and_then(|&call| tree.call(call)).map(|call| call.life.start());
        Self {
            end: self.end.and_then(|own| children().try_fold(own, |last, child| Some(last.max(end(&child.life)?)))),
            call: call.map(|call| (call.id, call.life.start())),
            first_child: first_call.into_iter().chain(children().next().map(|child| child.life.start())).min(),
            ..self
        }
    }

    /// What stands for it at that row, if anything does yet.
    pub fn at(&self, row: Row) -> Option<Self> {
        if self.start <= row {
            return Some(*self);
        }
        let (call, start) = self.call.filter(|call| call.1 <= row)?;
        Some(Self { node: Node::Call(call), start, end: None, first_child: None, ..*self })
    }

    pub fn has_ended(&self, row: Row) -> bool {
        self.end.is_some_and(|end| end <= row)
    }
}

#[derive(Default)]
pub struct Siblings {
    /// By parent. `None` has the roots.
    lists: FxHashMap<Option<RunId>, Rc<Vec<Sibling>>>,
    /// How many events there were, and the order.
    basis: (usize, Sort),
}

impl Siblings {
    pub fn under(&mut self, parent: Option<RunId>, source: &Source) -> Rc<Vec<Sibling>> {
        let list = || {
            let (now, sort, mut nodes) = (source.tree.now(), self.basis.1, Vec::new());
            match parent.and_then(|run| source.tree.run(run)) {
                Some(run) => now.children(run, &mut nodes),
                None => nodes.extend(now.roots()),
            }
            if sort != Sort::Start {
                nodes.sort_by_cached_key(|&node| Reverse(sort.weight(&now, node)));
            }
            Rc::new(nodes.into_iter().filter_map(|node| Sibling::of(source, node)).collect())
        };
        self.lists.entry(parent).or_insert_with(list).clone()
    }

    /// Mends the lists where new events have changed them, or drops them if that is less work.
    pub fn catch_up(&mut self, source: &Source, sort: Sort) {
        let (tree, count) = (&source.tree, source.tree.entries().len());
        let (seen, order) = std::mem::replace(&mut self.basis, (count, sort));
        let mendable = if sort == Sort::Start { MOST_MENDED } else { 0 };
        let is_relink = |entry: &Entry| matches!(entry.event.kind, Kind::Relink(_));
        if order != sort || count - seen > mendable || tree.entries()[seen..].iter().any(is_relink) {
            return self.lists.clear();
        }
        let mut changed = FxHashSet::default();
        for row in seen as Row..count as Row {
            let event = tree.event(row);
            for node in [event.call.map(Node::Call), event.run.map(Node::Run)].into_iter().flatten() {
                match tree.life(node).map(|life| life.until(row)) {
                    Some(&[(start, _)]) if start == row => self.add(source, node),
                    Some(&[.., (last, _)]) if last == row => drop(changed.insert(node)),
                    _ => continue,
                }
                changed.extend(tree.parent(node).map(Node::Run));
            }
        }
        changed.into_iter().for_each(|node| self.replace(source, node, node));
    }

    fn add(&mut self, source: &Source, node: Node) {
        let (tree, parent) = (&source.tree, source.tree.parent(node));
        let call = match node {
            Node::Run(run) => tree.run(run).and_then(RunNode::call),
            Node::Call(call) => Some(call),
        };
        match (node, call.and_then(|call| tree.call(call))) {
            // Only a call's repeats and its later runs belong anywhere but at the end.
            (_, Some(call)) if call.again.is_some() || call.runs.len() > 1 => drop(self.lists.remove(&parent)),
            (Node::Run(_), Some(call)) => self.replace(source, Node::Call(call.id), node),
            _ => self
                .lists
                .get_mut(&parent)
                .into_iter()
                .for_each(|it| Rc::make_mut(it).extend(Sibling::of(source, node))),
        }
    }

    fn replace(&mut self, source: &Source, old: Node, new: Node) {
        if let Some(list) = self.lists.get_mut(&source.tree.parent(new))
            && let Some(place) = Rc::make_mut(list).iter_mut().rfind(|sibling| sibling.node == old)
            && let Some(sibling) = Sibling::of(source, new)
        {
            *place = sibling;
        }
    }
}
