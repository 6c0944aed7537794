//! The operator's commands to the gate. One that is refused changes nothing.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Gate, Proposal, State, queue::Waiting, rules::Ruling, stops::Stride};
use crate::{
    event::{Body, Cause, Command, Controls, Decision, Event, HoldId, Rejected, Stage, Step, Target},
    filter::Filter,
};

const GO_ON: Decision = Decision::Approve { arguments: None };

impl Gate {
    /// Carries out or rejects a command that concerns the gate, and hands back any other.
    pub fn obey(&self, command: Command) -> Option<Command> {
        let state = &mut *self.state.lock();
        let is_decision = matches!(command, Command::Decide(..));
        let outcome = match command {
            Command::Decide(target, decision) => self.decide(state, target, decision),
            Command::Always { filter } => self.always(state, &filter),
            Command::Step { step, hold } => self.step(state, step, hold),
            Command::Pause => {
                state.stops.resume();
                state.stops.is_paused = state.is_attended;
                Ok(())
            }
            Command::Continue => {
                state.stops.resume();
                self.release_where(state, "continue", |_, waiting| waiting.held.soft);
                Ok(())
            }
            Command::Break { filter } => self.parse(&filter).map(|f| state.stops.add(f, &self.recorder.tree())),
            Command::ToggleBreak { id } => breakpoint(state, id).map(|at| state.stops.breakpoints[at].0.off ^= true),
            Command::DeleteBreak { id } => breakpoint(state, id).map(|at| drop(state.stops.breakpoints.remove(at))),
            Command::Malformed { reason } => Err(anyhow!(reason)),
            other => return Some(other),
        };
        match outcome {
            Err(error) => self.reject(format!("{error:#}")),
            Ok(()) if is_decision => {}
            Ok(()) => self.record_controls(state),
        }
        None
    }

    pub fn reject(&self, reason: String) {
        self.recorder.record(Event::new(Rejected { reason }), Body::default());
    }

    pub(super) fn record_controls(&self, state: &State) {
        let controls = Controls {
            paused: state.stops.is_paused,
            breakpoints: state.stops.breakpoints.iter().map(|(breakpoint, _)| breakpoint.clone()).collect(),
            allowed: state.always.iter().map(Filter::to_string).collect(),
        };
        self.recorder.record(Event::new(controls), Body::default());
    }

    fn parse(&self, filter: &str) -> Result<Filter> {
        let filter: Filter = filter.parse()?;
        self.check_names(&filter)?;
        Ok(filter)
    }

    /// Fails if the filter names a tool or an agent that is known not to exist.
    pub fn check_names(&self, filter: &Filter) -> Result<()> {
        self.names.get().map_or(Ok(()), |names| filter.check_names(names))
    }

    fn decide(&self, state: &mut State, target: Target, decision: Decision) -> Result<()> {
        let waiting = match target {
            Target::Hold(hold) => state.waiting.get(&hold).with_context(|| format!("hold {hold} is not waiting"))?,
            Target::Both(hold, call) => (state.waiting.get(&hold).filter(|waiting| waiting.call == Some(call)))
                .with_context(|| format!("call {call} is not waiting in hold {hold}"))?,
            Target::Call(call) => (state.waiting.values())
                .find(|waiting| waiting.call == Some(call) && waiting.held.stage == Stage::Call)
                .with_context(|| format!("call {call} is not held"))?,
        };
        let decision = self.fit(state, waiting, decision)?;
        self.release(state, waiting.held.hold, decision, None);
        Ok(())
    }

    /// The decision as it applies to this hold, or why it cannot.
    fn fit(&self, state: &State, waiting: &Waiting, decision: Decision) -> Result<Decision> {
        use Decision::*;
        let limit = waiting.held.limit.unwrap_or_default();
        Ok(match (waiting.held.stage, decision, &waiting.proposal) {
            (_, Approve { arguments: Some(arguments) }, Some(proposal)) if arguments != proposal.arguments => {
                (proposal.validate)(&arguments).map_err(|problem| anyhow!(problem))?;
                let edited = Proposal { arguments: arguments.clone(), ..Proposal::clone(proposal) };
                if let (Ruling::Deny(rule), _) = self.consult(state, &edited) {
                    bail!("the edited call is denied by `{rule}`");
                }
                Approve { arguments: Some(arguments) }
            }
            (Stage::Call, Approve { .. }, _) => GO_ON,
            (_, Approve { arguments: Some(_) }, _) => bail!("only a call that has not run takes `arguments`"),
            (Stage::Limit, Approve { .. }, _) => Raise { limit: if limit > 0.0 { 2.0 * limit } else { 1.0 } },
            (Stage::Limit, Raise { limit: new }, _) if new > limit => Raise { limit: new },
            (Stage::Limit, Raise { .. }, _) => bail!("the new limit must be above {limit}"),
            (_, Raise { .. }, _) => bail!("only a limit can be raised"),
            (Stage::Question, Approve { .. }, _) => bail!("a question needs an answer, or a denial"),
            (Stage::Result, Deny { .. }, _) => bail!("the call has already run; approve its result, or answer instead"),
            (Stage::Request | Stage::Limit, Answer { .. }, _) => {
                bail!("only a call, result or question takes an answer")
            }
            (_, decision, _) => decision,
        })
    }

    fn always(&self, state: &mut State, filter: &str) -> Result<()> {
        let rule = self.parse(filter)?;
        rule.check_rule()?;
        state.always.push(rule);
        self.release_where(state, filter, |state, waiting| {
            waiting.proposal.as_ref().is_some_and(|proposal| self.consult(state, proposal).1)
        });
        Ok(())
    }

    fn step(&self, state: &mut State, step: Step, hold: Option<HoldId>) -> Result<()> {
        let waiting = match hold {
            Some(hold) => state.waiting.get(&hold).with_context(|| format!("hold {hold} is not waiting"))?,
            None => state.waiting.values().rfind(|waiting| waiting.held.soft).context("nothing is paused")?,
        };
        ensure!(waiting.held.soft, "this hold needs a decision, and stepping does not give one");
        let (hold, run) = (waiting.held.hold, waiting.run.unwrap_or_default());
        let stride = match step {
            Step::Into => None,
            Step::Over => waiting.call.map(Stride::Over),
            Step::Out => Some(Stride::Out(run)),
        };
        state.stops.is_paused = true;
        state.stops.strides.retain(|earlier| !earlier.covers(run, &self.recorder.tree()));
        state.stops.strides.extend(stride);
        self.release_where(state, "step", |_, waiting| {
            let is_covered = |(stride, run): (Stride, _)| stride.covers(run, &self.recorder.tree());
            waiting.held.hold == hold
                || (waiting.held.cause == Cause::Pause && stride.zip(waiting.run).is_some_and(is_covered))
        });
        Ok(())
    }

    fn release_where(&self, state: &mut State, rule: &str, is_released: impl Fn(&State, &Waiting) -> bool) {
        let released = state.waiting.values().filter(|waiting| is_released(state, waiting));
        for hold in released.map(|waiting| waiting.held.hold).collect::<Vec<_>>() {
            self.release(state, hold, GO_ON, Some(rule));
        }
    }
}

fn breakpoint(state: &State, id: u32) -> Result<usize> {
    let position = state.stops.breakpoints.iter().position(|(breakpoint, _)| breakpoint.id == id);
    position.with_context(|| format!("there is no breakpoint {id}"))
}
