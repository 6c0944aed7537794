//! What the traffic says about who an agent is.

use axum::http::HeaderMap;

use crate::{
    event::{Hash, Json, Name},
    wire::ToolCall,
};

/// Claude Code's headers, and plain ones that any program can add.
const ID: [&str; 2] = ["x-claude-code-agent-id", "x-agent-id"];
const PARENT: [&str; 2] = ["x-claude-code-parent-agent-id", "x-parent-agent-id"];
const NAME: [&str; 2] = ["x-claude-code-agent-type", "x-agent-name"];
/// How ADK and smolagents introduce an agent to itself, and what ends the name.
const INTRODUCTIONS: [(&str, char); 2] = [("Your internal name is \"", '"'), ("helpful agent named '", '\'')];
/// Arguments with which one tool chooses among agents.
const CHOOSERS: [&str; 5] = ["subagent_type", "agent_name", "agent", "coworker", "member_id"];
/// Tools with which frameworks let a model give its answer.
const FINISHERS: [&str; 4] = ["final_answer", "final_result", "set_model_response", "finish_task"];
/// How much of the instructions tells one agent from another. Later parts are often filled in from a template.
const OPENING: usize = 60;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// Of one run.
    pub id: Option<String>,
    pub parent: Option<String>,
    pub name: Option<Name>,
}

impl Identity {
    pub fn of(headers: &HeaderMap) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok().filter(|value| !value.is_empty());
        // OpenTelemetry's, which Pydantic AI fills in when tracing is on.
        let baggage = |key| header("baggage")?.split(',').find_map(|entry| entry.trim().strip_prefix(key));
        Self {
            id: ID.into_iter().find_map(header).or_else(|| baggage("gen_ai.agent.call.id=")).map(Into::into),
            parent: PARENT.into_iter().find_map(header).map(Into::into),
            name: NAME.into_iter().find_map(header).or_else(|| baggage("gen_ai.agent.name=")).map(Into::into),
        }
    }
}

/// Hashes that tell agents apart.
#[derive(Clone, Copy, Default)]
pub struct Agent {
    pub instructions: Hash,
    pub tools: Hash,
    /// Stays the same when only a figure or a late part of the instructions changes.
    pub opening: Hash,
}

impl Agent {
    pub fn new(instructions: &str, tools: Hash) -> Self {
        let opening: Vec<_> = instructions.bytes().filter(|byte| !byte.is_ascii_digit()).take(OPENING).collect();
        Self { instructions: Hash::of(instructions), tools, opening: Hash::of(opening) }
    }

    pub fn kind(self) -> Hash {
        self.opening.then(self.tools.0.to_le_bytes())
    }
}

pub fn introduced(text: &str) -> Option<Name> {
    let name = |(start, end): (&str, char)| {
        let at = memchr::memmem::find(text.as_bytes(), start.as_bytes())?;
        Some(text[at + start.len()..].split_once(end)?.0)
    };
    INTRODUCTIONS.into_iter().find_map(name).filter(|name| is_name(name)).map(Into::into)
}

/// The name for an agent that this call starts.
pub fn callee(call: &ToolCall) -> Name {
    let members = Json::parse(&call.arguments).ok().and_then(|arguments| arguments.members()).unwrap_or_default();
    let mut chosen = members.iter().filter(|(key, _)| CHOOSERS.contains(&&**key));
    match chosen.find_map(|(_, name)| name.read::<String>().ok().filter(|name| is_name(name))) {
        Some(name) => name.into(),
        None => handoff_target(&call.name).unwrap_or(&call.name).into(),
    }
}

/// What follows the prefix of a tool that hands the conversation over.
pub fn handoff_target(tool: &str) -> Option<&str> {
    ["transfer_to_", "transfer_back_to_", "handoff_to_"].into_iter().find_map(|prefix| tool.strip_prefix(prefix))
}

/// The answer, if these calls are a model's way of giving one.
pub fn final_answer(calls: &[ToolCall]) -> Option<String> {
    let [call] = calls else { return None };
    FINISHERS.iter().any(|name| call.name.starts_with(name)).then(|| {
        let members = Json::parse(&call.arguments).ok().and_then(|arguments| arguments.members());
        match members.as_deref() {
            Some([(_, answer)]) => answer.to_text(),
            _ => call.arguments.clone(),
        }
    })
}

fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && !text.contains('\n')
}
