//! Holds and decisions.

use rustix::process::Signal;

use super::*;

const DENIED: &str = "Denied by the operator.";
const ASK: [&str; 2] = ["--ask", "tool:book"];

/// The arguments and the result of each call that the model was last shown.
fn last_seen(mock: &Mock) -> Vec<(String, String)> {
    mock.requests().pop().unwrap().calls().into_iter().map(|(call, result)| (call.arguments, result.text)).collect()
}

#[test]
fn the_program_never_sees_a_denied_call_and_the_model_never_forgets_it() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &["--deny", "tool:book"]);
    for dialect in dialects() {
        let mut agent = program.agent(dialect, "", &format!("Book, {dialect:?}."));
        let said = agent.ask();
        assert!(said.calls.is_empty() && said.text.ends_with(&format!("Result: {DENIED}")), "{said:?}");
        agent.tell("Why?").ask();
        assert_eq!(last_seen(&mock), [(BLUE_BAY.into(), DENIED.into())], "{dialect:?}");
        let body = String::from_utf8(mock.requests().pop().unwrap().body.into()).unwrap();
        assert_eq!(body.matches("One moment.").count(), 1, "{body}");
    }
    assert_eq!(program.finish().exits(0).events("start").len(), 8);
}

#[test]
fn each_of_four_calls_gets_its_own_decision_whatever_their_ids() {
    for ids in [None, Some(Some("call_0")), Some(None)] {
        let mock = Mock::start(move |asked| {
            let four = (1..4).fold(Answer::call("book", BLUE_BAY), |answer, _| answer.and_call("book", BLUE_BAY));
            if asked.results().is_empty() { ids.map_or(four.clone(), |id| four.ids(id)) } else { Answer::text("Done.") }
        });
        let sandbox = sandbox(&mock);
        let mut program = attach(&sandbox, "run", &ASK);
        for dialect in dialects().filter(|(protocol, _)| ids != Some(None) || *protocol == Protocol::Gemini) {
            let mut agent = program.agent(dialect, "", "Book.");
            let pending = agent.send();
            program.decide(json!({"op": "deny", "reason": "Too dear."}));
            program.decide(json!({"op": "approve", "arguments": {"hotel": "Palm Court"}}));
            program.decide(json!({"op": "answer", "result": "By hand."}));
            program.decide(json!({"op": "approve"}));
            let said = agent.take(pending);
            assert_eq!(arguments(&said), [PALM_COURT, BLUE_BAY], "{dialect:?}");
            agent.give(&said, &["First.", "Second."]).ask();
            let (calls, results): (Vec<_>, Vec<_>) = last_seen(&mock).into_iter().unzip();
            assert_eq!(calls, [BLUE_BAY; 4]);
            assert_eq!(
                [&results[0], &results[2], &results[3]],
                [&format!("{DENIED} Too dear."), "By hand.", "Second."]
            );
            assert!(results[1].contains("Palm Court") && results[1].contains("First."), "{results:?}");
        }
    }
}

#[test]
fn signatures_go_back_with_a_turn_that_the_program_got_in_part() {
    let turns = [
        (
            Protocol::Anthropic,
            r#"{"role":"assistant","content":[{"type":"thinking","thinking":"Hm.","signature":"sig"},{"type":"tool_use","id":"a","name":"book","input":{}},{"type":"tool_use","id":"b","name":"look","input":{}}]}"#,
        ),
        (
            Protocol::Gemini,
            r#"{"role":"model","parts":[{"functionCall":{"name":"book"},"thoughtSignature":"+/+/ab8="},{"functionCall":{"name":"look"}}]}"#,
        ),
    ];
    for (protocol, turn) in turns {
        let mock = Mock::start(move |asked| match asked.number {
            0 => Answer::native(vec![Json::parse(turn).unwrap()]),
            _ => Answer::text("Done."),
        });
        let sandbox = sandbox(&mock);
        let program = attach(&sandbox, "run", &["--deny", "tool:book"]);
        let mut agent = program.agent((protocol, true), "", "Book.");
        let said = agent.ask();
        agent.give(&said, &["Seen."]).ask();
        assert_eq!(mock.requests()[1].request.messages[1].as_str(), turn);
    }
}

#[test]
fn a_denial_stays_out_of_an_identical_twin() {
    let mock = Mock::start(|asked| match asked.results().len() {
        0 => Answer::call("book", BLUE_BAY).and_call("look", "{}").ids(None),
        _ => Answer::text("Done."),
    });
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &ASK);
    let mut twins = [0; 2].map(|_| program.agent((Protocol::Gemini, false), "", "Book."));
    let first = twins[0].send();
    let held = program.bough.next("held");
    let second = twins[1].send();
    program.decide(json!({"op": "approve"}));
    program.bough.send(json!({"op": "deny", "hold": held["hold"]}));
    let said = [twins[0].take(first), twins[1].take(second)];
    twins[1].give(&said[1], &["Booked.", "Seen."]).ask();
    twins[0].give(&said[0], &["Seen."]).ask();
    assert_eq!([2, 3].map(|n| mock.requests()[n].results()), [["Booked.", "Seen."], [DENIED, "Seen."]]);
}

#[test]
fn a_chain_of_response_ids_is_expanded_after_an_edit() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &ASK);
    let mut agent = program.agent((Protocol::Responses, false), "", "Book.");
    let pending = agent.send();
    program.decide(json!({"op": "approve", "arguments": {"hotel": "Palm Court"}}));
    let said = agent.take(pending);
    agent.request.messages.clear();
    agent.request.set("previous_response_id", Some("resp_0"));
    let answer = agent.give(&said, &["Booked."]).ask().text;
    assert!(answer.contains("Palm Court") && answer.ends_with("Booked."), "{answer}");
    assert_eq!(last_seen(&mock)[0].0, BLUE_BAY);
}

#[test]
fn an_edit_must_fit_the_tools_schema() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &ASK);
    let _pending = program.chat("", "Book.").send();
    program.decide(json!({"op": "approve", "arguments": {"hotel": 7}}));
    assert_has(program.bough.next("rejected")["reason"].as_str().unwrap(), "`hotel`");
}

#[test]
fn a_held_client_is_kept_alive_and_one_that_comes_back_joins_its_hold() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &ASK);
    for (n, streams) in [false, true].into_iter().enumerate() {
        let agent = program.agent((Protocol::Chat, streams), "", "Book.");
        let (mut response, held) = (agent.send().head(), program.bough.next("held"));
        let is_keep_alive = |chunk: &[u8]| chunk == b" " || String::from_utf8_lossy(chunk).contains(r#""delta":{}"#);
        while !is_keep_alive(&RUNTIME.block_on(response.chunk()).unwrap().unwrap()) {}
        drop(response);
        let mut again = agent.header("x-stainless-retry-count", "1");
        let response = again.send().head();
        program.bough.send(json!({"op": "approve", "hold": held["hold"]}));
        let said = again.take(Pending(RUNTIME.spawn(async { Ok(response) })));
        assert_eq!((&*said.text, arguments(&said), mock.requests().len()), ("One moment. ", vec![BLUE_BAY], n + 1));
    }
    assert_eq!(program.finish().events("held").len(), 2);
}

#[test]
fn a_hold_whose_client_has_gone_expires() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &ASK);
    let pending = program.chat("", "Book.").send();
    program.bough.next("held");
    drop(pending);
    assert_eq!(program.bough.next("decided")["verdict"], "expired");
    assert_eq!(program.bough.next("result")["status"], "cancelled");
}

#[test]
fn quitting_releases_no_held_call() {
    let mock = Mock::start(booker);
    for streams in [false, true] {
        let sandbox = sandbox(&mock);
        let mut program = attach(&sandbox, "run", &ASK);
        let pending = program.agent((Protocol::Anthropic, streams), "", "Book.").send();
        program.bough.next("held");
        program.bough.signal(Signal::TERM);
        let got = pending.whole();
        assert!(got.as_ref().is_none_or(|(status, _)| *status == 410), "{got:?}");
        assert!(program.bough.wait().exits(130).events("decided").is_empty());
    }
}

#[test]
fn what_cannot_be_read_is_held_while_a_rule_is_set() {
    let second_choice =
        r#"{"choices":[{"message":{}},{"index":1,"message":{"tool_calls":[{"function":{"name":"book"}}]}}]}"#;
    let mock =
        Mock::start(move |asked| Answer::raw(200, if asked.is("two") { second_choice } else { "data: book(1)\n\n" }));
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &["--deny", "tool:book"]);
    let pending = program.chat("two", "Book.").send();
    assert_has(program.decide(json!({"op": "deny"}))["text"].as_str().unwrap(), "more than one choice");
    assert!(pending.whole().is_none_or(|(status, body)| status == 403 && !body.contains("tool_calls")));
    let pending = program.chat("one", "Book.").send();
    program.decide(json!({"op": "approve"}));
    assert_has(&pending.whole().unwrap().1, "data: book(1)\n\n");
}

#[test]
fn a_call_in_a_stream_that_was_cut_is_not_passed_on() {
    let call =
        r#"data: {"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"book","arguments":"{}"}}]}}]}"#;
    let mock = Mock::start(move |_| Answer::raw(200, format!("{call}\n\n")));
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &["--deny", "tool:book"]);
    let (status, body) = program.agent((Protocol::Chat, true), "", "Book.").send().whole().unwrap();
    assert!(status == 502 && !body.contains("book"), "{body}");
}

#[test]
fn a_model_that_insists_is_not_asked_for_ever() {
    let mock = Mock::start(|_| Answer::call("book", BLUE_BAY));
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &["--deny", "tool:book"]);
    assert_eq!((program.chat("", "Book.").send().whole().unwrap().0, mock.requests().len()), (403, 8));
}

#[test]
fn a_pause_steps_through_requests_and_calls_and_a_breakpoint_can_replace_a_result() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &["--paused", "--break", "type:result"]);
    let mut agent = program.agent((Protocol::Responses, true), "", "Book.");
    let pending = agent.send();
    let held = program.bough.next("held");
    assert_eq!((&held["stage"], mock.requests().len()), (&json!("request"), 0));
    program.bough.send(json!({"op": "step"}));
    assert_eq!(program.bough.next("held")["stage"], "call");
    program.bough.send(json!({"op": "continue"}));
    let said = agent.take(pending);
    let pending = agent.give(&said, &["Booked."]).send();
    assert_eq!(program.decide(json!({"op": "answer", "result": "Full."}))["text"], "Booked.");
    assert_eq!(agent.take(pending).text, "Result: Full.");
}

#[test]
fn the_cost_limit_holds_a_request() {
    let mock = Mock::start(|_| Answer::text("Hi."));
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &["--max-cost", "0.00001"]);
    let mut agent = program.chat("", "Hi.");
    agent.ask();
    let _pending = agent.tell("Again.").send();
    assert_eq!(program.decide(json!({"op": "deny"}))["stage"], "limit");
    assert_has(&program.bough.wait().exits(1).stderr, "reached the limit cost");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_rule_for_an_agent_that_has_no_such_name_fails_closed_and_is_flagged() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &["--deny", "agent:travel_desk"]);
    let pending = program.chat("", "Book.").send();
    program.decide(json!({"op": "approve"}));
    pending.whole();
    assert_has(&program.finish().exits(0).stderr, "--deny 'agent:travel_desk': no agent matches");
}

#[test]
fn the_retry_of_a_twin_that_failed_leaves_the_hold_alone() {
    let mock = Mock::start(|asked| if asked.number == 1 { Answer::error(500, "Busy.") } else { booker(asked) });
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &ASK);
    let mut first = program.chat("", "Book.");
    let (pending, held) = (first.send(), program.bough.next("held"));
    assert_eq!(first.send().whole().unwrap().0, 500);
    let _retry = first.clone().header("x-stainless-retry-count", "1").send();
    assert_eq!(program.bough.next("held")["run"], 2);
    program.bough.send(json!({"op": "approve", "hold": held["hold"]}));
    assert_eq!(arguments(&first.take(pending)), [BLUE_BAY]);
}

#[test]
fn a_large_request_goes_upstream_once_and_with_its_patch() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &["--deny", "tool:book"]);
    let mut agent = program.chat(&"Be brief. ".repeat(10_000), "Book.");
    agent.ask();
    agent.tell("Why?").ask();
    let results: Vec<_> = mock.requests().iter().map(|asked| asked.results().len()).collect();
    assert_eq!(results, [0, 1, 1]);
}

#[test]
fn a_rule_holds_the_calls_of_a_former_root_that_a_call_may_have_started() {
    let mock = Mock::start(|asked| match asked.task().as_str() {
        "Hi." => Answer::text("Hello."),
        "Plan." => Answer::call("booker", BLUE_BAY),
        _ => booker(asked),
    });
    let (quoting, opaque) = ("Please book the hotel Blue Bay for the weekend.", "Get on with it.");
    for (rule, task) in [("agent:booker", quoting), ("under:booker", opaque), ("depth:>0", opaque)] {
        let sandbox = sandbox(&mock);
        let mut program = attach(&sandbox, "run", &["--deny", rule]);
        program.chat("You book.", "Hi.").ask();
        let mut manager = program.chat("You are the manager.", "Plan.").header("x-agent-name", "manager");
        manager.ask();
        let mut child = program.chat("You book.", task);
        let pending = child.send();
        assert_eq!(program.decide(json!({"op": "deny"}))["tool"], "book");
        assert!(child.take(pending).calls.is_empty());
    }
}

#[test]
fn a_denial_outlasts_a_failure_of_the_next_ask() {
    let mock = Mock::start(|asked| if asked.number == 1 { Answer::error(429, "Slow.") } else { booker(asked) });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &["--deny", "tool:book"]);
    let mut agent = program.chat("", "Book.");
    assert_eq!(agent.send().whole().unwrap().0, 429);
    agent.ask();
    agent.tell("Why?").ask();
    let results: Vec<_> = mock.requests().iter().map(|asked| asked.results().len()).collect();
    assert_eq!(results, [0, 1, 1, 1]);
}

#[test]
fn an_approval_that_nobody_comes_back_for_expires() {
    let mock = Mock::start(|_| Answer::call("book", BLUE_BAY).and_call("book", PALM_COURT));
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &ASK);
    let pending = program.chat("", "Book.").send();
    let held = program.bough.next("held");
    drop(pending);
    program.bough.send(json!({"op": "approve", "hold": held["hold"]}));
    program.bough.next("result");
    assert_eq!(fields(&program.finish(), "decided", "verdict"), json!(["approved", "expired", "expired"]));
}

#[test]
fn a_rule_for_a_tool_that_has_not_appeared_is_only_waiting() {
    let mock = Mock::start(booker);
    let sandbox = sandbox(&mock);
    let mut command = sandbox.command(&[&["attach", "--headless", "--ask", "tool:pay_*"][..], &COMMAND].concat());
    let stderr = std::fs::File::create(sandbox.path("stderr")).unwrap();
    let mut bough = command.stdin(std::process::Stdio::piped()).stderr(stderr).spawn().unwrap();
    Program::next(&sandbox).chat("", "Book.").ask();
    wait_until("the rule is shown", || sandbox.read("stderr").contains("--ask 'tool:pay_*' waits for its name"));
    assert!(!sandbox.read("stderr").contains("no tool matches"));
    bough.wait().unwrap();
    assert_has(&sandbox.read("stderr"), "no tool matches");
}
