//! `bough diff`, as text and as JSON.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::{
    page::{Layout, Page, Tone},
    summary::{Figures, seconds},
    words::{self, name, run_id},
};
use crate::{
    compare::{Aspect, Comparison, Line, Pair, Side, excerpts},
    event::{Json, Status},
    text::{duration, one_line, plural},
    tree::{Node, RunNode, Totals},
};

const LETTERS: [&str; 2] = ["A", "B"];
const DEEPEST_INDENT: u32 = 8;
const MOST_PAIRS: usize = 40;

/// Two recordings, with the names that the user gave them.
pub struct Diff<'a> {
    pub names: [String; 2],
    pub sides: [Side<'a>; 2],
    pub comparison: &'a Comparison,
}

impl Diff<'_> {
    pub fn text(&self, layout: Layout, out: &mut dyn Write) -> Result<()> {
        let (mut page, pairs) = (Page::new(out, layout), &self.comparison.pairs);
        for ((letter, title), Side { tree, .. }) in LETTERS.iter().zip(&self.names).zip(self.sides) {
            let ((first, last), status) = (tree.period(), tree.status());
            let figures = figures(tree.totals(), Some(last - first)).map(|(value, unit)| format!("{value}{unit}"));
            let figures: Vec<_> = figures.into_iter().filter(|figure| !figure.is_empty()).collect();
            let (title, figures) =
                (format!("{letter} {}  ", one_line(title, 200)), format!(" · {}", figures.join(" · ")));
            page.line(&[(Tone::Strong, &title), (Tone::of(status), status.name()), (Tone::Plain, &figures)])?;
        }
        page.line(&[])?;
        let Some(origin) = self.comparison.origin else {
            let verdict = format!("Alike: {} said and did the same.", plural(pairs.len(), "agent run"));
            let has_excerpt = self.sides.iter().any(|side| words::is_excerpt(side.tree));
            let caveat = if has_excerpt { " What an excerpt leaves out may differ." } else { "" };
            return Ok(page.line(&[(Tone::Good, &verdict), (Tone::Warning, caveat)])?);
        };
        let verdict = format!("{}. They part in ", self.comparison.tally());
        page.line(&[(Tone::Plain, &verdict), (Tone::Strong, &self.path(&pairs[origin])), (Tone::Plain, ":")])?;
        pairs[origin].first_difference().map_or(Ok(()), |line| self.difference(&mut page, "  ", line))?;
        page.line(&[])?;

        let lists_alike = page.limit(pairs.len(), MOST_PAIRS) == pairs.len();
        let listed: Vec<_> = pairs.iter().filter(|pair| lists_alike || pair.first_difference().is_some()).collect();
        let shown = page.limit(listed.len(), MOST_PAIRS);
        listed[..shown].iter().try_for_each(|pair| self.pair(&mut page, pair))?;
        Ok(page.rest(pairs.len() - shown)?)
    }

    fn runs(&self, pair: &Pair) -> [Option<(Side<'_>, &RunNode)>; 2] {
        [0, 1].map(|at| Some((self.sides[at], self.sides[at].tree.run(pair.runs[at]?)?)))
    }

    fn path(&self, pair: &Pair) -> String {
        let [a, b] = self.runs(pair);
        let lineage = a.or(b).into_iter().flat_map(|(side, run)| side.tree.lineage(run.id));
        let mut names: Vec<_> = lineage.take(DEEPEST_INDENT as usize).map(|run| name(run.name())).collect();
        names.extend((pair.depth >= DEEPEST_INDENT).then(|| "…".into()));
        names.reverse();
        names.join(" › ")
    }

    fn pair(&self, page: &mut Page, pair: &Pair) -> Result<()> {
        let runs = self.runs(pair);
        let Some((side, run)) = runs[0].or(runs[1]) else { return Ok(()) };
        let (tone, sign, note) = match runs {
            [None, _] => (Tone::Good, "+ ", " only in B"),
            [_, None] => (Tone::Bad, "- ", " only in A"),
            _ if pair.first_difference().is_some() => (Tone::Warning, "≠ ", ""),
            _ => (Tone::Muted, "= ", ""),
        };
        let indent = "  ".repeat(pair.depth.min(DEEPEST_INDENT) as usize);
        let task = format!("  {}", one_line(&side.text(Aspect::Task, run.life.start())?, page.layout.width));
        let parts = [(tone, &*format!("{indent}{sign}")), (Tone::Strong, &name(run.name())), (tone, note)];
        page.row(&[&parts[..], &[(Tone::Muted, task.trim_end())]].concat(), Tone::Plain, &[])?;
        let ([Some(a), Some(b)], Some(first)) = (runs, pair.first_difference()) else { return Ok(()) };

        let indent = indent + "  ";
        let [a, b] = [a, b].map(|(side, run)| figures(&run.own, words::time_taken(side.tree, Node::Run(run.id))));
        let known = a.into_iter().zip(b).filter(|(a, b)| !a.0.is_empty() || !b.0.is_empty());
        let change = |((a, _), (b, unit))| if a == b { format!("{b}{unit}") } else { format!("{a} → {b}{unit}") };
        page.line(&[(Tone::Muted, &format!("{indent}{}", known.map(change).collect::<Vec<_>>().join(" · ")))])?;
        let all = page.layout.all;
        let is_listed = |line: &&Line| line.differs && (all || *line == first || line.aspect == Aspect::Answer);
        pair.lines.iter().filter(is_listed).try_for_each(|line| self.difference(page, &indent, line))
    }

    fn difference(&self, page: &mut Page, indent: &str, line: &Line) -> Result<()> {
        let found = self.difference_data(line)?;
        let places = LETTERS.iter().zip(found.seq).filter_map(|(letter, seq)| Some(format!("{letter} seq {}", seq?)));
        let places = format!("  {}", places.collect::<Vec<_>>().join(", "));
        let tool = found.tool.filter(|_| line.aspect == Aspect::Result).map(|tool| format!(" of {}", name(tool)));
        let what = format!("{indent}{}{}", Json::of(&line.aspect).to_text(), tool.unwrap_or_default());
        page.line(&[(Tone::Plain, &what), (Tone::Muted, &places)])?;
        let [old, new] = found.text.each_ref().map(|text| text.as_deref().unwrap_or_default());
        let texts = excerpts(old, new, page.layout.width.saturating_sub(indent.len() + 2));
        for (at, (tone, sign)) in [(Tone::Bad, "-"), (Tone::Good, "+")].into_iter().enumerate() {
            if line.rows[at].is_some() {
                page.line(&[(tone, &format!("{indent}{sign} {}", texts[at]))])?;
            }
        }
        Ok(())
    }

    pub fn json(&self, out: &mut dyn Write) -> Result<()> {
        let agent = |pair: &Pair| {
            let runs = self.runs(pair);
            let [a, b] = runs.map(|run| run.map(|(side, run)| RunData::new(side, run)));
            Ok(AgentData {
                name: runs[0].or(runs[1]).map_or("", |(_, run)| run.name()),
                depth: pair.depth,
                differences: pair.lines.iter().filter(|line| line.differs).count(),
                first_difference: pair.first_difference().map(|line| self.difference_data(line)).transpose()?,
                runs: [a.transpose()?, b.transpose()?],
            })
        };
        let agents = self.comparison.pairs.iter().map(agent).collect::<Result<_>>()?;
        let totals = self.sides.map(|side| side.tree.totals().into());
        let (alike, origin) = (self.comparison.is_alike(), self.comparison.origin);
        super::write_json(&DiffData { alike, origin, totals, agents }, out)
    }

    fn difference_data(&self, line: &Line) -> Result<Difference<'_>> {
        let places = [0, 1].map(|at| line.rows[at].map(|row| (self.sides[at], row)));
        let [a, b] = places.map(|place| place.map(|(side, row)| side.text(line.aspect, row)).transpose());
        let call = places[0].or(places[1]).and_then(|(side, row)| side.tree.call(side.tree.event(row).call?));
        Ok(Difference {
            aspect: line.aspect,
            tool: call.map(|call| &*call.tool),
            seq: places.map(|place| place.map(|(side, row)| side.tree.event(row).seq)),
            text: [a?, b?],
        })
    }
}

/// Each figure and the unit that follows it. One that is unknown is empty.
fn figures(totals: &Totals, time: Option<u64>) -> [(String, &'static str); 5] {
    let calls = |n: u32, one, many| (n.to_string(), if n == 1 { one } else { many });
    [
        calls(totals.model_calls, " model call", " model calls"),
        calls(totals.tool_calls, " tool call", " tool calls"),
        totals.tokens().map_or((String::new(), ""), |_| (totals.tokens_text(), " tokens")),
        (totals.cost_text().replace('?', ""), ""),
        (time.map(duration).unwrap_or_default(), ""),
    ]
}

#[derive(Serialize)]
struct DiffData<'a> {
    alike: bool,
    origin: Option<usize>,
    totals: [Figures; 2],
    agents: Vec<AgentData<'a>>,
}

#[derive(Serialize)]
struct AgentData<'a> {
    name: &'a str,
    depth: u32,
    differences: usize,
    first_difference: Option<Difference<'a>>,
    runs: [Option<RunData>; 2],
}

#[derive(Serialize)]
struct Difference<'a> {
    aspect: Aspect,
    tool: Option<&'a str>,
    seq: [Option<u64>; 2],
    text: [Option<String>; 2],
}

#[derive(Serialize)]
struct RunData {
    id: String,
    status: Status,
    answer: Option<String>,
    seconds: Option<f64>,
    #[serde(flatten)]
    figures: Figures,
}

impl RunData {
    fn new(Side { tree, bodies }: Side, run: &RunNode) -> Result<Self> {
        Ok(Self {
            id: run_id(tree, run),
            status: words::status(tree, Node::Run(run.id)).coarse(),
            answer: run.end.map(|row| bodies.read(tree.entry(row).body)).transpose()?.map(|body| body.text),
            seconds: words::time_taken(tree, Node::Run(run.id)).map(seconds),
            figures: (&run.own).into(),
        })
    }
}
