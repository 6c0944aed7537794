//! A place in a document. The document is laid out again when its key changes, and further as it is scrolled.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    widgets::{Paragraph, Widget},
};

use super::{Doc, Format, Link, cells};
use crate::{filter::Needle, tui::theme};

const FIRST_LIMIT: usize = 256;

pub struct Reading<K> {
    pub doc: Doc,
    pub top: usize,
    /// Cells scrolled to the right.
    pub shift: u16,
    /// Of the area where it was last drawn.
    pub height: usize,
    /// The last search found nothing, and there has been no move since.
    pub has_missed: bool,
    key: Option<K>,
    /// Index of the selected link.
    link: usize,
    /// Text to find at the next layout, and whether to look forward.
    sought: Option<(Needle, bool)>,
    /// The line of the last match.
    found: Option<usize>,
}

impl<K> Default for Reading<K> {
    fn default() -> Self {
        Self {
            doc: Doc::default(),
            top: 0,
            shift: 0,
            height: 0,
            has_missed: false,
            key: None,
            link: 0,
            sought: None,
            found: None,
        }
    }
}

impl<K: PartialEq> Reading<K> {
    /// Makes sure that the document is current, and reaches `height` lines past the top.
    pub fn lay_out(&mut self, key: K, format: Format, height: usize, fill: impl Fn(&mut Doc)) {
        let needed = if self.sought.is_some() { usize::MAX } else { self.top.saturating_add(height + 1) };
        let mut limit = needed.saturating_mul(2).max(FIRST_LIMIT);
        let mut is_stale =
            self.key.as_ref() != Some(&key) || Format { limit: format.limit, ..self.doc.format } != format;
        while is_stale || (self.doc.is_cut && self.doc.lines.len() < needed && self.doc.format.limit < usize::MAX) {
            self.doc = Doc::new(Format { limit, ..format });
            fill(&mut self.doc);
            self.doc.format = Format { limit, ..format };
            (is_stale, limit) = (false, limit.saturating_mul(2));
        }
        self.key = Some(key);
        self.link = self.link.min(self.doc.links.len().saturating_sub(1));
        if let Some((needle, is_forward)) = self.sought.take() {
            self.find(&needle, is_forward);
        }
    }

    fn find(&mut self, needle: &Needle, is_forward: bool) {
        let count = self.doc.lines.len();
        let from = self.found.unwrap_or((self.top + count).saturating_sub(1)) % count.max(1);
        let mut order = (1..=count).map(|step| (if is_forward { from + step } else { from + count - step }) % count);
        let mut text = String::new();
        self.found = order.find(|&line| {
            text.clear();
            text.extend(self.doc.lines[line].iter().map(|span| &*span.content));
            needle.is_in(&text)
        });
        self.has_missed = self.found.is_none();
        self.top = self.found.map_or(self.top, |line| line.saturating_sub(self.height / 3));
    }

    pub fn rewind(&mut self) {
        (self.top, self.shift, self.found, self.has_missed) = (0, 0, None, false);
    }

    pub fn seek(&mut self, needle: Needle, is_forward: bool) {
        self.sought = Some((needle, is_forward));
    }

    /// Moves to a neighbouring link if it is in sight, and otherwise scrolls.
    pub fn scroll(&mut self, by: isize) {
        let is_in_sight = |line: usize| (self.top.saturating_sub(1)..=self.top + self.height).contains(&line);
        let next = self.link.checked_add_signed(by).filter(|_| by.unsigned_abs() == 1);
        match next.and_then(|next| Some((next, self.doc.links.get(next)?.0))).filter(|&(_, line)| is_in_sight(line)) {
            Some((next, line)) => {
                self.link = next;
                self.top = self.top.min(line).max((line + 1).saturating_sub(self.height));
            }
            None => self.top = self.top.saturating_add_signed(by).min(usize::MAX / 2),
        }
        (self.found, self.has_missed) = (None, false);
    }

    /// The selected link, if it is in sight.
    pub fn link(&self) -> Option<(usize, Link)> {
        self.doc.links.get(self.link).copied().filter(|(line, _)| (self.top..self.top + self.height).contains(line))
    }

    /// Selects the first link at or after a line of the area.
    pub fn point(&mut self, line: usize) {
        self.link = self.doc.links.partition_point(|link| link.0 < self.top + line);
    }

    /// How many lines lie below the area, such as `12` or `200+`.
    pub fn below(&self) -> Option<String> {
        let below = self.doc.lines.len().saturating_sub(self.top + self.height);
        (below > 0 || self.doc.is_cut).then(|| format!("{below}{}", if self.doc.is_cut { "+" } else { "" }))
    }

    pub fn has_reached_essential(&self) -> bool {
        self.top + self.height >= self.doc.essential
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        self.height = area.height.into();
        self.top = self.top.min(self.doc.lines.len().saturating_sub(self.height));
        if self.link().is_none() {
            self.point(0);
        }
        let shown: Vec<_> = self.doc.lines.iter().skip(self.top).take(self.height).cloned().collect();
        let shift = if self.doc.format.is_unwrapped { self.shift } else { 0 };
        Paragraph::new(shown).scroll((0, shift)).render(area, buffer);
        if let Some((line, _)) = self.link().filter(|link| link.0 < self.doc.lines.len()) {
            // Only the line's head is picked out, so that the rest keeps its colours.
            let head = self.doc.lines[line].spans.first().map_or(0, |span| cells(span.content.trim_end()));
            let (x, y) = (area.x.saturating_sub(1), area.y + (line - self.top) as u16);
            buffer.set_string(x, y, "›", theme::PLAIN);
            buffer.set_style(Rect::new(x, y, head.min(area.width.into()) as u16 + 1, 1), theme::SELECTED);
        }
    }
}
