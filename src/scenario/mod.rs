//! A scenario, loaded, validated and resolved. `${NAME}` stays unexpanded until something is started.
//!
//! Recordings hold these types as JSON, so a new field needs a default and an old one keeps its name.

mod agents;
mod contacts;
mod credentials;
mod file;
mod load;
mod outcome;
mod pattern;
mod providers;
mod script;
mod servers;
mod source;
mod starred;
mod template;
#[cfg(test)]
mod tests;
mod tools;
mod withhold;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

pub use credentials::{credentials_in, credentials_in_args};
pub use file::json_schema;
use indexmap::IndexMap;
use schemars::JsonSchema;
pub use script::{Script, ScriptedReply};
use serde::{Deserialize, Serialize};
pub use template::{expand, fill, variables};
pub use tools::RESERVED_NAMES;
pub use withhold::withhold_args;

use crate::event::{Hash, Json, Name, Protocol};
pub use crate::wire::Settings;

/// The model of an agent that follows its script.
pub const SCRIPT: &str = "script";

/// A number of seconds from a scenario. One from a recording may be anything, so this cannot fail.
pub fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(file::MOST_SECONDS)).unwrap_or_default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scenario {
    pub title: String,
    /// Absolute. Absent for the built-in demo.
    pub file: Option<PathBuf>,
    /// Where relative paths and commands start from.
    pub folder: PathBuf,
    pub root: Name,
    pub prompt: Option<String>,
    /// For the whole tree, with the defaults filled in.
    pub limits: Limits,
    /// By the name in the file, or by the reference that brought the agent in.
    pub agents: IndexMap<Name, Agent>,
    /// The `[tools]` entries, and one for each agent that is listed as a tool.
    pub tools: IndexMap<Name, Tool>,
    pub servers: IndexMap<Name, Server>,
    /// Every provider that can be named, presets included.
    pub providers: IndexMap<Name, Provider>,
    /// By full model name.
    pub prices: IndexMap<Name, ModelPrice>,
    /// Groups of servers of which no agent may hold two directly.
    pub apart: Vec<Vec<Name>>,
    /// Literal values of `env`, `headers` and the like were removed for a recording.
    pub withheld: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub depth: Option<u32>,
    pub model_calls: Option<u64>,
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    /// Model requests in flight. Only for the whole tree.
    pub concurrency: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    /// The name that rules and the tree use: the key in `[agents]`, or the name part of a reference.
    pub name: Name,
    pub display: Option<Name>,
    pub description: String,
    pub instructions: String,
    /// `provider/model`, or `script`.
    pub model: Name,
    pub settings: Settings,
    /// Keys of `Scenario::tools`, and `server.pattern`s.
    pub tools: Vec<Name>,
    /// Keys of `Scenario::agents` that it may hand the conversation to.
    pub handoffs: Vec<Name>,
    /// A JSON Schema. The agent must end by calling `finish` with a match.
    pub output: Option<Json>,
    /// Task mode: its plain replies are questions to the operator, and it ends by calling `finish`.
    pub task: bool,
    pub script: Script,
    /// The file that a reference resolved to.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub description: String,
    /// The JSON Schema that the model sees, `thread_id` included.
    pub parameters: Json,
    pub approval: Option<Approval>,
    pub read_only: bool,
    pub action: Action,
    /// In a recording that withholds too much of the command for [`Self::definition`] to be worked out.
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<Hash>,
    /// The same for [`Self::script`].
    #[serde(skip_serializing_if = "Option::is_none")]
    script: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Agent(Delegation),
    /// A template in which `{name}` stands for an argument.
    Canned {
        result: String,
        delay: f64,
    },
    Command {
        command: Vec<String>,
        env: BTreeMap<String, String>,
        timeout: f64,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delegation {
    /// A key of `Scenario::agents`.
    pub agent: Name,
    /// The argument that is the child's message. Without one, the child gets all the arguments as JSON.
    pub argument: Option<String>,
    pub memory: Memory,
    /// For each call's subtree.
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    /// Each call starts an empty conversation.
    #[default]
    Fresh,
    /// Each result carries an id, which continues that conversation when it is passed as `thread_id`.
    Thread,
    /// All calls share one conversation.
    Sticky,
    /// The child also sees its caller's conversation.
    Parent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Overrides what the server says of its tools.
    pub read_only: Option<bool>,
    pub approval: Option<Approval>,
    /// Seconds for one call.
    pub timeout: f64,
    /// Seconds to start and list its tools.
    pub start_timeout: f64,
    /// Settings for single tools, which win over those of the server.
    pub tools: IndexMap<Name, ServerTool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerTool {
    pub read_only: Option<bool>,
    pub approval: Option<Approval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provider {
    pub protocol: Protocol,
    /// For a preset, `${OPENAI_BASE_URL:-https://api.openai.com/v1}` or the like.
    pub base_url: String,
    pub headers: BTreeMap<String, String>,
    /// Variables that may hold the key; the first that is set wins. Empty if no key is needed.
    pub key_env: Vec<String>,
    /// Prints the key. It is run again after a 401.
    pub key_command: Vec<String>,
    /// Sends the bare key in this header, and not the protocol's usual one.
    pub key_header: Option<String>,
    /// What Chat Completions calls the output limit here.
    pub max_tokens_field: Option<String>,
    /// Attempts after the first.
    pub retries: u32,
    /// Seconds of silence after which a request has failed.
    pub timeout: f64,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelPrice {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// The context size in tokens.
    pub context: Option<u64>,
}
