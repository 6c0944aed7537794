//! Two runs side by side, agent by agent.

use crate::{
    compare::{self, Aspect, Change, Comparison, Line, Pair, Side},
    event::{Micros, Status},
    text::{dollars, duration, one_line, plural},
    tree::{Node, Totals},
    tui::{
        doc::{Doc, Link, excerpt, named},
        source::{Source, name},
        theme::{self, GOOD, HELD, KEY, MUTED, OWN, PLAIN, STRONG, own},
    },
};

/// A longer text is compared by an excerpt around its first difference.
const LONGEST_WHOLE: usize = 8 * 1024;
const LABEL: usize = 11;

pub fn write(doc: &mut Doc, sources: [&Source; 2], comparison: &Comparison) {
    let sides = sources.map(|source| Side { tree: &source.tree, bodies: source.bodies() });
    doc.columns(|doc| overview(doc, sources[0]), |doc| overview(doc, sources[1]));
    doc.gap();
    let pairs = Pairs { sources, sides };
    match comparison.origin.map(|at| &comparison.pairs[at]) {
        None => doc.text("= The two said and did the same.", GOOD),
        Some(origin) => {
            let (words, path) = (format!("{}. The first difference is in ", comparison.tally()), pairs.path(origin));
            doc.flow(2, [(words, PLAIN)].into_iter().chain(named(&path, STRONG)));
            origin.first_difference().into_iter().for_each(|line| pairs.line(doc, line));
        }
    }
    for pair in &comparison.pairs {
        if doc.is_full() {
            return;
        }
        pairs.pair(doc, pair);
    }
}

fn overview(doc: &mut Doc, source: &Source) {
    let (tree, file) = (&source.tree, source.path().file_name().unwrap_or_default().to_string_lossy());
    let status = if source.is_busy() { Status::Running } else { source.status() };
    let (glyph, style) = theme::status(status);
    let mode = tree.mode().map(|mode| format!("{mode:?}").to_lowercase()).unwrap_or_default();
    let file = one_line(&file, doc.format.width.saturating_sub(mode.len() + 4));
    doc.flow(2, [(glyph, own(style)), (" ", PLAIN), (&mode, KEY), ("  ", PLAIN), (&file, own(MUTED))]);
    doc.text(&figures(tree.totals(), Some(source.timeline.end() - source.timeline.start())), OWN);
}

fn figures(totals: &Totals, time: Option<Micros>) -> String {
    let figures = [
        time.map(duration),
        Some(plural(totals.tool_calls, "call")),
        totals.tokens().map(|_| format!("{} tokens", totals.tokens_text())),
        (totals.known_cost() > 0.0).then(|| totals.cost_text()),
        (totals.saved() > 0.0).then(|| format!("{} saved", dollars(totals.saved()))),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

struct Pairs<'a> {
    sources: [&'a Source; 2],
    sides: [Side<'a>; 2],
}

impl Pairs<'_> {
    fn path(&self, pair: &Pair) -> String {
        (0..2).find_map(|side| Some(self.sources[side].path_of(pair.runs[side]?))).unwrap_or_default()
    }

    fn pair(&self, doc: &mut Doc, pair: &Pair) {
        let runs = [0, 1].map(|side| pair.runs[side].and_then(|run| self.sides[side].tree.run(run)));
        if let (Some(run), None) = (runs[0], pair.first_difference()) {
            let [task, cut] = excerpt(&self.sources[0].body(run.life.start()).text, doc.format.width / 2, MUTED);
            let indent = "  ".repeat(pair.depth.min(8) as usize);
            return doc
                .flow(2, [(format!("{indent}= "), GOOD), (name(run), PLAIN), ("  alike: ".into(), MUTED), task, cut]);
        }
        doc.heading(&format!("≠ {}", self.path(pair)));
        let about = |side: usize| {
            move |doc: &mut Doc| match runs[side] {
                Some(run) => {
                    let interval = self.sides[side].tree.now().interval(Node::Run(run.id));
                    doc.text(&figures(&run.own, interval.and_then(|(from, to)| Some(to? - from))), own(MUTED));
                }
                None => doc.text("did not run", MUTED),
            }
        };
        doc.labelled("", PLAIN, LABEL, |doc| doc.columns(about(0), about(1)));
        let is_setup = |aspect| {
            matches!(aspect, Aspect::Name | Aspect::Model | Aspect::Instructions | Aspect::Tools | Aspect::Settings)
        };
        for line in
            pair.lines.iter().filter(|line| !is_setup(line.aspect) || (line.differs && !pair.runs.contains(&None)))
        {
            self.line(doc, line);
        }
        doc.gap();
    }

    fn line(&self, doc: &mut Doc, line: &Line) {
        if doc.is_full() {
            return;
        }
        let read = |side: usize| line.rows[side].map(|row| self.sides[side].text(line.aspect, row).unwrap_or_default());
        let [old, new] = [read(0), read(1)].map(Option::unwrap_or_default);
        let aspect = if line.aspect == Aspect::Instructions { "system".into() } else { format!("{:?}", line.aspect) };
        if !line.differs {
            let same = |doc: &mut Doc| doc.flow(0, excerpt(&old, doc.format.width, MUTED));
            return doc.labelled(&aspect.to_lowercase(), MUTED, LABEL, |doc| doc.columns(same, same));
        }
        let is_long = old.len().max(new.len()) > LONGEST_WHOLE;
        let [old, new] = if is_long { compare::excerpts(&old, &new, doc.format.width * 2) } else { [old, new] };
        let words = compare::words(&old, &new);
        line.rows[1].map(Link::OtherEvent).or(line.rows[0].map(Link::Event)).into_iter().for_each(|to| doc.link(to));
        doc.labelled(&format!("≠ {}", aspect.to_lowercase()), HELD, LABEL, |doc| {
            doc.columns(|doc| doc.side(&words, Change::Removed), |doc| doc.side(&words, Change::Added));
        });
    }
}
