//! Breaks styled text into lines by word and cell, and draws hidden characters as marks.

use std::borrow::Cow;

use ratatui::{
    buffer::CellWidth,
    style::Style,
    text::{Line, Span},
};
use unicode_segmentation::UnicodeSegmentation;

use super::Doc;
use crate::{
    text::{Piece, clip, one_line, pieces},
    tui::theme,
};

/// Even without wrapping, a line is broken after this many cells.
const UNWRAPPED: usize = 2000;
const TAB: usize = 4;
/// More than a cell of real writing takes.
const BYTES_PER_CELL: usize = 8;

/// The width of safe text, counted as the terminal buffer does.
pub fn cells(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(grapheme_cells).sum() }
}

fn grapheme_cells(grapheme: &str) -> usize {
    if grapheme.len() == 1 { 1 } else { grapheme.cell_width().into() }
}

/// Safe text, clipped or filled to exactly that width.
pub fn pad(text: &str, width: usize) -> String {
    let mut text = if text.is_ascii() && text.len() <= width { text.into() } else { clip(text, width).into_owned() };
    text.extend(std::iter::repeat_n(' ', width.saturating_sub(cells(&text))));
    text
}

/// Users' safe text within a width, and our sign if it was cut.
pub fn clipped(text: &str, width: usize, style: Style) -> [(String, Style); 2] {
    let shown = clip(text, width);
    let kept = shown.strip_suffix('…').filter(|_| shown != text).unwrap_or(&shown);
    [(kept.into(), theme::VERBATIM.patch(style)), (shown[kept.len()..].into(), theme::own(style))]
}

/// Safe text in which our signs stand between users' names, such as a path.
pub fn named(text: &str, style: Style) -> impl Iterator<Item = (String, Style)> {
    const SIGNS: [char; 6] = ['›', '·', '↓', '×', '≠', '…'];
    text.split_inclusive(SIGNS).flat_map(move |part| {
        let names = part.strip_suffix(SIGNS).unwrap_or(part);
        [(names.into(), theme::VERBATIM.patch(style)), (part[names.len()..].into(), theme::own(style))]
    })
}

pub fn spans(pieces: impl IntoIterator<Item = (String, Style)>) -> impl Iterator<Item = Span<'static>> {
    pieces.into_iter().map(|(text, style)| Span::styled(text, style))
}

/// The start of any text of a user's, as one line.
pub fn excerpt(text: &str, width: usize, style: Style) -> [(String, Style); 2] {
    clipped(&one_line(text, width + 2), width, style)
}

/// The start of safe text that fits the width, and its own width.
fn head(text: &str, width: usize) -> (&str, usize) {
    if let Some(head) = text.get(..(width + 1).min(text.len())).filter(|head| head.is_ascii()) {
        let head = &head[..width.min(head.len())];
        return (head, head.len());
    }
    let mut used = 0;
    for (at, grapheme) in text.grapheme_indices(true) {
        let next = used + grapheme_cells(grapheme);
        if next > width {
            return (&text[..at], used);
        }
        used = next;
    }
    (text, used)
}

pub(super) fn truncate(line: &mut Line<'static>, mut width: usize) {
    for span in &mut line.spans {
        let (kept, used) = head(&span.content, width);
        width = if kept.len() < span.content.len() { 0 } else { width - used };
        span.content = Cow::Owned(kept.to_owned());
    }
}

impl Doc {
    /// Wraps any text. Lines that it had to break go on `hang` cells further in. It is verbatim, unless its
    /// style is [`theme::own`].
    pub fn flow<T: AsRef<str>>(&mut self, hang: usize, spans: impl IntoIterator<Item = (T, Style)>) {
        if self.is_full() {
            return;
        }
        let width = if self.format.is_unwrapped { UNWRAPPED } else { self.format.width.max(1) };
        let mut pen = Pen { doc: self, width, hang: hang.min(width / 2), line: Line::default(), column: 0 };
        for (text, style) in spans {
            let (text, room) = (text.as_ref(), pen.doc.format.limit.saturating_sub(pen.doc.lines.len()));
            let head = &text[..text.floor_char_boundary(room.saturating_mul((width + 1) * BYTES_PER_CELL))];
            for piece in pieces(head) {
                match piece {
                    _ if pen.doc.is_cut => return,
                    Piece::Plain(plain) => pen.plain(plain, theme::VERBATIM.patch(style)),
                    Piece::Mark(mark) => {
                        pen.word(&mark, theme::MARK);
                        pen.doc.marks.push(mark);
                    }
                }
            }
            if head.len() < text.len() {
                pen.doc.is_cut = true;
                return;
            }
        }
        pen.end_line();
    }
}

struct Pen<'a> {
    doc: &'a mut Doc,
    width: usize,
    hang: usize,
    line: Line<'static>,
    column: usize,
}

impl Pen<'_> {
    fn plain(&mut self, text: &str, style: Style) {
        for line in text.split_inclusive('\n') {
            if self.doc.is_cut {
                return;
            }
            // Most lines of a large output fit as they are.
            let fits = |it: &&str| self.column + it.len() <= self.width && it.bytes().all(|b| matches!(b, b' '..=b'~'));
            match line.strip_suffix('\n').filter(fits) {
                Some(whole) => {
                    self.put(whole, whole.len(), style);
                    self.end_line();
                }
                None => self.words(line, style),
            }
        }
    }

    fn words(&mut self, text: &str, style: Style) {
        for word in text.split_inclusive([' ', '\t', '\n']) {
            if self.doc.is_cut {
                return;
            }
            match word.as_bytes().last() {
                Some(b'\n') => {
                    self.word(word.trim_end_matches(['\r', '\n']), style);
                    self.end_line();
                }
                Some(b'\t') => {
                    self.word(&word[..word.len() - 1], style);
                    self.put(&" ".repeat(TAB - self.column % TAB), TAB - self.column % TAB, style);
                }
                _ => self.word(word, style),
            }
        }
    }

    fn word(&mut self, mut word: &str, style: Style) {
        let bare = word.strip_suffix(' ').filter(|bare| !bare.is_empty()).unwrap_or(word);
        let (fitting, needed) = head(bare, self.width);
        let is_whole = fitting.len() == bare.len();
        if is_whole && self.column + needed > self.width && self.hang + needed <= self.width {
            self.break_line();
        }
        if is_whole && self.column + needed <= self.width {
            return self.put(word, needed + word.len() - bare.len(), style);
        }
        while !word.is_empty() && !self.doc.is_cut {
            let (mut part, used) = head(word, self.width.saturating_sub(self.column));
            if part.is_empty() && self.column <= self.hang {
                part = word.graphemes(true).next().unwrap_or(word);
            }
            self.put(part, used, style);
            word = &word[part.len()..];
            if !word.is_empty() {
                self.break_line();
            }
        }
    }

    fn put(&mut self, text: &str, width: usize, style: Style) {
        self.column += width;
        match self.line.spans.last_mut() {
            Some(last) if last.style == style => last.content.to_mut().push_str(text),
            _ => {
                // Room for one more, which is usually an indent.
                self.line.spans.reserve_exact(2);
                self.line.push_span(Span::styled(text.to_owned(), style));
            }
        }
    }

    fn end_line(&mut self) {
        self.doc.push(std::mem::take(&mut self.line));
        self.column = 0;
    }

    fn break_line(&mut self) {
        self.end_line();
        self.put(&" ".repeat(self.hang), self.hang, theme::PLAIN);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::Format, *};
    use crate::text::visible;

    fn wrapped(text: &str, width: usize, limit: usize) -> Doc {
        let mut doc = Doc::new(Format { width, limit, ..Format::default() });
        doc.text(text, theme::PLAIN);
        doc
    }

    #[test]
    fn breaks_between_words_and_then_between_graphemes() {
        let doc = wrapped("one two three\r\n\t日本語日本語\x1b", 8, 99);
        assert_eq!(doc.to_text(), "one two\nthree\n    日本\n語日本語\n\\x1b\n");
    }

    #[test]
    fn stops_at_the_limit() {
        let doc = wrapped(&"x".repeat(10_000_000), 80, 3);
        assert_eq!((doc.lines.len(), doc.is_cut), (3, true));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_is_lost_or_pushed_off_the_edge(text in "[ab \n\t\x1b\u{202E}日é👩]{0,200}", width in 2..30_usize) {
            let laid_out = wrapped(&text, width, usize::MAX).to_text();
            let ink = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(ink(&laid_out), ink(&visible(&text)));
            prop_assert!(laid_out.lines().all(|line| cells(line) <= width));
        }
    }
}
