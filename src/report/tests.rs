use serde_json::{Value, json};

use super::*;
use crate::{
    compare::{Comparison, Side},
    event::{Body, Event, Request, Response, Start, Status},
    tree::sample::Sample,
};

const LAYOUT: Layout = Layout { width: 100, color: false, all: false };

fn trip() -> Loaded {
    Sample::trip(&[("Kannur", "sun"), ("Kochi", "rain")]).load()
}

fn written(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn shown(loaded: &Loaded, layout: Layout) -> String {
    written(|out| Ok(text(loaded, layout, out)?))
}

fn summarised(loaded: &Loaded) -> Value {
    serde_json::from_str(&written(|out| summary(loaded, out))).unwrap()
}

#[test]
fn the_tree() {
    insta::assert_snapshot!(shown(&trip(), LAYOUT));
}

#[test]
fn progress() {
    let Loaded { tree, bodies, .. } = trip();
    let lines: Vec<_> = tree.story().filter_map(|row| describe(&tree, row, &*bodies)).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_diff() {
    let loaded = [trip(), Sample::trip(&[("Kochi", "hail"), ("Kannur", "sun"), ("Goa", "sun")]).load()];
    let sides = loaded.each_ref().map(|Loaded { tree, bodies, .. }| Side { tree, bodies: &**bodies });
    let diff = diff::Diff { names: ["a".into(), "b".into()], sides, comparison: &Comparison::new(sides).unwrap() };
    insta::assert_snapshot!(written(|out| diff.text(LAYOUT, out)));
}

#[test]
fn a_long_run_is_folded_unless_all_is_asked_for() {
    let mut s = Sample::default();
    let run = s.start("coder", "Fix it.", None);
    for n in 0..167 {
        let call = s.call(run, ["Read", "Read", "Bash"][n % 3], &format!(r#"{{"n":{n}}}"#));
        s.result(call, if n % 30 == 0 { Status::Failed } else { Status::Done }, "text");
    }
    let loaded = s.load();
    let folded = shown(&loaded, LAYOUT);
    assert!(
        folded.contains("└ … 164 calls (3 failed)  Read ×109, Bash ×55") && folded.lines().count() < 25,
        "{folded}"
    );
    assert_eq!(shown(&loaded, Layout { all: true, ..LAYOUT }).matches(" n=").count(), 167);
}

#[test]
fn deep_nesting_keeps_lines_short() {
    let mut s = Sample::default();
    let root = s.start("agent", "0", None);
    (1..2000).fold(root, |parent, depth| s.delegate(parent, "agent", &depth.to_string()));
    let text = shown(&s.load(), LAYOUT);
    assert!(text.contains("[1999] ○ agent [unfinished]  1999") && text.lines().all(|line| line.chars().count() <= 100));
}

#[test]
fn no_control_character_is_printed_at_any_width() {
    let (mut s, nasty) = (Sample::default(), "a\x1b[2J\u{202E}\rb");
    let run = s.start(nasty, nasty, None);
    s.think(run, 1, nasty);
    let call = s.call(run, nasty, &json!({nasty: nasty}).to_string());
    s.wait(1);
    s.result(call, Status::Failed, nasty);
    s.answer(run, nasty);
    let loaded = s.load();
    let progress = loaded.tree.story().filter_map(|row| describe(&loaded.tree, row, &*loaded.bodies));
    for text in [0, 1, 30, 200].map(|width| shown(&loaded, Layout { width, ..LAYOUT })).into_iter().chain(progress) {
        assert!(!text.contains(['\x1b', '\u{202E}', '\r']), "{text:?}");
    }
}

#[test]
fn the_summary_has_own_counts_and_provider_ids() {
    let summary = summarised(&trip());
    let totals = ["status", "answer", "agent_runs", "roots", "depth", "model_calls", "tool_calls", "errors", "cost"];
    assert_eq!(json!(totals.map(|key| &summary[key])), json!(["done", "Nothing was free.", 3, 1, 1, 7, 5, 1, 0.07]));
    let edge = json!({"parent": "1", "child": "5", "tool_call": "call_4", "guess": false, "handoff": false});
    assert_eq!(summary["edges"][0], edge);
    let own = ["id", "task", "answer", "tokens"].map(|key| &summary["agents"][1][key]);
    let tokens = json!({"input": 200, "output": 20, "cache_read": 0, "cache_write": 0});
    assert_eq!(json!(own), json!(["5", "Kannur", "Kannur: sun", tokens]));
    assert_eq!(summary["findings"][0]["message"], "book failed");
}

#[test]
fn unknown_usage_is_null_and_a_loose_run_counts_only_in_the_totals() {
    let mut s = Sample::default();
    s.push(Event::new(Start { loose: true, ..Start::default() }).in_run(9), Body::default());
    let run = s.start("agent", "", None);
    s.push(Event::new(Request::default()).in_run(9), Body::default());
    s.push(Event::new(Response::default()).in_run(run), Body::default());
    let summary = summarised(&s.load());
    let totals = ["agent_runs", "roots", "model_calls", "tokens", "cost", "lower_bound"].map(|key| &summary[key]);
    assert_eq!(json!(totals), json!([1, 1, 1, null, null, true]));
    assert_eq!(summary["agents"][0]["tokens"], Value::Null);
}
