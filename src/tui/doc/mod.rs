//! Lays text out as safe, styled lines. A document stops at a limit, so the cost follows what has been scrolled to.

mod json;
mod prose;
mod reading;
mod wrap;

pub use json::blob;
use ratatui::{
    style::Style,
    text::{Line, Span},
};
pub use reading::Reading;
pub use wrap::{cells, clipped, excerpt, named, pad, spans};

use super::theme::{self, MUTED, PLAIN, STRONG};
use crate::{text::one_line, tree::Row};

/// As wide as the column of labels.
const INDENT: &str = "          ";
const LABEL: usize = INDENT.len();
/// How far the lines left out of a summary are counted.
const COUNTED: usize = 200;
const SCARCE: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Format {
    pub width: usize,
    /// In lines.
    pub limit: usize,
    pub is_unwrapped: bool,
    /// Nothing may be summarised or formatted away.
    pub is_exact: bool,
    /// The height that a summary should fit, where the reader has not asked for everything.
    pub glance: Option<usize>,
}

/// What Enter does on a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Event(Row),
    /// In the second of two runs that are compared.
    OtherEvent(Row),
    Breakpoint(u32),
}

#[derive(Default)]
pub struct Doc {
    pub format: Format,
    pub lines: Vec<Line<'static>>,
    /// It goes on past the limit.
    pub is_cut: bool,
    /// The hidden characters that were drawn as marks.
    pub marks: Vec<String>,
    pub links: Vec<(usize, Link)>,
    /// The lines that must be read before an approval.
    pub essential: usize,
}

impl Doc {
    pub fn new(format: Format) -> Self {
        Self { format, ..Self::default() }
    }

    /// Whether anything more would be left out, in which case the document counts as cut.
    pub fn is_full(&mut self) -> bool {
        self.is_cut |= self.lines.len() >= self.format.limit;
        self.is_cut
    }

    /// Takes a line that is known to be safe.
    pub fn push(&mut self, line: impl Into<Line<'static>>) {
        if !self.is_full() {
            self.lines.push(line.into());
        }
    }

    /// An empty line, unless room is short.
    pub fn gap(&mut self) {
        if self.format.glance.is_none_or(|height| height >= 14) && self.lines.last().is_some_and(|l| l.width() > 0) {
            self.push("");
        }
    }

    pub fn text(&mut self, text: &str, style: Style) {
        self.flow(0, [(text, style)]);
    }

    pub fn heading(&mut self, title: &str) {
        self.gap();
        let title = one_line(title, self.format.width);
        let rule = "─".repeat(self.format.width.saturating_sub(cells(&title) + 1));
        self.push(spans(named(&title, STRONG)).chain([Span::raw(" "), Span::styled(rule, MUTED)]).collect::<Line>());
    }

    /// Makes the next line a link.
    pub fn link(&mut self, link: Link) {
        if !self.is_full() {
            self.links.push((self.lines.len(), link));
        }
    }

    /// Everything so far must be read before an approval.
    pub fn end_essential(&mut self) {
        self.essential = if self.is_cut { usize::MAX } else { self.lines.len() };
    }

    fn part(&self, width: usize, fill: impl FnOnce(&mut Self)) -> Self {
        let limit = self.format.limit.saturating_sub(self.lines.len());
        let mut part = Self::new(Format { width: width.max(1), limit, ..self.format });
        fill(&mut part);
        part
    }

    fn absorb(&mut self, part: &mut Self) {
        let offset = self.lines.len();
        self.is_cut |= part.is_cut;
        self.marks.append(&mut part.marks);
        self.links.extend(part.links.iter().map(|&(line, link)| (line + offset, link)));
        if part.essential > 0 {
            self.essential = part.essential.saturating_add(offset);
        }
    }

    /// Indents what `fill` writes, behind `first` and then `rest`, which are equally wide.
    pub fn nest(&mut self, first: Span<'static>, rest: Span<'static>, fill: impl FnOnce(&mut Self)) {
        if self.is_full() {
            return;
        }
        let mut part = self.part(self.format.width.saturating_sub(rest.width()), fill);
        self.absorb(&mut part);
        if part.lines.is_empty() {
            part.lines.push(Line::default());
        }
        for (index, line) in part.lines.iter_mut().enumerate() {
            line.spans.insert(0, if index == 0 { first.clone() } else { rest.clone() });
        }
        self.lines.append(&mut part.lines);
    }

    pub fn labelled(&mut self, label: &str, style: Style, width: usize, fill: impl FnOnce(&mut Self)) {
        let label = pad(&one_line(label, width.saturating_sub(1)), width);
        // The usual indent is not copied for every line.
        let indent = if width == LABEL { Span::raw(INDENT) } else { Span::raw(" ".repeat(width)) };
        self.nest(Span::styled(label, style), indent, fill);
    }

    pub fn field(&mut self, label: &str, fill: impl FnOnce(&mut Self)) {
        self.labelled(label, MUTED, LABEL, fill);
    }

    /// A field of plain text, left out if it is empty.
    pub fn fact(&mut self, label: &str, text: &str) {
        if !text.is_empty() {
            self.field(label, |doc| doc.text(text, PLAIN));
        }
    }

    /// A field in our own words and signs.
    pub fn figure(&mut self, label: &str, text: &str) {
        self.field(label, |doc| doc.text(text, theme::OWN));
    }

    /// A field that in a summary takes at most its share of the height that is left, `among` so many such fields.
    pub fn section(&mut self, label: &str, among: usize, fill: impl FnOnce(&mut Self)) {
        self.gap();
        let room = self.format.glance.map(|height| (height.saturating_sub(self.lines.len()) / among).max(1));
        self.labelled(label, theme::KEY, LABEL, |doc| match room {
            Some(room) => doc.at_most(room, fill),
            None => fill(doc),
        });
    }

    pub fn at_most(&mut self, room: usize, fill: impl FnOnce(&mut Self)) {
        let mut part = Self::new(Format { limit: room + COUNTED, glance: None, ..self.format });
        fill(&mut part);
        if part.lines.len() > room {
            part.lines.retain(|line| line.spans.iter().any(|span| !span.content.trim().is_empty()));
        }
        if part.lines.len() > room || part.is_cut {
            // Where lines are scarce, the note shares the last one.
            let kept = if room <= SCARCE { room } else { room - 1 };
            let more = format!("{}{}", part.lines.len().saturating_sub(kept), if part.is_cut { "+" } else { "" });
            let note = Span::styled(format!("… {more} more {}", if more == "1" { "line" } else { "lines" }), MUTED);
            part.lines.resize(room, Line::default());
            if let Some(last) = part.lines.last_mut() {
                wrap::truncate(last, if kept == room { self.format.width.saturating_sub(note.width() + 1) } else { 0 });
                last.push_span(if kept == room { " " } else { "" });
                last.push_span(note);
            }
        }
        part.lines.into_iter().for_each(|line| self.push(line));
    }

    /// Two halves, side by side.
    pub fn columns(&mut self, left: impl FnOnce(&mut Self), right: impl FnOnce(&mut Self)) {
        if self.is_full() {
            return;
        }
        let half = self.format.width.saturating_sub(3) / 2;
        let is_unwrapped = std::mem::take(&mut self.format.is_unwrapped);
        let (mut left, mut right) = (self.part(half, left), self.part(half, right));
        self.format.is_unwrapped = is_unwrapped;
        self.absorb(&mut left);
        self.absorb(&mut right);
        let height = left.lines.len().max(right.lines.len());
        left.lines.resize(height, Line::default());
        right.lines.resize(height, Line::default());
        for (mut line, right) in left.lines.into_iter().zip(right.lines) {
            wrap::truncate(&mut line, half);
            line.push_span(" ".repeat(half.saturating_sub(line.width())));
            line.push_span(Span::styled(" │ ", MUTED));
            line.extend(right.spans);
            self.lines.push(line);
        }
    }

    pub fn to_text(&self) -> String {
        self.lines.iter().map(|line| format!("{}\n", line.to_string().trim_end())).collect()
    }
}
