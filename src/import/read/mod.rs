//! Reads large files that others may be writing, a stretch at a time and in parallel. Nothing here knows a format.

mod elements;
mod files;
mod json;
pub mod lines;
mod merge;
mod part;
mod raw;
mod source;
mod stamp;
mod window;

use std::ops::Range;

pub use files::{Files, children, file_name};
pub use json::{Flaw, Scan, Scanner};
pub use merge::{Merge, Pause, Transcript};
pub use part::{Part, Text};
pub use raw::Raw;
pub use source::Source;
pub use stamp::Stamp;
pub use window::{Place, Window};

/// The bytes that one thread takes at a time, which stay in its cache from the read to the scan.
pub const STRETCH: u64 = 256 << 10;
/// The bytes that all threads take between two reports of progress.
pub const ROUND: u64 = 8 * STRETCH;

/// The records in a stretch of a file.
pub struct Batch<R> {
    pub records: Vec<R>,
    /// Where reading goes on.
    pub end: u64,
    pub damaged: u64,
    /// The file ends within a record, which begins at `end`.
    pub is_torn: bool,
}

impl<R> Batch<R> {
    pub fn at(end: u64) -> Self {
        Self { records: Vec::new(), end, damaged: 0, is_torn: false }
    }

    pub fn append(&mut self, mut next: Self) {
        self.records.append(&mut next.records);
        self.damaged += next.damaged;
        self.is_torn |= next.is_torn;
        self.end = self.end.max(next.end);
    }
}

/// Cuts a range into stretches.
fn stretches(range: Range<u64>) -> Vec<Range<u64>> {
    range.clone().step_by(STRETCH as usize).map(|start| start..range.end.min(start + STRETCH)).collect()
}
