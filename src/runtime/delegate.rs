//! An agent as a tool: its thread, its task, and the one result that its parent gets.

use std::sync::Arc;

use indexmap::IndexMap;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Runtime,
    agent::Birth,
    call::{Job, Returned},
    history::History,
    kit::member,
    run::{Ending, Handle, Scope},
    threads::Stay,
};
use crate::{
    event::{Json, Link, Name, Status},
    gate::{Halt, Refusal},
    replay::{PastRun, Ticket},
    scenario::{Delegation, Memory},
};

const THREAD_ID: &str = "thread_id";

impl Runtime {
    /// Returns the parent's result, and the child's own ending if it started.
    pub(super) async fn delegate(
        self: &Arc<Self>,
        job: &mut Job,
        ticket: Option<Ticket>,
        past: Option<PastRun>,
    ) -> Result<(Returned, Option<Returned>), Halt> {
        let tool = job.tool.clone();
        let delegation = tool.delegation().expect("only delegations come here");
        let admitted = job.cancel.run_until_cancelled(self.admit_child(job, delegation, ticket, past.is_some())).await;
        let stay = match admitted.transpose()?.unwrap_or_else(|| Err(Returned::cancelled())) {
            Ok(stay) => stay,
            Err(refusal) => return Ok((refusal, None)),
        };
        self.record_exec(job, None, past.is_some());
        // A call that is run again starts from what the original saw, and not from what the thread has become.
        if let Some(stay) = stay.as_ref().filter(|_| job.scope.again != Some(job.id)) {
            job.history = stay.conversation().map(Arc::new);
        }
        let (parent, thread) = (&job.scope, stay.as_ref().map(|stay| stay.id.clone()));
        let scope = Scope {
            place: job.place,
            depth: parent.depth + 1,
            budget: parent.budget.narrow(&tool.spec.name, &delegation.limits, parent.depth + 1),
            inside: parent.inside.iter().cloned().chain(thread.clone()).collect(),
            ..Scope::clone(parent)
        };
        let child = self.start(Birth {
            agent: &delegation.agent,
            scope,
            handle: Handle::below(&job.cancel),
            link: Some(Link { parent: parent.run, call: Some(job.id), ..Link::default() }),
            task: &task(delegation, &job.arguments()),
            thread: thread.clone(),
            history: job.history.as_deref().cloned(),
            past,
        });
        // A task of its own keeps the stack flat at any depth.
        let worked = AbortOnDropHandle::new(tokio::spawn(self.clone().work(child))).await;
        let (child, ending) = worked.map_err(|error| Halt::Failed(error.to_string()))??;
        let mut returned = report(&child.agent.name, &ending);
        if let (Memory::Thread, Some(id)) = (delegation.memory, thread) {
            returned.text += &format!("\n\nThread ID: {id}");
        }
        if let Some(stay) = stay {
            stay.leave(History { request: child.request, prefix: child.prefix });
        }
        Ok((returned, Some(Returned { status: ending.status, text: ending.text })))
    }

    /// Waits for the depth limit and the child's thread. The inner error is the call's result.
    async fn admit_child(
        &self,
        job: &Job,
        delegation: &Delegation,
        ticket: Option<Ticket>,
        is_replayed: bool,
    ) -> Result<Result<Option<Stay>, Returned>, Halt> {
        let (scope, tool) = (&job.scope, &job.tool.spec.name);
        if !is_replayed {
            match self.gate.descend(scope.run, job.id, &scope.budget, scope.depth + 1).await {
                Err(Refusal::Halt(halt)) => return Err(halt),
                Err(Refusal::Limit(reason)) => return Ok(Err(Returned::error(Status::Limit, reason))),
                Ok(()) => {}
            }
        }
        let given = || member(&job.arguments(), THREAD_ID)?.read::<String>().ok().filter(|id| !id.is_empty());
        let id: Name = match delegation.memory {
            Memory::Fresh | Memory::Parent => return Ok(Ok(None)),
            Memory::Sticky => format!("sticky_{tool}").into(),
            Memory::Thread => match given() {
                None => format!("thread_{:012x}", job.place.0 >> 16).into(),
                Some(id) if scope.threads.has(&id, tool) => id.into(),
                Some(id) => {
                    let problem = format!("{tool} has no thread `{id}`. Leave out {THREAD_ID} to start a new one.");
                    return Ok(Err(Returned::error(Status::BadArguments, problem)));
                }
            },
        };
        self.take_turn(&id, ticket.as_ref(), !scope.inside.is_empty()).await;
        let busy = || {
            Returned::error(
                Status::Failed,
                format!("{tool} cannot be entered here: its thread is waiting for this call."),
            )
        };
        Ok(scope.threads.enter(job.id, &id, tool, &scope.inside).await.map(Some).ok_or_else(busy))
    }
}

fn task(delegation: &Delegation, arguments: &Json) -> String {
    match &delegation.argument {
        Some(name) => member(arguments, name).map(|value| value.to_text()).unwrap_or_default(),
        None if delegation.memory == Memory::Thread => {
            let members = arguments.members().into_iter().flatten().filter(|(key, _)| key != THREAD_ID);
            Json::of(&members.collect::<IndexMap<_, _>>()).to_string()
        }
        None => arguments.to_string(),
    }
}

/// A child that did not finish is never passed off as one that did.
fn report(agent: &str, ending: &Ending) -> Returned {
    let Ending { status, text } = ending;
    let text = match status {
        Status::Done => text.clone(),
        Status::Stopped => format!("The operator stopped {agent} before it finished. Its work so far:\n{text}"),
        Status::Denied => format!("{text}\n{agent} was stopped before it finished."),
        Status::Cancelled => format!("Error: the operator cancelled {agent} before it finished."),
        Status::Empty => format!("Error: {agent} ended without an answer."),
        Status::CutOff => format!("Error: {agent}'s answer was cut off at the output limit. It had written:\n{text}"),
        Status::Limit => format!("Error: {agent} did not finish: it {text}."),
        _ => format!("Error: {agent} failed: {text}"),
    };
    Returned { status: *status, text }
}
