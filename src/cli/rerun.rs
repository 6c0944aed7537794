//! `bough replay`, `bough resume` and `bough fork`.

use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::{RunFlags, trials};
use crate::{
    event::{Json, Kind, Mode, RequestId},
    feed::Edit,
    filter::Filter,
    scenario::Scenario,
    session::{Plan, Recorded},
    text::visible,
    tree::{Row, Tree},
    tui,
};

/// Run again from recorded answers alone, with no key, server or side effect
#[derive(Args)]
#[command(after_help = "\
Examples:
  bough replay last
  bough replay golden.jsonl --scenario trip.toml --headless     A regression test: exit 1 if a request differs")]
pub struct Replay {
    recording: PathBuf,
    /// Use this scenario in place of the recorded one, and stop at the first difference
    #[arg(long)]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

/// Go on with an unfinished run, repeating no finished call
#[derive(Args)]
#[command(after_help = "Example:\n  bough resume last --scenario trip.toml")]
pub struct Resume {
    recording: PathBuf,
    /// On a terminal it may be left out; bough then shows what it would start and contact, and asks
    #[arg(long)]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

/// Change one thing in a recording, and run live only what depends on it
#[derive(Args)]
#[command(after_help = "\
Examples:
  bough fork last --scenario trip.toml                           From wherever the scenario now differs
  bough fork last --scenario trip.toml --at tool:check_weather --result 'Hail.'
  bough fork last --scenario trip.toml --at agent:booker --model openai/gpt-4o
  bough fork last --scenario trip.toml --at tool:booker --times 5 --expect 'tool:book_hotel args:2027'")]
pub struct Fork {
    recording: PathBuf,
    /// On a terminal it may be left out; bough then shows what it would start and contact, and asks
    #[arg(long)]
    scenario: Option<PathBuf>,
    /// Go live at the first tool call that matches; with type:request, at the first model request
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true)]
    at: Option<Filter>,
    /// Run that call with these arguments
    #[arg(long, value_name = "JSON", requires = "at", value_parser = Json::parse, conflicts_with_all = ["result", "instructions"])]
    arguments: Option<Json>,
    /// Give that call this result, without running it
    #[arg(long, value_name = "TEXT", requires = "at", allow_hyphen_values = true, conflicts_with = "instructions")]
    result: Option<String>,
    /// Give the agent at that point these instructions; at a delegation, the agent that is called
    #[arg(long, value_name = "TEXT", requires = "at", allow_hyphen_values = true)]
    instructions: Option<String>,
    /// Give the agent at that point this model; without --at, every agent
    #[arg(long, value_name = "PROVIDER/MODEL", conflicts_with_all = ["arguments", "result"])]
    model: Option<String>,
    /// Fork this many times, headless, and tabulate the outcomes
    #[arg(long, value_name = "N", conflicts_with = "control", value_parser = clap::value_parser!(u32).range(1..=1000))]
    times: Option<u32>,
    #[command(flatten)]
    flags: RunFlags,
}

impl Replay {
    pub fn execute(self, screen: tui::Options) -> Result<u8> {
        let from = Arc::new(Recorded::read(&self.recording)?);
        let scenario =
            self.scenario.map_or_else(|| Ok(from.scenario().clone()), |file| Scenario::load(file, from.model()))?;
        self.flags.run(Plan::rerun(Mode::Replay, from, scenario)?, screen)
    }
}

impl Resume {
    pub fn execute(self, screen: tui::Options) -> Result<u8> {
        let from = Arc::new(Recorded::read(&self.recording)?);
        from.check_resumable()?;
        let plan =
            Plan::rerun(Mode::Resume, from.clone(), live_scenario(&from, self.scenario.as_deref(), from.model())?)?;
        self.scenario.map_or_else(|| confirm(&plan), |_| Ok(()))?;
        self.flags.run(plan, screen)
    }
}

impl Fork {
    pub fn execute(self, screen: tui::Options) -> Result<u8> {
        let from = Arc::new(Recorded::read(&self.recording)?);
        let model = self.model.as_deref().filter(|_| self.at.is_none()).or(from.model());
        let scenario = live_scenario(&from, self.scenario.as_deref(), model)?;
        let edit = self.at.as_ref().map(|at| self.edit(&from, at)).transpose()?;
        let plan = Plan { edit, model: model.map(str::to_owned), ..Plan::rerun(Mode::Fork, from.clone(), scenario)? };
        self.scenario.map_or_else(|| confirm(&plan), |_| Ok(()))?;
        match self.times {
            Some(times) => trials::run(plan, times, &self.flags, screen),
            None => self.flags.run(plan, screen),
        }
    }

    fn edit(&self, from: &Recorded, at: &Filter) -> Result<Edit> {
        let (instructions, model) = (self.instructions.clone(), self.model.clone());
        let changes_agent = instructions.is_some() || model.is_some();
        let (tree, row) = (&from.loaded.tree, from.find(at, changes_agent)?);
        Ok(match (tree.event(row).call.filter(|_| !changes_agent), self.result.clone(), self.arguments.clone()) {
            (Some(call), Some(text), _) => Edit::Result { call, text },
            (Some(call), None, arguments) => Edit::Call { call, arguments },
            (None, None, None) => Edit::Request {
                request: request_at(tree, row).context("no model was asked there")?,
                instructions,
                model,
            },
            (None, ..) => bail!("--at '{at}' matches a model request, which has no arguments or result to change"),
        })
    }
}

/// For a delegation, the child's first request. For another call, the request that led to it.
fn request_at(tree: &Tree, row: Row) -> Option<RequestId> {
    let event = tree.event(row);
    if let Kind::Request(request) = &event.kind {
        return Some(request.request);
    }
    let child = tree.call(event.call?)?.runs.first().and_then(|&run| tree.run(run)?.requests.first());
    let is_earlier = |request: &&RequestId| tree.exchange(**request).is_some_and(|exchange| exchange.request < row);
    child.or_else(|| tree.run(event.run?)?.requests.iter().rfind(is_earlier)).copied()
}

fn live_scenario(from: &Recorded, file: Option<&Path>, model: Option<&str>) -> Result<Scenario> {
    if let Some(file) = file {
        return Scenario::load(file, model);
    }
    let is_at_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    ensure!(
        is_at_terminal,
        "--scenario is needed: a recording may come from anyone, and there is no terminal to confirm it at"
    );
    let mut scenario = from.live_scenario()?;
    model.map_or(Ok(()), |model| scenario.set_model(model))?;
    Ok(scenario)
}

/// People share recordings, so nothing that one names is started or contacted unasked.
fn confirm(plan: &Plan) -> Result<()> {
    let contacts = plan.contacts();
    if contacts.is_empty() {
        return Ok(());
    }
    let list: String =
        contacts.iter().map(|contact| format!("  {}\n", visible(contact).replace('\n', "\\n"))).collect();
    write!(io::stderr(), "The recording's scenario would use:\n{list}Go on? [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was started");
    Ok(())
}
