//! Which calls are held, and what each decision does.

use serde_json::{Value, json};

use crate::{
    mock::{Answer, MODELS, Mock},
    office::*,
    sandbox::{Sandbox, assert_has, wait_until},
};

const DENIED: &str = "Denied by the operator.";

#[test]
fn an_approval_at_any_depth_runs_once_and_approves_nothing_below() {
    let office = Office::default();
    let plan = json!([[pay("a"), clerk(json!([[pay("b"), clerk(json!([[pay("c")]]))]]))]]);
    let mut run = office.start(&plan, &["--ask", "tool:clerk"]);
    for _ in 0..5 {
        let held = run.next("held");
        run.send(approve(&held));
        run.send(approve(&held));
    }
    assert_eq!(run.wait().exits(0).events("decided").len(), 5);
    let mut ledger = office.ledger();
    ledger.sort();
    assert_eq!(ledger, ["a", "b", "c"]);
}

#[test]
fn seven_holds_wait_together_and_take_any_order() {
    let office = Office::default();
    let children: Vec<_> = (0..7).map(|n| clerk(json!([[pay(&n.to_string())]]))).collect();
    let mut run = office.start(&json!([children]), &[]);
    let holds: Vec<_> = (0..7).map(|_| run.next("held")).collect();
    for at in [3, 6, 0, 5, 1, 4, 2] {
        run.send(decide("answer", &holds[at], json!({"result": holds[at]["arguments"]["to"]})));
    }
    run.wait().exits(0);
    assert_eq!(office.last_results(), (0..7).map(|n| format!("heard 1: {n}")).collect::<Vec<_>>());
    assert!(office.ledger().is_empty());
}

#[test]
fn equal_calls_with_one_id_or_none_are_decided_apart() {
    for id in [Some("call_0"), None] {
        let twice = || Answer::call("pay", json!({"to": "a"})).and_call("pay", json!({"to": "a"}));
        let mock = Mock::start(move |asked| if asked.calls().len() < 4 { twice().ids(id) } else { Answer::text("ok") });
        let office = Office { sandbox: Sandbox::new().env(mock.env()), mock, latch: Default::default() };
        office.sandbox.write("s.toml", SCENARIO);
        let mut run = office.start(&json!("go"), &[]);
        for op in ["deny", "approve", "approve", "deny"] {
            let call = run.next("held")["call"].clone();
            run.send(json!({"op": op, "call": call}));
        }
        run.wait().exits(0);
        assert_eq!(office.last_results(), [DENIED, "paid\n", "paid\n", DENIED].map(|text| text.trim_end()));
        assert_eq!(office.ledger(), ["a", "a"]);
    }
}

#[test]
fn every_mix_of_decisions_gives_each_call_one_result() {
    let choices = ["approve", "deny", "edit", "cancel"];
    let office = Office::default();
    for mix in 0..64 {
        let (paid, picks) = (office.ledger().len(), [mix % 4, mix / 4 % 4, mix / 16].map(|at| choices[at]));
        let plan = json!([[pay("0"), pay("1"), pay("2")]]).to_string();
        let mut run =
            office.sandbox.start(&["run", "s.toml", &plan, "--control", "--model", MODELS[mix % 3 + mix % 2]]);
        for (pick, held) in picks.into_iter().zip([0; 3].map(|_| run.next("held"))) {
            run.send(match pick {
                "edit" => decide("approve", &held, json!({"arguments": {"to": "other"}})),
                "cancel" => json!({"op": "cancel", "call": held["call"]}),
                op => decide(op, &held, json!({})),
            });
        }
        run.wait().exits(0);
        let calls = office.mock.requests().last().unwrap().calls();
        let mut expected = Vec::new();
        for (n, (pick, (call, result))) in picks.into_iter().zip(&calls).enumerate() {
            assert_eq!(serde_json::from_str::<Value>(&call.arguments).unwrap()["to"], n.to_string());
            let told = [("approve", "paid"), ("deny", DENIED), ("edit", r#"{"to":"other"}"#), ("cancel", "cancelled")];
            assert_has(&result.text, told.into_iter().find(|(choice, _)| *choice == pick).unwrap().1);
            expected.extend(
                [("approve", n.to_string()), ("edit", "other".into())]
                    .into_iter()
                    .filter(|(c, _)| *c == pick)
                    .map(|(_, to)| to),
            );
        }
        let mut ledger = office.ledger().split_off(paid);
        ledger.sort();
        expected.sort();
        assert_eq!((calls.len(), ledger), (3, expected), "{picks:?}");
    }
}

#[test]
fn an_edit_cannot_break_the_schema_or_a_deny_rule() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a")]]), &["--deny", "args:thief"]);
    let held = run.next("held");
    for (arguments, reason) in
        [(json!({"to": 7}), "string"), (json!({"to": "THIEF"}), "args:thief"), (json!([]), "object")]
    {
        run.send(decide("approve", &held, json!({"arguments": arguments})));
        assert_has(run.next("rejected")["reason"].as_str().unwrap(), reason);
    }
    run.send(approve(&held));
    run.wait().exits(0);
    assert_eq!(office.ledger(), ["a"]);
}

#[test]
fn the_first_row_that_applies_decides() {
    let ask_clerk = ["--ask", "tool:look"];
    for (call, flags, status, code) in [
        (pay("a"), &[][..], "denied", 3),
        (pay("a"), &ALLOW, "done", 0),
        (pay("a"), &["--allow", "tool:pay depth:0"], "denied", 3),
        (pay("a"), &["--allow", "tool:*", "--ask", "under:clerk tool:pay"], "denied", 3),
        (pay("a"), &["--allow", "tool:*", "--deny", "depth:>0"], "denied", 0),
        (json!(["pay", r#"{"to": "\u0074hief"}"#]), &["--allow", "tool:*", "--deny", "args:thief"], "denied", 0),
        (look("a"), &[], "done", 0),
        (look("a"), &ask_clerk, "denied", 3),
        (look("a"), &["--ask", "tool:look cost:>0.01"], "done", 0),
        (look("a"), &["--deny", "tool:look model:gpt*"], "done", 0),
    ] {
        let ended = Office::default().run(&json!([[clerk(json!([[call]]))]]), flags).exits(code);
        ended.result(call[0].as_str().unwrap(), status);
    }
}

#[test]
fn a_rule_on_an_unknown_cost_holds_the_call_and_allows_nothing() {
    let plan = json!([[clerk(json!("unmetered"))], [look("a"), pay("b")]]);
    let ended = Office::default().run(&plan, &["--deny", "tool:look cost:>5", "--allow", "tool:pay cost:<5"]).exits(3);
    assert_eq!(ended.events("held").len(), 2);
}

#[test]
fn a_held_delegation_shows_its_model_and_price() {
    let ended = Office::default().run(&json!([[clerk(json!([]))]]), &["--ask", "model:gpt-4o*"]).exits(3);
    let held = &ended.events("held")[0];
    assert_eq!((&held["model"], &held["price"]["input"]), (&json!("openai/gpt-4o-mini"), &json!(0.15)));
}

#[test]
fn always_allow_releases_what_it_covers_and_no_more() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a1"), pay("b")], [pay("a2")]]), &["--ask", "tool:pay"]);
    let [_, other] = [0; 2].map(|_| run.next("held"));
    run.send(json!({"op": "always", "filter": "pay"}));
    assert_has(run.next("rejected")["reason"].as_str().unwrap(), "needs a key");
    run.send(json!({"op": "always", "filter": "tool:pay args:a"}));
    run.send(decide("deny", &other, json!({})));
    run.wait().exits(0);
    assert_eq!(office.ledger(), ["a1", "a2"]);
}

#[test]
fn a_models_mistakes_and_a_childs_failures_are_results() {
    let office = Office::with(&format!("{SCENARIO}[providers.openai]\nretries = 0"));
    let mistakes =
        [json!(["pya", {}]), json!(["pay", "{\"to\": "]), json!(["pay", {}]), json!(["pay", r#"{"to":"a","to":"b"}"#])];
    let children = ["fail", "cut", "long", "half a call", "empty"].map(|task| clerk(json!(task)));
    let ended = office.run(&json!([mistakes, children]), &ALLOW).exits(0);
    let statuses = |tool| ended.results(tool).into_iter().map(|(status, _)| status).collect::<Vec<_>>();
    assert_eq!(statuses("pay"), ["bad_arguments"; 3]);
    assert_eq!(statuses("clerk"), ["failed", "failed", "cut_off", "cut_off", "empty"]);
    assert_has(&ended.result("pya", "no_such_tool"), "your tools: clerk");
    assert!(office.last_results().iter().all(|result| result.starts_with("Error: ")), "{:?}", office.last_results());
    assert!(office.ledger().is_empty());
    office.assert_replays("run.jsonl", 0);
}

#[test]
fn a_childs_events_are_out_before_it_ends_and_stay_out_of_its_parents_request() {
    let office = Office::default();
    let mut run = office.start(&json!([[clerk(json!([[clerk(json!("wait"))]])), clerk(json!([]))]]), &[]);
    let starts = [0; 4].map(|_| run.next("start"));
    assert_eq!(starts.map(|start| start["link"]["parent"].as_u64()), [None, Some(1), Some(1), Some(2)]);
    office.latch.cancel();
    run.wait().exits(0);
    assert_eq!(office.last_results(), ["heard 1: Working on it", "heard 1: "]);
}

#[test]
fn notify_runs_at_a_hold_and_at_the_finish() {
    let office = Office::default();
    let mut run = office.start(&json!([[pay("a")]]), &["--notify", "echo \"$BOUGH_MESSAGE\" >> news"]);
    let held = run.next("held");
    wait_until("the hold is announced", || office.sandbox.read("news").ends_with('\n'));
    run.send(approve(&held));
    run.wait().exits(0);
    assert_eq!(office.sandbox.read("news"), "clerk waits at pay\nthe run ended as done\n");
}
