//! Documents that take the whole screen.

mod compare;
mod findings;
mod study;

use ratatui::text::Span;
use study::{Found, Study};

use super::{
    doc::{Doc, Link, Reading, named, pad},
    keys::{self, PROMPT_KEYS},
    source::Source,
    theme::{ACCENT, FAILED, GOOD, HELD, KEY, MUTED, OWN, PLAIN, STRONG, WARNING, own},
    view::View,
};
use crate::{
    chart::{Chart, Role},
    filter::Needle,
    text::plural,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Help,
    Findings,
    Breakpoints,
    Chart,
    /// Two views, by index: the original first.
    Compare([usize; 2]),
}

pub struct Page {
    pub topic: Topic,
    pub reading: Reading<Option<usize>>,
    pub needle: Option<Needle>,
    study: Study,
}

impl Page {
    pub fn new(topic: Topic) -> Self {
        Self { topic, reading: Reading::default(), needle: None, study: Study::default() }
    }

    /// Changes whenever the document would.
    pub fn revision(&self, views: &[View], current: usize) -> Option<usize> {
        let entries = views.get(current).map(|view| view.source.tree.entries().len());
        if self.is_studied() { self.study.ended } else { entries.filter(|_| self.topic != Topic::Help) }
    }

    pub fn write(&self, doc: &mut Doc, views: &[View], current: usize) {
        let Some(view) = views.get(current) else { return help(doc) };
        match (self.topic, &self.study.found) {
            (Topic::Help, _) => help(doc),
            (Topic::Breakpoints, _) => breakpoints(doc, &view.source),
            (Topic::Chart, _) => chart(doc, &view.source),
            (_, Some(Found::Profile(profile))) => findings::write(doc, &view.source, profile),
            (Topic::Compare(sides), Some(Found::Comparison(Ok(comparison)))) => {
                compare::write(doc, sides.map(|side| &views[side].source), comparison);
            }
            (_, Some(Found::Comparison(Err(error)))) => doc.text(&format!("{error:#}"), FAILED),
            _ => doc.text("Reading…", own(MUTED)),
        }
    }
}

impl Topic {
    pub fn title(self) -> &'static str {
        match self {
            Self::Help => "Keys",
            Self::Findings => "Findings, time and cost",
            Self::Breakpoints => "Breakpoints",
            Self::Chart => "Org chart",
            Self::Compare(_) => "Compare",
        }
    }
}

fn help(doc: &mut Doc) {
    let groups: Vec<_> = keys::groups().collect();
    let entry = |doc: &mut Doc, keys: &str, help: &str, command: &str| {
        doc.labelled(keys, KEY, 11, |doc| doc.flow(0, [(help, PLAIN), (command, MUTED)]));
    };
    let list = |doc: &mut Doc, groups: &[&[keys::Binding]]| {
        for group in groups {
            doc.heading(group[0].group);
            group.iter().for_each(|it| entry(doc, &it.keys.join(" "), it.help, &format!("  :{}", it.command)));
        }
    };
    let rest = |doc: &mut Doc| {
        list(doc, &groups[4..]);
        doc.heading("In a prompt");
        PROMPT_KEYS.iter().for_each(|(key, help)| entry(doc, key, help, ""));
    };
    let first = |doc: &mut Doc| {
        list(doc, &groups[..4]);
        doc.heading("Filters");
        doc.text("tool:book_*  agent:booker  under:researcher  args:Kochi  depth:>1  status:failed  type:held", ACCENT);
        doc.text(
            "model:gpt-*  cost:>0.50  tokens:>9000  finding:repeat  seq:17  or  -term  (…)  \"any text\"",
            own(ACCENT),
        );
        doc.heading("Signs");
        doc.text("● running  ◆ held  ✓ done  ✗ failed  ⊘ denied  ■ cancelled  ✎ answered by hand  ○ unfinished", OWN);
        doc.text("» handed off  ↪ took over  ? guessed or unknown  ↺ replayed  ↻ run again  ≈ squeezed silence", OWN);
    };
    if doc.format.width >= 150 {
        doc.columns(first, rest);
    } else {
        first(doc);
        rest(doc);
    }
}

fn breakpoints(doc: &mut Doc, source: &Source) {
    let controls = source.tree.controls();
    for point in &controls.breakpoints {
        doc.link(Link::Breakpoint(point.id));
        let (state, style) = if point.off { ("○ off", MUTED) } else { ("◆ on", HELD) };
        let hits = format!("  {}", plural(point.hits, "hit"));
        doc.flow(7, [(&pad(state, 7), own(style)), (&point.filter, style), (&hits, MUTED)]);
    }
    if controls.breakpoints.is_empty() {
        doc.text("There are none. b adds one.", PLAIN);
    }
    doc.heading("Where a breakpoint stops");
    for (filter, place) in [
        ("tool:book_*", "before a call that matches"),
        ("type:request agent:booker", "before the agent asks its model"),
        ("type:result tool:search", "on a result, before its caller sees it; it can be edited"),
        ("status:failed", "on a result that is an error"),
        ("finding:repeat", "when a finding is raised"),
    ] {
        doc.labelled(filter, ACCENT, 28, |doc| doc.text(place, PLAIN));
    }
    if !controls.allowed.is_empty() {
        doc.heading("Always allowed");
        controls.allowed.iter().for_each(|rule| doc.text(rule, GOOD));
    }
}

fn chart(doc: &mut Doc, source: &Source) {
    let chart = source.tree.chart().and_then(|row| source.body(row).data.as_ref()?.read::<Chart>().ok());
    let Some(chart) = chart else { return doc.text("Only a run of a scenario has an org chart.", PLAIN) };
    for line in chart.lines() {
        let style = match line.role {
            Role::Agent => KEY,
            Role::Instructions => PLAIN.italic(),
            Role::Tool => STRONG,
            Role::Risky => HELD,
            Role::Reach => WARNING,
        };
        let below = line.guide.replace('├', "│").replace(['└', '╰', '─'], " ");
        let style = if matches!(line.role, Role::Instructions) { style } else { own(style) };
        let detail = format!("  {}", line.detail);
        let spans = [(line.text, style)].into_iter().chain(named(detail.trim_end(), MUTED));
        doc.nest(Span::styled(line.guide, MUTED), Span::styled(below, MUTED), |doc| doc.flow(0, spans));
    }
}
