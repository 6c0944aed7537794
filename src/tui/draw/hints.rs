//! The keys that apply now: in the footer, and on a card.

use ratatui::{buffer::Buffer, layout::Rect, text::Span};

use super::bars::{Part, inset, part, spread};
use crate::{
    event::Held,
    tui::{
        App,
        areas::Areas,
        detail,
        form::Shape,
        keys::Action,
        overlay::Overlay,
        page::Topic,
        theme::{KEY, MUTED},
        view::{Pane, Scope, View},
    },
};

fn hint(rank: u8, key: &str, label: &str) -> Part {
    (rank, vec![Span::styled(key.to_owned(), KEY), Span::raw(format!(" {label}"))].into())
}

/// Hints in the order given, of which the last go first.
fn hints(actions: impl IntoIterator<Item = (Action, &'static str)>) -> Vec<Part> {
    let key = |action: Action| if action == Action::Earlier { "[ ]" } else { action.key() };
    (2..).zip(actions).map(|(rank, (action, label))| hint(rank, key(action), label)).collect()
}

pub fn choices(view: &View, held: &Held, is_whole: bool, area: Rect, buffer: &mut Buffer) {
    let body = view.held(held.hold).map(|(row, _)| view.source.body(row)).unwrap_or_default();
    let mut choices = detail::choices(held, &body, view.drafts.contains_key(&held.hold));
    if let Some(approve) = choices.iter_mut().find(|choice| choice.0 == Action::Approve && !is_whole) {
        *approve = if view.is_zoomed { (Action::Last, "go to the end") } else { (Action::Approve, "read it all") };
    }
    let parts = match view.cursor {
        Some(_) => part(0, "This is the past, where nothing is decided.", MUTED).into_iter().collect(),
        None if view.source.is_live() => hints(choices),
        None => part(0, "Undecided in this recording.", MUTED).into_iter().collect(),
    };
    spread([parts, Vec::new()], area, buffer);
}

pub fn footer(app: &App, areas: &Areas, area: Rect, buffer: &mut Buffer) {
    use Action::*;
    let (area, view) = (inset(area), app.views.get(app.current));
    let general = || vec![hint(0, Help.key(), "help"), hint(1, Quit.key(), "quit")];
    let sides = match (&app.overlay, &app.page, view) {
        (Some(Overlay::Form(form, _)), ..) => {
            let mut parts = vec![hint(0, "Enter", form.verb), hint(1, "Esc", "cancel")];
            parts.extend((form.fields.len() > 1).then(|| hint(2, "Tab", "next")));
            parts.extend([hint(4, "Ctrl-j", "new line"), hint(3, "Ctrl-o", "editor")]);
            parts.extend((form.shape == Shape::Arguments).then(|| hint(5, "Ctrl-t", "as JSON")));
            [parts, Vec::new()]
        }
        (Some(Overlay::Menu(_)), ..) => [vec![hint(0, "Esc", "no, go back")], Vec::new()],
        (_, Some(page), _) => {
            let own: &[_] = match page.topic {
                Topic::Breakpoints => &[(Open, "on or off"), (Cancel, "delete"), (Break, "add")],
                Topic::Findings | Topic::Compare(_) => &[(Open, "go to the event")],
                Topic::Help | Topic::Chart => &[],
            };
            [hints([&[(Back, "back")], own, &[(Search, "search"), (Pager, "pager")]].concat()), Vec::new()]
        }
        (.., Some(view)) if app.picker.is_none() => [hints(view_hints(view, areas)), general()],
        _ => [hints([(Open, "open"), (Search, "search")]), general()],
    };
    spread(sides, area, buffer);
}

/// The keys that apply now, most useful first.
fn view_hints(view: &View, areas: &Areas) -> Vec<(Action, &'static str)> {
    use Action::*;
    let (source, is_live, is_busy) = (&view.source, view.source.is_live(), view.source.is_busy());
    let (held, is_paused) = (source.lanes.at(None).held, is_live && source.tree.controls().paused);
    let can_fork = source.can_fork();
    let has_partner = view.partner.is_some() || source.tree.header().is_some_and(|header| header.origin.is_some());
    let is_narrowed = view.story.scope != Scope::All || view.story.filter.is_some();
    let in_details = view.focus == Pane::Details;
    let candidates = [
        (NextHeld, "next held", is_live && held > u32::from(areas.card.is_some())),
        (Back, "back", view.is_zoomed || is_narrowed),
        (Follow, "now", view.cursor.is_some() && view.playback.is_none()),
        (NextMatch, "next match", view.search.is_some()),
        (Copy, "copy", view.focus == Pane::Output),
        (Input, "stdin", source.is_attached()),
        (Output, "output", view.shows_output() && view.focus != Pane::Output),
        (
            Message,
            if source.tree.runs().len() == 0 { "prompt" } else { "follow up" },
            is_live && !is_busy && !source.is_attached(),
        ),
        (Continue, "continue", is_paused),
        (StepInto, "step", is_paused),
        (StepOver, "over", is_paused),
        (StepOut, "out", is_paused),
        (Pause, "pause", (is_busy && !is_paused) || view.playback.is_some()),
        (Faster, "faster", view.playback.is_some()),
        (Slower, "slower", view.playback.is_some()),
        (Compare, "compare", has_partner),
        (Switch, "switch", has_partner),
        (Open, "details", !view.is_zoomed),
        (Raw, if view.is_raw { "formatted" } else { "raw" }, in_details || view.is_raw),
        (Again, "run again", can_fork && view.call().is_some_and(|call| call.result.is_some())),
        (Fork, "fork", can_fork && !is_busy && source.nodes > 0),
        (Pause, "play", !is_live && view.playback.is_none()),
        (Findings, "findings", source.tree.findings().all().len() > 0),
        (Break, "break", is_busy),
        (NextPane, "pane", true),
        (Earlier, "time", !in_details),
        (Search, "search", true),
        (Filter, "filter", !in_details),
        (Subtree, "only this", !in_details && !is_narrowed),
        (Sort, "sort", view.focus == Pane::Agents),
        (Copy, "copy", view.focus != Pane::Output),
        (Pager, "pager", true),
    ];
    candidates.into_iter().filter(|candidate| candidate.2).map(|(action, label, _)| (action, label)).collect()
}
