//! Relations that some instrumentations leave out of parent ids, found from names and times.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    forest::{Forest, Index, Tie},
    span::{Role, Span},
};
use crate::event::{Micros, Usage};

/// How many earlier spans of a kind are tried for each span, which keeps the work linear.
const NEAREST: usize = 256;
/// Spans are timed by different clocks, and often rounded.
pub const SKEW: Micros = 1000;

pub fn infer(forest: &mut Forest) {
    adopt_heirs(forest);
    adopt_callees(forest);
    drop_echoes(forest);
}

fn with_role(forest: &Forest, role: Role) -> Vec<Index> {
    (0..forest.spans.len()).filter(|&at| forest.spans[at].role == role).collect()
}

/// The last of `candidates` to start no later than `span`, latest first.
fn nearest<'a>(forest: &Forest, candidates: &'a [Index], span: &Span) -> impl Iterator<Item = Index> + use<'a> {
    let count = candidates.partition_point(|&at| forest.spans[at].start <= span.start.saturating_add(SKEW));
    candidates[..count].iter().rev().take(NEAREST).copied()
}

fn encloses(outer: &Span, inner: &Span) -> bool {
    inner.end <= outer.end.saturating_add(SKEW)
}

fn names(tool: &Span, agent: &Span) -> bool {
    let [tool, agent] = [tool, agent].map(|span| span.name.as_deref().unwrap_or_default().as_bytes());
    let plain = |letter: &u8| if matches!(letter, b' ' | b'-') { b'_' } else { letter.to_ascii_lowercase() };
    !agent.is_empty() && tool.windows(agent.len()).any(|part| part.iter().map(plain).eq(agent.iter().map(plain)))
}

/// OpenInference names the agent that handed over, and makes the two siblings.
fn adopt_heirs(forest: &mut Forest) {
    let (mut latest, mut last_call, mut above) = (FxHashMap::default(), FxHashMap::default(), forest.ties.clone());
    for (at, span) in forest.spans.iter().enumerate() {
        let (tie, run) = (&mut above[at], forest.ties[at].run);
        if span.role == Role::Tool {
            last_call.insert(run, at);
        } else if span.role == Role::Agent {
            let giver = span.rare().heir_of.as_ref().and_then(|name| latest.get(&(span.trace, run, Some(name))));
            if let Some(&giver) = giver {
                let call = last_call.get(&Some(giver)).copied().filter(|&call| names(&forest.spans[call], span));
                *tie = Tie { run: Some(giver), call, handoff: true, guess: false };
            }
            latest.insert((span.trace, run, span.name.as_ref()), at);
        }
    }
    forest.ties = above;
}

/// OpenLLMetry and ADK put a called agent beside the tool span that ran it, or beside its caller.
fn adopt_callees(forest: &mut Forest) {
    let (agents, mut tools) = (with_role(forest, Role::Agent), with_role(forest, Role::Tool));
    let mut taken: FxHashSet<_> = agents.iter().filter_map(|&agent| forest.ties[agent].call).collect();
    tools.retain(|tool| !taken.contains(tool));
    let written = forest.ties.clone();
    for at in agents {
        let (agent, tie) = (&forest.spans[at], written[at]);
        if tie.call.is_some() || tie.handoff || agent.rare().status.is_some() {
            continue;
        }
        let fits = |&call: &Index| {
            let (tool, Some(caller)) = (&forest.spans[call], written[call].run) else { return false };
            let is_near = tie.run == Some(caller) || (caller < at && written[caller].run == tie.run);
            let is_free = is_near && tool.trace == agent.trace && encloses(tool, agent) && !taken.contains(&call);
            is_free && (names(tool, agent) || (agent.end - agent.start) / 9 > (tool.end - tool.start) / 10)
        };
        let slack = |&call: &Index| {
            let tool = &forest.spans[call];
            (!names(tool, agent), tool.start.abs_diff(agent.start).saturating_add(tool.end.abs_diff(agent.end)))
        };
        if let Some(call) = nearest(forest, &tools, agent).filter(fits).min_by_key(slack) {
            taken.insert(call);
            forest.ties[at] = Tie { run: written[call].run, call: Some(call), guess: true, handoff: false };
        }
    }
}

/// A client library that is not handed the framework's context reports each model call again, in a trace of its own.
fn drop_echoes(forest: &mut Forest) {
    let (owned, stray): (Vec<_>, Vec<_>) =
        with_role(forest, Role::Model).into_iter().partition(|&at| forest.ties[at].run.is_some());
    let mut echoed = FxHashSet::default();
    for at in stray {
        let echo = &forest.spans[at];
        let Some(usage) = echo.usage.as_deref().filter(|_| echo.parent.is_none()) else { continue };
        // A framework that streams may miss the size of the prompt.
        let is_alike = |own: &Usage| own.output == usage.output && [0, usage.input].contains(&own.input);
        let fits =
            |&at: &Index| encloses(&forest.spans[at], echo) && forest.spans[at].usage.as_deref().is_some_and(is_alike);
        let free = nearest(forest, &owned, echo).filter(fits).filter(|at| !echoed.contains(at));
        if let Some(original) = free.min_by_key(|&at| forest.spans[at].end.abs_diff(echo.end)) {
            echoed.insert(original);
            forest.spans[original].usage = forest.spans[at].usage.take();
            forest.spans[at].role = Role::Other;
        }
    }
}
