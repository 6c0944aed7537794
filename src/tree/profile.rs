//! Where the time and the money went.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{CallNode, Node, Row, RunNode, Totals, Tree};
use crate::event::{Kind, Micros, Name, RunId, Status};

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// From the first run's start to the last event.
    pub elapsed: Micros,
    /// How long at least one action was held.
    pub waiting: Micros,
    /// Dearest first, then by tokens and time.
    pub agents: Vec<AgentShare>,
    /// Slowest first. A delegation counts under its agent instead.
    pub tools: Vec<ToolShare>,
    /// The chain of work that set the elapsed time, in order. What it leaves of `elapsed` was idle.
    pub critical_path: Vec<Stretch>,
}

/// Every run of one agent, without their children.
#[derive(Clone, Debug, Default)]
pub struct AgentShare {
    pub name: Name,
    pub runs: u32,
    pub totals: Totals,
    /// Spent waiting for the model. Parallel runs add up, so it can exceed the elapsed time.
    pub model_time: Micros,
}

#[derive(Clone, Debug, Default)]
pub struct ToolShare {
    pub name: Name,
    pub calls: u32,
    pub errors: u32,
    /// Without the time that its calls were held.
    pub time: Micros,
}

/// A time for which a run waited on one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub run: RunId,
    pub activity: Activity,
    /// The `request`, `call`, `held` or `start` event.
    pub row: Row,
    pub start: Micros,
    pub end: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Model,
    Tool,
    Operator,
    /// The whole of `run`. The critical path has what the run did instead.
    Agent,
}

impl Stretch {
    pub fn duration(&self) -> Micros {
        self.end.saturating_sub(self.start)
    }
}

impl Tree {
    /// When the first run started, and when the last event happened. A time of 0 is unknown.
    pub fn period(&self) -> (Micros, Micros) {
        let starts = self.runs().map(|run| self.event(run.life.start()).t).filter(|&t| t > 0);
        // `finished` is written on quitting, which may be long after the last answer.
        let is_idle = self.roots().all(|root| !self.heir(root).life.last().is_open());
        let events = self.entries.iter().zip(0..).filter(|&(_, row)| !is_idle || self.finished != Some(row));
        let last = events.map(|(entry, _)| entry.event.t).max().unwrap_or_default();
        (starts.min().unwrap_or(last), last)
    }

    /// Work that is still open counts up to the last event.
    pub fn profile(&self) -> Profile {
        let (first, last) = self.period();
        let clock = Clock { tree: self, first, last };
        let mut agents = IndexMap::<&str, AgentShare, FxBuildHasher>::default();
        let mut holds = Vec::new();
        for run in self.runs() {
            let share = agents
                .entry(&run.agent)
                .or_insert_with(|| AgentShare { name: run.agent.clone(), ..Default::default() });
            share.runs += 1;
            share.totals.add(&run.own);
            share.model_time = share.model_time.saturating_add(total(clock.requests(run)));
            holds.extend(clock.holds(run));
        }
        let mut agents: Vec<_> = agents.into_values().collect();
        agents.sort_by_key(|AgentShare { totals, model_time, .. }| {
            // Costs are never negative, so their bits sort as they do.
            Reverse((totals.known_cost().to_bits(), totals.tokens().map(|usage| usage.total()), *model_time))
        });
        let (tools, critical_path) = (clock.tools(), clock.critical_path());
        Profile { elapsed: last - first, waiting: covered(holds), agents, tools, critical_path }
    }
}

pub fn total(stretches: impl IntoIterator<Item = Stretch>) -> Micros {
    stretches.into_iter().fold(0, |sum, stretch| sum.saturating_add(stretch.duration()))
}

/// The time within at least one of the stretches.
fn covered(mut stretches: Vec<Stretch>) -> Micros {
    stretches.sort_by_key(|stretch| stretch.start);
    let mut reached = 0;
    total(stretches.into_iter().map(|stretch| {
        let start = stretch.start.max(reached);
        reached = reached.max(stretch.end);
        Stretch { start, ..stretch }
    }))
}

#[derive(Clone, Copy)]
struct Clock<'a> {
    tree: &'a Tree,
    first: Micros,
    last: Micros,
}

impl Clock<'_> {
    fn stretch(self, run: RunId, activity: Activity, from: Row, to: Option<Row>) -> Stretch {
        let end = to.map_or(self.last, |row| self.tree.event(row).t).max(self.first);
        let start = self.tree.event(from).t;
        Stretch { run, activity, row: from, start: if start == 0 { end } else { start }, end }
    }

    /// What never got its closing event lasted no longer than its run.
    fn end_of(self, run: RunId) -> Option<Row> {
        self.tree.run(run).filter(|run| !run.life.last().is_open()).map(|run| run.end.unwrap_or(run.life.start()))
    }

    fn requests(self, run: &RunNode) -> impl Iterator<Item = Stretch> {
        let exchanges = run.requests.iter().filter_map(move |&id| self.tree.exchange(id));
        exchanges.map(move |it| self.stretch(run.id, Activity::Model, it.request, it.response.or(self.end_of(run.id))))
    }

    fn holds(self, run: &RunNode) -> impl Iterator<Item = Stretch> {
        run.rows.iter().filter_map(move |&row| {
            let Kind::Held(held) = &self.tree.event(row).kind else { return None };
            Some(self.stretch(run.id, Activity::Operator, row, self.tree.hold(held.hold)?.decided))
        })
    }

    /// The times for which a call was neither held nor finished.
    fn work(self, call: &CallNode) -> impl Iterator<Item = Stretch> {
        let changes = call.life.until(Row::MAX);
        changes.iter().enumerate().filter(|(_, (_, status))| *status == Status::Running).map(move |(at, &(from, _))| {
            let to = changes.get(at + 1).map(|&(row, _)| row).or(self.end_of(call.run));
            Stretch { row: call.life.start(), ..self.stretch(call.run, Activity::Tool, from, to) }
        })
    }

    fn whole(self, run: &RunNode) -> Stretch {
        let tree = self.tree;
        let mut whole = self.stretch(run.id, Activity::Agent, run.life.start(), self.end_of(tree.heir(run).id));
        // The clocks of other tools can have a child end just after its parent has the answer.
        let result = run.call().and_then(|call| tree.call(call)?.result).map(|row| tree.event(row));
        if let Some(result) = result.filter(|it| matches!(&it.kind, Kind::Outcome(outcome) if !outcome.background))
            && !run.link.is_some_and(|link| link.handoff)
        {
            whole.end = whole.end.min(result.t);
        }
        whole
    }

    fn tools(self) -> Vec<ToolShare> {
        let mut tools = IndexMap::<&str, ToolShare, FxBuildHasher>::default();
        for call in self.tree.calls().filter(|call| call.runs.is_empty()) {
            let share =
                tools.entry(&call.tool).or_insert_with(|| ToolShare { name: call.tool.clone(), ..Default::default() });
            share.calls += 1;
            share.errors += u32::from(self.tree.now().status(Node::Call(call.id)).is_some_and(Status::is_error));
            share.time = share.time.saturating_add(total(self.work(call)));
        }
        let mut tools: Vec<_> = tools.into_values().collect();
        tools.sort_by_key(|share| Reverse((share.time, share.calls)));
        tools
    }

    /// Everything that a run waited on.
    fn waits(self, run: &RunNode) -> Vec<Stretch> {
        let tree = self.tree;
        let calls = run.calls.iter().filter_map(|&id| tree.call(id)).filter(|it| it.runs.is_empty());
        let children = run.children.iter().filter_map(|&id| tree.run(id));
        let own = self.requests(run).chain(self.holds(run)).chain(calls.flat_map(|call| self.work(call)));
        own.chain(children.map(|child| self.whole(child))).collect()
    }

    /// Walks back from the end, each time to whatever finished last before the present step could begin.
    fn critical_path(self) -> Vec<Stretch> {
        let (mut path, mut pending) = (Vec::new(), Vec::new());
        let roots = self.tree.roots().map(|root| self.whole(root)).collect();
        pending.extend(chain(roots, self.first, self.last));
        while let Some(stretch) = pending.pop() {
            match self.tree.run(stretch.run) {
                Some(run) if stretch.activity == Activity::Agent => {
                    let inner = chain(self.waits(run), stretch.start, stretch.end);
                    // A child without records still took its time.
                    path.extend(inner.is_empty().then_some(stretch));
                    pending.extend(inner);
                }
                _ => path.push(stretch),
            }
        }
        path
    }
}

/// The stretches that follow one another back from `end`, latest first.
fn chain(mut stretches: Vec<Stretch>, start: Micros, mut end: Micros) -> Vec<Stretch> {
    stretches.sort_by_key(|stretch| (Reverse(stretch.end), stretch.start));
    stretches.retain_mut(|stretch| {
        stretch.start = stretch.start.max(start);
        let is_next = stretch.end <= end && stretch.duration() > 0;
        if is_next {
            end = stretch.start;
        }
        is_next
    });
    stretches
}

#[cfg(test)]
mod tests {
    use super::{Activity::*, *};
    use crate::tree::sample::Sample;

    const SECOND: Micros = 1_000_000;

    #[test]
    fn the_path_goes_through_the_child_that_finished_last() {
        let tree = Sample::trip(&[("Kannur", "sun"), ("Kochi", "rain")]).load().tree;
        let profile = tree.profile();
        let path: Vec<_> =
            profile.critical_path.iter().map(|it| (it.run, it.activity, it.duration() / SECOND)).collect();
        let (manager, kannur) = (1, tree.runs().nth(1).unwrap().id);
        let child = [(kannur, Model, 1), (kannur, Tool, 2), (kannur, Model, 1)];
        let rest = [(manager, Model, 1), (manager, Operator, 5), (manager, Tool, 1), (manager, Model, 1)];
        assert_eq!(path, [&[(manager, Model, 1)][..], &child, &rest].concat());
        assert_eq!((profile.elapsed, profile.waiting), (17 * SECOND, 5 * SECOND));
    }

    #[test]
    fn shares_leave_out_children_and_time_held() {
        let profile = Sample::trip(&[("Kannur", "sun"), ("Kochi", "rain")]).load().tree.profile();
        let agents: Vec<_> = profile.agents.iter().map(|it| (&*it.name, it.runs, it.totals.cost())).collect();
        assert_eq!(agents, [("researcher", 2, Some(0.04)), ("manager", 1, Some(0.03))]);
        let tools: Vec<_> = profile.tools.iter().map(|it| (&*it.name, it.calls, it.errors, it.time / SECOND)).collect();
        assert_eq!(tools, [("weather", 2, 0, 4), ("book", 1, 1, 1)]);
    }

    #[test]
    fn overlapping_holds_count_once() {
        let stretch = |(start, end)| Stretch { run: 1, activity: Operator, row: 0, start, end };
        assert_eq!(covered([(5, 9), (1, 6), (2, 3), (20, 21)].map(stretch).into()), 9);
    }
}
