//! `bough show`, on a small run that the tests of `diff` and `export` share.

use std::{io::Read, process::Stdio};

use serde_json::{Value, json};

use crate::{
    mock::{Answer, Asked, MODELS, Mock},
    sandbox::{Sandbox, assert_has},
};

pub const GUEST: &str = "zoë@example.org";

const SCENARIO: &str = r#"
root = "manager"
model = "MODEL"
prompt = "Book a room for zoë@example.org."

[agents.manager]
instructions = "You are the manager. Our best customer is zoë@example.org."
tools = ["researcher", "booker"]

[agents.researcher]
description = "Knows the weather."
instructions = "You are the researcher."

[agents.booker]
description = "Books."
instructions = "You are the booker."
tools = ["book"]

[tools.book]
description = "Books a room."
parameters = { type = "object", properties = { guest = { type = "string" } } }
result = "Room 12 is kept for {guest}."
"#;

fn answer(asked: &Asked) -> Answer {
    let is_first = asked.results().is_empty();
    if asked.is("researcher.") {
        Answer::text("Monsoon.")
    } else if !is_first {
        Answer::text(format!("Done: {}", asked.results().join(" ")))
    } else if asked.is("booker.") {
        Answer::call("book", r#"{"guest": "zo\u00eb\u0040example.org"}"#)
    } else {
        Answer::call("researcher", json!({"message": "Weather?"})).and_call("booker", json!({"message": asked.task()}))
    }
}

/// Records the run once for each list of flags, as `0.jsonl` and so on.
pub fn recorded(model: &str, runs: &[&[&str]]) -> Sandbox {
    let mock = Mock::start(answer);
    let sandbox = Sandbox::new().env(mock.env());
    sandbox.write("trip.toml", SCENARIO.replace("MODEL", model));
    for (n, flags) in runs.iter().enumerate() {
        sandbox.run(&[&["run", "trip.toml", "--record", &format!("{n}.jsonl")], *flags].concat()).exits(0);
    }
    sandbox
}

/// A recording of these lines, each without its braces, `seq` and `t`.
pub fn numbered(lines: &[&str]) -> String {
    (0..).zip(lines).map(|(seq, line)| format!("{{\"seq\":{seq},\"t\":1,{line}}}\n")).collect()
}

pub fn recorded_once() -> Sandbox {
    recorded(MODELS[0], &[&[]])
}

#[test]
fn prints_the_tree_and_what_a_replay_saved() {
    let sandbox = recorded_once();
    let text = sandbox.run(&["show", "last"]).exits(0).stdout;
    for part in ["3 agent runs · 5 model calls", "├ ✓ researcher  Weather?", "  └ ✓ book  guest=zoë@", "Critical path"]
    {
        assert_has(&text, part);
    }
    assert!(!text.contains('\x1b') && !text.contains("replayed"), "{text}");
    sandbox.run(&["replay", "0.jsonl", "--record", "again.jsonl"]).exits(0);
    assert_has(&sandbox.run(&["show", "again.jsonl"]).exits(0).stdout, "was replayed and not paid again");
    let summary = sandbox.summary("again.jsonl");
    assert!(summary["cost"].as_f64().unwrap() > 0.0 && summary["cost"] == summary["cost_saved"], "{summary}");
}

#[test]
fn events_are_the_lines_of_the_recording() {
    let sandbox = recorded_once();
    assert_eq!(sandbox.run(&["show", "0.jsonl", "--events"]).exits(0).stdout, sandbox.read("0.jsonl"));
    let lines = sandbox.run(&["show", "0.jsonl", "--events", "--filter", "-agent:manager type:end"]).exits(0).stdout;
    let mut agents: Vec<_> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["run"].as_u64()).collect();
    agents.sort();
    assert_eq!(agents, [Some(2), Some(3)]);
    assert_has(&sandbox.run(&["show", "0.jsonl", "--events", "--filter", "tol:x"]).exits(2).stderr, "`tool`");
}

#[test]
fn every_prefix_of_a_recording_can_be_shown_and_exported() {
    let sandbox = recorded_once();
    let whole = sandbox.read("0.jsonl");
    for (end, _) in whole.match_indices('\n').skip(1).step_by(4) {
        sandbox.write("torn.jsonl", &whole[..end - 1]);
        assert_has(&sandbox.run(&["show", "torn.jsonl"]).exits(0).stdout, "1 damaged line skipped");
        let summary = sandbox.summary("torn.jsonl");
        assert_eq!(summary["damaged_lines"], 1);
        for format in ["otlp", "html"] {
            assert_has(&sandbox.run(&["export", "torn.jsonl", "--format", format]).exits(0).stderr, "1 damaged line");
        }
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_exit_code() {
    let sandbox = recorded(MODELS[0], &[&[], &["--deny", "tool:book"]]);
    let commands: [(&[&str], _); 5] = [
        (&["show", "0.jsonl"], 0),
        (&["show", "0.jsonl", "--json"], 0),
        (&["show", "0.jsonl", "--events"], 0),
        (&["export", "0.jsonl", "--format", "html"], 0),
        (&["diff", "0.jsonl", "1.jsonl"], 1),
    ];
    for (args, code) in commands {
        let (_, closed) = std::io::pipe().unwrap();
        let mut child = sandbox.command(args).stdout(closed).stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = String::new();
        child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        assert_eq!((child.wait().unwrap().code(), &*stderr), (Some(code), ""), "{args:?}");
    }
}
