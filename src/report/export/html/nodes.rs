//! The rows of the page, each with its details.

use anyhow::Result;
use serde::Serialize;

use crate::{
    event::{Body, Kind, Micros, Request, Status},
    report::{
        describe,
        export::{Addition, calls_of, reply},
        in_parallel,
        words::{self, name},
    },
    text::{count, dollars, one_line, visible},
    tree::{CallNode, Loaded, Node as Id, Row, RunNode, Totals, Tree},
    wire::Part,
};

const SUMMARY: usize = 160;
/// A browser stalls on a much longer text.
const LONGEST_TEXT: usize = 256 * 1024;

/// Every text in it is safe to show.
#[derive(Default, Serialize)]
struct Node {
    kind: &'static str,
    depth: u32,
    name: String,
    summary: String,
    status: String,
    /// `done`, `failed`, `cancelled` or `unfinished`.
    tone: &'static str,
    glyph: &'static str,
    seq: u64,
    /// Since the first run started.
    start: Micros,
    end: Micros,
    holds: Vec<[Micros; 2]>,
    replayed: bool,
    tokens: String,
    cost: String,
    facts: Vec<(&'static str, String)>,
    /// A title, and texts with their labels.
    sections: Vec<(&'static str, Vec<[String; 2]>)>,
    /// The events that it shows.
    #[serde(skip)]
    rows: Vec<Row>,
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Run(&'a RunNode),
    Call(&'a CallNode),
    Request(Row, &'a Request),
    Remark(Row),
}

/// Each node as JSON, with the rows that it shows. It is followed by those below it.
pub fn all(loaded: &Loaded) -> impl Iterator<Item = Result<(String, Vec<Row>)>> {
    let drawer = Drawer { loaded, tree: &loaded.tree, period: loaded.tree.period() };
    let mut pending: Vec<_> = loaded.tree.roots().map(|root| (Item::Run(root), 0)).collect();
    pending.reverse();
    let items = std::iter::from_fn(move || {
        let (item, depth) = pending.pop()?;
        if let Item::Run(run) = item {
            pending.extend(drawer.items(run).into_iter().rev().map(|item| (item, depth + 1)));
        }
        Some((item, depth))
    });
    in_parallel(&loaded.tree, items, move |(item, depth)| {
        let node = match item {
            Item::Run(run) => drawer.run(run),
            Item::Call(call) => drawer.call(call),
            Item::Request(row, request) => drawer.request(row, request),
            Item::Remark(row) => drawer.remark(row),
        };
        let node = Node { depth, ..node? };
        Ok((serde_json::to_string(&node)?, node.rows))
    })
}

#[derive(Clone, Copy)]
struct Drawer<'a> {
    loaded: &'a Loaded,
    tree: &'a Tree,
    period: (Micros, Micros),
}

impl<'a> Drawer<'a> {
    fn items(&self, run: &RunNode) -> Vec<Item<'a>> {
        let tree = self.tree;
        let own = run.rows.iter().filter_map(|&row| match &tree.event(row).kind {
            Kind::Request(request) => Some((row, Item::Request(row, request))),
            Kind::Call(_) => {
                tree.call(tree.event(row).call?).filter(|it| it.runs.is_empty()).map(|it| (row, Item::Call(it)))
            }
            Kind::Message(_) | Kind::Note(_) | Kind::Override(_) => Some((row, Item::Remark(row))),
            Kind::Held(_) if tree.event(row).call.is_none() => Some((row, Item::Remark(row))),
            _ => None,
        });
        let children = run.children.iter().filter_map(|&child| tree.run(child)).map(|child| {
            let call = child.call().and_then(|call| tree.call(call));
            (call.map_or(&child.life, |call| &call.life).start(), Item::Run(child))
        });
        let mut items: Vec<_> = own.chain(children).collect();
        items.sort_by_key(|&(row, _)| row);
        items.into_iter().map(|(_, item)| item).collect()
    }

    fn time(&self, row: Option<Row>) -> Micros {
        row.map_or(self.period.1, |row| self.tree.event(row).t).saturating_sub(self.period.0)
    }

    fn text(&self, row: Option<Row>) -> Result<String> {
        Ok(row.map(|row| self.loaded.body(row)).transpose()?.unwrap_or_default().text)
    }

    fn node(&self, kind: &'static str, title: &str, status: Status, row: Row, end: Option<Row>) -> Node {
        let (event, start) = (self.tree.event(row), self.time(Some(row)));
        Node {
            kind,
            name: name(title),
            status: status.words(),
            tone: status.coarse().name(),
            glyph: status.glyph(),
            seq: event.seq,
            start,
            end: self.time(end).max(start),
            replayed: event.replayed,
            rows: [row].into_iter().chain(end).collect(),
            ..Node::default()
        }
    }

    fn run(&self, run: &RunNode) -> Result<Node> {
        let (tree, start, status) = (self.tree, run.life.start(), words::status(self.tree, Id::Run(run.id)));
        let end = if status == Status::Missing { Some(start) } else { run.end.filter(|_| !run.life.last().is_open()) };
        let mut node = self.node("agent", run.name(), status, start, end);
        let (task, answer) = (self.text(Some(start))?, self.text(run.end)?);
        (node.summary, node.tokens, node.cost) =
            (one_line(&task, SUMMARY), run.subtree.tokens_text(), run.subtree.cost_text());
        node.fact("Model", run.model.as_deref().unwrap_or_default());
        node.fact("Calls", &format!("{} to the model, {} to tools", run.own.model_calls, run.own.tool_calls));
        node.fact("Own", &spent(&run.own));
        node.fact("With children", &if run.children.is_empty() { String::new() } else { spent(&run.subtree) });
        node.fact("Link", if run.link.is_some_and(|link| link.guess) { "a guess" } else { "" });
        node.section("Was told", [("", &*task)]);
        node.section("Answered", [("", &*answer)]);
        if let Some(call) = run.call().and_then(|call| tree.call(call)) {
            node.fact("Called as", &call.tool);
            let result = self.text(call.result)?;
            let is_same = result == answer && !result.is_empty();
            node.section("Its parent received", [("", if is_same { "The same." } else { &result })]);
            self.holds(call, &mut node)?;
            node.rows.extend([call.life.start()].into_iter().chain(call.result));
        }
        node.rows.extend(run.rows.iter().filter(|&&row| matches!(tree.event(row).kind, Kind::End(_))));
        Ok(node)
    }

    fn call(&self, call: &CallNode) -> Result<Node> {
        let (start, status) = (call.life.start(), words::status(self.tree, Id::Call(call.id)));
        let mut node = self.node("tool", &call.tool, status, start, call.result);
        let edit = self.tree.edit(call);
        let ran = self.loaded.body(edit.unwrap_or(start))?;
        node.summary = words::arguments(&ran, SUMMARY);
        node.fact("Run again", if call.again.is_some() { "by hand; no model saw this result" } else { "" });
        node.arguments(if edit.is_some() { "Arguments, as edited" } else { "Arguments" }, &ran);
        if edit.is_some() {
            node.arguments("Arguments, as the model wrote them", &self.loaded.body(start)?);
        }
        node.section("Result", [("", &*self.text(call.result)?)]);
        self.holds(call, &mut node)?;
        Ok(node)
    }

    fn holds(&self, call: &CallNode, node: &mut Node) -> Result<()> {
        let tree = self.tree;
        for &(row, _) in call.life.until(Row::MAX).iter().filter(|(_, status)| *status == Status::Held) {
            let Kind::Held(held) = &tree.event(row).kind else { continue };
            let decided = tree.hold(held.hold).and_then(|hold| hold.decided);
            node.holds.push([self.time(Some(row)), self.time(decided)]);
            node.rows.push(row);
            node.fact("Held by", held.rule.as_deref().unwrap_or_default());
        }
        if let Some(Kind::Decided(decided)) = call.decided.map(|row| &tree.event(row).kind) {
            node.fact("Decision", &words::decision(decided));
        }
        Ok(())
    }

    fn request(&self, row: Row, request: &Request) -> Result<Node> {
        let (response, Body { text, reasoning, .. }) = reply(self.loaded, request.request)?;
        let end = response.map(|(row, _)| row);
        let status = end.and_then(|row| self.tree.status_of(row)).unwrap_or(Status::Unfinished);
        let mut node = self.node("model", "model", status, row, end);
        let error = response.and_then(|(_, response)| response.error.as_deref()).unwrap_or_default();
        let calls: Vec<_> = calls_of(self.tree, row).map(|(_, call)| &*call.tool).collect();
        let calls = if calls.is_empty() { String::new() } else { format!("calls {}", calls.join(", ")) };
        let gist = [error, &text, &calls, &reasoning].into_iter().find(|it| !it.trim().is_empty());
        node.summary = one_line(gist.unwrap_or_default(), SUMMARY);
        node.fact("Model", &request.model);
        if let Some(totals) = end.and_then(|row| Totals::of(self.tree.event(row))) {
            (node.tokens, node.cost) = (totals.tokens_text(), totals.cost_text());
            node.fact("Used", &spent(&totals));
        }
        node.section("Error", [("", error)]);
        node.section("Reply", [("", &*text)]);
        node.section("Reasoning", [("", &*reasoning)]);
        let Addition { instructions, tools, messages } = Addition::of(self.loaded, request.request)?;
        let parts =
            messages.into_iter().flat_map(|(role, parts)| parts.into_iter().map(move |part| (role.name(), part)));
        let parts: Vec<_> = parts
            .map(|(role, part)| (if let Part::Reasoning(_) = part { "reasoning" } else { role }, part.into_text()))
            .collect();
        node.section("New in this request", parts.iter().map(|(label, text)| (*label, &**text)));
        node.section("Instructions", [("", &*instructions)]);
        node.section("Tools", tools.iter().map(|tool| (&*tool.name, &*tool.description)));
        Ok(node)
    }

    fn remark(&self, row: Row) -> Result<Node> {
        let (kind, text) = (&self.tree.event(row).kind, self.text(Some(row))?);
        let status = self.tree.status_of(row).filter(|status| status.is_error()).unwrap_or(Status::Done);
        let mut node = Node { glyph: "»", ..self.node("remark", kind.name(), status, row, Some(row)) };
        node.summary = one_line(&text, SUMMARY);
        if let Kind::Held(held) = kind {
            let decided = self.tree.hold(held.hold).and_then(|hold| hold.decided);
            (node.end, node.holds) = (self.time(decided).max(node.start), vec![[node.start, self.time(decided)]]);
            node.summary = describe(self.tree, row, &*self.loaded.bodies).unwrap_or_default().trim().into();
        }
        node.section("Text", [("", &*text)]);
        Ok(node)
    }
}

fn spent(totals: &Totals) -> String {
    let Some(usage) = totals.tokens() else { return String::new() };
    let cost = totals.cost().map(|cost| format!(", {}", dollars(cost))).unwrap_or_default();
    let bound = if totals.is_lower_bound() { "at least " } else { "" };
    format!("{bound}{} tokens in, {} out{cost}", count(usage.input), count(usage.output))
}

impl Node {
    fn fact(&mut self, label: &'static str, value: &str) {
        self.facts.extend((!value.is_empty()).then(|| (label, one_line(value, SUMMARY))));
    }

    fn section<'t>(&mut self, title: &'static str, texts: impl IntoIterator<Item = (&'t str, &'t str)>) {
        let texts = texts.into_iter().filter(|(label, text)| !label.is_empty() || !text.is_empty());
        let texts: Vec<_> = texts.map(|(label, text)| [name(label), shortened(text)]).collect();
        self.sections.extend((!texts.is_empty()).then_some((title, texts)));
    }

    /// A string is shown as its text, and not as JSON.
    fn arguments(&mut self, title: &'static str, body: &Body) {
        match body.arguments.as_ref().and_then(|arguments| arguments.members()) {
            Some(members) => {
                let members: Vec<_> = members.iter().map(|(key, value)| (key, value.to_text())).collect();
                self.section(title, members.iter().map(|(key, text)| (&***key, &**text)));
            }
            None => self.section(title, [("", body.argument_text())]),
        }
    }
}

fn shortened(text: &str) -> String {
    let (head, rest) = text.split_at(text.floor_char_boundary(LONGEST_TEXT));
    let note = if rest.is_empty() { String::new() } else { format!("\n[and {} more bytes, left out]", rest.len()) };
    visible(head).into_owned() + &note
}
