//! An agent: what it was told, what it answered, and what its parent received.

use super::{Writer, headline, model_name, when};
use crate::{
    event::{Kind, Status},
    text::{duration, plural},
    tree::{Node, Row, RunNode},
    tui::{
        doc::Doc,
        source::name,
        theme::{ASIDE, FAILED, MUTED, PLAIN},
    },
};

/// From this width, what an agent was told stands beside what it answered.
const TWO_COLUMNS: usize = 110;
/// A longer answer is not repeated within what its parent received.
const SHORT_ANSWER: usize = 80;

impl Writer<'_> {
    pub(super) fn run(&self, doc: &mut Doc, run: &RunNode) {
        let call = run.call().and_then(|call| self.source.tree.call(call));
        let end = self.moment.end(run).filter(|&row| row != run.life.start());
        self.about_run(doc, run);
        self.findings(doc, [Some(run.life.start()), end, call.and_then(|call| call.result)]);
        if doc.format.width >= TWO_COLUMNS && doc.format.glance.is_some() && end.is_some() {
            doc.gap();
            doc.format.glance = doc.format.glance.map(|height| height.saturating_sub(doc.lines.len()));
            doc.columns(|doc| self.told(doc, run, 1), |doc| self.answered(doc, run));
        } else {
            self.told(doc, run, if self.received(run).is_some() { 3 } else { 2 });
            self.answered(doc, run);
        }
        call.into_iter().for_each(|call| self.repeats(doc, call));
    }

    fn about_run(&self, doc: &mut Doc, run: &RunNode) {
        let (node, own, subtree) = (Node::Run(run.id), self.moment.own(run), self.moment.subtree(run));
        let is_short = doc.format.glance.is_some_and(|height| height < 10);
        let parent = run.link.and_then(|link| self.source.tree.run(link.parent)).map(name).unwrap_or_default();
        let counted = |n: u32, noun| when(n > 0, &plural(n, noun));
        let facts = [
            self.elapsed(node),
            self.model_of(run).map(model_name).unwrap_or_default(),
            counted(if is_short { 0 } else { own.model_calls }, "model call"),
            counted(own.tool_calls, "tool call"),
            counted(subtree.errors, "error"),
            when(self.source.is_replayed(node, self.moment), "replayed"),
            when(run.link.is_some_and(|link| link.handoff), &format!("took over from {parent}")),
            when(run.link.is_some_and(|link| link.guess), &format!("that {parent} started it is a guess")),
            when(run.guess, "its name is a guess"),
        ];
        doc.flow(2, headline(self.moment.status(node).unwrap_or(Status::Running), facts));
        if let Some(wait) = self.source.wait(run, self.moment) {
            doc.fact("waits on", &format!("{}, {}", wait.what, duration(self.clock.saturating_sub(wait.since))));
        }
        if is_short {
            return;
        }
        self.figures(doc, "own", &own);
        if subtree.tokens() != own.tokens() {
            self.figures(doc, "subtree", &subtree);
        }
        if let Kind::Start(start) = &self.source.tree.event(run.life.start()).kind {
            doc.fact("thread", start.thread.as_deref().unwrap_or_default());
        }
    }

    /// A fork can change it part-way.
    fn model_of(&self, run: &RunNode) -> Option<&str> {
        let tree = &self.source.tree;
        let request = self.moment.latest_request(run).and_then(|request| tree.exchange(request));
        match &tree.event(request.map_or(run.life.start(), |it| it.request)).kind {
            Kind::Request(request) => Some(&request.model),
            Kind::Start(start) => start.model.as_deref(),
            _ => None,
        }
    }

    fn told(&self, doc: &mut Doc, run: &RunNode, among: usize) {
        let (tree, queued) = (&self.source.tree, self.source.queued(run, self.moment));
        let messages = self.source.messages(run, self.moment);
        let later = &messages[doc.format.glance.map_or(0, |_| messages.len().saturating_sub(1))..];
        let task = self.source.body(run.life.start());
        doc.section("told", among + later.len() + queued.len(), |doc| doc.prose(&task.text));
        for &row in later {
            doc.section("then told", among, |doc| doc.prose(&self.source.body(row).text));
        }
        for row in queued {
            doc.section("queued", among, |doc| doc.prose(&self.source.body(row).text));
        }
        if let Some(call) = run.call().and_then(|call| tree.call(call)) {
            self.decision(doc, call);
        }
    }

    /// The result that its parent's model got.
    fn received(&self, run: &RunNode) -> Option<Row> {
        let call = run.link.filter(|link| !link.handoff)?.call?;
        self.source.tree.call(call)?.result.filter(|&row| self.moment.has(row))
    }

    fn answered(&self, doc: &mut Doc, run: &RunNode) {
        let tree = &self.source.tree;
        let ended = self.moment.status(Node::Run(run.id)).zip(self.moment.end(run));
        let Some((status, end)) = ended else { return self.so_far(doc, run) };
        let (answer, received) = (self.source.body(end), self.received(run).map(|row| self.source.body(row)));
        let is_same = received.as_ref().is_none_or(|received| received.text == answer.text);
        if received.is_some() && is_same {
            doc.format.glance = doc.format.glance.map(|height| height.saturating_sub(if height < 15 { 1 } else { 2 }));
        }
        match status {
            Status::Missing => doc.section("answered", 1, |doc| doc.text("Its records were not found.", MUTED)),
            Status::HandedOff => doc.fact("handed to", &name(tree.heir(run))),
            status if status.is_error() => doc.section("ended", 2, |doc| doc.text(&answer.text, FAILED)),
            _ => doc.section("answered", if is_same { 1 } else { 2 }, |doc| doc.prose(&answer.text)),
        }
        let caller = run.link.filter(|link| !link.handoff).and_then(|link| tree.run(link.parent));
        let Some(parent) = caller.map(name) else { return };
        let is_repeat = run.call().and_then(|call| tree.call(call)).is_some_and(|call| call.again.is_some());
        match received {
            _ if is_repeat => {}
            Some(_) if is_same => doc.section("received", 1, |doc| doc.text(&format!("{parent} got just that"), MUTED)),
            Some(received) => doc.section("received", 1, |doc| match received.text.split_once(answer.text.trim()) {
                Some((before, after)) if answer.text.len() > SHORT_ANSWER => {
                    doc.flow(0, [(before, PLAIN), ("[the answer]", MUTED), (after, PLAIN)]);
                }
                _ => doc.prose(&received.text),
            }),
            None if run.call().is_some() => {
                doc.section("received", 1, |doc| doc.text(&format!("{parent} has got nothing"), MUTED));
            }
            None => {}
        }
    }

    /// The latest words of an agent that has not ended.
    fn so_far(&self, doc: &mut Doc, run: &RunNode) {
        let Some(request) = self.moment.latest_request(run) else { return };
        let said = self.source.said(request, self.moment);
        if !said.text.is_empty() {
            doc.section("says", 1, |doc| doc.prose(&said.text));
        } else if !said.reasoning.is_empty() {
            doc.section("thinks", 1, |doc| doc.text(&said.reasoning, ASIDE));
        }
    }
}
