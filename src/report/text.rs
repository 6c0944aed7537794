//! `bough show`: the totals, the tree, the findings and the answer.

use std::io::{Result, Write};

use indexmap::IndexMap;

use super::{
    page::{Layout, Page, Tone},
    spending,
    words::{self, name},
};
use crate::{
    event::{Body, Status},
    text::{duration, one_line, plural, visible},
    tree::{CallNode, Finding, Loaded, Node, Row, RunNode, Tree},
};

/// A run with more calls than this lists its first failures, and the rest as one line.
const MOST_CALLS: usize = 10;
const MOST_FAILURES: usize = 3;
const MOST_FINDINGS: usize = 12;
const MOST_EVIDENCE: usize = 4;
const MOST_ANSWER_LINES: usize = 12;
/// Deeper runs show their depth as a number.
const DEEPEST_INDENT: usize = 8;
/// On a narrower page a run has only its subtree's figures.
const WIDE: usize = 100;
const TIME: usize = 8;
const TOKENS: usize = 8;
const COST: usize = 10;

pub fn text(loaded: &Loaded, layout: Layout, out: &mut dyn Write) -> Result<()> {
    let mut report = Report { loaded, tree: &loaded.tree, page: Page::new(out, layout) };
    let profile = loaded.tree.profile();
    report.totals(profile.elapsed)?;
    report.tree()?;
    report.findings()?;
    spending::write(&loaded.tree, &profile, &mut report.page)?;
    report.answer()
}

struct Report<'a> {
    loaded: &'a Loaded,
    tree: &'a Tree,
    page: Page<'a>,
}

enum Branch<'a> {
    Run(&'a RunNode),
    Call(&'a CallNode),
    /// Calls that are only counted.
    Folded(Vec<&'a CallNode>),
}

impl<'a> Report<'a> {
    fn body(&self, row: Row) -> Body {
        self.loaded.bodies.shown(self.tree.entry(row).body)
    }

    fn totals(&mut self, elapsed: u64) -> Result<()> {
        let (tree, status) = (self.tree, self.tree.status());
        let title = words::title(tree).map(|title| title + "  ").unwrap_or_default();
        let state = format!("{} {}  ", status.glyph(), status.name());
        let counts = words::counts(tree, elapsed).join(" · ");
        self.page.line(&[(Tone::Strong, &title), (Tone::of(status), &state), (Tone::Plain, &counts)])?;
        self.page.line(&[(Tone::Plain, &words::usage(tree.totals()))])?;
        if let Some(origin) = tree.header().and_then(|header| header.origin.as_ref()) {
            self.page.line(&[(Tone::Muted, &format!("made from {}", one_line(&origin.path, 400)))])?;
        }
        words::caveats(self.loaded).iter().try_for_each(|caveat| self.page.line(&[(Tone::Warning, caveat)]))
    }

    fn columns<'c>(&self, [time, own_tokens, own_cost, tokens, cost]: [&'c str; 5]) -> Vec<(&'c str, usize)> {
        let own = (self.page.layout.width >= WIDE).then_some([(own_tokens, TOKENS), (own_cost, COST)]);
        [(time, TIME)].into_iter().chain(own.into_iter().flatten()).chain([(tokens, TOKENS), (cost, COST)]).collect()
    }

    fn tree(&mut self) -> Result<()> {
        self.page.heading("Agents", &self.columns(["time", "own tok", "own cost", "tokens", "cost"]))?;
        let mut pending: Vec<_> = self.tree.roots().map(|root| (Branch::Run(root), 0, true)).collect();
        pending.reverse();
        // For each level above, whether a later sibling still needs the line down to it.
        let mut continues: Vec<bool> = Vec::new();
        while let Some((branch, depth, is_last)) = pending.pop() {
            continues.truncate(depth);
            let above = continues.iter().skip(1).take(DEEPEST_INDENT - 1);
            let mut guides: String = above.map(|&continues| if continues { "│ " } else { "  " }).collect();
            match depth {
                0 => {}
                1..=DEEPEST_INDENT => guides += if is_last { "└ " } else { "├ " },
                _ => guides += &format!("  [{depth}] "),
            }
            continues.push(!is_last);
            match branch {
                Branch::Call(call) => self.call(&guides, call)?,
                Branch::Folded(calls) => self.folded(&guides, &calls)?,
                Branch::Run(run) => {
                    self.run(&guides, run)?;
                    let branches = self.branches(run).into_iter().rev().enumerate();
                    pending.extend(branches.map(|(from_end, branch)| (branch, depth + 1, from_end == 0)));
                }
            }
        }
        Ok(())
    }

    fn branches(&self, run: &RunNode) -> Vec<Branch<'a>> {
        let (tree, mut nodes) = (self.tree, Vec::new());
        tree.now().children(run, &mut nodes);
        let calls = nodes.iter().filter(|node| matches!(node, Node::Call(_))).count();
        let folds = !self.page.layout.all && calls > MOST_CALLS;
        let (mut branches, mut folded, mut failures) = (Vec::new(), Vec::new(), 0);
        for node in nodes {
            match node {
                Node::Run(run) => branches.extend(tree.run(run).map(Branch::Run)),
                Node::Call(call) => {
                    let status = words::status(tree, node);
                    failures += usize::from(status.is_error());
                    if folds && (status == Status::Done || (status.is_error() && failures > MOST_FAILURES)) {
                        folded.extend(tree.call(call));
                    } else {
                        branches.extend(tree.call(call).map(Branch::Call));
                    }
                }
            }
        }
        branches.extend((!folded.is_empty()).then_some(Branch::Folded(folded)));
        branches
    }

    fn run(&mut self, guides: &str, run: &RunNode) -> Result<()> {
        let task = one_line(&self.body(run.life.start()).text, self.page.layout.width);
        let is_guess = run.guess || run.link.is_some_and(|link| link.guess);
        let is_again = run.call().and_then(|call| self.tree.call(call)?.again).is_some();
        let marks = [(is_guess, "guess"), (is_again, "again")];
        let figures = [run.own.tokens_text(), run.own.cost_text(), run.subtree.tokens_text(), run.subtree.cost_text()];
        self.node(guides, Node::Run(run.id), (Tone::Strong, run.name()), marks, &task, figures)
    }

    fn call(&mut self, guides: &str, call: &CallNode) -> Result<()> {
        let edit = self.tree.edit(call);
        let arguments = words::arguments(&self.body(edit.unwrap_or(call.life.start())), self.page.layout.width);
        let marks = [(edit.is_some(), "edited"), (call.again.is_some(), "again")];
        self.node(guides, Node::Call(call.id), (Tone::Plain, &call.tool), marks, &arguments, Default::default())
    }

    fn node(
        &mut self,
        guides: &str,
        node: Node,
        (tone, title): (Tone, &str),
        marks: [(bool, &str); 2],
        detail: &str,
        figures: [String; 4],
    ) -> Result<()> {
        let (status, time) = (words::status(self.tree, node), words::time_taken(self.tree, node));
        let state = if status == Status::Done { String::new() } else { format!(" [{}]", status.words()) };
        let marks: String = marks.iter().filter(|mark| mark.0).map(|mark| format!(" ({})", mark.1)).collect();
        let parts = [
            (Tone::Muted, guides),
            (Tone::of(status), status.glyph()),
            (tone, &format!(" {}", name(title))),
            (Tone::of(status), &state),
            (Tone::Warning, &marks),
            (Tone::Muted, &format!("{}{detail}", if detail.is_empty() { "" } else { "  " })),
        ];
        let (time, [own_tokens, own_cost, tokens, cost]) = (time.map(duration).unwrap_or_default(), &figures);
        self.page.row(&parts, Tone::Plain, &self.columns([&time, own_tokens, own_cost, tokens, cost]))
    }

    fn folded(&mut self, guides: &str, calls: &[&CallNode]) -> Result<()> {
        let mut tools = IndexMap::<&str, usize>::new();
        calls.iter().for_each(|call| *tools.entry(&call.tool).or_default() += 1);
        tools.sort_by(|_, a, _, b| b.cmp(a));
        let tools: Vec<_> = tools.iter().take(MOST_CALLS).map(|(tool, n)| format!("{} ×{n}", name(tool))).collect();
        let failed = calls.iter().filter(|call| call.life.last().is_error()).count();
        let parts = [
            (Tone::Muted, guides),
            (Tone::Plain, &format!("… {}", plural(calls.len(), "call"))),
            (Tone::Bad, &if failed > 0 { format!(" ({failed} failed)") } else { String::new() }),
            (Tone::Muted, &format!("  {}", tools.join(", "))),
        ];
        self.page.row(&parts, Tone::Plain, &[])
    }

    fn findings(&mut self) -> Result<()> {
        let findings = words::findings(self.tree);
        if findings.is_empty() {
            return Ok(());
        }
        self.page.heading("Findings", &[])?;
        let shown = self.page.limit(findings.len(), MOST_FINDINGS);
        findings[..shown].iter().try_for_each(|finding| self.finding(finding))?;
        self.page.rest(findings.len() - shown)
    }

    fn finding(&mut self, finding: &Finding) -> Result<()> {
        let (rows, shown) = (&finding.rows, self.page.limit(finding.rows.len(), MOST_EVIDENCE));
        let seqs: Vec<_> = rows[..shown].iter().map(|&row| self.tree.event(row).seq.to_string()).collect();
        let more = if shown < rows.len() { format!(" and {} more", rows.len() - shown) } else { String::new() };
        let (message, evidence) = (one_line(&finding.message, 400), format!("  seq {}{more}", seqs.join(", ")));
        self.page.line(&[(Tone::Warning, "! "), (Tone::Plain, &message), (Tone::Muted, &evidence)])?;
        let quote = words::quote(self.loaded, finding, self.page.layout.width);
        quote.map_or(Ok(()), |quote| self.page.row(&[(Tone::Muted, &format!("  {quote}"))], Tone::Plain, &[]))
    }

    fn answer(&mut self) -> Result<()> {
        let text = self.tree.answer().map(|row| self.body(row).text).unwrap_or_default();
        let count = text.trim().lines().count();
        if count == 0 {
            return Ok(());
        }
        self.page.heading("Answer", &[])?;
        let (shown, Layout { all, width, .. }) = (self.page.limit(count, MOST_ANSWER_LINES), self.page.layout);
        for line in text.trim().lines().take(shown) {
            let line = if all || line.len() <= 8 * width { visible(line) } else { one_line(line, 8 * width).into() };
            self.page.line(&[(Tone::Plain, &line)])?;
        }
        self.page.rest(count - shown)
    }
}
