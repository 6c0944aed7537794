//! Text that is safe and short enough to show.

mod lossy;
mod secrets;
mod units;
mod visible;

use std::ops::Range;

pub use lossy::{Lossy, decode};
pub use secrets::Secrets;
pub use units::{count, dollars, duration, plural};
pub use visible::{Piece, clip, one_line, pieces, visible};

/// Where `part` lies in `text`, of which it must be a slice.
pub fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// The candidate that `word` was most likely meant to be.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(word, candidate), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// "; did you mean `x`?", or nothing.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    closest(word, candidates).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default()
}
