//! Gives each open run a lane, and keeps for every row which lanes were in use.

use rustc_hash::FxHashMap;

use crate::{
    event::{Kind, RunId},
    tree::{Row, Tree},
    tui::theme,
};

/// Runs beyond this many share the last lane.
const MOST: usize = theme::LANES.len();

/// The lanes and counts at one row.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// Of the row's run, and of that run's parent.
    pub lane: u8,
    pub parent: u8,
    /// A bit for each lane in use after the row.
    used: u8,
    /// Open runs and holds after the row.
    pub open: u32,
    pub held: u32,
}

impl Traffic {
    /// How many lanes it takes to draw the row.
    pub fn width(&self) -> u8 {
        ((u8::BITS - self.used.leading_zeros()) as u8).max(self.lane + 1).max(self.parent + 1)
    }

    pub fn uses(&self, lane: u8) -> bool {
        self.used >> lane & 1 == 1
    }
}

#[derive(Default)]
pub struct Lanes {
    rows: Vec<Traffic>,
    open: FxHashMap<RunId, u8>,
    occupants: [u32; MOST],
    held: u32,
}

impl Lanes {
    /// At a row, or now.
    pub fn at(&self, row: Option<Row>) -> Traffic {
        row.and_then(|row| self.rows.get(row as usize)).or(self.rows.last()).copied().unwrap_or_default()
    }

    pub(super) fn push(&mut self, tree: &Tree, row: Row) {
        let event = tree.event(row);
        match &event.kind {
            Kind::Held(_) => self.held += 1,
            Kind::Decided(decided) if decided.hold.is_some() => self.held = self.held.saturating_sub(1),
            _ => {}
        }
        let (mut lane, mut parent) = (0, 0);
        if let Some(run) = event.run.and_then(|run| tree.run(run)).filter(|run| !run.loose) {
            let above = run.link.and_then(|link| self.open.get(&link.parent)).copied();
            let own = self.open.get(&run.id).copied();
            lane = own.unwrap_or_else(|| self.free_after(above));
            parent = above.unwrap_or(lane);
            match (own, run.life.last().is_open()) {
                (None, true) => {
                    self.open.insert(run.id, lane);
                    self.occupants[lane as usize] += 1;
                }
                (Some(_), false) => {
                    self.open.remove(&run.id);
                    self.occupants[lane as usize] -= 1;
                }
                _ => {}
            }
        }
        let used = self.occupants.iter().rev().fold(0, |bits, &runs| bits << 1 | u8::from(runs > 0));
        self.rows.push(Traffic { lane, parent, used, open: self.open.len() as u32, held: self.held });
    }

    fn free_after(&self, parent: Option<u8>) -> u8 {
        let first = parent.map_or(0, |lane| lane as usize + 1);
        (first..MOST).chain(0..first).find(|&lane| self.occupants[lane] == 0).unwrap_or(MOST - 1) as u8
    }
}
