//! Breakpoints, pausing and stepping.

use anyhow::{Context, Result};

use super::{
    Gate,
    rules::{Action, Pending},
};
use crate::{
    event::{Breakpoint, CallId, Cause, RunId},
    filter::{Filter, Names, Term},
    tree::{Symptom, Tree},
};

/// A part of the tree that a step lets run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stride {
    Over(CallId),
    Out(RunId),
}

impl Stride {
    pub fn covers(self, run: RunId, tree: &Tree) -> bool {
        tree.lineage(run).any(|above| match self {
            Self::Over(call) => above.call() == Some(call),
            Self::Out(run) => above.id == run,
        })
    }
}

#[derive(Default)]
pub(super) struct Stops {
    pub is_paused: bool,
    pub strides: Vec<Stride>,
    pub breakpoints: Vec<(Breakpoint, Filter)>,
    last_id: u32,
    /// Findings that no action has been tried against yet, and how many the tree had raised by then.
    symptoms: Vec<(RunId, Symptom)>,
    symptoms_seen: usize,
}

impl Stops {
    pub fn add(&mut self, filter: Filter, tree: &Tree) {
        if self.breakpoints.is_empty() {
            self.symptoms_seen = tree.findings().raised().len();
        }
        self.last_id += 1;
        self.breakpoints
            .push((Breakpoint { id: self.last_id, filter: filter.to_string(), off: false, hits: 0 }, filter));
    }

    pub fn resume(&mut self) {
        self.is_paused = false;
        self.strides.clear();
    }

    pub fn check_names(&self, names: &Names) -> Result<()> {
        let mut filters = self.breakpoints.iter().map(|(_, filter)| filter);
        filters.try_for_each(|filter| filter.check_names(names).with_context(|| format!("--break '{filter}'")))
    }

    /// A finding stops the next action of the run that showed it, or of an ancestor if that run has ended.
    fn take_symptoms(&mut self, run: RunId, tree: &Tree) -> Vec<Symptom> {
        let raised = tree.findings().raised();
        self.symptoms.extend(&raised[self.symptoms_seen..]);
        self.symptoms_seen = raised.len();
        let nearest_open = |shown| tree.lineage(shown).find(|above| above.life.last().is_open()).map(|above| above.id);
        self.symptoms
            .extract_if(.., |(shown, _)| nearest_open(*shown) == Some(run))
            .map(|(_, symptom)| symptom)
            .collect()
    }

    fn hit(&mut self, action: &Action, tree: &Tree) -> Option<String> {
        if self.breakpoints.is_empty() {
            return None;
        }
        let subject = Pending { action, tree, symptoms: &self.take_symptoms(action.run(), tree) };
        let names_a_stage = |term: &&Term| matches!(term, Term::Type(_) | Term::Status(_) | Term::Finding(_));
        let (breakpoint, _) = self.breakpoints.iter_mut().find(|(breakpoint, filter)| {
            let applies = matches!(action, Action::Call(_)) || filter.terms().iter().any(names_a_stage);
            !breakpoint.off && applies && filter.test(&subject) != Some(false)
        })?;
        breakpoint.hits += 1;
        Some(breakpoint.filter.clone())
    }

    /// A pause stops requests and calls. Stepping out also stops at the result that the run returns.
    fn pauses(&self, action: &Action, tree: &Tree) -> bool {
        self.is_paused
            && match action {
                Action::Result { proposal, .. } => {
                    let runs = tree.call(proposal.call).into_iter().flat_map(|call| &call.runs);
                    runs.into_iter().any(|&run| self.strides.contains(&Stride::Out(run)))
                }
                _ => !self.strides.iter().any(|stride| stride.covers(action.run(), tree)),
            }
    }
}

impl Gate {
    /// Whether a breakpoint or a pause stops this action, with the breakpoint's filter.
    pub(super) fn stop(&self, action: &Action) -> Option<(Cause, Option<String>)> {
        let mut state = self.state.lock();
        let tree = self.recorder.tree();
        let Some(filter) = state.stops.hit(action, &tree) else {
            return state.stops.pauses(action, &tree).then_some((Cause::Pause, None));
        };
        drop(tree);
        self.record_controls(&state);
        Some((Cause::Breakpoint, Some(filter)))
    }

    /// Whether anything could stop an action, so that a proxy knows when it has to look before it forwards.
    pub fn has_stops(&self) -> bool {
        let stops = &self.state.lock().stops;
        stops.is_paused || stops.breakpoints.iter().any(|(breakpoint, _)| !breakpoint.off)
    }
}
