//! A tree as text, as JSON, and in formats for other people's tools. `docs/reports.md` describes each.

mod branches;
pub mod diff;
pub mod export;
mod page;
mod progress;
mod spending;
mod summary;
mod text;
mod words;

use std::io::Write;

use anyhow::Result;
pub use page::Layout;
pub use progress::describe;
use rayon::prelude::*;
pub use summary::summary;
pub use text::text;

use crate::{
    filter::Filter,
    tree::{Loaded, Row, Tree},
};

/// Writes the events that match as JSON lines, as a recording has them.
pub fn events(loaded: &Loaded, filter: Option<&Filter>, out: &mut dyn Write) -> Result<()> {
    let tree = &loaded.tree;
    let line = |row| -> Result<_> {
        let mut line = Vec::new();
        if filter.is_none_or(|filter| filter.matches(&tree.subject(row, &*loaded.bodies))) {
            line.reserve(tree.entry(row).body.len as usize);
            tree.event(row).write_line(&loaded.body(row)?, &mut line);
        }
        Ok(line)
    };
    in_parallel(tree, 0..tree.entries().len() as Row, line).try_for_each(|line| Ok(out.write_all(&line?)?))
}

/// Maps on every core and keeps the order. It goes in batches, since a tree's bodies can be larger than memory.
fn in_parallel<T: Send, U: Send>(
    tree: &Tree,
    mut items: impl Iterator<Item = T>,
    make: impl Fn(T) -> U + Sync,
) -> impl Iterator<Item = U> {
    const BATCH_BYTES: usize = 2 << 20;
    let bytes: usize = tree.entries().iter().map(|entry| entry.body.len as usize).sum();
    let size = (BATCH_BYTES * tree.entries().len() / bytes.max(1)).clamp(2, 1024);
    let batch = move || {
        let items: Vec<_> = items.by_ref().take(size).collect();
        (!items.is_empty()).then(|| items.into_par_iter().map(&make).collect::<Vec<_>>())
    };
    std::iter::from_fn(batch).flatten()
}

/// One line of JSON. A failure to write stays an I/O error, so that a closed pipe can be told from the rest.
fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> Result<()> {
    serde_json::to_writer(&mut *out, value).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}

#[cfg(test)]
mod tests;
