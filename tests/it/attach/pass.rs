//! Traffic that nobody interferes with.

use super::*;
use crate::mock::Latch;

#[test]
fn bytes_pass_untouched_both_ways() {
    let stream = "\u{feff}: hello\r\n\r\ndata:{\"new\" : 1.10, \"choices\":[{\"delta\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}\r\n\r\ndata: [DONE]\n\nlast";
    let answers = [
        (200, stream),
        (200, "{ \"choices\" : [ {\"message\": {\"content\": \"Hi\"}} ] }\n"),
        (429, "Slow down"),
        (200, "<html>"),
    ];
    let mock = Mock::start(move |asked| {
        Answer::raw(answers[asked.number].0, answers[asked.number].1).header("retry-after", "7")
    });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let agent = program.chat("", "").header("x-odd", "kept");
    let body = br#"{ "model" : "m", "n": 123456789012345678901234567890, "messages" : [ ] }"#;
    for (status, text) in answers {
        let response = post(&format!("{}?a=b%20c", agent.url), &agent.headers, body.into()).head();
        assert_eq!((response.status().as_u16(), response.headers()["retry-after"].as_bytes()), (status, &b"7"[..]));
        assert_eq!(RUNTIME.block_on(response.bytes()).unwrap(), text);
    }
    assert_eq!(mock.requests().len(), answers.len(), "the proxy itself never retries");
    let asked = &mock.requests()[0];
    assert_eq!(
        (&*asked.body, &*asked.path, asked.header("x-odd")),
        (&body[..], "/v1/chat/completions?a=b%20c", "kept")
    );
    let other = post(&format!("{}/embeddings", program.env["OPENAI_BASE_URL"]), &[], Vec::new()).whole().unwrap();
    assert_eq!(other, (404, wire::error_body(404, "no route /v1/embeddings")));
}

#[test]
fn text_streams_before_the_model_has_finished_even_under_a_rule() {
    let latch = Latch::new();
    let mock = Mock::start({
        let latch = latch.clone();
        move |asked| booker(asked).end_after(&latch)
    });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &["--ask", "tool:book"]);
    for protocol in PROTOCOLS {
        let (mut response, mut seen) = (program.agent((protocol, true), "", "Book.").send().head(), Vec::new());
        while !String::from_utf8_lossy(&seen).contains("moment") {
            seen.extend(RUNTIME.block_on(response.chunk()).unwrap().unwrap());
        }
    }
    assert!(!latch.is_cancelled());
}

#[test]
fn a_cut_stream_is_cut_for_the_program_and_its_retry_is_another_attempt() {
    let mock =
        Mock::start(|asked| if asked.number == 0 { Answer::text("Half of").cut() } else { Answer::text("All.") });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut agent = program.agent((Protocol::Chat, true), "", "Hi.");
    assert_eq!(agent.send().whole(), None);
    assert_eq!(agent.ask().text, "All.");
    let ended = program.finish().exits(0);
    assert_eq!(
        (fields(&ended, "request", "attempt"), fields(&ended, "end", "status")),
        (json!([null, 1]), json!(["done"]))
    );
    assert_has(ended.events("response")[0]["error"].as_str().unwrap(), "lost the connection");
}

#[test]
fn keys_are_forwarded_and_never_stored() {
    let mock = Mock::start(|asked| match asked.number {
        0 => booker(asked),
        _ => Answer::error(401, &format!("Bad key {} at {}", asked.header("x-api-key"), asked.path)),
    });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut agent = program.chat("", "Book.").header("x-api-key", "header-secret-1");
    agent.url += "?key=query-secret-2";
    let said = agent.ask();
    let (_, error) = agent.give(&said, &[&format!("The tool printed {KEY}")]).send().whole().unwrap();
    assert_has(&error, "header-secret-1 at /v1/chat/completions?key=query-secret-2");
    assert_has(&mock.requests()[1].results()[0], KEY);
    let (prefix, ended) = (program.env["OPENAI_BASE_URL"].split('/').nth(3).unwrap().to_owned(), program.finish());
    let everything = sandbox.read("run") + &ended.stdout + &ended.stderr;
    for secret in [KEY, "header-secret-1", "query-secret-2", &prefix] {
        assert!(!everything.contains(secret), "{secret} in {everything}");
    }
}

#[test]
fn requests_pass_up_to_the_limit_and_only_under_the_prefix() {
    let mock = Mock::start(|_| Answer::text("Hi."));
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let agent = program.chat("", "Hi.");
    let padded = |size| agent.request.body().into_iter().chain(std::iter::repeat(b' ')).take(size).collect();
    assert_eq!(post(&agent.url, &[], padded(64 << 20)).whole().unwrap().0, 200);
    let (status, body) = post(&agent.url, &[], padded((64 << 20) + 1)).whole().unwrap();
    assert!(status == 413 && body.contains("limit of 64 MB"), "{body}");
    let origin = agent.url.split('/').take(3).collect::<Vec<_>>().join("/");
    assert_eq!(
        post(&format!("{origin}/openai/v1/chat/completions"), &[], agent.request.body()).whole().unwrap().0,
        404
    );
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn two_hundred_streams_at_once_lose_nothing() {
    let latch = Latch::new();
    let mock = Mock::start({
        let latch = latch.clone();
        move |asked| Answer::text(format!("You said {}", asked.task())).end_after(&latch)
    });
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let agents = (0..200).map(|n| program.agent((PROTOCOLS[n % 4], true), "", &n.to_string()));
    let pending: Vec<_> = agents.map(|agent| (agent.send(), agent)).collect();
    mock.wait_for(200);
    latch.cancel();
    for (n, (pending, mut agent)) in pending.into_iter().enumerate() {
        assert_eq!(agent.take(pending).text, format!("You said {n}"));
    }
    program.finish().exits(0);
    let runs = sandbox.summary("run")["agents"].as_array().unwrap().clone();
    assert_eq!(
        runs.iter().filter(|run| run["answer"] == format!("You said {}", run["task"].as_str().unwrap())).count(),
        200
    );
}

#[test]
fn a_long_conversation_is_stored_once_though_its_cache_mark_moves() {
    const RESULT: usize = 4000;
    let mock = Mock::start(|asked| Answer::call("book", json!({"hotel": asked.number.to_string()})));
    let sandbox = sandbox(&mock);
    let program = attach(&sandbox, "run", &[]);
    let mut agent = program.agent((Protocol::Anthropic, true), "", "Book them all.");
    for turn in 0..40 {
        let mut marked = agent.clone();
        let last = marked.request.messages.last_mut().unwrap();
        *last = Json::parse(&last.as_str().replace("}]}", r#","cache_control":{"type":"ephemeral"}}]}"#)).unwrap();
        let said = agent.take(marked.send());
        agent.give(&said, &[&format!("{turn:04}").repeat(RESULT / 4)]);
    }
    assert_eq!(program.finish().exits(0).events("start").len(), 1);
    assert!(sandbox.read("run").len() < 3 * 40 * RESULT, "{}", sandbox.read("run").len());
}

#[test]
fn a_key_is_masked_in_the_command_and_in_text_that_is_still_streaming() {
    let latch = Latch::new();
    let mock = Mock::start({
        let latch = latch.clone();
        move |_| Answer::text(format!("It is {KEY} or {}", &KEY[..6])).end_after(&latch)
    });
    let sandbox = sandbox(&mock);
    let bough = sandbox.start(&[&["attach", "--control", "--record", "run"], &COMMAND[..], &[KEY]].concat());
    let mut program = Attached { bough, program: Program::next(&sandbox) };
    let (mut response, mut seen) = (program.agent((Protocol::Chat, true), "", "Key?").send().head(), Vec::new());
    while !Fold::all(Protocol::Chat, &seen).reply.items.iter().any(|item| item.as_str().contains(" or ")) {
        seen.extend(RUNTIME.block_on(response.chunk()).unwrap().unwrap());
    }
    drop(response);
    assert_has(program.bough.next("response")["text"].as_str().unwrap(), "It is [masked] or");
    let ended = program.finish();
    let everything = sandbox.read("run") + &ended.stdout + &ended.stderr;
    assert!(!everything.contains(&KEY[..6]), "{everything}");
}

#[test]
fn a_compressed_response_is_held_by_its_encoding_and_not_quoted() {
    let mock = Mock::start(|_| Answer::raw(200, "\u{1f}binary").header("content-encoding", "gzip"));
    let sandbox = sandbox(&mock);
    let mut program = attach(&sandbox, "run", &["--deny", "tool:book"]);
    let pending = program.chat("", "Book.").send();
    assert_has(program.decide(json!({"op": "deny"}))["text"].as_str().unwrap(), "gzip encoding");
    assert!(!pending.whole().unwrap().1.contains("binary"));
}
