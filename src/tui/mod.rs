//! The screen: shows a tree, and turns keys into commands.
//!
//! [`App`] holds all of its state and never touches the terminal or a clock, so tests and benchmarks drive it as the
//! loop below does.

mod app;
mod areas;
mod detail;
mod doc;
mod draw;
mod form;
mod keyboard;
mod keys;
mod overlay;
mod page;
mod picker;
mod source;
mod terminal;
mod theme;
mod view;

use std::{
    future::poll_fn,
    mem::ManuallyDrop,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
pub use app::{App, Effect};
use crossterm::style::Colored;
use keyboard::Keyboard;
use terminal::Terminal;
pub use terminal::restore_terminal;
use tokio_util::sync::CancellationToken;

use crate::{
    event::Micros,
    feed::{Feed, Host},
};

/// What the screen opens with.
pub enum Start {
    Feed(Feed),
    /// Recent recordings, or those in a folder.
    Picker(Option<PathBuf>),
    Compare(Feed, Feed),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub ascii: bool,
}

/// How long loading and searching go on between two looks at the keyboard.
const SLICE: Duration = Duration::from_millis(4);
/// The least time between frames that no key has asked for.
const FRAME_GAP: Duration = Duration::from_millis(25);

/// Runs until the operator quits or `quit` is cancelled.
pub async fn run(host: Arc<dyn Host>, start: Start, options: Options, quit: CancellationToken) -> Result<()> {
    let (epoch, started) = (crate::recording::now(), Instant::now());
    let micros = |time: Instant| epoch + (time - started).as_micros() as Micros;
    // Dropping it would close the sessions' commands before the caller has interrupted them, and a session with
    // nobody to ask denies what is held. Leaving, even by a panic, must decide nothing.
    let mut app = ManuallyDrop::new(App::new(host, start, options));
    app.has_colour = !Colored::ansi_color_disabled();
    let (mut terminal, mut keyboard) = (Terminal::new()?, Keyboard::new()?);
    // When the next frame is wanted, and the earliest that new events may have one.
    let (mut due, mut rested) = (Some(started), started);
    loop {
        app.work(Instant::now() + SLICE);
        while let Some(effect) = app.next_effect() {
            if effect == Effect::Quit {
                return Ok(());
            } else if effect.needs_terminal() {
                quit.run_until_cancelled(keyboard.release()).await;
                perform(effect, &mut app, &mut terminal, &quit).await;
                keyboard = Keyboard::new()?;
            } else {
                perform(effect, &mut app, &mut terminal, &quit).await;
            }
        }
        if app.has_changed() {
            due = due.into_iter().chain([rested]).min();
        }
        let now = Instant::now();
        if due.is_some_and(|due| due <= now) && !keyboard.has_more() {
            let painted = terminal.paint(app.title(), |buffer| app.draw(buffer, micros(now)));
            painted.context("cannot write to the terminal")?;
            // A flood of events gets at most a fifth of the time for drawing.
            rested = Instant::now() + FRAME_GAP.max(4 * now.elapsed());
            due = app.next_frame().map(|wait| rested.max(now + wait));
        }
        tokio::select! {
            biased;
            () = quit.cancelled() => return Ok(()),
            next = keyboard.next() => {
                let (event, time) = next?;
                due = app.input(event, micros(time)).then_some(time).or(due);
            }
            () = poll_fn(|context| app.poll(context)) => tokio::task::yield_now().await,
            () = tokio::time::sleep_until(due.unwrap_or(started).into()), if due.is_some() => {}
        }
    }
}

async fn perform(effect: Effect, app: &mut App, terminal: &mut Terminal, quit: &CancellationToken) {
    let outcome = match effect {
        Effect::Bell => terminal.bell().map_err(Into::into),
        Effect::Copy(text) => terminal.copy(&text).map_err(Into::into),
        Effect::Mouse(is_on) => terminal.set_mouse(is_on).map_err(Into::into),
        Effect::Suspend => terminal.suspend().map_err(Into::into),
        Effect::Page(text) => terminal.page(&text, quit).await,
        Effect::Edit { text, suffix } => terminal.edit(&text, suffix, quit).await.map(|text| app.edited(&text)),
        Effect::EditScenario(path) => terminal.edit_file(&path, quit).await.and_then(|()| app.edited_scenario()),
        Effect::Redraw | Effect::Quit => {
            terminal.forget();
            Ok(())
        }
    };
    app.report(outcome);
}
