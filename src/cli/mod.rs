//! The command line.

mod attach;
mod check;
mod diff;
mod export;
mod flags;
mod front;
mod headless;
mod init;
mod rerun;
mod show;
mod trials;

use std::{
    fs::OpenOptions,
    io::{self, IsTerminal, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser, Subcommand};
use flags::RunFlags;
use front::Front;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    process,
    scenario::{Scenario, json_schema},
    session::{self, Plan, code},
    text::visible,
    tui,
};

/// A terminal debugger for agent trees.
///
/// Without a command, lists recent recordings to pick from. `last` stands for the newest recording.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  bough demo                                Watch a scripted trip, with no key
  bough run trip.toml \"Plan a weekend\"      Run a scenario
  bough attach -- python app.py             Debug a program written in another framework
  bough open last                           Browse the newest recording

Exit codes: 0 done; 1 failed, hit a limit or differed; 2 bad usage or input; 3 a call was held with nobody to ask; 130 interrupted."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Draw the screen with ASCII characters only
    #[arg(long, global = true)]
    ascii: bool,
    /// Append a debug log to this file
    #[arg(long, global = true, value_name = "FILE")]
    log: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the built-in trip: a scripted model and canned tools, with no key or files
    #[command(after_help = "Examples:\n  bough demo\n  bough demo --headless --allow tool:book_hotel")]
    Demo {
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Run a scenario
    #[command(after_help = "\
Examples:
  bough run trip.toml \"Plan a weekend in Kochi\"
  bough run trip.toml --ask 'model:*opus*' --max-cost 2
  bough run trip.toml --headless --allow tool:book_hotel --expect 'tool:booker args:2027-03-06'")]
    Run {
        /// A scenario file, or a folder with a scenario.toml
        scenario: PathBuf,
        /// The first message, in place of the scenario's own
        prompt: Option<String>,
        /// Replace every agent's model
        #[arg(long, value_name = "PROVIDER/MODEL")]
        model: Option<String>,
        #[command(flatten)]
        flags: RunFlags,
    },
    Attach(attach::Attach),
    Check(check::Check),
    Init(init::Init),
    /// Browse a recording, a transcript or a trace, and follow it if it grows; or pick one from a folder
    #[command(after_help = "Examples:\n  bough open last\n  bough open trace.json\n  bough open recordings/")]
    Open {
        /// A file, a folder, or `last`
        file: PathBuf,
    },
    Show(show::Show),
    Replay(rerun::Replay),
    Resume(rerun::Resume),
    Fork(rerun::Fork),
    /// Print the JSON Schema of a scenario file, for editors
    #[command(after_help = "Example:\n  bough schema > scenario.schema.json")]
    Schema,
    Diff(diff::Diff),
    Export(export::Export),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  bough completions bash > ~/.local/share/bash-completion/completions/bough")]
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tui::restore_terminal();
        default_hook(panic);
        leave(101);
    }));
    process::allow_more_files();
    let outcome = execute(Cli::parse());
    process::end_all();
    ExitCode::from(outcome.unwrap_or_else(|error| {
        if error.chain().any(|cause| {
            cause.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
        }) {
            return code::DONE;
        }
        say(&format!("{error:#}"));
        code::BAD_INPUT
    }))
}

/// Exits from any thread, with no process left behind.
fn leave(code: i32) -> ! {
    tui::restore_terminal();
    process::end_all();
    std::process::exit(code)
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic if that has gone.
fn say(message: &str) {
    _ = writeln!(io::stderr(), "bough: {}", visible(message));
}

fn execute(cli: Cli) -> Result<u8> {
    cli.log.as_deref().map_or(Ok(()), start_log)?;
    let screen = tui::Options { ascii: cli.ascii };
    match cli.command {
        None => browse(None, screen),
        Some(Command::Open { file }) if file.is_dir() => browse(Some(file), screen),
        Some(Command::Open { file }) => {
            let feed = session::open(&file)?;
            ensure!(io::stdout().is_terminal(), "`bough open` needs a terminal; `bough show` prints a recording");
            Front::new(screen, None)?.screen(tui::Start::Feed(feed))
        }
        Some(Command::Demo { flags }) => flags.run(Plan::run(Scenario::demo(), None, None), screen),
        Some(Command::Run { scenario, prompt, model, flags }) => {
            flags.run(Plan::run(Scenario::load(scenario, model.as_deref())?, model, prompt), screen)
        }
        Some(Command::Attach(attach)) => attach.execute(screen),
        Some(Command::Check(check)) => check.execute(screen),
        Some(Command::Init(init)) => init.execute(),
        Some(Command::Schema) => Ok(io::stdout().write_all(json_schema().as_bytes()).map(|()| code::DONE)?),
        Some(Command::Show(show)) => show.execute(),
        Some(Command::Diff(diff)) => diff.execute(screen),
        Some(Command::Export(export)) => export.execute(),
        Some(Command::Replay(replay)) => replay.execute(screen),
        Some(Command::Resume(resume)) => resume.execute(screen),
        Some(Command::Fork(fork)) => fork.execute(screen),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bough", &mut script);
            io::stdout().write_all(&script)?;
            Ok(code::DONE)
        }
    }
}

fn browse(folder: Option<PathBuf>, screen: tui::Options) -> Result<u8> {
    let front = Front::new(screen, None)?;
    if io::stdout().is_terminal() { front.screen(tui::Start::Picker(folder)) } else { front.list(folder.as_deref()) }
}

/// Other crates log only warnings, since their debug output can hold headers and bodies.
fn start_log(path: &Path) -> Result<()> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    let file = file.with_context(|| format!("cannot open the log {}", path.display()))?;
    let levels = Targets::new().with_default(Level::WARN).with_target("bough", Level::DEBUG);
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_writer(file)).with(levels).init();
    Ok(())
}
