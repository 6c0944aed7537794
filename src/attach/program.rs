//! The program that is being debugged.

use std::{
    ffi::OsString,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::mpsc::{UnboundedSender, unbounded_channel},
    task::JoinSet,
};

use super::Log;
use crate::{
    feed::{Outputs, Update},
    process::{self, Child},
};

/// How long output may go on after the program has ended, as it can from a daemon that it left.
const LAST_WORDS: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// Never empty.
    pub words: Vec<OsString>,
    pub folder: PathBuf,
}

/// Who has the terminal's streams.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    /// The screen has them, and the program gets a pane.
    Screen,
    /// The program has them.
    Shared,
    /// Stdout carries events, so the program's goes to stderr. With `control`, stdin carries commands.
    Events { control: bool },
}

/// Where the screen finds a program's output.
#[derive(Clone)]
pub struct Pane {
    pub log: Log,
    pub outputs: Outputs,
}

pub struct Running {
    child: Child,
    input: Option<UnboundedSender<String>>,
    output: JoinSet<()>,
}

impl Program {
    pub(super) fn start(
        &self,
        variables: impl Iterator<Item = (String, String)>,
        streams: Streams,
        pane: &Pane,
    ) -> Result<Running> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(&self.folder).envs(variables);
        match streams {
            Streams::Screen => {
                // Python would hold its output back, since a pipe is not a terminal.
                command.env("PYTHONUNBUFFERED", "1");
                command = process::piped(command);
            }
            Streams::Shared => {}
            Streams::Events { control } => {
                command.stdout(io::stderr()).stdin(if control { Stdio::piped() } else { Stdio::inherit() });
            }
        }
        let mut child = process::spawn(command).with_context(|| format!("cannot start {}", self.words[0].display()))?;
        let mut output = JoinSet::new();
        child.stdout.take().map(|stdout| output.spawn(pane.clone().show(stdout)));
        child.stderr.take().map(|stderr| output.spawn(pane.clone().show(stderr)));
        let input = child.stdin.take().map(|mut stdin| {
            let (input, mut lines) = unbounded_channel::<String>();
            let pane = pane.clone();
            tokio::spawn(async move {
                while let Some(line) = lines.recv().await
                    && stdin.write_all(line.as_bytes()).await.is_ok()
                {
                    pane.push(line);
                }
            });
            input
        });
        Ok(Running { child, input, output })
    }
}

impl Running {
    pub fn input(&self, line: String) -> Result<(), &'static str> {
        self.input.as_ref().and_then(|input| input.send(line + "\n").ok()).ok_or("the program has closed its input")
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// The exit code, as a shell would give it. Safe to cancel.
    pub async fn wait(&mut self) -> Result<u8> {
        let status = self.child.wait().await.context("cannot wait for the program")?;
        _ = tokio::time::timeout(LAST_WORDS, async { while self.output.join_next().await.is_some() {} }).await;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }
}

impl Pane {
    fn push(&self, text: String) {
        if self.outputs.push("program", &self.log.secrets.mask(text)) {
            self.log.recorder.announce(Update::Output);
        }
    }

    /// Passes on even half a line, which may be a prompt.
    async fn show(self, mut stream: impl AsyncRead + Unpin) {
        let mut bytes = Vec::with_capacity(64 << 10);
        while let Ok(1..) = stream.read_buf(&mut bytes).await {
            let torn = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            self.push(String::from_utf8_lossy(bytes.drain(..bytes.len() - torn).as_slice()).into_owned());
        }
    }
}

/// Gives the operator the variables to export: on the terminal, and in a file that lasts as long as the value.
pub fn export(variables: &[(String, String)], streams: Streams, pane: &Pane) -> Result<NamedTempFile> {
    let line = |(name, value): &(String, String)| Ok(format!("export {name}={}\n", shlex::try_quote(value)?));
    let lines = variables.iter().map(line).collect::<Result<String>>()?;
    let mut file = tempfile::Builder::new().prefix("bough-").suffix(".sh").tempfile()?;
    file.write_all(lines.as_bytes()).context("cannot write the variables to a file")?;
    match streams {
        Streams::Screen => pane.push(lines),
        Streams::Shared => io::stdout().write_all(lines.as_bytes())?,
        Streams::Events { .. } => io::stderr().write_all(lines.as_bytes())?,
    }
    Ok(file)
}
