//! The card of a hold: first everything that a decision would let through, whole, and then what led there.

use super::{Writer, model_name};
use crate::{
    event::{Body, Cause, Held, HoldId, Kind, Price, Stage},
    text::{dollars, one_line, plural},
    tree::{Row, Totals},
    tui::{
        doc::{Doc, cells, excerpt, named},
        keys::Action,
        source::{gist, name, tool, unmarked},
        theme::{self, FAILED, MUTED, PLAIN, STRONG},
        view::Draft,
    },
};

/// From this width, the reasons stand beside what is held.
const TWO_COLUMNS: usize = 110;
/// How many of the agent's latest events are given as reasons.
const REASONS: usize = 3;
/// The room for how a repeat's arguments differ from the earlier call's.
const CHANGED_LINES: usize = 12;

pub fn stage_word(held: &Held) -> &'static str {
    match held.stage {
        Stage::Limit => "LIMIT",
        Stage::Question => "QUESTION",
        Stage::Result => "RESULT",
        _ if held.cause == Cause::Repeat => "REPEAT",
        _ if held.soft => "PAUSED",
        _ => "HELD",
    }
}

/// The keys that decide a hold, most needed first.
pub fn choices(held: &Held, body: &Body, has_draft: bool) -> Vec<(Action, &'static str)> {
    use Action::*;
    let mut choices = match held.stage {
        _ if has_draft => vec![(Approve, "approve as edited"), (Edit, "edit"), (Revert, "revert"), (Deny, "deny")],
        Stage::Call if held.cause == Cause::Repeat && held.status.is_some() => {
            let run = if body.data.is_some() { "run this call too" } else { "run it again" };
            vec![(Approve, run), (Answer, "use the recorded result"), (Edit, "edit"), (Deny, "deny")]
        }
        Stage::Call if held.cause == Cause::Repeat || held.soft => {
            vec![(Approve, "approve"), (Edit, "edit"), (Deny, "deny"), (Answer, "answer")]
        }
        Stage::Call => {
            vec![(Approve, "approve"), (Edit, "edit"), (Deny, "deny"), (Answer, "answer"), (Always, "always…")]
        }
        Stage::Result => vec![(Approve, "pass it on"), (Edit, "edit"), (Answer, "replace")],
        Stage::Request => vec![(Approve, "ask the model"), (Deny, "stop this agent")],
        Stage::Limit => vec![(Approve, "double the limit"), (Edit, "set it"), (Deny, "stop")],
        Stage::Question => vec![(Answer, "answer"), (Deny, "decline")],
    };
    if held.soft {
        choices.extend([(StepInto, "step"), (Continue, "continue")]);
    }
    choices
}

impl Writer<'_> {
    pub(super) fn card(&self, doc: &mut Doc, hold: HoldId) {
        let Some((row, held)) = self.view.held(hold) else { return };
        let body = self.source.body(row);
        // The title has room for only the end of a long path.
        let path = self.title();
        if cells(&path) + 44 > doc.format.width {
            doc.flow(2, named(&path, STRONG));
        }
        if doc.format.width >= TWO_COLUMNS && body.argument_text().len() < 600 {
            doc.columns(|doc| self.stake(doc, held, &body), |doc| self.reasons(doc, row, held, &body));
        } else {
            self.stake(doc, held, &body);
            doc.gap();
            self.reasons(doc, row, held, &body);
        }
    }

    /// What the decision is about.
    fn stake(&self, doc: &mut Doc, held: &Held, body: &Body) {
        let draft = self.view.drafts.get(&held.hold);
        match (held.stage, draft) {
            (_, Some(Draft::Arguments(edited))) => {
                doc.changed_arguments(self.asked(held, body).as_str(), edited.as_str(), true)
            }
            (_, Some(Draft::Result(edited))) => doc.diff(&body.text, edited),
            (Stage::Call, None) => doc.arguments(&self.asked(held, body)),
            (Stage::Result, None) => {
                doc.text(&body.text, if held.status.is_some_and(|s| s.is_error()) { FAILED } else { PLAIN })
            }
            (Stage::Request, None) => doc.text(&format!("{} is about to ask its model.", held.agent), PLAIN),
            (Stage::Limit | Stage::Question, None) => doc.text(&body.text, STRONG),
        }
        let marks = plural(doc.marks.len(), "hidden character");
        if let Some(first) = doc.marks.first() {
            doc.flow(2, [("! ", FAILED), (&format!("{marks}, drawn like {first}"), STRONG)]);
        }
        doc.end_essential();
    }

    /// The arguments that would run.
    fn asked(&self, held: &Held, body: &Body) -> String {
        let call = || self.source.tree.call(self.source.tree.event(self.view.held(held.hold)?.0).call?);
        let written = || call().map(|call| self.source.body(call.life.start()).argument_text().to_owned());
        body.arguments.as_ref().map(ToString::to_string).or_else(written).unwrap_or_default()
    }

    fn reasons(&self, doc: &mut Doc, row: Row, held: &Held, body: &Body) {
        if held.stage == Stage::Call && held.cause == Cause::Repeat {
            earlier_call(doc, held, body, &self.asked(held, body));
        }
        self.price(doc, held);
        doc.fact("held by", &cause(held));
        if let Some(about) = held.about.as_deref().filter(|about| !about.is_empty()) {
            doc.field("tool", |doc| doc.flow(0, excerpt(about, doc.format.width * 2 - 2, PLAIN)));
        }
        if held.stage == Stage::Result {
            doc.fact("arguments", &body.arguments.as_ref().map(gist).unwrap_or_default());
        }
        let tree = &self.source.tree;
        let Some(run) = tree.event(row).run.and_then(|run| tree.run(run)) else { return };
        let recent = run.rows[..run.rows.partition_point(|&own| own < row)].iter().rev().take(64);
        let mut causes: Vec<_> = recent.filter_map(|&row| self.reason(row)).take(REASONS).collect();
        let task = self.reason(run.life.start());
        causes.extend(task.filter(|task| !causes.contains(task)));
        doc.field("led here", |doc| {
            for (who, what) in causes.iter().rev() {
                let what = excerpt(what, (2 * doc.format.width).saturating_sub(who.len() + 12), PLAIN);
                doc.flow(2, [(format!("{who}  "), MUTED)].into_iter().chain(what));
            }
        });
        doc.fact("waiting", &tree.lineage(run.id).take(8).map(name).collect::<Vec<_>>().join(", "));
    }

    /// Who said or found what, if that event is a reason for a later call.
    fn reason(&self, row: Row) -> Option<(String, String)> {
        let (tree, event) = (&self.source.tree, self.source.tree.event(row));
        let run = tree.run(event.run?)?;
        let parent = run.link.and_then(|link| tree.run(link.parent));
        let body = self.source.body(row);
        let who = match event.kind {
            Kind::Start(_) => format!("{} asked", parent.map_or("user".into(), name)),
            Kind::Message(_) => "user said".into(),
            Kind::Response(_) if body.text.is_empty() => format!("{} thought", name(run)),
            Kind::Response(_) => format!("{} said", name(run)),
            Kind::Outcome(_) => tool(tree.call(event.call?)?),
            _ => return None,
        };
        let what = one_line(if body.text.is_empty() { &body.reasoning } else { &body.text }, 240);
        (!what.is_empty()).then(|| (format!("#{} {who}", event.seq), unmarked(&what)))
    }

    /// For a delegation or a request: who would work, at what price, and what that agent has cost so far.
    fn price(&self, doc: &mut Doc, held: &Held) {
        let Some(model) = &held.model else { return };
        let price = match held.price {
            Some(Price { input: 0.0, output: 0.0 }) => "free".into(),
            Some(Price { input, output }) => format!("${input} in, ${output} out per million tokens"),
            None => "price unknown".into(),
        };
        doc.figure("model", &format!("{} · {price}", model_name(model)));
        let agent = held.callee.as_ref().unwrap_or(&held.agent);
        let (mut spent, mut runs) = (Totals::default(), 0);
        for run in self.source.tree.runs().filter(|run| &run.agent == agent && self.moment.has(run.life.start())) {
            spent.add(&self.moment.own(run));
            runs += 1;
        }
        let cost = Some(spent.cost_text()).filter(|cost| !cost.is_empty()).unwrap_or_else(|| dollars(0.0));
        let so_far =
            if runs == 0 { "has not run".into() } else { format!("has cost {cost} in {}", plural(runs, "run")) };
        doc.field("so far", |doc| doc.flow(0, [(agent.to_string(), PLAIN), (format!(" {so_far}"), theme::OWN)]));
    }
}

/// The call that this one would repeat. Its arguments are in `data` if they were not the same.
fn earlier_call(doc: &mut Doc, held: &Held, body: &Body, asked: &str) {
    if let Some(earlier) = &body.data {
        doc.flow(2, [("ran before with the arguments marked ", STRONG), ("-", FAILED)]);
        doc.at_most(CHANGED_LINES, |doc| {
            doc.format.is_exact = false;
            doc.changed_arguments(earlier.as_str(), asked, false);
        });
    }
    match held.status {
        Some(status) => doc.labelled("recorded", theme::status(status).1, 10, |doc| {
            doc.at_most(3, |doc| doc.text(&body.text, PLAIN));
        }),
        None if body.data.is_some() => doc.fact("recorded", "no result for this call's arguments"),
        None => doc.fact("recorded", "no result, so an earlier call may have taken effect"),
    }
}

fn cause(held: &Held) -> String {
    let rule = held.rule.as_deref().unwrap_or_default();
    match held.cause {
        Cause::Repeat => "the rule that no side effect is repeated unasked".into(),
        Cause::Rule => format!("the rule {rule}"),
        Cause::Breakpoint => format!("the breakpoint {rule}"),
        Cause::Pause => "the pause".into(),
        Cause::Tool => "the tool's approval = \"ask\"".into(),
        Cause::Default => "the default, since the tool is not read-only".into(),
        Cause::Replay => "the replay, since the program would really run it again".into(),
        Cause::Limit => format!("the limit {rule}"),
        Cause::Question => String::new(),
    }
}
