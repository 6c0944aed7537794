//! One tool call, from the model's words to its one result.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{
    Runtime,
    history::History,
    kit::{Callable, Role, TRANSFER},
    run::{Run, Scope},
    turn::Turn,
};
use crate::{
    event::{Body, Call, CallId, Event, Exec, Hash, Json, Mode, Name, Outcome, RunId, Status},
    gate::{Halt, Passage, Proposal, edit_notice},
    replay::{PastCall, PastRun, Ticket},
    scenario::Memory,
    text::suggestion,
};

/// Everything needed to run a call, now or again later.
#[derive(Clone)]
pub struct Job {
    pub id: CallId,
    pub scope: Arc<Scope>,
    pub place: Hash,
    pub tool: Arc<Callable>,
    /// `None` if the model wrote something other than JSON.
    pub arguments: Option<Json>,
    /// They are not the model's.
    pub is_edited: bool,
    pub cancel: CancellationToken,
    /// The conversation that a delegation's child starts from, where that is not an empty one.
    pub history: Option<Arc<History>>,
}

/// A call's result, before it is recorded.
#[derive(Clone, PartialEq)]
pub struct Returned {
    pub status: Status,
    pub text: String,
}

impl Returned {
    pub fn error(status: Status, problem: impl std::fmt::Display) -> Self {
        Self { status, text: format!("Error: {problem}") }
    }

    pub fn cancelled() -> Self {
        Self::error(Status::Cancelled, "the operator cancelled this call before it finished.")
    }
}

pub struct Settled {
    pub id: CallId,
    pub status: Status,
    pub text: String,
    /// The ones that it ran with.
    pub arguments: Option<Json>,
    /// The result is not the recorded one.
    pub is_news: bool,
    /// The record of the run that this call hands off to.
    pub heir: Option<PastRun>,
}

impl Runtime {
    pub(super) async fn call(
        self: &Arc<Self>,
        run: &Run,
        turn: &Turn,
        index: usize,
        past: Option<PastCall>,
    ) -> Result<Settled, Halt> {
        let (call, id) = (&turn.said.calls[index], self.recorder.next_call());
        let (tool, body) = (run.kit.tools.get(call.name.as_str()), Body::of_call(&call.arguments));
        let arguments = body.arguments.clone();
        let event =
            call_event(&call.name, tool, &body, Call { id: call.id.as_deref().map(Box::from), ..Call::default() });
        self.recorder.record(event.in_run(run.scope.run).of_call(id).replayed(turn.is_replayed), body);

        let recorded = past.as_ref().and_then(|past| past.result).map(|row| self.recorded_result(row)).transpose()?;
        let is_second_transfer =
            call.name == TRANSFER && turn.said.calls[..index].iter().any(|call| call.name == TRANSFER);
        let (mut heir, mut ran_with) = (None, None);
        let (returned, is_replayed) = match tool {
            None => (no_such_tool(run, &call.name), recorded.is_some()),
            Some(_) if is_second_transfer => {
                (Returned::error(Status::BadArguments, "only one transfer fits in a turn."), recorded.is_some())
            }
            Some(tool) => {
                let shares_history = tool.delegation().is_some_and(|delegation| delegation.memory == Memory::Parent);
                let history = || {
                    let mut request = run.request.clone();
                    request.messages.truncate(turn.history);
                    History { request, prefix: run.prefix }
                };
                let mut job = Job {
                    id,
                    scope: run.scope.clone(),
                    place: run.scope.place.then([run.turn, index as u32].map(u32::to_le_bytes).as_flattened()),
                    tool: tool.clone(),
                    arguments,
                    is_edited: false,
                    cancel: run.handle.cancel.child_token(),
                    history: shares_history.then(|| Arc::new(history())),
                };
                self.jobs.lock().insert(id, job.clone());
                let outcome = match past {
                    Some(past) => self.recall(&mut job, past, &mut heir).await,
                    None => self.run_live(&mut job, None).await.map(|returned| (returned, false)),
                };
                ran_with = job.arguments.clone();
                self.jobs.lock().insert(id, job);
                // Siblings must not go on starting things while this halt waits for them.
                outcome.map_err(|halt| if self.mode() == Mode::Replay { halt } else { self.gate.halt(halt) })?
            }
        };
        self.record_result(run.scope.run, id, &returned, is_replayed);
        let is_news = recorded.as_ref() != Some(&returned);
        Ok(Settled { id, status: returned.status, text: returned.text, arguments: ran_with, is_news, heir })
    }

    pub(super) fn record_result(&self, run: RunId, call: CallId, returned: &Returned, replayed: bool) {
        let outcome = Outcome { status: returned.status, hash: Hash::of(&returned.text), background: false };
        self.recorder
            .record(Event::new(outcome).in_run(run).of_call(call).replayed(replayed), Body::text(&returned.text));
    }

    /// Checks the arguments, passes the gate and runs the tool.
    pub(super) async fn run_live(self: &Arc<Self>, job: &mut Job, ticket: Option<Ticket>) -> Result<Returned, Halt> {
        self.pass_the_end()?;
        let problem = match &job.arguments {
            Some(arguments) => job.tool.schema.check(arguments).err(),
            None => Some("the arguments are not valid JSON.".into()),
        };
        if let Some(problem) = problem {
            return Ok(Returned::error(Status::BadArguments, problem));
        }
        if self.mode() == Mode::Fork && !job.tool.read_only {
            self.let_replay_catch_up().await;
        }
        match job.cancel.run_until_cancelled(self.gate.call(self.proposal(job))).await.transpose()? {
            Some(Passage::Instead(status, text)) => return Ok(Returned { status, text }),
            Some(Passage::Run(None)) if !job.cancel.is_cancelled() => {}
            Some(Passage::Run(edited)) if !job.cancel.is_cancelled() => (job.arguments, job.is_edited) = (edited, true),
            _ => return Ok(Returned::cancelled()),
        }
        let returned = if job.tool.delegation().is_some() {
            self.delegate(job, ticket, None).await?.0
        } else {
            self.execute(job).await?
        };
        self.review(job, job.noting_edit(returned)).await
    }

    pub(super) async fn review(&self, job: &Job, returned: Returned) -> Result<Returned, Halt> {
        if !self.gate.has_stops() {
            return Ok(returned);
        }
        let proposal = self.proposal(job);
        let reviewed =
            job.cancel.run_until_cancelled(self.gate.result(&proposal, returned.status, returned.text.clone()));
        Ok(reviewed.await.transpose()?.map_or(returned, |(status, text)| Returned { status, text }))
    }

    fn proposal(&self, job: &Job) -> Proposal {
        let (tool, arguments, schema) = (&job.tool, job.arguments(), job.tool.schema.clone());
        let repeat =
            (!tool.read_only).then(|| self.effects.repeat(&tool.spec.name, &arguments, &self.redone_by(&job.scope)));
        Proposal {
            run: job.scope.run,
            call: job.id,
            tool: tool.spec.name.clone(),
            qualified: Some(tool.qualified.clone()),
            about: tool.spec.description.clone(),
            validate: Arc::new(move |arguments| schema.check(arguments)),
            policy: tool.policy,
            read_only: tool.read_only,
            repeat: repeat.flatten(),
            callee: tool.callee(&arguments).map(|key| self.callee(&self.kits[key].agent)),
            is_opaque: false,
            arguments,
        }
    }

    pub(super) fn record_exec(&self, job: &Job, effect: Option<Name>, replayed: bool) {
        let exec = Exec { effect, edited: job.is_edited, ..job.tool.hashes() };
        let body = Body::arguments(job.arguments.clone().filter(|_| job.is_edited));
        self.recorder.record(Event::new(exec).in_run(job.scope.run).of_call(job.id).replayed(replayed), body);
    }

    /// The start is in the file before the tool starts, and on the disk too if the tool has side effects.
    async fn execute(&self, job: &Job) -> Result<Returned, Halt> {
        self.go_live()?;
        let (tool, arguments) = (&job.tool, job.arguments());
        let effect: Option<Name> = (!tool.read_only).then(|| format!("{}:{}", self.recorder.id(), job.id).into());
        self.record_exec(job, effect.clone(), false);
        if let Some(key) = &effect {
            self.effects.start(key.clone(), tool.spec.name.clone(), &arguments);
            self.recorder.sync().await?;
        }
        self.recorder.check()?;
        let done = |text| Returned { status: Status::Done, text };
        let returned = match &tool.role {
            Role::Finish { .. } => done("Finished.".into()),
            Role::Transfer(_) => done(format!(
                "Transferred to {}.",
                tool.callee(&arguments).map_or("", |key| &self.kits[key].agent.name)
            )),
            Role::Offer(offer) => match job.cancel.run_until_cancelled(self.toolbox.call(offer, &arguments)).await {
                Some((Status::Done, text)) => done(text),
                Some((status, problem)) => Returned::error(status, problem),
                None if tool.read_only => Returned::cancelled(),
                None => Returned::error(
                    Status::Unknown,
                    "the operator cancelled this call while it ran. It may have taken effect.",
                ),
            },
        };
        effect.iter().for_each(|key| self.effects.finish(key, returned.status, &returned.text));
        Ok(returned)
    }
}

impl Job {
    /// For a call that has passed its check.
    pub fn arguments(&self) -> Json {
        self.arguments.clone().unwrap_or_else(|| Json::of(&()))
    }

    /// The model's own call stays in its history, so the result has to say what really ran.
    pub fn noting_edit(&self, returned: Returned) -> Returned {
        if !self.is_edited {
            return returned;
        }
        Returned { text: edit_notice(&self.arguments()) + &returned.text, ..returned }
    }
}

pub fn call_event(name: &str, tool: Option<&Arc<Callable>>, body: &Body, call: Call) -> Event {
    Event::new(Call {
        tool: name.into(),
        qualified: tool.map(|tool| tool.qualified.clone()).filter(|qualified| **qualified != *name),
        hash: body.argument_hash(),
        delegation: tool.is_some_and(|tool| tool.delegation().is_some()),
        ..call
    })
}

fn no_such_tool(run: &Run, name: &str) -> Returned {
    let names: Vec<&str> = run.kit.tools.keys().map(|name| &**name).collect();
    let hint = suggestion(name, names.iter().copied());
    let listed = if names.is_empty() { "none".into() } else { names.join(", ") };
    Returned::error(Status::NoSuchTool, format!("there is no tool `{name}`{hint} (your tools: {listed})"))
}
