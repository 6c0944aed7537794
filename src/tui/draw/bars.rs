//! The header and the time bar.

use std::{cmp::Reverse, ops::Range};

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::Style,
    text::{Line, Span},
    widgets::Widget,
};

use super::Scene;
use crate::{
    event::{Mode, Status},
    text::{count, dollars, duration, plural},
    tree::{Row, Totals},
    tui::{
        App,
        doc::{excerpt, spans},
        source::Source,
        theme::{self, ACCENT, FAILED, GOOD, HELD, KEY, MUTED, PLAIN, STRONG, WARNING, badge},
        view::View,
    },
};

/// A piece of a bar, and its rank: where room is short, the highest ranks go first.
pub type Part = (u8, Line<'static>);

pub fn part(rank: u8, text: impl Into<String>, style: Style) -> Option<Part> {
    Some((rank, Span::styled(text.into(), style).into()))
}

/// Draws as many parts as fit, some from the left and some from the right.
pub fn spread(mut sides: [Vec<Part>; 2], area: Rect, buffer: &mut Buffer) {
    let width =
        |sides: &[Vec<Part>; 2], gap: usize| sides.iter().flatten().map(|part| part.1.width() + gap).sum::<usize>();
    let gap = if width(&sides, 3) <= area.width.into() { 3 } else { 2 };
    while width(&sides, gap) > usize::from(area.width) + gap && sides.iter().flatten().count() > 1 {
        let ranks = (0..2).flat_map(|side| sides[side].iter().enumerate().map(move |(at, part)| (part.0, side, at)));
        let Some((_, side, at)) = ranks.max() else { break };
        sides[side].remove(at);
    }
    let [left, right] = sides.map(|parts| {
        let spaced = parts.into_iter().flat_map(|(_, line)| [Span::raw(" ".repeat(gap))].into_iter().chain(line.spans));
        spaced.skip(1).collect::<Line>()
    });
    right.right_aligned().render(area, buffer);
    left.render(area, buffer);
}

pub fn inset(area: Rect) -> Rect {
    Rect { x: area.x + 1, width: area.width.saturating_sub(2), ..area }
}

pub fn header(app: &App, area: Rect, buffer: &mut Buffer) {
    let mut sides = [vec![part(6, "bough", KEY)], Vec::new()];
    if let Some(view) = app.views.get(app.current).filter(|_| app.picker.is_none()) {
        let title = spans(excerpt(&view.source.title(), usize::from(area.width) / 4, STRONG)).collect();
        sides[0].extend([Some((4, title)), Some((0, state(view).into()))]);
        sides[0].extend(labels(&view.source, is_original(app, view)));
        let totals = view.moment().totals();
        sides[0].extend(counts(view, totals.errors));
        sides[1].extend(figures(view, totals, view.clock(app.now)));
    }
    let others = app.views.iter().enumerate().filter(|&(at, _)| at != app.current || app.picker.is_some());
    let held: u32 = others.filter(|it| it.1.source.is_live()).map(|it| it.1.source.lanes.at(None).held).sum();
    sides[0].push(part(1, format!("◆ {held} held elsewhere"), HELD).filter(|_| held > 0));
    spread(sides.map(|parts| parts.into_iter().flatten().collect()), inset(area), buffer);
}

fn state(view: &View) -> Span<'static> {
    let (source, tree) = (&view.source, &view.source.tree);
    match (view.cursor, source.progress) {
        _ if view.playback.is_some() => badge(format!("PLAY {}x", view.speed), ACCENT),
        (Some(row), _) => badge(format!("PAST #{}", tree.event(row).seq), WARNING),
        _ if source.failure.is_some() => badge("BROKEN", FAILED),
        (_, read) if source.is_loading() => {
            badge(format!("READING {}%", read.map_or(0, |read| read.done * 100 / read.total.max(1))), ACCENT)
        }
        _ if source.is_live() && tree.controls().paused => match source.in_flight {
            0 => badge("PAUSED", HELD),
            calls => badge(format!("PAUSING, {calls} in flight"), HELD),
        },
        _ if source.is_busy() => badge("LIVE", GOOD),
        _ if source.is_live() && (tree.runs().len() == 0 || source.is_attached()) => badge("WAITING", ACCENT),
        _ if !tree.is_over() && !source.is_live() => badge("FOLLOWING", GOOD),
        _ => {
            let status = source.status();
            badge(
                status.name().to_uppercase(),
                if status == Status::Cancelled { PLAIN } else { theme::status(status).1 },
            )
        }
    }
}

/// Whether the view that `-` switches to was made from this one.
fn is_original(app: &App, view: &View) -> bool {
    let partner = app.views.iter().rfind(|other| view.partner.as_deref() == Some(other.source.path()));
    let origin = partner.and_then(|partner| partner.source.tree.header()?.origin.as_ref());
    origin.zip(view.source.tree.header()).is_some_and(|(origin, own)| origin.id == own.id)
}

/// What kind of run this is, and what is wrong with its file.
fn labels(source: &Source, is_original: bool) -> [Option<Part>; 4] {
    let mode =
        source.tree.mode().filter(|mode| matches!(mode, Mode::Fork | Mode::Replay | Mode::Resume | Mode::Attach));
    let damaged = source.progress.map_or(0, |read| read.damaged);
    let loading = source.progress.filter(|_| source.is_loading());
    [
        if is_original {
            part(1, "original", ACCENT)
        } else {
            mode.and_then(|mode| part(3, format!("{mode:?}").to_lowercase(), ACCENT))
        },
        part(2, "scripted", PLAIN.italic()).filter(|_| source.is_scripted),
        part(1, plural(damaged, "damaged line"), WARNING).filter(|_| damaged > 0),
        loading.and_then(|read| part(8, format!("of {}B", count(read.total)), MUTED)),
    ]
}

fn counts(view: &View, errors: u32) -> [Option<Part>; 5] {
    let (tree, traffic) = (&view.source.tree, view.source.lanes.at(view.cursor));
    let is_current = view.cursor.is_some() || !tree.is_over();
    let held = if view.source.is_live() { view.source.lanes.at(None).held } else { traffic.held };
    let (findings, breakpoints) = (
        tree.findings().all().filter(|it| view.cursor.is_none_or(|row| it.rows[0] <= row)).count(),
        tree.controls().breakpoints.iter().filter(|it| !it.off).count(),
    );
    [
        part(1, format!("◆ {held} held"), HELD).filter(|_| held > 0),
        part(7, format!("● {} running", traffic.open), ACCENT).filter(|_| traffic.open > 0 && is_current),
        part(3, format!("✗ {}", plural(errors, "error")), FAILED).filter(|_| errors > 0),
        part(5, format!("! {}", plural(findings, "finding")), WARNING).filter(|_| findings > 0),
        part(7, plural(breakpoints, "breakpoint"), MUTED).filter(|_| breakpoints > 0 && view.source.is_live()),
    ]
}

fn figures(view: &View, totals: Totals, clock: u64) -> [Option<Part>; 4] {
    let (cost, start) = (totals.cost_text(), view.source.timeline.start());
    [
        part(8, duration(clock.saturating_sub(start)), PLAIN).filter(|_| start > 0),
        part(5, format!("{} tokens", totals.tokens_text()), PLAIN).filter(|_| totals.tokens().is_some()),
        part(2, cost.replace('?', "cost unknown"), PLAIN)
            .filter(|_| totals.known_cost() > 0.0 || (cost == "?" && !view.source.is_scripted)),
        part(3, format!("↺ {} saved", dollars(totals.saved())), GOOD).filter(|_| totals.saved() > 0.0),
    ]
}

/// Returns where the bar itself is, between its labels.
pub fn time(scene: &Scene, area: Rect, buffer: &mut Buffer) -> Rect {
    let (view, scale, timeline) = (scene.view, &scene.scale, &scene.view.source.timeline);
    if area.is_empty() || timeline.start() == 0 {
        return Rect::default();
    }
    let since = |time: u64| duration(time.saturating_sub(timeline.start()));
    let first = if scale.from > timeline.start() { format!(" {} ", since(scale.from)) } else { " 0s ".into() };
    let last = format!(" {:>6} ", since(scale.to));
    let bar = Rect {
        x: area.x + first.len() as u16,
        width: area.width.saturating_sub((first.len() + last.len()) as u16),
        ..area
    };
    let width = usize::from(bar.width);
    buffer.set_line(area.x, area.y, &Line::styled(format!("{first}{}{last}", "─".repeat(width)), MUTED), area.width);
    if width == 0 {
        return Rect::default();
    }
    let now = scale.cell(scene.clock, width);
    let mut mark = |cell: usize, text: &str, style: Style| {
        buffer.set_stringn(bar.x + cell as u16, bar.y, text, width - cell, Style::reset().patch(style));
    };
    mark(0, &"━".repeat(now), if view.cursor.is_some() { ACCENT } else { MUTED });
    let kinds: [(&[Row], _, _); 3] =
        [(&timeline.turns, "┬", PLAIN), (&timeline.holds, "◆", HELD), (&timeline.errors, "✗", FAILED)];
    for (rows, sign, style) in kinds {
        // One mark is found for each cell, so the cost does not follow the number of rows.
        let mut from = scale.from;
        while let Some(&row) = rows.get(rows.partition_point(|&row| timeline.time(row) < from))
            && timeline.time(row) <= scale.to
        {
            let cell = scale.cell(timeline.time(row), width);
            mark(cell, sign, style);
            from = scale.time(cell + 1, width).max(timeline.time(row).saturating_add(1));
            if cell + 1 == width {
                break;
            }
        }
    }
    let (mut gaps, mut labelled): (Vec<_>, Vec<Range<usize>>) = (scale.gap_cells(width).collect(), Vec::new());
    gaps.sort_by_key(|&(_, gap)| Reverse(gap));
    for (cell, gap) in gaps {
        let label = format!("≈{}", duration(gap));
        let from = cell.saturating_sub(label.len() / 2).min(width.saturating_sub(label.len()));
        if labelled.iter().all(|taken| taken.end <= from || from + label.len() <= taken.start) {
            mark(from, &label, WARNING);
            labelled.push(from..from + label.len());
        }
    }
    mark(now, "█", ACCENT);
    bar
}
