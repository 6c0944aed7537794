//! The tree of agents and calls, which doubles as a timing chart.

use ratatui::{
    buffer::Buffer,
    style::Style,
    text::{Line, Span},
    widgets::StatefulWidget,
};
use tui_tree_widget::{Tree as TreeWidget, TreeItem, TreeState};

use super::{Plan, Scene, pane};
use crate::{
    event::{CallId, Micros, Status},
    text::{clip, duration, plural},
    tree::{CallNode, Node, RunNode},
    tui::{
        detail::tally,
        doc::{cells, clipped, named, pad, spans},
        source::{name, tool},
        theme::{self, ACCENT, FAILED, HELD, MUTED, PLAIN, STRONG},
        view::{Branch, Group, Item, Pane, Scope, Sort},
    },
};

/// The width of each column, or 0 where there is no room or nothing to show.
struct Columns {
    label: usize,
    time: usize,
    tokens: usize,
    own: usize,
    cost: usize,
    bar: usize,
}

impl Columns {
    fn new(scene: &Scene, width: usize) -> Self {
        let totals = scene.view.source.tree.totals();
        let (has_tokens, has_cost) = (totals.tokens().is_some(), totals.known_cost() > 0.0);
        let has_times = scene.view.source.timeline.start() > 0;
        let from = |least: usize, is_known: bool, cells| if width >= least && is_known { cells } else { 0 };
        let (time, tokens) = (from(30, has_times, 7), from(if has_cost { 70 } else { 52 }, has_tokens, 7));
        let (own, cost) = (from(96, has_cost, 9), from(52, has_cost, 9));
        let bar = from(44, has_times, (width / 5).min(48));
        Self { label: width - time - tokens - own - cost - bar, time, tokens, own, cost, bar }
    }

    fn figures(&self, texts: [&str; 4]) -> [String; 4] {
        let widths = [self.time, self.tokens, self.own, self.cost];
        std::array::from_fn(|at| if widths[at] == 0 { String::new() } else { format!("{:>1$}", texts[at], widths[at]) })
    }
}

/// What one row says.
#[derive(Default)]
struct Entry {
    glyph: (&'static str, Style),
    /// The name, and whatever else must be seen before the summary.
    name: Vec<Span<'static>>,
    summary: String,
    /// The summary is in our words, not the agents'.
    is_tally: bool,
    /// Set off at the right of the summary.
    remark: Option<Span<'static>>,
    /// Tokens, own cost and subtree cost.
    figures: [String; 3],
    /// Each change of status, with its time.
    changes: Vec<(Micros, Status)>,
    is_replayed: bool,
}

/// Returns the index of the first row shown.
pub fn draw(scene: &Scene, plan: &Plan, buffer: &mut Buffer) -> usize {
    let (view, area) = (scene.view, plan.inner(Pane::Agents));
    let (outline, height) = (&view.outline, usize::from(area.height));
    if area.is_empty() {
        return outline.top;
    }
    let selected = view.item().and_then(|item| outline.position(item));
    let top = pane::scrolled(outline.top, selected, outline.branches.len(), height);
    let columns = Columns::new(scene, usize::from(area.width) - 1);
    let shown = &outline.branches[top..outline.branches.len().min(top + height)];
    // Indentation starts from the shallowest row in sight, once the tree is too deep to show whole.
    let depths = || shown.iter().map(|branch| branch.depth as usize);
    let deepest = depths().max().unwrap_or(0);
    let base = deepest.saturating_sub(columns.label / 5).min(depths().min().unwrap_or(0));
    let items: Vec<_> =
        (top..).zip(shown).map(|(at, branch)| TreeItem::new_leaf(at, row(scene, branch, base, &columns))).collect();

    // The widget flattens all that it is given, so it is given only what is in sight.
    let mut state = TreeState::default();
    state.select(vec![selected.unwrap_or(usize::MAX)]);
    if let Ok(widget) = TreeWidget::new(&items) {
        let style = pane::selection(view.focus == Pane::Agents && view.has_picked());
        widget
            .node_no_children_symbol("")
            .highlight_symbol("›")
            .highlight_style(style)
            .render(area, buffer, &mut state);
    }
    let mut frame = plan.frame(view, Pane::Agents);
    frame.path = narrowing(scene, outline.branches.len() - top - shown.len());
    let headings = columns.figures(["time", "tokens", "own", "cost"]).concat();
    if cells(&frame.path) + 20 <= columns.label && columns.bar > 0 {
        (frame.note, frame.note_indent) = (Line::styled(headings.trim_start().to_owned(), MUTED), columns.bar - 1);
    }
    frame.draw(plan.outer(Pane::Agents), buffer);
    top
}

fn narrowing(scene: &Scene, below: usize) -> String {
    let (view, tree) = (scene.view, &scene.view.source.tree);
    let agent = |run| tree.run(run).map(name).unwrap_or_default();
    let turns = &view.source.timeline.turns;
    let scope = match view.story.scope {
        Scope::All => None,
        Scope::Subtree(run) => Some(format!("only {}", agent(run))),
        Scope::Saw(run) => Some(format!("as {} saw it", agent(run))),
        Scope::Turn(from, _) => Some(format!("turn {} of {}", turns.partition_point(|&row| row <= from), turns.len())),
    };
    let sort = (view.outline.sort != Sort::Start).then(|| format!("by {}", Sort::ALL[view.outline.sort as usize].1));
    [scope, sort, (below > 0).then(|| format!("↓ {below}"))].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn row(scene: &Scene, branch: &Branch, base: usize, columns: &Columns) -> Line<'static> {
    let tree = &scene.view.source.tree;
    let entry = match branch.item {
        Item::Node(Node::Run(run)) => tree.run(run).map(|run| of_run(scene, run, branch.is_open == Some(false))),
        Item::Node(Node::Call(call)) => tree.call(call).map(|call| of_call(scene, call)),
        Item::Calls(first) => scene.view.outline.groups.get(&first).map(|group| of_calls(scene, group)),
    };
    let Entry { glyph, name, summary, is_tally, remark, figures, changes, is_replayed } = entry.unwrap_or_default();
    let indent = "  ".repeat((branch.depth as usize - base).min(columns.label / 5));
    let arrow = branch.is_open.map_or("  ", |is_open| if is_open { "▾ " } else { "▸ " });
    let mut line =
        Line::from(vec![Span::styled(indent + arrow, MUTED), Span::styled(glyph.0, glyph.1), Span::raw(" ")]);
    let mut room = columns.label.saturating_sub(line.width());
    for span in name.into_iter().chain(is_replayed.then(|| sign(" ↺", MUTED))) {
        let text = clipped(&span.content, room, span.style);
        room = room.saturating_sub(text.iter().map(|(text, _)| cells(text)).sum());
        line.extend(spans(text));
    }
    let remark = remark.filter(|_| room > 8).map(|it| {
        let text = clip(&it.content, room - 2);
        let (arrow, words) = text.strip_prefix('→').map_or(("  ", &*text), |words| ("  →", words));
        [sign(arrow, it.style)].into_iter().chain(spans(named(words, it.style))).collect::<Line>()
    });
    room -= remark.as_ref().map_or(0, |remark| remark.width().min(room));
    let summary = if room > 6 { format!("  {summary}") } else { String::new() };
    match is_tally {
        true => line.extend(spans(named(&pad(&summary, room), MUTED))),
        false => line.extend(pane::cell(&summary, room, MUTED)),
    }
    line.extend(remark.into_iter().flatten());

    let span = changes.first().zip(changes.last());
    let took = span.map(|(first, last)| if last.1.is_open() { scene.clock } else { last.0 }.saturating_sub(first.0));
    let took = took.filter(|_| changes[0].0 > 0 && changes[0].1 != Status::Missing).map(duration).unwrap_or_default();
    let [time, tokens, own, cost] = columns.figures([&took, &figures[0], &figures[1], &figures[2]]);
    line.extend([Span::raw(time), Span::styled(tokens + &own, MUTED), Span::raw(cost)]);
    line.extend(bar(scene, &changes, if is_replayed { MUTED } else { glyph.1 }, columns.bar));
    line
}

fn sign(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), theme::own(style))
}

fn of_node(scene: &Scene, node: Node) -> Entry {
    let (tree, changes) = (&scene.view.source.tree, scene.moment.changes(node));
    Entry {
        glyph: scene.moment.status(node).map_or(("·", MUTED), theme::status),
        changes: changes.iter().map(|&(row, status)| (tree.event(row).t, status)).collect(),
        is_replayed: scene.view.source.is_replayed(node, scene.moment),
        ..Entry::default()
    }
}

/// A status that the glyph alone would not tell.
fn outcome(scene: &Scene, node: Node) -> Option<Span<'static>> {
    let is_plain = |status| matches!(status, Status::Running | Status::Held | Status::Done | Status::Failed);
    let status = scene.moment.status(node).filter(|&status| !is_plain(status))?;
    Some(Span::styled(status.words(), theme::status(status).1))
}

fn of_run(scene: &Scene, run: &RunNode, is_folded: bool) -> Entry {
    let (source, node) = (&scene.view.source, Node::Run(run.id));
    let (own, subtree) = (scene.moment.own(run), scene.moment.subtree(run));
    let is_again = run.call().and_then(|call| source.tree.call(call)).is_some_and(|call| call.again.is_some());
    let edges = [(run.link.is_some_and(|link| link.handoff), "↪ "), (run.link.is_some_and(|link| link.guess), "? ")];
    let edges = edges.into_iter().chain([(is_again, "↻ ")]).filter(|edge| edge.0);
    let mut name: Vec<_> = edges.map(|(_, text)| sign(text, ACCENT)).chain([Span::styled(name(run), STRONG)]).collect();
    if is_folded && source.has_replayed && source.has_gone_live(run.id, scene.moment) {
        name.push(Span::styled(" live", ACCENT));
    }
    if is_folded && subtree.errors > 0 {
        name.push(sign(format!(" ✗{}", subtree.errors), FAILED));
    }
    let wait = source.wait(run, scene.moment).map(|wait| {
        let time = duration(scene.clock.saturating_sub(wait.since));
        let (what, style) = if wait.is_held { ("you", HELD) } else { (&*wait.what, ACCENT) };
        Span::styled(format!("→ {what} {time}"), style)
    });
    Entry {
        name,
        summary: source.preview(run.life.start()).to_string(),
        remark: wait.or_else(|| outcome(scene, node)),
        figures: [subtree.tokens_text(), own.cost_text(), subtree.cost_text()],
        ..of_node(scene, node)
    }
}

fn of_call(scene: &Scene, call: &CallNode) -> Entry {
    let (source, node) = (&scene.view.source, Node::Call(call.id));
    let edit = source.tree.edit(call).filter(|&row| scene.moment.has(row));
    let again = call.again.map(|_| sign("↻ ", ACCENT));
    Entry {
        name: again.into_iter().chain([Span::styled(tool(call), PLAIN)]).collect(),
        summary: source.preview(edit.unwrap_or(call.life.start())).to_string(),
        remark: outcome(scene, node).or(edit.map(|_| Span::styled("edited", ACCENT))),
        ..of_node(scene, node)
    }
}

fn of_calls(scene: &Scene, group: &Group) -> Entry {
    let (source, calls, errors) = (&scene.view.source, &group.calls, group.errors);
    let interval = |call: Option<&CallId>| scene.moment.interval(Node::Call(*call?));
    let (from, to) = (interval(calls.first()).map(|it| it.0), interval(calls.last()).and_then(|it| it.1));
    let failed = (errors > 0).then(|| sign(format!(" ✗{errors}"), FAILED));
    Entry {
        glyph: ("·", MUTED),
        name: [Span::raw(plural(calls.len(), "call"))].into_iter().chain(failed).collect(),
        summary: tally(source, calls),
        is_tally: true,
        changes: from
            .zip(to)
            .into_iter()
            .flat_map(|(from, to)| [(from, Status::Running), (to, Status::Done)])
            .collect(),
        is_replayed: calls.iter().all(|&call| source.is_replayed(Node::Call(call), scene.moment)),
        ..Entry::default()
    }
}

/// Solid while the node works, dotted while it waits for the operator.
fn bar(scene: &Scene, changes: &[(Micros, Status)], style: Style, width: usize) -> Vec<Span<'static>> {
    let Some(width) = width.checked_sub(1) else { return Vec::new() };
    let (scale, mut cells) = (&scene.scale, vec![(' ', PLAIN); width]);
    let ends = changes.iter().skip(1).map(|change| change.0).chain([scene.clock]);
    for (&(from, status), to) in changes.iter().zip(ends).filter(|((_, status), _)| status.is_open()) {
        if from <= scale.to && to >= scale.from {
            let sign = if status == Status::Held {
                ('┄', HELD)
            } else {
                ('━', if style == HELD { ACCENT } else { style })
            };
            cells[scale.cell(from, width)..=scale.cell(to.max(from), width)].fill(sign);
        }
    }
    for (at, _) in scale.gap_cells(width) {
        if cells[at.saturating_sub(1)..width.min(at + 2)].iter().all(|cell| cell.0 == '━') {
            cells[at].0 = '≈';
        }
    }
    let runs = cells.chunk_by(|a, b| a.1 == b.1);
    let spans = runs.map(|run| Span::styled(run.iter().map(|cell| cell.0).collect::<String>(), run[0].1));
    [Span::raw(" ")].into_iter().chain(spans).collect()
}
