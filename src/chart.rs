//! The org chart of a scenario: who can call whom, and which risky tools that puts within reach.
//!
//! Recordings hold it as JSON, so a new field needs a default and an old one keeps its name.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    iter::successors,
};

use serde::{Deserialize, Serialize};

use crate::{
    event::Name,
    text::{one_line, visible},
};

/// For one agent. Without a limit, the chart of a long chain would grow with the cube of its length.
const MOST_REACHES: usize = 50;
/// A longer way to a tool keeps this many agents at each end.
const PATH_ENDS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chart {
    /// The key of the root.
    pub root: Name,
    pub agents: Vec<Agent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    /// Unique: the name, or the reference that brought the agent in.
    pub key: Name,
    pub name: Name,
    pub display: Option<Name>,
    pub model: Name,
    pub instructions: String,
    /// Task mode.
    pub task: bool,
    /// It has an output schema.
    pub output: bool,
    pub tools: Vec<Tool>,
    /// Keys.
    pub handoffs: Vec<Name>,
    /// The risky tools that only other agents hold for it, the nearest first.
    pub reaches: Vec<Reach>,
    /// How many more there are, which are not listed.
    pub reaches_more: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tool {
    /// What the model sees.
    pub name: Name,
    pub kind: Kind,
    pub server: Option<Name>,
    pub description: String,
    pub read_only: bool,
    /// `allow`, `ask` or `deny`, where the scenario says.
    pub approval: Option<Name>,
    /// For a delegation: the agent's key, and `fresh`, `thread`, `sticky` or `parent`.
    pub callee: Option<Name>,
    pub memory: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Agent,
    Canned,
    Command,
    Mcp,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    pub tool: Name,
    /// The keys of the agents on the shortest way there, ending with the one that holds the tool. `…`
    /// stands for the middle of a long way.
    pub path: Vec<Name>,
}

/// One row of the outline. Its text is safe to show and has no line break.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// The indentation, with the lines of the tree.
    pub guide: String,
    pub role: Role,
    pub text: String,
    /// Follows the text, and matters less.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Agent,
    Instructions,
    /// A read-only tool.
    Tool,
    /// A tool with side effects.
    Risky,
    /// A risky tool that the agent reaches through others.
    Reach,
}

impl Tool {
    /// It has side effects, and the scenario lets it run.
    pub fn is_risky(&self) -> bool {
        !self.read_only && !self.is_denied()
    }

    fn is_denied(&self) -> bool {
        self.approval.as_deref() == Some("deny")
    }

    /// What the scenario does with a call, where it does not simply run.
    fn gate(&self) -> Option<&'static str> {
        match self.approval.as_deref() {
            Some("deny") => Some("denied"),
            Some("ask") => Some("asks first"),
            _ if self.read_only => None,
            Some(_) => Some("runs unasked"),
            None => Some("asks first"),
        }
    }
}

impl Chart {
    /// Fills in what each agent reaches.
    pub fn new(root: Name, mut agents: Vec<Agent>) -> Self {
        if agents.iter().flat_map(|agent| &agent.tools).any(Tool::is_risky) {
            let by_key = by_key(&agents);
            let reaches: Vec<_> = agents.iter().map(|agent| agent.find_reaches(&by_key)).collect();
            agents.iter_mut().zip(reaches).for_each(|(agent, found)| (agent.reaches, agent.reaches_more) = found);
        }
        Self { root, agents }
    }

    /// The tree under the root, then any agent outside it. An agent is spelt out only where it first appears.
    pub fn lines(&self) -> Vec<Line> {
        let by_key = by_key(&self.agents);
        let (mut lines, mut shown) = (Vec::new(), HashSet::new());
        for top in by_key.get(&self.root).copied().into_iter().chain(&self.agents) {
            if shown.contains(&top.key) {
                continue;
            }
            let edge = if top.key == self.root { "root" } else { "not reachable from the root" };
            let mut stack = vec![(Branch::Agent(top, None, edge), Guide::default())];
            while let Some((branch, guide)) = stack.pop() {
                lines.push(branch.line(&guide, &shown));
                if let Branch::Agent(agent, ..) = branch
                    && shown.insert(&agent.key)
                {
                    let branches = agent.branches(&by_key);
                    lines.extend(agent.notes(&guide, branches.is_empty()));
                    let nest = |(n, branch)| (branch, guide.nested(n == 0));
                    stack.extend(branches.into_iter().rev().enumerate().map(nest));
                }
            }
        }
        lines
    }
}

type ByKey<'a> = HashMap<&'a Name, &'a Agent>;

fn by_key(agents: &[Agent]) -> ByKey<'_> {
    agents.iter().map(|agent| (&agent.key, agent)).collect()
}

impl Agent {
    /// The nearest, and the number of others.
    fn find_reaches(&self, agents: &ByKey) -> (Vec<Reach>, usize) {
        // Breadth first, each agent with the index of its caller.
        let (mut found, mut visited, mut next) = (vec![(self, 0)], HashSet::from([&self.key]), 0);
        while let Some(&(agent, _)) = found.get(next).filter(|_| found.len() < agents.len()) {
            let callees = agent.tools.iter().filter(|tool| !tool.is_denied()).filter_map(|tool| tool.callee.as_ref());
            let callees = callees.chain(&agent.handoffs).filter_map(|key| agents.get(key));
            found.extend(callees.filter(|callee| visited.insert(&callee.key)).map(|callee| (*callee, next)));
            next += 1;
        }
        let reach = |(holder, tool): (usize, &Tool)| {
            let upwards = successors(Some(holder), |&at| Some(found[at].1).filter(|&caller| caller > 0));
            let mut way: Vec<_> = upwards.map(Some).collect();
            if way.len() > 2 * PATH_ENDS + 1 {
                way.splice(PATH_ENDS..way.len() - PATH_ENDS, [None]);
            }
            let path = way.iter().rev().map(|at| at.map_or_else(|| "…".into(), |at| found[at].0.key.clone())).collect();
            Reach { tool: tool.name.clone(), path }
        };
        let held = (1..found.len()).flat_map(|at| found[at].0.tools.iter().map(move |tool| (at, tool)));
        let mut risky = held.filter(|(_, tool)| tool.is_risky());
        (risky.by_ref().take(MOST_REACHES).map(reach).collect(), risky.count())
    }

    fn branches<'a>(&'a self, agents: &ByKey<'a>) -> Vec<Branch<'a>> {
        let tool = |tool: &'a Tool| match tool.callee.as_ref().and_then(|key| agents.get(key)) {
            Some(callee) => Branch::Agent(callee, Some(tool), ""),
            None => Branch::Tool(tool),
        };
        let handoff = |key| Some(Branch::Agent(agents.get(key)?, None, "hand-off"));
        self.tools.iter().map(tool).chain(self.handoffs.iter().filter_map(handoff)).collect()
    }

    /// The rows between an agent and its tools.
    fn notes(&self, guide: &Guide, last: bool) -> Vec<Line> {
        let guide = format!("{}{}", guide.below, if last { "  " } else { "│ " });
        let line = |role, text, detail| Line { guide: guide.clone(), role, text, detail };
        let instructions = self.instructions.trim().lines().map(|text| visible(text).replace('\t', "    "));
        let reach = |Reach { tool, path }: &Reach| {
            line(Role::Reach, flat(&format!("reaches {tool}")), flat(&format!("through {}", path.join(" › "))))
        };
        let instructions = instructions.map(|text| line(Role::Instructions, text, String::new()));
        let more = Some(self.reaches_more).filter(|&more| more > 0);
        let more = more.map(|more| line(Role::Reach, format!("reaches {more} more"), String::new()));
        instructions.chain(self.reaches.iter().map(reach)).chain(more).collect()
    }
}

enum Branch<'a> {
    /// With the tool that calls it, or else a word for how it gets its work.
    Agent(&'a Agent, Option<&'a Tool>, &'static str),
    Tool(&'a Tool),
}

impl Branch<'_> {
    fn line(&self, guide: &Guide, shown: &HashSet<&Name>) -> Line {
        let (role, text, facts) = match *self {
            Self::Agent(agent, tool, edge) => {
                let alias = tool.filter(|tool| tool.name != agent.name).map(|tool| format!("{} → ", tool.name));
                let display = agent.display.as_ref().map(|display| format!(" ({display})"));
                let memory = tool.and_then(|tool| tool.memory.as_ref()).filter(|memory| &***memory != "fresh");
                let facts = [
                    Some(edge.into()),
                    Some(agent.model.to_string()),
                    memory.map(|memory| format!("{memory} memory")),
                    agent.task.then(|| "task mode".into()),
                    agent.output.then(|| "output schema".into()),
                    tool.and_then(Tool::gate).map(String::from),
                    shown.contains(&agent.key).then(|| "as above".into()),
                ];
                let text = format!("{}{}{}", alias.unwrap_or_default(), agent.key, display.unwrap_or_default());
                (Role::Agent, text, facts.to_vec())
            }
            Self::Tool(tool) => {
                let kind = match tool.kind {
                    Kind::Canned => Some("canned".into()),
                    Kind::Command => Some("command".into()),
                    _ => tool.server.as_ref().map(|server| format!("server {server}")),
                };
                let effect = if tool.read_only { "read-only" } else { "side effects" };
                let description = one_line(&tool.description, 60);
                let facts = vec![kind, Some(effect.into()), tool.gate().map(String::from), Some(description)];
                (if tool.is_risky() { Role::Risky } else { Role::Tool }, tool.name.to_string(), facts)
            }
        };
        let facts: Vec<_> = facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect();
        Line { guide: guide.own.clone(), role, text: flat(&text), detail: flat(&facts.join(" · ")) }
    }
}

fn flat(text: &str) -> String {
    one_line(text, 1000)
}

/// What comes before a row, and before the rows under it.
#[derive(Default)]
struct Guide {
    own: String,
    below: String,
}

impl Guide {
    fn nested(&self, last: bool) -> Self {
        // Past any screen's width, more indentation would only cost memory.
        let above = &self.below[..self.below.floor_char_boundary(400)];
        let (own, below) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        Self { own: format!("{above}{own}"), below: format!("{above}{below}") }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(format!("{}{}  {}", self.guide, self.text, self.detail).trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent(key: &str, tools: Vec<Tool>) -> Agent {
        Agent { key: key.into(), name: key.into(), model: "script".into(), tools, ..Agent::default() }
    }

    fn calls(callee: &str) -> Tool {
        Tool { name: callee.into(), kind: Kind::Agent, read_only: true, callee: Some(callee.into()), ..Tool::default() }
    }

    #[test]
    fn reaches_past_the_limit_are_counted() {
        let agents = vec![agent("boss", vec![calls("clerk")]), agent("clerk", vec![Tool::default(); MOST_REACHES + 3])];
        let lines = Chart::new("boss".into(), agents).lines();
        assert_eq!(lines[MOST_REACHES + 1].text, "reaches 3 more");
    }

    #[test]
    fn a_long_way_keeps_its_ends() {
        let chain = (0..20).map(|n| agent(&n.to_string(), vec![calls(&(n + 1).to_string())]));
        let lines = Chart::new("0".into(), chain.chain([agent("20", vec![Tool::default()])]).collect()).lines();
        assert_eq!(lines[1].detail, "through 1 › 2 › 3 › 4 › … › 17 › 18 › 19 › 20");
    }

    #[test]
    fn the_outline_follows_cycles_once_and_shows_what_is_reached() {
        let pay = Tool { name: "pay".into(), kind: Kind::Command, description: "Pays\x1b.".into(), ..Tool::default() };
        let locked = Tool { approval: Some("deny".into()), ..calls("clerk") };
        let agents = vec![
            agent("clerk", vec![pay, calls("boss")]),
            Agent { instructions: "Delegate.\nAlways.".into(), ..agent("boss", vec![calls("aide")]) },
            Agent { handoffs: vec!["clerk".into()], ..agent("aide", vec![]) },
            agent("guest", vec![locked]),
        ];
        let lines: Vec<_> = Chart::new("boss".into(), agents).lines().iter().map(Line::to_string).collect();
        let expected = [
            "boss  root · script",
            "│ Delegate.",
            "│ Always.",
            "│ reaches pay  through aide › clerk",
            "└─ aide  script",
            "   │ reaches pay  through clerk",
            "   └─ clerk  hand-off · script",
            "      ├─ pay  command · side effects · asks first · Pays\\x1b.",
            "      └─ boss  script · as above",
            "guest  not reachable from the root · script",
            "└─ clerk  script · denied · as above",
        ];
        assert_eq!(lines, expected);
    }
}
