//! The flags that everything that runs takes.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::Result;
use clap::Args;

use super::{Front, headless::Style};
use crate::{
    feed::Feed,
    filter::Filter,
    gate::Rules,
    session::{Options, Plan},
    tui,
};

#[derive(Args, Clone)]
pub struct RunFlags {
    /// No TUI: progress goes to stderr and the answer to stdout. Implied when stdout is not a terminal
    #[arg(long, help_heading = "Output")]
    headless: bool,
    /// Headless, with one JSON event a line on stdout
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// As --json, and read JSON commands from stdin
    #[arg(long, help_heading = "Output")]
    control: bool,
    /// With --control, wait for follow-up messages until stdin ends
    #[arg(long, requires = "control", help_heading = "Output")]
    stay: bool,
    /// Leave progress out of stderr
    #[arg(long, short, help_heading = "Output")]
    quiet: bool,
    /// Where the recording goes; an existing file is refused
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    record: Option<PathBuf>,
    /// Run this shell command at a hold or a finish, with the news in $BOUGH_MESSAGE
    #[arg(long, value_name = "COMMAND", help_heading = "Output")]
    notify: Option<String>,

    /// Let matching calls run, such as 'tool:book_*'
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = "Rules")]
    allow: Vec<Filter>,
    /// Hold matching calls
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = "Rules")]
    ask: Vec<Filter>,
    /// Deny matching calls
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = "Rules")]
    deny: Vec<Filter>,
    /// Do not hold matching calls for repeating a side effect
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = "Rules")]
    allow_repeat: Vec<Filter>,
    /// Stop before matching calls; with type:request or type:result, at those
    #[arg(long = "break", value_name = "FILTER", allow_hyphen_values = true, help_heading = "Rules")]
    breakpoints: Vec<Filter>,
    /// Stop before the first live action
    #[arg(long, help_heading = "Rules")]
    paused: bool,
    /// The cost limit for the whole tree
    #[arg(long, value_name = "USD", value_parser = dollars, help_heading = "Rules")]
    max_cost: Option<f64>,

    /// Exit 1 unless some event matches
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = "Assertions")]
    expect: Vec<Filter>,
    /// Exit 1 if any event matches
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true, help_heading = "Assertions")]
    forbid: Vec<Filter>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or("expected an amount in US dollars, such as 0.50")
}

impl RunFlags {
    pub fn has_screen(&self) -> bool {
        !(self.headless || self.json || self.control) && io::stdout().is_terminal()
    }

    pub fn style(&self) -> Style {
        Style { json: self.json || self.control, control: self.control, quiet: self.quiet }
    }

    pub fn options(&self) -> Options {
        let Self {
            record, notify, allow, ask, deny, allow_repeat, breakpoints, paused, max_cost, expect, forbid, ..
        } = self.clone();
        let (rules, is_attended, stays) = (
            Rules { allow, ask, deny, allow_repeat },
            self.has_screen() || self.control,
            self.has_screen() || self.stay,
        );
        Options {
            record,
            rules,
            breakpoints,
            paused,
            expect,
            forbid,
            max_cost,
            notify,
            is_attended,
            stays,
            awaits_exit: false,
        }
    }

    pub fn front(&self, screen: tui::Options) -> Result<Front> {
        Front::new(screen, self.notify.clone())
    }

    pub fn run(&self, plan: Plan, screen: tui::Options) -> Result<u8> {
        let front = self.front(screen)?;
        let feed = front.sessions.start(plan, self.options())?;
        self.follow(&front, feed)
    }

    /// Shows a live session to its end, and returns the exit code.
    pub fn follow(&self, front: &Front, feed: Feed) -> Result<u8> {
        if self.has_screen() { front.screen(tui::Start::Feed(feed)) } else { front.headless(feed, self.style()) }
    }
}
