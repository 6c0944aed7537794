//! What differs between replay, resume and fork: what a miss means, and whether anything may go live.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::Runtime;
use crate::{
    event::{Body, CallId, Event, Kind, Mode, Note, RunId},
    feed::Edit,
    gate::Halt,
    recording::store::Sequel,
    replay::Order,
    tree::{Loaded, Row},
};

pub struct Rerun {
    pub mode: Mode,
    pub recording: Arc<Loaded>,
    /// Whether a root that ended on a failed request asks again.
    pub retries: bool,
    pub(super) edit: Option<Edit>,
    /// The delegations' limits are the recorded ones, so the stops that they caused still stand.
    pub(super) has_same_limits: bool,
    sequel: Option<Sequel>,
    pub(super) order: OnceLock<Order>,
    /// Set by the first live action.
    live: OnceLock<Result<(), Halt>>,
    is_edit_applied: AtomicBool,
}

impl Rerun {
    pub fn new(
        mode: Mode,
        recording: Arc<Loaded>,
        edit: Option<Edit>,
        has_same_limits: bool,
        sequel: Option<Sequel>,
    ) -> Self {
        let (order, live, is_edit_applied) = Default::default();
        Self { mode, recording, retries: false, edit, has_same_limits, sequel, order, live, is_edit_applied }
    }
}

impl Runtime {
    pub(super) fn mode(&self) -> Mode {
        self.rerun.as_ref().map_or(Mode::Run, |rerun| rerun.mode)
    }

    /// The recording being run again. Only the holder of one of its rows has reason to ask.
    pub(super) fn recording(&self) -> &Loaded {
        &self.rerun.as_ref().expect("rows come from a recording").recording
    }

    /// Writes a recorded event again, under this session's ids.
    pub(super) fn repeat(&self, kind: impl Into<Kind>, run: RunId, call: Option<CallId>, body: Body) {
        self.recorder.record(Event::new(kind).in_run(run).of_call(call).replayed(true), body);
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
        rerun.live.get_or_init(take).clone()
    }

    /// The fork's edit, if `is_here` says that it is for this place.
    pub(super) fn edit(&self, is_here: impl FnOnce(&Edit) -> bool) -> Option<&Edit> {
        let rerun = self.rerun.as_ref()?;
        let edit = rerun.edit.as_ref().filter(|edit| is_here(edit))?;
        rerun.is_edit_applied.store(true, Ordering::Relaxed);
        Some(edit)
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
        let mut calls = event.call.into_iter().chain(tree.lineage(run.id).filter_map(|run| run.call()));
        let is_by_hand = calls.any(|call| tree.call(call).is_some_and(|call| call.again.is_some()));
        ensure!(!is_by_hand, "that call was run again by hand and is no part of the run; pick the original");
        let kits = self.kits.values().filter(|kit| kit.agent.name == run.agent);
        let tool = kits.filter_map(|kit| kit.tools.get(&tree.call(event.call?)?.tool)).next();
        let problem = tool.zip(arguments).and_then(|(tool, arguments)| tool.schema.check(arguments).err());
        problem.map_or(Ok(()), |problem| Err(anyhow!("the new arguments do not fit the tool: {problem}")))
    }

    /// Says so if a fork turned out to be no fork.
    pub(super) fn remark_on_fork(&self) {
        let Some(rerun) = self.rerun.as_ref().filter(|rerun| rerun.mode == Mode::Fork) else { return };
        let remark = match &rerun.edit {
            None | Some(Edit::Scenario) if rerun.live.get().is_none() => {
                "nothing differs from the recording, so nothing ran live"
            }
            Some(Edit::Scenario) | None => return,
            Some(_) if rerun.is_edit_applied.load(Ordering::Relaxed) => return,
            Some(_) => "the edit was not applied, because the run went live before it reached that call",
        };
        self.recorder.record(Event::new(Note { warning: true, ..Note::default() }), Body::text(remark));
    }
}
