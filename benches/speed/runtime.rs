//! The CPU that a tree of sub-agents takes, beside the peers named by `RIG` and `AGENTS_PYTHON`; attach and replay.

use std::{env, fs, path::Path, process::Command};

use serde_json::json;

use crate::{
    median,
    mock::{Answer, Asked, Mock},
};

const ROUNDS: u32 = 5;
const AT_ONCE: usize = 25;
const SCENARIO: &str = r#"
root = "manager"
model = "openai/gpt-4o-mini"
limits = { model_calls = 1_000_000, concurrency = 25 }
agents.manager = { instructions = "You are the manager.", tools = ["scout", "weather"] }
agents.inner = { instructions = "You are the scout.", tools = ["weather"] }
tools.scout = { agent = "inner", description = "Reports on a town.", argument = "input" }

[tools.weather]
description = "Gets the weather in a town."
parameters = { type = "object", properties = { town = { type = "string" } }, required = ["town"] }
result = "{town}: 29 C and sunny."
"#;

/// The manager's task is `scout N`, with 25 delegations a turn, or `weather N`, with one call a turn.
fn decide(asked: &Asked) -> Answer {
    let (task, results) = (asked.task(), asked.results());
    if asked.is("scout") {
        return results.first().map_or_else(
            || Answer::call("weather", json!({"town": task})),
            |it| Answer::text(format!("I found that {it}")),
        );
    }
    let (tool, count) = task.split_once(' ').unwrap();
    let (key, at_once) = if tool == "scout" { ("input", AT_ONCE) } else { ("town", 1) };
    let towns = (results.len()..count.parse().unwrap()).take(at_once);
    let text = if towns.len() == 0 { "Surveyed." } else { "" };
    towns.fold(Answer::text(text), |answer, n| answer.and_call(tool, json!({key: format!("Town {n}")})))
}

pub fn run() {
    let (mock, folder) = (Mock::start(decide), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("s.toml"), SCENARIO).unwrap();
    let command = |program: &Path, args: &[&str]| {
        let mut command = Command::new(program);
        command.args(args).current_dir(&folder).env_clear().envs(mock.env()).env("HOME", folder.path());
        command.env("OPENAI_AGENTS_DISABLE_TRACING", "1");
        command
    };
    let bough = |args: &[&str]| command(env!("CARGO_BIN_EXE_bough").as_ref(), args);
    let peer = |variable, args: &[&str]| env::var_os(variable).map(|program| command(program.as_ref(), args));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/agents_survey.py");

    for task in ["scout 1", "scout 200", "scout 2000"] {
        let responses = bough(&["run", "s.toml", task, "--model", "openai-responses/gpt-4o-mini"]);
        let sdk = peer("AGENTS_PYTHON", &[script, task]).filter(|_| task != "scout 2000");
        let mut sides = [Some(bough(&["run", "s.toml", task])), peer("RIG", &[task]), Some(responses), sdk];
        let mut spent = [0.0; 4];
        for _ in 0..ROUNDS {
            for (side, spent) in sides.iter_mut().zip(&mut spent) {
                let before = cpu_of_children();
                side.iter_mut().for_each(survey);
                *spent += (cpu_of_children() - before) / f64::from(ROUNDS);
            }
        }
        let [chat, rig, responses, sdk] = spent.map(|ms| if ms > 0.0 { format!("{ms:.0}") } else { "-".into() });
        println!(
            "{task}, ms of CPU: Chat Completions bough {chat}, rig {rig}; Responses bough {responses}, Agents SDK {sdk}"
        );
    }

    for task in ["scout 200", "scout 2000", "weather 2000"] {
        let (program, record) =
            (["--", env!("CARGO_BIN_EXE_bough"), "run", "s.toml", task], format!("attached {task}"));
        let cpu = |args: &[&str]| {
            let before = cpu_of_children();
            survey(&mut bough(args));
            cpu_of_children() - before
        };
        let alone = cpu(&program[2..]);
        let attached = cpu(&[&["attach", "--record", &record][..], &program].concat()) - alone;
        let replayed = cpu(&[&["attach", "--replay", &record, "--allow", "tool:*"][..], &program].concat()) - alone;
        println!("{task}, ms of CPU: attach {attached:.0}, attach --replay {replayed:.0}");
    }

    for (task, last, calls) in [
        ("scout 5000", 4999, "10,201 model calls and 10,000 tool calls"),
        ("weather 2000", 1999, "2,000 turns of one agent"),
    ] {
        survey(&mut bough(&["run", "s.toml", task, "--record", task]));
        let replay = median(3, || survey(&mut bough(&["replay", task])));
        let at = format!("tool:weather args:{last}");
        let fork = ["fork", task, "--scenario", "s.toml", "--at", &at, "--result", "Hail."];
        let fork = median(1, || survey(&mut bough(&fork)));
        println!("{calls}: replay {replay:.0?}, fork at the last tool call {fork:.0?}");
    }
}

fn survey(command: &mut Command) {
    let output = command.output().unwrap();
    assert_eq!(output.stdout, b"Surveyed.\n", "{}", String::from_utf8_lossy(&output.stderr));
}

/// In milliseconds, user and system. Linux counts them in hundredths of a second.
fn cpu_of_children() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 10.0).sum()
}
