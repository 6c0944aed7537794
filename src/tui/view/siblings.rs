//! The children of each run, in order, with the rows at which they change. The tree of any past moment is read off
//! these compact lists, so moving the time cursor visits no node that is not on screen.

use std::{cmp::Reverse, rc::Rc};

use rustc_hash::FxHashMap;

use crate::{
    event::{CallId, RunId, Status},
    tree::{Life, Moment, Node, Row, RunNode},
    tui::source::Source,
};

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
    lists: FxHashMap<Option<RunId>, Rc<[Sibling]>>,
    /// How many events there were, and the order.
    basis: (usize, Sort),
}

impl Siblings {
    pub fn under(&mut self, parent: Option<RunId>, source: &Source, sort: Sort) -> Rc<[Sibling]> {
        let basis = (source.tree.entries().len(), sort);
        if std::mem::replace(&mut self.basis, basis) != basis {
            self.lists.clear();
        }
        let list = || {
            let (now, mut nodes) = (source.tree.now(), Vec::new());
            match parent.and_then(|run| source.tree.run(run)) {
                Some(run) => now.children(run, &mut nodes),
                None => nodes.extend(now.roots()),
            }
            if sort != Sort::Start {
                nodes.sort_by_cached_key(|&node| Reverse(sort.weight(&now, node)));
            }
            nodes.into_iter().filter_map(|node| Sibling::of(source, node)).collect()
        };
        self.lists.entry(parent).or_insert_with(list).clone()
    }
}
