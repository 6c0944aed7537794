//! `[tools]` entries: agents under another name, canned results and commands.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{
    Action, Agent, Delegation, Memory, Scenario, Tool,
    file::{self, Object, Seconds},
    source::Place,
};
use crate::event::{Json, Name};

/// The agent loop's own tools.
pub const RESERVED_NAMES: [&str; 2] = ["finish", "transfer_to_agent"];
/// Seconds.
pub(super) const CALL_TIMEOUT: f64 = 120.0;

impl Scenario {
    /// For the whole tree, or on any delegation.
    pub fn has_cost_limit(&self) -> bool {
        let limits_cost = |tool: &Tool| matches!(&tool.action, Action::Agent(to) if to.limits.cost.is_some());
        self.limits.cost.is_some() || self.tools.values().any(limits_cost)
    }
}

/// Whether all four protocols accept this as the name of a tool.
fn is_tool_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

pub(super) fn check_name(name: &str, place: &Place, help: &str) -> Result<()> {
    if RESERVED_NAMES.contains(&name) {
        Err(place.error(format!("`{name}` is the name of a built-in tool"), help))
    } else if !is_tool_name(name) {
        let rule = "up to 64 ASCII letters, digits, `_` and `-`, beginning with a letter";
        Err(place.error(format!("models do not accept `{name}` as the name of a tool"), format!("{help}: {rule}")))
    } else {
        Ok(())
    }
}

pub(super) fn check_command(command: &[String], place: &Place) -> Result<()> {
    match command.first() {
        Some(program) if !program.is_empty() => Ok(()),
        _ => Err(place.error("the command is empty", r#"list a program and its arguments: ["python3", "tool.py"]"#)),
    }
}

pub(super) fn check_schema(schema: &Object, place: &Place) -> Result<()> {
    jsonschema::validator_for(&Value::Object(schema.0.clone())).map(drop).map_err(|error| {
        let place = error.instance_path().as_str().split('/').skip(1).fold(place.clone(), |place, key| place.at(key));
        place.error("this is not a valid JSON Schema", error.to_string())
    })
}

/// An agent that is listed as a tool by its own name.
pub(super) fn lent(key: &Name, agent: &Agent) -> Tool {
    let delegation = Delegation { agent: key.clone(), argument: Some("message".into()), ..Delegation::default() };
    Tool {
        description: agent.description.clone(),
        parameters: Json::of(&one_string("message")),
        approval: None,
        read_only: true,
        action: Action::Agent(delegation),
        definition: None,
        script: None,
    }
}

/// `callee` is the agent that `tool.agent` names.
pub(super) fn resolve(name: &str, tool: file::Tool, callee: Option<&Agent>, place: &Place) -> Result<Tool> {
    check_name(name, place, "rename it")?;
    check_keys(&tool, place)?;
    let description = tool.description.or(callee.map(|agent| agent.description.clone())).unwrap_or_default();
    if description.trim().is_empty() {
        let help = "add a `description`, by which the model decides when to call it";
        return Err(place.at("description").error(format!("the tool `{name}` has no description"), help));
    }
    let argument = (callee.is_some() && tool.parameters.is_none()).then(|| tool.argument.unwrap_or("message".into()));
    let mut parameters = match (tool.parameters, &argument) {
        (Some(schema), _) => object_schema(schema, &place.at("parameters"))?,
        (None, Some(argument)) => one_string(argument),
        (None, None) => json!({"type": "object", "properties": {}}),
    };
    let memory = tool.memory.unwrap_or_default();
    if memory == Memory::Thread {
        add_thread_id(&mut parameters, &place.at("memory"))?;
    }
    let action = match (tool.agent, tool.command) {
        (Some(agent), _) => {
            Action::Agent(Delegation { agent, argument, memory, limits: tool.limits.unwrap_or_default().into() })
        }
        (None, Some(command)) => {
            check_command(&command, &place.at("command"))?;
            let timeout = Seconds::or(tool.timeout, CALL_TIMEOUT);
            Action::Command { command, env: tool.env.unwrap_or_default(), timeout }
        }
        (None, None) => {
            Action::Canned { result: tool.result.unwrap_or_default(), delay: tool.delay.map_or(0.0, |delay| delay.0) }
        }
    };
    let read_only = tool.read_only.unwrap_or(!matches!(action, Action::Command { .. }));
    Ok(Tool {
        description,
        parameters: Json::of(&parameters),
        approval: tool.approval,
        read_only,
        action,
        definition: None,
        script: None,
    })
}

/// A key that belongs to another kind of tool would be ignored, so it is an error.
fn check_keys(tool: &file::Tool, place: &Place) -> Result<()> {
    let kinds =
        [("agent", tool.agent.is_some()), ("result", tool.result.is_some()), ("command", tool.command.is_some())];
    let kinds: Vec<_> = kinds.into_iter().filter_map(|(kind, given)| given.then_some(kind)).collect();
    let [kind] = kinds[..] else {
        let help = "`agent` delegates, `result` is a canned answer, and `command` runs a program";
        return Err(place.error("a tool needs exactly one of `agent`, `result` and `command`", help));
    };
    let keys = [
        ("argument", tool.argument.is_some(), "agent"),
        ("memory", tool.memory.is_some(), "agent"),
        ("limits", tool.limits.is_some(), "agent"),
        ("delay", tool.delay.is_some(), "result"),
        ("env", tool.env.is_some(), "command"),
        ("timeout", tool.timeout.is_some(), "command"),
    ];
    if let Some((key, _, owner)) = keys.into_iter().find(|(_, given, owner)| *given && *owner != kind) {
        let help = format!("it is for a tool with `{owner}`");
        return Err(place.at(key).error(format!("`{key}` does not go with `{kind}`"), help));
    }
    if tool.argument.is_some() && tool.parameters.is_some() {
        let help = "with `argument` the agent gets one string, and with `parameters` it gets JSON";
        return Err(place.at("argument").error("`argument` does not go with `parameters`", help));
    }
    if tool.limits.as_ref().is_some_and(|limits| limits.concurrency.is_some()) {
        let place = place.at("limits").at("concurrency");
        return Err(place.error("`concurrency` holds only for the whole tree", "move it to [limits]"));
    }
    Ok(())
}

fn one_string(argument: &str) -> Value {
    json!({
        "type": "object",
        "properties": {argument: {"type": "string"}},
        "required": [argument],
        "additionalProperties": false,
    })
}

fn object_schema(mut schema: Object, place: &Place) -> Result<Value> {
    check_schema(&schema, place)?;
    if schema.0.entry("type").or_insert("object".into()) != "object" {
        let help = r#"write { type = "object", properties = { … } }"#;
        return Err(place.at("type").error("the arguments of a tool are always an object", help));
    }
    Ok(Value::Object(schema.0))
}

fn add_thread_id(parameters: &mut Value, place: &Place) -> Result<()> {
    let properties = &mut parameters["properties"];
    if properties.get("thread_id").is_some() {
        return Err(place.error("this memory adds its own `thread_id` argument", "rename yours"));
    }
    if !properties.is_object() {
        *properties = Map::new().into();
    }
    let description =
        "The thread ID from an earlier result, to continue that conversation. Leave it out to start a new one.";
    properties["thread_id"] = json!({"type": "string", "description": description});
    Ok(())
}
