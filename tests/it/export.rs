//! `bough export`.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    os::unix::fs::{PermissionsExt, symlink},
    thread::{self, JoinHandle},
};

use bough::event::Hash;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use serde_json::{Value, json};

use crate::{
    mock::MODELS,
    sandbox::{Sandbox, assert_has},
    show::{GUEST, numbered, recorded, recorded_once},
};

const FORMATS: [&str; 3] = ["otlp", "html", "bough"];

fn exported(sandbox: &Sandbox, file: &str, format: &str, flags: &[&str]) -> String {
    sandbox.run(&[&["export", file, "--format", format], flags].concat()).exits(0).stdout
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert_eq!(text.lines().find(|line| line.contains(part)), None, "`{part}` is still there");
    }
}

fn figures(summary: &Value) -> Value {
    json!(["agent_runs", "depth", "model_calls", "tool_calls", "tokens", "cost"].map(|key| &summary[key]))
}

#[test]
fn a_whole_export_replays_and_an_excerpt_says_why_it_cannot() {
    let sandbox = recorded_once();
    exported(&sandbox, "0.jsonl", "bough", &["--output", "whole.jsonl"]);
    assert_has(&sandbox.run(&["replay", "whole.jsonl"]).exits(0).stdout, "Room 12");
    exported(&sandbox, "0.jsonl", "bough", &["--output", "part.jsonl", "--redact", "Room"]);
    assert_has(&sandbox.run(&["replay", "part.jsonl"]).exits(2).stderr, "content removed");
}

#[test]
fn the_name_of_the_output_says_the_format() {
    let sandbox = recorded_once();
    for (name, format) in ["a.json", "a.HTML", "a.jsonl"].into_iter().zip(FORMATS) {
        sandbox.run(&["export", "0.jsonl", "--output", name]).exits(0);
        assert_eq!(sandbox.read(name), exported(&sandbox, "0.jsonl", format, &[]));
    }
    assert_has(&sandbox.run(&["export", "0.jsonl", "--output", "a.txt"]).exits(2).stderr, "add --format");
}

#[test]
fn a_trace_comes_back_as_the_same_run() {
    for (model, flags) in MODELS.into_iter().zip([&[][..], &["--deny", "tool:book"], &["--deny", "tool:booker"], &[]]) {
        let sandbox = recorded(model, &[flags]);
        exported(&sandbox, "0.jsonl", "otlp", &["--output", "trace.json"]);
        let [before, after] = ["0.jsonl", "trace.json"].map(|file| {
            let summary = sandbox.summary(file);
            let own = |it: &Value| json!(["name", "depth", "state", "task", "answer", "tokens"].map(|key| &it[key]));
            let mut agents: Vec<_> = summary["agents"].as_array().unwrap().iter().map(own).collect();
            agents.sort_by_key(Value::to_string);
            (figures(&summary), agents)
        });
        assert_eq!(before, after);
    }
}

#[test]
fn excerpts_differ_by_their_provider() {
    let sandbox = recorded_once();
    let excerpt = exported(&sandbox, "0.jsonl", "bough", &["--no-content"]);
    sandbox.write("a.jsonl", &excerpt).write("b.jsonl", excerpt.replace(r#""model":""#, r#""model":"other/"#));
    sandbox.run(&["diff", "a.jsonl", "b.jsonl"]).exits(1);
}

#[test]
fn an_unfinished_run_and_its_trace_are_alike() {
    let sandbox = recorded_once();
    let whole = sandbox.read("0.jsonl");
    for (at, mark) in whole.match_indices(r#""type":"call""#).chain(whole.match_indices(r#""type":"request""#)) {
        sandbox.write("cut.jsonl", &whole[..at + whole[at..].find('\n').expect(mark) + 1]);
        sandbox.write("cut.json", exported(&sandbox, "cut.jsonl", "otlp", &[]));
        sandbox.run(&["diff", "cut.jsonl", "cut.json"]).exits(0);
    }
}

#[test]
fn a_pattern_is_gone_from_every_format_and_protocol() {
    for model in MODELS {
        let sandbox = recorded(model, &[&[]]);
        let hash = Hash::of(format!("Room 12 is kept for {GUEST}.")).to_string();
        assert_has(&sandbox.read("0.jsonl"), &hash);
        for format in FORMATS {
            let text = exported(&sandbox, "0.jsonl", format, &["--redact", r"\w+@[a-z.]+org"]);
            assert_has(&text, "Room 12 is kept for [redacted-1].");
            assert_lacks(&text, &["example.org", "zoë", "u00eb", "[redacted-2]", &hash]);
        }
    }
}

#[test]
fn a_pattern_that_matches_nothing_or_is_wrong_is_reported() {
    let sandbox = recorded_once();
    let export = |pattern| sandbox.run(&["export", "0.jsonl", "--format", "html", "--redact", pattern]);
    assert_has(&export("Zoë").exits(0).stderr, "`Zoë` matched nothing");
    assert_has(&export("(zoë").exits(2).stderr, "unclosed group");
}

#[test]
fn a_match_is_found_across_the_batches_of_a_stream() {
    let sandbox = Sandbox::new();
    let lines = [
        r#""type":"recording","format":1,"id":"1","mode":"run","title":"t""#,
        r#""run":1,"type":"start","agent":"a""#,
        r#""run":1,"type":"request","request":1,"model":"m""#,
        r#""run":1,"type":"delta","request":1,"text":"The PIN is 47""#,
        r#""run":1,"type":"delta","request":1,"text":"11.""#,
        r#""run":1,"type":"response","request":1,"text":"The PIN is 4711.""#,
        r#""run":1,"type":"request","request":2,"model":"m""#,
        r#""run":1,"type":"delta","request":2,"text":"Again: 471""#,
        r#""run":1,"type":"delta","request":2,"text":"1, and""#,
    ];
    sandbox.write("cut.jsonl", numbered(&lines));
    for format in FORMATS {
        let text = exported(&sandbox, "cut.jsonl", format, &["--redact", "4711"]);
        assert_has(&text, "Again: [redacted-1], and");
        assert_lacks(&text, &["is 47", "Again: 471"]);
    }
}

#[test]
fn no_content_keeps_the_tree_and_its_figures() {
    let sandbox = recorded(MODELS[0], &[&["--deny", "args:zoë tool:book"]]);
    for format in FORMATS {
        let text = exported(&sandbox, "0.jsonl", format, &["--no-content"]);
        assert_has(&text, "researcher");
        assert_lacks(&text, &["zoë", "example", "Monsoon", "Weather?", "You are", "Books", "trip.toml"]);
    }
    exported(&sandbox, "0.jsonl", "bough", &["--no-content", "--output", "bare.jsonl"]);
    assert_eq!(figures(&sandbox.summary("bare.jsonl")), figures(&sandbox.summary("0.jsonl")));
}

#[test]
fn a_filter_keeps_its_matches_in_an_outline_of_the_runs_above() {
    let sandbox = recorded_once();
    for format in FORMATS {
        let export = |filter| exported(&sandbox, "0.jsonl", format, &["--filter", filter]);
        let researcher = export("under:researcher");
        ["manager", "Monsoon.", "You are the researcher."].iter().for_each(|part| assert_has(&researcher, part));
        assert_lacks(&researcher, &["example.org", "booker", "You are the manager"]);
        // The booker's native messages hold the call that was left out.
        assert_lacks(&export("under:booker -tool:book -Done"), &["Room 12", "guest"]);
    }
    assert_has(
        &sandbox.run(&["export", "0.jsonl", "--format", "html", "--filter", "tool:x"]).exits(2).stderr,
        "no event matches",
    );
}

#[test]
fn a_damaged_message_costs_only_itself() {
    let sandbox = recorded_once();
    sandbox.write("damaged.jsonl", sandbox.read("0.jsonl").replace(r#""type":"item""#, "?"));
    for format in FORMATS {
        assert_has(&exported(&sandbox, "damaged.jsonl", format, &[]), "Monsoon.");
    }
    assert_has(&sandbox.run(&["diff", "0.jsonl", "damaged.jsonl"]).exits(1).stdout, "+ [missing from the recording]");
}

#[test]
fn markup_in_a_run_stays_text() {
    let sandbox = recorded(MODELS[0], &[&["</script></pre></noscript><!--<img src=x>\u{202E}@@script@@"]]);
    let page = exported(&sandbox, "0.jsonl", "html", &[]);
    assert_has(&page, r"\u003cimg src=x>\u003cU+202E>@@script@@");
    assert_lacks(&page, &["<img", "<!--", "\u{202E}", "://"]);
    assert_eq!(["</script>", "</noscript>"].map(|tag| page.matches(tag).count()), [2, 1]);
}

#[test]
fn an_output_file_is_private_and_replaces_nothing_unasked() {
    let sandbox = recorded_once();
    let (original, export) = (sandbox.read("0.jsonl"), ["export", "last", "--format", "html", "--output"]);
    let export = |flags: &[&str]| sandbox.run(&[&export, flags].concat());
    sandbox.write("page.html", "Mine.");
    assert_has(&export(&["page.html"]).exits(2).stderr, "--force");
    assert_eq!(sandbox.read("page.html"), "Mine.");
    export(&["page.html", "--force"]).exits(0);
    assert_has(&sandbox.read("page.html"), "Monsoon.");
    assert_eq!(fs::metadata(sandbox.path("page.html")).unwrap().permissions().mode() & 0o777, 0o600);

    symlink(".", sandbox.path("here")).unwrap();
    assert_has(&export(&["here/0.jsonl", "--force"]).exits(2).stderr, "the file that is being exported");
    assert_has(&export(&["here", "--force"]).exits(2).stderr, "not a plain file");
    assert_has(&export(&["absent/page.html"]).exits(2).stderr, "cannot write absent/page.html");
    assert_eq!(sandbox.read("0.jsonl"), original);
}

/// Answers one request, and returns its head and its spans.
fn collector(status: u16, answer: Vec<u8>) -> (String, JoinHandle<(String, ExportTraceServiceRequest)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = move || {
        let mut link = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<_> = (&mut link).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        link.read_exact(&mut body).unwrap();
        let start = format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n", answer.len());
        link.get_mut().write_all(&[start.as_bytes(), &answer].concat()).unwrap();
        (head.join("\n"), ExportTraceServiceRequest::decode(&*body).unwrap())
    };
    (url, thread::spawn(serve))
}

#[test]
fn a_collector_gets_the_spans_of_the_file() {
    let sandbox = recorded_once().env([("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20a+b=, x-team=7")]);
    let (url, server) = collector(200, Vec::new());
    let sent = sandbox.run(&["export", "0.jsonl", "--endpoint", &url, "--redact", GUEST]).exits(0);
    assert_has(&sent.stderr, "sent 11 spans");
    let (head, request) = server.join().unwrap();
    ["POST /v1/traces ", "authorization: Basic a+b=", "x-team: 7"].iter().for_each(|part| assert_has(&head, part));
    assert_eq!(request, serde_json::from_str(&exported(&sandbox, "0.jsonl", "otlp", &["--redact", GUEST])).unwrap());
}

#[test]
fn a_collector_that_refuses_is_a_failure_with_no_key_in_it() {
    let sandbox = recorded_once().env([("OTEL_EXPORTER_OTLP_HEADERS", "x-key=key-0123456789")]);
    let partial_success = Some(ExportTracePartialSuccess { rejected_spans: 2, error_message: "too old".into() });
    for (status, answer, expected) in [
        (401, "bad key key-0123456789".into(), "401 Unauthorized: bad key [masked]"),
        (200, ExportTraceServiceResponse { partial_success }.encode_to_vec(), "rejected 2 spans: too old"),
    ] {
        let (url, server) = collector(status, answer);
        assert_has(&sandbox.run(&["export", "0.jsonl", "--endpoint", &url]).exits(1).stderr, expected);
        server.join().unwrap();
    }
}
