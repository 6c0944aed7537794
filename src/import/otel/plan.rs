//! Puts the spans that are worth showing in the order of their events, each with what it needs from the others.

use super::{
    forest::{Forest, Index, Tie, preorder},
    siblings::{self, SKEW},
    span::{Role, Span},
};
use crate::{
    event::{BodyRef, Hash, Micros},
    import::read::{Part, Text},
};

pub const NO_AGENT: &str = "(no agent)";

/// A time, and for equal times a step in a walk through the tree.
pub type Instant = (Micros, usize);

pub struct Node {
    pub index: Index,
    pub span: Span,
    pub tie: Tie,
    pub opens: Instant,
    pub closes: Instant,
    pub told: Option<Box<Told>>,
}

/// What other spans tell of a run or a call.
#[derive(Default)]
pub struct Told {
    /// From a run's first and last model calls.
    pub task: Text,
    pub answer: BodyRef,
    pub has_heir: bool,
    /// The call ended before an agent that it started.
    pub is_outlived: bool,
    /// The run is made up, for the spans that are under no agent.
    pub is_loose: bool,
}

/// The last to open comes first.
pub fn plan(spans: Vec<Span>) -> Vec<Node> {
    let mut forest = Forest::new(spans);
    siblings::infer(&mut forest);
    let Forest { spans, ties } = forest;
    let start = spans.first().map_or(0, |span| span.start);
    let loose = Span { name: Some(NO_AGENT.into()), start, end: start, ..Span::default() };
    let all = spans.into_iter().zip(ties).chain([(loose, Tie::default())]).enumerate();
    let node = |(index, (span, tie))| Node { index, span, tie, opens: (0, 0), closes: (0, 0), told: None };
    let mut nodes: Vec<_> = all.map(node).collect();
    gather(&mut nodes);
    schedule(&mut nodes);
    nodes.retain(Node::is_shown);
    nodes.sort_unstable_by_key(|node| node.opens);
    nodes.reverse();
    nodes
}

impl Node {
    fn is_shown(&self) -> bool {
        self.span.role != Role::Other || self.span.rare().error.is_some()
    }

    fn told(&mut self) -> &mut Told {
        self.told.get_or_insert_default()
    }

    fn owner(&self) -> Option<Index> {
        self.tie.run.map(|run| self.tie.call.filter(|_| self.span.role == Role::Agent).unwrap_or(run))
    }
}

/// A part of a span, unless its hash says that there is none.
pub fn content(span: &Span, hash: Hash, part: Part) -> Text {
    Text { body: if hash == Hash::default() { BodyRef::NONE } else { part.of(span.body) }, hash }
}

/// Gives every span a run, and every run and call what the spans below it know. The last node is the loose run.
fn gather(nodes: &mut [Node]) {
    let loose = nodes.len() - 1;
    nodes[loose].told().is_loose = true;
    for at in 0..loose {
        let Node { span, tie, .. } = &nodes[at];
        let (role, end, tie) = (span.role, span.end, *tie);
        let (task, answer) = (content(span, span.input, Part::Message), content(span, span.output, Part::Answer));
        match (role, tie.run, tie.call) {
            (Role::Agent, Some(giver), _) if tie.handoff => nodes[giver].told().has_heir = true,
            (Role::Agent, _, Some(call)) if end > nodes[call].span.end.saturating_add(SKEW) => {
                nodes[call].told().is_outlived = true;
            }
            _ if role == Role::Agent || !nodes[at].is_shown() => {}
            _ => {
                let run = *nodes[at].tie.run.get_or_insert(loose);
                let run = &mut nodes[run];
                (run.span.role, run.span.end) = (Role::Agent, run.span.end.max(end));
                if role == Role::Model {
                    let told = run.told();
                    told.answer = answer.body;
                    if told.task.body == BodyRef::NONE {
                        told.task.body = task.body;
                    }
                }
            }
        }
    }
}

/// Nothing opens before what it belongs to, whatever its clock said.
fn schedule(nodes: &mut [Node]) {
    let mut owners: Vec<_> = nodes.iter().map(Node::owner).collect();
    let (order, mut open, mut step) = (preorder(&mut owners), Vec::new(), 0);
    for next in order.into_iter().map(Some).chain([None]) {
        let owner = next.and_then(|at| owners[at]);
        while let Some(at) = open.pop_if(|outer| Some(*outer) != owner) {
            let node: &mut Node = &mut nodes[at];
            (node.closes, step) = ((node.span.end.max(node.opens.0), step), step + 1);
        }
        if let Some(at) = next {
            let earliest = owner.map_or(0, |owner| nodes[owner].opens.0);
            (nodes[at].opens, step) = ((nodes[at].span.start.max(earliest), step), step + 1);
            open.push(at);
        }
    }
}
