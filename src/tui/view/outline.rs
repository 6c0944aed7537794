//! The tree as a flat list of the rows that are not folded away.

use std::cell::Cell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Scope, Story,
    siblings::{Sibling, Siblings, Sort},
};
use crate::{
    event::{CallId, RunId},
    tree::{Node, Row},
    tui::source::Source,
};

/// Fewer finished calls in a row than this are not worth folding, and no more roots than this are ever folded.
const FEW: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Node(Node),
    /// Finished calls in a row, named by the first.
    Calls(CallId),
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub item: Item,
    pub depth: u32,
    /// `None` if there is nothing to fold.
    pub is_open: Option<bool>,
}

pub struct Group {
    pub calls: Vec<CallId>,
    pub errors: usize,
}

#[derive(Default)]
pub struct Outline {
    pub branches: Vec<Branch>,
    /// By their first call.
    pub groups: FxHashMap<CallId, Group>,
    pub top: usize,
    pub sort: Sort,
    /// Overrides whether finished work is folded, which is otherwise done when the tree does not fit.
    folds_finished: Option<bool>,
    opened: FxHashMap<Item, bool>,
    siblings: Siblings,
    /// What the rows were made from.
    basis: Option<(usize, usize, Row, bool)>,
    /// Where the last item that was looked for was.
    hint: Cell<usize>,
}

/// What decides the rows, besides the operator's folds.
pub struct Setting<'a> {
    pub source: &'a Source,
    pub story: &'a Story,
    /// The last row that has happened.
    pub row: Row,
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
        let basis =
            Some((setting.source.tree.entries().len(), setting.story.nodes.len(), setting.row, setting.is_crowded));
        if std::mem::replace(&mut self.basis, basis) != basis {
            Builder::new(self, setting).build();
        }
    }
}

struct Builder<'a> {
    outline: &'a mut Outline,
    setting: &'a Setting<'a>,
    folds_finished: bool,
    /// The runs above the selection.
    pinned: FxHashSet<RunId>,
    /// Rows still to be placed, last first.
    stack: Vec<Branch>,
}

impl<'a> Builder<'a> {
    fn new(outline: &'a mut Outline, setting: &'a Setting) -> Self {
        let tree = &setting.source.tree;
        let parent = match setting.selected {
            Some(Item::Node(node)) => tree.parent(node),
            Some(Item::Calls(first)) => tree.parent(Node::Call(first)),
            None => None,
        };
        let pinned = parent.into_iter().flat_map(|run| tree.lineage(run)).map(|run| run.id).collect();
        let folds_finished = outline.folds_finished.unwrap_or(setting.is_crowded && setting.story.filter.is_none());
        Self { outline, setting, folds_finished, pinned, stack: Vec::new() }
    }

    fn build(mut self) {
        let source = self.setting.source;
        self.outline.siblings.catch_up(source, self.outline.sort);
        self.outline.branches.clear();
        self.outline.groups.clear();
        let roots = match self.setting.story.scope {
            Scope::Subtree(run) | Scope::Saw(run) => Vec::from_iter(Sibling::of(source, Node::Run(run))).into(),
            Scope::All | Scope::Turn(..) => self.outline.siblings.under(None, source),
        };
        self.stack_up(&roots, 0);
        while let Some(branch) = self.stack.pop() {
            self.outline.branches.push(branch);
            if let (Item::Node(Node::Run(run)), Some(true)) = (branch.item, branch.is_open) {
                let children = self.outline.siblings.under(Some(run), source);
                self.stack_up(&children, branch.depth + 1);
            }
        }
    }

    fn stack_up(&mut self, siblings: &[Sibling], depth: u32) {
        let (row, bottom) = (self.setting.row, self.stack.len());
        let is_grouping = self.folds_finished && !matches!(self.outline.sort, Sort::Time | Sort::Errors);
        let stays_open = !self.folds_finished || (depth == 0 && siblings.len() <= FEW);
        let (mut group, mut turn) = (Group { calls: Vec::new(), errors: 0 }, None);
        for sibling in siblings.iter().filter_map(|sibling| sibling.at(row)) {
            if !self.is_shown(&sibling) {
                continue;
            }
            let own_turn = sibling.turn.filter(|_| is_grouping && sibling.has_ended(row));
            if std::mem::replace(&mut turn, own_turn) != own_turn {
                self.end_group(&mut group, depth);
            }
            if let (Node::Call(call), Some(_)) = (sibling.node, own_turn) {
                group.calls.push(call);
                group.errors += usize::from(sibling.has_failed);
            } else {
                let is_open = self.is_open(&sibling, depth, stays_open || !sibling.has_ended(row));
                self.stack.push(Branch { item: Item::Node(sibling.node), depth, is_open });
            }
        }
        self.end_group(&mut group, depth);
        self.stack[bottom..].reverse();
    }

    fn is_shown(&self, sibling: &Sibling) -> bool {
        let story = self.setting.story;
        let is_in_turn = match story.scope {
            Scope::Turn(from, to) => sibling.start < to && sibling.end.is_none_or(|end| end >= from),
            _ => true,
        };
        let mut nodes = [sibling.node].into_iter().chain(sibling.call.map(|(call, _)| Node::Call(call)));
        is_in_turn && (story.filter.is_none() || nodes.any(|node| story.nodes.contains(&node)))
    }

    fn is_open(&self, sibling: &Sibling, depth: u32, by_default: bool) -> Option<bool> {
        let Node::Run(run) = sibling.node else { return None };
        let is_opaque = matches!(self.setting.story.scope, Scope::Saw(_)) && depth > 0;
        sibling.first_child.filter(|&first| first <= self.setting.row && !is_opaque)?;
        Some(self.pinned.contains(&run) || *self.outline.opened.get(&Item::Node(sibling.node)).unwrap_or(&by_default))
    }

    /// Stacks the calls that have gathered, folded into one row if there are enough.
    fn end_group(&mut self, group: &mut Group, depth: u32) {
        let plain = |depth| move |&call| Branch { item: Item::Node(Node::Call(call)), depth, is_open: None };
        let errors = std::mem::take(&mut group.errors);
        if group.calls.len() < FEW {
            self.stack.extend(group.calls.iter().map(plain(depth)));
            return group.calls.clear();
        }
        let (calls, selected) = (std::mem::take(&mut group.calls), self.setting.selected);
        let item = Item::Calls(calls[0]);
        let holds_selection = matches!(selected, Some(Item::Node(Node::Call(call))) if calls.contains(&call));
        let is_open = holds_selection || self.outline.opened.get(&item) == Some(&true);
        self.stack.push(Branch { item, depth, is_open: Some(is_open) });
        if is_open {
            self.stack.extend(calls.iter().map(plain(depth + 1)));
        }
        self.outline.groups.insert(calls[0], Group { calls, errors });
    }
}
