//! The details pane: a document about the selected agent, call, model request, event or hold.

mod call;
mod card;
mod model;
mod run;

use std::rc::Rc;

pub use call::{release, tally};
pub use card::{choices, stage_word};
use ratatui::style::Style;

use super::{
    doc::Doc,
    source::{self, Source},
    theme::{self, MUTED, PLAIN, WARNING},
    view::{Item, Scope, Subject, View},
};
use crate::{
    event::{Body, Json, Kind, Micros, Mode, Status, Usage},
    text::{count, duration},
    tree::{Moment, Node, Row, Totals},
};

/// What a document is written from.
pub struct Writer<'a> {
    view: &'a View,
    source: &'a Source,
    moment: &'a Moment<'a>,
    /// The time of the moment.
    clock: Micros,
}

impl<'a> Writer<'a> {
    pub fn new(view: &'a View, moment: &'a Moment<'a>, clock: Micros) -> Self {
        Self { view, source: &view.source, moment, clock }
    }

    /// Safe text.
    pub fn title(&self) -> String {
        let tree = &self.source.tree;
        let Some(event) = self.view.row().map(|row| tree.event(row)) else { return String::new() };
        let last = match (self.view.subject(), &event.kind) {
            (Subject::Item(Item::Calls(_)), _) => Some("calls".into()),
            (_, Kind::Request(_) | Kind::Response(_)) => Some("model".into()),
            _ => event.call.and_then(|call| tree.call(call)).map(source::tool),
        };
        let parts: Vec<_> = event.run.map(|run| self.source.path_of(run)).into_iter().chain(last).collect();
        parts.join(" › ")
    }

    pub fn write(&self, doc: &mut Doc) {
        let tree = &self.source.tree;
        match self.view.subject() {
            Subject::Hold(hold) => self.card(doc, hold),
            Subject::Nothing => self.nothing(doc),
            _ if doc.format.is_exact => self.exact(doc),
            Subject::Event(row) => self.event(doc, row),
            Subject::Item(Item::Calls(first)) => self.group(doc, first),
            Subject::Item(Item::Node(Node::Run(run))) if self.view.story.scope == Scope::Saw(run) => {
                tree.run(run).into_iter().for_each(|run| self.conversation(doc, run));
            }
            Subject::Item(_) => self.node(doc),
        }
    }

    fn nothing(&self, doc: &mut Doc) {
        let why = match self.source {
            Source { failure: Some(failure), .. } => return doc.text(failure, theme::FAILED),
            Source { waiting, .. } if !waiting.is_empty() => waiting,
            source if source.is_loading() => "Reading…",
            source if source.is_live() => "No agent has started yet.",
            _ => "No agent ran.",
        };
        doc.text(why, theme::OWN);
        let notes = self.view.story.rows.iter().take(20).map(|&row| self.source.body(row));
        notes.for_each(|note| doc.text(&note.text, MUTED));
    }

    fn node(&self, doc: &mut Doc) {
        match (self.view.item(), self.view.run(), self.view.call()) {
            (Some(Item::Node(node)), ..) if self.moment.status(node).is_none() => doc.text("Not started yet.", MUTED),
            (Some(Item::Node(Node::Run(_))), Some(run), _) => self.run(doc, run),
            (.., Some(call)) => self.call(doc, call),
            _ => {}
        }
    }

    fn event(&self, doc: &mut Doc, row: Row) {
        let (event, body) = (self.source.tree.event(row), || self.source.body(row));
        let words = |doc: &mut Doc, label, text: &str| doc.section(label, 1, |doc| doc.prose(text));
        match &event.kind {
            Kind::Request(request) => self.model_call(doc, request.request),
            Kind::Response(response) => self.model_call(doc, response.request),
            Kind::Message(message) => words(doc, if message.follow_up { "follow-up" } else { "message" }, &body().text),
            Kind::Note(_) => words(doc, "note", &body().text),
            Kind::Rejected(rejected) => words(doc, "refused", &rejected.reason),
            Kind::Override(change) => {
                doc.text("The fork changes this agent from here on.", MUTED);
                doc.fact("model", change.model.as_deref().unwrap_or_default());
                doc.fact("system", &body().text);
            }
            Kind::Finished(finished) => {
                doc.flow(2, headline(finished.status, []));
                if !body().text.is_empty() {
                    doc.section("why", 1, |doc| doc.text(&body().text, PLAIN));
                }
                self.figures(doc, "total", &self.moment.totals());
                let answer = self.source.tree.answer().map(|row| self.source.body(row));
                answer.into_iter().for_each(|answer| words(doc, "answer", &answer.text));
            }
            _ if self.view.item().is_some() => self.node(doc),
            _ => self.exact(doc),
        }
    }

    fn exact(&self, doc: &mut Doc) {
        match self.exact_request() {
            Some(request) => doc.json(&request),
            None => self.rows().into_iter().for_each(|row| doc.json(&self.source.line(row))),
        }
    }

    /// The events that the selection is made of.
    fn rows(&self) -> Vec<Row> {
        let later = match self.view.selection() {
            Subject::Item(Item::Node(Node::Run(_))) => vec![self.view.run().and_then(|run| self.moment.end(run))],
            Subject::Item(_) => {
                self.view.call().iter().flat_map(|call| [call.decided, call.exec, call.result]).collect()
            }
            _ => Vec::new(),
        };
        self.view.row().into_iter().chain(later.into_iter().flatten()).filter(|&row| self.moment.has(row)).collect()
    }

    /// What is copied: what the selection came to, or until then what it began with.
    pub fn value(&self, is_exact: bool) -> Option<String> {
        if let Some(request) = is_exact.then(|| self.exact_request()).flatten() {
            return Some(request);
        }
        let mut bodies = self.rows().into_iter().rev().map(|row| self.source.body(row));
        let value = |body: Rc<Body>| {
            let text = Some(body.text.clone()).filter(|text| !text.is_empty());
            text.or_else(|| body.arguments.as_ref().map(Json::to_string))
        };
        bodies.find_map(value).or_else(|| self.exact_request())
    }

    fn elapsed(&self, node: Node) -> String {
        let is_timed = |&(from, _): &(Micros, _)| from > 0 && self.moment.status(node) != Some(Status::Missing);
        let interval = self.moment.interval(node).filter(is_timed);
        interval.map(|(from, to)| duration(to.unwrap_or(self.clock).saturating_sub(from))).unwrap_or_default()
    }

    fn findings(&self, doc: &mut Doc, rows: impl IntoIterator<Item = Option<Row>>) {
        for row in rows.into_iter().flatten().filter(|&row| self.moment.has(row)) {
            for finding in self.source.tree.findings().at(row) {
                doc.flow(2, [("! ", WARNING), (&finding.message, theme::STRONG)]);
            }
        }
    }

    fn figures(&self, doc: &mut Doc, label: &str, totals: &Totals) {
        let Some(usage) = totals.tokens() else { return };
        let cost = match totals.cost_text() {
            cost if cost == "?" => "price unknown".into(),
            cost => cost,
        };
        let bound = if totals.is_lower_bound() { "at least " } else { "" };
        doc.figure(label, &format!("{bound}{} · {cost}", tokens(usage)));
    }
}

/// The last lines that each child process printed.
pub fn output(doc: &mut Doc, source: &Source, lines: usize) {
    let last_lines = |text: &str| {
        let text = text.trim_end_matches('\n');
        text[text.rmatch_indices('\n').nth(lines).map_or(0, |(at, _)| at + 1)..].to_owned()
    };
    let tails: Vec<_> =
        source.outputs().read(|tails| tails.iter().map(|it| (it.0.clone(), last_lines(it.1))).collect());
    for (name, text) in &tails {
        if tails.len() > 1 || source.tree.mode() != Some(Mode::Attach) {
            doc.heading(name);
        }
        doc.text(text, PLAIN);
    }
    if tails.is_empty() {
        doc.text("What servers print on stderr appears here, as does an attached program's output.", MUTED);
    }
}

/// A status, and after it the facts that are not empty.
fn headline(status: Status, facts: impl IntoIterator<Item = String>) -> Vec<(String, Style)> {
    let (glyph, style) = theme::status(status);
    let facts = facts
        .into_iter()
        .filter(|fact| !fact.is_empty())
        .flat_map(|it| [(" · ".into(), theme::own(MUTED)), (it, PLAIN)]);
    [(format!("{glyph} {}", status.words()), theme::own(style))].into_iter().chain(facts).collect()
}

fn when(is_so: bool, fact: &str) -> String {
    if is_so { fact.into() } else { String::new() }
}

/// `12k in (9.0k cached), 340 out (120 reasoning)`.
fn tokens(usage: Usage) -> String {
    let of_which = |parts: &[(u64, &str)]| {
        let parts: Vec<_> = parts.iter().filter(|p| p.0 > 0).map(|(n, what)| format!("{} {what}", count(*n))).collect();
        when(!parts.is_empty(), &format!(" ({})", parts.join(", ")))
    };
    let cache = of_which(&[(usage.cache_read, "cached"), (usage.cache_write, "to cache")]);
    format!(
        "{} in{cache}, {} out{}",
        count(usage.input),
        count(usage.output),
        of_which(&[(usage.reasoning, "reasoning")])
    )
}

/// A model's name, with a label if it only follows a script.
fn model_name(model: &str) -> String {
    if source::is_scripted(model) { "scripted model".into() } else { model.into() }
}
