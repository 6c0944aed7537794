//! Works out from parent ids which spans are runs, calls and model calls, and what each belongs to.

use rustc_hash::{FxHashMap, FxHashSet};

use super::span::{Role, Span};
use crate::event::Hash;

pub type Index = usize;

/// Spans in order of their start. A span that only wraps another has lost its role.
pub struct Forest {
    pub spans: Vec<Span>,
    pub ties: Vec<Tie>,
}

#[derive(Clone, Copy, Default)]
pub struct Tie {
    /// The nearest run above.
    pub run: Option<Index>,
    /// The nearest tool span between it and that run.
    pub call: Option<Index>,
    pub guess: bool,
    pub handoff: bool,
}

impl Forest {
    pub fn new(mut spans: Vec<Span>) -> Self {
        // Exporters send a span again when they get no receipt.
        let mut seen = FxHashSet::default();
        spans.retain(|span| seen.insert(span.key));
        spans.sort_unstable_by_key(|span| (span.start, span.end, span.body.offset));
        let index: FxHashMap<Hash, Index> = spans.iter().enumerate().map(|(at, span)| (span.key, at)).collect();
        let mut parents: Vec<_> = spans.iter().map(|span| index.get(&span.parent?).copied()).collect();
        drop((seen, index));
        let order = preorder(&mut parents);
        let mut forest = Self { ties: vec![Tie::default(); spans.len()], spans };
        forest.drop_steps_and_sums(&parents, &order);
        forest.drop_wrappers(&parents, &order);
        for &at in &order {
            let Some(parent) = parents[at] else { continue };
            let Tie { run, call, .. } = forest.ties[parent];
            forest.ties[at] = match forest.spans[parent].role {
                Role::Agent => Tie { run: Some(parent), ..Tie::default() },
                Role::Tool => Tie { run, call: Some(parent), ..Tie::default() },
                _ => Tie { run, call, ..Tie::default() },
            };
        }
        forest
    }

    /// An agent's usage counts only where there is no model span below it.
    fn drop_steps_and_sums(&mut self, parents: &[Option<Index>], order: &[Index]) {
        let (mut has_model, mut has_work) = (vec![false; order.len()], vec![false; order.len()]);
        for &at in order.iter().rev() {
            let span = &mut self.spans[at];
            // LangGraph calls the node that asks the model `agent`.
            if span.is_doubtful && (!has_work[at] || span.name.as_deref() == Some("agent")) {
                span.role = Role::Other;
            }
            span.usage.take_if(|_| span.role == Role::Agent && has_model[at]);
            if let Some(parent) = parents[at] {
                has_model[parent] |= has_model[at] || span.role == Role::Model;
                has_work[parent] |= has_work[at] || span.role != Role::Other;
            }
        }
    }

    fn drop_wrappers(&mut self, parents: &[Option<Index>], order: &[Index]) {
        let mut above = vec![None; order.len()];
        // The agents directly below each span, and whether there is anything else.
        let mut below = vec![(0_u32, false); order.len()];
        let mut wrappers = Vec::new();
        for &at in order {
            above[at] = parents[at].and_then(|p| if self.spans[p].role == Role::Other { above[p] } else { Some(p) });
            let Some(outer) = above[at] else { continue };
            match self.spans[at].role {
                Role::Other => {}
                Role::Agent => below[outer].0 += u32::from(self.spans[at].rare().heir_of.is_none()),
                Role::Model if self.spans[outer].role == Role::Model => {
                    wrappers.push(outer);
                    self.inherit_content(at, outer);
                }
                Role::Model | Role::Tool => below[outer].1 = true,
            }
        }
        let is_wrapper = |(at, span): &(Index, &Span)| {
            span.role == Role::Agent && below[*at] == (1, false) && span.rare().status.is_none()
        };
        wrappers.extend(self.spans.iter().enumerate().filter(is_wrapper).map(|(at, _)| at));
        wrappers.into_iter().for_each(|at| self.spans[at].role = Role::Other);
    }

    /// A client library's span often has less to read than the framework's span around it.
    fn inherit_content(&mut self, inner: Index, outer: Index) {
        let Ok([inner, outer]) = self.spans.get_disjoint_mut([inner, outer]) else { return };
        if outer.output != Hash::default() && (inner.output == Hash::default() || inner.input == Hash::default()) {
            (inner.body, inner.input, inner.output) = (outer.body, outer.input, outer.output);
        }
        inner.name = inner.name.take().or_else(|| outer.name.clone());
    }
}

/// Parents before children, and siblings by index. A loop is cut by taking a parent away.
pub fn preorder(parents: &mut [Option<Index>]) -> Vec<Index> {
    let (mut first, mut next) = (vec![None; parents.len()], vec![None; parents.len()]);
    for (at, parent) in parents.iter().enumerate() {
        next[at] = parent.and_then(|parent| first[parent].replace(at as u32));
    }
    let (mut order, mut is_placed) = (Vec::with_capacity(parents.len()), vec![false; parents.len()]);
    let roots: Vec<_> = (0..parents.len()).filter(|&at| parents[at].is_none()).collect();
    for root in roots.into_iter().chain(0..parents.len()) {
        if is_placed[root] {
            continue;
        }
        parents[root] = None;
        let mut stack = vec![root];
        while let Some(at) = stack.pop() {
            is_placed[at] = true;
            order.push(at);
            let children = std::iter::successors(first[at], |&child| next[child as usize]);
            stack.extend(children.map(|child| child as Index).filter(|&child| !is_placed[child]));
        }
    }
    order
}
