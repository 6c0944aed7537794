//! Other tools' recordings. Every fixture tells a version of one story: a manager asks scouts about the weather.

mod adk;
mod claude;
mod codex;
mod damage;
mod otel;

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use bough::{
    event::{Bodies, Body, BodyRef, Kind},
    feed::{Progress, Reader},
    import,
    tree::{Loaded, Tree},
};
use tempfile::TempDir;

use crate::sandbox::{Sandbox, assert_has, shipped};

fn fixture(name: &str) -> PathBuf {
    Path::new(&shipped("tests/fixtures/import")).join(name)
}

fn load(path: impl AsRef<Path>) -> Loaded {
    Loaded::read(&mut *import::open(path.as_ref()).unwrap()).unwrap()
}

fn load_text(text: impl AsRef<[u8]>) -> Loaded {
    /// Keeps the file for as long as its bodies can be read.
    struct Kept {
        bodies: Arc<dyn Bodies>,
        _folder: TempDir,
    }
    impl Bodies for Kept {
        fn read(&self, at: BodyRef) -> anyhow::Result<Body> {
            self.bodies.read(at)
        }
    }
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("file"), text).unwrap();
    let loaded = load(folder.path().join("file"));
    Loaded { bodies: Arc::new(Kept { bodies: loaded.bodies, _folder: folder }), ..loaded }
}

/// A line for each run: its id, link, status, counts of model calls, tool calls and errors, task and answer.
fn outline(loaded: &Loaded) -> String {
    let (tree, mut out) = (&loaded.tree, String::new());
    for run in tree.roots().flat_map(|root| tree.subtree(root.id)) {
        let Kind::Start(start) = &tree.event(run.life.start()).kind else { panic!("a run begins with its start") };
        let call = run.call().map(|call| &tree.event(tree.call(call).unwrap().life.start()).kind);
        let short = |id: Option<&str>| id.unwrap_or_default().trim_start_matches('0').to_owned();
        let call =
            if let Some(Kind::Call(call)) = call { format!(" by {}", short(call.id.as_deref())) } else { "".into() };
        let mark = run.link.map_or("", |link| {
            if link.guess {
                "?"
            } else if link.handoff {
                "»"
            } else {
                ""
            }
        });
        let text = |row| loaded.body(row).unwrap().text;
        let (indent, id, own) = ("  ".repeat(run.depth as usize), short(start.source_id.as_deref()), run.own);
        let (status, task, answer) =
            (run.life.last().name(), text(run.life.start()), run.end.map(text).unwrap_or_default());
        let counts = format!("{}/{}/{}", own.model_calls, own.tool_calls, own.errors);
        let line = format!("{indent}{} [{id}{call}{mark}] {status} {counts} {task} → {answer}", run.name());
        writeln!(out, "{}", line.trim_end()).unwrap();
    }
    out
}

fn bodies(loaded: &Loaded, kind: &str) -> Vec<Body> {
    let rows = loaded.tree.story().filter(|&row| loaded.tree.event(row).kind.name() == kind);
    rows.map(|row| loaded.body(row).unwrap()).collect()
}

fn texts(loaded: &Loaded, kind: &str) -> Vec<String> {
    bodies(loaded, kind).iter().map(|body| body.argument_text().to_owned()).collect()
}

/// Input and output.
fn tokens(tree: &Tree) -> (u64, u64) {
    tree.totals().tokens().map(|usage| (usage.input, usage.output)).unwrap()
}

fn findings(loaded: &Loaded) -> Vec<&str> {
    loaded.tree.findings().all().map(|finding| finding.message.as_str()).collect()
}

fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
    std::io::Write::write_all(&mut file, bytes.as_ref()).unwrap();
}

/// A file that is read again and again as it grows.
struct Follower {
    reader: Box<dyn Reader>,
    loaded: Loaded,
}

impl Follower {
    fn new(path: &Path) -> Self {
        let mut reader = import::open(path).unwrap();
        Self { loaded: Loaded::read(&mut *reader).unwrap(), reader }
    }

    fn poll(&mut self) -> anyhow::Result<Progress> {
        self.reader.read_all(&mut |entries| self.loaded.tree.extend(entries))
    }
}

/// Writes the lines of a fixture's files in order of time, each in two halves, while the first file is followed.
fn follow(folder: &TempDir, source: &str, names: &[&str]) -> Follower {
    let mut lines = Vec::new();
    for name in names {
        let text = fs::read_to_string(fixture(source).join(name)).unwrap();
        let time = |line: &str| line.split_once("\"timestamp\":").map(|(_, rest)| rest[..25].to_owned());
        lines.extend(text.lines().map(|line| (time(line), folder.path().join(name), format!("{line}\n"))));
    }
    lines.sort_by(|a, b| a.0.cmp(&b.0));
    let first = lines.iter().position(|(.., line)| line.contains("Kannur or Kochi?")).unwrap();
    lines.drain(..=first).for_each(|(_, path, line)| append(&path, line));
    let mut follower = Follower::new(&folder.path().join(names[0]));
    for (_, path, line) in lines {
        for half in <[&str; 2]>::from(line.split_at(line.len() / 2)) {
            append(&path, half);
            let progress = follower.poll().unwrap();
            assert!(progress.damaged == 0 && !progress.is_over && follower.reader.is_growing());
        }
    }
    follower
}

#[test]
fn a_folder_lists_its_roots_and_no_children() {
    let found = import::in_folder(&fixture(""));
    let name = |path: &Path| path.strip_prefix(fixture("")).unwrap().display().to_string();
    let mut listed: Vec<_> = found.iter().map(|it| format!("{}: {}", it.source, name(&it.path))).collect();
    listed.sort();
    insta::assert_snapshot!(listed.join("\n"), @r"
    ADK: adk/trip.session.json
    Claude Code: claude/background/trip.jsonl
    Claude Code: claude/beside/trip.jsonl
    Claude Code: claude/folder/trip.jsonl
    Claude Code: claude/inline/trip.jsonl
    OpenTelemetry: otel/genai.json
    OpenTelemetry: otel/openinference.json
    OpenTelemetry: otel/openllmetry.json
    OpenTelemetry: otel/vercel.json
    ");
    assert_eq!(import::in_folder(&fixture("codex")).iter().map(|it| it.source).collect::<Vec<_>>(), ["Codex"; 2]);
}

#[test]
fn the_picker_lists_this_projects_sessions_only() {
    let (sandbox, read) = (Sandbox::new(), |name| fs::read_to_string(fixture(name)).unwrap());
    let project = sandbox.path("").canonicalize().unwrap().display().to_string();
    let dashed = project.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let rollout = read("codex/sessions/2026/03/01/rollout-root.jsonl");
    sandbox
        .write(&format!(".claude/projects/{dashed}/ours.jsonl"), read("claude/beside/trip.jsonl"))
        .write(&format!(".claude/projects/{dashed}/agent-kochi-1.jsonl"), read("claude/beside/agent-kochi-1.jsonl"))
        .write(".claude/projects/-elsewhere/theirs.jsonl", read("claude/beside/trip.jsonl"))
        .write(".codex/sessions/2026/03/01/rollout-ours.jsonl", rollout.replace("/work/trips", &project))
        .write(".codex/sessions/2026/03/01/rollout-theirs.jsonl", &rollout);
    let listing = sandbox.run(&[]).exits(0).stdout;
    let rows: Vec<_> = listing.lines().filter(|row| row.contains(".jsonl")).collect();
    assert_eq!(rows.len(), 2, "{listing}");
    assert!(
        rows.iter().all(|row| row.contains("Kannur or Kochi?") && row.contains('$') && row.ends_with("ours.jsonl"))
    );
}

#[test]
fn a_file_of_no_known_format_gets_the_list_of_formats() {
    let vocabulary = format!("{{{}\"end\":0}}", (0..200_000).map(|n| format!("\"{n}\":0,")).collect::<String>());
    let files: [(&[u8], &str); 6] = [
        (vocabulary.as_bytes(), "no known format"),
        (b"", "is empty"),
        (b"name,city\n", "no known format"),
        (br#"{"data": {"spans": 3}, "events": [1]}"#, "no known format"),
        (b"\x1f\x8b\x08", "unpack it first"),
        (&[b'['; 100_000], "no known format"),
    ];
    for (bytes, cause) in files {
        let stderr = Sandbox::new().write("file", bytes).run(&["show", "file"]).exits(2).stderr;
        for part in [cause, "its own recordings", "Claude Code", "Codex", "Jaeger", "ADK"] {
            assert_has(&stderr, part);
        }
    }
}
