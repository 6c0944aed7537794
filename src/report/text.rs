//! `bough show`: the totals, the tree, the findings and the answer.

use std::io::{Result, Write};

use indexmap::IndexMap;

use super::{
    branches::{Branch, outline},
    in_parallel,
    page::{Layout, Page, Tone},
    spending,
    words::{self, name},
};
use crate::{
    event::{Body, Status},
    text::{duration, one_line, plural, visible},
    tree::{CallNode, Finding, Loaded, Node, Row, RunNode, Tree},
};

const MOST_TOOLS: usize = 10;
const MOST_FINDINGS: usize = 12;
const MOST_EVIDENCE: usize = 4;
const MOST_ANSWER_LINES: usize = 12;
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
        let (loaded, tree, layout) = (self.loaded, self.tree, self.page.layout);
        let line = |(guides, branch): (String, Branch)| {
            let mut line = Vec::new();
            let mut report = Report { loaded, tree, page: Page::new(&mut line, layout) };
            match branch {
                Branch::Run(run) => report.run(&guides, run),
                Branch::Call(call) => report.call(&guides, call),
                Branch::Folded(calls) => report.folded(&guides, &calls),
            }
            .map(|()| line)
        };
        in_parallel(tree, outline(tree, layout.all), line).try_for_each(|line| self.page.append(&line?))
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
        let tools: Vec<_> = tools.iter().take(MOST_TOOLS).map(|(tool, n)| format!("{} ×{n}", name(tool))).collect();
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
