//! Reads JSON lines. A record runs to the next line that begins with `{`, so it may be pretty-printed.

use std::{iter, ops::Range, path::Path};

use anyhow::Result;
use rayon::prelude::*;

use super::{Batch, Flaw, Place, Raw, Scan, Scanner, Window, stretches};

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
    /// The records that begin in `range`, the first of which begins at its start.
    pub fn read<R: Send>(self, range: Range<u64>, parse: Parse<R>) -> Result<Batch<R>> {
        let mut all = Batch::at(range.start);
        let stretches = stretches(range.start..range.end.min(self.len)).into_par_iter().with_max_len(1);
        let batches = stretches.map(|stretch| self.stretch(stretch.start == range.start, stretch, parse));
        for batch in batches.collect::<Vec<_>>() {
            all.append(batch?);
        }
        Ok(all)
    }

    /// The same on one thread. Unless `is_first`, the range may begin within a record, which is left out.
    pub fn stretch<R>(self, is_first: bool, range: Range<u64>, parse: Parse<R>) -> Result<Batch<R>> {
        // The byte before a stretch tells whether it begins with a record.
        let start = range.start - u64::from(!is_first);
        let mut window = Window::open(self.path, start, range.end - start + SLACK, self.len)?;
        let (mut batch, stop) = (Batch::at(0), (range.end - start) as usize);
        let mut at = if is_first { 0 } else { starts(&window.bytes).next().unwrap_or(stop) };
        while at < stop {
            let end = record_end(&mut window, at)?;
            batch.end = start + end as u64;
            let scan = scan_objects(&window.bytes[at..end], window.place(self.file), parse, &mut batch.records);
            if let Err((flaw, rest)) = scan {
                if batch.end == self.len && (flaw == Flaw::Short || !rest.ends_with(b"\n")) {
                    return Ok(Batch { end: batch.end - rest.len() as u64, is_torn: true, ..batch });
                }
                let lines = rest.split(|&byte| byte == b'\n');
                batch.damaged += lines.filter(|line| !line.trim_ascii().is_empty()).count() as u64;
            }
            at = end;
        }
        Ok(batch)
    }
}

/// Where the records after the first begin.
pub fn starts(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'\n', text).map(|at| at + 1).filter(|&at| text.get(at) == Some(&b'{'))
}

/// Where the next record begins, or the file ends. The window grows as far as it must.
fn record_end(window: &mut Window, mut from: usize) -> Result<usize> {
    loop {
        if let Some(next) = starts(&window.bytes[from..]).next() {
            return Ok(from + next);
        }
        from = from.max(window.bytes.len().saturating_sub(1));
        if !window.grow()? {
            return Ok(window.bytes.len());
        }
    }
}

/// Fails with the text that is left from the first flawed object on.
fn scan_objects<'a, R>(
    mut text: &'a [u8],
    place: Place,
    parse: Parse<R>,
    records: &mut Vec<R>,
) -> Result<(), (Flaw, &'a [u8])> {
    loop {
        let (mut scanner, before) = (Scanner::new(text), records.len());
        let Ok(byte) = scanner.peek() else { return Ok(()) };
        let scan = if byte == b'{' { parse(&mut scanner, place, records) } else { Err(Flaw::Broken) };
        scan.inspect_err(|_| records.truncate(before)).map_err(|flaw| (flaw, text))?;
        text = text[scanner.position()..].trim_ascii_start();
    }
}

/// The values in a stretch of JSON lines.
pub fn values(text: &[u8]) -> impl Iterator<Item = Raw<'_>> {
    let mut start = 0;
    starts(text).chain([text.len()]).flat_map(move |end| {
        let mut scanner = Scanner::new(&text[std::mem::replace(&mut start, end)..end]);
        iter::from_fn(move || scanner.value().ok())
    })
}

/// What `look` makes of the first record near the start of a file that it makes something of.
pub fn first<T>(path: &Path, mut look: impl FnMut(Raw) -> Option<T>) -> Result<Option<T>> {
    const NEAR: usize = 200;
    let (mut window, mut at) = (Window::head(path, SLACK)?, 0);
    for _ in 0..NEAR {
        let end = record_end(&mut window, at)?;
        let found = values(&window.bytes[at..end]).find_map(&mut look);
        if found.is_some() || end == at {
            return Ok(found);
        }
        at = end;
    }
    Ok(None)
}
