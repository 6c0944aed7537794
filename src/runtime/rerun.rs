//! What differs between replay, resume and fork: what a miss means, and whether anything may go live.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::{
    event::{Mode, RunId},
    feed::Edit,
    gate::Halt,
    recording::store::Sequel,
    replay::{Order, Ticket},
    tree::{Loaded, Row},
};

pub struct Rerun {
    /// Replay, resume or fork.
    pub purpose: Mode,
    /// It only tries the recording out, and so behaves as a replay whatever its purpose.
    pub is_rehearsal: bool,
    pub recording: Arc<Loaded>,
    pub edit: Option<Edit>,
    /// The delegations' limits are the recorded ones, so the stops that they caused still stand.
    pub has_same_limits: bool,
    pub sequel: Option<Sequel>,
}

/// What has happened to a rerun so far.
#[derive(Default)]
pub(super) struct Course {
    pub order: OnceLock<Order>,
    /// Set by the first live action.
    live: OnceLock<Result<(), Halt>>,
    is_edit_reached: AtomicBool,
    /// A run has entered a thread out of the recorded order.
    disorder: CancellationToken,
}

impl Runtime {
    pub(super) fn mode(&self) -> Mode {
        if self.rerun.as_ref().is_some_and(|rerun| rerun.is_rehearsal) { Mode::Replay } else { self.purpose() }
    }

    pub(super) fn purpose(&self) -> Mode {
        self.rerun.as_ref().map_or(Mode::Run, |rerun| rerun.purpose)
    }

    /// The recording being run again. Only the holder of one of its rows has reason to ask.
    pub(super) fn recording(&self) -> &Loaded {
        &self.rerun.as_ref().expect("rows come from a recording").recording
    }

    /// What is about to happen is not what was recorded at `row`. Only a fork goes on.
    pub(super) fn miss(&self, row: Row, run: RunId, what: impl FnOnce() -> String) -> Result<(), Halt> {
        if self.mode() == Mode::Fork {
            return Ok(());
        }
        let mut path: Vec<_> = self.recorder.tree().lineage(run).map(|run| run.name().to_owned()).collect();
        path.reverse();
        let seq = self.recording().tree.event(row).seq;
        Err(Halt::Differs(seq, format!("{} differs from the recording at event {seq}: {}", path.join(" › "), what())))
    }

    /// The recording has no more to say here, which is where a replay ends.
    pub(super) fn pass_the_end(&self) -> Result<(), Halt> {
        if self.mode() == Mode::Replay { Err(Halt::EndOfRecording) } else { Ok(()) }
    }

    /// Comes just before every live request and tool.
    pub(super) fn go_live(&self) -> Result<(), Halt> {
        self.gate.check()?;
        let Some(rerun) = &self.rerun else { return Ok(()) };
        let take = || Ok(rerun.sequel.iter().try_for_each(|sequel| sequel.take(self.recorder.path()))?);
        self.course.live.get_or_init(take).clone()
    }

    /// The fork's edit, if `is_here` says that it is for this place.
    pub(super) fn edit(&self, is_here: impl FnOnce(&Edit) -> bool) -> Option<&Edit> {
        let edit = self.rerun.as_ref()?.edit.as_ref().filter(|edit| is_here(edit))?;
        self.course.is_edit_reached.store(true, Ordering::Relaxed);
        Some(edit)
    }

    pub fn has_reached_edit(&self) -> bool {
        self.course.is_edit_reached.load(Ordering::Relaxed)
    }

    /// Waits until it is this run's turn to enter a thread. A live run has no ticket.
    pub(super) async fn take_turn(&self, thread: &str, ticket: Option<&Ticket>, is_inside_another: bool) {
        match (ticket, self.course.order.get()) {
            // Once a fork is out of order, whoever was recorded first may be waiting for a thread that this run is in.
            (Some(ticket), _) if is_inside_another => _ = self.course.disorder.run_until_cancelled(ticket.turn()).await,
            (Some(ticket), _) => ticket.turn().await,
            (None, _) if self.mode() == Mode::Fork => self.course.disorder.cancel(),
            (None, Some(order)) => order.after_all(thread).await,
            (None, None) => {}
        }
    }

    pub(super) fn check_edit(&self) -> Result<()> {
        let Some((rerun, edit)) = self.rerun.as_ref().and_then(|rerun| Some((rerun, rerun.edit.as_ref()?))) else {
            return Ok(());
        };
        let tree = &rerun.recording.tree;
        let (row, arguments) = match edit {
            Edit::Scenario => return Ok(()),
            Edit::Request { request, .. } => (tree.exchange(*request).map(|exchange| exchange.request), None),
            Edit::Result { call, .. } => (tree.call(*call).map(|call| call.life.start()), None),
            Edit::Call { call, arguments } | Edit::Again { call, arguments } => {
                (tree.call(*call).map(|call| call.life.start()), arguments.as_ref())
            }
        };
        let event = tree.event(row.context("the recording has no such call")?);
        let run = event.run.and_then(|run| tree.run(run)).context("the recording has no such run")?;
        ensure!(
            !tree.is_by_hand(event),
            "that call was run again by hand and is no part of the run; pick the original"
        );
        let kits = self.kits.values().filter(|kit| kit.agent.name == run.agent);
        let tool = kits.filter_map(|kit| kit.tools.get(&tree.call(event.call?)?.tool)).next();
        let problem = tool.zip(arguments).and_then(|(tool, arguments)| tool.schema.check(arguments).err());
        problem.map_or(Ok(()), |problem| Err(anyhow!("the new arguments do not fit the tool: {problem}")))
    }

    /// Says so if a fork turned out to be no fork.
    pub(super) fn remark_on_fork(&self) {
        if self.mode() == Mode::Fork && self.course.live.get().is_none() && !self.has_reached_edit() {
            self.gate.warn(None, None, "nothing differs from the recording, so nothing ran live".into());
        }
    }
}
