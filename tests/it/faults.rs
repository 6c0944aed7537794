//! The world around a run goes wrong: the disk, the pipes, the file.

use std::{
    os::unix::fs::PermissionsExt,
    process::{Command, Output, Stdio},
};

use bough::{recording::RecordingReader, tree::Loaded};
use serde_json::json;

use crate::{
    mock::KEY,
    office::*,
    sandbox::{Sandbox, assert_has, shipped},
};

/// Runs bough under these options of `ulimit`.
fn limited(sandbox: &Sandbox, limit: &str, args: &[&str]) -> Output {
    let (bough, mut shell) = (sandbox.command(args), Command::new("sh"));
    shell.args(["-c", &format!("trap '' XFSZ; ulimit {limit}; exec \"$@\""), "sh"]).arg(bough.get_program());
    shell.args(args).env_clear().envs(bough.get_envs().map(|(name, value)| (name, value.unwrap())));
    shell.current_dir(sandbox.path("")).output().unwrap()
}

#[test]
fn more_commands_at_once_than_there_are_descriptors_all_run() {
    let (sandbox, calls) = (Sandbox::new(), ["{ tool = 'nap', arguments = {} }"; 40].join(","));
    let agent = format!("model = 'script', tools = ['nap'], script = [{{ calls = [{calls}] }}]");
    let tool = "description = 'Naps.', read_only = true, command = ['sh', '-c', 'sleep 0.2; ulimit -n']";
    sandbox.write("s.toml", format!("root = 'm'\nagents.m = {{ {agent} }}\ntools.nap = {{ {tool} }}"));
    for (limit, is_raised) in [("-n 96", false), ("-Sn 96", true)] {
        let answer = String::from_utf8(limited(&sandbox, limit, &["run", "s.toml", "Go."]).stdout).unwrap();
        let limits: Vec<u64> = answer.split_whitespace().map(|limit| limit.parse().expect(&answer)).collect();
        assert_eq!((limits.len(), limits[0] > 96), (40, is_raised));
    }
}

#[test]
fn a_call_that_cannot_be_recorded_does_not_run() {
    let plan = json!((0..8).map(|n| [pay(&n.to_string())]).collect::<Vec<_>>()).to_string();
    let mut cut_short = 0;
    for blocks in (8..48).step_by(2) {
        let office = Office::default();
        let args = ["run", "s.toml", &plan, "--allow", "tool:pay", "--record", "run.jsonl"];
        // A limit on file size fails a write just as a full disk does.
        let output = limited(&office.sandbox, &format!("-f {blocks}"), &args);
        let recording = office.sandbox.read("run.jsonl");
        let recorded =
            recording.lines().filter(|line| line.contains("\"type\":\"exec\"") && line.ends_with('}')).count();
        assert!(office.ledger().len() <= recorded, "{blocks} blocks");
        if !output.status.success() {
            assert_has(&String::from_utf8_lossy(&output.stderr), "cannot write the recording");
            cut_short += usize::from(
                !office.ledger().is_empty() && office.sandbox.summary("run.jsonl")["status"] == "unfinished",
            );
        }
    }
    assert!(cut_short > 3);
}

#[test]
fn a_closed_stdout_interrupts_the_run() {
    let office = Office::default();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = office.sandbox.command(&["run", "s.toml", "wait", "--json"]);
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!(output.status.code(), Some(130), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn every_prefix_of_a_recording_opens() {
    let (whole, sandbox) =
        (std::fs::read(shipped("tests/fixtures/recordings/format-1.jsonl")).unwrap(), Sandbox::new());
    let mut rng = fastrand::Rng::with_seed(1);
    for len in (0..200).map(|_| rng.usize(..=whole.len())) {
        sandbox.write("cut", &whole[..len]);
        let loaded = Loaded::read(&mut RecordingReader::open(&sandbox.path("cut")).unwrap()).unwrap();
        let lines =
            whole[..len].iter().filter(|&&byte| byte == b'\n').count() + usize::from(whole.get(len) == Some(&b'\n'));
        assert_eq!(loaded.tree.entries().len(), lines);
        assert!(loaded.damaged <= 1 && (0..lines as u32).all(|row| loaded.body(row).is_ok()));
    }
}

#[test]
fn a_recording_is_private_holds_no_key_and_rebuilds_each_request() {
    let office = Office::default();
    office.run(&json!([[look("x"), clerk(json!([[look("y")]]))]]), &["--log", "log"]).exits(0);
    let path = office.sandbox.path("run.jsonl");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&office.sandbox.read("log"), "finished");
    assert!(!(office.sandbox.read("run.jsonl") + &office.sandbox.read("log")).contains(KEY));
    let loaded = Loaded::read(&mut RecordingReader::open(&path).unwrap()).unwrap();
    for (asked, id) in office.mock.requests().iter().zip(1..) {
        assert_eq!(loaded.tree.rebuild(id, &*loaded.bodies).unwrap().body(), asked.body);
    }
}

#[test]
fn a_missing_key_is_named_before_anything_starts() {
    let sandbox = Sandbox::new().env([("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")]);
    assert_has(&sandbox.write("s.toml", SCENARIO).run(&["run", "s.toml", "go"]).exits(2).stderr, "OPENAI_API_KEY");
    assert_has(&sandbox.run(&["show", "last"]).exits(2).stderr, "no recording yet");
}

#[test]
fn text_from_a_run_cannot_drive_the_terminal() {
    let office = Office::default();
    let ended = office.sandbox.run(&["run", "s.toml", &json!([[look("\x1b[2J\u{202E}")]]).to_string()]).exits(0);
    assert_eq!(ended.stdout, "heard 1: saw \\x1b[2J<U+202E>\n");
    let listing = office.sandbox.run(&[]).exits(0).stdout;
    assert_has(&listing, "done");
    assert!(!(ended.stderr + &listing).contains(['\x1b', '\u{202E}']));
}
