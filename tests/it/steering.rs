//! Breakpoints, steps, messages, cancels, and running a call again.

use serde_json::{Value, json};

use crate::{
    office::*,
    sandbox::{Running, assert_has, wait_until},
};

/// The run and the stage or tool of the next hold.
fn stop(run: &mut Running) -> String {
    let held = run.next("held");
    format!("{} {} {}", held["run"], held["stage"].as_str().unwrap(), held["tool"].as_str().unwrap_or("-"))
}

fn next_of(run: &mut Running, kind: &str, id: u32) -> Value {
    std::iter::repeat_with(|| run.next(kind)).find(|event| event["run"] == id).unwrap()
}

#[test]
fn cancel_ends_a_stream_a_tool_and_a_hold_and_asks_nothing_more() {
    let office = Office::default();
    let below = [json!("wait"), json!([[["stall", {"to": "a"}]]]), json!([[pay("b")]])].map(clerk);
    let mut run = office.start(&json!([[clerk(json!([below]))]]), &[]);
    run.next("held");
    office.mock.wait_for(5);
    wait_until("the tool is under way", || office.ledger() == ["a"]);
    run.send(json!({"op": "cancel"}));
    let ended = run.wait().exits(1);
    assert!(ended.events("end").iter().map(|end| &end["status"]).eq([&json!("cancelled"); 5]));
    ended.result("stall", "unknown");
    assert_eq!((ended.events("decided")[0]["verdict"].as_str(), office.mock.requests().len()), (Some("expired"), 5));
    assert_eq!(office.sandbox.summary("run.jsonl")["status"], "cancelled");
    office.assert_replays("run.jsonl", 1);
}

#[test]
fn one_sibling_can_be_told_stopped_or_cancelled_alone() {
    let office = Office::default();
    let child = || clerk(json!([[look("x")], [pay("a")]]));
    let mut run = office.start(&json!([[child(), child(), child(), child()]]), &[]);
    let holds = [0; 4].map(|_| run.next("held"));
    run.send(json!({"op": "message", "run": 2, "text": "Be quick."}));
    run.send(json!({"op": "stop", "run": 3}));
    run.send(json!({"op": "cancel", "run": 4}));
    holds.iter().filter(|held| held["run"] == 2 || held["run"] == 5).for_each(|held| run.send(approve(held)));
    run.wait().exits(0);
    let [told, stopped, cancelled, untouched] = office.last_results().try_into().unwrap();
    assert_eq!([told, untouched], ["heard 2: saw x, paid", "heard 1: saw x, paid"]);
    assert!(stopped.starts_with("The operator stopped clerk") && stopped.contains("saw x"), "{stopped}");
    assert!(cancelled.starts_with("Error:") && !cancelled.contains("saw x"), "{cancelled}");
    office.assert_replays("run.jsonl", 0);
}

#[test]
fn a_message_during_the_last_reply_is_not_lost() {
    let office = Office::default();
    let mut run = office.start(&json!([[clerk(json!("wait"))]]), &[]);
    next_of(&mut run, "request", 2);
    run.send(json!({"op": "message", "run": 2, "text": "One more thing."}));
    run.send(json!({"op": "message", "run": 9, "text": "Nobody."}));
    run.next("rejected");
    office.latch.cancel();
    run.wait().exits(0);
    assert_eq!(office.last_results(), ["heard 2: "]);
    office.assert_replays("run.jsonl", 0);
}

#[test]
fn steps_go_into_over_and_out_of_a_delegation() {
    let office = Office::default();
    let child = || clerk(json!([[look("x")]]));
    let mut run = office.start(&json!([[child()], [child()], [pay("a")]]), &["--paused"]);
    let mut stops = Vec::new();
    for op in ["step", "step_over", "step", "step", "step", "step_out", "step", "step"] {
        stops.push(stop(&mut run));
        run.send(json!({"op": op}));
    }
    let expected = [
        "1 request -",
        "1 call clerk",
        "1 request -",
        "1 call clerk",
        "3 request -",
        "3 call look",
        "1 result clerk",
        "1 request -",
    ];
    assert_eq!(stops, expected);

    let held = run.next("held");
    run.send(json!({"op": "continue"}));
    run.send(decide("step", &held, json!({})));
    assert_has(run.next("rejected")["reason"].as_str().unwrap(), "needs a decision");
    run.send(decide("deny", &held, json!({})));
    run.wait().exits(0);
    assert!(office.ledger().is_empty());
}

#[test]
fn breakpoints_come_and_go_while_it_runs() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a")], [look("x")], [look("y")], [look("z")]]), &[]);
    let first = run.next("held");
    run.send(json!({"op": "break", "filter": "tool:look args:x"}));
    run.send(json!({"op": "break", "filter": "type:result saw"}));
    run.send(approve(&first));
    let held = run.next("held");
    run.send(decide("answer", &held, json!({"result": "typed"})));
    let held = run.next("held");
    assert_eq!((&held["stage"], &held["text"]), (&json!("result"), &json!("saw y")));
    run.send(json!({"op": "delete_break", "id": 2}));
    run.send(decide("answer", &held, json!({"result": "saw nothing"})));
    run.wait().exits(0);
    assert_eq!(office.last_results(), ["paid", "typed", "saw nothing", "saw z"]);
    office.assert_replays("run.jsonl", 0);
}

#[test]
fn continuing_never_approves_a_side_effect_at_a_breakpoint() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a"), look("x")]]), &["--break", "tool:*", "--allow", "tool:pay"]);
    let [held, _] = [0; 2].map(|_| run.next("held"));
    run.send(json!({"op": "continue"}));
    assert_eq!(run.next("result")["text"], "saw x");
    run.send(decide("deny", &held, json!({})));
    run.wait().exits(0);
    assert!(office.ledger().is_empty());
}

#[test]
fn a_finding_can_be_a_breakpoint() {
    let office = Office::default();
    let mut run = office.start(&json!([[clerk(json!([[look("x")], [look("x")]]))]]), &["--break", "finding:repeat"]);
    assert_eq!((stop(&mut run), office.mock.requests().len()), ("2 request -".into(), 3));
    run.send(json!({"op": "continue"}));
    run.wait().exits(0);
}

#[test]
fn a_call_run_again_passes_the_gate_and_leaves_the_history_alone() {
    let office = Office::default();
    let plan = json!([[look("x"), tell("keeper", json!([[pay("a")]]))]]);
    let mut run = office.start(&plan, &["--stay", "--allow", "tool:pay"]);
    next_of(&mut run, "end", 1);
    run.send(json!({"op": "again", "call": 1, "arguments": {"at": "y"}}));
    assert_eq!(run.next("result")["text"], "saw y");
    run.send(json!({"op": "again", "call": 2}));
    let held = run.next("held");
    assert_eq!([&held["cause"], &held["text"]], [&json!("repeat"), &json!("paid")]);
    run.send(decide("answer", &held, json!({"result": "skipped"})));
    assert_eq!(run.next("end")["text"], "heard 1: skipped", "it starts from the thread as the original found it");

    run.send(json!({"op": "message", "text": json!([[tell("keeper", json!([]))]]).to_string()}));
    next_of(&mut run, "end", 1);
    run.finish().exits(0);
    assert_eq!(office.last_results(), ["saw x", "heard 1: paid", "heard 2: "]);
    assert_eq!(office.ledger(), ["a"]);
    office.assert_replays("run.jsonl", 0);
}

#[test]
fn two_threads_that_wait_for_each_other_give_an_error_and_no_deadlock() {
    let scenario = SCENARIO.replace(r#""keeper", "#, r#""keeper", "rival", "#)
        + "[tools.rival]\nagent = \"clerk\"\nmemory = \"sticky\"";
    let office = Office::with(&scenario);
    let cross = |first, second| tell(first, json!([[tell(second, json!([]))]]));
    let ended = office.run(&json!([[cross("keeper", "rival"), cross("rival", "keeper")]]), &[]).exits(0);
    assert_eq!(ended.events("result").iter().filter(|result| result["status"] == "failed").count(), 1);
    office.assert_replays("run.jsonl", 0);
}
