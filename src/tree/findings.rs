//! Symptoms that can be read off the events. They point at evidence and claim no root cause.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{CallNode, Row, RunNode, Tree};
use crate::{
    event::{Hash, Kind, Name, Outcome, Response, RunId, Status, Stop},
    filter::FINDINGS,
    text::one_line,
};

/// The share of a model's context, in percent, from which it counts as nearly full.
const NEARLY_FULL: u64 = 90;
/// Looking at something a second time, after this many other calls, is routine.
const LONG_AGO: u32 = 3;

/// In the order of [`FINDINGS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symptom {
    Repeat,
    Cycle,
    Undelivered,
    IgnoredFailure,
    CutOff,
    BadCall,
    Context,
    Error,
}

impl Symptom {
    /// The value for `finding:`.
    pub fn name(self) -> &'static str {
        FINDINGS[self as usize]
    }
}

/// One symptom, with every place where it showed in the same way.
#[derive(Clone, Debug)]
pub struct Finding {
    pub symptom: Symptom,
    /// Holds names from the run, so it needs `text::visible`.
    pub message: String,
    /// The evidence, in the order found. Never empty.
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Findings {
    groups: IndexMap<(Symptom, Hash), Finding, FxBuildHasher>,
    by_row: FxHashMap<Row, Vec<usize>>,
    /// Each occurrence in the order raised, with the run that showed it.
    raised: Vec<(RunId, Symptom)>,
    /// By a hash of run, tool, arguments and result: how many calls the run had made when it last got that result, or
    /// `None` once it has got it twice.
    seen: FxHashMap<Hash, Option<u32>>,
    /// By parent, the `end` rows of children whose answers no request has held yet, and by agent of those that failed.
    unread: FxHashMap<RunId, Vec<Row>>,
    failed: FxHashMap<RunId, IndexMap<Name, Vec<Row>, FxBuildHasher>>,
}

impl Findings {
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Finding> + ExactSizeIterator {
        self.groups.values()
    }

    /// The findings for which this row is evidence.
    pub fn at(&self, row: Row) -> impl Iterator<Item = &Finding> {
        self.by_row.get(&row).into_iter().flatten().map(|&group| &self.groups[group])
    }

    pub fn raised(&self) -> &[(RunId, Symptom)] {
        &self.raised
    }
}

/// An occurrence. Those with the same message and detail form one finding.
struct Sign {
    symptom: Symptom,
    row: Row,
    message: String,
    detail: Hash,
}

impl Sign {
    fn new(symptom: Symptom, row: Row, message: String) -> Self {
        Self { symptom, row, message, detail: Hash::default() }
    }
}

impl Tree {
    pub(super) fn look_for_symptoms(&mut self, row: Row) {
        let event = self.event(row);
        let Some(id) = event.run.filter(|&run| self.run(run).is_some()) else { return };
        let signs = match &event.kind {
            Kind::Start(_) => self.cycle(row, &self.runs[&id]).into_iter().collect(),
            Kind::Response(response) => {
                let signs = in_response(row, &self.runs[&id], response);
                // An imported request's time is often only the earliest that it can have been.
                self.findings.unread.remove(&id);
                signs
            }
            Kind::Outcome(outcome) => self.in_result(row, id, outcome.clone()).into_iter().collect(),
            Kind::End(end) => self.at_end(row, id, end.status),
            Kind::Request(_) => return drop(self.findings.unread.remove(&id)),
            _ => return,
        };
        for Sign { symptom, row, message, detail } in signs {
            let entry = self.findings.groups.entry((symptom, detail.then(&message)));
            self.findings.by_row.entry(row).or_default().push(entry.index());
            entry.or_insert(Finding { symptom, message, rows: Vec::new() }).rows.push(row);
            self.findings.raised.push((id, symptom));
        }
    }

    /// An agent that calls itself on a new task is plain recursion, and a hand-off back is routine.
    fn cycle(&self, row: Row, run: &RunNode) -> Option<Sign> {
        const NEAREST: usize = 64;
        let link = run.link.filter(|link| !link.handoff && !run.guess)?;
        let parent = self.run(link.parent)?;
        let is_same_task = |above: &RunNode| run.task != Hash::default() && above.task == run.task;
        let mut above = self.lineage(parent.id).take(NEAREST);
        // Claude Code's sub-agents share a few types, and only their descriptions tell them apart.
        let is_same_agent = |above: &RunNode| above.agent == run.agent && above.display == run.display;
        above.find(|above| is_same_agent(above) && (parent.agent != run.agent || is_same_task(above)))?;
        let message = format!("{} delegates to {}, which is already waiting above it", parent.name(), run.name());
        Some(Sign::new(Symptom::Cycle, row, message))
    }

    fn in_result(&mut self, row: Row, run: RunId, outcome: Outcome) -> Option<Sign> {
        let call = self.event(row).call.and_then(|call| self.calls.get(&call)).filter(|call| call.again.is_none())?;
        let (agent, CallNode { tool, arguments, .. }) = (self.runs[&run].name(), call);
        let detail = arguments.then(tool.as_bytes()).then(outcome.hash.0.to_le_bytes());
        let is_hashed = *arguments != Hash::default() && outcome.hash != Hash::default();
        let (key, made) = (detail.then(run.to_le_bytes()), self.runs[&run].calls.len() as u32);
        let is_repeat = is_hashed
            && self.findings.seen.insert(key, Some(made)).is_some_and(|before| {
                self.findings.seen.insert(key, None);
                before.is_none_or(|before| made - before <= LONG_AGO || outcome.status.is_error())
            });
        let (symptom, message, detail) = match outcome.status {
            _ if is_repeat => {
                (Symptom::Repeat, format!("{agent} repeated {tool} with the same arguments and result"), detail)
            }
            Status::NoSuchTool => (Symptom::BadCall, format!("{agent} called {tool}, which it lacks"), Hash::default()),
            Status::BadArguments => (Symptom::BadCall, format!("{agent} gave {tool} bad arguments"), outcome.hash),
            Status::TimedOut => (Symptom::Error, format!("{tool} timed out"), Hash::default()),
            status if status.is_error() && call.runs.is_empty() => {
                (Symptom::Error, format!("{tool} failed"), outcome.hash)
            }
            _ => return None,
        };
        Some(Sign { symptom, row, message, detail })
    }

    fn at_end(&mut self, row: Row, id: RunId, status: Status) -> Vec<Sign> {
        self.tell_parent(row, id, status);
        let (unread, failed) = (self.findings.unread.remove(&id), self.findings.failed.remove(&id));
        let (run, mut signs) = (&self.runs[&id], Vec::new());
        let child = |row| self.event(row).run.and_then(|child| self.run(child)).map(|child| (row, child));
        // An attached program that sent no result may have made the child's answer its own.
        let is_excused = |child: &RunNode| {
            let result = child.call().and_then(|call| self.call(call)?.result).map(|row| &self.event(row).kind);
            matches!(result, Some(Kind::Outcome(outcome)) if outcome.background || outcome.status == Status::Unknown)
        };
        if status != Status::HandedOff && !run.requests.is_empty() {
            for (row, child) in unread.into_iter().flatten().filter_map(child).filter(|(_, c)| !is_excused(c)) {
                let message = format!("{}'s answer never reached {}", child.name(), run.name());
                signs.push(Sign::new(Symptom::Undelivered, row, message));
            }
        }
        if status == Status::Done {
            for (row, child) in failed.into_iter().flatten().flat_map(|(_, rows)| rows).filter_map(child) {
                let how = if child.life.last() == Status::Empty { "gave no answer" } else { "failed" };
                let message = format!("{} {how}, and {} still ended as done", child.name(), run.name());
                signs.push(Sign::new(Symptom::IgnoredFailure, row, message));
            }
        }
        signs
    }

    fn tell_parent(&mut self, row: Row, id: RunId, status: Status) {
        let run = &self.runs[&id];
        // An agent that took the conversation over answers in the place of the one that was called.
        let Some(link) = self.lineage(id).filter_map(|above| above.link).find(|link| !link.handoff) else { return };
        let call = link.call.and_then(|call| self.calls.get(&call));
        if call.is_some_and(|call| call.again.is_some()) {
            return;
        }
        if status.is_error() {
            self.findings.failed.entry(link.parent).or_default().entry(run.agent.clone()).or_default().push(row);
        } else if status == Status::Done {
            // A later run of the same agent that succeeds makes the failure good.
            if let Some(rows) = self.findings.failed.get_mut(&link.parent).and_then(|by| by.get_mut(&run.agent)) {
                rows.drain(..rows.partition_point(|&failure| failure < run.life.start()));
            }
            if call.is_some() {
                self.findings.unread.entry(link.parent).or_default().push(row);
            }
        }
    }
}

fn in_response(row: Row, run: &RunNode, response: &Response) -> Vec<Sign> {
    let (agent, mut signs) = (run.name(), Vec::new());
    if response.stop == Stop::Length {
        signs.push(Sign::new(Symptom::CutOff, row, format!("{agent}'s answer was cut off at the output limit")));
    } else if let Some(error) = &response.error {
        signs.push(Sign::new(Symptom::Error, row, format!("a model request failed: {}", one_line(error, 120))));
    }
    if let Some((usage, window)) = response.usage.zip(response.window)
        && usage.input >= window / 100 * NEARLY_FULL
    {
        signs.push(Sign::new(Symptom::Context, row, format!("{agent}'s context is over {NEARLY_FULL}% full")));
    }
    signs
}
