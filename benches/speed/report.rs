//! `show`, `diff` and `export`, from launch to exit, on recordings of four extreme shapes.

use std::{
    fs,
    process::{Command, Stdio},
};

use bough::event::{
    Body, Call, CallId, End, Event, Hash, Header, Json, Kind, Link, Mode, Outcome, Request, Response, RunId, Start,
    Status, Usage,
};

const COMMANDS: [(&str, &str); 9] = [
    ("show", "show a"),
    ("json", "show a --json"),
    ("events", "show a --events"),
    ("diff", "diff a b"),
    ("otlp", "export a --format otlp"),
    ("html", "export a --format html"),
    ("redact", r"export a --format bough --redact \w+@\w+\.org"),
    ("bare", "export a --format otlp --no-content"),
    ("filter", "export a --format bough --filter under:agent"),
];

type Shape = fn(&mut Writer, RunId);

const SHAPES: [(&str, Shape); 4] = [
    ("20,000 wide", |w, root| {
        for _ in 0..20_000 {
            let child = w.start(Some(root));
            w.turn(child.0, 20);
            w.end(child);
        }
    }),
    ("10,000 deep", |w, root| {
        let mut chain = vec![w.start(Some(root))];
        (1..10_000).for_each(|depth| chain.push(w.start(Some(chain[depth - 1].0))));
        chain.into_iter().rev().for_each(|run| w.end(run));
    }),
    ("50,000 turns", |w, root| (0..50_000).for_each(|_| w.turn(root, 20))),
    ("10 MB results", |w, root| (0..10).for_each(|_| w.turn(root, 200_000))),
];

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    println!("{:14}{:>7}{}", "ms", "MB", COMMANDS.map(|(name, _)| format!("{name:>8}")).concat());
    for (name, shape) in SHAPES {
        // Every result of the two differs, at its very end.
        for file in ["a", "b"] {
            let mut writer = Writer { lines: Vec::new(), seq: 0, ending: file };
            let (id, title, writer_name) = Default::default();
            let header = Header { format: 1, id, mode: Mode::Run, title, writer: writer_name, origin: None };
            writer.push((0, None), header, Body::default());
            let root = writer.start(None);
            shape(&mut writer, root.0);
            writer.end(root);
            fs::write(folder.path().join(file), writer.lines).unwrap();
        }
        let times = COMMANDS.map(|(name, arguments)| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_bough"));
            command.args(arguments.split(' ')).current_dir(&folder).env_clear().stdout(Stdio::null());
            let time =
                crate::median(3, || assert_eq!(command.output().unwrap().status.code(), Some((name == "diff").into())));
            format!("{:8}", time.as_millis())
        });
        println!("{name:14}{:7}{}", fs::metadata(folder.path().join("a")).unwrap().len() / 1_000_000, times.concat());
    }
}

struct Writer {
    lines: Vec<u8>,
    seq: u32,
    ending: &'static str,
}

/// A run, with its parent and the call that started it.
type Place = (RunId, Option<(RunId, CallId)>);

impl Writer {
    fn push(&mut self, (run, call): (RunId, Option<CallId>), kind: impl Into<Kind>, body: Body) {
        let event = Event::new(kind).in_run(run).of_call(call).at(1_800_000_000_000_000 + u64::from(self.seq) * 1000);
        Event { seq: self.seq.into(), ..event }.write_line(&body, &mut self.lines);
        self.seq += 1;
    }

    fn think(&mut self, run: RunId) {
        let (request, usage) = (self.seq, Some(Usage { input: 900, output: 40, ..Usage::default() }));
        self.push((run, None), Request { request, model: "small".into(), ..Request::default() }, Body::default());
        let response = Response { request, usage, cost: Some(0.001), ..Response::default() };
        self.push((run, None), response, Body::text("I will look into that."));
    }

    fn call(&mut self, run: RunId, tool: &str) -> CallId {
        self.think(run);
        let (call, arguments) = (self.seq, Json::of(&serde_json::json!({"query": format!("town {}", self.seq)})));
        let kind = Call { tool: tool.into(), hash: arguments.hash(), ..Call::default() };
        self.push((run, Some(call)), kind, Body::arguments(arguments));
        call
    }

    fn result(&mut self, run: RunId, call: CallId, lines: usize) {
        let text =
            "A \"quoted\" line of ordinary words, naïve or otherwise.\n".repeat(lines) + "ann@mail.org " + self.ending;
        let outcome = Outcome { status: Status::Done, hash: Hash::of(&text), background: false };
        self.push((run, Some(call)), outcome, Body::text(text));
    }

    fn turn(&mut self, run: RunId, lines: usize) {
        let call = self.call(run, "look");
        self.result(run, call, lines);
    }

    fn start(&mut self, parent: Option<RunId>) -> Place {
        let caller = parent.map(|parent| (parent, self.call(parent, "agent")));
        let (run, link) = (self.seq, caller.map(|(parent, call)| Link { parent, call: Some(call), ..Link::default() }));
        let start = Start { agent: "agent".into(), link, ..Start::default() };
        self.push((run, None), start, Body::text(format!("Survey town {run}.")));
        (run, caller)
    }

    fn end(&mut self, (run, caller): Place) {
        self.think(run);
        self.push((run, None), End { status: Status::Done }, Body::text("Surveyed."));
        caller.into_iter().for_each(|(parent, call)| self.result(parent, call, 1));
    }
}
