//! Agents, the files that references bring in, and the names by which they reach tools and one another.

use std::{collections::HashMap, num::NonZero, path::PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::{
    Action, Agent, SCRIPT, Scenario, Script, Settings, Tool,
    file::{self, Object},
    source::{Place, Source, choices},
    tools,
};
use crate::event::Name;

const MOST_AGENTS: usize = 1000;

impl Scenario {
    /// What a model calls the tool with this key: for a reference, the name without namespace and version.
    pub fn tool_name<'a>(&'a self, key: &'a Name) -> &'a Name {
        self.agents.get(key).map_or(key, |agent| &agent.name)
    }
}

pub struct Loader<'a> {
    scenario: &'a mut Scenario,
    default_model: Option<Name>,
    /// The command line gives every agent its model.
    model_replaced: bool,
    /// The files of referenced agents whose own names are still to be resolved.
    unlinked: Vec<(Name, Source)>,
}

impl<'a> Loader<'a> {
    pub fn new(scenario: &'a mut Scenario, default_model: Option<Name>, model_replaced: bool) -> Self {
        Self { scenario, default_model, model_replaced, unlinked: Vec::new() }
    }

    pub fn load(
        mut self,
        agents: IndexMap<Name, file::Agent>,
        tools: IndexMap<Name, file::Tool>,
        top: &Place,
    ) -> Result<()> {
        let keys: Vec<_> = agents.keys().cloned().collect();
        for (key, agent) in agents {
            let place = top.at("agents").at(&key);
            if key.is_empty() || key.contains(['/', '@']) {
                return Err(place.error("an agent's name cannot be empty or contain `/` or `@`", "rename it"));
            }
            let agent = self.resolve(key.clone(), agent, &place)?;
            self.scenario.agents.insert(key, agent);
        }
        self.find(&self.scenario.root.clone(), &top.at("root"))?;
        for (name, tool) in tools {
            let place = top.at("tools").at(&name);
            let callee = tool.agent.as_ref().map(|key| self.find(key, &place.at("agent"))).transpose()?;
            let tool = tools::resolve(&name, tool, callee, &place)?;
            self.scenario.tools.insert(name, tool);
        }
        for key in keys {
            self.link(&key, &top.at("agents").at(&key))?;
        }
        while let Some((key, source)) = self.unlinked.pop() {
            self.link(&key, &source.top())?;
        }
        Ok(())
    }

    fn resolve(&self, name: Name, agent: file::Agent, place: &Place) -> Result<Agent> {
        if self.scenario.agents.len() >= MOST_AGENTS {
            return Err(place.error(format!("a scenario can have at most {MOST_AGENTS} agents"), ""));
        }
        if let Some(output) = &agent.output {
            tools::check_schema(output, &place.at("output"))?;
        }
        Ok(Agent {
            model: self.model(&name, &agent, place)?,
            name,
            display: agent.display,
            description: agent.description,
            instructions: agent.instructions,
            settings: agent.settings.unwrap_or_default().into(),
            tools: agent.tools,
            handoffs: agent.handoffs,
            output: agent.output.as_ref().map(Object::json),
            task: agent.task,
            script: Script::resolve(agent.script, &place.at("script"))?,
            file: None,
        })
    }

    fn model(&self, name: &str, agent: &file::Agent, place: &Place) -> Result<Name> {
        let place = place.at("model");
        if let Some(model) = &agent.model {
            self.scenario.check_model(model, &place)?;
        }
        let model = agent.model.clone().or(self.default_model.clone());
        if agent.script.is_empty() && !self.model_replaced {
            match model.as_deref() {
                None => {
                    let help =
                        r#"add model = "openai/gpt-4o-mini" here or at the top of the scenario, or pass --model"#;
                    return Err(place.error(format!("the agent `{name}` has no model"), help));
                }
                Some(SCRIPT) => {
                    let help = format!(r#"add script = [{{ say = "Done." }}] to `{name}`, or give it another model"#);
                    return Err(place.error(format!("the agent `{name}` has the model `script`, but no script"), help));
                }
                Some(_) => {}
            }
        }
        Ok(model.unwrap_or(SCRIPT.into()))
    }

    /// The agent with this key, which is read from its file if the key is a new reference.
    fn find(&mut self, key: &Name, place: &Place) -> Result<&Agent> {
        if !self.scenario.agents.contains_key(key) {
            if !is_reference(key) {
                let help = choices(key, self.scenario.agents.keys().map(|key| &**key));
                return Err(place.error(format!("there is no agent `{key}`"), help));
            }
            let malformed = || place.error(format!("`{key}` is not a reference"), "write namespace/name@latest");
            let (name, path) = parse_reference(key).ok_or_else(malformed)?;
            let file = self.scenario.folder.join(&path);
            let help = format!("`{key}` stands for {} beside the scenario", path.display());
            let source = Source::read(&file).map_err(|error| place.error(format!("{error:#}"), help))?;
            let agent = self.resolve(name.into(), source.parse()?, &source.top())?;
            self.scenario.agents.insert(key.clone(), Agent { file: Some(file), ..agent });
            self.unlinked.push((key.clone(), source));
        }
        Ok(&self.scenario.agents[key])
    }

    /// Resolves the names in an agent's `tools` and `handoffs`.
    fn link(&mut self, key: &Name, place: &Place) -> Result<()> {
        let Agent { tools, handoffs, .. } = &self.scenario.agents[key];
        let (entries, handoffs) = (tools.clone(), handoffs.clone());
        let mut taken = HashMap::new();
        for (n, entry) in entries.iter().enumerate() {
            let place = place.at("tools").at(n);
            self.link_tool(entry, &place)?;
            if let Some(first) = taken.insert(self.scenario.tool_name(entry).clone(), entry) {
                let help = if first == entry { "remove one" } else { "give one another name in [tools]" };
                return Err(place.error(format!("the tools `{first}` and `{entry}` have the same name"), help));
            }
        }
        taken.clear();
        for (n, target) in handoffs.iter().enumerate() {
            let place = place.at("handoffs").at(n);
            if target == key {
                return Err(place.error("an agent cannot hand off to itself", "remove it"));
            }
            if let Some(first) = taken.insert(self.find(target, &place)?.name.clone(), target) {
                return Err(place.error(format!("`{first}` and `{target}` have the same name"), "remove one"));
            }
        }
        match self.scenario.mixed_servers(&self.scenario.agents[key]) {
            Some(cause) => Err(place.at("tools").error(cause, "give each to an agent of its own, and delegate")),
            None => Ok(()),
        }
    }

    fn link_tool(&mut self, entry: &Name, place: &Place) -> Result<()> {
        let scenario = &*self.scenario;
        if let Some(Tool { action, .. }) = scenario.tools.get(entry) {
            let same = matches!(action, Action::Agent(delegation) if delegation.agent == *entry);
            if scenario.agents.contains_key(entry) && !same {
                return Err(place.error(format!("`{entry}` is both a tool and an agent"), "rename one of them"));
            }
            return Ok(());
        }
        if scenario.server_of(entry).is_some() {
            return Ok(());
        }
        if !scenario.agents.contains_key(entry) && !is_reference(entry) {
            return Err(self.unknown_tool(entry, place));
        }
        let agent = self.find(entry, place)?;
        tools::check_name(&agent.name, place, "list it through a [tools] entry with another name")?;
        if agent.description.trim().is_empty() {
            let help = format!("give `{entry}` a `description`, by which the model decides when to call it");
            return Err(place.error(format!("the agent `{entry}` is listed as a tool, but has no description"), help));
        }
        let tool = tools::lent(entry, agent);
        self.scenario.tools.insert(entry.clone(), tool);
        Ok(())
    }

    fn unknown_tool(&self, entry: &str, place: &Place) -> anyhow::Error {
        let Scenario { agents, tools, servers, .. } = &*self.scenario;
        if servers.contains_key(entry) {
            place.error(format!("`{entry}` is a server, not a tool"), format!("write `{entry}.*` for all its tools"))
        } else if let Some((server, _)) = entry.split_once('.') {
            place.error(format!("there is no server `{server}`"), choices(server, servers.keys().map(|name| &**name)))
        } else {
            let known = tools.keys().chain(agents.keys().filter(|key| !tools.contains_key(*key)));
            place.error(format!("there is no tool or agent `{entry}`"), choices(entry, known.map(|name| &**name)))
        }
    }
}

fn is_reference(key: &str) -> bool {
    key.contains(['/', '@'])
}

/// The name in `namespace/name@version`, and the file that it stands for.
fn parse_reference(reference: &str) -> Option<(&str, PathBuf)> {
    let (namespace, rest) = reference.split_once('/')?;
    let (name, version) = rest.split_once('@')?;
    let plain = |part: &str| part.starts_with(|c| c != '.') && !part.contains(['/', '\\', '@']);
    let file = if version == "latest" { format!("{name}.toml") } else { format!("{name}@{version}.toml") };
    [namespace, name, version].into_iter().all(plain).then(|| (name, [namespace, &file].iter().collect()))
}

impl From<file::Settings> for Settings {
    fn from(settings: file::Settings) -> Self {
        Self {
            temperature: settings.temperature.map(|amount| amount.0),
            top_p: settings.top_p.map(|amount| amount.0),
            max_tokens: settings.max_tokens.map(NonZero::get),
            seed: settings.seed,
            stop: settings.stop,
            reasoning_effort: settings.reasoning_effort,
            thinking_budget: settings.thinking_budget,
            extra: settings.extra.as_ref().map(Object::json),
        }
    }
}
