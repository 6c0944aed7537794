//! A tree as text, as JSON, and in formats for other people's tools. `docs/reports.md` describes each.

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
pub use summary::summary;
pub use text::text;

use crate::{
    filter::Filter,
    tree::{Loaded, Row},
};

/// Writes the events that match as JSON lines, as a recording has them.
pub fn events(loaded: &Loaded, filter: Option<&Filter>, out: &mut dyn Write) -> Result<()> {
    let (tree, mut line) = (&loaded.tree, Vec::new());
    for row in 0..tree.entries().len() as Row {
        if filter.is_none_or(|filter| filter.matches(&tree.subject(row, &*loaded.bodies))) {
            line.clear();
            tree.event(row).write_line(&loaded.body(row)?, &mut line);
            out.write_all(&line)?;
        }
    }
    Ok(())
}

/// One line of JSON. A failure to write stays an I/O error, so that a closed pipe can be told from the rest.
fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> Result<()> {
    serde_json::to_writer(&mut *out, value).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}

#[cfg(test)]
mod tests;
