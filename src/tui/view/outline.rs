//! The tree as a flat list of the rows that are not folded away.

use std::{cmp::Reverse, ops::Range};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Scope, Story};
use crate::{
    event::{CallId, RunId, Status},
    tree::{Moment, Node, Row, RunNode},
};

/// Fewer finished calls in a row than this are not worth folding.
const SMALLEST_GROUP: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Node(Node),
    /// Finished calls in a row, named by the first.
    Calls(CallId),
}

#[derive(Clone)]
pub struct Branch {
    pub item: Item,
    pub depth: u32,
    /// `None` if there is nothing to fold.
    pub is_open: Option<bool>,
    /// For a group, its place in `Outline::grouped`.
    members: Range<u32>,
}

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

    fn weight(self, moment: &Moment, node: Node) -> u64 {
        let run = if let Node::Run(run) = node { moment.tree.run(run) } else { None };
        let totals = || run.map(|run| moment.subtree(run)).unwrap_or_default();
        match self {
            Self::Start => 0,
            Self::Cost => (totals().known_cost() * 1e9) as u64,
            Self::Tokens => totals().tokens().map_or(0, |usage| usage.total()),
            Self::Time => {
                moment.interval(node).map_or(0, |(from, to)| to.unwrap_or(moment.time()).saturating_sub(from))
            }
            Self::Errors => u64::from(totals().errors) + u64::from(moment.status(node).is_some_and(Status::is_error)),
        }
    }
}

#[derive(Default)]
pub struct Outline {
    pub branches: Vec<Branch>,
    pub top: usize,
    pub sort: Sort,
    /// Overrides whether finished work is folded, which is otherwise done when the tree does not fit.
    pub folds_finished: Option<bool>,
    grouped: Vec<CallId>,
    errors: FxHashMap<CallId, usize>,
    opened: FxHashMap<Item, bool>,
    /// What the rows were made from.
    basis: Option<(usize, usize, Option<Row>, bool)>,
    /// Where the last item that was looked for was.
    hint: std::cell::Cell<usize>,
}

/// What decides the rows, besides the operator's folds.
pub struct Setting<'a> {
    pub moment: &'a Moment<'a>,
    pub cursor: Option<Row>,
    pub story: &'a Story,
    /// Where the user speaks. A group of calls stays within one turn.
    pub turns: &'a [Row],
    pub is_crowded: bool,
    /// Always has a row, unless it is out of scope or has not started.
    pub selected: Option<Item>,
}

impl Outline {
    pub fn position(&self, item: Item) -> Option<usize> {
        if self.branches.get(self.hint.get()).is_none_or(|branch| branch.item != item) {
            self.hint.set(self.branches.iter().position(|branch| branch.item == item)?);
        }
        Some(self.hint.get())
    }

    pub fn members(&self, branch: &Branch) -> &[CallId] {
        &self.grouped[branch.members.start as usize..branch.members.end as usize]
    }

    /// How many calls failed in the group that begins with this one.
    pub fn errors_among(&self, first: CallId) -> usize {
        self.errors.get(&first).copied().unwrap_or(0)
    }

    pub fn invalidate(&mut self) {
        self.basis = None;
    }

    pub fn set_open(&mut self, item: Item, is_open: bool) {
        self.opened.insert(item, is_open);
        self.invalidate();
    }

    pub fn toggle_all(&mut self) {
        self.folds_finished = Some(self.branches.iter().all(|branch| branch.is_open != Some(false)));
        self.opened.clear();
        self.invalidate();
    }

    pub fn refresh(&mut self, setting: &Setting) {
        let Setting { moment, cursor, story, is_crowded, .. } = *setting;
        let basis = Some((moment.tree.entries().len(), story.nodes.len(), cursor, is_crowded));
        if self.basis != basis {
            self.basis = basis;
            Builder::new(self, setting).build();
        }
    }
}

struct Builder<'a> {
    outline: &'a mut Outline,
    moment: &'a Moment<'a>,
    story: &'a Story,
    turns: &'a [Row],
    folds_finished: bool,
    selected: Option<Item>,
    /// The runs above the selection.
    pinned: FxHashSet<RunId>,
    /// Rows still to be placed, last first.
    stack: Vec<Branch>,
}

impl<'a> Builder<'a> {
    fn new(outline: &'a mut Outline, setting: &'a Setting) -> Self {
        let (tree, selected) = (setting.moment.tree, setting.selected);
        let parent = match selected {
            Some(Item::Node(Node::Run(run))) => tree.run(run).and_then(|run| run.link).map(|link| link.parent),
            Some(Item::Node(Node::Call(call)) | Item::Calls(call)) => tree.call(call).map(|call| call.run),
            None => None,
        };
        let pinned = parent.into_iter().flat_map(|run| tree.lineage(run)).map(|run| run.id).collect();
        let folds_finished = outline.folds_finished.unwrap_or(setting.is_crowded && setting.story.filter.is_none());
        let Setting { moment, story, turns, .. } = *setting;
        Self { outline, moment, story, turns, folds_finished, selected, pinned, stack: vec![] }
    }

    fn build(mut self) {
        self.outline.branches.clear();
        self.outline.grouped.clear();
        let mut nodes: Vec<_> = match self.story.scope {
            Scope::Subtree(run) | Scope::Saw(run) => vec![Node::Run(run)],
            Scope::All | Scope::Turn(..) => self.moment.roots().collect(),
        };
        let has_few_roots = nodes.len() <= SMALLEST_GROUP;
        self.stack_up(&mut nodes, 0);
        while let Some(mut branch) = self.stack.pop() {
            let run = if let Item::Node(Node::Run(run)) = branch.item { self.moment.tree.run(run) } else { None };
            let is_opaque = matches!(self.story.scope, Scope::Saw(_)) && branch.depth > 0;
            if let Some(run) = run.filter(|run| !is_opaque && self.has_children(run)) {
                let by_default = || (branch.depth == 0 && has_few_roots) || !self.folds_finished || self.is_active(run);
                let chosen = self.outline.opened.get(&branch.item).copied();
                let is_open = self.pinned.contains(&run.id) || chosen.unwrap_or_else(by_default);
                branch.is_open = Some(is_open);
                if is_open {
                    self.moment.children(run, &mut nodes);
                    self.stack_up(&mut nodes, branch.depth + 1);
                }
            }
            self.outline.branches.push(branch);
        }
    }

    fn has_children(&self, run: &RunNode) -> bool {
        let first = [run.calls.first().map(|&id| Node::Call(id)), run.children.first().map(|&id| Node::Run(id))];
        first.into_iter().flatten().any(|node| self.moment.is_present() || self.moment.status(node).is_some())
    }

    /// It, or an agent that it started, is still at work.
    fn is_active(&self, run: &RunNode) -> bool {
        let is_active = |id| self.moment.status(Node::Run(id)).is_some_and(|s| s.is_open() || s == Status::HandedOff);
        is_active(run.id) || run.children.iter().any(|&child| is_active(child))
    }

    fn is_shown(&self, node: Node) -> bool {
        let changes = || self.moment.changes(node);
        let is_in_turn = match self.story.scope {
            Scope::Turn(from, to) => changes()
                .first()
                .zip(changes().last())
                .is_some_and(|(first, last)| first.0 < to && (last.0 >= from || last.1.is_open())),
            _ => true,
        };
        is_in_turn && (self.story.filter.is_none() || self.story.nodes.contains(&node))
    }

    /// A finished, plain call, and the turn that it is in.
    fn groupable(&self, node: Node) -> Option<(CallId, usize)> {
        let Node::Call(id) = node else { return None };
        let call = self.moment.tree.call(id)?;
        let is_plain = call.again.is_none() && call.repeats.is_empty() && !call.delegation;
        (is_plain && call.result.is_some_and(|row| self.moment.has(row)))
            .then(|| (id, self.turns.partition_point(|&turn| turn <= call.life.start())))
    }

    /// Empties `nodes`, which are siblings, on to the stack.
    fn stack_up(&mut self, nodes: &mut Vec<Node>, depth: u32) {
        nodes.retain(|&node| self.is_shown(node));
        let sort = self.outline.sort;
        if sort != Sort::Start {
            nodes.sort_by_cached_key(|&node| Reverse(sort.weight(self.moment, node)));
        }
        let plain = |node, depth| Branch { item: Item::Node(node), depth, is_open: None, members: 0..0 };
        let groups = self.folds_finished && !matches!(sort, Sort::Time | Sort::Errors);
        let (bottom, mut rest) = (self.stack.len(), &nodes[..]);
        while !rest.is_empty() {
            let mut plain_calls = rest.iter().map_while(|&node| groups.then(|| self.groupable(node))?).peekable();
            let turn = plain_calls.peek().map(|call| call.1);
            let calls: Vec<_> = plain_calls.take_while(|call| Some(call.1) == turn).map(|call| call.0).collect();
            let taken;
            (taken, rest) = rest.split_at(calls.len().max(1));
            if calls.len() < SMALLEST_GROUP {
                self.stack.extend(taken.iter().map(|&node| plain(node, depth)));
                continue;
            }
            let (item, start) = (Item::Calls(calls[0]), self.outline.grouped.len() as u32);
            let holds_selection = taken.iter().any(|&node| self.selected == Some(Item::Node(node)));
            let is_open = holds_selection || self.outline.opened.get(&item) == Some(&true);
            self.stack.push(Branch { item, depth, is_open: Some(is_open), members: start..start + calls.len() as u32 });
            self.stack.extend(taken.iter().filter(|_| is_open).map(|&node| plain(node, depth + 1)));
            let errors = taken.iter().filter(|&&node| self.moment.status(node).is_some_and(Status::is_error)).count();
            self.outline.errors.insert(calls[0], errors);
            self.outline.grouped.extend(calls);
        }
        self.stack[bottom..].reverse();
        nodes.clear();
    }
}
