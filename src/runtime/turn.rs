//! One turn of a run: whatever steers it, then the model's reply, from the recording or live with retries.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::{
    Runtime,
    history::History,
    kit::specs,
    run::{Ending, Run},
};
use crate::{
    compare,
    event::{Body, Event, Json, Kind, Mode, Name, Override, Request, RequestId, Response, Status, Stop},
    feed::Edit,
    gate::{Callee, Halt, Refusal, Spend},
    recording::Stream,
    replay::{PastCall, PastTurn, Step},
    scenario::Agent,
    tree::Row,
    wire::{self, Said},
};

pub enum Asked {
    Turn(Turn),
    Ended(Ending),
}

pub struct Turn {
    pub said: Said,
    /// How many messages came before the reply.
    pub history: usize,
    pub is_replayed: bool,
    pub past_calls: VecDeque<PastCall>,
}

impl Runtime {
    pub(super) async fn ask(&self, run: &mut Run) -> Result<Asked, Halt> {
        self.steer(run)?;
        let mut attempt = 0;
        if let Some(asked) = self.ask_recording(run, &mut attempt)? {
            return Ok(asked);
        }
        run.past = None;
        self.pass_the_end()?;
        let cancel = run.handle.cancel.clone();
        match cancel
            .run_until_cancelled(self.gate.request(run.scope.run, &self.callee(&run.agent)))
            .await
            .transpose()?
        {
            Some(None) => {}
            Some(Some(denial)) => return Ok(Asked::Ended(Ending::new(Status::Denied, denial))),
            None => return Ok(Asked::Ended(run.interrupted(""))),
        }
        // A message sent while the request was held belongs in it.
        self.steer(run)?;
        for attempt in attempt.. {
            match self.ask_model(run, attempt).await {
                Ok(Ok(asked)) => return Ok(asked),
                Ok(Err(wait)) => _ = cancel.run_until_cancelled(tokio::time::sleep(wait)).await,
                Err(Refusal::Limit(reason)) => return Ok(Asked::Ended(Ending::new(Status::Limit, reason))),
                Err(Refusal::Halt(halt)) => return Err(halt),
            }
        }
        unreachable!("retries are bounded")
    }

    pub(super) fn callee(&self, agent: &Agent) -> Callee {
        Callee { agent: agent.name.clone(), model: agent.model.clone(), price: self.models.price(&agent.model) }
    }

    /// Messages land here, between turns, and never between a call and its result.
    fn steer(&self, run: &mut Run) -> Result<(), Halt> {
        while let Some(&(Step::Message(row) | Step::Override(row))) = run.next_step() {
            run.take_step();
            let text = self.recording().body(row)?.text;
            match &self.recording().tree.event(row).kind {
                Kind::Override(change) => {
                    self.change(run, change.model.clone(), change.instructions.then_some(text))?
                }
                _ => self.tell(run, &text, false, true),
            }
        }
        self.queue_recorded(run)?;
        if let Some(Step::Turn(turn)) = run.next_step() {
            let is_here = |id| turn.attempts.iter().any(|&(row, _)| self.recorded_request(row).request == id);
            let edit = self.edit(|edit| matches!(edit, Edit::Request { request, .. } if is_here(*request)));
            if let Some(Edit::Request { instructions, model, .. }) = edit {
                run.past = None;
                self.change(run, model.as_deref().map(Name::from), instructions.clone())?;
            }
        }
        let messages = std::mem::take(&mut *run.handle.inbox.lock());
        messages.iter().for_each(|text| self.tell(run, text, false, false));
        Ok(())
    }

    fn queue_recorded(&self, run: &mut Run) -> Result<(), Halt> {
        while let Some(&Step::Queued(row)) = run.next_step() {
            run.take_step();
            self.queue(run.scope.run, &run.handle, self.recording().body(row)?.text);
        }
        Ok(())
    }

    fn change(&self, run: &mut Run, model: Option<Name>, instructions: Option<String>) -> Result<(), Halt> {
        if model.is_none() && instructions.is_none() {
            return Ok(());
        }
        let change = Override { turn: run.turn, model: model.clone(), instructions: instructions.is_some() };
        let event = Event::new(change).in_run(run.scope.run).replayed(run.past.is_some());
        self.recorder.record(event, Body::text(instructions.clone().unwrap_or_default()));
        let agent = Arc::make_mut(&mut run.agent);
        model.into_iter().for_each(|model| agent.model = model);
        instructions.into_iter().for_each(|instructions| agent.instructions = instructions);
        let request = self.models.request(agent, &specs(&run.kit.tools))?;
        let request = std::mem::replace(&mut run.request, request);
        run.continue_from(History { request, prefix: run.prefix });
        Ok(())
    }

    fn recorded_request(&self, row: Row) -> &Request {
        let Kind::Request(request) = &self.recording().tree.event(row).kind else {
            unreachable!("attempts are requests")
        };
        request
    }

    /// `None` if the model has to be asked. `attempt` moves past the failed attempts that were replayed.
    fn ask_recording(&self, run: &mut Run, attempt: &mut u32) -> Result<Option<Asked>, Halt> {
        if matches!(run.next_step(), Some(Step::Turn(_)))
            && let Some(Step::Turn(turn)) = run.take_step()
        {
            if !self.is_same_request(run, turn.attempts[0].0)? {
                return Ok(None);
            }
            run.has_news = false;
            self.queue_recorded(run)?;
            if let Some(asked) = self.replay_turn(run, turn, attempt)? {
                return Ok(Some(asked));
            }
        }
        let Some(&Step::End(row, status)) = run.next_step() else { return Ok(None) };
        let is_lifted = status == Status::Limit && self.rerun.as_ref().is_some_and(|rerun| !rerun.has_same_limits);
        if run.has_news || is_lifted || status.coarse() == Status::Done {
            self.miss(row, run.scope.run, || format!("it ended there as {}, and would now go on", status.name()))?;
            return Ok(None);
        }
        Ok(Some(Asked::Ended(Ending::new(status, self.recording().body(row)?.text))))
    }

    fn is_same_request(&self, run: &Run, row: Row) -> Result<bool, Halt> {
        let (recorded, recording) = (self.recorded_request(row), self.recording());
        let is_same_model = recorded.model == run.agent.model;
        if is_same_model && recorded.input.as_ref().is_some_and(|input| input.hash == run.prefix.hash(&run.request)) {
            return Ok(true);
        }
        self.miss(row, run.scope.run, || match recording.tree.rebuild(recorded.request, &*recording.bodies) {
            _ if !is_same_model => format!("its model was {} and is now {}", recorded.model, run.agent.model),
            Ok(old) => format!("request {} is not the same\n{}", run.turn + 1, compare::requests(&old, &run.request)),
            Err(error) => format!("{error:#}"),
        })?;
        Ok(false)
    }

    fn replay_turn(&self, run: &mut Run, turn: PastTurn, attempt: &mut u32) -> Result<Option<Asked>, Halt> {
        let recording = self.recording();
        for row in turn.attempts.iter().filter_map(|&(_, response)| response) {
            let Kind::Response(recorded) = &recording.tree.event(row).kind else { continue };
            let items = recorded.items.iter().map(|&item| recording.tree.read_item(item, &*recording.bodies));
            let (items, body) = (items.collect::<anyhow::Result<Vec<_>>>()?, recording.body(row)?);
            let response = Response { request: self.record_request(run, *attempt, true), ..Response::clone(recorded) };
            *attempt += 1;
            run.scope.budget.charge_replayed(Spend::of(response.usage, response.cost), self.mode() != Mode::Fork);
            self.record_response(run, response.clone(), &items, body, true);
            if response.retry_ms.is_none() && response.stop != Stop::Cancelled {
                let said = wire::said(run.request.protocol, &items);
                return Ok(Some(take_reply(run, &response, items, said, Some(turn.calls))));
            }
        }
        Ok(None)
    }

    /// One live attempt. The inner error is how long to wait before the next.
    async fn ask_model(&self, run: &mut Run, attempt: u32) -> Result<Result<Asked, Duration>, Refusal> {
        let (scope, agent, cancel) = (run.scope.clone(), run.agent.clone(), run.handle.cancel.clone());
        let estimate = if scope.budget.limits_size() { self.estimate(run) } else { Spend::default() };
        let admitted = cancel.run_until_cancelled(async {
            let reservation = self.gate.admit(scope.run, &scope.budget, estimate).await?;
            Ok::<_, Refusal>((reservation, self.slots.acquire().await))
        });
        let Some((reservation, _slot)) = admitted.await.transpose()? else {
            return Ok(Ok(Asked::Ended(run.interrupted(""))));
        };
        self.go_live()?;
        let request = self.record_request(run, attempt, false);
        self.recorder.check().map_err(Halt::from)?;

        let mut stream = Stream::new(scope.run, request);
        let mut on_delta = |text: &str, reasoning: &str| stream.push(&self.recorder, text, reasoning);
        let asked = self.models.ask(&agent, &run.request, run.has_new_task(), attempt, &mut on_delta);
        let Some(outcome) = cancel.run_until_cancelled(asked).await else {
            let ending = run.interrupted(&stream.received().text);
            stream.cancel(&self.recorder);
            return Ok(Ok(Asked::Ended(ending)));
        };
        let wire::Reply { items, stop, error, usage, .. } = outcome.reply;
        let cost = usage.and_then(|usage| self.models.cost(&agent.model, &usage));
        if usage.is_some() || stop == Stop::Rejected {
            reservation.settle(Spend::of(usage, cost));
        }
        let (window, retry_ms) = (self.models.window(&agent.model), outcome.retry.map(|wait| wait.as_millis() as u64));
        let response = Response { request, stop, error, usage, cost, window, retry_ms, ..Response::default() };
        let said = wire::said(run.request.protocol, &items);
        let body = Body { reasoning: said.reasoning.clone(), ..Body::text(&said.text) };
        let body = if items.is_empty() { stream.received().clone() } else { body };
        self.record_response(run, response.clone(), &items, body, false);
        Ok(outcome.retry.map_or_else(|| Ok(take_reply(run, &response, items, said, None)), Err))
    }

    fn estimate(&self, run: &Run) -> Spend {
        let wire::Request { system, tools, messages, .. } = &run.request;
        let bytes: usize = system.iter().chain(tools).chain(messages).map(|part| part.as_str().len()).sum();
        let usage = Spend::usual(bytes, run.agent.settings.max_tokens);
        Spend::of(Some(usage), self.models.cost(&run.agent.model, &usage))
    }

    fn record_request(&self, run: &mut Run, attempt: u32, replayed: bool) -> RequestId {
        let id = self.recorder.next_request();
        let input = Some(self.recorder.input(id, &run.request, &mut run.prefix));
        let request = Request { request: id, model: run.agent.model.clone(), turn: run.turn, attempt, input };
        self.recorder.record(Event::new(request).in_run(run.scope.run).replayed(replayed), Body::default());
        id
    }

    fn record_response(&self, run: &Run, response: Response, items: &[Json], body: Body, replayed: bool) {
        let response = Response { items: items.iter().map(|item| self.recorder.item(item)).collect(), ..response };
        self.recorder.record(Event::new(response).in_run(run.scope.run).replayed(replayed), body);
    }
}

/// Adds a final reply to the conversation. A call from one that was cut off never runs, since it may be half a call.
fn take_reply(
    run: &mut Run,
    response: &Response,
    items: Vec<Json>,
    said: Said,
    past: Option<VecDeque<PastCall>>,
) -> Asked {
    let history = run.request.messages.len();
    run.turn += 1;
    match response.stop {
        Stop::End => {
            if !said.text.is_empty() || !said.calls.is_empty() {
                run.request.messages.extend(items);
            }
            Asked::Turn(Turn { said, history, is_replayed: past.is_some(), past_calls: past.unwrap_or_default() })
        }
        Stop::Length => {
            run.request.messages.extend(wire::assistant(run.request.protocol, &said.text, &[]));
            Asked::Ended(Ending::new(Status::CutOff, said.text))
        }
        _ => Asked::Ended(Ending::new(Status::Failed, response.error.as_deref().unwrap_or("the model request failed"))),
    }
}
