//! Remembers which runs are below what, so that a scan does not walk a deep tree to its root for every row.

use std::{cell::RefCell, ptr};

use rustc_hash::FxHashMap;

use crate::{
    event::RunId,
    filter::{Subject, Term},
    tree::{RowSubject, RunNode, Tree},
};

#[derive(Default)]
pub struct Ancestry(RefCell<FxHashMap<(Option<*const Term>, RunId), bool>>);

impl Ancestry {
    /// Whether the run or one above it is the one that a term, or else the scope, asks for.
    pub fn has(&self, tree: &Tree, run: Option<RunId>, term: Option<&Term>, is_it: impl Fn(&RunNode) -> bool) -> bool {
        let (Some(run), term, mut known) = (run, term.map(ptr::from_ref), self.0.borrow_mut()) else { return false };
        let answer = |above: &RunNode| is_it(above).then_some(true).or_else(|| known.get(&(term, above.id)).copied());
        let has = tree.lineage(run).find_map(answer).unwrap_or(false);
        *known.entry((term, run)).or_insert(has)
    }
}

/// An event, with its `under:` answered from memory.
pub struct Scanned<'a> {
    pub tree: &'a Tree,
    pub run: Option<RunId>,
    pub subject: RowSubject<'a>,
    pub ancestry: &'a Ancestry,
}

impl Subject for Scanned<'_> {
    fn test(&self, term: &Term) -> Option<bool> {
        let Term::Under(name) = term else { return self.subject.test(term) };
        Some(self.ancestry.has(self.tree, self.run, Some(term), |above| above.is_named(name)))
    }
}
