//! Text and usage from the shapes of content that the formats share.

use super::read::Raw;
use crate::event::Usage;

/// A string, or a list of blocks with a word for each one that is not text.
pub fn text(content: Raw) -> String {
    if !content.0.starts_with(b"[") {
        return content.text().into_owned();
    }
    let mut all = String::new();
    for block in content.items() {
        let [kind, text] = block.fields(["type", "text"]);
        match kind.word() {
            _ if text.is_set() || kind.word().ends_with(b"text") => append(&mut all, &text.text()),
            b"image" | b"input_image" => append(&mut all, "[image]"),
            b"document" | b"input_file" => append(&mut all, "[document]"),
            b"encrypted_content" => append(&mut all, "[encrypted]"),
            _ => append(&mut all, &block.text()),
        }
    }
    all
}

/// Adds a piece on a line of its own.
pub fn append(all: &mut String, piece: &str) {
    if !(all.is_empty() || piece.is_empty() || all.ends_with('\n')) {
        all.push('\n');
    }
    all.push_str(piece);
}

/// What is between `<tag>` and `</tag>`.
pub fn tagged<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.split_once(&format!("</{tag}>"))?.0)
}

/// From counts in the order of [`Usage`]'s fields. Unknown if there is none.
pub fn usage(counts: [Raw; 5]) -> Option<Usage> {
    let counts = counts.map(Raw::count);
    let [input, output, cache_read, cache_write, reasoning] = counts.map(Option::unwrap_or_default);
    counts.iter().any(Option::is_some).then_some(Usage { input, output, cache_read, cache_write, reasoning })
}

/// Anthropic leaves cached tokens out of its count of the prompt.
pub fn with_cache(usage: Usage) -> Usage {
    Usage { input: usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write), ..usage }
}

/// The last part of a path that may be from another system.
pub fn last_folder(path: &str) -> Option<String> {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty()).map(String::from)
}
