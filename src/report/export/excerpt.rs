//! A copy of a recording with content removed or replaced.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use regex::Regex;

use super::{
    redact::{Finder, Redactor},
    scrub::Scrubber,
    selection::{Keep, select},
};
use crate::{
    event::{Body, Kind},
    filter::Filter,
    recording::RecordingReader,
    report::in_parallel,
    tree::{Loaded, Row},
};

#[derive(Default)]
pub struct Excerpt {
    pub filter: Option<Filter>,
    pub patterns: Vec<Regex>,
    pub no_content: bool,
}

impl Excerpt {
    /// The excerpt, and those patterns that matched nothing.
    pub fn apply(&self, whole: Loaded) -> Result<(Loaded, Vec<&Regex>)> {
        if self.filter.is_none() && self.patterns.is_empty() && !self.no_content {
            return Ok((whole, Vec::new()));
        }
        // Bodies can be larger than memory, so the excerpt is a file, which has no name once it is open.
        let file = tempfile::NamedTempFile::new().context("cannot create a temporary file")?;
        let mut reader = RecordingReader::open(file.path())?;
        let mut out = BufWriter::with_capacity(1 << 16, file.into_file());
        let finder = Finder::new(&self.patterns);
        self.write(&whole, &finder, &mut out)?;
        out.flush().context("cannot write a temporary file")?;
        let damaged = whole.damaged;
        drop(whole);
        Ok((Loaded { damaged, ..Loaded::read(&mut reader)? }, finder.unmatched()))
    }

    fn write(&self, whole: &Loaded, finder: &Finder, out: &mut impl Write) -> Result<()> {
        let (tree, mut scrubber, mut line) = (&whole.tree, Scrubber::new(Redactor::new(finder)), Vec::new());
        let most = if self.no_content { Keep::Outline } else { Keep::Everything };
        let rows = (0..).zip(select(whole, self.filter.as_ref())?).map(|(row, keep)| (row, keep.min(most)));
        let marked = |(row, keep)| (row, keep, kept(whole, row, keep).map(|body| Some(finder.mark(body?))));
        for (row, keep, body) in in_parallel(tree, rows, marked) {
            let (mut event, Some(body)) = (tree.event(row).clone(), body?) else { continue };
            scrubber.kind(&mut event.kind, keep);
            line.clear();
            event.write_line(&scrubber.redactor.body(body), &mut line);
            out.write_all(&line).context("cannot write a temporary file")?;
        }
        Ok(())
    }
}

/// What stays of a row's body. `None` if the row goes altogether.
fn kept(whole: &Loaded, row: Row, keep: Keep) -> Result<Option<Body>> {
    Ok(match (&whole.tree.event(row).kind, keep) {
        (_, Keep::Nothing) | (Kind::Other, _) => None,
        (Kind::Item(_) | Kind::Delta(_) | Kind::Chart(_) | Kind::Controls(_), Keep::Outline) => None,
        (_, Keep::Outline) => Some(Body::default()),
        // A match can straddle two batches. So they go as one, or not at all if the response repeats them.
        (Kind::Delta(delta), _) => match whole.tree.exchange(delta.request) {
            Some(it) if it.response.is_none() && it.deltas.last() == Some(&row) => Some(joined(whole, &it.deltas)?),
            _ => None,
        },
        // Its data may hold the stream, in pieces.
        (Kind::Response(_), _) => Some(Body { data: None, ..whole.body(row)? }),
        _ => Some(whole.body(row)?),
    })
}

/// Batches of streamed text as one.
pub fn joined(loaded: &Loaded, deltas: &[Row]) -> Result<Body> {
    deltas.iter().try_fold(Body::default(), |all, &row| {
        let Body { text, reasoning, .. } = loaded.body(row)?;
        Ok(Body { text: all.text + &text, reasoning: all.reasoning + &reasoning, ..all })
    })
}
