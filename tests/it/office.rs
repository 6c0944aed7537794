//! A tree of clerks who do what their task spells out, so that a test is a plan and the operator's moves.
//!
//! A task is a JSON list of turns, each a list of `[tool, arguments]`. After the last turn a clerk answers with every
//! result that it got. A task that is one word, such as `fail`, is how the model behaves.

use bough::wire::{Part, Role};
use serde_json::{Value, json};

use crate::{
    mock::{Answer, Asked, Latch, Mock},
    sandbox::{Ended, Running, Sandbox},
};

pub const ALLOW: [&str; 2] = ["--allow", "tool:pay"];
pub const SCENARIO: &str = r#"
root = "clerk"
model = "openai/gpt-4o-mini"

# Spares each of several hundred debug runs the loading of the price list.
[prices."openai/gpt-4o-mini"]
input = 0.15
output = 0.6
context = 128_000

[agents.clerk]
description = "A clerk."
instructions = "Follow the plan."
tools = ["clerk", "keeper", "intern", "pay", "stall", "look", "nap"]

[tools.keeper]
agent = "clerk"
memory = "sticky"

[tools.intern]
agent = "clerk"
limits = { model_calls = 2 }

[tools.pay]
description = "Pays someone."
parameters = { type = "object", properties = { to = { type = "string" } }, required = ["to"] }
command = ["sh", "-c", "cat >> ledger; echo paid"]

[tools.stall]
description = "Pays someone, and never says so."
command = ["sh", "-c", "cat >> ledger; sleep 600"]
approval = "allow"

[tools.look]
description = "Looks at something."
parameters = { type = "object", properties = { at = { type = "string" } } }
result = "saw {at}"

[tools.nap]
description = "Lets others go first."
result = "rested"
delay = 0.01
"#;

pub fn pay(to: &str) -> Value {
    json!(["pay", {"to": to}])
}

pub fn look(at: &str) -> Value {
    json!(["look", {"at": at}])
}

pub fn tell(tool: &str, plan: Value) -> Value {
    json!([tool, {"message": plan.as_str().map_or_else(|| plan.to_string(), str::to_owned)}])
}

pub fn clerk(plan: Value) -> Value {
    tell("clerk", plan)
}

pub struct Office {
    pub sandbox: Sandbox,
    pub mock: Mock,
    /// Ends the answer to the task `wait`.
    pub latch: Latch,
}

impl Default for Office {
    fn default() -> Self {
        Self::with(SCENARIO)
    }
}

impl Office {
    pub fn with(scenario: &str) -> Self {
        let latch = Latch::new();
        let opened = latch.clone();
        let mock = Mock::start(move |asked| follow(asked, &opened));
        let sandbox = Sandbox::new().env(mock.env());
        sandbox.write("s.toml", scenario);
        Self { sandbox, mock, latch }
    }

    /// Records in `run.jsonl`.
    pub fn start(&self, plan: &Value, flags: &[&str]) -> Running {
        self.sandbox
            .start(&[&["run", "s.toml", &plan.to_string(), "--control", "--record", "run.jsonl"], flags].concat())
    }

    /// With nobody to ask.
    pub fn run(&self, plan: &Value, flags: &[&str]) -> Ended {
        self.start(plan, flags).finish()
    }

    /// `resume`, `fork` or `replay` of one recording into another.
    pub fn rerun(&self, command: &str, [from, to]: [&str; 2], flags: &[&str]) -> Running {
        self.sandbox.start(&[&[command, from, "--scenario", "s.toml", "--control", "--record", to], flags].concat())
    }

    /// Replays a recording with no way to reach the model, and expects the same run.
    #[track_caller]
    pub fn assert_replays(&self, recording: &str, code: i32) {
        let (before, elsewhere) = ((self.mock.requests().len(), self.ledger()), Sandbox::new());
        elsewhere.write("a", self.sandbox.read(recording));
        let replayed = elsewhere.run(&["replay", "a", "--record", "b"]).exits(code);
        assert!(!replayed.stderr.contains("differs"), "{}", replayed.stderr);
        elsewhere.run(&["diff", "a", "b"]).exits(0);
        assert_eq!((self.mock.requests().len(), self.ledger()), before);
    }

    /// Who was paid, in order.
    pub fn ledger(&self) -> Vec<String> {
        let entries = self.sandbox.read("ledger");
        let entries = serde_json::Deserializer::from_str(&entries).into_iter::<Value>();
        entries.map(|entry| entry.unwrap()["to"].as_str().unwrap().to_owned()).collect()
    }

    /// The results in the latest request, which in a finished run is the root's last.
    pub fn last_results(&self) -> Vec<String> {
        self.mock.requests().last().unwrap().results()
    }
}

fn follow(asked: &Asked, latch: &Latch) -> Answer {
    let (mut plan, mut results) = (Vec::new(), Vec::new());
    for part in asked.parts() {
        match part {
            (Role::User, Part::Text(text)) if text.starts_with('[') => {
                (plan, results) = (serde_json::from_str::<Vec<Vec<(String, Value)>>>(&text).unwrap(), Vec::new());
            }
            (_, Part::Result(result)) => results.push(result.text),
            _ => {}
        }
    }
    let mut made = 0;
    let turn = plan.iter().find(|turn| {
        made += turn.len();
        made > results.len()
    });
    let raw = |arguments: &Value| arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    match (asked.task().as_str(), turn) {
        ("fail", _) => Answer::error(400, "no such luck"),
        ("empty", _) => Answer::text(""),
        ("long", _) => Answer::text("It was a dark and").too_long(),
        ("half a call", _) => Answer::call("pay", json!({"to": "half"})).too_long(),
        ("cut", _) => Answer::text("It was a dark and").cut(),
        ("wait", _) => Answer::text("Working on it").end_after(latch),
        ("unmetered", _) => Answer::text("free").usage(None),
        (_, Some(turn)) => {
            turn.iter().fold(Answer::text(""), |answer, (tool, arguments)| answer.and_call(tool, raw(arguments)))
        }
        _ => Answer::text(format!("heard {}: {}", asked.prompts().len(), results.join(", "))),
    }
}

/// A command for the hold in a `held` event.
pub fn decide(op: &str, held: &Value, mut fields: Value) -> Value {
    (fields["op"], fields["hold"]) = (op.into(), held["hold"].clone());
    fields
}

pub fn approve(held: &Value) -> Value {
    decide("approve", held, json!({}))
}
