//! The screen: shows a tree, and turns keys into commands.

use std::{path::PathBuf, sync::Arc};

use tokio_util::sync::CancellationToken;

use crate::feed::{Feed, Host};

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

/// Runs until the operator quits or `quit` is cancelled. It blocks its thread while an editor or pager is open.
pub async fn run(
    _host: Arc<dyn Host>,
    _start: Start,
    _options: Options,
    quit: CancellationToken,
) -> anyhow::Result<()> {
    quit.cancelled().await;
    Ok(())
}

/// Gives the terminal back as it was found. Does nothing if it is not taken.
pub fn restore_terminal() {}
