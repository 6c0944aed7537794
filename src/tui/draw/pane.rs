//! What every pane has: a frame with a title, a cursor that stays in sight, and search matches picked out.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::Style,
    text::{Line, Span},
    widgets::{Block, BorderType, Borders, Widget},
};
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    filter::Needle,
    tui::{
        doc::{cells, clipped, named, spans},
        theme::{self, ACCENT, HELD, MUTED, PLAIN, STRONG},
    },
};

/// Rows kept in sight beyond the cursor.
const MARGIN: usize = 2;

pub struct Frame {
    pub title: Vec<Span<'static>>,
    /// Safe text after the title. If it does not fit, its end is kept.
    pub path: String,
    /// At the right end.
    pub note: Line<'static>,
    /// From the right end.
    pub note_indent: usize,
    pub is_boxed: bool,
    pub is_heavy: bool,
    pub style: Style,
}

impl Frame {
    pub fn new(is_boxed: bool, has_focus: bool, title: impl IntoIterator<Item = Span<'static>>) -> Self {
        let emphasis = if has_focus { theme::KEY.not_dim() } else { PLAIN };
        let title = title.into_iter().map(|span| span.patch_style(emphasis)).collect();
        let style = if has_focus { ACCENT } else { MUTED };
        Self { title, path: String::new(), note: Line::default(), note_indent: 0, is_boxed, is_heavy: false, style }
    }

    pub fn make_card(&mut self, word: &str) {
        self.title.truncate(1);
        self.title.push(theme::badge(word, HELD));
        (self.is_heavy, self.style) = (true, theme::LITERAL);
    }

    /// Without a box there is only a rule on top.
    pub fn inner(&self, outer: Rect) -> Rect {
        let (side, lines) = if self.is_boxed { (2, 2) } else { (1, 1) };
        if outer.width <= 2 * side || outer.height <= lines {
            return Rect::default();
        }
        Rect::new(outer.x + side, outer.y + 1, outer.width - 2 * side, outer.height - lines)
    }

    pub fn draw(self, outer: Rect, buffer: &mut Buffer) {
        if outer.is_empty() || outer.width < 8 {
            return;
        }
        let borders = if self.is_boxed { Borders::ALL } else { Borders::TOP };
        let kind = if self.is_heavy { BorderType::Thick } else { BorderType::Rounded };
        Block::new().borders(borders).border_type(kind).border_style(self.style).render(outer, buffer);
        let edge = 1 + u16::from(self.is_boxed);
        let room = usize::from(outer.width - 2 * edge).saturating_sub(self.note_indent);
        let mut title = Line::from(self.title);
        let note = if title.width() + self.note.width() + 5 <= room { self.note } else { Line::default() };
        let left = room.saturating_sub(title.width() + note.width() + if note.width() > 0 { 7 } else { 4 });
        if !self.path.is_empty() && left > 3 {
            title.extend(spans(named(&format!("  {}", tail(&self.path, left)), STRONG)));
        }
        let mut label = |line: Line<'static>, x| {
            let spans = [Span::raw(" ")].into_iter().chain(line.spans).chain([Span::raw(" ")]);
            let line = spans.collect::<Line>().style(Style::reset().patch(line.style));
            buffer.set_line(x, outer.y, &line, room as u16);
        };
        label(title, outer.x + edge);
        if note.width() > 0 {
            let x = outer.x + edge + (room - note.width() - 2) as u16;
            label(note, x);
        }
    }
}

/// Users' safe text, clipped or filled to exactly that width.
pub fn cell(text: &str, width: usize, style: Style) -> [Span<'static>; 3] {
    let [text, cut] = clipped(text, width, style).map(|(text, style)| Span::styled(text, style));
    let fill = " ".repeat(width.saturating_sub(cells(&text.content) + cells(&cut.content)));
    [text, cut, Span::styled(fill, style)]
}

/// The end of safe text, within a width.
pub fn tail(text: &str, width: usize) -> String {
    let mut used = 0;
    let too_wide = text.grapheme_indices(true).rev().find(|(_, grapheme)| {
        used += cells(grapheme);
        used > width
    });
    match too_wide {
        None => text.into(),
        Some((at, _)) => "…".to_owned() + &text[at..].graphemes(true).skip(2).collect::<String>(),
    }
}

/// The first row to show, moved as little as it takes to keep the cursor in sight.
pub fn scrolled(top: usize, cursor: Option<usize>, count: usize, height: usize) -> usize {
    let margin = MARGIN.min(height.saturating_sub(1) / 3);
    let near = |at: usize| top.min(at.saturating_sub(margin)).max((at + margin + 1).saturating_sub(height));
    cursor.map_or(top, near).min(count.saturating_sub(height))
}

pub fn selection(has_focus: bool) -> Style {
    if has_focus { theme::SELECTED } else { STRONG.not_dim() }
}

/// Picks out a text wherever it was drawn within one row of an area.
pub fn highlight(needle: &Needle, area: Rect, buffer: &mut Buffer) {
    let sought = needle.to_string().to_lowercase();
    for y in area.top()..area.bottom() {
        let (mut text, mut starts, mut x) = (String::new(), Vec::new(), area.x);
        while x < area.right() {
            let symbol = buffer[(x, y)].symbol();
            starts.push((text.len(), x));
            text.extend(symbol.chars().flat_map(char::to_lowercase));
            x = x.saturating_add(cells(symbol).max(1) as u16);
        }
        for (at, _) in text.match_indices(&sought) {
            for &(_, x) in starts.iter().filter(|(start, _)| (at..at + sought.len()).contains(start)) {
                buffer[(x, y)].set_style(theme::MATCH.not_dim());
            }
        }
    }
}
