//! What the operator is looking at in one source: the selection, the moment, and what is narrowed or folded.

mod outline;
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
    event::{CallId, Held, HoldId, Json, Kind, Micros, Mode, RequestId, Status},
    feed::Feed,
    filter::Filter,
    tree::{CallNode, Moment, Node, Row, RunNode},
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
        stories.any(|story| story.progress(&self.source.tree).is_some())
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
        // Listing is cheap next to folding, so with a little time of its own it keeps up with a file that loads.
        self.story.advance(&self.source, deadline.max(Instant::now() + super::SLICE / 2));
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

    /// What the details were written from. A card and the past do not change with what arrives.
    pub fn detail_key(&self, clock: Micros) -> DetailKey {
        let subject = self.subject();
        let (revision, draft) = match subject {
            Subject::Hold(hold) => ((0, 0), self.drafts.get(&hold).cloned()),
            _ => ((if self.cursor.is_some() { 0 } else { self.source.revision }, clock / 100_000), None),
        };
        (subject, self.cursor, revision, draft, self.story.scope)
    }

    pub fn shows_output(&self) -> bool {
        let has_output = self.source.outputs().read(|tails| !tails.is_empty());
        self.shows_output.unwrap_or(has_output && self.source.mode() == Some(Mode::Attach))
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
        self.story = Story::new(scope, filter);
        self.outline.invalidate();
    }

    pub fn pick(&mut self, subject: Subject) {
        self.show(Some(subject));
        self.is_following = false;
    }

    /// Changes the selection without ending the following.
    pub fn show(&mut self, subject: Option<Subject>) {
        self.picked = subject;
        if self.item().is_some_and(|item| self.outline.position(item).is_none()) {
            self.outline.invalidate();
        }
    }

    pub fn has_picked(&self) -> bool {
        self.picked.is_some()
    }

    /// The selection, before a held node gives way to its card.
    pub fn selection(&self) -> Subject {
        let latest = self.story.rows.last().filter(|_| self.lead == Pane::Events).map(|&row| Subject::Event(row));
        self.picked.or(latest).or_else(|| self.overview()).unwrap_or(Subject::Nothing)
    }

    /// Why the session failed, if it did, and otherwise the agent that the user last spoke to.
    fn overview(&self) -> Option<Subject> {
        let (tree, turns) = (&self.source.tree, &self.source.timeline.turns);
        let has_cause =
            |&row: &Row| tree.status_of(row).is_some_and(Status::is_error) && !self.source.preview(row).is_empty();
        let run = match (self.story.scope, tree.finished().filter(has_cause)) {
            (Scope::Subtree(run) | Scope::Saw(run), _) => tree.run(run),
            (Scope::Turn(row, _), _) => tree.entries().get(row as usize).and_then(|entry| tree.run(entry.event.run?)),
            (Scope::All, Some(row)) => return Some(Subject::Event(row)),
            (Scope::All, None) => turns.last().and_then(|&row| tree.run(tree.event(row).run?)),
        };
        let run = run.or_else(|| tree.runs().next())?;
        let has_heir = self.story.scope == Scope::All && run.life.last() == Status::HandedOff;
        Some(Subject::Item(Item::Node(Node::Run(if has_heir { tree.heir(run).id } else { run.id }))))
    }

    pub fn subject(&self) -> Subject {
        let (tree, moment, selection) = (&self.source.tree, self.moment(), self.selection());
        let waits = |id| tree.hold(id).is_some_and(|h| moment.has(h.held) && !h.decided.is_some_and(|r| moment.has(r)));
        let hold = match selection {
            Subject::Hold(hold) if !waits(hold) => return self.item().map_or(Subject::Nothing, Subject::Item),
            Subject::Event(row) if self.picked.is_some() => self.held_at(row).map(|held| held.hold),
            Subject::Item(Item::Node(node)) if self.picked.is_some() => self.hold_on(node, &moment),
            _ => None,
        };
        hold.filter(|&hold| waits(hold)).map_or(selection, Subject::Hold)
    }

    /// The hold that a node itself waits on, and not one on a call below it.
    fn hold_on(&self, node: Node, moment: &Moment) -> Option<HoldId> {
        let call = if let Node::Run(run) = node { self.source.tree.run(run)?.call().map(Node::Call) } else { None };
        [Some(node), call].into_iter().flatten().find_map(|node| {
            let &(row, _) = moment.changes(node).last().filter(|change| change.1 == Status::Held)?;
            let is_own = matches!(node, Node::Call(_)) || self.source.tree.event(row).call.is_none();
            self.held_at(row).filter(|_| is_own).map(|held| held.hold)
        })
    }

    fn held_at(&self, row: Row) -> Option<&Held> {
        if let Kind::Held(held) = &self.source.tree.event(row).kind { Some(held) } else { None }
    }

    pub fn held(&self, hold: HoldId) -> Option<(Row, &Held)> {
        let row = self.source.tree.hold(hold)?.held;
        Some((row, self.held_at(row)?))
    }

    /// The event that stands for the selection.
    pub fn row(&self) -> Option<Row> {
        let tree = &self.source.tree;
        match self.selection() {
            Subject::Nothing => None,
            Subject::Event(row) => Some(row),
            Subject::Hold(hold) => Some(tree.hold(hold)?.held),
            Subject::Item(Item::Node(node)) => Some(tree.life(node)?.start()),
            Subject::Item(Item::Calls(call)) => Some(tree.call(call)?.life.start()),
        }
    }

    /// The selection's row in the tree. A delegation is drawn as the run that it started.
    pub fn item(&self) -> Option<Item> {
        let tree = &self.source.tree;
        let node = match self.selection() {
            Subject::Item(Item::Node(node)) => node,
            Subject::Item(group) => return Some(group),
            _ => {
                let event = tree.event(self.row()?);
                event.call.map(Node::Call).or(event.run.map(Node::Run))?
            }
        };
        let Node::Call(call) = node else { return Some(Item::Node(node)) };
        let mut children = tree.call(call)?.runs.iter().map(|&run| Node::Run(run));
        Some(Item::Node(children.find(|&child| self.moment().status(child).is_some()).unwrap_or(node)))
    }

    /// The selected agent, or the one that made the selected call.
    pub fn run(&self) -> Option<&RunNode> {
        let tree = &self.source.tree;
        match self.item()? {
            Item::Node(Node::Run(run)) => tree.run(run),
            Item::Node(Node::Call(call)) | Item::Calls(call) => tree.run(tree.call(call)?.run),
        }
    }

    /// The selected call, or the one that started the selected agent.
    pub fn call(&self) -> Option<&CallNode> {
        let call: Option<CallId> = match self.item()? {
            Item::Node(Node::Run(_)) if self.selected_request().is_some() => None,
            Item::Node(Node::Run(run)) => self.source.tree.run(run)?.call(),
            Item::Node(Node::Call(call)) => Some(call),
            Item::Calls(_) => None,
        };
        self.source.tree.call(call?)
    }

    fn selected_request(&self) -> Option<RequestId> {
        match &self.source.tree.event(self.row()?).kind {
            Kind::Request(request) => Some(request.request),
            Kind::Response(response) => Some(response.request),
            _ => None,
        }
    }

    /// The selected model call: for a tool call the one that issued it, and for an agent its first.
    pub fn request(&self) -> Option<RequestId> {
        self.selected_request().or_else(|| match self.item()? {
            Item::Node(Node::Run(_)) => self.run()?.requests.first().copied(),
            _ => self.source.request_before(self.run()?, self.row()?),
        })
    }

    /// Moves the selection among the rows of the tree.
    pub fn move_in_tree(&mut self, by: isize) {
        let from = self.item().and_then(|item| self.outline.position(item));
        self.pick_branch(from.unwrap_or(0).saturating_add_signed(by));
    }

    pub fn pick_branch(&mut self, index: usize) {
        if let Some(branch) = self.outline.branches.get(index).or(self.outline.branches.last()) {
            self.pick(Subject::Item(branch.item));
        }
    }

    /// Folds or unfolds the selected row. If that is done already, goes to its parent or first child.
    pub fn fold(&mut self, opens: bool) {
        let Some(at) = self.item().and_then(|item| self.outline.position(item)) else { return };
        let Branch { item, depth, is_open, .. } = self.outline.branches[at];
        match is_open {
            Some(is_open) if is_open != opens => {
                self.pick(Subject::Item(item));
                self.outline.set_open(item, opens);
            }
            Some(_) if opens => self.pick_branch(at + 1),
            _ if opens => {}
            _ => self.pick_branch(self.outline.branches[..at].iter().rposition(|b| b.depth < depth).unwrap_or(at)),
        }
    }
}
