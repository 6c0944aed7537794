//! Drives the root from prompt to follow-up, and carries out the commands that are not the gate's.

use std::sync::{Arc, atomic::Ordering};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    Runtime,
    agent::Birth,
    call::{Job, call_event},
    kit::Role,
    run::{Handle, Run, Scope},
};
use crate::{
    event::{Body, Call, CallId, Command, Event, Hash, Json, Kind, Mode, Name, Queued, RunId},
    feed::Update,
    gate::Halt,
    replay::{Past, PastRun, Step},
};

struct Driver {
    runtime: Arc<Runtime>,
    /// The root's work gives the root back. A call run again gives nothing.
    tasks: JoinSet<Result<Option<Run>, Halt>>,
    root: Root,
    /// Above everything that is running now.
    cancel: CancellationToken,
}

enum Root {
    Unstarted(Option<PastRun>),
    Working(Arc<Handle>),
    Idle(Box<Run>),
}

impl Runtime {
    /// Runs until the root has answered. With `stays`, waits for follow-ups until `commands` closes.
    pub async fn drive(
        self: Arc<Self>,
        prompt: Option<String>,
        commands: &mut UnboundedReceiver<Command>,
        stays: bool,
    ) -> Result<(), Halt> {
        let mut past = self
            .rerun
            .as_ref()
            .map(|rerun| Past::of(&rerun.recording.tree, rerun.purpose != Mode::Replay))
            .unwrap_or_default();
        _ = self.course.order.set(std::mem::take(&mut past.order));
        for &row in past.follow_ups.iter().filter(|_| self.mode() != Mode::Replay) {
            self.recorder.record(Event::new(Queued { follow_up: true }).replayed(true), self.recording().body(row)?);
        }
        let (root, cancel) = (Root::Unstarted(past.root), CancellationToken::new());
        let mut driver = Driver { runtime: self.clone(), tasks: JoinSet::new(), root, cancel };
        match prompt {
            Some(prompt) => driver.speak(&prompt, false),
            None => self.recorder.announce(Update::Idle),
        }
        let (mut is_listening, mut halt, mut has_answered) = (true, None, false);
        while !driver.tasks.is_empty() || (stays && is_listening && halt.is_none()) {
            tokio::select! {
                biased;
                () = self.again.1.notified() => {
                    let again = self.again.0.lock().take();
                    again.into_iter().for_each(|again| driver.obey(again));
                }
                Some(done) = driver.tasks.join_next() => match done.map_err(|error| Halt::Failed(error.to_string()))? {
                    Err(error) => halt = Some(self.gate.halt(error)),
                    Ok(None) => {}
                    Ok(Some(root)) => {
                        driver.root = Root::Idle(Box::new(root));
                        if let Some(row) = past.follow_ups.pop_front() {
                            driver.speak(&self.recording().body(row)?.text, true);
                            continue;
                        }
                        if !std::mem::replace(&mut has_answered, true) {
                            self.remark_on_fork();
                        }
                        if stays {
                            self.gate.ring("the root has answered");
                            self.recorder.announce(Update::Idle);
                        }
                    }
                },
                command = commands.recv(), if is_listening => match command {
                    Some(command) => driver.obey(command),
                    None => {
                        is_listening = false;
                        self.gate.leave();
                    }
                },
            }
        }
        halt.map_or(Ok(()), Err)
    }

    /// The side effects under the call that this scope is a second try of, and under the other tries.
    pub(super) fn redone_by(&self, scope: &Scope) -> Vec<Name> {
        let tree = self.recorder.tree();
        let Some(original) = scope.again.and_then(|again| tree.call(tree.call(again)?.again?)) else {
            return Vec::new();
        };
        let tries = original.repeats.iter().chain([&original.id]).filter(|&&call| Some(call) != scope.again);
        let below =
            |call: CallId| tree.call(call).into_iter().flat_map(|call| &call.runs).flat_map(|&run| tree.subtree(run));
        let calls = tries.flat_map(|&call| below(call).flat_map(|run| run.calls.iter().copied()).chain([call]));
        let effect = |call| match &tree.event(tree.call(call)?.exec?).kind {
            Kind::Exec(exec) => exec.effect.clone(),
            _ => None,
        };
        calls.filter_map(effect).collect()
    }
}

impl Driver {
    fn obey(&mut self, command: Command) {
        let Some(command) = self.runtime.gate.obey(command) else { return };
        if let Err(error) = self.carry_out(command) {
            self.runtime.gate.reject(format!("{error:#}"));
        }
    }

    fn carry_out(&mut self, command: Command) -> Result<()> {
        ensure!(
            self.runtime.mode() != Mode::Replay,
            "a replay only repeats the recording; fork it to change something"
        );
        match command {
            Command::Cancel { run: None } => {
                ensure!(!self.tasks.is_empty(), "nothing is running");
                std::mem::take(&mut self.cancel).cancel();
            }
            Command::Cancel { run: Some(run) } => self.handle(run)?.cancel.cancel(),
            Command::Stop { run } => {
                let handle = self.handle(run)?;
                handle.is_stopped.store(true, Ordering::Relaxed);
                handle.cancel.cancel();
            }
            Command::CancelCall { call } => {
                ensure!(!self.has_result(call)?, "call {call} has already finished");
                self.job(call)?.cancel.cancel();
            }
            Command::Message { text, .. } if text.trim().is_empty() => bail!("the message is empty"),
            Command::Message { run, text } => match (run, &self.root) {
                (None, Root::Working(handle)) => {
                    let tree = self.runtime.recorder.tree();
                    let root = tree.roots().next().map(|root| tree.heir(root).id).unwrap_or_default();
                    drop(tree);
                    self.runtime.queue(root, handle, text);
                }
                (Some(run), Root::Idle(root)) if run == root.scope.run => self.speak(&text, false),
                (Some(run), _) => self.runtime.queue(run, &*self.handle(run)?, text),
                (None, _) => self.speak(&text, false),
            },
            Command::Again { call, arguments } => self.again(call, arguments)?,
            _ => bail!("that command is for an attached program"),
        }
        Ok(())
    }

    fn handle(&self, run: RunId) -> Result<Arc<Handle>> {
        self.runtime.handles.lock().get(&run).cloned().with_context(|| format!("run {run} is not running"))
    }

    fn job(&self, call: CallId) -> Result<Job> {
        self.runtime.jobs.lock().get(&call).cloned().with_context(|| format!("call {call} named no tool that can run"))
    }

    fn has_result(&self, call: CallId) -> Result<bool> {
        Ok(self
            .runtime
            .recorder
            .tree()
            .call(call)
            .with_context(|| format!("there is no call {call}"))?
            .result
            .is_some())
    }

    /// Gives the root its prompt, or a follow-up.
    fn speak(&mut self, text: &str, is_recorded: bool) {
        let (runtime, handle) = (&self.runtime, Handle::below(&self.cancel));
        let run = match std::mem::replace(&mut self.root, Root::Working(handle.clone())) {
            Root::Working(_) => unreachable!("a working root is told through its inbox"),
            Root::Unstarted(past) => {
                let (budget, threads) = (runtime.budget.clone(), Arc::default());
                let scope = Scope {
                    run: 0,
                    place: Hash::default(),
                    depth: 0,
                    budget,
                    threads,
                    inside: Vec::new(),
                    again: None,
                };
                let agent = &runtime.scenario.root;
                runtime.start(Birth { agent, scope, handle, link: None, task: text, thread: None, history: None, past })
            }
            Root::Idle(mut run) => {
                if !(is_recorded && matches!(run.take_step(), Some(Step::FollowUp))) {
                    run.past = None;
                }
                runtime.tell(&mut run, text, true, is_recorded);
                runtime.handles.lock().insert(run.scope.run, handle.clone());
                run.handle = handle;
                *run
            }
        };
        let work = runtime.clone().work(run);
        self.tasks.spawn(async move { Ok(Some(work.await?.0)) });
    }

    /// Runs a finished call once more, on copies of every thread, and shows the result to no model.
    fn again(&mut self, call: CallId, arguments: Option<Json>) -> Result<()> {
        ensure!(self.has_result(call)?, "call {call} has not finished");
        let (runtime, earlier) = (self.runtime.clone(), self.job(call)?);
        ensure!(
            matches!(earlier.tool.role, Role::Offer(_)),
            "{} only steers its own run; fork there instead",
            earlier.tool.spec.name
        );
        let arguments =
            arguments.or(earlier.arguments.clone()).context("its arguments are not JSON, so they need editing")?;
        earlier.tool.schema.check(&arguments).map_err(|problem| anyhow!(problem))?;

        let original = runtime.recorder.tree().call(call).and_then(|call| call.again).unwrap_or(call);
        let (id, body) = (runtime.recorder.next_call(), Body::arguments(arguments.clone()));
        let event = call_event(
            &earlier.tool.spec.name,
            Some(&earlier.tool),
            &body,
            Call { again: Some(original), ..Call::default() },
        );
        runtime.recorder.record(event.in_run(earlier.scope.run).of_call(id), body);
        let (budget, threads) = (runtime.budget.clone(), Arc::new(earlier.scope.threads.copy()));
        let scope = Arc::new(Scope { budget, threads, again: Some(id), ..Scope::clone(&earlier.scope) });
        let mut job = Job {
            id,
            scope,
            arguments: Some(arguments),
            is_edited: false,
            cancel: self.cancel.child_token(),
            ..earlier
        };
        runtime.jobs.lock().insert(id, job.clone());
        self.tasks.spawn(async move {
            let returned = runtime.run_live(&mut job, None).await?;
            runtime.record_result(job.scope.run, id, &returned, false);
            Ok(None)
        });
        Ok(())
    }
}
