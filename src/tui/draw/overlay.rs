//! Forms and menus. They take room from the panes, and cover nothing.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
    widgets::{Paragraph, Widget},
};

use super::{Frame, bars::inset, layout};
use crate::{
    text::{count, one_line, visible},
    tui::{
        App,
        doc::{Doc, Format, cells, named, pad, spans},
        form::{Field, Form, Shape},
        overlay::{Menu, Overlay},
        theme::{self, ACCENT, FAILED, KEY, MUTED, PLAIN},
    },
};

/// Takes the overlay's room from the bottom of `body`. Returns whether it is a line, which takes the footer.
pub fn draw(app: &mut App, body: &mut Rect, footer: Rect, is_boxed: bool, buffer: &mut Buffer) -> bool {
    match &mut app.overlay {
        Some(Overlay::Form(form, _)) if form.shape == Shape::Line => {
            let mut error = error(form, body.width.saturating_sub(2));
            let area = layout::take_bottom(body, error.lines.len() as u16);
            Paragraph::new(std::mem::take(&mut error.lines))
                .render(Rect { x: area.x + 1, width: area.width - 1, ..area }, buffer);
            let (x, _) = buffer.set_stringn(footer.x + 1, footer.y, &form.title, usize::from(footer.width) / 2, KEY);
            field(form.field(), true, Rect { x, width: footer.right() - x, ..footer }, buffer);
            return true;
        }
        Some(Overlay::Form(form, _)) => panel(form, body, is_boxed, buffer),
        Some(Overlay::Menu(menu)) => choices(menu, body, is_boxed, buffer),
        None => {}
    }
    false
}

/// Draws the notice in the footer, and in as many lines of `body` as it needs. Returns whether there is one.
pub fn notice(app: &App, body: &mut Rect, footer: Rect, buffer: &mut Buffer) -> bool {
    let is_typing_there = matches!(&app.overlay, Some(Overlay::Form(form, _)) if form.shape == Shape::Line);
    let Some(notice) = app.notice.as_ref().filter(|_| !is_typing_there) else { return false };
    let doc = message(Some(&notice.text), notice.is_error, inset(footer).width);
    let above = layout::take_bottom(body, (doc.lines.len().saturating_sub(1) as u16).min(body.height / 4));
    Paragraph::new(doc.lines).render(inset(Rect { height: above.height + 1, ..above }), buffer);
    true
}

fn message(text: Option<&str>, is_error: bool, width: u16) -> Doc {
    let mut doc = Doc::new(Format { width: width.into(), limit: 5, ..Format::default() });
    let (sign, style) = if is_error { ("✗ ", FAILED.bold()) } else { ("", theme::own(ACCENT)) };
    text.into_iter().for_each(|text| doc.flow(cells(sign), [(sign, theme::own(style)), (text, style)]));
    doc
}

fn error(form: &Form, width: u16) -> Doc {
    message(form.error.as_ref().or(form.choices.as_ref()).map(String::as_str), form.error.is_some(), width)
}

/// Takes room for a frame around so many lines, and returns the frame's area.
fn take(body: &mut Rect, lines: usize, is_boxed: bool) -> Rect {
    let most = if body.height < 12 { body.height } else { body.height * 3 / 4 };
    layout::take_bottom(body, (lines + 1 + usize::from(is_boxed)).min(most.into()) as u16)
}

fn panel(form: &Form, body: &mut Rect, is_boxed: bool, buffer: &mut Buffer) {
    let frame = Frame::new(is_boxed, true, spans(named(&form.title, PLAIN)));
    let width = frame.inner(*body).width;
    let names: Vec<_> = form.fields.iter().map(|field| one_line(&field.name, usize::from(width) / 3)).collect();
    let column = names.iter().map(|name| cells(name) + 2).max().filter(|_| form.shape == Shape::Arguments).unwrap_or(0);
    let room = usize::from(width).saturating_sub(column).max(1);
    // Words that wrap early can take a line more than their length suggests.
    let height =
        |field: &Field| field.area.lines().iter().map(|line| 1 + cells(&visible(line)) * 9 / 8 / room).sum::<usize>();
    let height_of = |at: usize| if at == form.at { height(&form.fields[at]) } else { height(&form.fields[at]).min(3) };
    let error = error(form, width);
    let wanted = (0..form.fields.len()).map(height_of).sum::<usize>().max(2) + error.lines.len();
    let outer = take(body, wanted, is_boxed);
    let mut inner = frame.inner(outer);
    frame.draw(outer, buffer);
    let errors = (error.lines.len() as u16).min(inner.height.saturating_sub(1));
    Paragraph::new(error.lines).render(layout::take_bottom(&mut inner, errors), buffer);

    // Earlier fields make way for the one that is being edited.
    let fits_from = |first: &usize| (*first..=form.at).map(height_of).sum::<usize>() <= inner.height.into();
    let first = (form.at.saturating_sub(inner.height.into())..form.at).find(fits_from).unwrap_or(form.at);
    for (at, name) in names.iter().enumerate().skip(first) {
        let is_last = at + 1 == names.len();
        let area = layout::take_top(&mut inner, if is_last { u16::MAX } else { height_of(at).min(1000) as u16 });
        if area.is_empty() {
            break;
        }
        let style = if at == form.at { KEY } else { ACCENT };
        let (x, _) = buffer.set_stringn(area.x, area.y, pad(name, column), area.width.into(), style);
        field(&form.fields[at], at == form.at, Rect { x, width: area.right() - x, ..area }, buffer);
    }
}

fn field(field: &Field, has_cursor: bool, area: Rect, buffer: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    if let Some(bulk) = &field.bulk {
        let note = format!("{}B of text; Ctrl-o opens it in your editor", count(bulk.len() as u64));
        return Line::styled(note, MUTED).render(area, buffer);
    }
    if !has_cursor {
        let mut doc = Doc::new(Format { width: area.width.into(), limit: area.height.into(), ..Format::default() });
        doc.at_most(area.height.into(), |doc| doc.text(&field.text(), PLAIN));
        return Paragraph::new(doc.lines).render(area, buffer);
    }
    field.area.render(area, buffer);
    // The text area passes hidden characters on. They are spelt out on the card, before anything runs.
    for position in area.positions() {
        let cell = buffer[position].set_style(theme::VERBATIM);
        if visible(cell.symbol()) != cell.symbol() {
            cell.set_char('?').set_style(theme::MARK);
        }
    }
}

fn choices(menu: &mut Menu, body: &mut Rect, is_boxed: bool, buffer: &mut Buffer) {
    let mut frame = Frame::new(is_boxed, true, [Span::raw(menu.title)]);
    let format = Format { width: frame.inner(*body).width.into(), ..Format::default() };
    menu.reading.lay_out((), format, body.height.into(), |doc| {
        doc.text(&menu.text, PLAIN);
        for (key, label, _) in &menu.choices {
            doc.flow(4, [(&format!(" {key}  "), KEY), (label, PLAIN)]);
        }
    });
    let outer = take(body, menu.reading.doc.lines.len(), is_boxed);
    menu.reading.draw(frame.inner(outer), buffer);
    frame.note = super::below(&menu.reading);
    frame.draw(outer, buffer);
}
