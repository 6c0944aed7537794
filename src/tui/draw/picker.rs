//! The list of recordings to open.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{Frame, pane};
use crate::{
    event::Micros,
    feed::Recent,
    text::{one_line, plural},
    tui::{
        doc::{cells, pad},
        picker::Picker,
        theme::{self, ACCENT, FAILED, MUTED, PLAIN, STRONG},
    },
};

/// Returns the area of the list.
pub fn draw(picker: &mut Picker, now: Micros, outer: Rect, is_boxed: bool, buffer: &mut Buffer) -> Rect {
    let mut frame = Frame::new(is_boxed, true, [Span::raw("Recordings")]);
    let area = frame.inner(outer);
    let (count, height) = (picker.entries().len(), usize::from(area.height));
    picker.at = picker.at.min(count.saturating_sub(1));
    picker.top = pane::scrolled(picker.top, Some(picker.at), count, height).min(count);
    let in_sight = picker.top..count.min(picker.top + height);
    picker.want(in_sight.clone());

    let entries = picker.entries();
    for (at, y) in in_sight.zip(area.y..) {
        buffer.set_line(area.x, y, &row(picker, entries[at], now, area.width.into()), area.width);
        if at == picker.at {
            buffer[(area.x - 1, y)].set_symbol("›");
            buffer.set_style(Rect { x: area.x - 1, y, width: area.width + 1, height: 1 }, theme::SELECTED);
        }
    }
    let hint = match &picker.recent {
        None => "Looking…",
        Some(_) if count == 0 && picker.needle.is_some() => "Nothing matches. Esc shows them all.",
        Some(recent) if recent.is_empty() && picker.folder.is_some() => "This folder has nothing that bough can open.",
        Some(recent) if recent.is_empty() => "Each `bough run` and `bough attach` is recorded, and listed here.",
        Some(_) => "",
    };
    if count + 1 < height {
        buffer.set_stringn(area.x, area.y + count as u16 + 1, hint, area.width.into(), MUTED);
    }
    let selected = entries.get(picker.at).copied().flatten();
    let path = selected.map(|recent| &recent.path).or(picker.folder.as_ref());
    frame.path = path.map(|path| one_line(&path.to_string_lossy(), 500)).unwrap_or_default();
    frame.note = Line::styled(format!("{} of {count}", (picker.at + 1).min(count)), MUTED);
    frame.draw(outer, buffer);
    area
}

fn row(picker: &Picker, recent: Option<&Recent>, now: Micros, width: usize) -> Line<'static> {
    let titles = (width / 5).clamp(8, 28);
    let cell = |text: &str, width: usize, style| {
        pane::cell(&one_line(text, width), width.saturating_sub(2), style)
            .into_iter()
            .chain([Span::styled("  ", style)])
    };
    let Some(recent) = recent else {
        let about = "Watch scripted agents plan a trip. It needs no key.";
        return vec![Span::styled("▸ ", ACCENT), Span::styled(pad("demo", titles), STRONG), Span::raw(about)].into();
    };
    let file = recent.path.file_name().unwrap_or_default().to_string_lossy();
    let (glyph, title, prompt, runs, cost) = match picker.description(&recent.path) {
        Some(Ok(it)) => {
            (theme::status(it.status), &*it.title, (&*it.prompt, PLAIN), plural(it.runs, "agent"), &*it.cost)
        }
        Some(Err(error)) => (("✗", FAILED), &*file, (&**error, FAILED), String::new(), ""),
        None => (("·", MUTED), &*file, ("", PLAIN), String::new(), ""),
    };
    let origin = match recent.source {
        source if width >= 96 => format!("{runs:>11}  {source:<12}"),
        "bough" => String::new(),
        source => source.into(),
    };
    let figures = format!("{origin}{:>9}{:>9}", one_line(cost, 9), age(now.saturating_sub(recent.modified)));
    let mut line = Line::from(Span::styled(format!("{} ", glyph.0), glyph.1));
    if title == file {
        // Many files share a name, and only their folders tell them apart.
        let path = pane::tail(&one_line(&recent.path.to_string_lossy(), 4096), 2 * titles);
        line.push_span(Span::styled(pad(&path, cells(&path).max(titles - 2) + 2), STRONG));
    } else {
        line.extend(cell(title, titles, STRONG));
    }
    line.extend(cell(prompt.0, width.saturating_sub(line.width() + cells(&figures)), prompt.1));
    line.push_span(Span::styled(figures, MUTED));
    line
}

fn age(micros: Micros) -> String {
    match micros / 60_000_000 {
        0 => "now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}
