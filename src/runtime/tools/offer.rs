//! The tools that each agent is offered, under the names that its model sees.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde::Serialize;
use wildmatch::WildMatch;

use super::{Schema, listing::Listed};
use crate::{
    chart,
    event::{Hash, Json, Name},
    scenario::{Action, Agent, Approval, Delegation, RESERVED_NAMES, Scenario, Server, Tool},
    text::suggestion,
};

const LONGEST_NAME: usize = 64;

#[derive(Clone, Debug)]
pub struct Offer {
    /// What the model sees. It has its server's name in front only where two names would collide.
    pub name: Name,
    pub server: Option<Name>,
    /// `server.tool`, or else the name.
    pub qualified: Name,
    pub description: String,
    pub parameters: Json,
    pub schema: Arc<Schema>,
    pub approval: Option<Approval>,
    pub read_only: bool,
    pub delegation: Option<Delegation>,
    /// Of what the tool does, so that a replay notices a change.
    pub definition: Hash,
    pub script: Hash,
    /// The key in the scenario's tools, or the name on the server.
    pub(super) key: Name,
}

/// The offers of every agent, by its key. `lists` has the tools of each server.
pub fn all(scenario: &Scenario, lists: &IndexMap<Name, Json>) -> Result<HashMap<Name, Vec<Arc<Offer>>>> {
    let own = scenario.tools.iter().map(|(key, tool)| (key, Arc::new(Offer::own(scenario, key, tool)))).collect();
    let mut served = HashMap::new();
    for (name, server) in scenario.used_servers() {
        let list = lists.get(name).with_context(|| format!("the tools of the server `{name}` were not recorded"))?;
        served.insert(name, of_server(name, server, list)?);
    }
    let catalogue = Catalogue { scenario, own, served };
    scenario.agents.iter().map(|(key, agent)| Ok((key.clone(), catalogue.of_agent(agent)?))).collect()
}

fn of_server(name: &Name, server: &Server, list: &Json) -> Result<Vec<Arc<Offer>>> {
    let list: Vec<Listed> = list.read().with_context(|| format!("cannot read the tools of the server `{name}`"))?;
    // A misspelt name here would leave a tool unguarded.
    if let Some(unknown) = server.tools.keys().find(|tool| !list.iter().any(|listed| listed.name == **tool)) {
        let suggestion = suggestion(unknown, list.iter().map(|listed| &*listed.name));
        bail!("the server `{name}` has no tool `{unknown}`, for which the scenario has settings{suggestion}");
    }
    Ok(list.into_iter().map(|listed| Arc::new(Offer::served(name, server, listed))).collect())
}

struct Catalogue<'a> {
    scenario: &'a Scenario,
    own: HashMap<&'a Name, Arc<Offer>>,
    served: HashMap<&'a Name, Vec<Arc<Offer>>>,
}

impl Catalogue<'_> {
    fn of_agent(&self, agent: &Agent) -> Result<Vec<Arc<Offer>>> {
        let mut offers = IndexMap::new();
        for entry in &agent.tools {
            let found = self.find(entry).with_context(|| format!("the agent `{}` lists `{entry}`", agent.name))?;
            offers.extend(found.into_iter().map(|offer| ((&offer.server, &offer.key), offer.clone())));
        }
        let mut offers: Vec<_> = offers.into_values().collect();
        separate_names(&mut offers);
        Ok(offers)
    }

    fn find(&self, entry: &Name) -> Result<Vec<&Arc<Offer>>> {
        let Some((server, pattern)) = self.scenario.server_of(entry) else {
            // A scenario from a recording has not been validated.
            let is_sound =
                |offer: &&Arc<Offer>| offer.delegation.iter().all(|to| self.scenario.agents.contains_key(&to.agent));
            return Ok(vec![self.own.get(entry).filter(is_sound).context("there is no such tool or agent")?]);
        };
        let (served, matcher) = (&self.served[server], WildMatch::new(pattern));
        let found: Vec<_> = served.iter().filter(|offer| matcher.matches(&offer.key)).collect();
        if found.is_empty() {
            let names: Vec<_> = served.iter().map(|offer| &*offer.key).collect();
            let (known, suggestion) = (names.join(", "), suggestion(pattern, names));
            bail!("the server `{server}` has no such tool among [{known}]{suggestion}");
        }
        Ok(found)
    }
}

/// Puts the server's name in front where names collide, and a number behind if that is not enough.
fn separate_names(offers: &mut [Arc<Offer>]) {
    let mut uses: HashMap<Name, usize> = RESERVED_NAMES.into_iter().map(|name| (name.into(), 1)).collect();
    offers.iter().for_each(|offer| *uses.entry(offer.name.clone()).or_default() += 1);
    let mut taken: HashSet<_> = uses.keys().cloned().collect();
    for offer in offers.iter_mut().filter(|offer| offer.server.is_some() && uses[&offer.name] > 1) {
        let prefixed = valid_name(&offer.qualified);
        let numbered = (2..).map(|n| format!("{}_{n}", &prefixed[..prefixed.len().min(LONGEST_NAME - 8)]).into());
        let free = [prefixed.clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone()));
        Arc::make_mut(offer).name = free.expect("there are endless numbers");
    }
}

/// The nearest name that all four protocols accept.
fn valid_name(name: &str) -> Name {
    let start = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    start.into_iter().chain(rest).take(LONGEST_NAME).collect::<String>().into()
}

impl Offer {
    fn own(scenario: &Scenario, key: &Name, tool: &Tool) -> Self {
        let delegation = if let Action::Agent(delegation) = &tool.action { Some(delegation.clone()) } else { None };
        let name = scenario.tool_name(key);
        Self {
            name: name.clone(),
            server: None,
            qualified: name.clone(),
            description: tool.description.clone(),
            parameters: tool.parameters.clone(),
            schema: Arc::new(Schema::new(&tool.parameters)),
            approval: tool.approval,
            read_only: tool.read_only,
            delegation,
            definition: tool.definition(),
            script: tool.script(),
            key: key.clone(),
        }
    }

    fn served(server_name: &Name, server: &Server, listed: Listed) -> Self {
        let settings = server.tools.get(&listed.name).copied().unwrap_or_default();
        Self {
            name: valid_name(&listed.name),
            server: Some(server_name.clone()),
            qualified: format!("{server_name}.{}", listed.name).into(),
            description: listed.description,
            schema: Arc::new(Schema::new(&listed.parameters)),
            parameters: listed.parameters,
            approval: settings.approval.or(server.approval),
            read_only: settings.read_only.or(server.read_only).unwrap_or(listed.read_only),
            delegation: None,
            definition: Hash::of("mcp").then(&**server_name).then(&*listed.name),
            script: Hash::default(),
            key: listed.name,
        }
    }

    pub(super) fn charted(&self, action: Option<&Action>) -> chart::Tool {
        fn word(value: impl Serialize) -> Name {
            Json::of(&value).to_text().into()
        }
        chart::Tool {
            name: self.name.clone(),
            kind: match action {
                Some(Action::Agent(_)) => chart::Kind::Agent,
                Some(Action::Canned { .. }) => chart::Kind::Canned,
                Some(Action::Command { .. }) => chart::Kind::Command,
                None => chart::Kind::Mcp,
            },
            server: self.server.clone(),
            description: self.description.clone(),
            read_only: self.read_only,
            approval: self.approval.map(word),
            callee: self.delegation.as_ref().map(|delegation| delegation.agent.clone()),
            memory: self.delegation.as_ref().map(|delegation| word(delegation.memory)),
        }
    }
}
