//! Runs the real binary in a scratch folder, with none of the caller's keys, addresses or files.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Only a test that has already failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const BASE_URLS: [&str; 5] =
    ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_BASE_URL", "OPENROUTER_BASE_URL"];

/// A file of this repository.
pub fn shipped(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Sandbox {
    folder: TempDir,
    env: Vec<(String, String)>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        // Not a URL, so that no test can fall back on a provider's own address.
        let env = BASE_URLS.map(|name| (name.into(), "none".into())).into();
        Self { folder: TempDir::with_prefix("bough é ").unwrap(), env }
    }

    pub fn env<N: ToString, V: ToString>(mut self, variables: impl IntoIterator<Item = (N, V)>) -> Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bough"));
        command.args(args).current_dir(self.folder.path()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.folder.path());
        // A killed process cannot remove its temporary files.
        command.env("TMPDIR", self.folder.path()).envs(self.env.clone());
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        let mut command = self.command(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, mut stderr) = (BufReader::new(child.stdout.take().unwrap()), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let stderr = thread::spawn(move || {
            let mut text = String::new();
            stderr.read_to_string(&mut text).unwrap();
            text
        });
        Running { child, lines, stdout: String::new(), stderr: Some(stderr) }
    }

    pub fn run(&self, args: &[&str]) -> Ended {
        self.start(args).finish()
    }

    /// `bough show --json`.
    pub fn summary(&self, recording: &str) -> Value {
        serde_json::from_str(&self.run(&["show", recording, "--json"]).exits(0).stdout).unwrap()
    }
}

pub struct Running {
    child: Child,
    lines: Receiver<String>,
    stdout: String,
    stderr: Option<JoinHandle<String>>,
}

impl Running {
    /// The next event of this type, under `--json` or `--control`.
    pub fn next(&mut self, kind: &str) -> Value {
        self.try_next(kind).unwrap_or_else(|| {
            panic!(
                "bough ended with no `{kind}` event:\n{}{}",
                self.stdout,
                self.stderr.take().unwrap().join().unwrap()
            )
        })
    }

    /// `None` once bough has ended.
    pub fn try_next(&mut self, kind: &str) -> Option<Value> {
        let events = std::iter::from_fn(|| self.line()).map(|line| serde_json::from_str::<Value>(&line).unwrap());
        events.into_iter().find(|event| event["type"] == kind)
    }

    pub fn send(&mut self, command: Value) {
        // It may have ended since the event that this answers.
        _ = writeln!(self.child.stdin.as_ref().unwrap(), "{command}");
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes stdin, and waits for the exit.
    pub fn finish(mut self) -> Ended {
        self.child.stdin.take();
        self.wait()
    }

    /// Waits for the exit with stdin still open, so that held calls stay held.
    pub fn wait(mut self) -> Ended {
        while self.line().is_some() {}
        let (code, stderr) = (self.child.wait().unwrap().code(), self.stderr.take().unwrap().join().unwrap());
        Ended { code, stdout: std::mem::take(&mut self.stdout), stderr }
    }

    fn line(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert!(line != Err(RecvTimeoutError::Timeout), "bough hangs after:\n{}", self.stdout);
        line.ok().inspect(|line| self.stdout.extend([line, "\n"]))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Ended {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// The events of this type, under `--json` or `--control`.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["type"] == kind).collect()
    }

    /// The status and text of the result of each call to `tool`, in the order of the calls.
    pub fn results(&self, tool: &str) -> Vec<(String, String)> {
        let results = self.events("result");
        let calls = self.events("call").into_iter().filter(|call| call["tool"] == tool);
        let results = calls.filter_map(|call| results.iter().find(|result| result["call"] == call["call"]));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        results.map(|result| (text(&result["status"]), text(&result["text"]))).collect()
    }

    /// The text of the one result of `tool`, which must have this status.
    #[track_caller]
    pub fn result(&self, tool: &str, status: &str) -> String {
        let [(actual, text)] = self.results(tool).try_into().unwrap_or_else(|all| panic!("{tool} gave {all:?}"));
        assert_eq!(actual, status, "{text}");
        text
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
