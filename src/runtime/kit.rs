//! What one agent has to work with: its tools, the two built-in ones among them, and its empty request.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    model::Models,
    tools::{Offer, Schema, Toolbox},
};
use crate::{
    event::{Cause, Exec, Hash, Json, Name},
    gate::Policy,
    scenario::{Agent, Approval, Delegation, Scenario},
    wire::{self, ToolSpec},
};

pub const FINISH: &str = "finish";
pub const TRANSFER: &str = "transfer_to_agent";

pub struct Kit {
    pub agent: Arc<Agent>,
    pub tools: IndexMap<Name, Arc<Callable>>,
    pub request: wire::Request,
}

pub struct Callable {
    pub spec: ToolSpec,
    pub qualified: Name,
    pub schema: Arc<Schema>,
    pub policy: Policy,
    pub read_only: bool,
    pub role: Role,
}

pub enum Role {
    Offer(Arc<Offer>),
    /// With `is_wrapped`, the answer is the argument `result`.
    Finish {
        is_wrapped: bool,
    },
    /// Agents' keys by the names that the model sees.
    Transfer(IndexMap<Name, Name>),
}

impl Kit {
    pub fn new(key: &Name, scenario: &Scenario, toolbox: &Toolbox, models: &Models) -> Result<Self> {
        let agent = &scenario.agents[key];
        let offered = toolbox.offers(key).iter().map(Callable::offered);
        let all = offered.chain(Callable::transfer(agent, scenario)).chain(Callable::finish(agent));
        let tools: IndexMap<_, _> = all.map(|tool| (tool.spec.name.clone(), Arc::new(tool))).collect();
        let request = models.request(agent, &specs(&tools))?;
        Ok(Self { agent: Arc::new(agent.clone()), tools, request })
    }
}

pub fn specs(tools: &IndexMap<Name, Arc<Callable>>) -> Vec<ToolSpec> {
    tools.values().map(|tool| tool.spec.clone()).collect()
}

impl Callable {
    fn offered(offer: &Arc<Offer>) -> Self {
        let policy = match offer.approval {
            Some(Approval::Deny) => Policy::Deny,
            Some(Approval::Ask) => Policy::Hold(Cause::Tool),
            None if !offer.read_only => Policy::Hold(Cause::Default),
            Some(Approval::Allow) | None => Policy::Run,
        };
        let (name, description, parameters) = (offer.name.clone(), offer.description.clone(), offer.parameters.clone());
        Self {
            spec: ToolSpec { name, description, parameters },
            qualified: offer.qualified.clone(),
            schema: offer.schema.clone(),
            policy,
            read_only: offer.read_only,
            role: Role::Offer(offer.clone()),
        }
    }

    fn built_in(name: &str, description: String, parameters: Json, role: Role) -> Self {
        let schema = Arc::new(Schema::new(&parameters));
        let spec = ToolSpec { name: name.into(), description, parameters };
        Self { spec, qualified: name.into(), schema, policy: Policy::Run, read_only: true, role }
    }

    fn finish(agent: &Agent) -> Option<Self> {
        let output = agent.output.clone().or_else(|| agent.task.then(|| Json::of(&json!({"type": "string"}))))?;
        let mut schema: Value = output.read().ok()?;
        let is_wrapped = schema.get("type").map_or(schema.get("properties").is_none(), |kind| kind != "object");
        let parameters = if is_wrapped {
            // References start from the root, so their targets have to stay there.
            let definitions = schema.as_object_mut().and_then(|schema| schema.shift_remove("$defs"));
            let mut wrapper = json!({"type": "object", "properties": {"result": schema}, "required": ["result"]});
            definitions.into_iter().for_each(|definitions| wrapper["$defs"] = definitions);
            Json::of(&wrapper)
        } else {
            output
        };
        let questions = if agent.task { " Any plain reply is put to the user as a question." } else { "" };
        let description = format!("Call this with your final result when the task is complete.{questions}");
        Some(Self::built_in(FINISH, description, parameters, Role::Finish { is_wrapped }))
    }

    fn transfer(agent: &Agent, scenario: &Scenario) -> Option<Self> {
        let mut description = "Hand the conversation over to another agent, which answers in your place.".to_owned();
        let mut targets = IndexMap::new();
        for (key, target) in agent.handoffs.iter().filter_map(|key| scenario.agents.get_key_value(key)) {
            description += format!("\n- {}: {}", target.name, target.description).trim_end_matches([' ', ':']);
            targets.insert(target.name.clone(), key.clone());
        }
        let name = json!({"type": "string", "enum": targets.keys().collect::<Vec<_>>()});
        let parameters = json!({"type": "object", "properties": {"agent_name": name}, "required": ["agent_name"]});
        (!targets.is_empty())
            .then(|| Self::built_in(TRANSFER, description, Json::of(&parameters), Role::Transfer(targets)))
    }

    pub fn delegation(&self) -> Option<&Delegation> {
        let Role::Offer(offer) = &self.role else { return None };
        offer.delegation.as_ref()
    }

    /// The key of the agent that a call with these arguments sets to work.
    pub fn callee(&self, arguments: &Json) -> Option<&Name> {
        match &self.role {
            Role::Transfer(targets) => targets.get(member(arguments, "agent_name")?.to_text().as_str()),
            _ => self.delegation().map(|delegation| &delegation.agent),
        }
    }

    /// What a recording keeps of the tool's definition.
    pub fn hashes(&self) -> Exec {
        let Role::Offer(offer) = &self.role else { return Exec::default() };
        Exec { definition: offer.definition, script: offer.script, ..Exec::default() }
    }

    /// A recording may lack the hash of a script.
    pub fn has_changed_since(&self, recorded: &Exec) -> bool {
        let now = self.hashes();
        recorded.definition != now.definition || ![Hash::default(), now.script].contains(&recorded.script)
    }
}

pub fn member(arguments: &Json, name: &str) -> Option<Json> {
    arguments.members()?.into_iter().find(|(key, _)| key == name).map(|(_, value)| value)
}
