//! `bough check`.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::Result;
use clap::Args;
use crossterm::style::{ContentStyle, Stylize};

use super::{
    Front, say,
    show::{layout, print, print_data},
};
use crate::{
    chart::{Chart, Line, Role},
    runtime::{model::Models, tools::Toolbox},
    scenario::Scenario,
    session::code,
    text::{Secrets, plural},
    tui,
};

/// Validate a scenario, start its servers to list their tools, and print who can reach which. Calls no model
#[derive(Args)]
#[command(after_help = "Example:\n  bough check trip.toml")]
pub struct Check {
    /// A scenario file, or a folder with a scenario.toml
    #[arg(default_value = "scenario.toml")]
    scenario: PathBuf,
    /// Replace every agent's model
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Print the chart as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn execute(self, screen: tui::Options) -> Result<u8> {
        let (scenario, secrets) =
            (Arc::new(Scenario::load(&self.scenario, self.model.as_deref())?), Secrets::default());
        let models = Models::new(scenario.clone(), secrets.clone());
        let names: BTreeSet<_> = scenario.agents.values().map(|agent| agent.model.clone()).collect();
        names.iter().try_for_each(|model| models.check_price(model))?;
        scenario.agents.values().try_for_each(|agent| models.request(agent, &[]).map(drop))?;

        let Some(chart) = Front::new(screen, None)?.until_signal(chart(scenario.clone(), secrets)).transpose()? else {
            return Ok(code::INTERRUPTED);
        };
        if self.json {
            print_data(|out| Ok(writeln!(out, "{}", serde_json::to_string_pretty(&chart)?)?))?;
        } else {
            let color = layout(false).color;
            let (agents, servers) = (plural(scenario.agents.len(), "agent"), plural(scenario.servers.len(), "server"));
            print(|out| {
                for line in chart.lines() {
                    writeln!(out, "{}", if color { painted(&line) } else { line.to_string() })?;
                }
                Ok(writeln!(out, "\nThe scenario is valid: {agents}, {servers}.")?)
            })?;
        }
        // Not errors, so that a scenario can be checked where there is no key, as in CI.
        let unready: BTreeSet<_> =
            names.iter().filter_map(|model| Some(format!("{:#}", models.check(model).err()?))).collect();
        unready.iter().for_each(|problem| say(&format!("before it can run: {problem}")));
        Ok(code::DONE)
    }
}

async fn chart(scenario: Arc<Scenario>, secrets: Secrets) -> Result<Chart> {
    let toolbox = Toolbox::start(scenario, secrets, Arc::new(|_, _| ())).await?;
    toolbox.stop().await;
    Ok(toolbox.chart())
}

fn painted(line: &Line) -> String {
    let style = match line.role {
        Role::Agent => ContentStyle::new().bold(),
        Role::Instructions => ContentStyle::new().italic(),
        Role::Tool => ContentStyle::new(),
        Role::Risky | Role::Reach => ContentStyle::new().dark_yellow(),
    };
    format!("{}{}  {}", line.guide.as_str().dim(), style.apply(&line.text), line.detail.as_str().dim())
}
