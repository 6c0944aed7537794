//! Joins sessions to a front end. Sessions have a thread of their own, so an editor or a slow pipe stalls none.

use std::{
    io::{self, Write},
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::Result;
use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use super::{headless, leave, say};
use crate::{
    feed::{Feed, Host},
    session::{Exit, Sessions, code},
    text::{one_line, visible},
    tui,
};

/// Replaying a deep tree builds and drops its record recursively.
const STACK_BYTES: usize = 64 << 20;

/// After a signal, how long a front end that is stuck on a full pipe may keep bough alive.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Front {
    pub sessions: Arc<Sessions>,
    /// Cancelled by a signal.
    pub quit: CancellationToken,
    screen: tui::Options,
    /// For this thread.
    runtime: Runtime,
}

impl Front {
    pub fn new(screen: tui::Options, notify: Option<String>) -> Result<Self> {
        let background = Builder::new_current_thread().enable_all().build()?;
        let (sessions, quit) = (Arc::new(Sessions::new(background.handle().clone(), notify)), CancellationToken::new());
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signal, sessions, quit) =
                (background.block_on(async { signal(kind) })?, sessions.clone(), quit.clone());
            background.spawn(async move {
                signal.recv().await;
                sessions.interrupt();
                quit.cancel();
                tokio::time::sleep(PATIENCE).await;
                leave(code::INTERRUPTED.into());
            });
        }
        let serve = move || background.block_on(std::future::pending::<()>());
        thread::Builder::new().name("sessions".into()).stack_size(STACK_BYTES).spawn(serve)?;
        Ok(Self { sessions, quit, screen, runtime: Builder::new_current_thread().enable_all().build()? })
    }

    /// Prints a live session to its end, then its answer, and returns the exit code.
    pub fn headless(&self, feed: Feed, style: headless::Style) -> Result<u8> {
        let printed = self.print(feed, style);
        let exit = report(&self.exits(), style.quiet);
        match printed.answer().filter(|_| !style.json).map(|answer| writeln!(io::stdout(), "{}", visible(&answer))) {
            Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(exit),
        }
    }

    pub fn print(&self, feed: Feed, style: headless::Style) -> headless::Printed {
        if self.quit.is_cancelled() {
            self.sessions.interrupt();
        }
        headless::print(feed, style, || self.sessions.interrupt())
    }

    /// `None` if a signal came first.
    pub fn until_signal<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(self.quit.run_until_cancelled(work))
    }

    pub fn exits(&self) -> Vec<Exit> {
        self.runtime.block_on(self.sessions.exits())
    }

    pub fn screen(&self, start: tui::Start) -> Result<u8> {
        let shown = self.runtime.block_on(tui::run(self.sessions.clone(), start, self.screen, self.quit.clone()));
        self.sessions.interrupt();
        let code = report(&self.exits(), false);
        if self.quit.is_cancelled() { Ok(code::INTERRUPTED) } else { shown.map(|()| code) }
    }

    /// The picker, for a pipe.
    pub fn list(&self, folder: Option<&Path>) -> Result<u8> {
        const MOST: usize = 20;
        let (recent, mut out) = (self.sessions.recent(folder), io::stdout().lock());
        for recent in recent.iter().take(MOST) {
            let time = jiff::Timestamp::from_microsecond(recent.modified as i64)?
                .to_zoned_datetime(jiff::tz::TimeZone::system());
            let (status, cost, prompt) = match self.sessions.describe(&recent.path) {
                Ok(about) => (about.status.name(), about.cost, about.prompt),
                Err(error) => ("unreadable", String::new(), format!("{error:#}")),
            };
            let (time, path) = (time.strftime("%Y-%m-%d %H:%M"), recent.path.to_string_lossy());
            writeln!(out, "{time}  {status:10} {cost:>8}  {:40}  {}", one_line(&prompt, 40), visible(&path))?;
        }
        if recent.len() > MOST {
            writeln!(out, "and {} older", recent.len() - MOST)?;
        }
        writeln!(out, "`bough demo` runs the built-in trip.")?;
        Ok(code::DONE)
    }
}

/// Says how each session ended. The code is the last one's, which is the fork that the operator ended up with.
fn report(exits: &[Exit], quiet: bool) -> u8 {
    for exit in exits {
        exit.problems.iter().for_each(|problem| say(problem));
        let Some(path) = exit.recording.as_ref().filter(|_| !quiet).map(|path| path.to_string_lossy()) else {
            continue;
        };
        match shlex::try_quote(&path) {
            Ok(quoted) if exit.is_resumable => say(&format!("recorded; to go on: bough resume {quoted}")),
            _ => say(&format!("recorded in {path}")),
        }
    }
    exits.last().map_or(code::DONE, |exit| exit.code)
}
