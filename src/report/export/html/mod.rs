//! One web page that needs nothing else. Its script draws the run from JSON, and only ever as text.

mod nodes;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    report::{self, Layout, words},
    text::visible,
    tree::{Loaded, Row},
};

const PAGE: &str = include_str!("page.html");
/// The script reads the run as one string, and Chromium's longest is 512 MB.
const MOST_MB: usize = 400;
/// Each has a row, and an element can be only so tall.
const MOST_CALLS: u32 = 1_000_000;
const ADVICE: &str = "choose a part with --filter";

#[derive(Serialize)]
struct Overview {
    title: String,
    status: &'static str,
    glyph: &'static str,
    facts: Vec<String>,
    findings: Vec<Finding>,
    /// The nodes on the critical path.
    critical: Vec<usize>,
    spending: String,
}

#[derive(Serialize)]
struct Finding {
    message: String,
    quote: Option<String>,
    nodes: Vec<usize>,
}

pub fn html(loaded: &Loaded, out: &mut dyn Write) -> Result<()> {
    let calls = loaded.tree.totals().model_calls.saturating_add(loaded.tree.totals().tool_calls);
    ensure!(calls <= MOST_CALLS, "a page can have at most {MOST_CALLS} model and tool calls; {ADVICE}");
    for (at, piece) in PAGE.split("@@").enumerate() {
        match piece {
            _ if at % 2 == 0 => out.write_all(piece.as_bytes())?,
            "style" => out.write_all(include_bytes!("page.css"))?,
            "script" => out.write_all(include_bytes!("page.js"))?,
            "text" => report::text(loaded, LAYOUT, &mut Escaped(out, ["&lt;", "&amp;"]))?,
            _ => data(loaded, &mut Escaped(out, ["\\u003c", "&"]))?,
        }
    }
    Ok(())
}

const LAYOUT: Layout = Layout { width: 110, color: false, all: false };

fn data(loaded: &Loaded, out: &mut dyn Write) -> Result<()> {
    let (tree, profile, mut node_of_row) = (&loaded.tree, loaded.tree.profile(), FxHashMap::<Row, usize>::default());
    write!(out, r#"{{"nodes":["#)?;
    let mut bytes = 0;
    for (at, node) in nodes::all(loaded).enumerate() {
        let (json, rows) = node?;
        bytes += json.len();
        ensure!(bytes >> 20 < MOST_MB, "a browser cannot open a page of over {MOST_MB} MB; {ADVICE}");
        node_of_row.extend(rows.into_iter().map(|row| (row, at)));
        write!(out, "{}{json}", if at == 0 { "" } else { ",\n" })?;
    }
    let nodes = |rows: &mut dyn Iterator<Item = Row>| rows.filter_map(|row| node_of_row.get(&row).copied()).collect();
    let findings = words::findings(tree).into_iter().map(|finding| Finding {
        message: visible(&finding.message).into(),
        quote: words::quote(loaded, finding, LAYOUT.width),
        nodes: nodes(&mut finding.rows.iter().copied()),
    });
    let mut spending = Vec::new();
    report::spending::write(tree, &profile, &mut report::page::Page::new(&mut spending, LAYOUT))?;
    let mut facts = words::counts(tree, profile.elapsed);
    facts.push(words::usage(tree.totals()));
    facts.extend(words::caveats(loaded));
    let overview = Overview {
        title: words::title(tree).unwrap_or_else(|| "Agent run".into()),
        status: tree.status().name(),
        glyph: tree.status().glyph(),
        facts,
        findings: findings.collect(),
        critical: nodes(&mut profile.critical_path.iter().map(|stretch| stretch.row)),
        spending: String::from_utf8_lossy(&spending).replace(" (--all)", "").trim().into(),
    };
    Ok(write!(out, r#"],"overview":{}}}"#, serde_json::to_string(&overview)?)?)
}

/// Writes the given texts in place of `<` and `&`, so that nothing in a run can open or close an element.
struct Escaped<'a>(&'a mut dyn Write, [&'static str; 2]);

impl Write for Escaped<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(at) = memchr::memchr2(b'<', b'&', bytes) else { return self.0.write(bytes) };
        self.0.write_all(&bytes[..at])?;
        self.0.write_all(self.1[usize::from(bytes[at] == b'&')].as_bytes())?;
        Ok(at + 1)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
