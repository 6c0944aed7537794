//! A copy of a recording with content removed or replaced.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use regex::Regex;

use super::{
    redact::Redactor,
    scrub::Scrubber,
    selection::{Keep, select},
};
use crate::{
    event::{Body, Kind},
    filter::Filter,
    recording::RecordingReader,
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
        let mut out = BufWriter::new(file.into_file());
        let mut scrubber = Scrubber::new(Redactor::new(&self.patterns));
        self.write(&whole, &mut scrubber, &mut out)?;
        out.flush().context("cannot write a temporary file")?;
        let damaged = whole.damaged;
        drop(whole);
        Ok((Loaded { damaged, ..Loaded::read(&mut reader)? }, scrubber.redactor.unmatched()))
    }

    fn write(&self, whole: &Loaded, scrubber: &mut Scrubber, out: &mut impl Write) -> Result<()> {
        let (tree, mut line) = (&whole.tree, Vec::new());
        for (row, keep) in (0..).zip(select(whole, self.filter.as_ref())?) {
            let keep = if self.no_content { keep.min(Keep::Outline) } else { keep };
            let mut event = tree.event(row).clone();
            let body = match (&event.kind, keep) {
                (_, Keep::Nothing) | (Kind::Other, _) => continue,
                (Kind::Item(_) | Kind::Delta(_) | Kind::Chart(_) | Kind::Controls(_), Keep::Outline) => continue,
                (_, Keep::Outline) => Body::default(),
                // A match can straddle two batches. So they go as one, or not at all if the response repeats them.
                (Kind::Delta(delta), _) => match tree.exchange(delta.request) {
                    Some(it) if it.response.is_none() && it.deltas.last() == Some(&row) => joined(whole, &it.deltas)?,
                    _ => continue,
                },
                // Its data may hold the stream, in pieces.
                (Kind::Response(_), _) => Body { data: None, ..whole.body(row)? },
                _ => whole.body(row)?,
            };
            scrubber.kind(&mut event.kind, keep);
            line.clear();
            event.write_line(&scrubber.body(body), &mut line);
            out.write_all(&line).context("cannot write a temporary file")?;
        }
        Ok(())
    }
}

/// Batches of streamed text as one.
pub fn joined(loaded: &Loaded, deltas: &[Row]) -> Result<Body> {
    deltas.iter().try_fold(Body::default(), |all, &row| {
        let Body { text, reasoning, .. } = loaded.body(row)?;
        Ok(Body { text: all.text + &text, reasoning: all.reasoning + &reasoning, ..all })
    })
}
