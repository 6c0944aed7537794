//! Limits and totals for the whole tree.

use serde_json::{Value, json};

use crate::{
    mock::USAGE,
    office::*,
    sandbox::{Sandbox, assert_has},
};

fn limited(limits: &str) -> Office {
    Office::with(&format!("{SCENARIO}[limits]\n{limits}"))
}

fn tree(depth: u32, width: usize) -> Value {
    if depth == 0 { json!([]) } else { json!([vec![clerk(tree(depth - 1, width)); width]]) }
}

#[test]
fn headless_it_stops_and_names_the_limit() {
    for (limit, most_requests) in [("depth = 1", 4), ("model_calls = 5", 5), ("tokens = 300", 3), ("cost = 0.00005", 3)]
    {
        let office = limited(limit);
        let ended = office.run(&tree(3, 3), &[]).exits(1);
        assert_has(&ended.stderr, &format!("reached the limit {limit}"));
        assert!(office.mock.requests().len() <= most_requests, "{limit}: {}", office.mock.requests().len());
        assert_eq!(ended.events("held").len(), 1);
        assert_has(&office.sandbox.run(&["replay", "run.jsonl"]).exits(1).stderr, "reached the limit");
    }
}

#[test]
fn the_operator_can_raise_a_limit_and_a_stopped_run_can_resume_under_a_higher_one() {
    let office = limited("model_calls = 2");
    let mut run = office.start(&tree(2, 2), &[]);
    let held = run.next("held");
    run.send(decide("raise", &held, json!({"limit": 1})));
    run.next("rejected");
    run.send(approve(&held));
    let held = run.next("held");
    assert_eq!(held["limit"], 4.0);
    run.send(decide("deny", &held, json!({})));
    run.wait().exits(1);

    office.sandbox.write("s.toml", SCENARIO);
    office.rerun("resume", ["run.jsonl", "resumed"], &[]).finish().exits(0);
    assert_eq!(office.mock.requests().len(), 10);
}

#[test]
fn a_delegations_own_limit_ends_only_its_subtree() {
    let office = Office::default();
    let busy = json!([[look("a")], [look("b")], [look("c")]]);
    let ended = office.run(&json!([[tell("intern", busy.clone()), clerk(busy)]]), &[]).exits(1);
    assert_has(&ended.result("intern", "limit"), "model_calls = 2 of intern");
    ended.result("clerk", "done");
    office.assert_replays("run.jsonl", 1);

    office.sandbox.write("s.toml", SCENARIO.replace("model_calls = 2", "model_calls = 9"));
    office.rerun("fork", ["run.jsonl", "fork"], &[]).finish().exits(0).result("intern", "done");
}

#[test]
fn one_slot_serves_a_deep_wide_tree_while_a_call_is_held() {
    let office = limited("concurrency = 1");
    let mut run = office.start(&json!([[clerk(json!([[pay("a")]])), clerk(tree(3, 3))]]), &[]);
    let held = run.next("held");
    while run.next("end")["run"] != 3 {}
    run.send(approve(&held));
    run.wait().exits(0);
    let summary = office.sandbox.summary("run.jsonl");
    assert_eq!(summary["tokens"]["input"], office.mock.requests().len() as u64 * USAGE.input);
}

#[test]
fn a_cost_limit_needs_a_price() {
    let office = Office::default();
    let ended = office.run(&json!([]), &["--model", "openai/home-made", "--max-cost", "1"]).exits(2);
    assert_has(&ended.stderr, "no known price for openai/home-made");
    assert!(office.mock.requests().is_empty() && !office.sandbox.path("run.jsonl").exists());
}

#[test]
fn a_chain_of_five_hundred_runs_and_replays() {
    let scenario = "root = 'a'\nmodel = 'script'\nprompt = 'go'\nlimits = { depth = 500, model_calls = 2000 }\n\
        [agents.a]\ndescription = 'A.'\ntools = ['a']\nscript = [{ calls = [{ tool = 'a', arguments = { message = 'go' } }] }]";
    let office = Office::with(scenario);
    office.sandbox.run(&["run", "s.toml", "-q", "--deny", "depth:500", "--record", "run.jsonl"]).exits(0);
    assert_eq!(office.sandbox.summary("run.jsonl")["depth"], 500);
    office.assert_replays("run.jsonl", 0);
}

#[test]
fn an_assertion_on_a_run_counts_its_whole_subtree() {
    let (sandbox, demo) = (Sandbox::new(), ["demo", "--allow", "tool:book_hotel"]);
    sandbox.run(&demo).exits(0);
    let tokens = sandbox.summary("last")["tokens"].clone();
    let total = tokens["input"].as_u64().unwrap() + tokens["output"].as_u64().unwrap();
    let [reached, passed] = [total - 1, total].map(|tokens| format!("type:end depth:0 tokens:>{tokens}"));
    sandbox.run(&[&demo[..], &["--expect", &reached, "--forbid", &passed]].concat()).exits(0);
}
