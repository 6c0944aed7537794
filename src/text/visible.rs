//! Makes control, bidi and invisible characters visible, so that what is on screen is what will run.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Plain(&'a str),
    /// Stands for one hidden character: `\x1b`, `<U+202E>`.
    Mark(String),
}

/// Splits text into what can be shown as it is and marks for the rest. Newlines and tabs stay, for the caller to lay
/// out, as does the carriage return of a CRLF.
pub fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let hidden = rest.char_indices().find(|&(at, c)| is_hidden(c) && !is_needed(c, text, start + at));
        let (len, piece) = match hidden {
            None if rest.is_empty() => return None,
            None => (rest.len(), Piece::Plain(rest)),
            Some((0, c)) if c.is_control() => (c.len_utf8(), Piece::Mark(format!("\\x{:02x}", c as u32))),
            Some((0, c)) => (c.len_utf8(), Piece::Mark(format!("<U+{:04X}>", c as u32))),
            Some((at, _)) => (at, Piece::Plain(&rest[..at])),
        };
        start += len;
        Some(piece)
    })
}

fn is_hidden(c: char) -> bool {
    match c {
        ' '..='~' | '\n' | '\t' => false,
        '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{115F}' | '\u{1160}' | '\u{17B4}' | '\u{17B5}' => true,
        '\u{180B}'..='\u{180F}' | '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{206F}' => true,
        '\u{3164}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}' | '\u{FFA0}' | '\u{FFF0}'..='\u{FFFB}' => true,
        '\u{1BCA0}'..='\u{1BCA3}' | '\u{1D173}'..='\u{1D17A}' | '\u{E0000}'..='\u{E0FFF}' => true,
        _ => c.is_control(),
    }
}

/// Emoji, Persian and Indic scripts are spelt with single joiners and selectors.
fn is_needed(c: char, text: &str, at: usize) -> bool {
    let (before, after) = (text[..at].chars().next_back(), text[at + c.len_utf8()..].chars().next());
    let is_base = |c: char| !c.is_ascii() && !is_hidden(c);
    match c {
        '\r' => after == Some('\n'),
        '\u{200C}' | '\u{200D}' => before.is_some_and(|c| is_base(c) || c == '\u{FE0F}'),
        '\u{FE0E}' | '\u{FE0F}' => before.is_some_and(is_base) || after == Some('\u{20E3}'),
        _ => false,
    }
}

/// The text with its hidden characters marked.
pub fn visible(text: &str) -> Cow<'_, str> {
    pieces(text).fold(Cow::Borrowed(""), |shown, piece| match piece {
        Piece::Plain(plain) => shown + plain,
        Piece::Mark(mark) => shown + Cow::Owned(mark),
    })
}

/// Cuts safe text to `width` cells between graphemes, with an ellipsis if anything is lost.
pub fn clip(text: &str, width: usize) -> Cow<'_, str> {
    let (mut used, mut fits) = (0, 0);
    for (at, grapheme) in text.grapheme_indices(true) {
        if used < width {
            fits = at;
        }
        used += grapheme.width();
        if used > width {
            return if width == 0 { "".into() } else { format!("{}…", &text[..fits]).into() };
        }
    }
    text.into()
}

/// The start of any text as one safe line of at most `width` cells. The cost follows `width`, not the text.
pub fn one_line(text: &str, width: usize) -> String {
    let text = text.trim_start();
    let head = &text[..text.floor_char_boundary(width.saturating_mul(16))];
    let mut line = visible(head).split_whitespace().collect::<Vec<_>>().join(" ");
    if head.len() < text.trim_end().len() {
        line.push('…');
    }
    clip(&line, width).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_become_marks() {
        assert_eq!(visible("\x1b[31mé\u{9b}\u{202E}a\u{200D}b\r"), "\\x1b[31mé\\x9b<U+202E>a<U+200D>b\\x0d");
        assert_eq!(visible("x\u{E0041}é\u{FE0F}\u{FE0F}"), "x<U+E0041>é\u{FE0F}<U+FE0F>");
    }

    #[test]
    fn real_writing_stays_whole() {
        for text in ["👩‍👩‍👧 ❤️ 1️⃣ 🏳️‍🌈", "می‌خواهم", "കണ്ണൂര്‍", "a\tb\r\nc"]
        {
            assert_eq!(visible(text), text);
        }
    }

    #[test]
    fn clips_by_cells() {
        assert_eq!([6, 5, 4, 1, 0].map(|width| clip("日本語", width)), ["日本語", "日本…", "日…", "…", ""]);
        assert_eq!(one_line("  one\n\ttwo three", 9), "one two…".replace('…', " …"));
    }
}
