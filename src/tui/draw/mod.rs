//! Draws one frame. It costs what is on screen, however large the tree.

mod bars;
mod details;
mod events;
mod hints;
mod layout;
mod overlay;
mod pane;
mod picker;
mod tree;

use std::mem::take;

use layout::Plan;
use pane::Frame;
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
    widgets::{Paragraph, Widget, Wrap},
};

use super::{
    App,
    areas::Areas,
    detail,
    doc::{Format, Reading},
    source::Scale,
    theme::{self, MUTED, WARNING},
    view::{Pane, View},
};
use crate::{event::Micros, text::one_line, tree::Moment};

/// Below this, there is only a notice.
const SMALLEST: (u16, u16) = (24, 6);
/// How many of its last lines each output keeps on screen.
const OUTPUT_LINES: usize = 2000;

/// What the panes of one frame share.
struct Scene<'a> {
    view: &'a View,
    moment: &'a Moment<'a>,
    clock: Micros,
    scale: Scale,
}

impl App {
    /// Moves on whatever the clock drives, and draws the frame.
    pub fn draw(&mut self, buffer: &mut Buffer, now: Micros) {
        self.before_frame(now);
        let areas = frame(self, buffer);
        self.after_frame(areas);
        theme::adapt(buffer, self.options, self.has_colour);
    }
}

fn frame(app: &mut App, buffer: &mut Buffer) -> Areas {
    let screen = buffer.area;
    let mut areas = Areas { screen, ..Areas::default() };
    if screen.width < SMALLEST.0 || screen.height < SMALLEST.1 {
        Paragraph::new("bough needs more room").wrap(Wrap { trim: true }).render(screen, buffer);
        return areas;
    }
    let mut body = screen;
    let (header, footer) = (layout::take_top(&mut body, 1), layout::take_bottom(&mut body, 1));
    let is_boxed = screen.width >= layout::SIDE_BY_SIDE;
    let is_footer_taken =
        overlay::notice(app, &mut body, footer, buffer) | overlay::draw(app, &mut body, footer, is_boxed, buffer);
    if app.page.is_some() {
        areas.panes = [page(app, body, is_boxed, buffer); 4];
    } else if let Some(picker) = &mut app.picker {
        areas.panes = [picker::draw(picker, app.now, body, is_boxed, buffer); 4];
    } else {
        panes(app, body, &mut areas, buffer);
    }
    bars::header(app, header, buffer);
    if !is_footer_taken {
        hints::footer(app, &areas, footer, buffer);
    }
    areas
}

fn page(app: &mut App, area: Rect, is_boxed: bool, buffer: &mut Buffer) -> Rect {
    let Some(page) = &mut app.page else { return Rect::default() };
    let mut frame = Frame::new(is_boxed, true, [Span::raw(page.topic.title())]);
    let (inner, revision) = (frame.inner(area), page.revision(&app.views, app.current));
    let (format, mut reading) = (Format { width: inner.width.into(), ..Format::default() }, take(&mut page.reading));
    reading.lay_out(revision, format, inner.height.into(), |doc| page.write(doc, &app.views, app.current));
    page.reading = reading;
    page.reading.draw(inner, buffer);
    frame.note = below(&page.reading);
    frame.draw(area, buffer);
    page.needle.iter().for_each(|needle| pane::highlight(needle, inner, buffer));
    inner
}

fn below<K: PartialEq>(reading: &Reading<K>) -> Line<'static> {
    let more = reading.below().map(|lines| Line::styled(format!("↓ {lines} more"), MUTED));
    if reading.has_missed { Line::styled("no match", WARNING) } else { more.unwrap_or_default() }
}

fn panes(app: &mut App, mut body: Rect, areas: &mut Areas, buffer: &mut Buffer) {
    let (now, has_overlay) = (app.now, app.overlay.is_some());
    let Some(view) = app.views.get_mut(app.current) else { return };
    view.source.begin_frame();
    let time = layout::take_bottom(&mut body, u16::from(areas.screen.height >= 12 && !has_overlay));
    if !view.source.waiting.is_empty() && view.source.nodes > 0 {
        let warning = Line::styled(format!("! {}", one_line(&view.source.waiting, body.width.into())), WARNING);
        warning.render(bars::inset(layout::take_bottom(&mut body, 1)), buffer);
    }
    let mut plan = Plan::new(view, areas.screen, body);
    view.tree_height = plan.room_for_tree();
    view.refresh();
    // Taken out of the view while it is written from the rest.
    let mut reading = take(&mut view.details);

    let view = &app.views[app.current];
    let scene = Scene { view, moment: &view.moment(), clock: view.clock(now), scale: view.scale(now) };
    plan.place(view, details::measure_card(&scene, &plan, &mut reading));
    areas.panes = [Pane::Agents, Pane::Events, Pane::Details, Pane::Output].map(|pane| plan.inner(pane));
    areas.card = details::draw(&scene, &plan, &mut reading, has_overlay, buffer);
    let tops = (tree::draw(&scene, &plan, buffer), events::draw(&scene, &plan, buffer));
    areas.time = bars::time(&scene, time, buffer);
    areas.scale = scene.scale;

    let view = &mut app.views[app.current];
    (view.details, (view.outline.top, view.events_top)) = (reading, tops);
    output(view, &plan, buffer);
    if let Some(search) = &view.search {
        areas.panes.iter().for_each(|&area| pane::highlight(&search.needle, area, buffer));
    }
}

fn output(view: &mut View, plan: &Plan, buffer: &mut Buffer) {
    let (inner, reading, source) = (plan.inner(Pane::Output), &mut view.output, &view.source);
    if inner.is_empty() {
        return;
    }
    let is_at_end = reading.below().is_none();
    // Only the pane that has the focus can be scrolled, so the other needs no more than it shows.
    let kept = if view.focus == Pane::Output { OUTPUT_LINES } else { inner.height.into() };
    reading.top = if is_at_end { usize::MAX / 2 } else { reading.top };
    let format = Format { width: inner.width.into(), ..Format::default() };
    reading.lay_out((source.revision, kept), format, inner.height.into(), |doc| detail::output(doc, source, kept));
    reading.draw(inner, buffer);
    let note = below(reading);
    Frame { note, ..plan.frame(view, Pane::Output) }.draw(plan.outer(Pane::Output), buffer);
}
