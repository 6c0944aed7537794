//! The agents and tools that a program has shown so far.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::names::{self, Agent};
use crate::{
    event::{Hash, Json, Link, Name},
    filter::{Filter, Names, Term},
    gate::Rules,
    wire::{Request, ToolCall, ToolSpec},
};

/// A request's tools, and a hash of their names.
pub type Tools = (Arc<[ToolSpec]>, Hash);

pub struct Roster {
    rules: Rules,
    tools: IndexSet<Name>,
    agents: IndexSet<Name>,
    /// The model of the agent that each tool last started.
    delegations: FxHashMap<Name, Name>,
    /// The kinds of agent that ran without a caller, in the order that gives them their names.
    roots: IndexSet<Hash>,
    lists: FxHashMap<Hash, Tools>,
}

impl Roster {
    /// `tools` are known from a recording.
    pub fn new(rules: Rules, tools: impl Iterator<Item = Name>) -> Self {
        let (agents, delegations, roots, lists) = Default::default();
        Self { rules, tools: tools.collect(), agents, delegations, roots, lists }
    }

    pub fn tools(&mut self, request: &Request) -> Tools {
        let list = self.lists.entry(request.tools.as_ref().map(Json::hash).unwrap_or_default()).or_insert_with(|| {
            let tools = request.tool_specs();
            self.tools.extend(tools.iter().map(|tool| tool.name.clone()));
            let names = tools.iter().fold(0, |sum: u64, tool| sum.wrapping_add(Hash::of(&*tool.name).0));
            (tools.into(), Hash(names))
        });
        list.clone()
    }

    /// The model of the agent that this tool has started before, if it has.
    pub fn delegate_of(&mut self, tool: &Name) -> Option<Name> {
        self.tools.insert(tool.clone());
        self.delegations.get(tool).cloned()
    }

    pub fn note_delegation(&mut self, tool: Name, model: Name) {
        self.delegations.insert(tool, model);
    }

    pub fn was_root(&self, agent: Agent) -> bool {
        self.roots.contains(&agent.kind())
    }

    /// The name that the traffic gives a run, or else that of the tool that started it, and whether it is a guess.
    /// With `may_be_called`, a call is waiting, which may have started the run even if there is no link.
    pub fn name(
        &mut self,
        given: Option<Name>,
        link: Option<Link>,
        call: Option<&ToolCall>,
        agent: Agent,
        may_be_called: bool,
    ) -> (Name, bool) {
        let is_link_guess = link.map_or(may_be_called, |link| link.guess);
        let made_up = match (call, link) {
            (Some(call), _) => names::callee(call),
            (None, Some(_)) => "agent".into(),
            (None, None) => match self.roots.insert_full(agent.kind()).0 {
                0 => "main".into(),
                n => format!("main-{}", n + 1).into(),
            },
        };
        let name = given.clone().unwrap_or(made_up);
        self.agents.insert(name.clone());
        let is_guess = match given {
            // A root has no link that could carry the doubt.
            Some(_) => link.is_none() && may_be_called && self.asks_for_ancestry(),
            None => is_link_guess || self.may_mean_any_agent(),
        };
        (name, is_guess)
    }

    fn asks_for_ancestry(&self) -> bool {
        self.rules.all().flat_map(|(_, rule)| rule.terms()).any(|term| matches!(term, Term::Under(_) | Term::Depth(_)))
    }

    /// Whether an ask or deny rule names an agent by a name that neither the traffic nor any tool has. It may then
    /// be the program's own name for any agent, and must not fail open.
    fn may_mean_any_agent(&self) -> bool {
        let names = || self.agents.iter().chain(&self.tools).map(|name| names::handoff_target(name).unwrap_or(name));
        let mut terms = self.rules.ask.iter().chain(&self.rules.deny).flat_map(|rule| rule.terms());
        terms.any(
            |term| matches!(term, Term::Agent(glob) | Term::Under(glob) if !names().any(|name| glob.matches(name))),
        )
    }

    /// Each rule that names nothing seen so far, and what is wrong with it if it stays so.
    pub fn idle_rules(&self) -> Vec<(String, String)> {
        let strings = |names: &IndexSet<Name>| names.iter().map(Name::to_string).collect();
        let check = |(flag, rule): (&str, &Filter)| {
            let names = Names { tools: strings(&self.tools), agents: strings(&self.agents) };
            rule.check_names(&names).err().map(|error| (format!("{flag} '{rule}'"), error.to_string()))
        };
        self.rules.all().filter_map(check).collect()
    }
}
