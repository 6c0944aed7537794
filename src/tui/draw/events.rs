//! Every agent's events in the order they happened, with a lane for each agent at work.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::Style,
    text::{Line, Span},
};

use super::{Plan, Scene, pane};
use crate::{
    event::{Event, Held, Kind, RequestId, Response, Status, Verdict},
    text::{count, duration, one_line},
    tree::Row,
    tui::{
        detail::release,
        doc::{cells, clipped, pad, spans},
        source::{name, tool, unmarked},
        theme::{self, ACCENT, ASIDE, FAILED, GOOD, HELD, LANES, MUTED, PLAIN, WARNING},
        view::{Pane, is_open},
    },
};

/// What one row says.
struct Entry {
    glyph: &'static str,
    verb: &'static str,
    style: Style,
    /// A tool's name, before the text.
    lead: String,
    text: String,
    text_style: Style,
}

impl Entry {
    fn new(glyph: &'static str, verb: &'static str, style: Style, text: impl ToString) -> Self {
        Self { glyph, verb, style, lead: String::new(), text: text.to_string(), text_style: PLAIN }
    }

    /// For text in our own words.
    fn aside(self) -> Self {
        Self { text_style: theme::own(MUTED), ..self }
    }
}

/// Below this width, rows have no time, and a verb only where the glyph is not enough.
const ROOMY: usize = 70;
const VERB: usize = 9;

/// As wide as the rows in sight need.
struct Columns {
    width: usize,
    digits: usize,
    lanes: u8,
    names: usize,
}

impl Columns {
    fn new(scene: &Scene, rows: &[Row], width: usize) -> Self {
        let source = &scene.view.source;
        let digits = source.tree.entries().last().map_or(1, |entry| entry.event.seq.max(1).ilog10() as usize + 1);
        let lanes = rows.iter().map(|&row| source.lanes.at(Some(row)).width()).max().unwrap_or(1);
        let names = rows.iter().map(|&row| cells(&agent(scene, row))).max().unwrap_or(0).max(10).min(width / 5);
        Self { width, digits, lanes, names }
    }
}

fn agent(scene: &Scene, row: Row) -> String {
    let tree = &scene.view.source.tree;
    let Some(run) = tree.event(row).run.and_then(|run| tree.run(run)) else { return String::new() };
    // Of `kind: purpose`, only the purpose tells siblings apart.
    let purpose = run.display.as_ref().and_then(|display| display.strip_prefix(&*run.agent)?.strip_prefix(": "));
    purpose.map_or_else(|| name(run), |purpose| one_line(purpose, 80))
}

/// The lanes, the agent and what happened.
fn words(scene: &Scene, row: Row, columns: &Columns, room: usize) -> Line<'static> {
    let entry = entry(scene, row, room.saturating_sub(2 * usize::from(columns.lanes) + columns.names + 1 + VERB));
    let mut line = Line::from(lanes(scene, row, &entry, columns.lanes));
    let lane = usize::from(scene.view.source.lanes.at(Some(row)).lane);
    line.extend(pane::cell(&agent(scene, row), columns.names, if lane == 0 { PLAIN } else { LANES[lane] }));
    line.push_span(" ");
    let verb = match entry.verb {
        verb if columns.width >= ROOMY => pad(verb, VERB),
        "call" | "result" | "says" | "start" | "done" => String::new(),
        verb => format!("{verb} "),
    };
    line.push_span(Span::styled(verb, entry.style));
    line.extend((!entry.lead.is_empty()).then(|| Span::styled(entry.lead + " ", theme::VERBATIM.bold())));
    line.extend(spans(clipped(&entry.text, room.saturating_sub(line.width()), entry.text_style)));
    line
}

/// Returns the index of the first event shown.
pub fn draw(scene: &Scene, plan: &Plan, buffer: &mut Buffer) -> usize {
    let (view, area) = (scene.view, plan.inner(Pane::Events));
    if area.is_empty() {
        return view.events_top;
    }
    let (rows, tree, height) = (&view.story.rows, &view.source.tree, usize::from(area.height));
    let marked = view.event_position();
    // During playback the latest event is at the bottom, as it was live.
    let count = if view.playback.is_some() { rows.len().min(marked + 1) } else { rows.len() };
    let is_far = !(view.events_top.saturating_sub(1)..=view.events_top + height).contains(&marked);
    let top = if is_far { marked.saturating_sub(height / 3) } else { view.events_top };
    let top = pane::scrolled(top, Some(marked), count, height);
    let shown = &rows[top..count.min(top + height)];
    let columns = Columns::new(scene, shown, area.width.into());
    for ((at, &row), y) in (top..).zip(shown).zip(area.y..) {
        let mut line = Line::from(if at == marked { "›" } else { " " });
        line.extend(place(scene, row, at.checked_sub(1).map(|before| rows[before]), &columns));
        line.extend(words(scene, row, &columns, columns.width.saturating_sub(line.width())));
        buffer.set_line(area.x, y, &line, area.width);

        let whole = Rect { y, height: 1, ..area };
        if at == marked {
            buffer.set_style(whole, pane::selection(view.focus == Pane::Events));
        } else if !scene.moment.has(row) || tree.event(row).replayed {
            buffer.set_style(whole, MUTED.not_bold());
        }
    }
    let mut frame = plan.frame(view, Pane::Events);
    frame.path = view.story.filter.as_ref().map(|filter| one_line(&filter.to_string(), 200)).unwrap_or_default();
    frame.note = Line::styled(note(scene, marked), MUTED);
    frame.draw(plan.outer(Pane::Events), buffer);
    top
}

fn note(scene: &Scene, marked: usize) -> String {
    let (view, tree) = (scene.view, &scene.view.source.tree);
    let (story, listed) = (&view.story, view.story.rows.len());
    let new = listed - story.rows.partition_point(|&row| (row as usize) < view.seen);
    let matches = view.search.as_ref().map(|search| match (search.matches.progress(tree), search.matches.rows.len()) {
        (Some(percent), found) => format!("{found} found, searching {percent}%"),
        (None, 0) => "no match".into(),
        (None, found) => format!("{found} found"),
    });
    let parts = [
        story.progress(tree).filter(|_| story.filter.is_some()).map(|percent| format!("filtering {percent}%")),
        story.filter.as_ref().map(|_| format!("{} hidden", story.hidden)),
        matches,
        Some(format!("{} of {listed}", (marked + 1).min(listed))),
        (view.cursor.is_some() && new > 0).then(|| format!("{new} new")),
        (view.cursor.is_none() && marked + 1 >= listed && !tree.is_over()).then(|| "following".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// The event's number and time. After a long silence, the time is its length.
fn place(scene: &Scene, row: Row, before: Option<Row>, columns: &Columns) -> Vec<Span<'static>> {
    let (source, event) = (&scene.view.source, scene.view.source.tree.event(row));
    let mut spans = vec![Span::styled(format!("{:>1$}", event.seq, columns.digits), MUTED)];
    if columns.width >= ROOMY && source.timeline.start() > 0 {
        let since_start = source.timeline.time(row) - source.timeline.start();
        spans.push(
            match before.filter(|_| scene.view.story.filter.is_none()).and_then(|it| source.timeline.gap(it, row)) {
                Some(gap) => Span::styled(format!("{:>8}", format!("+{}", duration(gap))), WARNING),
                None => Span::styled(format!("{:>8}", duration(since_start)), MUTED),
            },
        );
    }
    spans.push(match source.has_replayed {
        true if event.replayed => Span::styled(" ↺ ", MUTED),
        true => Span::raw("   "),
        false => Span::raw(" "),
    });
    spans
}

/// A run branches off its parent's lane when it starts, and joins it again when it ends.
fn lanes(scene: &Scene, row: Row, entry: &Entry, count: u8) -> Vec<Span<'static>> {
    let (source, event) = (&scene.view.source, scene.view.source.tree.event(row));
    let traffic = source.lanes.at(Some(row));
    let (own, parent) = (traffic.lane, traffic.parent);
    let corner = match (&event.kind, own > parent) {
        _ if own == parent => None,
        (Kind::Start(_), is_right) => Some(if is_right { "╮" } else { "╭" }),
        (Kind::End(_), is_right) => Some(if is_right { "╯" } else { "╰" }),
        _ => None,
    };
    let (bridge, colour) = (own.min(parent)..own.max(parent), LANES[usize::from(own)]);
    let lane = |lane: u8| {
        let is_bridged = corner.is_some() && bridge.contains(&lane);
        let sign = match corner {
            Some(corner) if lane == own => Span::styled(corner, colour),
            None if lane == own => Span::styled(entry.glyph, entry.style),
            Some(_) if lane == parent => Span::styled(if own > parent { "├" } else { "┤" }, LANES[usize::from(lane)]),
            _ if traffic.uses(lane) => Span::styled(if is_bridged { "┼" } else { "│" }, LANES[usize::from(lane)]),
            _ => Span::styled(if is_bridged { "─" } else { " " }, colour),
        };
        [sign, Span::styled(if is_bridged { "─" } else { " " }, colour)]
    };
    (0..count).flat_map(lane).collect()
}

fn entry(scene: &Scene, row: Row, room: usize) -> Entry {
    let (source, event) = (&scene.view.source, scene.view.source.tree.event(row));
    let text = || source.preview(row);
    let entry = match &event.kind {
        Kind::Start(start) if start.link.is_some_and(|link| link.handoff) => Entry::new("↪", "handoff", ACCENT, text()),
        Kind::Start(_) => Entry::new("●", "start", ACCENT, text()),
        Kind::Message(_) => Entry::new("»", "told", ACCENT, text()),
        Kind::Override(it) => {
            Entry::new("✎", "forked", ACCENT, it.model.as_ref().map_or(text(), |m| one_line(m, 80).into()))
        }
        Kind::Request(request) => streaming(scene, request.request, room),
        Kind::Response(response) => reply(scene, row, response),
        Kind::Call(call) => Entry::new("→", if call.again.is_some() { "again" } else { "call" }, PLAIN, text()),
        Kind::Exec(_) => Entry::new("→", "runs", MUTED, text()),
        Kind::Held(held) => hold(scene, held, &text()),
        Kind::Decided(decided) => match release(decided) {
            Some(command) => Entry::new("▸", command, MUTED, text()),
            None => verdict(decided.verdict, &text()),
        },
        Kind::Outcome(outcome) if outcome.status == Status::Done => Entry::new("←", "result", PLAIN, text()),
        Kind::Outcome(outcome) => ending(outcome.status, &text()),
        Kind::End(end) => ending(end.status, &text()),
        Kind::Finished(finished) => Entry { verb: "finished", ..ending(finished.status, &text()) },
        Kind::Note(note) if note.error => Entry::new("✗", "error", FAILED, text()),
        Kind::Note(note) if note.warning => Entry::new("!", "warning", WARNING, text()),
        Kind::Rejected(rejected) => Entry::new("!", "refused", WARNING, one_line(&rejected.reason, room)),
        _ => Entry { text_style: MUTED, ..Entry::new("·", "note", MUTED, text()) },
    };
    let has_finding = source.tree.findings().at(row).next().is_some() && entry.style != FAILED;
    let entry = if has_finding { Entry { glyph: "!", style: WARNING, ..entry } } else { entry };
    Entry { lead: lead(scene, event), ..entry }
}

fn lead(scene: &Scene, event: &Event) -> String {
    let call = event.call.filter(|_| !matches!(event.kind, Kind::Start(_) | Kind::End(_)));
    call.and_then(|call| scene.view.source.tree.call(call)).map(tool).unwrap_or_default()
}

fn ending(status: Status, text: &str) -> Entry {
    let (glyph, style) = theme::status(status);
    match status {
        Status::HandedOff => Entry::new(glyph, "handed", style, text),
        Status::Cancelled => Entry::new(glyph, "cancel", style, text),
        _ if status.name().len() <= 8 && !status.name().contains('_') => Entry::new(glyph, status.name(), style, text),
        _ => Entry::new(
            glyph,
            if status.is_error() { "failed" } else { "ended" },
            style,
            format!("{}: {text}", status.words()),
        ),
    }
}

fn hold(scene: &Scene, held: &Held, text: &str) -> Entry {
    match (held.soft, is_open(&scene.view.source.tree, held.hold)) {
        (true, true) => Entry::new("◆", "PAUSED", HELD, text),
        (true, false) => Entry::new("◆", "paused", MUTED, text),
        (false, true) => Entry::new("◆", "HELD", HELD, text),
        (false, false) => Entry::new("◆", "held", theme::LITERAL, text),
    }
}

fn verdict(verdict: Verdict, text: &str) -> Entry {
    match verdict {
        Verdict::Approved => Entry::new("✓", "approved", GOOD, text),
        Verdict::Edited => Entry::new("✎", "edited", GOOD, text),
        Verdict::Answered => Entry::new("✎", "answered", GOOD, text),
        Verdict::Raised => Entry::new("↑", "raised", GOOD, text),
        Verdict::Denied => Entry::new("⊘", "denied", FAILED, text),
        Verdict::Expired => Entry::new("○", "expired", MUTED, text),
    }
}

/// The latest words of a reply that is still arriving.
fn streaming(scene: &Scene, request: RequestId, room: usize) -> Entry {
    let said = scene.view.source.said(request, scene.moment);
    let end = |text: &str| {
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(8 * room))..];
        pane::tail(&unmarked(&one_line(end, usize::MAX)), room)
    };
    match (said.text.is_empty(), said.reasoning.is_empty()) {
        (false, _) => Entry::new("●", "says", ACCENT, end(&said.text)),
        (true, false) => Entry { text_style: ASIDE, ..Entry::new("●", "thinks", ACCENT, end(&said.reasoning)) },
        (true, true) => Entry::new("●", "model", ACCENT, "…").aside(),
    }
}

fn reply(scene: &Scene, row: Row, response: &Response) -> Entry {
    let (source, tree) = (&scene.view.source, &scene.view.source.tree);
    if let Some(error) = &response.error {
        return Entry::new(
            "✗",
            if response.retry_ms.is_some() { "retry" } else { "error" },
            FAILED,
            one_line(error, 240),
        );
    }
    // An answer is shown once, where its run ends.
    let own = tree.event(row).run.and_then(|run| tree.run(run)).map_or(&[][..], |run| &run.rows);
    let next = own
        .get(own.partition_point(|&own| own <= row))
        .filter(|next| scene.view.story.rows.binary_search(next).is_ok());
    let text = source.preview(row);
    if !text.is_empty()
        && !next.is_some_and(|&end| matches!(tree.event(end).kind, Kind::End(_)) && source.preview(end) == text)
    {
        return Entry::new("·", "says", PLAIN, text);
    }
    if text.is_empty() && !source.body(row).reasoning.is_empty() {
        let thought = unmarked(&one_line(&source.body(row).reasoning, 240));
        return Entry { text_style: ASIDE, ..Entry::new("·", "thinks", MUTED, thought) };
    }
    let asked = tree.exchange(response.request).map(|exchange| tree.event(exchange.request).t).filter(|&t| t > 0);
    let took = asked.map(|asked| duration(tree.event(row).t.saturating_sub(asked)));
    let usage = response.usage.map(|usage| format!("{} in, {} out", count(usage.input), count(usage.output)));
    Entry::new("·", "model", MUTED, [took, usage].into_iter().flatten().collect::<Vec<_>>().join(" · ")).aside()
}
