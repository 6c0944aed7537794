//! The list of an MCP server's tools, in the form that recordings hold.

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    event::{Json, Name},
    text::Secrets,
};

/// What bough uses of a server's tool. Recordings hold lists of these, with the keys that MCP has.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub name: Name,
    #[serde(default)]
    pub description: String,
    #[serde(rename = "inputSchema")]
    pub parameters: Json,
    #[serde(rename = "readOnlyHint", default)]
    pub read_only: bool,
}

/// The same tools give the same text, in whatever order the server sent them and their keys.
pub fn canonical(mut tools: Vec<Tool>, secrets: &Secrets) -> Json {
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    let listed = |tool: Tool| {
        let mut parameters = Value::Object((*tool.input_schema).clone());
        parameters.sort_all_objects();
        mask_notes(&mut parameters, secrets);
        Listed {
            name: tool.name.into(),
            description: secrets.mask(tool.description.unwrap_or_default().into()),
            parameters: Json::of(&parameters),
            read_only: tool.annotations.and_then(|hints| hints.read_only_hint).unwrap_or(false),
        }
    };
    Json::of(&tools.into_iter().map(listed).collect::<Vec<_>>())
}

/// A server may quote its own settings in a schema. The names and constraints must stay, or calls would break.
fn mask_notes(schema: &mut Value, secrets: &Secrets) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_notes(item, secrets)),
        Value::Object(members) => members.iter_mut().for_each(|member| match (member.0.as_str(), member.1) {
            ("default" | "description", Value::String(text)) => *text = secrets.mask(std::mem::take(text)),
            (_, inner) => mask_notes(inner, secrets),
        }),
        _ => {}
    }
}
