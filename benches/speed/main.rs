//! `cargo bench` runs every group, and `cargo bench -- NAME` one of them.

mod import;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/mock.rs"]
mod mock;
mod proxy;
mod report;
mod runtime;
mod screen;

use std::time::{Duration, Instant};

const GROUPS: &[(&str, fn())] = &[
    // First, since a launch in a terminal forks this process, which is slow once it has grown.
    ("screen", screen::run),
    ("import", import::run),
    ("proxy", proxy::run),
    ("report", report::run),
    ("runtime", runtime::run),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in GROUPS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)) {
        println!("# {name}");
        run();
    }
}

/// The median time of `rounds` runs.
fn median(rounds: usize, mut work: impl FnMut()) -> Duration {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    let mut times: Vec<_> = (0..rounds).map(time).collect();
    times.sort();
    times[rounds / 2]
}
