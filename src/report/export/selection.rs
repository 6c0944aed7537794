//! Which events a filtered export keeps.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    event::{CallId, ItemId, Kind},
    filter::Filter,
    tree::{Loaded, Row, RunNode, Tree},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    Nothing,
    /// Names, times and figures, so that what is kept has its place in the tree.
    Outline,
    Content,
    /// The content, and the native messages that a request or response lists.
    Everything,
}

/// What to keep of each row.
pub fn select(loaded: &Loaded, filter: Option<&Filter>) -> Result<Vec<Keep>> {
    let (tree, rows) = (&loaded.tree, loaded.tree.entries().len());
    let Some(filter) = filter else { return Ok(vec![Keep::Everything; rows]) };
    let is_match = |row| tree.is_story(row) && filter.matches(&tree.subject(row, &*loaded.bodies));
    let keep = (0..rows as Row).into_par_iter().map(|row| if is_match(row) { Keep::Content } else { Keep::Nothing });
    let mut selection = Selection { tree, keep: keep.collect() };
    let matches: Vec<_> = (0..rows as Row).filter(|&row| selection.has_content(row)).collect();
    ensure!(!matches.is_empty(), "no event matches the filter `{filter}`");

    selection.raise(tree.header().map(|_| 0).into_iter().chain(tree.finished()), Keep::Outline);
    let mut placed = FxHashSet::default();
    for row in matches {
        selection.complete(row);
        let lineage = tree.event(row).run.into_iter().flat_map(|run| tree.lineage(run));
        lineage.take_while(|run| placed.insert(run.id)).for_each(|run| selection.place(run));
    }
    let item = |row| if let Kind::Item(item) = &tree.event(row).kind { Some((item.item, row)) } else { None };
    let item_rows = (0..rows as Row).filter_map(item).collect();
    tree.runs().for_each(|run| selection.keep_messages_if_whole(run, &item_rows));
    Ok(selection.keep)
}

struct Selection<'a> {
    tree: &'a Tree,
    keep: Vec<Keep>,
}

impl Selection<'_> {
    fn has_content(&self, row: Row) -> bool {
        self.keep[row as usize] >= Keep::Content
    }

    fn raise(&mut self, rows: impl IntoIterator<Item = Row>, keep: Keep) {
        rows.into_iter().for_each(|row| self.keep[row as usize] = self.keep[row as usize].max(keep));
    }

    /// Keeps the other end of the call, request or hold that a row belongs to.
    fn complete(&mut self, row: Row) {
        let (tree, event) = (self.tree, self.tree.event(row));
        let exchange = |request| tree.exchange(request).map(|it| [Some(it.request), it.response]);
        let hold = |hold| tree.hold(hold).map(|it| [Some(it.held), it.decided]);
        let ends = match &event.kind {
            Kind::Request(request) => exchange(request.request),
            Kind::Response(response) => exchange(response.request),
            Kind::Held(held) => hold(held.hold),
            Kind::Decided(decided) => decided.hold.and_then(hold),
            _ => None,
        };
        self.raise(ends.into_iter().flatten().flatten(), Keep::Outline);
        self.outline_call(event.call);
    }

    fn outline_call(&mut self, call: Option<CallId>) {
        let rows = call.and_then(|call| self.tree.call(call)).map(|it| [Some(it.life.start()), it.exec, it.result]);
        self.raise(rows.into_iter().flatten().flatten(), Keep::Outline);
    }

    fn place(&mut self, run: &RunNode) {
        use Kind::*;
        let tree = self.tree;
        let is_frame = |&row: &Row| matches!(tree.event(row).kind, Start(_) | Relink(_) | Rename(_) | End(_));
        self.raise(run.rows.iter().copied().filter(is_frame), Keep::Outline);
        self.outline_call(run.call());
    }

    /// Native messages repeat the whole conversation, so they are kept only if none of it was filtered out.
    fn keep_messages_if_whole(&mut self, run: &RunNode, item_rows: &FxHashMap<ItemId, Row>) {
        let tree = self.tree;
        let first = run.requests.first().and_then(|&first| tree.input(first));
        let has_history = first.is_some_and(|input| input.base.is_some() || input.messages.len() > 1);
        if has_history || run.rows.iter().any(|&row| tree.is_story(row) && !self.has_content(row)) {
            return;
        }
        for &row in &run.rows {
            let items = match &tree.event(row).kind {
                Kind::Request(request) => (request.input.iter())
                    .flat_map(|it| {
                        [it.settings].into_iter().chain(it.system).chain(it.tools).chain(it.messages.clone())
                    })
                    .collect(),
                Kind::Response(response) => response.items.clone(),
                _ => Vec::new(),
            };
            self.raise(items.iter().filter_map(|item| item_rows.get(item).copied()).chain([row]), Keep::Everything);
        }
    }
}
