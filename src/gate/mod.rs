//! Decides who waits. Approvals, breakpoints, steps, limits and questions share one queue, and only the waiting
//! branch stops.

mod budget;
mod commands;
mod queue;
mod rules;
mod stops;

use std::sync::{Arc, OnceLock};

pub use budget::{Budget, Refusal, Reservation, Spend};
use parking_lot::Mutex;
use queue::Waiting;
use rules::{Action, Ruling};
pub use rules::{Callee, Policy, Proposal, Repeat, Rules};
use stops::Stops;
use tokio::sync::Notify;

use crate::{
    event::{
        Body, CallId, Cause, Decided, Decider, Decision, Event, Held, HoldId, Json, Note, RunId, Stage, Status, Verdict,
    },
    filter::{Filter, Names},
    recording::Recorder,
};

/// The start of every denied call's result.
pub const DENIED: &str = "Denied by the operator.";

/// Why a whole session stops before its root has answered.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// A replay found something other than what was recorded at this `seq`.
    Differs(u64, String),
    /// A replay used up a recording that has no answer.
    EndOfRecording,
    Limit(String),
    /// A call needs a decision that nobody is there to give, and denying it would be no safe default.
    Unasked(String),
    Failed(String),
    /// The session could not start, and nothing ran.
    BadInput(String),
    Interrupted,
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

/// What to do with a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Passage {
    /// With the operator's arguments, if they were edited.
    Run(Option<Json>),
    /// It does not run, and this is its result.
    Instead(Status, String),
}

/// What the model is told before the result of a call that was edited.
pub fn edit_notice(arguments: &Json) -> String {
    format!("The operator changed the arguments to {arguments} before this call ran.\n\n")
}

/// A denied call's result.
pub fn denial(reason: Option<&str>) -> String {
    [DENIED, reason.unwrap_or_default().trim()].join(" ").trim_end().to_owned()
}

/// Called with a few words for each hold that needs the operator.
pub type Bell = Box<dyn Fn(&str) + Send + Sync>;

pub struct Gate {
    recorder: Arc<Recorder>,
    rules: Rules,
    bell: Bell,
    /// Locked before the recorder, never after it.
    state: Mutex<State>,
    names: OnceLock<Names>,
    halt: OnceLock<Halt>,
    /// A request has finished, so there may be room in a budget.
    settled: Notify,
}

#[derive(Default)]
struct State {
    is_attended: bool,
    waiting: std::collections::BTreeMap<HoldId, Waiting>,
    always: Vec<Filter>,
    stops: Stops,
}

impl Gate {
    pub fn new(recorder: Arc<Recorder>, rules: Rules, is_attended: bool, bell: Bell) -> Self {
        let state = Mutex::new(State { is_attended, ..State::default() });
        Self { recorder, rules, bell, state, names: OnceLock::new(), halt: OnceLock::new(), settled: Notify::new() }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Refuses a rule or breakpoint, given now or later, that names none of these.
    pub fn know(&self, names: Names) -> anyhow::Result<()> {
        self.rules.check_names(&names)?;
        self.state.lock().stops.check_names(&names)?;
        _ = self.names.set(names);
        Ok(())
    }

    /// Lets nothing more through, and leaves every hold undecided. Returns the first halt, which may be an earlier one.
    pub fn halt(&self, halt: Halt) -> Halt {
        let first = self.halt.get_or_init(|| halt).clone();
        self.state.lock().waiting.clear();
        self.settled.notify_waiters();
        first
    }

    /// Gets the operator's attention.
    pub fn ring(&self, message: &str) {
        (self.bell)(message);
    }

    /// Fails once the session has halted or can no longer be recorded.
    pub fn check(&self) -> Result<(), Halt> {
        self.halt.get().cloned().map_or(Ok(()), Err)?;
        Ok(self.recorder.check()?)
    }

    /// Decides a call, and waits for the operator if it is held. Dropping the future withdraws the hold.
    pub async fn call(&self, proposal: Proposal) -> Result<Passage, Halt> {
        self.check()?;
        let (run, call, proposal) = (proposal.run, proposal.call, Arc::new(proposal));
        let (cause, rule, soft) = match self.rule(&proposal) {
            Ruling::Run => return Ok(Passage::Run(None)),
            Ruling::Hold { cause, rule, soft } => (cause, rule, soft),
            Ruling::Deny(rule) => {
                let rule = Some(rule);
                let decided =
                    Decided { stage: Stage::Call, verdict: Verdict::Denied, by: Decider::Rule, hold: None, rule };
                self.recorder.record(Event::new(decided).in_run(run).of_call(call), Body::default());
                return Ok(Passage::Instead(Status::Denied, denial(None)));
            }
        };
        let repeat = proposal.repeat.clone().filter(|_| cause == Cause::Repeat);
        let (offer, data) = repeat.map(|repeat| (repeat.result, repeat.arguments)).unwrap_or_default();
        let held = Held {
            tool: Some(proposal.tool.clone()),
            about: Some(proposal.about.clone()).filter(|about| !about.is_empty()),
            status: offer.as_ref().map(|_| Status::Done),
            rule: rule.clone(),
            soft,
            ..self.held(run, Stage::Call, cause, proposal.callee.as_ref())
        };
        let body = Body { text: offer.unwrap_or_default(), data, ..Body::arguments(proposal.arguments.clone()) };
        match self.wait(run, Some(call), held, body, Some(proposal.clone())).await? {
            Some(Decision::Approve { arguments }) => Ok(Passage::Run(arguments)),
            Some(Decision::Answer { result }) => Ok(Passage::Instead(Status::Answered, result)),
            Some(Decision::Deny { reason }) => Ok(Passage::Instead(Status::Denied, denial(reason.as_deref()))),
            _ => self.unasked(&proposal, cause, rule.as_deref()),
        }
    }

    fn unasked(&self, proposal: &Proposal, cause: Cause, rule: Option<&str>) -> Result<Passage, Halt> {
        let (tool, filter) = (&proposal.tool, Filter::term("tool", &proposal.tool));
        let advice = match (cause, rule) {
            (Cause::Repeat, _) => format!("It may repeat a side effect; --allow-repeat '{filter}' would let it run"),
            (_, Some(rule)) => format!("`{rule}` holds it, which --allow does not override; decide it with --control"),
            _ => format!("--allow '{filter}' would let it run"),
        };
        if queue::stops_when_unasked(cause) {
            return Err(self.halt(Halt::Unasked(format!("stopped at {tool}, with nobody to ask. {advice}."))));
        }
        self.warn(proposal.run, Some(proposal.call), format!("denied {tool}, with nobody to ask. {advice}."));
        Ok(Passage::Instead(Status::Denied, denial(None)))
    }

    /// Stops before a model request at a breakpoint or while paused. Returns the operator's refusal, if any.
    pub async fn request(&self, run: RunId, callee: &Callee) -> Result<Option<String>, Halt> {
        self.check()?;
        let Some((cause, rule)) = self.stop(&Action::Request { run, model: &callee.model }) else { return Ok(None) };
        let held = Held { rule, soft: true, ..self.held(run, Stage::Request, cause, Some(callee)) };
        Ok(match self.wait(run, None, held, Body::default(), None).await? {
            Some(Decision::Deny { reason }) => Some(denial(reason.as_deref())),
            _ => None,
        })
    }

    /// Stops at a breakpoint before the caller sees a result. Returns the result, or what the operator put in its place.
    pub async fn result(&self, proposal: &Proposal, status: Status, text: String) -> Result<(Status, String), Halt> {
        // Not checked for a halt: a result that has come must be recorded.
        let Some((cause, rule)) = self.stop(&Action::Result { proposal, status, text: &text }) else {
            return Ok((status, text));
        };
        let held = self.held(proposal.run, Stage::Result, cause, None);
        let held = Held { tool: Some(proposal.tool.clone()), status: Some(status), rule, soft: true, ..held };
        let body = Body { text: text.clone(), ..Body::arguments(proposal.arguments.clone()) };
        Ok(match self.wait(proposal.run, Some(proposal.call), held, body, None).await? {
            Some(Decision::Answer { result }) => (Status::Answered, result),
            _ => (status, text),
        })
    }

    /// Holds something that may contain calls which nobody can list. Returns whether the operator lets it through.
    pub async fn unreadable(&self, run: Option<RunId>, about: &str) -> Result<bool, Halt> {
        self.check()?;
        let (tool, held) = (Some("an unreadable response".into()), self.held(run, Stage::Call, Cause::Rule, None));
        let held = Held { tool, about: Some(about.into()), ..held };
        let decision = self.wait(run, None, held, Body::text(about), None).await?;
        if decision.is_none() {
            self.warn(run, None, format!("{about} A rule is set and there is nobody to ask, so it was not passed on."));
        }
        Ok(matches!(decision, Some(Decision::Approve { .. })))
    }

    /// Puts an agent's question to the operator. `None` if there is nobody to ask.
    pub async fn question(&self, run: impl Into<Option<RunId>>, question: &str) -> Result<Option<String>, Halt> {
        self.check()?;
        let run = run.into();
        let held = self.held(run, Stage::Question, Cause::Question, None);
        Ok(match self.wait(run, None, held, Body::text(question), None).await? {
            Some(Decision::Answer { result }) => Some(result),
            Some(Decision::Deny { reason }) => Some(denial(reason.as_deref())),
            _ => {
                self.warn(
                    run,
                    None,
                    "a question went unanswered, with nobody to ask; answer it with --control.".into(),
                );
                None
            }
        })
    }

    /// Records a warning, which a headless run prints even with `--quiet`.
    pub fn warn(&self, run: impl Into<Option<RunId>>, call: Option<CallId>, text: String) {
        let note = Note { warning: true, ..Note::default() };
        self.recorder.record(Event::new(note).in_run(run).of_call(call), Body::text(text));
    }
}
