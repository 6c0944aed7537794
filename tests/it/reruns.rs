//! Replay, resume and fork.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    office::*,
    sandbox::{Sandbox, assert_has, shipped, wait_until},
};

fn tasks_since(office: &Office, count: usize) -> Vec<String> {
    office.mock.requests()[count..].iter().map(|asked| asked.prompts().remove(0)).collect()
}

/// A root, a child that pays, and a sibling whose own child looks three times.
fn family() -> [Value; 3] {
    let grandchild = json!([[look("one")], [look("two")], [look("three")]]);
    let child = json!([[clerk(grandchild.clone())]]);
    [json!([[clerk(json!([[pay("a")]])), clerk(child.clone())]]), child, grandchild]
}

#[test]
fn a_changed_scenario_fails_a_replay_with_a_diff() {
    let office = Office::default();
    office.run(&family()[0], &ALLOW).exits(0);
    for (old, new, shown) in [
        ("Follow the plan", "Follow no plan", "no"),
        ("saw {at}", "missed {at}", "clerk › clerk › clerk"),
        ("4o-mini", "4o", "its model was"),
        ("[tools.pay]", "[tools.pay]\napproval = 'deny'", "is now denied"),
    ] {
        office.sandbox.write("s.toml", SCENARIO.replace(old, new));
        assert_has(&office.sandbox.run(&["replay", "run.jsonl", "--scenario", "s.toml"]).exits(1).stderr, shown);
    }
    assert_eq!((office.mock.requests().len(), office.ledger().len()), (10, 1));
}

#[test]
fn a_changed_script_fails_a_replay_though_it_begins_with_a_credential() {
    let scenario = r#"root = "a"
model = "script"
prompt = "Go."
[agents.a]
tools = ["t"]
script = [{ calls = [{ tool = "t" }] }]
[tools.t]
description = "d"
read_only = true
command = ["sh", "-c", "TOKEN=$(echo hush); PASSWORD='a hush' true --token hush postgres://app:hush@db; echo one"]
"#;
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", scenario).run(&["run", "s.toml", "--allow", "tool:t", "--record", "run.jsonl"]).exits(0);
    assert!(!sandbox.read("run.jsonl").contains("hush"));
    sandbox.run(&["replay", "run.jsonl", "--record", "again.jsonl"]).exits(0);
    for recording in ["run.jsonl", "again.jsonl"] {
        let replay = ["replay", recording, "--scenario", "s.toml"];
        sandbox.write("s.toml", scenario.replace("hush", "another")).run(&replay).exits(0);
        let changed = sandbox.write("s.toml", scenario.replace("one", "two")).run(&replay).exits(1);
        assert_has(&changed.stderr, "t has another definition");
    }
}

#[test]
fn identical_requests_get_their_own_answers() {
    let office = Office::default();
    let mut run = office.start(&json!([vec![clerk(json!([[pay("a")]])); 20]]), &[]);
    let holds = [0; 20].map(|_| run.next("held"));
    holds.iter().rev().for_each(|held| run.send(decide("answer", held, json!({"result": held["run"].to_string()}))));
    let answer = run.wait().exits(0).events("end").pop().unwrap()["text"].clone();
    assert_eq!(office.sandbox.run(&["replay", "run.jsonl"]).exits(0).stdout.trim_end(), answer);
}

#[test]
fn a_fork_inside_a_grandchild_runs_only_it_and_its_ancestors() {
    let (office, [root, child, grandchild]) = (Office::default(), family());
    office.run(&root, &ALLOW).exits(0);
    let original = office.sandbox.read("run.jsonl");
    let at = ["--at", "tool:look args:three", "--arguments", r#"{"at": "four"}"#];
    office.rerun("fork", ["run.jsonl", "fork"], &at).finish().exits(0);
    assert_eq!(tasks_since(&office, 10), [grandchild, child, root].map(|task| task.to_string()));
    assert_has(&office.last_results()[1], "saw four");
    assert_eq!((office.ledger().len(), office.sandbox.read("run.jsonl")), (1, original));
    office.assert_replays("fork", 0);
}

#[test]
fn a_fork_can_change_one_runs_instructions_and_protocol() {
    let office = Office::default();
    office.run(&family()[0], &ALLOW).exits(0);
    let at = ["--at", "tool:look args:two", "--instructions", "Look harder.", "--model", "anthropic/claude-haiku-4-5"];
    office.rerun("fork", ["run.jsonl", "fork"], &at).finish().exits(0);
    let live = office.mock.requests().split_off(10);
    assert!(live.iter().all(|asked| asked.is("Look harder") && asked.path.ends_with("/messages")));
    assert_eq!(
        live.iter().map(|asked| asked.calls().len()).collect::<Vec<_>>(),
        [1, 2, 3],
        "the same answer is no news above"
    );
    office.assert_replays("fork", 0);
}

#[test]
fn a_fork_inherits_ask_and_deny_but_no_approval() {
    let office = Office::default();
    let mut run = office.start(
        &json!([[look("x")], [look("asked"), look("denied"), pay("a")]]),
        &["--ask", "args:asked", "--deny", "args:denied"],
    );
    let holds = [0; 2].map(|_| run.next("held"));
    holds.iter().for_each(|held| run.send(approve(held)));
    run.wait().exits(0);
    let mut fork =
        office.rerun("fork", ["run.jsonl", "fork"], &["--at", "args:x", "--result", "news", "--allow", "tool:pay"]);
    let holds = [0; 2].map(|_| fork.next("held"));
    assert_eq!(holds.each_ref().map(|held| held["cause"].as_str().unwrap()), ["rule", "repeat"]);
    holds
        .iter()
        .for_each(|held| fork.send(decide("answer", held, json!({"result": held["text"].as_str().unwrap_or("-")}))));
    fork.wait().exits(0);
    assert_eq!(office.last_results(), ["news", "-", "Denied by the operator.", "paid"]);
    assert_eq!(office.ledger(), ["a"]);
}

#[test]
fn a_side_effect_whose_result_was_replaced_still_counts_in_a_fork_of_the_fork() {
    let office = Office::default();
    office.run(&json!([[pay("a")]]), &ALLOW).exits(0);
    office.rerun("fork", ["run.jsonl", "one"], &["--at", "tool:pay", "--result", "declined"]).finish().exits(0);
    let ended = office.rerun("fork", ["one", "two"], &["--at", "tool:pay", "--allow", "tool:pay"]).finish().exits(3);
    assert_has(&ended.stderr, "--allow-repeat");
    assert_eq!(office.ledger(), ["a"]);
}

#[test]
fn a_forked_thread_holds_nothing_from_after_the_fork() {
    let office = Office::default();
    let note = |at| tell("keeper", json!([[look(at)]]));
    office.run(&json!([[note("one"), note("two"), note("three")]]), &[]).exits(0);
    let at = ["--at", "tool:keeper args:two", "--arguments", r#"{"message": "hello"}"#];
    office.rerun("fork", ["run.jsonl", "fork"], &at).finish().exits(0);
    let live = office.mock.requests().split_off(8);
    assert_eq!((live[0].results(), live[1].prompts().len()), (vec!["saw one".into()], 3));
    assert!(!live[2].results().contains(&"saw two".into()));
}

#[test]
fn trials_are_tabulated_and_repeat_no_side_effect() {
    let office = Office::default();
    office.run(&json!([[look("x")], [pay("a")]]), &[]).exits(3);
    let fork = |more: &[&str]| {
        let fork =
            ["fork", "run.jsonl", "--scenario", "s.toml", "--at", "tool:look", "--result", "new", "--times", "3"];
        office.sandbox.run(&[&fork, more, &ALLOW, &["--expect", "type:result paid"]].concat())
    };
    assert_has(&fork(&[]).exits(3).stdout, "Passed 1 of 3 (33%)");
    assert_eq!(office.ledger().len(), 1);
    assert_has(
        &fork(&["--allow-repeat", "tool:pay", "--record", "t.jsonl"]).exits(0).stdout,
        "    3  heard 1: new, paid",
    );
    assert!(office.sandbox.path("t-3.jsonl").exists());
}

#[test]
fn resume_repeats_no_finished_sibling_and_happens_once() {
    let office = Office::default();
    let mut run =
        office.start(&json!([[clerk(json!([[pay("ann")]])), clerk(json!([[pay("b")]]))]]), &["--allow", "args:ann"]);
    wait_until("one child has ended and one is held", || {
        ["\"end\"", "\"held\""].iter().all(|kind| office.sandbox.read("run.jsonl").contains(kind))
    });
    assert_has(&office.rerun("resume", ["run.jsonl", "early"], &[]).finish().exits(2).stderr, "still being written");
    run.next("held");
    run.signal(Signal::INT);
    assert!(run.wait().exits(130).events("decided").is_empty());

    office.sandbox.write("s.toml", SCENARIO.replace("the plan", "a whim"));
    assert_has(&office.rerun("resume", ["run.jsonl", "changed"], &ALLOW).finish().exits(1).stderr, "bough fork");
    office.sandbox.write("s.toml", SCENARIO);
    office.sandbox.run(&["replay", "run.jsonl", "--record", "copy"]).exits(1);
    let mut resumed = office.rerun("resume", ["last", "resumed"], &[]);
    let held = resumed.next("held");
    resumed.send(approve(&held));
    resumed.wait().exits(0);
    assert_eq!((office.ledger(), office.mock.requests().len()), (vec!["ann".into(), "b".into()], 6));

    for (from, why) in [("run.jsonl", "already resumed"), ("copy", "use its original"), ("resumed", "ended as done")] {
        assert_has(&office.rerun("resume", [from, "again"], &ALLOW).finish().exits(2).stderr, why);
    }
}

#[test]
fn an_unknown_outcome_is_asked_about_after_any_number_of_crashes() {
    let office = Office::with(&SCENARIO.replace("sleep 600", "sleep 2"));
    let run = office.start(&json!([[["stall", {"to": "a"}]]]), &[]);
    wait_until("the tool is under way", || office.ledger() == ["a"]);
    drop(run);
    office.rerun("resume", ["run.jsonl", "one"], &[]).finish().exits(3);
    let mut resumed = office.rerun("resume", ["one", "two"], &[]);
    let held = resumed.next("held");
    resumed.send(decide("answer", &held, json!({"result": "it went through"})));
    resumed.wait().exits(0);
    assert_eq!((held["cause"].as_str(), office.ledger().len()), (Some("repeat"), 1));
}

#[test]
fn a_retry_after_a_time_out_is_a_repeat() {
    let office = Office::with(&SCENARIO.replace("approval = \"allow\"", "approval = \"allow\"\ntimeout = 0.5"));
    let stall = json!([["stall", {"to": "a"}]]);
    assert_has(&office.run(&json!([stall, stall]), &[]).exits(3).stderr, "--allow-repeat 'tool:stall'");
}

#[test]
fn a_held_result_and_an_edit_survive_a_crash() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a")]]), &["--break", "type:result"]);
    let held = run.next("held");
    run.send(decide("approve", &held, json!({"arguments": {"to": "b"}})));
    run.next("held");
    drop(run);
    let mut resumed = office.rerun("resume", ["run.jsonl", "resumed"], &[]);
    assert_eq!(resumed.next("held")["stage"], "result");
    resumed.finish().exits(0);
    assert_has(&office.last_results()[0], "changed the arguments to {\"to\":\"b\"}");
    assert_eq!(office.ledger(), ["b"]);
}

#[test]
fn a_root_whose_model_failed_can_resume() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a")]]), &["--stay", "--allow", "tool:pay"]);
    run.next("end");
    run.send(json!({"op": "message", "text": "fail"}));
    assert_has(&run.finish().exits(1).stderr, "no such luck");
    office.assert_replays("run.jsonl", 1);
    office.rerun("resume", ["run.jsonl", "resumed"], &[]).finish().exits(1);
    assert_eq!((office.mock.requests().len(), office.ledger().len()), (4, 1));
}

#[test]
fn what_cannot_run_again_says_why() {
    let office = Office::default();
    office.run(&json!([[pay("a")]]), &ALLOW).exits(0);
    let whole = office.sandbox.read("run.jsonl");
    office.sandbox.write("gap", whole.replace("\"type\":\"exec\"", "\"type\":exec"));
    office.sandbox.write("mangled", whole.replace('\n', "\r"));
    office.sandbox.write("future", whole.replace("\"format\":1", "\"format\":999"));
    for (args, why) in [
        (&["fork", "gap", "--scenario", "s.toml"][..], "damaged or missing"),
        (&["replay", "future"], "update bough"),
        (&["replay", "mangled"], "no line that is a whole event"),
        (&["fork", "run.jsonl"], "--scenario is needed"),
        (&["fork", "run.jsonl", "--scenario", "s.toml", "--at", "tool:look"], "matches no call"),
        (&["fork", "run.jsonl", "--scenario", "s.toml", "--at", "tool:pay", "--arguments", "{}"], "do not fit"),
    ] {
        assert_has(&office.sandbox.run(args).exits(2).stderr, why);
    }
    assert_eq!(office.ledger(), ["a"]);
}

#[test]
fn a_denial_and_an_undelivered_message_survive_a_crash() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a")], [pay("b")]]), &[]);
    let held = run.next("held");
    run.send(json!({"op": "message", "text": "Be quick."}));
    run.send(decide("deny", &held, json!({"reason": "No."})));
    run.finish().exits(3);
    let whole = office.sandbox.read("run.jsonl");
    let decided = whole.find("\"type\":\"decided\"").unwrap();
    office.sandbox.write("cut", &whole[..decided + whole[decided..].find('\n').unwrap()]);
    office.rerun("resume", ["cut", "resumed"], &ALLOW).finish().exits(0);
    assert_eq!(office.last_results(), ["Denied by the operator. No.", "paid"]);
    assert_eq!(office.mock.requests().last().unwrap().task(), "Be quick.");
}

#[test]
fn a_resumed_fork_still_sends_the_follow_ups() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a")]]), &["--stay", "--allow", "tool:pay"]);
    run.next("end");
    run.send(json!({"op": "message", "text": "And then?"}));
    run.finish().exits(0);
    office.rerun("fork", ["run.jsonl", "fork"], &["--at", "tool:pay"]).finish().exits(3);
    let resumed = office.rerun("resume", ["fork", "resumed"], &["--deny", "tool:pay"]).finish().exits(0);
    assert_eq!(resumed.events("message")[0]["text"], "And then?");
}

#[test]
fn a_fork_that_would_miss_its_edit_does_not_start() {
    let office = Office::default();
    office.run(&json!([[pay("a")]]), &[]).exits(3);
    office.sandbox.write("s.toml", SCENARIO.replace("the plan", "a whim"));
    let fork =
        office.rerun("fork", ["run.jsonl", "fork"], &["--at", "tool:pay", "--result", "no", "--allow", "tool:pay"]);
    assert_has(&fork.finish().exits(2).stderr, "before it came to the edit");
    assert_eq!((office.mock.requests().len(), office.ledger().len()), (2, 0));
}

#[test]
fn a_repeat_never_offers_another_calls_result() {
    let office = Office::default();
    office.run(&json!([[pay("ann")]]), &ALLOW).exits(0);
    let at = ["--at", "tool:pay", "--arguments", r#"{"to": "bob"}"#];
    let ended = office.rerun("fork", ["run.jsonl", "fork"], &at).finish().exits(3);
    let held = &ended.events("held")[0];
    assert_eq!((held.get("text"), &held["data"]), (None, &json!({"to": "ann"})));
    assert_has(&ended.stderr, "to go on: bough resume fork");
}

#[test]
fn a_long_answer_is_stored_once_less_and_reads_back_whole() {
    let (office, long) = (Office::default(), "far ".repeat(200));
    let ended = office.run(&json!([[clerk(json!([[look(&long)]]))]]), &[]).exits(0);
    let answer = format!("heard 1: heard 1: saw {long}");
    assert_eq!(office.sandbox.read("run.jsonl").matches(r#""status":"done","data":"response"}"#).count(), 2);
    assert_eq!([&ended.events("end")[1]["text"], &office.sandbox.summary("run.jsonl")["answer"]], [&json!(answer); 2]);
    office.assert_replays("run.jsonl", 0);
}

#[test]
fn a_sibling_that_is_replayed_is_not_being_redone() {
    let office = Office::default();
    office.run(&json!([[pay("ann"), clerk(json!([[pay("bob")]]))]]), &["--allow", "args:bob"]).exits(3);
    office.sandbox.run(&["replay", "run.jsonl", "--expect", "type:held args:ann"]).exits(0);
    office.rerun("fork", ["run.jsonl", "fork"], &["--at", "tool:pay", "--allow", "tool:pay"]).finish().exits(0);
    assert_eq!(office.ledger(), ["bob", "ann"]);
}

#[test]
fn a_thread_is_recorded_in_space_that_follows_its_content() {
    let size = |calls| {
        let office = Office::default();
        office.run(&json!([vec![tell("keeper", json!("hello")); calls]]), &[]).exits(0);
        office.sandbox.read("run.jsonl").len()
    };
    assert!(size(300) < 3 * size(100));
}

/// Made by the first release. It must never be made again: every later version has to open and replay it as it is.
#[test]
fn format_1_opens_and_replays_however_it_was_saved() {
    let original = std::fs::read_to_string(shipped("tests/fixtures/recordings/format-1.jsonl")).unwrap();
    let saved = [
        format!("\u{FEFF}{}", original.replace('\n', "\r\n\r\n")),
        original.trim_end().to_owned(),
        original.clone() + "{\"seq\":9",
        original,
    ];
    for text in saved {
        let sandbox = Sandbox::new();
        let summary = sandbox.write("old", text).summary("old");
        assert_eq!(
            [&summary["status"], &summary["agent_runs"], &summary["model_calls"]],
            [&json!("done"), &json!(8), &json!(19)]
        );
        let replayed = sandbox.run(&["replay", "old", "--json", "--record", "new"]).exits(0);
        assert_has(&replayed.result("book_hotel", "done"), "changed the arguments");
        assert_eq!(replayed.events("message").len(), 1);
        assert!(replayed.events("end").iter().any(|end| end["status"] == "cancelled"));
        sandbox.run(&["diff", "old", "new"]).exits(0);
    }
}
