//! Every answer that a program was given, and which of them a request goes on from.

use rustc_hash::FxHashMap;

use super::{
    history::{Mark, Span},
    splice::Reply,
};
use crate::{
    event::{CallId, Hash, RunId},
    gate::Proposal,
};

/// Some servers give every call one id, and some agents give one answer over and over.
const MOST_CANDIDATES: usize = 512;

pub type TurnId = usize;

pub struct Turn {
    pub run: RunId,
    /// Of what the program got.
    pub mark: Mark,
    pub reply: Reply,
    /// One for each of the reply's calls.
    pub calls: Vec<Issued>,
    pub is_continued: bool,
}

pub struct Issued {
    pub proposal: Proposal,
    pub has_result: bool,
    /// What the operator put in place of its result in the recording that is being replayed.
    pub overruled: Option<String>,
    /// Its counterpart in that recording.
    pub past: Option<CallId>,
}

#[derive(Default)]
pub struct Turns {
    pub all: Vec<Turn>,
    /// By each part of their marks.
    index: FxHashMap<Hash, Vec<TurnId>>,
}

impl Turns {
    pub fn add(&mut self, turn: Turn) -> TurnId {
        let id = self.all.len();
        keys(&turn.mark).for_each(|key| self.index.entry(key).or_default().push(id));
        self.all.push(turn);
        id
    }

    /// The turn that `span` is the program's copy of. `prose` is the copy's text if it has no calls.
    ///
    /// No one sign is enough: ids are reused, absent or made up, histories get trimmed, and turns get retold.
    /// `kinship` says whether a run has the request's instructions, or `None` if it cannot be the request's run.
    pub fn find(&self, span: &Span, prose: &str, kinship: impl Fn(RunId) -> Option<bool>) -> Option<TurnId> {
        let listed = keys(&span.mark).filter_map(|key| self.index.get(&key));
        let score = |&id: &TurnId| {
            let Turn { run, mark, reply, is_continued, .. } = &self.all[id];
            let is_retold =
                || reply.calls.iter().filter_map(|(call, _)| call.id.as_deref()).any(|id| prose.contains(id));
            let same_ids = mark.ids.iter().any(|id| span.mark.ids.contains(id)) || is_retold();
            let signs = [same_ids, mark.before == span.mark.before, mark.content == span.mark.content];
            let (count, is_kin) = (signs.iter().filter(|sign| **sign).count(), kinship(*run)?);
            let other_ids = !same_ids && !mark.ids.is_empty() && !span.mark.ids.is_empty();
            let is_likely = count > 1 || (count == 1 && is_kin && !is_continued && !other_ids);
            is_likely.then_some((count, same_ids, !is_continued, is_kin, std::cmp::Reverse(id)))
        };
        listed.flat_map(|ids| ids.iter().rev().take(MOST_CANDIDATES)).filter_map(score).max().map(|best| best.4.0)
    }
}

fn keys(mark: &Mark) -> impl Iterator<Item = Hash> {
    [mark.before, mark.content].into_iter().chain(mark.ids.iter().copied())
}
