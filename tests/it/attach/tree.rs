//! The tree, from traffic alone.

use super::*;

const QUESTION: &str = "What is the weather in Kannur?";

/// A manager that asks the same question twice at once, and others that answer with the number of their request.
fn twins(asked: &Asked) -> Answer {
    let question = json!({"question": QUESTION});
    match asked.is("manager") && asked.results().is_empty() {
        true => Answer::call("researcher", &question).and_call("researcher", &question),
        false => Answer::text(format!("This is answer {}.", asked.number)),
    }
}

/// The parent, the provider's call id and the guess of each edge, by child.
fn edges(sandbox: &Sandbox) -> Value {
    let mut edges = sandbox.summary("run")["edges"].as_array().unwrap().clone();
    edges.sort_by_key(|edge| edge["child"].to_string());
    edges.iter().map(|edge| json!([edge["parent"], edge["tool_call"], edge["guess"]])).collect()
}

#[test]
fn twins_are_guessed_at_once_and_corrected_by_their_results() {
    let mock = Mock::start(twins);
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut manager = program.chat("You are the manager.", "Plan.");
    let said = manager.ask();
    let answers = [0; 2].map(|_| program.chat("You research.", &format!("Task: {QUESTION}")).ask().text);
    assert_eq!(edges(&sandbox), json!([["1", "call_0_0", true], ["1", "call_0_1", true]]));
    manager.give(&said, &[&answers[1], &answers[0]]).ask();
    assert_eq!(fields(&program.finish(), "start", "agent"), json!(["main", "researcher", "researcher"]));
    assert_eq!(edges(&sandbox), json!([["1", "call_0_1", false], ["1", "call_0_0", false]]));
    let summary = sandbox.summary("run");
    assert_eq!((&summary["tokens"]["input"], summary["cost"].as_f64().unwrap() > 0.0), (&json!(400), true));
}

#[test]
fn headers_give_names_and_parents_that_the_text_does_not() {
    let mock =
        Mock::start(|asked| if asked.is("manager") { Answer::call("consult", "{}") } else { Answer::text("Hi.") });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    for id in ["a", "b"] {
        program.chat("You are the manager.", "Plan.").header("x-claude-code-agent-id", id).ask();
    }
    let child = program.chat("You advise.", "Advise.").header("x-claude-code-parent-agent-id", "a");
    child.header("baggage", "x=1, gen_ai.agent.name=sage").ask();
    assert_eq!(fields(&program.finish(), "start", "agent"), json!(["main", "main", "sage"]));
    assert_eq!(edges(&sandbox), json!([["1", "call_0_0", false]]));
}

#[test]
fn a_hand_off_starts_a_run_that_takes_the_follow_ups() {
    let mock =
        Mock::start(
            |asked| if asked.number == 0 { Answer::call("transfer_to_booker", "{}") } else { Answer::text("Hi.") },
        );
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut agent = program.chat("You are the manager.", "Plan.");
    let said = agent.ask();
    agent.request.set_instructions("You are the booker.");
    agent.give(&said, &["Transferred."]).ask();
    agent.tell("Thanks.").ask();
    let ended = program.finish();
    assert_eq!(fields(&ended, "start", "link"), json!([null, {"parent": 1, "call": 1, "handoff": true}]));
    assert_eq!(
        (fields(&ended, "start", "agent"), fields(&ended, "message", "run")),
        (json!(["main", "booker"]), json!([2]))
    );
    assert_eq!(fields(&ended, "end", "status"), json!(["handed_off", "done", "done"]));
}

#[test]
fn a_hand_off_may_retell_the_conversation() {
    let transfer = Answer::call("transfer_to_agent", json!({"agent_name": "booker"}));
    let mock = Mock::start(move |asked| if asked.number == 0 { transfer.clone() } else { Answer::text("Hi.") });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    program.chat("You are the manager.", "Plan.").ask();
    let retold = "For context: [manager] called tool `transfer_to_agent` with parameters: {'agent_name': 'booker'}";
    program.chat("You are the booker.", "Plan.").tell(retold).ask();
    let start = program.finish().events("start").remove(1);
    assert_eq!(
        (&start["agent"], &start["link"]["handoff"], &start["text"]),
        (&json!("booker"), &json!(true), &json!("Plan."))
    );
}

#[test]
fn a_swarm_hands_off_and_back_with_a_message() {
    let mock = Mock::start(|asked| match asked.number {
        0 => Answer::call("transfer_to_booker", json!({})),
        1 => Answer::call("transfer_to_planner", json!({})),
        _ => Answer::text("Hi."),
    });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let told = |name: &str| format!("Transferred to {name}, adopting the role of {name} immediately.");
    let mut planner = program.chat("You plan.", "Plan.");
    let said = planner.ask();
    program.chat("You book.", "Plan.").tell(&told("booker")).ask();
    planner.give(&said, &[&told("booker")]).tell(&told("planner")).ask();
    let ended = program.finish();
    assert_eq!(fields(&ended, "start", "agent"), json!(["main", "booker", "planner"]));
    assert_eq!(fields(&ended, "end", "status"), json!(["handed_off", "handed_off", "done"]));
    assert_eq!(sandbox.summary("run")["findings"], json!([]));
}

#[test]
fn a_run_survives_a_trimmed_history_and_reused_ids() {
    let mock = Mock::start(|asked| {
        Answer::call("book", json!({"hotel": format!("No. {}", asked.number)})).ids(Some("call_0"))
    });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut agents = ["Kannur", "Kochi"].map(|city| program.chat("", city));
    for _ in 0..3 {
        for agent in &mut agents {
            let said = agent.ask();
            let count = agent.give(&said, &["Full."]).request.messages.len();
            agent.request.messages.drain(1..count - 2);
        }
    }
    assert_eq!(fields(&program.finish(), "request", "run"), json!([1, 2, 1, 2, 1, 2]));
    assert_eq!(sandbox.summary("run")["roots"], 2);
}

#[test]
fn a_program_may_end_with_its_childs_answer() {
    let delegation = Answer::call("researcher", json!({"question": QUESTION}));
    let mock = Mock::start(move |asked| if asked.number == 0 { delegation.clone() } else { Answer::text("Sun.") });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    program.chat("You are the manager.", "Plan.").ask();
    program.chat("You research.", QUESTION).ask();
    assert_eq!(fields(&program.finish(), "result", "status"), json!(["unknown"]));
    assert_eq!(sandbox.summary("run")["findings"], json!([]));
}

#[test]
fn a_child_that_failed_is_not_shown_as_done() {
    let mock = Mock::start(|asked| if asked.is("manager") { twins(asked) } else { Answer::error(500, "Down.") });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut manager = program.chat("You are the manager.", "Plan.");
    let said = manager.ask();
    program.chat("You research.", QUESTION).send().whole();
    manager.give(&said, &["Sorry.", "Sorry."]).ask();
    assert_eq!(fields(&program.finish(), "end", "status"), json!(["failed", "done"]));
}

#[test]
fn a_second_user_with_the_same_question_is_a_second_root() {
    let mock = Mock::start(|_| Answer::call("researcher", json!({"question": QUESTION})));
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    (0..2).for_each(|_| drop(program.chat("You are the manager.", QUESTION).ask()));
    assert_eq!(edges(&sandbox), json!([]));
    program.chat("You are the manager.", &format!("Hello. {QUESTION}")).ask();
    assert_eq!(edges(&sandbox)[0][2], true);
}

#[test]
fn calls_that_never_return_are_set_aside_and_a_waiting_delegation_is_not() {
    let mock = Mock::start(|asked| match asked.is("manager") {
        true => Answer::call("delegate_task_to_member", json!({"member_id": "guide", "task": QUESTION})),
        false => Answer::call("person", json!({"bio": format!("The person of request {}.", asked.number)})),
    });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut first = program.chat("Extract.", "First.");
    let said = first.ask();
    program.chat("You are the manager.", "Plan.").ask();
    (0..520).for_each(|n| drop(program.chat("Extract.", &format!("Page {n}.")).ask()));
    program.chat("Extract.", "The person of request 0.").ask();
    program.chat("You guide.", QUESTION).ask();
    // The first edge is the manager's, from timing alone.
    assert_eq!(edges(&sandbox), json!([["1", "call_0_0", true], ["2", "call_1_0", false]]));
    first.give(&said, &["Late."]).ask();
    let ended = program.finish();
    assert_eq!(ended.events("start").pop().unwrap()["agent"], "guide");
    assert_eq!(ended.events("result")[0]["text"], "Late.");
}
