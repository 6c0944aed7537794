//! The part of `bough show` that says where time and cost went.

use std::{cmp::Reverse, io::Result};

use super::{
    page::{Page, Tone},
    words::name,
};
use crate::{
    event::{Kind, Micros},
    text::duration,
    tree::{
        Tree,
        profile::{Activity, Profile, Stretch, total},
    },
};

const MOST_ROWS: usize = 6;
/// Tables of a few short columns are hard to follow across a wide terminal.
const WIDEST: usize = 72;

pub fn write(tree: &Tree, profile: &Profile, page: &mut Page) -> Result<()> {
    let width = page.layout.width;
    page.layout.width = width.min(WIDEST);
    // Some files have no times at all.
    let time = |time| if profile.elapsed > 0 { duration(time) } else { "?".into() };
    let agents = profile.agents.iter().map(|it| {
        let (totals, time) = (&it.totals, time(it.model_time));
        let cells =
            [it.runs.to_string(), totals.model_calls.to_string(), time, totals.tokens_text(), totals.cost_text()];
        (&*it.name, cells)
    });
    table(page, "By agent", [("runs", 7), ("requests", 10), ("model time", 12), ("tokens", 8), ("cost", 10)], agents)?;
    let tools = profile.tools.iter().map(|it| {
        let errors = if it.errors > 0 { it.errors.to_string() } else { String::new() };
        (&*it.name, [it.calls.to_string(), errors, time(it.time)])
    });
    table(page, "By tool", [("calls", 7), ("errors", 8), ("time", 10)], tools)?;
    critical_path(tree, profile, page)?;
    page.layout.width = width;
    Ok(())
}

fn table<'a, const N: usize>(
    page: &mut Page,
    title: &str,
    columns: [(&str, usize); N],
    rows: impl ExactSizeIterator<Item = (&'a str, [String; N])>,
) -> Result<()> {
    let (count, shown) = (rows.len(), page.limit(rows.len(), MOST_ROWS));
    if count > 0 {
        page.heading(title, &columns)?;
    }
    for (title, cells) in rows.take(shown) {
        let cells: Vec<_> = cells.iter().zip(columns).map(|(cell, (_, width))| (&**cell, width)).collect();
        page.row(&[(Tone::Plain, &format!("  {}", name(title)))], Tone::Plain, &cells)?;
    }
    page.rest(count - shown)
}

fn critical_path(tree: &Tree, profile: &Profile, page: &mut Page) -> Result<()> {
    let path = &profile.critical_path;
    if path.is_empty() {
        return Ok(());
    }
    let share = |time: Micros| format!("{:.0}%", 100.0 * time as f64 / profile.elapsed as f64);
    let spent = |activity| total(path.iter().copied().filter(|stretch| stretch.activity == activity));
    let parts = [
        ("models", spent(Activity::Model)),
        ("tools", spent(Activity::Tool)),
        ("the operator", spent(Activity::Operator)),
        ("agents without records", spent(Activity::Agent)),
        ("idle", profile.elapsed.saturating_sub(total(path.iter().copied()))),
    ];
    let parts = parts.iter().filter(|(_, time)| *time > 0 && *time >= profile.elapsed / 100);
    let parts: Vec<_> = parts.map(|&(what, time)| format!("{what} {} ({})", duration(time), share(time))).collect();
    page.heading("Critical path", &[("seq", 8), ("time", 8), ("share", 10)])?;

    let mut longest: Vec<_> = path.iter().collect();
    longest.sort_by_key(|stretch| Reverse(stretch.duration()));
    longest.truncate(page.limit(path.len(), MOST_ROWS));
    longest.sort_by_key(|stretch| stretch.start);
    for stretch in &longest {
        let agent = format!("  {}", tree.run(stretch.run).map(|run| name(&run.agent)).unwrap_or_default());
        let (seq, time) = (tree.event(stretch.row).seq.to_string(), stretch.duration());
        let parts = [(Tone::Plain, &*agent), (Tone::Muted, &format!("  {}", cause(tree, stretch)))];
        page.row(&parts, Tone::Plain, &[(&seq, 8), (&duration(time), 8), (&share(time), 10)])?;
    }
    page.rest(path.len() - longest.len())?;
    page.line(&[(Tone::Plain, &format!("  In all: {}", parts.join(" · ")))])?;
    if profile.waiting > 0 {
        page.line(&[(Tone::Plain, &format!("  Something was held for {}", duration(profile.waiting)))])?;
    }
    Ok(())
}

fn cause(tree: &Tree, stretch: &Stretch) -> String {
    match &tree.event(stretch.row).kind {
        Kind::Request(request) => format!("model {}", name(&request.model)),
        Kind::Call(call) => format!("tool {}", name(&call.tool)),
        Kind::Held(held) => format!("held {}", held.tool.as_deref().map(name).unwrap_or_default()),
        _ => "no records".into(),
    }
}
