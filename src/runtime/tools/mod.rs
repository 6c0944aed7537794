//! The tools of a scenario, apart from the agents: canned results, commands and MCP servers.

mod listing;
mod mcp;
mod offer;
mod program;
mod server;
mod stderr;

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::Arc,
};

pub use crate::schema::Schema;
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::{join_all, try_join_all};
use indexmap::IndexMap;
pub use offer::Offer;
use program::Program;
use serde_json::Value;
use server::{Connection, Endpoint};

use crate::{
    chart::{self, Chart},
    event::{Json, Name, Status},
    scenario::{Action, Agent, Scenario, fill, seconds},
    text::Secrets,
};

/// Receives a server's name and a masked piece of its stderr.
pub type Output = Arc<dyn Fn(&str, &str) + Send + Sync>;

const UNCERTAIN: &str = "It is not known whether the call took effect.";

/// Dropping it ends the servers.
pub struct Toolbox {
    scenario: Arc<Scenario>,
    secrets: Secrets,
    lists: IndexMap<Name, Json>,
    offers: HashMap<Name, Vec<Arc<Offer>>>,
    programs: HashMap<Name, Program>,
    connections: HashMap<Name, Connection>,
}

impl Toolbox {
    /// Starts the servers that agents use, all at once, and lists their tools. Dropping the future ends them.
    pub async fn start(scenario: Arc<Scenario>, secrets: Secrets, output: Output) -> Result<Self> {
        let started = Self::connect(scenario, &secrets, output).await;
        started.map_err(|error| anyhow!(secrets.mask(format!("{error:#}"))))
    }

    async fn connect(scenario: Arc<Scenario>, secrets: &Secrets, output: Output) -> Result<Self> {
        if let Some(mixed) = scenario.agents.values().find_map(|agent| scenario.mixed_servers(agent)) {
            bail!(mixed);
        }
        // Every variable is read before anything starts.
        let programs = programs(&scenario, secrets)?;
        let mut starts = Vec::new();
        for (name, server) in scenario.used_servers() {
            let failed = format!("cannot start the server `{name}`");
            let endpoint = Endpoint::new(server, &scenario.folder, secrets).context(failed.clone())?;
            let start = endpoint.connect(name.clone(), seconds(server.start_timeout), secrets.clone(), output.clone());
            starts.push(async move { start.await.context(failed) });
        }
        let (mut lists, mut connections) = (IndexMap::new(), HashMap::new());
        for (connection, list) in try_join_all(starts).await? {
            lists.insert(connection.name.clone(), list);
            connections.insert(connection.name.clone(), connection);
        }
        Ok(Self { secrets: secrets.clone(), programs, connections, ..Self::offline(scenario, &lists)? })
    }

    /// For a replay: takes each server's tools from `lists`, starts no process and reads no variable.
    pub fn offline(scenario: Arc<Scenario>, lists: &IndexMap<Name, Json>) -> Result<Self> {
        ensure!(scenario.agents.contains_key(&scenario.root), "there is no agent `{}`", scenario.root);
        Ok(Self {
            offers: offer::all(&scenario, lists)?,
            scenario,
            secrets: Secrets::default(),
            lists: lists.clone(),
            programs: HashMap::new(),
            connections: HashMap::new(),
        })
    }

    /// Each server's tools, for the recording.
    pub fn lists(&self) -> &IndexMap<Name, Json> {
        &self.lists
    }

    pub fn offers(&self, agent_key: &str) -> &[Arc<Offer>] {
        self.offers.get(agent_key).map_or(&[], Vec::as_slice)
    }

    /// Runs a tool that is not an agent. The text is masked. Dropping the future cancels the call.
    pub async fn call(&self, offer: &Offer, arguments: &Json) -> (Status, String) {
        let connection = offer.server.as_ref().and_then(|server| self.connections.get(server));
        let (status, text) = match (self.action(offer), self.programs.get(&offer.key), connection) {
            (Some(Action::Canned { result, delay }), ..) => {
                if *delay > 0.0 {
                    tokio::time::sleep(seconds(*delay)).await;
                }
                (Status::Done, canned(result, &offer.parameters, arguments))
            }
            // Boxed, so that every canned call does not pay for the size of these futures.
            (Some(Action::Command { timeout, .. }), Some(program), _) => {
                Box::pin(program.call(arguments, seconds(*timeout), &self.secrets)).await
            }
            (_, _, Some(connection)) => {
                let timeout = seconds(self.scenario.servers[&connection.name].timeout);
                Box::pin(mcp::call(connection, &offer.key, arguments, timeout)).await
            }
            _ => (Status::Failed, format!("`{}` cannot run here", offer.qualified)),
        };
        (status, self.secrets.mask(text))
    }

    pub fn chart(&self) -> Chart {
        let agent = |(key, agent): (&Name, &Agent)| chart::Agent {
            key: key.clone(),
            name: agent.name.clone(),
            display: agent.display.clone(),
            model: agent.model.clone(),
            instructions: agent.instructions.clone(),
            task: agent.task,
            output: agent.output.is_some(),
            tools: self.offers(key).iter().map(|offer| offer.charted(self.action(offer))).collect(),
            handoffs: agent.handoffs.clone(),
            ..chart::Agent::default()
        };
        Chart::new(self.scenario.root.clone(), self.scenario.agents.iter().map(agent).collect())
    }

    /// Closes each server's input, and ends those that do not then leave.
    pub async fn stop(&self) {
        join_all(self.connections.values().map(Connection::stop)).await;
    }

    /// `None` for a server's tool.
    fn action(&self, offer: &Offer) -> Option<&Action> {
        Some(&self.scenario.tools.get(&offer.key).filter(|_| offer.server.is_none())?.action)
    }
}

/// The command tools that some agent holds.
fn programs(scenario: &Scenario, secrets: &Secrets) -> Result<HashMap<Name, Program>> {
    let mut programs = HashMap::new();
    let held: HashSet<_> = scenario.agents.values().flat_map(|agent| &agent.tools).collect();
    for (key, tool) in &scenario.tools {
        if let Action::Command { command, env, .. } = &tool.action
            && held.contains(key)
        {
            let program = Program::new(command, env, &scenario.folder, secrets);
            programs.insert(key.clone(), program.with_context(|| format!("cannot run the tool `{key}`"))?);
        }
    }
    Ok(programs)
}

/// An optional argument that was left out stands for nothing.
fn canned(template: &str, parameters: &Json, arguments: &Json) -> String {
    let arguments = arguments.members().unwrap_or_default();
    let declared = |name: &str| parameters.read::<Value>().is_ok_and(|schema| schema["properties"].get(name).is_some());
    fill(template, |name| match arguments.iter().find(|(key, _)| key == name) {
        Some((_, value)) => Some(value.to_text().into()),
        None => declared(name).then_some(Cow::Borrowed("")),
    })
}
