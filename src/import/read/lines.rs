//! Reads JSON lines.

use std::{ops::Range, path::Path};

use anyhow::Result;
use rayon::prelude::*;

use super::{Batch, Flaw, Place, Scan, Scanner, Window, stretches};

/// Scans one object and adds its records.
pub type Parse<R> = fn(&mut Scanner, Place, &mut Vec<R>) -> Scan;

/// Read beyond a stretch at once, since its last line most likely ends within this much.
const SLACK: u64 = 8 << 10;

/// A file of lines as long as `len`.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub path: &'a Path,
    pub file: u32,
    pub len: u64,
}

impl Lines<'_> {
    /// The lines that begin in `range`, the first of which begins at its start.
    pub fn read<R: Send>(self, range: Range<u64>, parse: Parse<R>) -> Result<Batch<R>> {
        let mut all = Batch::at(range.start);
        let stretches = stretches(range.start..range.end.min(self.len)).into_par_iter().with_max_len(1);
        let batches = stretches.map(|stretch| self.stretch(stretch.start == range.start, stretch, parse));
        for batch in batches.collect::<Vec<_>>() {
            all.append(batch?);
        }
        Ok(all)
    }

    fn stretch<R>(self, is_first: bool, range: Range<u64>, parse: Parse<R>) -> Result<Batch<R>> {
        // The byte before a stretch tells whether it begins with a line.
        let start = range.start - u64::from(!is_first);
        let mut window = Window::open(self.path, start, range.end - start + SLACK, self.len)?;
        let (mut batch, stop) = (Batch::at(0), (range.end - start) as usize);
        let mut at = if is_first { 0 } else { memchr::memchr(b'\n', &window.bytes).map_or(stop, |found| found + 1) };
        while at < stop {
            let end = window.line_end(at)?;
            let line = &window.bytes[at..end.unwrap_or(window.bytes.len())];
            let before = batch.records.len();
            if scan_line(line, window.place(self.file), parse, &mut batch.records).is_err() {
                batch.records.truncate(before);
                if end.is_none() {
                    return Ok(Batch { end: start + at as u64, is_torn: true, ..batch });
                }
                batch.damaged += 1;
            }
            at += line.len() + usize::from(end.is_some());
            batch.end = start + at as u64;
        }
        Ok(batch)
    }
}

fn scan_line<R>(line: &[u8], place: Place, parse: Parse<R>, records: &mut Vec<R>) -> Scan {
    let mut scanner = Scanner::new(line);
    while let Ok(byte) = scanner.peek() {
        if byte != b'{' {
            return Err(Flaw::Broken);
        }
        parse(&mut scanner, place, records)?;
    }
    Ok(())
}

/// What `look` makes of the first line near the start of a file that it makes something of.
pub fn first<T>(path: &Path, mut look: impl FnMut(&mut Scanner) -> Option<T>) -> Result<Option<T>> {
    const NEAR: usize = 200;
    let (mut window, mut at) = (Window::head(path, SLACK)?, 0);
    for _ in 0..NEAR {
        let end = window.line_end(at)?;
        let found = look(&mut Scanner::new(&window.bytes[at..end.unwrap_or(window.bytes.len())]));
        match end {
            Some(end) if found.is_none() => at = end + 1,
            _ => return Ok(found),
        }
    }
    Ok(None)
}
