//! The queue of held actions: joining it, and leaving it with or without a decision.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Callee, Gate, Halt, Proposal, State};
use crate::event::{Body, CallId, Cause, Decided, Decider, Decision, Event, Held, HoldId, RunId, Stage, Verdict};

pub(super) struct Waiting {
    pub run: Option<RunId>,
    pub call: Option<CallId>,
    pub held: Held,
    /// At the call stage.
    pub proposal: Option<Arc<Proposal>>,
    /// `None` says that there is nobody to ask.
    reply: oneshot::Sender<Option<Decision>>,
}

/// Denying these would let the run go on as if the call had never happened.
pub(super) fn stops_when_unasked(cause: Cause) -> bool {
    matches!(cause, Cause::Repeat | Cause::Replay)
}

/// Takes a hold out of the queue when its waiter is dropped.
struct Withdrawal<'a>(&'a Gate, HoldId);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let waiting = self.0.state.lock().waiting.remove(&self.1);
        if let Some(waiting) = waiting {
            self.0.record_decision(&waiting, Verdict::Expired, Decider::Nobody, None, Body::default());
        }
    }
}

impl Gate {
    pub(super) fn held(
        &self,
        run: impl Into<Option<RunId>>,
        stage: Stage,
        cause: Cause,
        callee: Option<&Callee>,
    ) -> Held {
        let agent = run.into().and_then(|run| Some(self.recorder.tree().run(run)?.agent.clone()));
        Held {
            hold: self.recorder.next_hold(),
            stage,
            agent: agent.unwrap_or_default(),
            cause,
            tool: None,
            rule: None,
            about: None,
            soft: false,
            callee: callee.map(|callee| callee.agent.clone()),
            model: callee.map(|callee| callee.model.clone()),
            price: callee.and_then(|callee| callee.price),
            status: None,
            limit: None,
        }
    }

    /// Waits for the operator's decision. `None` if there is nobody to ask.
    pub(super) async fn wait(
        &self,
        run: impl Into<Option<RunId>>,
        call: Option<CallId>,
        held: Held,
        body: Body,
        proposal: Option<Arc<Proposal>>,
    ) -> Result<Option<Decision>, Halt> {
        let (run, hold, (reply, decision)) = (run.into(), held.hold, oneshot::channel());
        let _withdrawal = Withdrawal(self, hold);
        {
            let mut state = self.state.lock();
            self.recorder.record(Event::new(held.clone()).in_run(run).of_call(call), body);
            self.check()?;
            if state.is_attended && held.cause != Cause::Pause {
                self.ring(&format!("{} waits at {}", held.agent, held.tool.as_deref().unwrap_or("a hold")));
            }
            state.waiting.insert(hold, Waiting { run, call, held, proposal, reply });
            if !state.is_attended {
                self.give_up(&mut state, hold);
            }
        }
        let decision = decision.await;
        self.check()?;
        Ok(decision.ok().flatten())
    }

    /// From now on there is nobody to ask.
    pub fn leave(&self) {
        let mut state = self.state.lock();
        state.is_attended = false;
        state.stops.resume();
        while let Some(&hold) = state.waiting.keys().next() {
            self.give_up(&mut state, hold);
        }
    }

    fn give_up(&self, state: &mut State, hold: HoldId) {
        let Some(waiting) = state.waiting.remove(&hold) else { return };
        let Held { stage, cause, .. } = waiting.held;
        let goes_on = matches!(stage, Stage::Request | Stage::Result) || cause == Cause::Pause;
        if !stops_when_unasked(cause) {
            let verdict = if goes_on { Verdict::Approved } else { Verdict::Denied };
            self.record_decision(&waiting, verdict, Decider::Nobody, None, Body::default());
        }
        _ = waiting.reply.send(goes_on.then_some(Decision::Approve { arguments: None }));
    }

    /// Ends a hold with the operator's decision, which has been checked.
    pub(super) fn release(&self, state: &mut State, hold: HoldId, decision: Decision, rule: Option<&str>) {
        let Some(waiting) = state.waiting.remove(&hold) else { return };
        let (verdict, body) = match &decision {
            Decision::Approve { arguments: Some(arguments) } => (Verdict::Edited, Body::arguments(arguments.clone())),
            Decision::Approve { arguments: None } => (Verdict::Approved, Body::default()),
            Decision::Deny { reason } => (Verdict::Denied, Body::text(reason.clone().unwrap_or_default())),
            Decision::Answer { result } => (Verdict::Answered, Body::text(result)),
            Decision::Raise { limit } => (Verdict::Raised, Body::text(limit.to_string())),
        };
        self.record_decision(&waiting, verdict, Decider::Operator, rule, body);
        _ = waiting.reply.send(Some(decision));
    }

    fn record_decision(&self, waiting: &Waiting, verdict: Verdict, by: Decider, rule: Option<&str>, body: Body) {
        let Held { stage, hold, .. } = waiting.held;
        let decided = Decided { stage, verdict, by, hold: Some(hold), rule: rule.map(str::to_owned) };
        self.recorder.record(Event::new(decided).in_run(waiting.run).of_call(waiting.call), body);
    }
}
