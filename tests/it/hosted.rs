//! Real providers, with the caller's keys and at the caller's cost, which is a few tenths of a cent a model:
//!
//! `BOUGH_HOSTED=openai/gpt-4o-mini,anthropic/claude-haiku-4-5 cargo test --test it hosted -- --ignored`

use crate::sandbox::{Ended, Sandbox, assert_has};

const SCENARIO: &str = r#"
root = "asker"
prompt = "What is the weather in Paris?"
limits = { model_calls = 10 }

[agents.asker]
instructions = "Ask the forecaster, and repeat its figure."
tools = ["forecaster"]
SETTINGS

[agents.forecaster]
description = "Knows the weather anywhere."
instructions = "Use get_weather once, and repeat its figure."
tools = ["get_weather"]
SETTINGS

[tools.get_weather]
description = "Get the weather for a city."
parameters = { type = "object", properties = { city = { type = "string" } }, required = ["city"] }
result = "{city}: 17 C."
"#;

/// Runs `test` for each model that the variable lists.
fn each_model(variable: &str, settings: &str, test: impl Fn(&dyn Fn(&[&str]) -> Ended, &str)) {
    let models = std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to models, separated by commas"));
    for model in models.split(',') {
        let sandbox = Sandbox::new();
        sandbox.write("scenario.toml", SCENARIO.replace("SETTINGS", settings));
        let bough = |args: &[&str]| {
            let mut command = sandbox.command(args);
            command.env_clear().envs(std::env::vars_os()).env("XDG_STATE_HOME", sandbox.path("state"));
            let output = command.output().unwrap();
            let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
            Ended { code: output.status.code(), stdout, stderr }
        };
        test(&bough, model);
    }
}

/// A delegation with usage on every response, its replay, and a fork that sends a changed history.
fn run_replay_and_fork(bough: &dyn Fn(&[&str]) -> Ended, model: &str) {
    let ran = bough(&["run", "scenario.toml", "--model", model, "--json", "--record", "run"]).exits(0);
    assert_has(&ran.result("forecaster", "done"), "17");
    let answered = ran.events("response").into_iter().filter(|response| response["error"].is_null());
    answered.for_each(|response| assert!(response["usage"]["output"].as_u64() > Some(0), "{response}"));
    bough(&["replay", "run"]).exits(0);
    let fork = ["fork", "run", "--scenario", "scenario.toml", "--at", "tool:get_weather", "--result", "Paris: 31 C."];
    assert_has(&bough(&fork).exits(0).stdout, "31");
}

#[test]
#[ignore = "calls the providers in BOUGH_HOSTED"]
fn tools_and_usage() {
    each_model("BOUGH_HOSTED", "", run_replay_and_fork);
}

#[test]
#[ignore = "calls the reasoning models in BOUGH_HOSTED_REASONING"]
fn signed_reasoning_is_taken_back() {
    each_model("BOUGH_HOSTED_REASONING", r#"settings = { reasoning_effort = "low" }"#, run_replay_and_fork);
}
