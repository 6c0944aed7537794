//! One view of a message, whichever protocol it is in.

use super::{Fields, Raw, dialect};
use crate::event::{Json, Name, Protocol};

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: Name,
    pub description: String,
    pub parameters: Json,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolCall {
    pub id: Option<String>,
    pub name: String,
    /// As the model wrote them: maybe empty, maybe not JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolResult {
    pub id: Option<String>,
    /// Empty when it is read from a protocol that does not repeat it.
    pub name: String,
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Text(String),
    Reasoning(String),
    Call(ToolCall),
    Result(ToolResult),
    /// What it is in a few words, such as `image/png, 12 kB`.
    Other(String),
}

/// What a model said in one reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Said {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
}

/// Reads any message. One that holds only results has the role `Tool` in every protocol.
pub fn describe(protocol: Protocol, message: &Json) -> (Role, Vec<Part>) {
    let (role, mut parts) = dialect(protocol).describe(&Fields::of(message));
    parts.retain(|part| !matches!(part, Part::Text(text) | Part::Reasoning(text) if text.is_empty()));
    let only_results = !parts.is_empty() && parts.iter().all(|part| matches!(part, Part::Result(_)));
    (if only_results { Role::Tool } else { role }, parts)
}

pub fn said(protocol: Protocol, items: &[Json]) -> Said {
    let mut said = Said::default();
    for part in items.iter().flat_map(|item| describe(protocol, item).1) {
        match part {
            Part::Text(text) => said.text += &text,
            Part::Reasoning(text) => said.reasoning += &text,
            Part::Call(call) => said.calls.push(call),
            Part::Result(_) | Part::Other(_) => {}
        }
    }
    said
}

pub fn user(protocol: Protocol, text: &str) -> Json {
    dialect(protocol).user(text)
}

/// A turn that no model of this protocol wrote.
pub fn assistant(protocol: Protocol, text: &str, calls: &[ToolCall]) -> Vec<Json> {
    if text.is_empty() && calls.is_empty() { Vec::new() } else { dialect(protocol).assistant(text, calls) }
}

/// The messages that answer one turn's calls.
pub fn results(protocol: Protocol, results: &[ToolResult]) -> Vec<Json> {
    if results.is_empty() { Vec::new() } else { dialect(protocol).results(results) }
}

impl Part {
    /// Its words, without ids.
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) | Self::Reasoning(text) => text,
            Self::Call(call) => format!("{} {}", call.name, call.arguments),
            Self::Result(result) => result.text,
            Self::Other(what) => format!("[{what}]"),
        }
    }
}

impl ToolCall {
    pub fn answered(&self, text: impl Into<String>, is_error: bool) -> ToolResult {
        ToolResult { id: self.id.clone(), name: self.name.clone(), text: text.into(), is_error }
    }
}

impl ToolSpec {
    /// Reads a declaration whose schema is under one of `schema_keys`. A provider's own tool may have only a type.
    pub(super) fn read(tool: &Fields, schema_keys: &[&str]) -> Option<Self> {
        Some(Self {
            name: tool.any(&["name", "type"]).word()?.into(),
            description: tool.text("description").into_owned(),
            parameters: tool.any(schema_keys).some().map_or_else(|| object! {}.json(), Raw::json),
        })
    }
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }

    pub(super) fn read(message: &Fields) -> Self {
        match &*message.text("role") {
            "system" | "developer" => Self::System,
            "assistant" | "model" => Self::Assistant,
            "tool" | "function" => Self::Tool,
            _ => Self::User,
        }
    }
}

/// Servers refuse a history in which arguments are not an object, so broken ones go back under this key.
const INVALID: &str = "INVALID_JSON";

/// Arguments as the object that a history needs. [`unwrapped`] gives the text back.
pub(super) fn wrapped(arguments: &str) -> Json {
    match Json::parse(arguments) {
        Ok(json) if Raw::of(&json).is_object() => json,
        _ if arguments.trim().is_empty() => object! {}.json(),
        _ => object! {}.with(INVALID, arguments).json(),
    }
}

pub(super) fn unwrapped(arguments: Raw) -> String {
    let text = arguments.to_text();
    let is_wrapped = text.strip_prefix("{\"").is_some_and(|rest| rest.starts_with(INVALID));
    is_wrapped.then(|| Fields::parse(&text)?.get(INVALID).word()).flatten().unwrap_or(text)
}

/// Content that is a string, or a list of text and media blocks.
pub(super) fn content(content: Raw) -> Vec<Part> {
    match content.string() {
        Some(text) => vec![Part::Text(text.into_owned())],
        None => content.items().into_iter().map(|block| text_or_media(&block.fields())).collect(),
    }
}

pub(super) fn text_or_media(block: &Fields) -> Part {
    if let Some(text) = block.any(&["text", "refusal"]).string() {
        return Part::Text(text.into_owned());
    }
    let kind = block.get("type").word().or_else(|| block.iter().next().map(|(key, _)| key.to_owned()));
    let source = block.any(&["source", "inlineData", "inline_data", "image_url", "input_audio", "file", "file_data"]);
    let inner = source.fields();
    let data = inner.any(&["data", "url", "file_data"]).string().or_else(|| source.string()).unwrap_or_default();
    let (media_type, data) = match data.strip_prefix("data:").and_then(|url| url.split_once(";base64,")) {
        Some((media_type, data)) => (Some(media_type.to_owned()), data),
        None => (inner.any(&["media_type", "mimeType", "mime_type"]).word(), &*data),
    };
    Part::Other(match media_type {
        Some(media_type) => format!("{media_type}, {} kB", (data.len() * 3 / 4).div_ceil(1000)),
        None => kind.unwrap_or_default(),
    })
}

/// Content as text, with a note in brackets for what is not.
pub(super) fn plain(value: Raw) -> String {
    if !value.is_array() {
        return value.to_text();
    }
    let lines = content(value).into_iter().filter_map(|part| match part {
        Part::Text(text) => Some(text),
        Part::Other(what) => Some(format!("[{what}]")),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}
