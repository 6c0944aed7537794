//! One tool call, from the model's words to its one result.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{
    Runtime,
    agent::{Run, Scope},
    kit::{Callable, Role, TRANSFER},
    turn::Turn,
};
use crate::{
    event::{
        Body, Call, CallId, Command, Decided, Decider, Event, Exec, Hash, Json, Kind, Mode, Name, Outcome, RunId,
        Stage, Status, Verdict,
    },
    feed::Edit,
    gate::{Halt, Passage, Proposal, edit_notice},
    replay::{PastCall, PastRun, Ticket},
    scenario::Memory,
    text::suggestion,
    tree::Row,
    wire,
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
    pub history: Option<Arc<wire::Request>>,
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
                let history =
                    || wire::Request { messages: run.request.messages[..turn.history].to_vec(), ..run.request.clone() };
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
                let outcome = self.settle(&mut job, past, &mut heir).await;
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

    /// The result, and whether it came from the recording.
    async fn settle(
        self: &Arc<Self>,
        job: &mut Job,
        past: Option<PastCall>,
        heir: &mut Option<PastRun>,
    ) -> Result<(Returned, bool), Halt> {
        let Some(mut past) = past else { return Ok((self.run_live(job, None).await?, false)) };
        let edit = self.edit(|edit| {
            matches!(edit, Edit::Call { call, .. } | Edit::Result { call, .. } | Edit::Again { call, .. } if *call == past.id)
        });
        let earlier_edit = self.recorded_edit(&past)?;
        let arguments = match edit {
            Some(Edit::Result { text, .. }) => {
                self.record_fork(job, Verdict::Answered, Body::text(text));
                return Ok((Returned { status: Status::Answered, text: text.clone() }, false));
            }
            Some(Edit::Call { arguments, .. }) => arguments.clone().or(earlier_edit),
            _ if self.is_replayable(job, &past)? => {
                job.is_edited = earlier_edit.is_some();
                job.arguments = earlier_edit.or(job.arguments.take());
                let outcome = self.replay_call(job, past, heir).await;
                if let Some(Edit::Again { arguments, .. }) = edit {
                    *self.again.0.lock() = Some(Command::Again { call: job.id, arguments: arguments.clone() });
                    self.again.1.notify_one();
                }
                return outcome;
            }
            _ => earlier_edit,
        };
        self.pass_the_end()?;
        if let Some(arguments) = arguments.filter(|arguments| Some(arguments) != job.arguments.as_ref()) {
            self.record_fork(job, Verdict::Edited, Body::arguments(arguments.clone()));
            (job.arguments, job.is_edited) = (Some(arguments), true);
        }
        let ticket = past.child.as_mut().and_then(|child| child.ticket.take());
        drop(past);
        Ok((self.run_live(job, ticket).await?, false))
    }

    /// Whether the record holds the call's outcome, or a child that can be followed as far as it got.
    fn is_replayable(&self, job: &Job, past: &PastCall) -> Result<bool, Halt> {
        let Some(row) = past.exec else { return Ok(past.result.is_some()) };
        if matches!(&self.recording().tree.event(row).kind, Kind::Exec(exec) if exec.definition != job.tool.definition())
        {
            self.miss(past.row, job.scope.run, || format!("the definition of {} has changed", job.tool.spec.name))?;
            return Ok(false);
        }
        Ok(job.tool.delegation().is_some() || past.result.or(past.held_result).is_some())
    }

    fn recorded_edit(&self, past: &PastCall) -> Result<Option<Json>, Halt> {
        let recording = self.recording();
        let is_edit =
            |row: &&Row| matches!(&recording.tree.event(**row).kind, Kind::Decided(d) if d.verdict == Verdict::Edited);
        Ok(past.decisions[0]
            .iter()
            .rfind(is_edit)
            .map(|&row| recording.body(row))
            .transpose()?
            .and_then(|body| body.arguments))
    }

    fn recorded_result(&self, row: Row) -> Result<Returned, Halt> {
        let status = match &self.recording().tree.event(row).kind {
            Kind::Held(held) => held.status,
            _ => self.recording().tree.status_of(row),
        };
        Ok(Returned { status: status.unwrap_or(Status::Unknown), text: self.recording().body(row)?.text })
    }

    async fn replay_call(
        self: &Arc<Self>,
        job: &mut Job,
        mut past: PastCall,
        heir: &mut Option<PastRun>,
    ) -> Result<(Returned, bool), Halt> {
        self.repeat_rows(job, &past.decisions[0])?;
        let mut fresh = None;
        if job.tool.delegation().is_none() || past.exec.is_none() {
            self.repeat_rows(job, past.exec.as_slice())?;
            *heir = past.child.take();
        } else {
            let mut child = past.child.take().unwrap_or_default();
            let (returned, ending) = self.delegate(job, child.ticket.take(), Some(child)).await?;
            let recorded = past.child_end.map(|row| self.recorded_result(row)).transpose()?;
            fresh = Some(returned).filter(|_| past.result.is_none() || recorded.is_none() || ending != recorded);
        }
        let returned = match (fresh, past.result, past.held_result) {
            (Some(returned), ..) => job.noting_edit(returned),
            (None, Some(row), _) => {
                self.repeat_rows(job, &past.decisions[1])?;
                return Ok((self.recorded_result(row)?, true));
            }
            (None, None, row) => self.recorded_result(row.ok_or(Halt::EndOfRecording)?)?,
        };
        if past.result.is_none() {
            self.pass_the_end()?;
        }
        Ok((self.review(job, returned).await?, false))
    }

    fn repeat_rows(&self, job: &Job, rows: &[Row]) -> Result<(), Halt> {
        for &row in rows {
            let mut kind = self.recording().tree.event(row).kind.clone();
            match &mut kind {
                Kind::Decided(decided) => decided.hold = None,
                Kind::Exec(exec) => exec.effect.iter().for_each(|key| self.effects.claim(key)),
                _ => {}
            }
            self.repeat(kind, job.scope.run, Some(job.id), self.recording().body(row)?);
        }
        Ok(())
    }

    fn record_fork(&self, job: &Job, verdict: Verdict, body: Body) {
        let decided = Decided { stage: Stage::Call, verdict, by: Decider::Fork, hold: None, rule: None };
        self.recorder.record(Event::new(decided).in_run(job.scope.run).of_call(job.id), body);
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

    async fn review(&self, job: &Job, returned: Returned) -> Result<Returned, Halt> {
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
        let exec = Exec { effect, definition: job.tool.definition(), edited: job.is_edited };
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
    fn noting_edit(&self, returned: Returned) -> Returned {
        if !self.is_edited {
            return returned;
        }
        Returned { text: edit_notice(&self.arguments()) + &returned.text, ..returned }
    }
}

pub fn call_event(name: &str, tool: Option<&Arc<Callable>>, body: &Body, call: Call) -> Event {
    Event::new(Call {
        tool: tool.map_or_else(|| name.into(), |tool| tool.spec.name.clone()),
        hash: body.arguments.as_ref().map_or_else(|| Hash::of(&body.text), Json::content_hash),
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
