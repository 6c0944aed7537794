//! How a session ended, as an exit code and a few words.

use std::{fmt, path::PathBuf};

use super::Options;
use crate::{
    event::{Bodies, Decider, Event, Kind, Stage, Status, Verdict},
    filter::Filter,
    gate::Halt,
    tree::Tree,
};

pub mod code {
    pub const DONE: u8 = 0;
    /// The run failed, hit a limit or differed.
    pub const FAILED: u8 = 1;
    pub const BAD_INPUT: u8 = 2;
    /// A call was held with nobody to ask.
    pub const UNASKED: u8 = 3;
    pub const INTERRUPTED: u8 = 130;
}

/// How a source ended by itself.
pub struct Ended {
    pub status: Status,
    /// An attached program's own exit code.
    pub code: Option<u8>,
}

#[derive(Clone, Debug)]
pub struct Exit {
    pub code: u8,
    /// What went wrong, for stderr.
    pub problems: Vec<String>,
    /// Absent if nothing ran.
    pub recording: Option<PathBuf>,
    pub is_resumable: bool,
}

/// The status and the text of the `finished` event.
pub(super) fn last_words(outcome: &Result<Ended, Halt>, tree: &Tree, options: &Options) -> (Status, String) {
    match outcome {
        Ok(ended) => (ended.status, String::new()),
        Err(Halt::Interrupted) if !options.awaits_exit && tree.status() != Status::Unfinished => {
            (tree.status(), String::new())
        }
        Err(Halt::Interrupted) => (Status::Unfinished, "interrupted".into()),
        Err(Halt::EndOfRecording) => {
            (Status::Unfinished, "the recording ends here, unfinished; `bough resume` goes on with the original".into())
        }
        Err(Halt::Unasked(reason)) => (Status::Unfinished, reason.clone()),
        Err(Halt::Differs(_, reason) | Halt::Limit(reason) | Halt::Failed(reason) | Halt::BadInput(reason)) => {
            (Status::Failed, reason.clone())
        }
    }
}

pub(super) fn judge(
    outcome: &Result<Ended, Halt>,
    tree: &Tree,
    bodies: &dyn Bodies,
    options: &Options,
) -> (u8, Vec<String>) {
    let (status, reason) = last_words(outcome, tree, options);
    let has = |test: fn(&Event) -> bool| tree.entries().iter().any(|entry| test(&entry.event));
    let assertions = options.assertions().filter(|_| !matches!(outcome, Err(Halt::BadInput(_))));
    let broken: Vec<_> = assertions.filter_map(|assertion| assertion.problem(tree, bodies)).collect();
    let code = match outcome {
        Err(Halt::Interrupted) if status == Status::Unfinished => code::INTERRUPTED,
        Err(Halt::BadInput(_)) => code::BAD_INPUT,
        Err(Halt::Unasked(_)) => code::UNASKED,
        Ok(Ended { code: Some(own @ 1..), .. }) => *own,
        Ok(_) | Err(Halt::Interrupted) if broken.is_empty() && has(went_unasked) => code::UNASKED,
        _ if status == Status::Done && broken.is_empty() && !has(hit_a_limit) => code::DONE,
        _ => code::FAILED,
    };
    let reason = Some(reason)
        .filter(|reason| !reason.is_empty())
        .or_else(|| why_unanswered(tree, bodies).filter(|_| status != Status::Done));
    (code, reason.into_iter().chain(broken).collect())
}

fn went_unasked(event: &Event) -> bool {
    let Kind::Decided(decided) = &event.kind else { return false };
    !event.replayed
        && (decided.by, decided.verdict) == (Decider::Nobody, Verdict::Denied)
        && decided.stage != Stage::Limit
}

fn hit_a_limit(event: &Event) -> bool {
    matches!(&event.kind, Kind::End(end) if end.status == Status::Limit)
}

fn why_unanswered(tree: &Tree, bodies: &dyn Bodies) -> Option<String> {
    let run =
        tree.roots().map(|root| tree.heir(root)).find(|run| run.end.is_some() && run.life.last() != Status::Done)?;
    let text = bodies.shown(tree.entry(run.end?).body).text;
    let colon = if text.is_empty() { "" } else { ": " };
    Some(format!("{} ended as {}{colon}{text}", run.name(), run.life.last().name()))
}

/// An `--expect` or a `--forbid`.
pub struct Assertion<'a> {
    pub(super) filter: &'a Filter,
    is_expected: bool,
}

impl Options {
    pub fn assertions(&self) -> impl Iterator<Item = Assertion<'_>> {
        let expected = self.expect.iter().map(|filter| Assertion { filter, is_expected: true });
        expected.chain(self.forbid.iter().map(|filter| Assertion { filter, is_expected: false }))
    }
}

impl Assertion<'_> {
    pub fn problem(&self, tree: &Tree, bodies: &dyn Bodies) -> Option<String> {
        let found =
            tree.story().find(|&row| self.filter.matches(&tree.subject(row, bodies))).map(|row| tree.event(row));
        match (self.is_expected, found) {
            (true, None) => Some(format!("{self} matched no event")),
            (false, Some(event)) => Some(format!("{self} matched event {} ({})", event.seq, event.kind.name())),
            _ => None,
        }
    }
}

impl fmt::Display for Assertion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "--{} '{}'", if self.is_expected { "expect" } else { "forbid" }, self.filter)
    }
}
