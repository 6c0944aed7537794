//! `bough diff`.

use serde_json::{Value, json};

use crate::{
    mock::MODELS,
    sandbox::{Sandbox, assert_has},
    show::{numbered, recorded, recorded_once},
};

#[test]
fn a_run_is_like_its_replay_and_like_a_second_run() {
    for model in MODELS {
        let sandbox = recorded(model, &[&[], &[]]);
        sandbox.run(&["replay", "0.jsonl", "--record", "again.jsonl"]).exits(0);
        for other in ["again.jsonl", "1.jsonl"] {
            assert_has(&sandbox.run(&["diff", "0.jsonl", other]).exits(0).stdout, "Alike: 3 agent runs");
        }
    }
}

#[test]
fn a_denial_is_found_in_the_agent_that_met_it() {
    let sandbox = recorded(MODELS[0], &[&[], &["--deny", "tool:book"]]);
    let text = sandbox.run(&["diff", "0.jsonl", "last"]).exits(1).stdout;
    for part in ["They part in manager › booker:\n  result of book", "+ [denied] Denied by", "= researcher"] {
        assert_has(&text, part);
    }
    let diff: Value =
        serde_json::from_str(&sandbox.run(&["diff", "0.jsonl", "1.jsonl", "--json"]).exits(1).stdout).unwrap();
    let booker = &diff["agents"][diff["origin"].as_u64().unwrap() as usize];
    let found =
        [&diff["alike"], &booker["name"], &booker["first_difference"]["aspect"], &booker["first_difference"]["tool"]];
    assert_eq!(json!(found), json!([false, "booker", "result", "book"]));
}

#[test]
fn changed_instructions_differ_even_if_the_answers_do_not() {
    let sandbox = recorded_once();
    sandbox.write("changed.jsonl", sandbox.read("0.jsonl").replace("You are the booker.", "You are the kind booker."));
    let text = sandbox.run(&["diff", "0.jsonl", "changed.jsonl"]).exits(1).stdout;
    assert_has(&text, "1 of 3 agent runs differ");
    assert_has(&text, "- You are the booker.\n  + You are the kind booker.");
}

#[test]
fn bad_input_is_not_a_difference() {
    let sandbox = recorded_once();
    sandbox.write("notes.txt", "Not a recording.");
    for file in ["absent.jsonl", "notes.txt"] {
        assert_has(&sandbox.run(&["diff", "0.jsonl", file]).exits(2).stderr, file);
    }
}

#[test]
fn what_came_before_the_task_is_compared() {
    let sandbox = Sandbox::new();
    for name in ["Kochi", "Goa"] {
        let said = |item, text| format!(r#""type":"item","item":{item},"data":{{"role":"user","content":"{text}"}}"#);
        let input = r#"{"protocol":"chat","hash":"0","settings":1,"messages":[2,3]}"#;
        let lines = [
            r#""type":"recording","format":1,"id":"1","mode":"attach","title":"t""#,
            r#""run":1,"type":"start","agent":"a","text":"Where?""#,
            r#""type":"item","item":1,"data":{}"#,
            &said(2, name),
            &said(3, "Where?"),
            &format!(r#""run":1,"type":"request","request":1,"model":"m","input":{input}"#),
        ];
        sandbox.write(name, numbered(&lines));
    }
    assert_has(
        &sandbox.run(&["diff", "Kochi", "Goa"]).exits(1).stdout,
        "history  A seq 5, B seq 5\n  - Kochi\n  + Goa",
    );
}

#[test]
fn excerpts_without_text_are_compared_by_their_usage() {
    let sandbox = recorded_once();
    let bare = sandbox.run(&["export", "0.jsonl", "--format", "bough", "--no-content"]).exits(0).stdout;
    sandbox.write("a", &bare).write("b", bare.replacen(r#""usage":{"input":"#, r#""usage":{"input":9"#, 1) + "torn");
    assert_has(&sandbox.run(&["diff", "a", "a"]).exits(0).stdout, "What an excerpt leaves out may differ.");
    let ended = sandbox.run(&["diff", "a", "b"]).exits(1);
    assert_has(&ended.stdout, "They part in manager:\n  tokens");
    assert_has(&ended.stderr, "1 damaged line skipped in b");
}
