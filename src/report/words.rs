//! The few words and signs that every report uses for the same things.

use crate::{
    event::{Body, Decided, Decider, Kind, Micros, Mode, Status, Verdict},
    text::{count, dollars, duration, one_line, plural},
    tree::{Finding, Loaded, Node, RunNode, Symptom, Totals, Tree},
};

/// A name from a recording, safe and of a sane length.
pub fn name(name: &str) -> String {
    one_line(name, 60)
}

/// A call's arguments as one safe line of `key=value`.
pub fn arguments(body: &Body, width: usize) -> String {
    let Some(members) = body.arguments.as_ref().and_then(|arguments| arguments.members()) else {
        return one_line(body.argument_text(), width);
    };
    let pairs = members.iter().take(width).map(|(key, value)| format!("{key}={}", one_line(&value.to_text(), width)));
    one_line(&pairs.collect::<Vec<_>>().join(" "), width)
}

/// The run's id in the tool that recorded it, or else our number.
pub fn run_id(tree: &Tree, run: &RunNode) -> String {
    match &tree.event(run.life.start()).kind {
        Kind::Start(start) => start.source_id.clone(),
        _ => None,
    }
    .unwrap_or_else(|| run.id.to_string())
}

pub fn status(tree: &Tree, node: Node) -> Status {
    tree.now().status(node).unwrap_or(Status::Unknown)
}

/// `None` until the node has ended, and where the file has no times.
pub fn time_taken(tree: &Tree, node: Node) -> Option<Micros> {
    let (start, end) = tree.now().interval(node)?;
    end.filter(|_| start > 0 && status(tree, node) != Status::Missing).map(|end| end - start)
}

pub fn title(tree: &Tree) -> Option<String> {
    tree.header().map(|header| name(&header.title)).filter(|title| !title.is_empty())
}

pub fn is_excerpt(tree: &Tree) -> bool {
    tree.mode() == Some(Mode::Excerpt)
}

pub fn counts(tree: &Tree, elapsed: Micros) -> Vec<String> {
    let (runs, totals) = (tree.runs().filter(|run| !run.loose).count(), tree.totals());
    let counts =
        [plural(runs, "agent run"), plural(totals.model_calls, "model call"), plural(totals.tool_calls, "tool call")];
    (elapsed > 0)
        .then(|| duration(elapsed))
        .into_iter()
        .chain(counts)
        .chain((totals.errors > 0).then(|| plural(totals.errors, "error")))
        .collect()
}

pub fn usage(totals: &Totals) -> String {
    let Some(usage) = totals.tokens() else { return "tokens and cost unknown".into() };
    let cached = if usage.cache_read > 0 { format!(", {} of them cached", count(usage.cache_read)) } else { "".into() };
    let (input, output) = (count(usage.input), count(usage.output));
    let cost = Some(totals.cost_text()).filter(|cost| cost != "?").unwrap_or_else(|| "cost unknown".into());
    let saved = Some(totals.saved()).filter(|&saved| saved > 0.0);
    let saved = saved.map(|saved| format!(", of which {} was replayed and not paid again", dollars(saved)));
    format!("{} tokens ({input} in{cached}; {output} out) · {cost}{}", totals.tokens_text(), saved.unwrap_or_default())
}

/// Why the session stopped early, and what the file lacks.
pub fn caveats(Loaded { tree, bodies, damaged }: &Loaded) -> Vec<String> {
    let missing = tree.runs().filter(|run| run.life.last() == Status::Missing).count();
    let caveats = [
        tree.finished().map(|row| one_line(&bodies.shown(tree.entry(row).body).text, 400)),
        is_excerpt(tree).then(|| "an excerpt, with content removed".into()),
        (missing > 0).then(|| format!("no records of {}", plural(missing, "agent run"))),
        (*damaged > 0).then(|| format!("{} skipped", plural(*damaged, "damaged line"))),
    ];
    caveats.into_iter().flatten().filter(|caveat| !caveat.is_empty()).collect()
}

/// Plain errors are the commonest findings and say the least, so they come last.
pub fn findings(tree: &Tree) -> Vec<&Finding> {
    let mut findings: Vec<_> = tree.findings().all().collect();
    findings.sort_by_key(|finding| finding.symptom == Symptom::Error);
    findings
}

/// The start of the error that a finding is about.
pub fn quote(Loaded { tree, bodies, .. }: &Loaded, finding: &Finding, width: usize) -> Option<String> {
    let row = finding.rows[0];
    let is_error = tree.status_of(row).is_some_and(Status::is_error) && finding.symptom != Symptom::CutOff;
    is_error.then(|| one_line(&bodies.shown(tree.entry(row).body).text, width)).filter(|quote| !quote.is_empty())
}

pub fn decision(decided: &Decided) -> String {
    let verdict = match decided.verdict {
        Verdict::Approved => "approved",
        Verdict::Edited => "edited",
        Verdict::Denied => "denied",
        Verdict::Answered => "answered",
        Verdict::Raised => "limit raised",
        Verdict::Expired => return "never decided".into(),
    };
    match decided.by {
        Decider::Operator => format!("{verdict} by the operator"),
        Decider::Rule => format!("{verdict} by a rule"),
        Decider::Fork => format!("{verdict} by the fork"),
        Decider::Nobody => format!("{verdict}, with nobody to ask"),
    }
}
