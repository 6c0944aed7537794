//! A scenario as it is written. The comments here are the descriptions in the JSON Schema, which editors show.

use std::{collections::BTreeMap, num::NonZero, path::PathBuf};

use indexmap::IndexMap;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Approval, Memory, outcome::Outcome, pattern::Pattern};
use crate::event::{Json, Name, Protocol};

pub const MOST_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

/// The JSON Schema of a scenario file.
pub fn json_schema() -> String {
    // Draft 7 is the one that TOML editors understand.
    format!("{:#}\n", SchemaSettings::draft07().into_generator().into_root_schema_for::<Scenario>().as_value())
}

/// A tree of agents for bough to run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// The name in the list of recordings. By default, the file's.
    pub title: Option<String>,
    /// The agent that gets the prompt.
    pub root: Name,
    /// The first message, unless the command line gives one.
    pub prompt: Option<String>,
    /// `provider/model` or `script`, for agents that name none.
    pub model: Option<Name>,
    /// A JSON file with an `mcpServers` object, whose servers can be used like those in `[servers]`.
    pub mcp_config: Option<PathBuf>,
    /// Groups of servers of which no agent may hold two directly.
    #[serde(default)]
    pub apart: Vec<Vec<Name>>,
    /// For the whole tree.
    pub limits: Option<Limits>,
    #[serde(default)]
    pub agents: IndexMap<Name, Agent>,
    #[serde(default)]
    pub tools: IndexMap<Name, Tool>,
    /// MCP servers.
    #[serde(default)]
    pub servers: IndexMap<Name, Server>,
    /// New model prefixes, and changes to the built-in ones.
    #[serde(default)]
    pub providers: IndexMap<Name, Provider>,
    /// By `provider/model`.
    #[serde(default)]
    pub prices: IndexMap<Name, Price>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Levels of delegation. The root is at 0.
    pub depth: Option<u32>,
    pub model_calls: Option<NonZero<u64>>,
    /// Input and output together.
    pub tokens: Option<NonZero<u64>>,
    /// In US dollars.
    pub cost: Option<Amount>,
    /// Model requests in flight. Only for the whole tree.
    pub concurrency: Option<NonZero<u16>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// The name on screen. Agents may share one.
    pub display: Option<Name>,
    /// What a calling model is told. Needed when the agent is listed as a tool.
    #[serde(default)]
    pub description: String,
    /// The system prompt.
    #[serde(default)]
    pub instructions: String,
    /// `provider/model`, or `script`.
    pub model: Option<Name>,
    pub settings: Option<Settings>,
    /// `[tools]` entries, agents, `namespace/name@version` references, and `server.tool` with `*` allowed.
    #[serde(default)]
    pub tools: Vec<Name>,
    /// Agents that it may hand the conversation to, through `transfer_to_agent`.
    #[serde(default)]
    pub handoffs: Vec<Name>,
    /// A JSON Schema. The agent must end by calling `finish` with a match.
    pub output: Option<Object>,
    /// Task mode: its plain replies are questions to the operator, and it ends by calling `finish`.
    #[serde(default)]
    pub task: bool,
    /// What the `script` model replies. The first step that matches is used.
    #[serde(default)]
    pub script: Vec<Step>,
}

/// Sampling settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub temperature: Option<Amount>,
    pub top_p: Option<Amount>,
    /// The most tokens in one reply.
    pub max_tokens: Option<NonZero<u64>>,
    pub seed: Option<i64>,
    #[serde(default)]
    pub stop: Vec<String>,
    /// Such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// Tokens for thinking, on Anthropic and Gemini.
    pub thinking_budget: Option<u64>,
    /// Merged into each request as it is.
    pub extra: Option<Object>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// All conditions must hold. With none, the step answers any message.
    pub when: Option<When>,
    /// The reply's reasoning.
    #[serde(default)]
    pub think: String,
    /// The reply's text.
    #[serde(default)]
    pub say: String,
    /// The tool calls, which run concurrently.
    #[serde(default)]
    pub calls: Vec<Call>,
    /// Seconds that the reply takes.
    pub delay: Option<Amount>,
    /// Makes the request fail with this message.
    pub error: Option<String>,
}

/// The patterns are regular expressions that ignore case. A group `(?<name>…)` defines `{name}`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct When {
    /// A result of this tool has just come in; `*` is allowed. Without it, the step answers a message.
    pub after: Option<String>,
    /// How that call ended. By default it ran, edited or not.
    pub outcome: Option<Outcome>,
    /// A pattern for that result.
    pub result: Option<Pattern>,
    /// A pattern for the first message.
    pub task: Option<Pattern>,
    /// A pattern for the latest message.
    pub message: Option<Pattern>,
    /// A pattern for the agent's instructions.
    pub instructions: Option<Pattern>,
    /// A pattern for any message, reply or result in the conversation.
    pub seen: Option<Pattern>,
    /// Whether a message has come after an earlier answer.
    pub follow_up: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub tool: String,
    pub arguments: Option<Object>,
}

/// Has exactly one of `agent`, `result` and `command`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// What the model is told. For an agent, by default the agent's own.
    pub description: Option<String>,
    /// The JSON Schema of the arguments. An agent gets them as JSON.
    pub parameters: Option<Object>,
    pub approval: Option<Approval>,
    /// It has no side effect, so it runs unasked and may run again. True by default, except for a command.
    pub read_only: Option<bool>,
    /// The agent that does the work.
    pub agent: Option<Name>,
    /// The name of the one argument, which is the agent's message. By default `message`.
    pub argument: Option<String>,
    pub memory: Option<Memory>,
    /// For the subtree of each call.
    pub limits: Option<Limits>,
    /// A canned result, in which `{name}` stands for an argument.
    pub result: Option<String>,
    /// Seconds before the canned result.
    pub delay: Option<Amount>,
    /// A program and its arguments. It reads the call's arguments as JSON on stdin, and prints the result.
    pub command: Option<Vec<String>>,
    /// Variables for the command.
    pub env: Option<BTreeMap<String, String>>,
    /// Seconds for the command. By default 120.
    pub timeout: Option<Seconds>,
}

/// Has a `command` or a `url`, unless it only adds settings to a server from `mcp_config`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Server {
    /// `stdio` or `http`. It follows from the other keys.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    /// The program that serves on stdio.
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    /// Variables for the program, which inherits only a few.
    pub env: Option<BTreeMap<String, String>>,
    /// The folder that it starts in.
    pub cwd: Option<String>,
    /// A streamable HTTP endpoint.
    pub url: Option<String>,
    pub headers: Option<BTreeMap<String, String>>,
    /// Overrides what the server says of its tools.
    pub read_only: Option<bool>,
    pub approval: Option<Approval>,
    /// Seconds for one call. By default 120.
    pub timeout: Option<Seconds>,
    /// Seconds to start and list its tools. By default 60.
    pub start_timeout: Option<Seconds>,
    /// Settings for single tools.
    #[serde(default)]
    pub tools: IndexMap<Name, ServerTool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTool {
    pub read_only: Option<bool>,
    pub approval: Option<Approval>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// By default `chat`.
    pub protocol: Option<Protocol>,
    pub base_url: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The name of the variable that holds the key.
    pub key_env: Option<String>,
    /// A program that prints the key. It is run again after a 401.
    pub key_command: Option<Vec<String>>,
    /// Sends the bare key in this header, and not in the protocol's usual one.
    pub key_header: Option<String>,
    /// What Chat Completions calls the output limit here: `max_tokens` or `max_completion_tokens`.
    pub max_tokens_field: Option<String>,
    /// Attempts after the first. By default 3.
    pub retries: Option<u8>,
    /// Seconds of silence after which a request has failed. By default 300.
    pub timeout: Option<Seconds>,
}

/// US dollars per million tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Amount,
    pub output: Amount,
    pub cache_read: Option<Amount>,
    pub cache_write: Option<Amount>,
    /// The context size in tokens.
    pub context: Option<NonZero<u64>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline, extend("minimum" = 0))]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if (0.0..f64::INFINITY).contains(&amount) { Ok(Self(amount)) } else { Err("expected a number from 0 up") }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline, extend("exclusiveMinimum" = 0))]
pub struct Seconds(f64);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let valid = seconds > 0.0 && seconds <= MOST_SECONDS;
        if valid { Ok(Self(seconds)) } else { Err("expected a number of seconds above 0, and at most a week") }
    }
}

impl Seconds {
    pub fn or(given: Option<Self>, default: f64) -> f64 {
        given.map_or(default, |seconds| seconds.0)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(from = "toml::Table")]
#[schemars(inline, !from)]
pub struct Object(pub Map<String, Value>);

impl Object {
    pub fn json(&self) -> Json {
        Json::of(&self.0)
    }
}

impl From<toml::Table> for Object {
    fn from(table: toml::Table) -> Self {
        fn convert(value: toml::Value) -> Value {
            match value {
                toml::Value::Table(table) => Value::Object(Object::from(table).0),
                toml::Value::Array(items) => items.into_iter().map(convert).collect(),
                // JSON has no dates, and serde would leak TOML's private form of one.
                toml::Value::Datetime(date) => date.to_string().into(),
                plain => serde_json::to_value(plain).unwrap_or_default(),
            }
        }
        Self(table.into_iter().map(|(key, value)| (key, convert(value))).collect())
    }
}
