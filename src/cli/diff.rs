//! `bough diff`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::Args;

use super::{
    Front,
    show::{layout, print, print_data, warn_of_damage},
};
use crate::{
    compare::{Comparison, Side},
    report,
    session::{self, code},
    tui,
};

/// Compare two recordings agent by agent. Exits 0 if they are alike, and 1 if not
#[derive(Args)]
#[command(after_help = "\
Examples:
  bough diff good.jsonl last
  bough diff good.jsonl bad.jsonl --tui")]
pub struct Diff {
    /// A recording, a transcript or a trace, or `last`
    a: PathBuf,
    /// The one to compare it with
    b: PathBuf,
    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
    /// Show the two side by side
    #[arg(long, conflicts_with = "json")]
    tui: bool,
    /// List every difference, and not only each agent's first
    #[arg(long, conflicts_with_all = ["json", "tui"])]
    all: bool,
}

impl Diff {
    pub fn execute(self, screen: tui::Options) -> Result<u8> {
        if self.tui {
            let start = tui::Start::Compare(session::open(&self.a)?, session::open(&self.b)?);
            ensure!(io::stdout().is_terminal(), "`bough diff --tui` needs a terminal");
            return Front::new(screen, None)?.screen(start);
        }
        let (a, b) = rayon::join(|| session::load(&self.a), || session::load(&self.b));
        // Freeing a large tree node by node would only delay the exit.
        let loaded = &*Box::leak(Box::new([a?, b?]));
        [&self.a, &self.b].into_iter().zip(loaded).for_each(|(path, loaded)| warn_of_damage(path, loaded));
        let sides = loaded.each_ref().map(|it| Side { tree: &it.tree, bodies: &*it.bodies });
        let (names, comparison) = ([&self.a, &self.b].map(|path| path.display().to_string()), &Comparison::new(sides)?);
        let diff = report::diff::Diff { names, sides, comparison };
        if self.json { print_data(|out| diff.json(out)) } else { print(|out| diff.text(layout(self.all), out)) }?;
        Ok(if comparison.is_alike() { code::DONE } else { code::FAILED })
    }
}
