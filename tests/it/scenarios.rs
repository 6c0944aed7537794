//! The shipped scenarios, and each style of delegation that they show.

use std::fs;

use serde_json::{Value, json};

use crate::{
    mock::{Answer, Mock},
    sandbox::{Ended, Running, Sandbox, assert_has, shipped},
};

/// A sandbox with a copy of the shipped scenarios, less their delays.
fn sandbox() -> Sandbox {
    fn copy(sandbox: &Sandbox, path: &str) {
        let Ok(entries) = fs::read_dir(shipped(&format!("scenarios/{path}"))) else {
            let text = fs::read_to_string(shipped(&format!("scenarios/{path}"))).unwrap_or_default();
            sandbox.write(path, text.replace("\ndelay = ", "\n# "));
            return;
        };
        entries.for_each(|entry| copy(sandbox, &format!("{path}/{}", entry.unwrap().file_name().display())));
    }
    let sandbox = Sandbox::new();
    copy(&sandbox, ".");
    sandbox
}

fn edited(file: &str, changes: &[(&str, &str)]) -> Sandbox {
    let sandbox = sandbox();
    for (old, new) in changes {
        assert_has(&sandbox.read(file), old);
        sandbox.write(file, sandbox.read(file).replacen(old, new, 1));
    }
    sandbox
}

fn start(sandbox: &Sandbox, file: &str) -> Running {
    sandbox.start(&["run", file, "--control", "--record", "r.jsonl"])
}

/// Decides the next hold, and returns it.
fn decide(bough: &mut Running, mut command: Value) -> Value {
    let held = bough.next("held");
    command["hold"] = held["hold"].clone();
    bough.send(command);
    held
}

/// Runs a scenario with one decision for each hold. Returns the holds too.
fn run(sandbox: &Sandbox, file: &str, decisions: impl IntoIterator<Item = Value>) -> (Ended, Vec<Value>) {
    let mut bough = start(sandbox, file);
    let holds = decisions.into_iter().map(|command| decide(&mut bough, command)).collect();
    (bough.finish().exits(0), holds)
}

/// The root's answer, from a run that must have no findings and must replay.
#[track_caller]
fn healthy_answer(sandbox: &Sandbox) -> String {
    let summary = sandbox.summary("r.jsonl");
    assert_eq!([&summary["status"], &summary["errors"], &summary["findings"]], [&json!("done"), &json!(0), &json!([])]);
    let answer = summary["answer"].as_str().unwrap();
    assert_eq!(sandbox.run(&["replay", "r.jsonl"]).exits(0).stdout.trim_end(), answer);
    answer.into()
}

fn field(events: &[Value], name: &str) -> Vec<String> {
    events.iter().map(|event| event[name].as_str().unwrap_or_default().to_owned()).collect()
}

fn approve() -> Value {
    json!({"op": "approve"})
}

#[test]
fn the_demo_is_three_levels_deep_and_books_when_approved() {
    let sandbox = Sandbox::new();
    let mut bough = sandbox.start(&["demo", "--control", "--record", "r.jsonl"]);
    assert_eq!(decide(&mut bough, approve())["arguments"]["hotel_name"], "Blue Bay Resort");
    bough.finish().exits(0);
    assert_has(&healthy_answer(&sandbox), "| **Blue Bay Resort** | 2027-03-06 to 2027-03-08 | `KX-4471` |");
    let summary = sandbox.summary("r.jsonl");
    assert_eq!([&summary["agent_runs"], &summary["depth"]], [6, 2]);
}

#[test]
fn the_demo_follows_the_operators_decision() {
    let edit = json!({"op": "approve", "arguments": {"hotel_name": "Sea Inn", "dates": "May", "confirm": true}});
    let cases = [
        (vec![edit], "| **Sea Inn** | May |"),
        (vec![json!({"op": "deny", "reason": "Too dear."})], "so nothing is booked. Too dear."),
        (vec![json!({"op": "deny", "reason": "use Palm Court instead"}), approve()], "| **Palm Court** |"),
    ];
    for (decisions, expected) in cases {
        let sandbox = sandbox();
        run(&sandbox, "demo.toml", decisions);
        assert_has(&healthy_answer(&sandbox), expected);
    }
}

#[test]
fn follow_ups_go_to_the_root_or_to_whoever_took_over() {
    let cases = [
        ("demo.toml", approve(), "## Your weekend", "Stay at **Palm Court**"),
        ("adk.toml", json!({"op": "answer", "result": "Aisle."}), "I am your concierge", "Still your concierge"),
    ];
    for (file, decision, first, second) in cases {
        let sandbox = sandbox();
        let mut bough = sandbox.start(&["run", file, "--control", "--stay", "--record", "r.jsonl"]);
        let await_answer = |bough: &mut Running, part| while !field(&[bough.next("end")], "text")[0].contains(part) {};
        decide(&mut bough, decision);
        await_answer(&mut bough, first);
        bough.send(json!({"op": "message", "text": "What about Goa?"}));
        await_answer(&mut bough, second);
        bough.finish().exits(0);
        assert_has(&healthy_answer(&sandbox), second);
    }
}

#[test]
fn missing_dates_books_the_wrong_night_until_the_delegation_is_fixed() {
    let file = "missing-dates.toml";
    let test = ["run", file, "--allow", "tool:book_hotel", "--expect", "tool:book_hotel args:2027-03-06"];
    assert_has(&sandbox().run(&test).exits(1).stdout, "all set. Booked Blue Bay Resort for tonight.");
    edited(file, &[("book it.\"", "book it. Tell the booker the dates.\"")]).run(&test).exits(0);

    let sandbox = sandbox();
    let mut bough = sandbox.start(&[&test[..], &["--control", "--ask", "tool:booker"]].concat());
    let message = "Book Blue Bay Resort in Kannur. The dates are 2027-03-06 to 2027-03-08.";
    decide(&mut bough, json!({"op": "approve", "arguments": {"message": message}}));
    assert_has(&bough.finish().exits(0).result("book_hotel", "done"), "for 2027-03-06 to 2027-03-08.");
}

#[test]
fn hastekit_threads_remember_and_a_childs_approval_surfaces() {
    let sandbox = sandbox();
    let (run, holds) = run(&sandbox, "hastekit.toml", [approve()]);
    assert_eq!([&holds[0]["agent"], &holds[0]["tool"]], ["billing", "refund"]);
    let orders = run.results("track_order");
    let thread = orders[0].1.split_once("\n\nThread ID: ").unwrap().1;
    assert_eq!(orders[1].1, format!("The replacement for order 1042 arrives on **Thursday**.\n\nThread ID: {thread}"));
    let notes = run.results("take_note");
    assert_eq!(notes[0].1, "Noted. That opens the case.");
    assert_has(&notes[1].1, "under the first note: The replacement");
    let specialists: Vec<_> = run.events("start").into_iter().filter(|run| run["display"] == "Specialist").collect();
    let mut names = field(&specialists, "agent");
    names.sort();
    assert_eq!(names, ["billing", "orders", "orders"]);
    assert_has(&healthy_answer(&sandbox), "**$4.95** is on its way back");
}

#[test]
fn hastekit_refuses_a_thread_that_was_never_issued() {
    let sandbox = edited("hastekit.toml", &[("\"{thread_id}\"", "\"made_up\"")]);
    let (run, _) = run(&sandbox, "hastekit.toml", [approve()]);
    assert_has(&run.results("track_order")[1].1, "Error: track_order has no thread `made_up`");
    assert_eq!(field(&run.events("start"), "agent").iter().filter(|name| *name == "orders").count(), 1);
}

#[test]
fn hastekit_refuses_to_enter_a_sticky_thread_from_inside() {
    let again = r#"calls = [{ tool = "take_note", arguments = { message = "Again." } }]"#;
    let changes = [
        ("case notes.\"\n", "case notes.\"\ntools = [\"take_note\"]\n"),
        ("say = \"Noted. That opens the case.\"", again),
    ];
    let (run, _) = run(&edited("hastekit.toml", &changes), "hastekit.toml", [approve()]);
    let failed: Vec<_> = run.results("take_note").into_iter().filter(|(status, _)| status == "failed").collect();
    assert_eq!(failed.len(), 1);
    assert_has(&failed[0].1, "cannot be entered here");
}

#[test]
fn microsoft_answers_in_french_from_the_weather_agents_tool() {
    let sandbox = sandbox();
    let (run, _) = run(&sandbox, "microsoft.toml", []);
    assert_has(&run.result("get_weather", "done"), "Amsterdam is cloudy");
    assert_has(&healthy_answer(&sandbox), "À **Amsterdam**, le temps est nuageux");
}

#[test]
fn microsoft_lends_the_agents_name_and_needs_its_description() {
    let (model, description) = (Mock::start(|_| Answer::text("Bonjour.")), "Answers questions about the weather.");
    let entry = ("[tools.WeatherAgent]\nagent = \"WeatherAgent\"\nargument = \"query\"", "");
    for changes in [vec![], vec![entry]] {
        let sandbox = edited("microsoft.toml", &changes).env(model.env());
        sandbox.run(&["run", "microsoft.toml", "--model", "openai/m"]).exits(0);
        let tools = model.requests().pop().unwrap().request.tool_specs();
        assert_eq!([&*tools[0].name, &tools[0].description], ["WeatherAgent", description]);
        let sandbox = edited("microsoft.toml", &[changes, vec![(description, " ")]].concat());
        assert_has(&sandbox.run(&["check", "microsoft.toml"]).exits(2).stderr, "has no description");
    }
}

const INFERENCE: &str = "inference-sh/scenario.toml";

#[test]
fn inference_sh_resolves_references_and_keeps_them_in_the_recording() {
    let sandbox = sandbox();
    let (run, _) = run(&sandbox, INFERENCE, [approve()]);
    let shown = ["Editor", "Research Assistant", "Staff Writer", "Reviewer", "Domain Expert"];
    assert_eq!(field(&run.events("start"), "display"), shown);
    assert_eq!(serde_json::from_str::<Value>(&run.result("reviewer", "done")).unwrap()["score"], 8);
    assert_has(&sandbox.read("r.jsonl"), "acme/writer@2.toml");
    fs::remove_dir_all(sandbox.path("inference-sh")).unwrap();
    let answer = healthy_answer(&sandbox);
    assert!(answer.starts_with("## Power by timetable") && answer.contains("Checked by an expert"), "{answer}");
}

#[test]
fn inference_sh_takes_the_latest_version_and_starts_no_denied_expert() {
    let sandbox = edited(INFERENCE, &[("\"acme/writer@2\"", "\"acme/writer@latest\"")]);
    let (run, holds) = run(&sandbox, INFERENCE, [json!({"op": "deny"})]);
    assert_eq!([&holds[0]["tool"], &holds[0]["callee"], &holds[0]["model"]], ["ask_expert", "expert", "script"]);
    assert_eq!(field(&run.events("start"), "agent"), ["editor", "researcher", "writer", "reviewer"]);
    let answer = healthy_answer(&sandbox);
    assert!(answer.starts_with("## The moon pays the bill") && answer.contains("not been checked"), "{answer}");
}

#[test]
fn inference_sh_sends_a_violation_back_to_the_child() {
    let first = "[[script]]\ncalls = [{ tool = 'finish', arguments = { score = 11, doubt = '' } }]\n\
                 [[script]]\nwhen = { after = 'finish', outcome = 'failed' }";
    let (run, _) = run(&edited("inference-sh/acme/reviewer.toml", &[("[[script]]", first)]), INFERENCE, [approve()]);
    assert_has(&run.results("finish")[0].1, "`score`: 11 is greater than the maximum of 10");
    assert_has(&run.result("reviewer", "done"), r#""score":8"#);
}

#[test]
fn adk_asks_the_operator_and_hands_off() {
    let sandbox = sandbox();
    let (run, holds) = run(&sandbox, "adk.toml", [json!({"op": "answer", "result": "The window, please."})]);
    assert_eq!([&holds[0]["stage"], &holds[0]["agent"]], ["question", "seat_picker"]);
    assert_has(holds[0]["text"].as_str().unwrap(), "window or an aisle");
    assert_has(&run.result("search_flights", "done"), "XY351");
    let expected = "I am your concierge from here on. So far:\n\n- Flight XY351 leaves on Friday at 09:40.\n\
                    - Meal: mushroom risotto.\n- Seat: 14A, by the window.";
    assert_eq!(healthy_answer(&sandbox), expected);
    let edges = sandbox.summary("r.jsonl")["edges"].as_array().unwrap().clone();
    assert_eq!(edges.iter().map(|edge| &edge["handoff"]).collect::<Vec<_>>(), [false, false, false, true]);
}

#[test]
fn a_scripted_child_answers_its_task_and_not_its_callers_results() {
    let scenario = r#"root = "a"
model = "script"
prompt = "Go."
[agents.a]
tools = ["look", "sum"]
script = [{ calls = [{ tool = "look" }] }, { when = { after = "look" }, calls = [{ tool = "sum", arguments = { message = "Sum up." } }] }]
[agents.b]
description = "d"
script = [{ say = "{message} {look}" }]
[tools.sum]
agent = "b"
memory = "parent"
[tools.look]
description = "d"
result = "Rain."
"#;
    let ended = Sandbox::new().write("s.toml", scenario).run(&["run", "s.toml", "--allow", "tool:*"]).exits(0);
    assert_eq!(ended.stdout, "Sum up. Rain.\n");
}

#[test]
fn adk_children_see_their_callers_conversation_only_with_parent_memory() {
    let model = Mock::start(|asked| match (asked.is("Look the flight up"), asked.results().len()) {
        (true, 0) => Answer::call("flight_finder", json!({"message": "Find it."})),
        (true, 1) => Answer::call("order_meal", json!({"message": "Choose."})),
        (false, 0) if asked.is("timetable") => Answer::call("search_flights", json!({"to": "LIS", "day": "Friday"})),
        _ => Answer::text("Done."),
    });
    sandbox().env(model.env()).run(&["run", "adk.toml", "Lisbon.", "--model", "openai/m"]).exits(0);
    assert_eq!(model.requests_of("timetable")[0].prompts(), ["Find it."]);
    let caterer = &model.requests_of("Choose a meal")[0];
    assert_eq!(caterer.prompts(), ["Lisbon.", "Choose."]);
    assert_eq!(caterer.calls().iter().map(|(call, _)| &call.name).collect::<Vec<_>>(), ["flight_finder"]);
    assert_eq!(model.requests().pop().unwrap().results(), ["Done.", "Done."]);
}

#[test]
fn adk_lets_the_new_agent_answer_its_callers_call() {
    let desk = "[agents.desk]\ntools = ['coordinator']\n\
                script = [{ calls = [{ tool = 'coordinator', arguments.message = '{task}' }] }]\n\
                [agents.coordinator]\ndescription = 'Arranges a flight.'";
    let sandbox = edited("adk.toml", &[("root = \"coordinator\"", "root = 'desk'"), ("[agents.coordinator]", desk)]);
    let (run, _) = run(&sandbox, "adk.toml", [json!({"op": "answer", "result": "Aisle."})]);
    assert_has(&run.result("coordinator", "done"), "I am your concierge");
    assert_has(&healthy_answer(&sandbox), "14C");
}

const PYDANTIC: &str = "pydantic-ai/scenario.toml";

#[test]
fn pydantic_ai_splits_its_capabilities_across_servers() {
    let sandbox = sandbox();
    let (run, holds) = run(&sandbox, PYDANTIC, [approve()]);
    assert_eq!(holds[0]["arguments"], json!({"payee": "Northwind Paper", "amount": "240.00 EUR"}));
    assert_eq!(run.result("pay_invoice", "done"), "The transfer is on its way.");
    assert_eq!(healthy_answer(&sandbox), "Paid **240.00 EUR** to Northwind Paper.");
}

#[test]
fn pydantic_ai_keeps_its_servers_apart() {
    let sandbox = edited(PYDANTIC, &[(r#"["mail.*"]"#, r#"["mail.*", "bank.pay_invoice"]"#)]);
    for command in ["check", "run"] {
        let stderr = sandbox.run(&[command, PYDANTIC]).exits(2).stderr;
        assert_has(&stderr, "the agent `reader` holds both `mail` and `bank`, which must be kept apart");
    }
}

#[test]
fn the_examples_in_the_manual_add_up_to_a_scenario_that_runs() {
    let manual = fs::read_to_string(shipped("docs/scenarios.md")).unwrap();
    let blocks: Vec<_> = manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let model = Mock::start(|asked| match asked.tools().first().filter(|_| asked.results().is_empty()) {
        Some(tool) if tool == "forecaster" => Answer::call(tool, json!({"message": "Kochi?"})),
        Some(tool) => Answer::call(tool, json!({"city": "Kochi"})),
        None => Answer::text(asked.results().concat()),
    });
    let sandbox = Sandbox::new().env(model.env());
    sandbox.write("first.toml", blocks[0]).write("all.toml", blocks.concat());
    assert_eq!(sandbox.run(&["run", "first.toml"]).exits(0).stdout, "Kochi: 27 °C with heavy showers.\n");
    assert_has(&sandbox.run(&["check", "all.toml"]).exits(0).stdout, "book_hotel");

    sandbox.write("booker.toml", blocks.concat().replace(r#"root = "manager""#, r#"root = "booker""#));
    for (rule, answer) in [("--allow", "Done. CONFIRMED: Sea Inn."), ("--deny", "Sea Inn was refused.")] {
        let stdout = sandbox.run(&["run", "booker.toml", "Book Sea Inn", rule, "tool:book_hotel"]).exits(0).stdout;
        assert!(stdout.starts_with(answer), "{stdout}");
    }
}
