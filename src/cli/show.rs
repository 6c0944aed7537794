//! `bough show`, and the stdout that it shares with `check`, `diff` and `export`.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::Args;

use super::say;
use crate::{
    filter::Filter,
    report::{self, Layout},
    session::{self, code},
    text::{plural, visible},
    tree::Loaded,
};

/// Of text that goes to a pipe or a file.
const WIDTH: usize = 120;
const WIDTHS: std::ops::RangeInclusive<usize> = 50..=160;

/// Print a recording, a transcript or a trace: its tree, totals and findings, and where time and cost went
#[derive(Args)]
#[command(after_help = "\
Examples:
  bough show last
  bough show run.jsonl --json | jq .cost
  bough show run.jsonl --events --filter 'under:booker status:failed'")]
pub struct Show {
    /// A recording, a transcript or a trace, or `last`
    file: PathBuf,
    /// Print a summary as JSON
    #[arg(long, conflicts_with_all = ["events", "filter"])]
    json: bool,
    /// Print the events as JSON lines
    #[arg(long)]
    events: bool,
    /// Print only the events that match
    #[arg(long, requires = "events", allow_hyphen_values = true)]
    filter: Option<Filter>,
    /// List every call and finding, and the whole answer
    #[arg(long, conflicts_with_all = ["json", "events"])]
    all: bool,
}

impl Show {
    pub fn execute(self) -> Result<u8> {
        let loaded = session::load(&self.file)?;
        if self.json {
            print_data(|out| report::summary(&loaded, out))?;
        } else if self.events {
            print_data(|out| report::events(&loaded, self.filter.as_ref(), out))?;
            warn_of_damage(&self.file, &loaded);
        } else {
            print(|out| Ok(report::text(&loaded, layout(self.all), out)?))?;
        }
        // Freeing a large tree node by node would only delay the exit.
        std::mem::forget(loaded);
        Ok(code::DONE)
    }
}

pub fn warn_of_damage(path: &Path, loaded: &Loaded) {
    if loaded.damaged > 0 {
        say(&format!("{} skipped in {}", plural(loaded.damaged, "damaged line"), path.display()));
    }
}

pub fn layout(all: bool) -> Layout {
    let is_terminal = io::stdout().is_terminal();
    let columns = is_terminal.then(crossterm::terminal::size).and_then(Result::ok).map(|(columns, _)| columns.into());
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    Layout {
        width: columns.unwrap_or(WIDTH).clamp(*WIDTHS.start(), *WIDTHS.end()),
        color: is_terminal && !is_plain,
        all,
    }
}

/// A closed pipe ends the output, and is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(()),
        written => written,
    }
}

/// Prints text that has to stay exact for a program, and so is made safe only for a terminal.
pub fn print_data(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if !io::stdout().is_terminal() {
        return print(write);
    }
    let mut data = Vec::new();
    write(&mut data)?;
    print(|out| Ok(out.write_all(visible(&String::from_utf8_lossy(&data)).as_bytes())?))
}
