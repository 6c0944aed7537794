//! Moves the time cursor: by event, by turn, to a match or an error, and by the clock.

use std::time::Instant;

use anyhow::{Context, Result};

use super::{Item, Pane, Scope, Story, Subject, View};
use crate::{
    event::Micros,
    filter::Needle,
    tree::{Life, Node, Row},
    tui::source::Scale,
};

/// The longest that playback waits for the next event, on the operator's clock.
const LONGEST_WAIT: f64 = 2e6;

pub struct Playback {
    /// In the recording.
    pub time: Micros,
    /// The operator's clock when `time` was set.
    at: Micros,
}

pub struct Search {
    pub needle: Needle,
    pub matches: Story,
    /// A jump that waits for the scan, and whether it goes forward.
    pending: Option<bool>,
}

impl View {
    /// The time of the moment shown.
    pub fn clock(&self, now: Micros) -> Micros {
        match (&self.playback, self.cursor) {
            (Some(playback), _) => playback.time,
            (None, Some(row)) => self.source.timeline.time(row),
            (None, None) => self.source.present(now),
        }
    }

    /// Covers what the view is narrowed to.
    pub fn scale(&self, now: Micros) -> Scale {
        let (timeline, present) = (&self.source.timeline, self.source.present(now));
        let (from, to) = match self.story.scope {
            Scope::All => None,
            Scope::Subtree(run) | Scope::Saw(run) => self.source.tree.now().interval(Node::Run(run)),
            Scope::Turn(from, Row::MAX) => {
                self.source.tree.entries().get(from as usize).map(|_| (timeline.time(from), None))
            }
            Scope::Turn(from, to) => Some((timeline.time(from), Some(timeline.time(to - 1)))),
        }
        .unwrap_or((0, None));
        timeline.scale(from.max(timeline.start()), to.unwrap_or(present))
    }

    pub fn follow(&mut self) {
        (self.cursor, self.playback, self.is_following) = (None, None, true);
        self.show(None);
    }

    /// Selects an event, and shows the tree as it was then.
    pub fn go_to(&mut self, row: Row) {
        if self.source.tree.is_story(row) {
            self.story.include(row);
        }
        self.playback = None;
        self.set_cursor(row);
        self.pick(Subject::Event(row));
    }

    fn set_cursor(&mut self, row: Row) {
        if self.cursor.is_none() {
            self.seen = self.source.tree.entries().len();
        }
        let tree = &self.source.tree;
        let is_latest = !(row + 1..tree.entries().len() as Row).any(|later| tree.is_story(later));
        self.cursor = (!is_latest || self.source.is_loading()).then_some(row);
    }

    /// Index of the event that the events pane marks: the cursor, or the start of a selected node that has ended.
    pub fn event_position(&self) -> usize {
        let is_over = |node| self.moment().status(node).is_some_and(|status| !status.is_open());
        let anchor = match self.selection() {
            _ if !self.has_picked() => None,
            Subject::Item(Item::Node(node)) if self.cursor.is_some() || !is_over(node) => None,
            Subject::Item(_) => {
                let node = if let Some(Item::Node(node)) = self.item() { self.source.tree.life(node) } else { None };
                let next = node
                    .map(Life::start)
                    .or(self.row())
                    .map(|start| self.story.rows.partition_point(|&row| row < start));
                next.filter(|_| self.cursor.is_none()).and_then(|next| self.story.rows.get(next).copied())
            }
            _ => self.row(),
        };
        self.story.position(anchor.or(self.cursor).unwrap_or(Row::MAX))
    }

    pub fn move_in_time(&mut self, by: isize) {
        let to = self.event_position().saturating_add_signed(by);
        match self.story.rows.get(to) {
            Some(&row) if to + 1 < self.story.rows.len() || by <= 0 || self.story.scope != Scope::All => {
                self.go_to(row)
            }
            Some(_) | None if self.story.scope == Scope::All && self.story.filter.is_none() => self.follow(),
            _ => self.story.rows.last().copied().into_iter().for_each(|row| self.go_to(row)),
        }
    }

    fn here(&self) -> Row {
        self.story.rows.get(self.event_position()).copied().unwrap_or(Row::MAX)
    }

    pub fn move_within_agent(&mut self, is_forward: bool) -> Result<()> {
        let run = self.row().and_then(|row| self.source.tree.event(row).run).and_then(|id| self.source.tree.run(id));
        let is_listed = |row: &Row| self.story.rows.binary_search(row).is_ok();
        let next = neighbour(&run.context("select an agent first")?.rows, self.here(), is_forward, is_listed);
        next.map(|row| self.go_to(row)).context("this agent has no more events that way")
    }

    pub fn move_by_turn(&mut self, is_forward: bool) -> Result<()> {
        let here = if let Scope::Turn(from, _) = self.story.scope { from } else { self.here() };
        let row =
            neighbour(&self.source.timeline.turns, here, is_forward, |_| true).context("no more turns that way")?;
        if matches!(self.story.scope, Scope::Turn(..)) {
            self.narrow_to_turn(row);
        } else {
            self.go_to(row);
        }
        Ok(())
    }

    /// Shows only the turn that a row is in, as it was when it ended.
    pub fn narrow_to_turn(&mut self, row: Row) {
        let turns = &self.source.timeline.turns;
        let next = turns.partition_point(|&turn| turn <= row).max(1);
        let (from, to) = (turns.get(next - 1).copied().unwrap_or(0), turns.get(next).copied());
        self.narrow(Scope::Turn(from, to.unwrap_or(Row::MAX)), self.story.filter.clone());
        self.follow();
        if let Some(to) = to {
            self.set_cursor(to - 1);
            self.is_following = false;
        }
    }

    pub fn go_to_trouble(&mut self) -> Result<()> {
        let (timeline, findings) = (&self.source.timeline, self.source.tree.findings());
        let evidence = findings.all().flat_map(|finding| &finding.rows);
        let rows = evidence.chain(&timeline.errors).chain(&timeline.warnings).copied();
        let here = if self.has_picked() { self.here() } else { Row::MAX };
        let next = rows.min_by_key(|&row| (row <= here, row));
        next.map(|row| self.go_to(row)).context("there are no errors, warnings or findings")
    }

    pub fn set_search(&mut self, needle: Option<Needle>) {
        self.search = needle.map(|needle| {
            let matches = Story::of_search(self.story.scope, needle.clone(), &self.source.tree);
            Search { needle, matches, pending: None }
        });
    }

    pub fn go_to_match(&mut self, is_forward: bool) -> Result<()> {
        let search = self.search.as_mut().context("search with / first")?;
        match self.focus {
            Pane::Details => self.details.seek(search.needle.clone(), is_forward),
            Pane::Output => self.output.seek(search.needle.clone(), is_forward),
            Pane::Agents | Pane::Events => search.pending = Some(is_forward),
        }
        self.advance_search(Instant::now());
        Ok(())
    }

    pub(super) fn advance_search(&mut self, deadline: Instant) {
        let Some(search) = &mut self.search else { return };
        search.matches.advance(&self.source, super::with_a_moment(deadline));
        let Some(is_forward) = search.pending else { return };
        let here = if self.has_picked() { Some(self.here()) } else { None };
        let Some(search) = &mut self.search else { return };
        let is_complete = search.matches.progress(&self.source.tree).is_none();
        let is_shown = |row: &Row| self.story.filter.is_none() || self.story.rows.binary_search(row).is_ok();
        let look = |from| neighbour(&search.matches.rows, from, is_forward, is_shown);
        let (near, round) = (here.and_then(look), look(if is_forward { 0 } else { Row::MAX }));
        let found = match is_complete {
            true => near.or(round),
            false if is_forward => near.or(round.filter(|_| here.is_none())),
            false => near.filter(|_| search.matches.rows.last().copied() >= here),
        };
        search.pending = search.pending.filter(|_| found.is_none() && !is_complete);
        found.into_iter().for_each(|row| self.go_to(row));
    }

    pub fn toggle_playback(&mut self, now: Micros) {
        if self.playback.take().is_none() && !self.story.rows.is_empty() {
            let row = self.cursor.unwrap_or(self.story.rows[0]);
            self.playback = Some(Playback { time: self.source.timeline.time(row), at: now });
            self.set_cursor(row);
            self.is_following = false;
        }
    }

    /// Moves the playback on to `now`.
    pub fn play(&mut self, now: Micros) {
        let (Some(playback), timeline) = (&mut self.playback, &self.source.timeline) else { return };
        let rows = &self.story.rows;
        let next = self.cursor.and_then(|cursor| rows.get(rows.partition_point(|&row| row <= cursor)));
        let Some(&next) = next else { return self.follow() };
        let played = playback.time.saturating_add((now.saturating_sub(playback.at) as f64 * self.speed) as Micros);
        playback.time = played.max(timeline.time(next).saturating_sub((LONGEST_WAIT * self.speed) as Micros));
        playback.at = now;
        let row = timeline.row_at(playback.time);
        self.set_cursor(row);
        if !matches!(self.selection(), Subject::Item(_)) || !self.has_picked() {
            self.show(Some(Subject::Event(self.story.rows[self.story.position(row)])));
        }
    }
}

/// The nearest of some rows in order, after or before `here`.
fn neighbour(rows: &[Row], here: Row, is_forward: bool, is_wanted: impl Fn(&Row) -> bool) -> Option<Row> {
    if is_forward {
        rows[rows.partition_point(|&row| row <= here)..].iter().copied().find(is_wanted)
    } else {
        rows[..rows.partition_point(|&row| row < here)].iter().copied().rfind(is_wanted)
    }
}
