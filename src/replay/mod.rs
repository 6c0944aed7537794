//! A recording as a source of answers.
//!
//! Each run's record is a queue of its own steps, and each call's record owns its child's. So an answer is found by
//! its place and never by arrival order, and a branch that goes live drops exactly the records that it no longer has
//! a right to.

mod effects;
mod order;

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
pub use effects::{Effects, SideEffect};
pub use order::{Order, Ticket};

use crate::{
    event::{CallId, Kind, Mode, Stage, Status, Stop},
    tree::{CallNode, Loaded, Row, RunNode, Tree},
};

/// Deeper trees would overflow the stack while their record is built.
const DEEPEST: u32 = 2000;

/// What is left of one run's record. Rows are those of the recording.
#[derive(Default)]
pub struct PastRun {
    pub steps: VecDeque<Step>,
    /// Its turn to enter a shared thread.
    pub ticket: Option<Ticket>,
}

pub enum Step {
    Message(Row),
    FollowUp,
    Override(Row),
    Turn(PastTurn),
    End(Row, Status),
}

pub struct PastTurn {
    /// Each request, and its response if it got one. Never empty.
    pub attempts: Vec<(Row, Option<Row>)>,
    pub calls: VecDeque<PastCall>,
}

pub struct PastCall {
    pub id: CallId,
    pub row: Row,
    /// Before the call, and on its result.
    pub decisions: [Vec<Row>; 2],
    pub exec: Option<Row>,
    pub child: Option<PastRun>,
    /// The `end` of the run that answered for the child.
    pub child_end: Option<Row>,
    /// A result that was held, which is the only trace of it if the session ended there.
    pub held_result: Option<Row>,
    pub result: Option<Row>,
}

#[derive(Default)]
pub struct Past {
    pub root: Option<PastRun>,
    /// The root's `start`, whose text is the prompt.
    pub prompt: Option<Row>,
    /// Kept apart from the steps, since a fork sends them even after its root has gone live.
    pub follow_ups: VecDeque<Row>,
    pub order: Order,
}

/// Says why a file cannot be run again, if it cannot.
pub fn check(recording: &Loaded) -> Result<()> {
    let tree = &recording.tree;
    match tree.header().map(|header| header.mode) {
        Some(Mode::Run | Mode::Replay | Mode::Resume | Mode::Fork) => {}
        Some(Mode::Attach) => bail!("it recorded another program; use `bough attach --replay` with that program"),
        Some(Mode::Import) => bail!("it was made by another tool, and holds no scenario"),
        Some(Mode::Excerpt) => bail!("it was exported with content removed"),
        Some(Mode::Other) | None => bail!("it has no header that this bough understands"),
    }
    let lost = tree.entries().iter().zip(0..).find(|(entry, seq)| entry.event.seq != *seq);
    if let Some((_, seq)) = lost {
        bail!("event {seq} is damaged or missing, and it may have been a side effect");
    }
    ensure!(tree.runs().all(|run| run.depth <= DEEPEST), "it is nested more than {DEEPEST} deep");
    Ok(())
}

impl Past {
    /// With `retry`, a root that ended on a failed request asks again.
    pub fn of(tree: &Tree, retry: bool) -> Self {
        let Some(root) = tree.roots().next() else { return Self::default() };
        let last = tree.heir(root);
        let retried = retry.then_some(last.id).filter(|_| last.life.last() == Status::Failed);
        let mut builder = Builder { tree, retried, past: Self::default() };
        let run = builder.run(root);
        builder.past.follow_ups.make_contiguous().sort_unstable();
        Self { root: Some(run), prompt: Some(root.life.start()), ..builder.past }
    }
}

struct Builder<'a> {
    tree: &'a Tree,
    retried: Option<u32>,
    past: Past,
}

impl Builder<'_> {
    fn run(&mut self, run: &RunNode) -> PastRun {
        let (tree, mut past) = (self.tree, PastRun::default());
        for &row in &run.rows {
            let event = tree.event(row);
            let turn = if let Some(Step::Turn(turn)) = past.steps.back_mut() { Some(turn) } else { None };
            match (&event.kind, turn) {
                (Kind::Start(start), _) => {
                    past.ticket = start.thread.as_ref().map(|id| self.past.order.ticket(id, row))
                }
                (Kind::Message(message), _) if message.follow_up => {
                    self.past.follow_ups.push_back(row);
                    past.steps.push_back(Step::FollowUp);
                }
                (Kind::Message(_), _) => past.steps.push_back(Step::Message(row)),
                (Kind::Override(_), _) => past.steps.push_back(Step::Override(row)),
                (Kind::End(end), _) => past.steps.push_back(Step::End(row, end.status)),
                (Kind::Request(request), turn) => {
                    let attempt = (row, tree.exchange(request.request).and_then(|exchange| exchange.response));
                    match turn.filter(|_| request.attempt > 0) {
                        Some(turn) => turn.attempts.push(attempt),
                        None => {
                            past.steps.push_back(Step::Turn(PastTurn { attempts: vec![attempt], calls: [].into() }))
                        }
                    }
                }
                (Kind::Call(call), Some(turn)) if call.again.is_none() => {
                    turn.calls.extend(event.call.and_then(|call| tree.call(call)).map(|call| self.call(call)));
                }
                (Kind::Held(_) | Kind::Decided(_), Some(turn)) => {
                    if let Some(call) = turn.calls.iter_mut().find(|call| Some(call.id) == event.call) {
                        note_hold(call, row, &event.kind);
                    }
                }
                _ => {}
            }
        }
        if self.retried == Some(run.id) {
            self.forget_failure(&mut past);
        }
        past
    }

    fn call(&mut self, call: &CallNode) -> PastCall {
        let child = call.runs.first().and_then(|&run| self.tree.run(run));
        PastCall {
            id: call.id,
            row: call.life.start(),
            decisions: Default::default(),
            exec: call.exec,
            child: child.map(|child| self.run(child)),
            child_end: child.and_then(|child| self.tree.heir(child).end),
            held_result: None,
            result: call.result,
        }
    }

    fn forget_failure(&self, past: &mut PastRun) {
        past.steps.pop_back();
        let is_failure =
            |row| matches!(&self.tree.event(row).kind, Kind::Response(response) if response.stop != Stop::End);
        past.steps.pop_back_if(|step| {
            matches!(step, Step::Turn(turn) if turn.attempts.last().and_then(|attempt| attempt.1).is_some_and(is_failure))
        });
    }
}

fn note_hold(call: &mut PastCall, row: Row, kind: &Kind) {
    match kind {
        Kind::Held(held) if held.stage == Stage::Result => call.held_result = Some(row),
        Kind::Decided(decided) if decided.stage == Stage::Call => call.decisions[0].push(row),
        Kind::Decided(decided) if decided.stage == Stage::Result => call.decisions[1].push(row),
        _ => {}
    }
}
