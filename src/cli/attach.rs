//! `bough attach`.

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::RunFlags;
use crate::{
    attach::{Choice, Program, Streams},
    session::{Attachment, Replay},
    tui,
};

/// Debug an unmodified program through a proxy on loopback
///
/// Without a command, prints the variables to export and listens.
#[derive(Args)]
#[command(after_help = "\
Examples:
  bough attach -- python app.py
  bough attach --ask 'tool:book_*' -- python app.py
  bough attach --replay last --fork --allow 'tool:ask_*' -- python app.py
  bough attach --upstream http://localhost:11434/v1")]
pub struct Attach {
    /// Answer from this recording, and stop at the first request that is not in it
    #[arg(long, value_name = "RECORDING")]
    replay: Option<PathBuf>,
    /// With --replay, send what is not in the recording to the model
    #[arg(long, requires = "replay")]
    fork: bool,
    /// Forward OpenAI's requests there. NAME is openai, anthropic, gemini, azure, vertex or a base URL variable
    #[arg(long, value_name = "[NAME=]URL")]
    upstream: Vec<Choice>,
    /// Take base URLs and keys from this file, over those in the environment
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: RunFlags,
}

impl Attach {
    pub fn execute(self, screen: tui::Options) -> Result<u8> {
        let Self { replay, fork, upstream, env_file, command, flags } = self;
        let folder = std::env::current_dir().context("the working folder has gone")?;
        let attachment = Attachment {
            program: (!command.is_empty()).then_some(Program { words: command, folder }),
            upstreams: upstream,
            env_file,
            replay: replay.map(|path| Replay::read(&path, fork)).transpose()?,
        };
        let streams = match flags.style() {
            _ if flags.has_screen() => Streams::Screen,
            style if style.json => Streams::Events { control: style.control },
            _ => Streams::Shared,
        };
        let front = flags.front(screen)?;
        let feed = front.sessions.attach(attachment, flags.options(), streams)?;
        flags.follow(&front, feed)
    }
}
