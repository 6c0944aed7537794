//! Draws one frame. It costs what is on screen, however large the tree.

mod bars;
mod events;
mod layout;
mod overlay;
mod pane;
mod picker;
mod tree;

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
    app::Card,
    detail::{self, Writer},
    doc::{Format, Reading},
    page::Topic,
    source::Scale,
    theme::{self, MUTED},
    view::{Pane, Setting, Subject, View},
};
use crate::{event::Micros, text::duration, tree::Moment};

/// Below this, there is only a notice.
const SMALLEST: (u16, u16) = (24, 6);
/// How many of its last lines each output keeps on screen.
const OUTPUT_LINES: usize = 2000;

/// Where the parts of a frame are, for the keys and the mouse.
#[derive(Clone, Default)]
pub struct Areas {
    pub screen: Rect,
    /// Inside each pane's frame. A page or the picker stands in for all four.
    panes: [Rect; 4],
    pub time: Rect,
    pub scale: Scale,
    pub card: Option<Card>,
}

impl Areas {
    pub fn of(&self, pane: Pane) -> Rect {
        self.panes[pane as usize]
    }
}

/// What the panes of one frame share.
struct Scene<'a> {
    view: &'a View,
    moment: &'a Moment<'a>,
    clock: Micros,
    scale: Scale,
}

pub fn frame(app: &mut App, buffer: &mut Buffer) -> Areas {
    let screen = buffer.area;
    let mut areas = Areas { screen, ..Areas::default() };
    if screen.width < SMALLEST.0 || screen.height < SMALLEST.1 {
        Paragraph::new("bough needs more room").wrap(Wrap { trim: true }).render(screen, buffer);
        return areas;
    }
    let mut body = screen;
    let (header, footer) = (layout::take_top(&mut body, 1), layout::take_bottom(&mut body, 1));
    let is_boxed = screen.width >= layout::SIDE_BY_SIDE;
    let has_typed_line = overlay::draw(app, &mut body, footer, is_boxed, buffer);
    if app.page.is_some() {
        areas.panes = [page(app, body, is_boxed, buffer); 4];
        bars::header(app, None, header, buffer);
    } else if let Some(picker) = &mut app.picker {
        areas.panes = [picker::draw(picker, app.now, body, is_boxed, buffer); 4];
        bars::header(app, None, header, buffer);
    } else {
        panes(app, header, body, &mut areas, buffer);
    }
    if !has_typed_line {
        bars::footer(app, &areas, footer, buffer);
    }
    areas
}

fn page(app: &mut App, area: Rect, is_boxed: bool, buffer: &mut Buffer) -> Rect {
    let Some(page) = &mut app.page else { return Rect::default() };
    let mut frame = Frame::new(is_boxed, true, [Span::raw(page.topic.title())]);
    let (inner, topic) = (frame.inner(area), page.topic);
    // A profile or comparison of a file that is still loading would be worked out over and over.
    let settled = app.views.iter().filter(|view| topic != Topic::Help && !view.source.is_loading());
    let revision = settled.map(|view| view.source.tree.entries().len() + 1).sum();
    let format = Format { width: inner.width.into(), ..Format::default() };
    page.reading.lay_out(revision, format, inner.height.into(), |doc| topic.write(doc, &app.views, app.current));
    page.reading.draw(inner, buffer);
    frame.note = below(&page.reading);
    frame.draw(area, buffer);
    page.needle.iter().for_each(|needle| pane::highlight(needle, inner, buffer));
    inner
}

fn below<K: PartialEq>(reading: &Reading<K>) -> Line<'static> {
    reading.below().map(|lines| Line::styled(format!("↓ {lines} more"), MUTED)).unwrap_or_default()
}

fn panes(app: &mut App, header: Rect, mut body: Rect, areas: &mut Areas, buffer: &mut Buffer) {
    let (now, has_overlay) = (app.now, app.overlay.is_some());
    let Some(view) = app.views.get_mut(app.current) else { return };
    view.source.begin_frame();
    let time = layout::take_bottom(&mut body, u16::from(areas.screen.height >= 12 && !has_overlay));
    let mut plan = Plan::new(view, areas.screen, body);

    // The outline and the details are taken out of the view while they are worked out from the rest of it.
    let (mut outline, mut details) = (std::mem::take(&mut view.outline), std::mem::take(&mut view.details));
    let is_crowded = view.source.nodes > plan.room_for_tree();
    let selected = view.item();
    outline.refresh(&Setting { moment: &view.moment(), cursor: view.cursor, story: &view.story, is_crowded, selected });
    view.outline = outline;

    let view = &app.views[app.current];
    let (moment, clock, subject) = (view.moment(), view.clock(now), view.subject());
    let scene = Scene { view, moment: &moment, clock, scale: view.scale(now) };
    let writer = Writer::new(view, &moment, clock);
    let held = if let Subject::Hold(hold) = subject { view.held(hold) } else { None };
    let mut lay_out = |width: u16, height: u16, glance| {
        let format =
            Format { width: width.into(), limit: 0, is_unwrapped: view.is_unwrapped, is_exact: view.is_raw, glance };
        let format = if held.is_some() {
            Format { is_unwrapped: false, is_exact: true, glance: None, ..format }
        } else {
            format
        };
        details.lay_out(view.detail_key(subject, clock), format, height.into(), |doc| writer.write(doc));
        (details.doc.essential, details.doc.lines.len())
    };
    let card = held.map(|_| lay_out(plan.details_width(), body.height, None));
    plan.place(view, card);
    areas.panes = [Pane::Agents, Pane::Events, Pane::Details, Pane::Output].map(|pane| plan.inner(pane));
    let mut inner = areas.of(Pane::Details);
    let has_choices = held.is_some() && inner.height > 1;
    let choices = layout::take_bottom(&mut inner, has_choices.into());
    let glance = (view.focus != Pane::Details).then_some(inner.height.into());
    if !inner.is_empty() {
        lay_out(inner.width, inner.height, glance);
        details.draw(inner, buffer);
    }

    let mut frame = plan.frame(view, Pane::Details);
    if let Some((row, held)) = held.filter(|_| !inner.is_empty()) {
        let is_whole = details.has_reached_essential();
        let can_decide = view.cursor.is_none() && view.source.is_live();
        areas.card = can_decide.then_some(Card { hold: held.hold, is_whole });
        frame.make_card(detail::stage_word(held));
        frame.note = card_note(&scene, held.hold, view.source.tree.event(row).t, &details);
        bars::choices(view, held, can_decide && !has_overlay, choices, buffer);
    } else {
        frame.note = below(&details);
    }
    frame.path = writer.title();
    frame.draw(plan.outer(Pane::Details), buffer);

    let tree_top = tree::draw(&scene, &plan, buffer);
    let events_top = events::draw(&scene, &plan, buffer);
    areas.time = bars::time(&scene, time, buffer);
    bars::header(app, Some(&scene), header, buffer);
    areas.scale = scene.scale;

    let view = &mut app.views[app.current];
    (view.details, view.outline.top, view.events_top) = (details, tree_top, events_top);
    output(view, &plan, buffer);
    if let Some(search) = &view.search {
        areas.panes.iter().for_each(|&area| pane::highlight(&search.needle, area, buffer));
    }
}

/// `1 of 2 · waiting 2.1s`, after a warning if the card does not show all that it holds.
fn card_note<K: PartialEq>(scene: &Scene, hold: u32, since: Micros, details: &Reading<K>) -> Line<'static> {
    let queue = || scene.view.source.tree.queue();
    let place = queue().position(|(_, held)| held.hold == hold).filter(|_| scene.view.cursor.is_none());
    let place =
        place.map(|at| format!("{} of {} · ", at + 1, scene.view.source.lanes.at(None).held)).unwrap_or_default();
    let mut note = Line::from(format!("{place}{}", duration(scene.clock.saturating_sub(since))));
    if !details.has_reached_essential() {
        let hidden = details.doc.essential.min(details.doc.lines.len()).saturating_sub(details.top + details.height);
        let more = if details.doc.essential == usize::MAX { "+" } else { "" };
        note = theme::badge(format!("↓ {hidden}{more} more to read"), theme::FAILED).into();
    }
    note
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
