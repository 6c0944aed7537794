//! `bough show --json`. Scripts rely on these names: add to them, and never rename one.

use std::io::Write;

use anyhow::Result;
use serde::{Serialize, Serializer, ser::Error as _, ser::SerializeSeq};

use super::{
    in_parallel,
    words::{run_id, status, time_taken},
};
use crate::{
    event::{Kind, Micros, Mode, Status, Usage},
    tree::{Finding, Loaded, Node, RunNode, Totals, Tree},
};

#[derive(Serialize)]
struct Summary<'a> {
    status: Status,
    answer: Option<String>,
    agent_runs: usize,
    roots: usize,
    depth: u32,
    #[serde(flatten)]
    figures: Figures,
    /// The part of `cost` that was replayed, and so not paid again.
    cost_saved: f64,
    seconds: f64,
    damaged_lines: u64,
    findings: Vec<Symptom<'a>>,
    edges: Vec<Edge<'a>>,
    agents: Agents<'a>,
}

#[derive(Serialize)]
pub(super) struct Figures {
    model_calls: u32,
    tool_calls: u32,
    errors: u32,
    tokens: Option<Tokens>,
    cost: Option<f64>,
    /// The true tokens and cost may be higher.
    lower_bound: bool,
}

#[derive(Serialize)]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

#[derive(Serialize)]
struct Symptom<'a> {
    finding: &'static str,
    message: &'a str,
    seq: Vec<u64>,
}

#[derive(Serialize)]
struct Edge<'a> {
    parent: String,
    child: String,
    tool_call: Option<&'a str>,
    guess: bool,
    handoff: bool,
}

#[derive(Serialize)]
struct Agent<'a> {
    id: String,
    name: &'a str,
    model: Option<&'a str>,
    depth: u32,
    status: Status,
    state: Status,
    missing: bool,
    task: String,
    answer: Option<String>,
    seconds: Option<f64>,
    #[serde(flatten)]
    figures: Figures,
}

struct Agents<'a> {
    loaded: &'a Loaded,
    runs: Vec<&'a RunNode>,
}

pub fn summary(loaded: &Loaded, out: &mut dyn Write) -> Result<()> {
    let tree = &loaded.tree;
    let runs: Vec<_> = tree.runs().filter(|run| !run.loose).collect();
    let edges: Vec<_> = runs.iter().filter_map(|run| Edge::to(tree, run)).collect();
    let (first, last) = tree.period();
    let mut figures = Figures::from(tree.totals());
    figures.lower_bound |= runs.iter().any(|run| run.life.last() == Status::Missing);
    let summary = Summary {
        status: tree.status(),
        answer: tree.answer().map(|row| loaded.body(row)).transpose()?.map(|body| body.text),
        agent_runs: runs.len(),
        roots: runs.len() - edges.len(),
        depth: runs.iter().map(|run| run.depth).max().unwrap_or_default(),
        figures,
        cost_saved: tree.totals().saved(),
        seconds: seconds(last - first),
        damaged_lines: loaded.damaged,
        findings: tree.findings().all().map(|finding| Symptom::new(tree, finding)).collect(),
        edges,
        agents: Agents { loaded, runs },
    };
    super::write_json(&summary, out)
}

pub(super) fn seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}

impl From<&Totals> for Figures {
    fn from(totals: &Totals) -> Self {
        let Totals { model_calls, tool_calls, errors, .. } = *totals;
        let (tokens, cost) = (totals.tokens().map(Tokens::from), totals.cost());
        Self { model_calls, tool_calls, errors, tokens, cost, lower_bound: totals.is_lower_bound() }
    }
}

impl From<Usage> for Tokens {
    fn from(Usage { input, output, cache_read, cache_write, .. }: Usage) -> Self {
        Self { input, output, cache_read, cache_write }
    }
}

impl<'a> Symptom<'a> {
    fn new(tree: &Tree, finding: &'a Finding) -> Self {
        let seq = finding.rows.iter().map(|&row| tree.event(row).seq).collect();
        Self { finding: finding.symptom.name(), message: &finding.message, seq }
    }
}

impl<'a> Edge<'a> {
    fn to(tree: &'a Tree, child: &RunNode) -> Option<Self> {
        let link = child.link?;
        let parent = tree.run(link.parent).filter(|parent| !parent.loose)?;
        let call = link.call.and_then(|call| tree.call(call)).map(|call| &tree.event(call.life.start()).kind);
        let tool_call = if let Some(Kind::Call(call)) = call { call.id.as_deref() } else { None };
        let (parent, child) = (run_id(tree, parent), run_id(tree, child));
        Some(Self { parent, child, tool_call, guess: link.guess, handoff: link.handoff })
    }
}

impl<'a> Agent<'a> {
    fn new(loaded: &Loaded, run: &'a RunNode) -> Result<Self> {
        let (tree, node) = (&loaded.tree, Node::Run(run.id));
        let state = status(tree, node);
        let answer = run.end.filter(|_| state.coarse() != Status::Unfinished);
        let mut figures = Figures::from(&run.own);
        // Another tool's file leaves out usage that is zero, and a run that got no response has used nothing.
        let is_import = tree.mode().is_none_or(|mode| mode == Mode::Import);
        if tree.totals().tokens().is_some() && (is_import || !figures.lower_bound) {
            figures.tokens.get_or_insert(Usage::default().into());
        }
        figures.lower_bound |= state == Status::Missing;
        Ok(Self {
            id: run_id(tree, run),
            name: run.name(),
            model: run.model.as_deref(),
            depth: run.depth,
            status: state.coarse(),
            state,
            missing: state == Status::Missing,
            task: loaded.body(run.life.start())?.text,
            answer: answer.map(|row| loaded.body(row)).transpose()?.map(|body| body.text),
            seconds: time_taken(tree, node).map(seconds),
            figures,
        })
    }
}

impl Serialize for Agents<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.runs.len()))?;
        for agent in in_parallel(&self.loaded.tree, self.runs.iter(), |run| Agent::new(self.loaded, run)) {
            list.serialize_element(&agent.map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}
