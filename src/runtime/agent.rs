//! The agent loop: ask the model, run its calls together, return the results in call order.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Runtime,
    call::Settled,
    kit::{FINISH, Kit, Role, member},
    threads::Threads,
    turn::{Asked, Turn},
};
use crate::{
    event::{Body, CallId, End, Event, Hash, Link, Message, Name, Note, Queued, RunId, Start, Status},
    gate::{Budget, Halt},
    recording::Prefix,
    replay::{PastRun, Step},
    scenario::Agent,
    wire::{self, Part},
};

/// How often an agent that owes a `finish` call is reminded before it counts as failed.
const REMINDERS: u32 = 2;
const REMINDER: &str = "Call the finish tool with your result. A plain reply cannot be passed on.";

/// Where a run stands in the tree.
#[derive(Clone)]
pub struct Scope {
    pub run: RunId,
    /// Of the path of turns and call indexes from the root.
    pub place: Hash,
    /// In delegations. A hand-off stays at its depth.
    pub depth: u32,
    pub budget: Arc<Budget>,
    pub threads: Arc<Threads>,
    /// The threads that it and its ancestors are in.
    pub inside: Vec<Name>,
    /// The call above it that is being run again by hand.
    pub again: Option<CallId>,
}

/// The operator's hold on a run, and on those that it hands off to.
#[derive(Default)]
pub struct Handle {
    pub cancel: CancellationToken,
    /// It was cancelled in order to keep its work.
    pub is_stopped: AtomicBool,
    pub inbox: Mutex<Vec<String>>,
}

impl Handle {
    pub fn below(cancel: &CancellationToken) -> Arc<Self> {
        Arc::new(Self { cancel: cancel.child_token(), ..Self::default() })
    }
}

pub struct Run {
    pub scope: Arc<Scope>,
    pub handle: Arc<Handle>,
    pub kit: Arc<Kit>,
    /// The kit's, unless a fork has changed it.
    pub agent: Arc<Agent>,
    /// The whole conversation, as the next request.
    pub request: wire::Request,
    pub prefix: Prefix,
    pub turn: u32,
    /// `None` once it has gone live.
    pub past: Option<PastRun>,
    /// A call returned something other than what was recorded.
    pub has_news: bool,
    /// Where its own messages begin.
    first: usize,
    reminders: u32,
}

#[derive(Clone, PartialEq)]
pub struct Ending {
    pub status: Status,
    /// The answer, or why there is none.
    pub text: String,
}

impl Ending {
    pub fn new(status: Status, text: impl Into<String>) -> Self {
        Self { status, text: text.into() }
    }
}

/// A conversation that another run can go on with.
#[derive(Clone)]
pub struct History {
    pub request: wire::Request,
    /// The part that is recorded already.
    pub prefix: Prefix,
}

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

impl Run {
    pub fn next_step(&self) -> Option<&Step> {
        self.past.as_ref()?.steps.front()
    }

    pub fn take_step(&mut self) -> Option<Step> {
        self.past.as_mut()?.steps.pop_front()
    }

    /// Takes a conversation over, translating it if it was held under other settings.
    pub fn continue_from(&mut self, History { request: old, prefix }: History) {
        let wire::Request { protocol, settings, system, tools, .. } = &self.request;
        let is_same = (&old.protocol, &old.settings, &old.system, &old.tools) == (protocol, settings, system, tools);
        let carried = (!is_same).then(|| wire::carry(old.protocol, *protocol, &old.messages));
        (self.request.messages, self.prefix) = match carried.filter(|carried| *carried != old.messages) {
            Some(carried) => (carried, Prefix::default()),
            None => (old.messages, prefix),
        };
    }

    /// How it ends when its token is cancelled. `partial` is what its model was in the middle of saying.
    pub fn interrupted(&self, partial: &str) -> Ending {
        if !self.handle.is_stopped.load(Ordering::Relaxed) {
            return Ending::new(Status::Cancelled, "");
        }
        let messages = self.request.messages.iter().skip(self.first);
        let parts = messages.map(|message| wire::describe(self.request.protocol, message));
        let parts = parts.filter(|(role, _)| *role != wire::Role::User).flat_map(|(_, parts)| parts);
        let work = parts.filter_map(|part| match part {
            Part::Text(text) => Some(text),
            Part::Call(call) => Some(format!("Called {} with {}", call.name, call.arguments)),
            Part::Result(result) => Some(format!("Result: {}", result.text)),
            _ => None,
        });
        Ending::new(Status::Stopped, work.chain([partial.to_owned()]).collect::<Vec<_>>().join("\n").trim_end())
    }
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
