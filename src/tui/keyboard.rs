//! Reads the terminal on a thread of its own. Each key gets the time at which it came, however busy the screen is,
//! and a terminal that has hung up, which crossterm would read for ever, cannot hold up the exit.

use std::{io, thread, time::Instant};

use anyhow::{Context, Result};
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Keyboard {
    events: UnboundedReceiver<(io::Result<Event>, Instant)>,
    reading: DropGuard,
}

impl Keyboard {
    pub fn new() -> Result<Self> {
        let ((sender, events), stop) = (unbounded_channel(), CancellationToken::new());
        let (reading, runtime) = (stop.clone().drop_guard(), tokio::runtime::Builder::new_current_thread().build()?);
        let read = async move {
            let mut stream = EventStream::new();
            while let Some(Some(event)) = stop.run_until_cancelled(stream.next()).await {
                _ = sender.send((event, Instant::now()));
            }
        };
        thread::Builder::new().name("keyboard".into()).spawn(move || runtime.block_on(read))?;
        Ok(Self { events, reading })
    }

    pub async fn next(&mut self) -> Result<(Event, Instant)> {
        let (event, time) = self.events.recv().await.context("the terminal has closed")?;
        Ok((event.context("cannot read the terminal")?, time))
    }

    pub fn has_more(&self) -> bool {
        !self.events.is_empty()
    }

    /// Stops reading, so that another program gets every key. What was typed ahead is dropped.
    pub async fn release(mut self) {
        drop(self.reading);
        while self.events.recv().await.is_some() {}
    }
}
