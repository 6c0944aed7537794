//! A recording as a source of answers.
//!
//! Each run's record is a queue of its own steps, and each call's record owns its child's. So an answer is found by
//! its place and never by arrival order, and a branch that goes live drops exactly the records that it no longer has
//! a right to.

mod effects;
mod order;

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
pub use effects::Effects;
pub use order::{Order, Ticket};

use crate::{
    event::{CallId, Header, Kind, Mode, RunId, Stage, Status, Stop},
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
    /// A message that the run never got. These come last.
    Queued(Row),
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
    /// The `held` and `decided` events before the call, and those on its result.
    pub holds: [Vec<Row>; 2],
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
    /// Kept apart from the steps, since a fork sends them even after its root has gone live.
    pub follow_ups: VecDeque<Row>,
    pub order: Order,
}

/// Says why a file cannot be run again, if it cannot.
pub fn check(recording: &Loaded) -> Result<()> {
    let tree = &recording.tree;
    match tree.mode() {
        Some(Mode::Run | Mode::Replay | Mode::Resume | Mode::Fork) => {}
        Some(Mode::Attach) => bail!("it recorded another program; use `bough attach --replay` with that program"),
        Some(Mode::Import) => bail!("it was made by another tool, and holds no scenario"),
        Some(Mode::Excerpt) => bail!("it was exported with content removed"),
        Some(Mode::Other) | None => bail!("it has no header that this bough understands"),
    }
    if let Some(Header { mode: Mode::Replay, origin: Some(origin), .. }) = tree.header() {
        let is_whole = matches!(tree.status(), Status::Done | Status::Cancelled);
        ensure!(is_whole, "it is a replay that stopped early; use its original, {}", origin.path);
    }
    let lost = tree.entries().iter().zip(0..).find(|(entry, seq)| entry.event.seq != *seq);
    if let Some((_, seq)) = lost {
        bail!("event {seq} is damaged or missing, and it may have been a side effect");
    }
    ensure!(tree.runs().all(|run| run.depth <= DEEPEST), "it is nested more than {DEEPEST} deep");
    Ok(())
}

impl Past {
    /// If the run `goes_on`, messages that were never delivered count, and a root that ended on a failed request asks
    /// again.
    pub fn of(tree: &Tree, goes_on: bool) -> Self {
        let mut builder = Builder { tree, goes_on, retried: None, past: Self::default() };
        if let Some(root) = tree.roots().next() {
            let last = tree.heir(root);
            builder.retried = goes_on.then_some(last.id).filter(|_| last.life.last() == Status::Failed);
            builder.past.root = Some(builder.run(root));
        }
        let follow_ups = &mut builder.past.follow_ups;
        follow_ups.make_contiguous().sort_unstable();
        let is_inherited = |&row: &Row| goes_on && matches!(&tree.event(row).kind, Kind::Queued(it) if it.follow_up);
        follow_ups.extend((0..tree.entries().len() as Row).filter(is_inherited).skip(follow_ups.len()));
        builder.past
    }
}

struct Builder<'a> {
    tree: &'a Tree,
    goes_on: bool,
    retried: Option<RunId>,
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
        let is_delivery = |&row: &Row| matches!(tree.event(row).kind, Kind::Message(_) | Kind::End(_));
        let since = &run.rows[run.rows.iter().rposition(is_delivery).unwrap_or_default()..];
        let queued = since.iter().filter(|&&row| self.goes_on && matches!(tree.event(row).kind, Kind::Queued(_)));
        past.steps.extend(queued.map(|&row| Step::Queued(row)));
        past
    }

    fn call(&mut self, call: &CallNode) -> PastCall {
        let child = call.runs.first().and_then(|&run| self.tree.run(run));
        PastCall {
            id: call.id,
            row: call.life.start(),
            holds: Default::default(),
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
    let (stage, is_held) = match kind {
        Kind::Held(held) => (held.stage, true),
        Kind::Decided(decided) => (decided.stage, false),
        _ => return,
    };
    match stage {
        Stage::Call => call.holds[0].push(row),
        Stage::Result => {
            call.holds[1].push(row);
            call.held_result = is_held.then_some(row).or(call.held_result);
        }
        _ => {}
    }
}
