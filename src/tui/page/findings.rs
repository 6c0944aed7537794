//! The findings, and where time and cost went. Each line that names an event leads to it.

use std::cmp::Reverse;

use crate::{
    event::{Kind, Micros},
    text::{duration, one_line, plural},
    tree::{
        Symptom, Totals,
        profile::{Activity, Profile, Stretch, total},
    },
    tui::{
        doc::{Doc, Link, excerpt, named, pad, spans},
        source::{Source, name},
        theme::{ACCENT, GOOD, MUTED, PLAIN, own},
    },
};

const MOST_ROWS: usize = 10;
const WIDEST: usize = 110;
const BAR: usize = 12;

pub fn write(doc: &mut Doc, source: &Source, profile: &Profile) {
    let findings = source.tree.findings().all();
    doc.heading("Findings");
    if findings.len() == 0 {
        doc.text("✓ None.", own(GOOD));
    }
    for finding in findings {
        if doc.is_full() {
            return;
        }
        let seqs = finding.rows.iter().take(4).map(|&row| format!(" #{}", source.tree.event(row).seq));
        let times = Some(finding.rows.len()).filter(|&n| n > 1).map(|n| format!("  {},", plural(n, "time")));
        let evidence = times.unwrap_or_else(|| " ".into()) + &seqs.collect::<String>();
        let room = doc.format.width.saturating_sub(finding.message.len() + evidence.len() + 4);
        let is_telling = matches!(finding.symptom, Symptom::Error | Symptom::BadCall) && room > 8;
        let excerpt = is_telling.then(|| excerpt(&source.body(finding.rows[0]).text, room, MUTED));
        let words = [(format!("! {}", finding.message), PLAIN), (evidence + if is_telling { "  " } else { "" }, MUTED)];
        doc.link(Link::Event(finding.rows[0]));
        doc.flow(2, words.into_iter().chain(excerpt.into_iter().flatten()));
    }
    by_agent(doc, profile);
    critical_path(doc, source, profile);
    by_tool(doc, profile);
}

/// A name, figures in columns of ten, and a bar for the share if there is one.
fn row(doc: &mut Doc, title: &str, figures: &[&str], share: Option<f64>) {
    let room = doc.format.width.min(WIDEST).saturating_sub(10 * figures.len() + BAR + 2).max(8);
    let figures: String = figures.iter().map(|figure| format!("{figure:>10}")).collect();
    let cells =
        share.filter(|share| share.is_finite()).map_or(0, |share| (share.min(1.0) * BAR as f64).ceil() as usize);
    let style = if share.is_some() { PLAIN } else { MUTED };
    let text = format!("{}{figures}  ", pad(&one_line(title, room), room));
    doc.push(spans(named(&text, style).chain([("━".repeat(cells), ACCENT)])).collect::<Vec<_>>());
}

fn rest(doc: &mut Doc, count: usize) {
    if count > MOST_ROWS {
        doc.text(&format!("… and {} smaller", count - MOST_ROWS), own(MUTED));
    }
}

fn critical_path(doc: &mut Doc, source: &Source, profile: &Profile) {
    let (path, share) = (&profile.critical_path, |time: Micros| time as f64 / profile.elapsed.max(1) as f64);
    doc.heading(&format!("Critical path: what {} went on", duration(profile.elapsed)));
    let spent = |activity| total(path.iter().copied().filter(|stretch| stretch.activity == activity));
    let parts = [
        ("models", spent(Activity::Model)),
        ("tools", spent(Activity::Tool)),
        ("the operator", spent(Activity::Operator)),
        ("idle", profile.elapsed.saturating_sub(total(path.iter().copied()))),
    ];
    let parts = parts.iter().filter(|part| share(part.1) >= 0.01);
    let parts: Vec<_> = parts.map(|&(what, time)| format!("{what} {:.0}%", 100.0 * share(time))).collect();
    doc.text(&parts.join(" · "), own(MUTED));
    let mut longest: Vec<_> = path.iter().collect();
    if longest.len() > MOST_ROWS {
        longest.select_nth_unstable_by_key(MOST_ROWS, |stretch| (Reverse(stretch.duration()), stretch.start));
        longest.truncate(MOST_ROWS);
    }
    longest.sort_by_key(|stretch| stretch.start);
    for stretch in longest {
        let (seq, time) = (format!("#{}", source.tree.event(stretch.row).seq), stretch.duration());
        doc.link(Link::Event(stretch.row));
        row(doc, &activity(source, stretch), &[&seq, &duration(time)], Some(share(time)));
    }
    rest(doc, path.len());
}

fn activity(source: &Source, stretch: &Stretch) -> String {
    let what = match &source.tree.event(stretch.row).kind {
        Kind::Request(_) => "model",
        Kind::Call(call) => &call.tool,
        Kind::Held(_) => "waiting for the operator",
        _ => "no records",
    };
    format!("{} › {what}", source.tree.run(stretch.run).map(name).unwrap_or_default())
}

fn by_agent(doc: &mut Doc, profile: &Profile) {
    doc.heading("By agent, without sub-agents");
    row(doc, "", &["runs", "in model", "tokens", "cost"], None);
    let has_cost = profile.agents.iter().any(|it| it.totals.known_cost() > 0.0);
    let weight = |totals: &Totals| match has_cost {
        true => totals.known_cost(),
        false => totals.tokens().map_or(0.0, |usage| usage.total() as f64),
    };
    let whole: f64 = profile.agents.iter().map(|it| weight(&it.totals)).sum();
    for it in profile.agents.iter().take(MOST_ROWS) {
        let figures = [it.runs.to_string(), duration(it.model_time), it.totals.tokens_text(), it.totals.cost_text()];
        row(doc, &it.name, &figures.each_ref().map(String::as_str), Some(weight(&it.totals) / whole));
    }
    rest(doc, profile.agents.len());
}

fn by_tool(doc: &mut Doc, profile: &Profile) {
    if profile.tools.is_empty() {
        return;
    }
    doc.heading("By tool");
    row(doc, "", &["calls", "errors", "time"], None);
    let whole: f64 = profile.tools.iter().map(|it| it.time as f64).sum();
    for it in profile.tools.iter().take(MOST_ROWS) {
        let figures = [it.calls.to_string(), it.errors.to_string(), duration(it.time)];
        row(doc, &it.name, &figures.each_ref().map(String::as_str), Some(it.time as f64 / whole));
    }
    rest(doc, profile.tools.len());
}
