//! Profiles and comparisons visit every event, so they are worked out on another thread.

use std::{
    sync::mpsc::{Receiver, channel},
    thread,
    time::Instant,
};

use anyhow::Result;

use super::{Page, Topic};
use crate::{
    compare::{Comparison, Side},
    event::Micros,
    tree::profile::Profile,
    tui::view::View,
};

/// A tree that grows is left to do so for this many times as long as its last study took.
const REST: u32 = 4;

pub enum Found {
    Profile(Profile),
    Comparison(Result<Comparison>),
}

#[derive(Default)]
pub struct Study {
    /// Trees only grow, so it names nothing that has gone, however old it is.
    pub found: Option<Found>,
    /// How many events there were for the latest study to begin, and for the latest to end.
    begun: Option<usize>,
    pub ended: Option<usize>,
    coming: Option<Receiver<(Found, Micros)>>,
    rested: Micros,
}

impl Page {
    fn sides(&self, current: usize) -> Vec<usize> {
        match self.topic {
            Topic::Findings => vec![current],
            Topic::Compare(sides) => sides.into(),
            Topic::Help | Topic::Breakpoints | Topic::Chart => Vec::new(),
        }
    }

    /// How many events there are to study, unless that has begun or they are still being read.
    pub fn unstudied(&self, views: &[View], current: usize) -> Option<usize> {
        let sources = self.sides(current).into_iter().map(|side| &views[side].source);
        let counts = sources.map(|it| (!it.is_loading() && !it.is_lent()).then(|| it.tree.entries().len()));
        counts
            .sum::<Option<usize>>()
            .filter(|&count| count != self.study.begun.unwrap_or(usize::MAX) && self.is_studied())
    }

    pub fn is_studied(&self) -> bool {
        matches!(self.topic, Topic::Findings | Topic::Compare(_))
    }

    pub fn is_study_due(&self, views: &[View], current: usize, now: Micros) -> bool {
        now >= self.study.rested && self.unstudied(views, current).is_some()
    }

    pub fn begin_study(&mut self, views: &mut [View], current: usize) {
        self.study.begun = self.unstudied(views, current);
        let loans: Vec<_> = self.sides(current).into_iter().map(|side| views[side].source.lend()).collect();
        let ((send, coming), start) = (channel(), Instant::now());
        self.study.coming = Some(coming);
        thread::spawn(move || {
            let found = match &loans[..] {
                [a, b] => {
                    Found::Comparison(Comparison::new([a, b].map(|it| Side { tree: &it.tree, bodies: &*it.bodies })))
                }
                _ => Found::Profile(loans[0].tree.profile()),
            };
            _ = send.send((found, (REST * start.elapsed()).as_micros() as Micros));
        });
    }

    /// Says whether a study has just ended.
    pub fn end_study(&mut self, now: Micros) -> bool {
        let study = &mut self.study;
        let Some((found, rest)) = study.coming.as_ref().and_then(|coming| coming.try_recv().ok()) else { return false };
        (study.found, study.ended, study.rested) = (Some(found), study.begun, now + rest);
        true
    }
}
