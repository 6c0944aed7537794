//! Answers from a recording.

use super::*;

const REPLAY: [&str; 4] = ["--replay", "run", "--allow", "tool:*"];
const FORK: [&str; 5] = ["--replay", "run", "--fork", "--allow", "tool:*"];
const CITIES: [&str; 2] = ["Tell me about the weather in Kannur.", "Tell me about the weather in Kochi."];

fn trip_model(asked: &Asked) -> Answer {
    match (asked.is("manager"), asked.results()) {
        (true, results) if results.is_empty() => {
            Answer::call("north", json!({"task": CITIES[0]})).and_call("south", json!({"task": CITIES[1]}))
        }
        (true, results) => Answer::text(results.join(" ")),
        (false, _) => Answer::text(format!("Take {}.", asked.number)),
    }
}

/// The manager's answer. Each child has its own instructions.
fn trip(program: &Attached, instructions: [&str; 2]) -> String {
    let mut manager = program.chat("You are the manager.", "Plan.");
    let said = manager.ask();
    let answers = [0, 1].map(|n| program.chat(instructions[n], CITIES[n]).ask().text);
    manager.give(&said, &[&answers[0], &answers[1]]).ask().text
}

#[test]
fn requests_are_matched_by_content_and_each_answer_is_used_once() {
    let mock = Mock::start(|asked| Answer::text(format!("Take {}.", asked.number)));
    let sandbox = sandbox(&mock);
    let ask = |program: &Attached, n: usize| {
        program.agent((PROTOCOLS[n % 4], n.is_multiple_of(3)), &format!("You are no. {n}."), "Hi.")
    };
    let program = attach(&sandbox, "run", &[]);
    (0..20).chain([0]).for_each(|n| drop(ask(&program, n).ask()));
    program.finish().exits(0);

    let program = attach(&sandbox, "again", &REPLAY);
    for n in (0..20).map(|n| n * 7 % 20) {
        assert_eq!(ask(&program, n).ask().text, format!("Take {n}."));
    }
    assert_eq!(ask(&program, 0).ask().text, "Take 20.");
    assert!(ask(&program, 0).send().whole().is_none_or(|(status, _)| status == 410));
    assert_has(&program.bough.wait().exits(1).stderr, "is not in the recording");
    assert_eq!(mock.requests().len(), 21);
}

#[test]
fn a_miss_shows_its_difference_and_a_fork_pays_only_for_that_branch() {
    let mock = Mock::start(trip_model);
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    assert_eq!(trip(&program, ["Name 3 hotels."; 2]), "Take 1. Take 2.");
    program.finish().exits(0);

    let program = attach(&sandbox, "missed", &REPLAY);
    program.chat("You are the manager.", "Plan.").ask();
    program.chat("Name 5 hotels.", CITIES[1]).send().whole();
    let stderr = program.bough.wait().exits(1).stderr;
    ["a request of south", "Name 3 hotels.", "Name 5 hotels."].into_iter().for_each(|part| assert_has(&stderr, part));

    let program = attach(&sandbox, "forked", &FORK);
    assert_eq!(trip(&program, ["Name 3 hotels.", "Name 5 hotels."]), "Take 1. Take 4.");
    assert_eq!(fields(&program.finish().exits(0), "response", "replayed"), json!([true, true, null, null]));

    let program = attach(&sandbox, "again", &["--replay", "forked", "--allow", "tool:*"]);
    assert_eq!(trip(&program, ["Name 3 hotels.", "Name 5 hotels."]), "Take 1. Take 4.");
    assert_eq!(mock.requests().len(), 6);
}

#[test]
fn a_clock_in_a_prompt_is_ignored_with_a_warning() {
    let mock = Mock::start(trip_model);
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    trip(&program, ["It is 2027-01-02T10:00:00.123."; 2]);
    program.finish();
    let program = attach(&sandbox, "again", &REPLAY);
    assert_eq!(trip(&program, ["It is 2027-01-03T11:30:59.9."; 2]), "Take 1. Take 2.");
    assert_has(&program.finish().exits(0).stderr, "in times or UUIDs");
}

#[test]
fn denials_and_edits_apply_again_and_approvals_do_not() {
    let mock =
        Mock::start(|asked| if asked.results().len() < 2 { Answer::call("book", BLUE_BAY) } else { booker(asked) });
    for dialect in dialects() {
        let (sandbox, before) = (sandbox(&mock), mock.requests().len());
        let mut program = attach(&sandbox, "run", &["--ask", "tool:book"]);
        let mut agent = program.agent(dialect, "", "Book.");
        let pending = agent.send();
        program.decide(json!({"op": "deny"}));
        program.decide(json!({"op": "approve", "arguments": {"hotel": "Palm Court"}}));
        let said = agent.take(pending);
        let answer = agent.give(&said, &["Booked."]).ask();
        program.finish().exits(0);

        let mut program = attach(&sandbox, "again", &["--replay", "run"]);
        let mut agent = program.agent(dialect, "", "Book.");
        let pending = agent.send();
        assert_eq!(program.decide(json!({"op": "approve"}))["arguments"]["hotel"], "Palm Court");
        assert_eq!(agent.take(pending), said);
        assert_eq!((agent.give(&said, &["Booked."]).ask(), mock.requests().len() - before), (answer, 3));
    }
}

#[test]
fn a_replay_needs_no_key_and_contacts_nobody() {
    let mock = Mock::start(|asked| if asked.number == 0 { Answer::error(500, "Busy.") } else { Answer::text("Hi.") });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    program.chat("", "Hi.").send().whole();
    program.chat("", "Hi.").ask();
    program.finish();
    let sandbox = sandbox.env([("OPENAI_API_KEY", "")]);
    let program = attach(&sandbox, "again", &REPLAY);
    assert_eq!((&*program.env["OPENAI_API_KEY"], &*program.chat("", "Hi.").ask().text), ("replay", "Hi."));
    let (status, body) =
        post(&format!("{}/embeddings", program.env["OPENAI_BASE_URL"]), &[], Vec::new()).whole().unwrap();
    assert!(status == 400 && body.contains("contacts nobody"), "{body}");
}

#[test]
fn a_replayed_response_id_is_not_sent_upstream() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    for (record, flags, result) in [("run", &[][..], "Booked."), ("forked", &FORK, "Full.")] {
        let program = attach(&sandbox, record, flags);
        let mut agent = program.agent((Protocol::Responses, true), "", "Book.");
        let said = agent.ask();
        agent.request.messages.clear();
        agent.request.set("previous_response_id", Some("resp_0"));
        assert_eq!(agent.give(&said, &[result]).ask().text, format!("Result: {result}"));
        program.finish().exits(0);
    }
    let chained: Vec<_> =
        mock.requests().iter().map(|asked| asked.request.setting("previous_response_id").is_some()).collect();
    assert_eq!(chained, [false, true, false]);
}

#[test]
fn results_may_come_in_any_order_but_not_for_other_calls() {
    let mock = Mock::start(trip_model);
    let sandbox = sandbox(&mock);
    let runs = [
        ("run", &[][..], ["Sun.", "Flood."]),
        ("turned", &FORK, ["Flood.", "Sun."]),
        ("swapped", &FORK, ["Flood.", "Sun."]),
    ];
    let requests = runs.map(|(record, flags, results)| {
        let program = attach(&sandbox, record, flags);
        let mut manager = program.chat("You are the manager.", "Plan.");
        let mut said = manager.ask();
        if record == "turned" {
            said.calls.reverse();
        }
        manager.give(&said, &results).ask();
        program.finish().exits(0);
        mock.requests().len()
    });
    assert_eq!(requests, [2, 2, 3]);
}

#[test]
fn another_uuid_from_the_user_is_another_request() {
    let mock = Mock::start(|asked| Answer::text(asked.task()));
    let sandbox = sandbox(&mock);
    for (record, flags, order) in [("run", &[][..], "aaaaaaaa"), ("forked", &FORK, "bbbbbbbb")] {
        let (program, task) = (attach(&sandbox, record, flags), format!("Refund {order}-1111-1111-1111-111111111111."));
        assert_eq!(program.chat("", &task).ask().text, task);
        program.finish().exits(0);
    }
}

#[test]
fn a_program_that_leaves_requests_out_differs() {
    let mock = Mock::start(|_| Answer::text("Hi."));
    let sandbox = sandbox(&mock);
    for (record, flags, count, code) in [("run", &[][..], 2, 0), ("one", &REPLAY, 1, 1), ("none", &REPLAY, 0, 1)] {
        let program = attach(&sandbox, record, flags);
        (0..count).for_each(|n| drop(program.chat("", &format!("No. {n}.")).ask()));
        assert_eq!(program.finish().exits(code).stderr.contains("did not make"), code == 1);
    }
}

#[test]
fn a_placeholder_key_is_not_masked_and_a_masked_call_is_not_replayed() {
    let mock = Mock::start(|asked| Answer::call("book", json!({"hotel": asked.task()})));
    let sandbox = sandbox(&mock).env([("OPENAI_API_KEY", "lm-studio")]);
    let program = attach(&sandbox, "run", &[]);
    let said = ["lm-studio", KEY].map(|task| program.chat("", task).ask());
    program.finish().exits(0);
    let program = attach(&sandbox, "again", &REPLAY);
    assert_eq!(program.chat("", "lm-studio").ask(), said[0]);
    program.chat("", KEY).send().whole();
    assert_has(&program.bough.wait().exits(1).stderr, "was masked");
}

#[test]
fn further_choices_come_back_or_the_replay_stops() {
    let two = r#"{"choices":[{"message":{"content":"A"},"finish_reason":"stop"},{"index":1,"message":{"content":"B"}}],"citations":["u"]}"#;
    let mock = Mock::start(move |asked| if asked.number == 0 { Answer::raw(200, two) } else { Answer::text("A") });
    let sandbox = sandbox(&mock);
    let ask = |program: &Attached, stream: bool| {
        let body = json!({"model": "m", "n": 2, "stream": stream, "messages": [{"role": "user", "content": "Hi."}]});
        post(&program.chat("", "").url, &[], body.to_string().into()).whole()
    };
    let program = attach(&sandbox, "run", &[]);
    let live = [false, true].map(|stream| ask(&program, stream));
    program.finish().exits(0);
    let program = attach(&sandbox, "again", &REPLAY);
    assert_eq!(ask(&program, false), live[0]);
    ask(&program, true);
    assert_has(&program.bough.wait().exits(1).stderr, "further choices");
}

#[test]
fn errors_come_back_whole_and_as_often_as_they_came() {
    let error = r#"{"error":{"message":"Too long.","code":"context_length_exceeded"}}"#;
    let mock = Mock::start(move |asked| Answer::raw(if asked.is("busy") { 500 } else { 400 }, error));
    let sandbox = sandbox(&mock);
    for (record, flags) in [("run", &[][..]), ("again", &REPLAY)] {
        let program = attach(&sandbox, record, flags);
        for (instructions, status) in [("long", 400), ("long", 400), ("busy", 500), ("busy", 500)] {
            let got = program.agent((Protocol::Chat, true), instructions, "Hi.").send().whole();
            assert_eq!(got, Some((status, error.into())));
        }
        assert_eq!(fields(&program.finish().exits(0), "end", "run"), json!([1, 2, 3]));
    }
}
