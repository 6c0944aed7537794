//! When each row happened, what is worth marking, and a scale that squeezes long silences.

use crate::{
    event::{Kind, Micros},
    tree::{Row, Tree},
};

/// The shortest silence that counts as a gap.
const GAP: Micros = 20_000_000;
/// A gap is squeezed if it is longer than this part of what would be left, and then takes up half as much.
const SQUEEZE: u64 = 8;
const MOST_SQUEEZED: usize = 8;

#[derive(Default)]
pub struct Timeline {
    /// Never decreasing, whatever the source's clocks did.
    times: Vec<Micros>,
    start: Option<Micros>,
    gaps: Vec<(Micros, Micros)>,
    pub errors: Vec<Row>,
    pub warnings: Vec<Row>,
    pub holds: Vec<Row>,
    /// Where the user speaks to a root.
    pub turns: Vec<Row>,
}

impl Timeline {
    pub(super) fn push(&mut self, tree: &Tree, row: Row) {
        let (event, before) = (tree.event(row), self.end());
        // `finished` is written on quitting, however long the screen was left open.
        if matches!(event.kind, Kind::Finished(_)) {
            return self.times.push(before);
        }
        // The clock starts with the first run, and not while the operator is still typing the prompt.
        if self.start.is_none() && event.t > 0 && event.run.is_some() {
            self.start = Some(event.t);
        } else if self.start.is_some() && event.t.saturating_sub(before) >= GAP {
            self.gaps.push((before, event.t));
        }
        self.times.push(if self.start.is_some() { before.max(event.t) } else { 0 });
        let is_root = || event.run.and_then(|run| tree.run(run)).is_some_and(|run| run.link.is_none() && !run.loose);
        match &event.kind {
            Kind::Held(held) if !held.soft => self.holds.push(row),
            Kind::Start(_) if is_root() => self.turns.push(row),
            Kind::Message(message) if message.follow_up || is_root() => self.turns.push(row),
            Kind::Note(note) if note.warning && !note.error => self.warnings.push(row),
            Kind::Rejected(_) => self.warnings.push(row),
            Kind::Outcome(_) | Kind::End(_) | Kind::Response(_) | Kind::Note(_) => {
                self.errors.extend(tree.status_of(row).filter(|status| status.is_error()).map(|_| row));
            }
            _ => {}
        }
    }

    pub fn start(&self) -> Micros {
        self.start.unwrap_or_default()
    }

    pub fn end(&self) -> Micros {
        self.times.last().copied().unwrap_or_default()
    }

    pub fn time(&self, row: Row) -> Micros {
        self.times[row as usize].max(self.start())
    }

    /// The last row that had happened by then.
    pub fn row_at(&self, time: Micros) -> Row {
        self.times.partition_point(|&t| t <= time).saturating_sub(1) as Row
    }

    /// The silence between two rows, if it was long.
    pub fn gap(&self, before: Row, after: Row) -> Option<Micros> {
        let first = self.gaps.partition_point(|gap| gap.0 < self.time(before));
        self.gaps.get(first).filter(|gap| gap.1 <= self.time(after)).map(|gap| gap.1 - gap.0)
    }

    pub fn scale(&self, from: Micros, to: Micros) -> Scale {
        let to = to.max(from.saturating_add(1));
        let within = self.gaps[self.gaps.partition_point(|gap| gap.0 < from)..].iter().take_while(|gap| gap.1 <= to);
        let still_open = Some((self.end().max(from), to)).filter(|gap| gap.1.saturating_sub(gap.0) >= GAP);
        let mut gaps: Vec<_> = within.copied().chain(still_open).collect();
        let longest_first = |gap: &(Micros, Micros)| std::cmp::Reverse(gap.1 - gap.0);
        if gaps.len() > MOST_SQUEEZED {
            gaps.select_nth_unstable_by_key(MOST_SQUEEZED, longest_first);
            gaps.truncate(MOST_SQUEEZED);
        }
        gaps.sort_by_key(longest_first);
        let mut busy = to - from;
        gaps.retain(|gap| {
            let left = busy.saturating_sub(gap.1 - gap.0);
            let is_squeezed = gap.1 - gap.0 > left / SQUEEZE && left > 0;
            busy = if is_squeezed { left } else { busy };
            is_squeezed
        });
        gaps.sort_unstable();
        Scale::new(from, to, gaps, busy as f64 / (2 * SQUEEZE) as f64)
    }
}

/// Maps a stretch of time to 0..=1, piece by piece.
#[derive(Clone, Default)]
pub struct Scale {
    pub from: Micros,
    pub to: Micros,
    /// The gaps that were squeezed.
    pub gaps: Vec<(Micros, Micros)>,
    /// Time since `from`, and place.
    knots: Vec<[f64; 2]>,
}

impl Scale {
    fn new(from: Micros, to: Micros, gaps: Vec<(Micros, Micros)>, gap_length: f64) -> Self {
        let (mut knots, mut time, mut place) = (vec![[0.0, 0.0]], from, 0.0);
        let ends = gaps.iter().flat_map(|gap| [(gap.0, false), (gap.1, true)]).chain([(to, false)]);
        for (end, is_gap) in ends {
            place += if is_gap { gap_length } else { end.saturating_sub(time) as f64 };
            time = end;
            knots.push([(time - from) as f64, place]);
        }
        knots.iter_mut().for_each(|knot| knot[1] /= place);
        Self { from, to, gaps, knots }
    }

    fn interpolate(&self, value: f64, known: usize) -> f64 {
        let wanted = 1 - known;
        let Some([a, b]) = self.knots.array_windows().find(|[_, b]| value < b[known]) else {
            return self.knots.last().map_or(0.0, |last| last[wanted]);
        };
        a[wanted] + (b[wanted] - a[wanted]) * (value - a[known]) / (b[known] - a[known])
    }

    /// Which of so many cells a time falls in.
    pub fn cell(&self, time: Micros, cells: usize) -> usize {
        let place = self.interpolate(time.saturating_sub(self.from) as f64, 0);
        ((place * cells as f64) as usize).min(cells.saturating_sub(1))
    }

    /// When a cell begins.
    pub fn time(&self, cell: usize, cells: usize) -> Micros {
        self.from.saturating_add(self.interpolate(cell as f64 / cells.max(1) as f64, 1) as Micros)
    }

    /// The middle cell of each squeezed gap, and the gap's length.
    pub fn gap_cells(&self, cells: usize) -> impl Iterator<Item = (usize, Micros)> {
        self.gaps.iter().map(move |&(from, to)| (self.cell(from.midpoint(to), cells), to - from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_silence_takes_a_few_cells() {
        let second = 1_000_000;
        let gaps = vec![(100 * second, 125 * second), (1000 * second, 5000 * second)];
        let timeline = Timeline { times: vec![0, 6000 * second], gaps, ..Timeline::default() };
        let scale = timeline.scale(0, 6000 * second);
        assert_eq!(scale.gap_cells(100).collect::<Vec<_>>(), [(50, 4000 * second)]);
        assert_eq!([0, 1000, 5000, 6000].map(|time| scale.cell(time * second, 100)), [0, 47, 52, 99]);
        assert_eq!(scale.cell(scale.time(80, 100) + 1, 100), 80);
    }
}
