//! The agent loop: ask the model, run its calls together, return the results in call order.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};

use super::{
    Runtime,
    call::Settled,
    history::History,
    kit::{FINISH, Kit, Role, member},
    run::{Ending, Handle, Run, Scope},
    turn::{Asked, Turn},
};
use crate::{
    event::{Body, End, Event, Hash, Link, Message, Name, Note, Queued, RunId, Start, Status},
    gate::Halt,
    recording::Prefix,
    replay::{PastRun, Step},
    scenario::Agent,
    wire::{self, Part},
};

/// How often an agent that owes a `finish` call is reminded before it counts as failed.
const REMINDERS: u32 = 2;
const REMINDER: &str = "Call the finish tool with your result. A plain reply cannot be passed on.";

/// How a run begins.
pub struct Birth<'a> {
    pub agent: &'a Name,
    pub scope: Scope,
    pub handle: Arc<Handle>,
    pub link: Option<Link>,
    pub task: &'a str,
    pub thread: Option<Name>,
    /// The conversation that it goes on with.
    pub history: Option<History>,
    pub past: Option<PastRun>,
}

enum Next {
    Turn,
    End(Ending),
    HandOff(Name, Box<Settled>),
}

impl Runtime {
    pub(super) fn start(&self, birth: Birth) -> Run {
        let Birth { agent, mut scope, handle, link, task, thread, history, past } = birth;
        let kit = self.kits[agent].clone();
        scope.run = self.recorder.next_run();
        let Agent { name, display, model, .. } = &*kit.agent;
        let (agent, display, model) = (name.clone(), display.clone(), Some(model.clone()));
        let start = Start { agent, display, model, link, hash: Hash::of(task), thread, ..Start::default() };
        self.recorder.record(Event::new(start).in_run(scope.run).replayed(past.is_some()), Body::text(task));
        let mut run = Run {
            scope: Arc::new(scope),
            handle,
            agent: kit.agent.clone(),
            request: kit.request.clone(),
            kit,
            prefix: Prefix::default(),
            turn: 0,
            past,
            has_news: false,
            first: 0,
            reminders: 0,
        };
        history.into_iter().for_each(|history| run.continue_from(history));
        run.first = run.request.messages.len();
        if !link.is_some_and(|link| link.handoff) {
            run.request.push_user(task);
        }
        self.handles.lock().insert(run.scope.run, run.handle.clone());
        run
    }

    /// Keeps a message for the run's next request. It is recorded now, so that a resume still has it.
    pub(super) fn queue(&self, run: RunId, handle: &Handle, text: String) {
        self.recorder.record(Event::new(Queued { follow_up: false }).in_run(run), Body::text(&text));
        handle.inbox.lock().push(text);
    }

    pub(super) fn tell(&self, run: &mut Run, text: &str, follow_up: bool, replayed: bool) {
        let message = Event::new(Message { turn: run.turn, follow_up });
        self.recorder.record(message.in_run(run.scope.run).replayed(replayed), Body::text(text));
        run.request.push_user(text);
    }

    /// Runs to an ending, through any hand-offs, and returns the run that gave it. Boxed, since it recurses.
    pub(super) fn work(self: Arc<Self>, mut run: Run) -> BoxFuture<'static, Result<(Run, Ending), Halt>> {
        Box::pin(async move {
            loop {
                let next = match self.ask(&mut run).await? {
                    Asked::Ended(ending) => Next::End(ending),
                    Asked::Turn(turn) if turn.said.calls.is_empty() => {
                        self.after_plain_reply(&mut run, turn.said.text).await?
                    }
                    Asked::Turn(turn) => self.after_calls(&mut run, turn).await?,
                };
                match next {
                    Next::Turn => {}
                    Next::HandOff(agent, call) => run = self.hand_off(run, &agent, *call),
                    Next::End(ending) => {
                        self.end(&mut run, &ending);
                        for text in run.handle.inbox.lock().drain(..) {
                            self.gate.reject(format!("{} ended before it could be told: {text}", run.agent.name));
                        }
                        return Ok((run, ending));
                    }
                }
            }
        })
    }

    async fn after_plain_reply(&self, run: &mut Run, text: String) -> Result<Next, Halt> {
        let was_cut_short = run.agent.task && matches!(run.next_step(), Some(Step::End(..)));
        if was_cut_short || matches!(run.next_step(), Some(Step::Message(_))) || !run.handle.inbox.lock().is_empty() {
            return Ok(Next::Turn);
        }
        let ending = if run.agent.task {
            self.pass_the_end()?;
            match run.handle.cancel.run_until_cancelled(self.gate.question(run.scope.run, &text)).await.transpose()? {
                Some(Some(answer)) => {
                    self.tell(run, &answer, false, false);
                    return Ok(Next::Turn);
                }
                Some(None) => Ending::new(Status::Failed, format!("nobody was there to answer its question: {text}")),
                None => run.interrupted(""),
            }
        } else if run.agent.output.is_none() {
            Ending::new(if text.trim().is_empty() { Status::Empty } else { Status::Done }, text)
        } else if run.reminders < REMINDERS {
            run.reminders += 1;
            let note = Event::new(Note::default()).in_run(run.scope.run).replayed(run.past.is_some());
            self.recorder.record(note, Body::text(format!("reminded: {REMINDER}")));
            run.request.push_user(REMINDER);
            return Ok(Next::Turn);
        } else {
            Ending::new(Status::Failed, format!("it never called {FINISH}, and last said: {text}"))
        };
        Ok(Next::End(ending))
    }

    async fn after_calls(self: &Arc<Self>, run: &mut Run, mut turn: Turn) -> Result<Next, Halt> {
        let pasts = std::mem::take(&mut turn.past_calls).into_iter().map(Some).chain(std::iter::repeat_with(|| None));
        let calls = pasts.zip(0..turn.said.calls.len()).map(|(past, index)| self.call(run, &turn, index, past));
        let outcomes = join_all(calls.collect::<Vec<_>>()).await;
        let halts = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        if let Some(halt) = halts.min_by_key(|halt| if let Halt::Differs(seq, _) = halt { *seq } else { u64::MAX }) {
            return Err(halt.clone());
        }
        let (mut results, mut next) = (Vec::new(), None);
        for (call, settled) in turn.said.calls.iter().zip(outcomes.into_iter().flatten()) {
            results.push(call.answered(&settled.text, settled.status.coarse() != Status::Done));
            run.has_news |= settled.is_news;
            next = next.or_else(|| concluded(&run.kit, &call.name, settled));
        }
        run.request.push_results(&results);
        Ok(next.unwrap_or(Next::Turn))
    }

    fn end(&self, run: &mut Run, ending: &Ending) {
        let was_recorded = matches!(run.next_step(), Some(Step::End(_, status)) if *status == ending.status);
        if was_recorded {
            run.take_step();
        } else {
            run.past = None;
        }
        self.handles.lock().remove(&run.scope.run);
        let end = Event::new(End { status: ending.status }).in_run(run.scope.run);
        self.recorder.record(end.replayed(was_recorded), Body::text(&ending.text));
    }

    fn hand_off(&self, mut run: Run, agent: &Name, call: Settled) -> Run {
        self.end(&mut run, &Ending::new(Status::HandedOff, &call.text));
        let said = |message| match wire::describe(run.request.protocol, message) {
            (wire::Role::User, parts) => {
                parts.into_iter().find_map(|part| if let Part::Text(text) = part { Some(text) } else { None })
            }
            _ => None,
        };
        let task = run.request.messages.iter().rev().find_map(said).unwrap_or_default();
        self.start(Birth {
            agent,
            scope: Scope { place: run.scope.place.then(run.turn.to_le_bytes()), ..Scope::clone(&run.scope) },
            handle: run.handle,
            link: Some(Link { parent: run.scope.run, call: Some(call.id), handoff: true, guess: false }),
            task: &task,
            thread: None,
            history: Some(History { request: run.request, prefix: run.prefix }),
            past: call.heir,
        })
    }
}

/// What follows if this was a built-in tool that succeeded.
fn concluded(kit: &Kit, tool: &str, settled: Settled) -> Option<Next> {
    let tool = kit.tools.get(tool).filter(|_| settled.status == Status::Done)?;
    let arguments = settled.arguments.as_ref()?;
    match tool.role {
        Role::Offer(_) => None,
        Role::Transfer(_) => Some(Next::HandOff(tool.callee(arguments)?.clone(), Box::new(settled))),
        Role::Finish { is_wrapped } => {
            let answer = if is_wrapped { member(arguments, "result")?.to_text() } else { arguments.to_string() };
            Some(Next::End(Ending::new(if answer.trim().is_empty() { Status::Empty } else { Status::Done }, answer)))
        }
    }
}
