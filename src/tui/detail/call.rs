//! A tool call: its arguments, what was decided, its result, and how a repeat differs.

use indexmap::IndexMap;

use super::{Writer, headline, when};
use crate::{
    event::{CallId, Decided, Decider, Kind, Status, Verdict},
    text::one_line,
    tree::{CallNode, Node},
    tui::{
        doc::{Doc, clipped, named},
        source::{Source, gist, tool},
        theme::{self, FAILED, MUTED, PLAIN},
    },
};

impl Writer<'_> {
    pub(super) fn call(&self, doc: &mut Doc, call: &CallNode) {
        let (node, event) = (Node::Call(call.id), self.source.tree.event(call.life.start()));
        let status = self.moment.status(node).unwrap_or(Status::Running);
        let id = if let Kind::Call(it) = &event.kind { it.id.as_deref() } else { None };
        let result = call.result.filter(|&row| self.moment.has(row));
        let facts = [
            self.elapsed(node),
            when(self.source.is_replayed(node, self.moment), "replayed"),
            when(call.again.is_some(), "run again by hand; no model sees it"),
            when(status == Status::Unknown, "it started, and may have taken effect"),
            id.map(|id| one_line(id, 40)).unwrap_or_default(),
        ];
        doc.flow(2, headline(status, facts));
        self.findings(doc, [call.result]);
        let arguments = self.source.arguments(call, self.moment);
        doc.section("arguments", if result.is_some() { 2 } else { 1 }, |doc| doc.arguments(arguments.argument_text()));
        self.decision(doc, call);
        match result.map(|row| self.source.body(row)) {
            Some(_) if call.again.is_some() => {}
            Some(result) if status.is_error() => doc.section("result", 1, |doc| doc.text(&result.text, FAILED)),
            Some(result) => doc.section("result", 1 + call.repeats.len().min(1), |doc| doc.output(&result.text)),
            None => {}
        }
        self.repeats(doc, call);
    }

    pub(super) fn decision(&self, doc: &mut Doc, call: &CallNode) {
        let Some(row) = call.decided.filter(|&row| self.moment.has(row)) else { return };
        let Kind::Decided(decided) = &self.source.tree.event(row).kind else { return };
        let by = match decided.by {
            _ if decided.verdict == Verdict::Expired => "since nobody waited any longer",
            Decider::Operator => "by the operator",
            Decider::Rule => "by the rule",
            Decider::Fork => "by the fork",
            Decider::Nobody => "with nobody to ask",
        };
        let (body, rule) = (self.source.body(row), decided.rule.as_deref().unwrap_or_default());
        let reason = when(decided.verdict == Verdict::Denied && !body.text.is_empty(), &format!(": {}", body.text));
        let verdict = format!("{:?}", decided.verdict).to_lowercase();
        match release(decided) {
            Some(command) => doc.fact("decision", &format!("none; `{command}` let it go on")),
            None => doc.fact("decision", &(format!("{verdict} {by} {rule}").trim_end().to_owned() + &reason)),
        }
        let (asked, ran) = (self.source.body(call.life.start()), self.source.arguments(call, self.moment));
        if let Some(edited) = body.arguments.as_ref().or(ran.arguments.as_ref())
            && edited.as_str() != asked.argument_text()
        {
            doc.section("edit", 2, |doc| doc.changed_arguments(asked.argument_text(), edited.as_str(), false));
        }
    }

    /// How a call that was run again compares with its original.
    pub(super) fn repeats(&self, doc: &mut Doc, call: &CallNode) {
        let tree = &self.source.tree;
        let original = call.again.and_then(|id| tree.call(id)).unwrap_or(call);
        let repeats = if call.again.is_some() { &[call.id][..] } else { &call.repeats };
        let result = |call: &CallNode| call.result.filter(|&row| self.moment.has(row)).map(|row| self.source.body(row));
        let Some(before) = result(original) else { return };
        for repeat in repeats.iter().filter_map(|&id| tree.call(id)) {
            let Some(after) = result(repeat) else { continue };
            let [old, new] = [original, repeat].map(|call| self.source.arguments(call, self.moment));
            if old.argument_text() != new.argument_text() {
                doc.section("changed", 2, |doc| doc.changed_arguments(old.argument_text(), new.argument_text(), false));
            }
            doc.section("again", 1, |doc| {
                if before.text == after.text {
                    doc.text("the same result as the original", MUTED);
                    call.again.into_iter().for_each(|_| doc.output(&after.text));
                } else {
                    doc.diff(&before.text, &after.text);
                }
            });
        }
    }

    pub(super) fn group(&self, doc: &mut Doc, first: CallId) {
        let members = self.view.outline.groups.get(&first).map_or(&[][..], |group| &group.calls);
        doc.flow(0, named(&tally(self.source, members), MUTED));
        for call in members.iter().filter_map(|&id| self.source.tree.call(id)) {
            if doc.is_full() || doc.format.glance.is_some_and(|height| doc.lines.len() >= height) {
                return;
            }
            let ((glyph, style), body) = (theme::status(call.life.last()), self.source.body(call.life.start()));
            let gist = body.arguments.as_ref().map(gist).unwrap_or_default();
            let gist = clipped(&gist, doc.format.width.saturating_sub(tool(call).len() + 4), MUTED);
            doc.flow(
                2,
                [(glyph.into(), theme::own(style)), (format!(" {}  ", tool(call)), PLAIN)].into_iter().chain(gist),
            );
        }
    }
}

/// The command that let a paused action go on, which is no approval.
pub fn release(decided: &Decided) -> Option<&'static str> {
    let is_rule = |&command: &&str| decided.rule.as_deref() == Some(command);
    ["step", "continue"].into_iter().find(is_rule).filter(|_| decided.verdict == Verdict::Approved)
}

/// `Read ×12, Bash ×3`, from the first few hundred calls.
pub fn tally(source: &Source, calls: &[CallId]) -> String {
    const COUNTED: usize = 300;
    let mut counts = IndexMap::<&str, usize>::new();
    for call in calls.iter().take(COUNTED).filter_map(|&id| source.tree.call(id)) {
        *counts.entry(&call.tool).or_default() += 1;
    }
    counts.sort_by(|_, a, _, b| b.cmp(a));
    let times = |n: usize| when(n > 1 && calls.len() <= COUNTED, &format!(" ×{n}"));
    one_line(&counts.iter().map(|(tool, &n)| format!("{tool}{}", times(n))).collect::<Vec<_>>().join(", "), 240)
}
