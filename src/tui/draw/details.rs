//! The details pane, which for a hold is its card.

use ratatui::{buffer::Buffer, layout::Rect, text::Line};

use super::{Plan, Scene, below, hints, layout};
use crate::{
    event::Held,
    text::{duration, plural},
    tree::Row,
    tui::{
        areas::Card,
        detail::{Writer, stage_word},
        doc::{Format, Reading},
        theme,
        view::{DetailKey, Pane, Subject},
    },
};

fn held<'a>(scene: &Scene<'a>) -> Option<(Row, &'a Held)> {
    if let Subject::Hold(hold) = scene.view.subject() { scene.view.held(hold) } else { None }
}

fn lay_out(scene: &Scene, area: Rect, reading: &mut Reading<DetailKey>) {
    let (view, whole) = (scene.view, Format { width: area.width.into(), ..Format::default() });
    let glance = (view.focus != Pane::Details).then_some(area.height.into());
    let format = match held(scene) {
        Some(_) => Format { is_exact: true, ..whole },
        None => Format { is_unwrapped: view.is_unwrapped, is_exact: view.is_raw, glance, ..whole },
    };
    let writer = Writer::new(view, scene.moment, scene.clock);
    reading.lay_out(view.detail_key(scene.clock), format, area.height.into(), |doc| writer.write(doc));
}

/// If there is a card: how many of its lines must be read, and how many it has.
pub fn measure_card(scene: &Scene, plan: &Plan, reading: &mut Reading<DetailKey>) -> Option<(usize, usize)> {
    held(scene)?;
    lay_out(scene, plan.largest_details(), reading);
    Some((reading.doc.essential, reading.doc.lines.len()))
}

/// Returns the card, if one that can be decided was drawn.
pub fn draw(
    scene: &Scene,
    plan: &Plan,
    reading: &mut Reading<DetailKey>,
    has_overlay: bool,
    buffer: &mut Buffer,
) -> Option<Card> {
    let (view, held, mut area) = (scene.view, held(scene), plan.inner(Pane::Details));
    if area.is_empty() {
        return None;
    }
    let has_keys = held.is_some() && area.height > 1;
    let keys = layout::take_bottom(&mut area, has_keys.into());
    lay_out(scene, area, reading);
    reading.draw(area, buffer);

    let mut frame = plan.frame(view, Pane::Details);
    (frame.path, frame.note) = (Writer::new(view, scene.moment, scene.clock).title(), below(reading));
    let card = held.map(|(row, held)| {
        frame.make_card(stage_word(held));
        frame.note = unread(reading).unwrap_or_else(|| place_in_queue(scene, row));
        let card = Card { hold: held.hold, is_whole: reading.has_reached_essential() };
        if !has_overlay {
            let after_text = area.y + (reading.doc.lines.len() - reading.top + 1).min(area.height.into()) as u16;
            hints::choices(view, held, card.is_whole, Rect { y: after_text, ..keys }, buffer);
        }
        card
    });
    frame.draw(plan.outer(Pane::Details), buffer);
    card.filter(|_| view.cursor.is_none() && view.source.is_live())
}

/// A warning, if the card does not show all that it holds.
fn unread(reading: &Reading<DetailKey>) -> Option<Line<'static>> {
    let doc = &reading.doc;
    let lines = plural(doc.essential.min(doc.lines.len()).saturating_sub(reading.top + reading.height), "more line");
    let over = if doc.essential == usize::MAX { "over " } else { "" };
    (!reading.has_reached_essential()).then(|| theme::badge(format!("↓ {over}{lines}"), theme::FAILED).into())
}

/// `1 of 2 · waiting 2.1s`.
fn place_in_queue(scene: &Scene, held: Row) -> Line<'static> {
    let source = &scene.view.source;
    let place = source.tree.queue().position(|(row, _)| row == held).filter(|_| scene.view.cursor.is_none());
    let place = place.map(|at| format!("{} of {} · ", at + 1, source.lanes.at(None).held)).unwrap_or_default();
    format!("{place}waiting {}", duration(scene.clock.saturating_sub(source.tree.event(held).t))).into()
}
