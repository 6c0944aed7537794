//! A call that the recording knows: replayed if its record is whole, and otherwise live from where that stops.

use std::sync::Arc;

use super::{
    Runtime,
    call::{Job, Returned},
};
use crate::{
    event::{Body, Command, Decided, Decider, Event, Json, Kind, Mode, Stage, Status, Verdict},
    feed::Edit,
    gate::{Halt, Policy, denial},
    replay::{PastCall, PastRun},
    tree::Row,
};

impl Runtime {
    /// The result, and whether it came from the recording. A hand-off's record goes to `heir`.
    pub(super) async fn recall(
        self: &Arc<Self>,
        job: &mut Job,
        mut past: PastCall,
        heir: &mut Option<PastRun>,
    ) -> Result<(Returned, bool), Halt> {
        let edit = self.edit(|edit| edit.call() == Some(past.id));
        let earlier_edit = self.decision(&past.holds[0], |decided| decided.verdict == Verdict::Edited);
        if let Some(row) = earlier_edit {
            job.edit(self.recording().body(row)?.arguments);
        }
        match edit {
            Some(Edit::Result { text, .. }) => {
                self.record_fork(job, Verdict::Answered, Body::text(text));
                return Ok((Returned { status: Status::Answered, text: text.clone() }, false));
            }
            Some(Edit::Call { arguments: Some(arguments), .. }) if Some(arguments) != job.arguments.as_ref() => {
                self.record_fork(job, Verdict::Edited, Body::arguments(arguments.clone()));
                job.edit(Some(arguments.clone()));
            }
            None | Some(Edit::Again { .. }) if self.is_replayable(job, &past)? => {
                let outcome = self.replay_call(job, past, heir).await;
                if let Some(Edit::Again { arguments, .. }) = edit {
                    *self.again.0.lock() = Some(Command::Again { call: job.id, arguments: arguments.clone() });
                    self.again.1.notify_one();
                }
                return outcome;
            }
            _ => self.repeat_rows(job, earlier_edit.as_slice())?,
        }
        let ticket = past.child.as_mut().and_then(|child| child.ticket.take());
        drop(past);
        Ok((self.run_live(job, ticket).await?, false))
    }

    /// Whether the record holds the call's outcome, or a child that can be followed as far as it got.
    fn is_replayable(&self, job: &Job, past: &PastCall) -> Result<bool, Halt> {
        let Some(row) = past.exec else { return Ok(past.result.or(self.refusal(&past.holds[0])).is_some()) };
        let tool = &job.tool;
        let change = match &self.recording().tree.event(row).kind {
            Kind::Exec(exec) if tool.has_changed_since(exec) => "has another definition",
            _ if tool.policy == Policy::Deny && self.purpose() != Mode::Resume => "is now denied",
            _ => return Ok(tool.delegation().is_some() || past.result.or(past.held_result).is_some()),
        };
        self.miss(past.row, job.scope.run, || format!("{} {change}", tool.spec.name))?;
        Ok(false)
    }

    fn decision(&self, rows: &[Row], is_wanted: impl Fn(&Decided) -> bool) -> Option<Row> {
        let tree = &self.recording().tree;
        rows.iter().copied().rfind(|&row| matches!(&tree.event(row).kind, Kind::Decided(decided) if is_wanted(decided)))
    }

    /// A denial or an answer, which stands even if the session ended before it became a result.
    fn refusal(&self, rows: &[Row]) -> Option<Row> {
        self.decision(rows, |it| matches!(it.verdict, Verdict::Denied | Verdict::Answered) && it.by != Decider::Nobody)
    }

    /// From a result, an ending, a held result or a refusal.
    pub(super) fn recorded_result(&self, row: Row) -> Result<Returned, Halt> {
        let (tree, text) = (&self.recording().tree, self.recording().body(row)?.text);
        let (status, text) = match &tree.event(row).kind {
            Kind::Held(held) => (held.status, text),
            Kind::Decided(decided) if decided.verdict == Verdict::Denied => (Some(Status::Denied), denial(Some(&text))),
            Kind::Decided(_) => (Some(Status::Answered), text),
            _ => (tree.status_of(row), text),
        };
        Ok(Returned { status: status.unwrap_or(Status::Unknown), text })
    }

    async fn replay_call(
        self: &Arc<Self>,
        job: &mut Job,
        mut past: PastCall,
        heir: &mut Option<PastRun>,
    ) -> Result<(Returned, bool), Halt> {
        self.repeat_rows(job, &past.holds[0])?;
        let result = past.result.or_else(|| past.holds.iter().find_map(|rows| self.refusal(rows)));
        let mut fresh = None;
        if job.tool.delegation().is_none() || past.exec.is_none() {
            self.repeat_rows(job, past.exec.as_slice())?;
            *heir = past.child.take();
        } else {
            let mut child = past.child.take().unwrap_or_default();
            let (returned, ending) = self.delegate(job, child.ticket.take(), Some(child)).await?;
            let recorded = past.child_end.map(|row| self.recorded_result(row)).transpose()?;
            fresh = Some(returned).filter(|_| result.is_none() || recorded.is_none() || ending != recorded);
        }
        let returned = match (fresh, result) {
            (Some(returned), _) => job.noting_edit(returned),
            (None, Some(row)) => {
                self.repeat_rows(job, &past.holds[1])?;
                return Ok((self.recorded_result(row)?, true));
            }
            (None, None) => self.recorded_result(past.held_result.ok_or(Halt::EndOfRecording)?)?,
        };
        if result.is_none() {
            self.pass_the_end()?;
        }
        Ok((self.review(job, returned).await?, false))
    }

    /// Only a replay repeats the holds themselves. Anywhere else a script would take them for live ones.
    fn repeat_rows(&self, job: &Job, rows: &[Row]) -> Result<(), Halt> {
        let mut hold = None;
        for &row in rows {
            let mut kind = self.recording().tree.event(row).kind.clone();
            match &mut kind {
                Kind::Held(_) if self.mode() != Mode::Replay => continue,
                Kind::Held(held) => held.hold = *hold.insert(self.recorder.next_hold()),
                Kind::Decided(decided) => decided.hold = hold.take(),
                Kind::Exec(exec) => exec.effect.iter().for_each(|key| self.effects.claim(key)),
                _ => {}
            }
            let event = Event::new(kind).in_run(job.scope.run).of_call(job.id);
            self.recorder.record(event.replayed(true), self.recording().body(row)?);
        }
        Ok(())
    }

    fn record_fork(&self, job: &Job, verdict: Verdict, body: Body) {
        let decided = Decided { stage: Stage::Call, verdict, by: Decider::Fork, hold: None, rule: None };
        self.recorder.record(Event::new(decided).in_run(job.scope.run).of_call(job.id), body);
    }

    /// Lets other branches replay as far as they can, since that shows which side effects are not being redone.
    pub(super) async fn let_replay_catch_up(&self) {
        let mut seen = [0, 0];
        loop {
            let now = self.recorder.tree().entries().len();
            if seen == [now; 2] {
                return;
            }
            seen = [seen[1], now];
            tokio::task::yield_now().await;
        }
    }
}

impl Job {
    fn edit(&mut self, arguments: Option<Json>) {
        (self.arguments, self.is_edited) = (arguments, true);
    }
}
