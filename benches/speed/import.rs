//! Each foreign format at two sizes: the time to the first progress, and `show --json` beside `jq` and the peer in `ZOE`.
//! Then trees with very many children, whose time should grow in step with their number.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
};

use bough::{import, tree::Loaded};
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use serde_json::{Value, json};

use crate::median;

const MEGABYTES: [u64; 2] = [100, 1000];
/// The turns in each agent's run.
const TURNS: u64 = 30;

/// How a file begins, the text of its nth turn, and how it ends.
type Format = (&'static str, &'static str, fn(u64, &str) -> Vec<u8>, &'static str);

const FORMATS: [Format; 6] = [
    ("Claude Code", "", claude, ""),
    ("Codex", "", codex, ""),
    ("OTLP document", r#"{"resourceSpans":["#, |n, output| format!("{},", batch(n, output)).into(), "{}]}"),
    ("OTLP lines", "", |n, output| lines([json!({"resourceSpans": [batch(n, output)]})]), ""),
    ("OTLP protobuf", "", protobuf, ""),
    ("ADK", r#"{"appName":"bench","events":["#, adk, "{}]}"),
];

const CHILDREN: [u64; 2] = [5000, 50_000];

/// Writes a root with so many children, which all run at once.
type Wide = (&'static str, fn(&Path, u64));

const WIDE: [Wide; 3] = [("Claude Code", claude_children), ("Codex", codex_children), ("OTLP", otlp_children)];

pub fn run() {
    long_files();
    println!("\n{:11}{:>9}{:>20}{:>6}", "", "children", "show ms", "MiB");
    for ((name, write), children) in WIDE.into_iter().flat_map(|wide| CHILDREN.map(|children| (wide, children))) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bench.jsonl");
        write(&path, children);
        let tree = Loaded::read(&mut *import::open(&path).unwrap()).unwrap().tree;
        assert_eq!(tree.runs().filter(|run| run.call().is_some()).count() as u64, children);
        let ours = measure(env!("CARGO_BIN_EXE_bough").into(), &["show", "--json"], &path);
        println!("{name:11}{children:9}{ours:>26}");
    }
}

fn long_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.jsonl");
    println!("{:14}{:>6}{:>10}{:>10}{:>6}{:>10}{:>6}", "", "MB", "first ms", "show ms", "MiB", "peer ms", "MiB");
    for (format, megabytes) in FORMATS.into_iter().flat_map(|format| MEGABYTES.map(|megabytes| (format, megabytes))) {
        let turns = write(&path, format, megabytes);
        let first = median(3, || {
            let (mut reader, mut entries) = (import::open(&path).unwrap(), Vec::new());
            // The first round of work, after which the screen has events or progress to show.
            reader.read(&mut entries).unwrap();
        });
        let tree = Loaded::read(&mut *import::open(&path).unwrap()).unwrap().tree;
        assert_eq!(u64::from(tree.totals().tool_calls), turns);
        let ours = measure(env!("CARGO_BIN_EXE_bough").into(), &["show", "--json"], &path);
        let peer = match format.0 {
            _ if megabytes != MEGABYTES[0] => None,
            "Claude Code" => env::var_os("ZOE").map(|zoe| measure(zoe, &["inspect"], &path) + "  zoe inspect"),
            "OTLP document" => Some(measure("jq".into(), &["-c", ".type"], &path) + "  jq -c .type"),
            _ => None,
        };
        println!("{:14}{megabytes:6}{:10.1}{ours}{}", format.0, first.as_secs_f64() * 1e3, peer.unwrap_or_default());
    }
}

/// Two columns: milliseconds from launch to exit, and the peak memory in MiB, which GNU time reports.
fn measure(program: OsString, args: &[&str], path: &Path) -> String {
    let (report, mut time) = (path.with_extension("peak"), Command::new("time"));
    time.args(["-f", "%M", "-o"]).arg(&report).arg(program).args(args).arg(path).stdout(Stdio::null());
    time.env_clear().env("HOME", path.with_extension("home")).envs(env::var_os("PATH").map(|it| ("PATH", it)));
    let elapsed = median(3, || assert!(time.status().expect("GNU time is installed").success()));
    let kib: u64 = fs::read_to_string(report).unwrap().trim().parse().unwrap();
    format!("{:10}{:6}", elapsed.as_millis(), kib / 1024)
}

/// Returns the number of turns. Most outputs are short, and a few are long.
fn write(path: &Path, (_, head, turn, tail): Format, megabytes: u64) -> u64 {
    let (mut file, mut random) = (BufWriter::new(File::create(path).unwrap()), fastrand::Rng::with_seed(1));
    let (mut written, mut turns) = (0, 0);
    file.write_all(head.as_bytes()).unwrap();
    while written < megabytes * 1_000_000 {
        let bytes =
            turn(turns, &"    let name = row.get(\"naïve\").ok_or(Error::Missing)?;\n".repeat(1 << random.u32(2..10)));
        file.write_all(&bytes).unwrap();
        (written, turns) = (written + bytes.len() as u64, turns + 1);
    }
    file.write_all(tail.as_bytes()).and_then(|()| file.flush()).unwrap();
    turns
}

fn lines(values: impl IntoIterator<Item = Value>) -> Vec<u8> {
    values.into_iter().map(|value| format!("{value}\n")).collect::<String>().into()
}

fn time(n: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(1_780_000_000 + n as i64).unwrap()
}

fn claude(n: u64, output: &str) -> Vec<u8> {
    let line = |kind: &str, message: Value| {
        let uuid = format!("{kind}-{n:032x}");
        json!({"parentUuid": uuid, "isSidechain": n >= TURNS, "agentId": format!("a{}", n / TURNS), "type": kind,
            "message": message, "uuid": uuid, "timestamp": time(n), "cwd": "/work/bench", "sessionId": "bench"})
    };
    let (id, usage) = (format!("toolu_{n:024x}"), json!({"input_tokens": 9000, "output_tokens": 90}));
    let call = json!({"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": n}});
    let reply = json!({"id": id, "model": "claude-sonnet-4-5", "content": [call], "usage": usage});
    lines([
        line("assistant", reply),
        line("user", json!({"content": [{"type": "tool_result", "tool_use_id": id, "content": output}]})),
    ])
}

fn codex(n: u64, output: &str) -> Vec<u8> {
    let line = |kind: &str, payload: Value| json!({"timestamp": time(n), "type": kind, "payload": payload});
    let info = json!({"total_token_usage": {"input_tokens": n}, "last_token_usage": {"input_tokens": 9000}});
    let id = format!("call_{n:024x}");
    lines([
        line(
            "response_item",
            json!({"type": "function_call", "name": "exec_command", "arguments": "{}", "call_id": id}),
        ),
        line("event_msg", json!({"type": "token_count", "info": info})),
        line("response_item", json!({"type": "function_call_output", "call_id": id, "output": output})),
    ])
}

fn batch(n: u64, output: &str) -> Value {
    let span = |id: u64, operation: &str, key: &str, text: &str| {
        let attributes = [("gen_ai.operation.name", operation), ("gen_ai.request.model", "gpt-4o"), (key, text)];
        let attributes = attributes.map(|(key, text)| json!({"key": key, "value": {"stringValue": text}}));
        let (nanos, parent) = (time(n).as_nanosecond().to_string(), if id == 1 { "" } else { "0000000000000001" });
        json!({"traceId": format!("{:032x}", n / TURNS), "spanId": format!("{id:016x}"), "parentSpanId": parent,
            "name": operation, "startTimeUnixNano": nanos, "endTimeUnixNano": nanos, "attributes": attributes})
    };
    let mut spans = vec![
        span(2 * n + 2, "chat", "gen_ai.usage.input_tokens", "9000"),
        span(2 * n + 3, "execute_tool", "gen_ai.tool.call.result", output),
    ];
    spans.extend(n.is_multiple_of(TURNS).then(|| span(1, "invoke_agent", "gen_ai.agent.name", "reader")));
    json!({"scopeSpans": [{"spans": spans}]})
}

fn protobuf(n: u64, output: &str) -> Vec<u8> {
    serde_json::from_value::<TracesData>(json!({"resourceSpans": [batch(n, output)]})).unwrap().encode_to_vec()
}

fn adk(n: u64, output: &str) -> Vec<u8> {
    let event = |role: &str, part: Value| {
        let content = json!({"role": role, "parts": [part]});
        json!({"content": content, "author": "reader", "timestamp": time(n).as_second(), "finishReason": "STOP"})
    };
    let id = format!("adk-{n:032x}");
    let call = event("model", json!({"functionCall": {"id": id, "name": "read", "args": {"file": n}}}));
    let result = event("user", json!({"functionResponse": {"id": id, "name": "read", "response": {"result": output}}}));
    format!("{call},{result},").into()
}

fn claude_children(root: &Path, children: u64) {
    let folder = root.with_extension("").join("subagents");
    fs::create_dir_all(&folder).unwrap();
    let line = |t, kind: &str, content: Value| json!({"type": kind, "sessionId": "bench", "timestamp": time(t), "message": {"id": t, "content": content}});
    let call = |n: u64| {
        let task = line(2 * children - n, "user", n.to_string().into());
        fs::write(folder.join(format!("agent-{n}.jsonl")), lines([task])).unwrap();
        line(n, "assistant", json!([{"type": "tool_use", "id": n, "name": "Task", "input": {"prompt": n.to_string()}}]))
    };
    fs::write(root, lines((0..children).map(call))).unwrap();
}

fn codex_children(root: &Path, children: u64) {
    let line = |t, kind: &str, payload: Value| json!({"timestamp": time(t), "type": kind, "payload": payload});
    let call = |n: u64| {
        let (id, arguments) = (n.to_string(), json!({"task_name": n.to_string()}).to_string());
        let meta = json!({"id": id, "thread_source": "subagent", "parent_thread_id": "root", "agent_path": id});
        fs::write(root.with_file_name(format!("{n}.jsonl")), lines([line(children, "session_meta", meta)])).unwrap();
        let call = json!({"type": "function_call", "name": "spawn_agent", "call_id": id, "arguments": arguments});
        line(n, "response_item", call)
    };
    let meta = line(0, "session_meta", json!({"id": "root"}));
    fs::write(root, lines([meta].into_iter().chain((0..children).map(call)))).unwrap();
}

/// Each agent is a sibling of the tool span that ran it.
fn otlp_children(root: &Path, children: u64) {
    let span = |id: u64, operation: &str, name: &str| {
        json!({"traceId": "1", "spanId": id, "parentSpanId": u64::from(id > 1), "name": name,
            "startTimeUnixNano": id / 2 * 1_000_000_000, "endTimeUnixNano": 1_u64 << 60,
            "attributes": {"gen_ai.operation.name": operation}})
    };
    let pair = |n| [span(2 * n, "execute_tool", "ask_scout"), span(2 * n + 1, "invoke_agent", "Scout")];
    let spans: Vec<_> = (1..=children).flat_map(pair).chain([span(1, "invoke_agent", "manager")]).collect();
    fs::write(root, lines([json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})])).unwrap();
}
