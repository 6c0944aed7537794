//! Aligns two trees agent by agent, and finds what differs between two texts or two requests.
//!
//! Only what was said and done counts. Ids, times, reasoning, retries, holds, calls run again by hand, and the order
//! of one turn's calls do not.

mod align;
mod outline;
mod request;
mod text;

use anyhow::Result;
use outline::{Outline, Step};
pub use request::requests;
use rustc_hash::FxHashMap;
use serde::Serialize;
pub use text::{Change, excerpts, lines, words};

use crate::{
    event::{Bodies, CallId, Hash, RunId},
    text::plural,
    tree::{Row, RunNode, Tree},
};

/// One of the two recordings. Every `[T; 2]` here has the first one's value, then the second one's.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub tree: &'a Tree,
    pub bodies: &'a dyn Bodies,
}

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// In the order of a tree: each pair is followed by those below it.
    pub pairs: Vec<Pair>,
    /// The pair whose first difference came earliest, which is where the two recordings part.
    pub origin: Option<usize>,
}

/// A run and its counterpart, if it has one.
#[derive(Clone, Debug)]
pub struct Pair {
    pub runs: [Option<RunId>; 2],
    pub depth: u32,
    /// What the two did, side by side.
    pub lines: Vec<Line>,
}

/// [`Side::text`] reads what each side has here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub aspect: Aspect,
    pub rows: [Option<Row>; 2],
    pub differs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Name,
    Task,
    /// The texts that came before the task in the first request, such as examples and retrieved context.
    History,
    Message,
    Model,
    Instructions,
    Tools,
    Settings,
    /// What the model wrote on the way.
    Reply,
    /// The size of a request of which nothing else is known.
    Tokens,
    /// A tool and the arguments that it got.
    Call,
    Result,
    Answer,
}

impl Comparison {
    pub fn new(sides: [Side; 2]) -> Result<Self> {
        let (a, b) = rayon::join(|| outline::all(sides, 0), || outline::all(sides, 1));
        let aligner = Aligner { sides, outlines: [a?, b?] };
        let roots = sides.map(|side| side.tree.roots().collect());
        let mut pending: Vec<_> = aligner.match_runs(roots, None).into_iter().rev().map(|runs| (runs, 0)).collect();
        let mut pairs = Vec::new();
        while let Some((runs, depth)) = pending.pop() {
            let lines = aligner.lines(runs);
            let children = both(|side| runs[side].map(|run| sides[side].children(run)).unwrap_or_default());
            let children = aligner.match_runs(children, Some(&lines));
            pending.extend(children.into_iter().rev().map(|runs| (runs, depth + 1)));
            pairs.push(Pair { runs: runs.map(|run| run.map(|run| run.id)), depth, lines });
        }
        let differing = (0..pairs.len()).filter(|&at| pairs[at].first_difference().is_some());
        // A run without a counterpart follows from a difference in its parent, if there is one.
        let origin = differing.min_by_key(|&at| (pairs[at].runs.contains(&None), pairs[at].parting(sides[0].tree)));
        Ok(Self { pairs, origin })
    }

    pub fn is_alike(&self) -> bool {
        self.origin.is_none()
    }

    /// As in "2 of 3 agent runs differ".
    pub fn tally(&self) -> String {
        let differing = self.pairs.iter().filter(|pair| pair.first_difference().is_some()).count();
        let verb = if differing == 1 { "differs" } else { "differ" };
        format!("{differing} of {} {verb}", plural(self.pairs.len(), "agent run"))
    }
}

impl Pair {
    pub fn first_difference(&self) -> Option<&Line> {
        self.lines.iter().find(|line| line.differs)
    }

    /// When the first difference came, by the first recording's clock.
    fn parting(&self, tree: &Tree) -> Option<(u64, Row)> {
        let first = self.lines.iter().position(|line| line.differs)?;
        let row = self.lines[..=first].iter().rev().find_map(|line| line.rows[0])?;
        Some((tree.event(row).t, row))
    }
}

impl<'a> Side<'a> {
    fn children(&self, run: &RunNode) -> Vec<&'a RunNode> {
        let tree = self.tree;
        let is_by_hand = |run: &RunNode| run.call().and_then(|call| tree.call(call)?.again).is_some();
        run.children.iter().filter_map(|&child| tree.run(child)).filter(|child| !is_by_hand(child)).collect()
    }
}

fn both<T>(value: impl FnMut(usize) -> T) -> [T; 2] {
    std::array::from_fn(value)
}

type Runs<'a> = [Option<&'a RunNode>; 2];

struct Aligner<'a> {
    sides: [Side<'a>; 2],
    outlines: [FxHashMap<RunId, Outline>; 2],
}

impl<'a> Aligner<'a> {
    fn lines(&self, runs: Runs) -> Vec<Line> {
        let turns = both(|side| runs[side].map_or(&[][..], |run| &self.outlines[side][&run.id].turns));
        let mut lines = Vec::new();
        for turns in align::in_order(turns, &[&|turn| turn.hash(Step::whole), &|turn| turn.hash(Step::kind)]) {
            let steps = turns.map(|turn| turn.map_or(&[][..], |turn| &turn.steps));
            let keys: [align::Key<Step>; 3] =
                [&|_, step| Some(step.whole()), &|_, step| Some(step.asked()), &|_, step| Some(step.kind())];
            align::in_any_order(steps, &keys).into_iter().for_each(|steps| Step::push_lines(steps, &mut lines));
        }
        lines
    }

    /// Pairs the children of two runs, given their `lines`, or else the roots.
    fn match_runs(&self, runs: [Vec<&'a RunNode>; 2], lines: Option<&[Line]>) -> Vec<Runs<'a>> {
        if runs.iter().all(Vec::is_empty) {
            return Vec::new();
        }
        let mut line_of_call = FxHashMap::<(usize, CallId), usize>::default();
        for (at, line) in lines.into_iter().flatten().enumerate().filter(|(_, line)| line.aspect == Aspect::Call) {
            let call = |side: usize| Some(((side, self.sides[side].tree.event(line.rows[side]?).call?), at));
            line_of_call.extend([0, 1].into_iter().filter_map(call));
        }
        let name = |run: &RunNode| Hash::of(run.name());
        let call = |side, run: &RunNode| line_of_call.get(&(side, run.call()?)).map(|at| at.to_le_bytes());
        let outline = |side: usize, run: &RunNode| &self.outlines[side][&run.id];
        let keys: [align::Key<&RunNode>; 6] = [
            &|side, run| Some(outline(side, run).hash.then(call(side, run).unwrap_or_default())),
            &|side, run| Some(name(run).then(call(side, run)?)),
            &|side, run| Some(name(run).then(outline(side, run).task.0.to_le_bytes())),
            &|side, run| Some(Hash::of(call(side, run)?)),
            &|_, run| Some(name(run)),
            &|_, _| lines.is_none().then(Hash::default),
        ];
        align::in_any_order(both(|side| &runs[side][..]), &keys)
            .into_iter()
            .map(|runs| runs.map(Option::<&_>::copied))
            .collect()
    }
}

#[cfg(test)]
mod tests;
