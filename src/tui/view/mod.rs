//! What the operator is looking at in one source: the selection, the moment, and what is narrowed or folded.

mod ancestry;
mod outline;
mod selection;
mod siblings;
mod story;
mod travel;

use std::{path::PathBuf, time::Instant};

use outline::Setting;
pub use outline::{Branch, Group, Item, Outline};
use rustc_hash::FxHashMap;
pub use siblings::Sort;
pub use story::{Scope, Story, is_open};
use travel::{Playback, Search};

use super::{doc::Reading, source::Source};
use crate::{
    event::{HoldId, Json, Micros, Mode},
    feed::Feed,
    filter::Filter,
    tree::{CallNode, Moment, Node, Row},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pane {
    Agents,
    Events,
    Details,
    Output,
}

/// What the details are about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Nothing,
    Item(Item),
    Event(Row),
    /// The card of a hold that is open at the moment shown.
    Hold(HoldId),
}

/// An edit to what is held, which the next approval sends.
#[derive(Clone, Debug, PartialEq)]
pub enum Draft {
    Arguments(Json),
    Result(String),
}

/// What the details depend on.
pub type DetailKey = (Subject, Option<Row>, (u64, Micros), Option<Draft>, Scope);

pub struct View {
    pub source: Source,
    pub story: Story,
    pub outline: Outline,
    pub search: Option<Search>,
    pub playback: Option<Playback>,
    pub speed: f64,
    pub focus: Pane,
    pub is_zoomed: bool,
    pub is_raw: bool,
    pub is_unwrapped: bool,
    /// A call was run again, and is selected when it comes.
    pub awaits_repeat: bool,
    /// `None` until the operator decides; then it is shown for an attached program only.
    pub shows_output: Option<bool>,
    /// The last event of the moment shown. `None` is now.
    pub cursor: Option<Row>,
    /// The operator has picked nothing, so a hold may select itself.
    pub is_following: bool,
    /// How many events were listed when the operator left the present.
    pub seen: usize,
    /// How many rows the tree can have before finished work is folded.
    pub tree_height: usize,
    /// Index of the first event on screen.
    pub events_top: usize,
    pub details: Reading<DetailKey>,
    pub output: Reading<(u64, usize)>,
    pub drafts: FxHashMap<HoldId, Draft>,
    /// The other one of a fork and its original.
    pub partner: Option<PathBuf>,
    /// `None` stands for the root, or under the events for the latest one.
    picked: Option<Subject>,
    /// The subject of the last frame.
    described: Subject,
    /// The list that last had the focus.
    lead: Pane,
}

impl View {
    pub fn new(feed: Feed) -> Self {
        Self {
            source: Source::new(feed),
            story: Story::default(),
            outline: Outline::default(),
            search: None,
            playback: None,
            speed: 1.0,
            focus: Pane::Agents,
            is_zoomed: false,
            is_raw: false,
            is_unwrapped: false,
            awaits_repeat: false,
            shows_output: None,
            cursor: None,
            is_following: true,
            seen: 0,
            tree_height: 0,
            events_top: 0,
            details: Reading::default(),
            output: Reading::default(),
            drafts: FxHashMap::default(),
            partner: None,
            picked: None,
            described: Subject::Nothing,
            lead: Pane::Agents,
        }
    }

    /// Whether there are rows that the list or the search has not looked at.
    pub fn has_work(&self) -> bool {
        let mut stories = [&self.story].into_iter().chain(self.search.as_ref().map(|search| &search.matches));
        stories.any(|story| story.has_work(&self.source.tree))
    }

    pub fn work(&mut self, deadline: Instant) {
        let calls = self.source.tree.calls().len();
        self.source.work(deadline);
        let new = self.source.tree.calls().rev().take(self.source.tree.calls().len() - calls);
        let is_repeat = |call: &&CallNode| call.again.is_some() && !self.source.tree.event(call.life.start()).replayed;
        let repeat = new.filter(|_| self.awaits_repeat).find(is_repeat).map(|call| Item::Node(Node::Call(call.id)));
        if let Some(repeat) = repeat {
            self.awaits_repeat = false;
            self.pick(Subject::Item(repeat));
        }
        self.story.advance(&self.source, with_a_moment(deadline));
        if self.story.renew(&self.source, with_a_moment(deadline)) {
            self.outline.invalidate();
        }
        self.advance_search(deadline);
        self.drafts.retain(|&hold, _| is_open(&self.source.tree, hold));
    }

    pub fn moment(&self) -> Moment<'_> {
        self.source.tree.at(self.cursor.unwrap_or(Row::MAX))
    }

    /// Brings the tree's rows up to date, and has a new subject read from its top.
    pub fn refresh(&mut self) {
        let (row, selected) = (self.cursor.unwrap_or(Row::MAX), self.item());
        let is_crowded = self.source.nodes > self.tree_height;
        self.outline.refresh(&Setting { source: &self.source, story: &self.story, row, is_crowded, selected });
        let subject = self.subject();
        if std::mem::replace(&mut self.described, subject) != subject {
            self.details.rewind();
        }
    }

    /// What the details were written from. A card, the past and a finished call do not change with what arrives.
    pub fn detail_key(&self, clock: Micros) -> DetailKey {
        let subject = self.subject();
        let is_finished = |call: &CallNode| call.result.is_some() && call.runs.is_empty() && call.repeats.is_empty();
        let (revision, draft) = match subject {
            Subject::Hold(hold) => ((0, 0), self.drafts.get(&hold).cloned()),
            _ if self.call().is_some_and(is_finished) => ((0, 0), None),
            _ => ((if self.cursor.is_some() { 0 } else { self.source.revision }, clock / 100_000), None),
        };
        (subject, self.cursor, revision, draft, self.story.scope)
    }

    pub fn shows_output(&self) -> bool {
        let has_output = self.source.outputs().read(|tails| !tails.is_empty());
        self.shows_output.unwrap_or(has_output && self.source.tree.mode() == Some(Mode::Attach))
    }

    pub fn toggle_output(&mut self) {
        let opens = self.focus != Pane::Output;
        self.shows_output = Some(opens);
        self.set_focus(if opens { Pane::Output } else { self.lead });
    }

    pub fn cycle_focus(&mut self, is_forward: bool) {
        let count = 3 + usize::from(self.shows_output());
        let next = (self.focus as usize + if is_forward { 1 } else { count - 1 }) % count;
        self.set_focus([Pane::Agents, Pane::Events, Pane::Details, Pane::Output][next]);
    }

    /// Narrows to a scope, or widens again if that is the present one.
    pub fn toggle_scope(&mut self, scope: Scope) {
        self.narrow(if self.story.scope == scope { Scope::All } else { scope }, self.story.filter.clone());
        if let Scope::Subtree(run) | Scope::Saw(run) = scope {
            self.pick(Subject::Item(Item::Node(Node::Run(run))));
        }
    }

    pub fn set_focus(&mut self, pane: Pane) {
        self.focus = pane;
        self.is_zoomed &= matches!(pane, Pane::Details | Pane::Output);
        if matches!(pane, Pane::Agents | Pane::Events) {
            self.lead = pane;
        }
    }

    /// Goes back from the details to the list that led there.
    pub fn leave_details(&mut self) {
        self.set_focus(self.lead);
    }

    pub fn narrow(&mut self, scope: Scope, filter: Option<Filter>) {
        let has_moved = self.story.scope != scope;
        self.story = Story::new(scope, filter, &self.source.tree);
        if let Some(search) = self.search.take_if(|_| has_moved) {
            self.set_search(Some(search.needle));
        }
        self.outline.invalidate();
    }
}

/// Listing is cheap next to folding, so with a little time of its own it keeps up with a file that loads.
fn with_a_moment(deadline: Instant) -> Instant {
    deadline.max(Instant::now() + super::SLICE / 2)
}
