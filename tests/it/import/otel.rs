use base64::{Engine, prelude::BASE64_STANDARD};
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use serde_json::{Value, json};

use super::*;

const TRIP: &str = "\
manager [1] done 2/1/0 Kannur or Kochi? → Go to Kannur.
  scout [5 by 4] done 1/0/1 Weather in Kannur? → Sunny.
";

fn spans() -> Vec<Value> {
    let document: Value = serde_json::from_slice(&fs::read(fixture("otel/genai.json")).unwrap()).unwrap();
    document["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone()
}

fn request(spans: &[Value]) -> Value {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
}

fn protobuf(spans: &[Value]) -> Vec<u8> {
    serde_json::from_value::<TracesData>(request(spans)).unwrap().encode_to_vec()
}

fn span(id: u64, parent: u64, operation: &str) -> Value {
    let attributes = json!([{"key": "gen_ai.operation.name", "value": {"stringValue": operation}}]);
    let [id, parent] = [id, parent].map(|id| format!("{id:016x}"));
    json!({"traceId": "ab".repeat(16), "spanId": id, "parentSpanId": parent, "name": operation, "attributes": attributes})
}

fn tempo(mut span: Value) -> Value {
    for key in ["traceId", "spanId", "parentSpanId"] {
        let hex = span[key].as_str().unwrap();
        let bytes: Vec<_> =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        span[key] = BASE64_STANDARD.encode(bytes).into();
    }
    if span.get("status").is_some() {
        span["status"]["code"] = "STATUS_CODE_ERROR".into();
    }
    span
}

fn jaeger(span: Value) -> Value {
    let micros = |key: &str| span[key].as_str().unwrap().parse::<u64>().unwrap() / 1000;
    let tag = |it: &Value| json!({"key": it["key"], "value": it["value"].as_object().unwrap().values().next()});
    let mut tags: Vec<_> = span["attributes"].as_array().unwrap().iter().map(tag).collect();
    tags.push(json!({"key": "error", "value": span.get("status").is_some()}));
    json!({
        "traceID": span["traceId"], "spanID": span["spanId"], "operationName": span["name"], "tags": tags,
        "references": [{"refType": "CHILD_OF", "spanID": span["parentSpanId"]}],
        "startTime": micros("startTimeUnixNano"), "duration": micros("endTimeUnixNano") - micros("startTimeUnixNano"),
    })
}

#[test]
fn every_convention_gives_one_readable_tree() {
    for convention in ["genai", "openinference", "openllmetry", "vercel"] {
        let loaded = load(fixture(&format!("otel/{convention}.json")));
        let link = if convention == "openllmetry" { "by 4?" } else { "by 4" };
        assert_eq!(outline(&loaded), TRIP.replace("by 4", link), "{convention}");
        assert_eq!(tokens(&loaded.tree), (300, 30), "{convention}");
        assert!(loaded.tree.totals().cost().is_some() && findings(&loaded).is_empty(), "{convention}");
        let firsts = ["request", "response", "call", "result", "note"].map(|kind| texts(&loaded, kind).remove(0));
        assert_eq!(
            firsts,
            ["user:\nKannur or Kochi?", "Asking.", r#"{"city":"Kannur"}"#, "Sunny.", "GET failed: HTTP 503"]
        );
    }
}

#[test]
fn every_shape_gives_one_tree() {
    let (spans, folder) = (spans(), TempDir::new().unwrap());
    let [tempo, jaeger] = [tempo, jaeger].map(|shape| spans.iter().cloned().map(shape).collect::<Vec<_>>());
    let framed = |spans| [(protobuf(spans).len() as u32).to_be_bytes().to_vec(), protobuf(spans)].concat();
    let shapes: [(_, Vec<u8>); 7] = [
        ("pretty", format!("\u{FEFF}{:#}", request(&spans)).replace('\n', "\r\n").into()),
        (
            "lines, some sent twice",
            spans.windows(2).map(|some| format!("{}\n", request(some))).collect::<String>().into(),
        ),
        ("tempo", json!({"batches": [{"instrumentationLibrarySpans": [{"spans": tempo}]}]}).to_string().into()),
        ("jaeger", json!({"data": [{"traceID": "ab", "spans": jaeger}]}).to_string().into()),
        ("bare jaeger", json!({"traceID": "ab", "spans": jaeger}).to_string().into()),
        ("protobuf", protobuf(&spans)),
        ("framed protobuf", spans.chunks(4).flat_map(framed).collect()),
    ];
    for (name, bytes) in shapes {
        append(&folder.path().join(name), bytes);
        let loaded = load(folder.path().join(name));
        assert_eq!((&*outline(&loaded), tokens(&loaded.tree), loaded.damaged), (TRIP, (300, 30), 0), "{name}");
    }
}

/// Links begin just as spans do, so some threads start in the wrong place.
#[test]
fn no_span_is_lost_or_repeated_where_threads_meet() {
    let model = |id: u64| {
        let mut span = span(id, 1, "chat");
        span["traceState"] = "\"spans\":[{\\".repeat(if id == 900 { 90_000 } else { id as usize % 97 }).into();
        span["links"] = json!([{"traceId": "ab".repeat(16), "spanId": "cd".repeat(8)}]);
        span
    };
    let spans: Vec<_> = (2..6002).map(model).chain([span(1, 0, "invoke_agent")]).collect();
    let batches: Vec<_> = spans.chunks(50).map(|some| json!({"scopeSpans": [{"spans": some}]})).collect();
    let lines: String = spans.chunks(50).map(|some| format!("{}\n", request(some))).collect();
    for bytes in [json!({"resourceSpans": batches}).to_string().into(), lines.into(), protobuf(&spans)] {
        let loaded = load_text(bytes);
        assert_eq!((loaded.tree.runs().len(), loaded.tree.totals().model_calls, loaded.damaged), (1, 6000, 0));
    }
}

#[test]
fn parents_that_loop_or_nest_deeply_still_make_a_tree() {
    let mut spans = vec![span(1, 2, "invoke_agent"), span(2, 1, "execute_tool"), span(3, 3, "chat")];
    spans.extend((10..10_010).map(|id| span(id, if id == 10 { 1 } else { id - 1 }, "step")));
    spans.push(span(4, 10_009, "chat"));
    let tree = load_text(request(&spans).to_string()).tree;
    let runs: Vec<_> = tree.runs().map(|run| (run.loose, run.own.model_calls, run.own.tool_calls)).collect();
    assert_eq!(runs, [(false, 1, 1), (true, 1, 0)]);
}

#[test]
fn a_trace_without_agents_says_so() {
    let folder = TempDir::new().unwrap();
    append(&folder.path().join("http.json"), request(&[span(1, 0, "serve")]).to_string());
    assert_has(&texts(&load(folder.path().join("http.json")), "note")[0], "No span follows the GenAI");
}

#[test]
fn a_damaged_span_costs_only_itself() {
    let text = fs::read_to_string(fixture("otel/genai.json")).unwrap().replace(r#""name":"GET","#, r#""name":"GET"#);
    let loaded = load_text(text);
    assert_eq!((loaded.damaged, loaded.tree.totals().errors, tokens(&loaded.tree)), (1, 0, (300, 30)));
}

#[test]
fn a_collectors_file_is_followed_a_whole_trace_at_a_time() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("traces.jsonl");
    append(&path, "{\"resourceSpans\":[]}\n");
    let mut follower = Follower::new(&path);
    for span in spans() {
        assert_eq!(follower.loaded.tree.runs().len(), 0);
        append(&path, format!("{}\n", request(&[span])));
        follower.poll().unwrap();
    }
    assert_eq!(outline(&follower.loaded), TRIP);
}

#[test]
fn an_export_comes_back_as_the_same_tree() {
    for file in ["claude/folder/trip.jsonl", "claude/background/trip.jsonl", "adk/trip.session.json"] {
        let (sandbox, path) = (Sandbox::new(), fixture(file).display().to_string());
        sandbox.run(&["export", &path, "--format", "otlp", "--output", "trace.json"]).exits(0);
        let [before, after] = [&path, "trace.json"].map(|file| {
            let fields = ["name", "depth", "state", "task", "answer", "model_calls", "tool_calls", "tokens", "cost"];
            let agents = sandbox.summary(file)["agents"].as_array().unwrap().clone();
            agents.iter().map(|agent| fields.map(|field| agent[field].clone())).collect::<Vec<_>>()
        });
        assert_eq!(after, before, "{file}");
    }
}

fn with(mut span: Value, key: &str, text: &str) -> Value {
    span["attributes"].as_array_mut().unwrap().push(json!({"key": key, "value": {"stringValue": text}}));
    span
}

#[test]
fn a_prompt_that_was_counted_without_its_cached_part_gets_it_back() {
    for (input, whole) in [("7", 907), ("1000", 1000)] {
        let chat = with(span(1, 0, "chat"), "ai.usage.inputTokens", input);
        let chat = with(chat, "ai.usage.cachedInputTokens", "900");
        assert_eq!(tokens(&load_text(request(&[chat]).to_string()).tree).0, whole);
    }
}

#[test]
fn an_agent_may_be_called_a_parser() {
    let mut agent = with(span(1, 0, "invoke_agent"), "gen_ai.usage.input_tokens", "7");
    agent["name"] = "invoke_agent InvoiceParser".into();
    assert_has(&outline(&load_text(request(&[agent]).to_string())), "InvoiceParser [1] done");
}

#[test]
fn long_texts_in_protobuf_are_shown_whole() {
    let long = "No rooms. ".repeat(100);
    let mut chat = with(span(2, 0, "chat"), "exception.message", &long);
    chat["status"] = json!({"code": 2});
    let loaded = load_text(protobuf(&[with(span(1, 0, "execute_tool"), "gen_ai.tool.call.result", &long), chat]));
    let mut kinds = loaded.tree.entries().iter().map(|entry| &entry.event.kind);
    assert!(kinds.any(|kind| matches!(kind, Kind::Response(response) if response.error.as_ref() == Some(&long))));
    assert_eq!(texts(&loaded, "result"), [long]);
}
