//! A request as its four parts, each of which a recording stores once.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use memchr::memmem;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    Fields, Object, Raw, Role, ToolResult, ToolSpec, dialect,
    json::filled,
    message::{self, plain},
};
use crate::{
    event::{Json, Protocol},
    text::Lossy,
};

/// Sampling settings, which each protocol spells its own way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u64>,
    pub seed: Option<i64>,
    pub stop: Vec<String>,
    pub reasoning_effort: Option<String>,
    pub thinking_budget: Option<u64>,
    /// An object that is merged into the request as it is.
    pub extra: Option<Json>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub protocol: Protocol,
    /// The body less system prompt, tools and messages. It holds `model` even for Gemini, which takes it in the URL.
    pub settings: Json,
    /// The value of the protocol's own field, or else the system message that comes first.
    pub system: Option<Json>,
    pub tools: Option<Json>,
    pub messages: Vec<Json>,
}

impl Request {
    /// A streamed request without messages. `limit_key` is what a Chat Completions server calls the output limit.
    pub fn new(
        protocol: Protocol,
        model: &str,
        settings: &Settings,
        limit_key: Option<&str>,
        instructions: &str,
        tools: &[ToolSpec],
    ) -> Result<Self> {
        let dialect = dialect(protocol);
        let mut body = (dialect.settings(model, settings, limit_key))
            .map_err(|setting| anyhow!("{} has no `{setting}` setting", dialect.name()))?;
        let mut tools = filled(tools).map(|tools| dialect.tools(tools)).unwrap_or_default();
        for (key, value) in settings.extra.as_ref().map(Fields::of).unwrap_or_default().iter() {
            if key == "tools" {
                tools.extend(value.items().into_iter().map(Raw::json));
            } else if key == dialect.messages_key() || dialect.system_keys().contains(&key) {
                bail!("`extra` cannot set `{key}`, which comes from the agent's instructions and conversation");
            } else {
                body.merge_member(key, value);
            }
        }
        if !body.get("stream").is_true() {
            body = body.without("stream_options");
        }
        Ok(Self {
            protocol,
            settings: body.json(),
            system: (!instructions.is_empty()).then(|| dialect.system(instructions)),
            tools: filled(&tools).map(Json::of),
            messages: Vec::new(),
        })
    }

    pub fn read(protocol: Protocol, body: &[u8]) -> Result<Self> {
        let (request, listed) = Self::split(protocol, body)?;
        Ok(request.with_listed(listed.into_iter().map(Json::from)))
    }

    /// The request without its list of messages, and each of those as a slice of `body`.
    pub(super) fn split(protocol: Protocol, body: &[u8]) -> Result<(Self, Vec<&RawValue>)> {
        let context = || format!("not a {} request", dialect(protocol).name());
        let mut reader = serde_json::Deserializer::from_str(str::from_utf8(body).with_context(context)?);
        let parts = reader.deserialize_map(Parts(protocol)).with_context(context)?;
        reader.end().with_context(context)?;
        Ok(parts)
    }

    /// Completes what [`Self::split`] began.
    pub(super) fn with_listed(mut self, listed: impl Iterator<Item = Json>) -> Self {
        let mut listed = listed.peekable();
        if self.system.is_none() && self.takes_system_message() {
            self.system = listed.next_if(is_system_message);
        }
        self.messages.extend(listed);
        self
    }

    /// The exact JSON that is sent.
    pub fn body(&self) -> Vec<u8> {
        let dialect = dialect(self.protocol);
        let settings = match self.protocol {
            Protocol::Gemini => Object::of(&self.settings).without("model").json(),
            _ => self.settings.clone(),
        };
        let settings = settings.as_str().strip_suffix('}').unwrap_or("{").trim_end();
        let mut pieces = vec![settings, if settings == "{" { "" } else { "," }];
        let as_message = self.system.as_ref().filter(|it| self.takes_system_message() && Raw::of(it).is_object());
        if let (Some(system), None, [key, ..]) = (&self.system, as_message, dialect.system_keys()) {
            pieces.extend(["\"", key, "\":", system.as_str(), ","]);
        }
        if let Some(tools) = &self.tools {
            pieces.extend(["\"tools\":", tools.as_str(), ","]);
        }
        pieces.extend(["\"", dialect.messages_key(), "\":["]);
        for (n, message) in as_message.into_iter().chain(&self.messages).enumerate() {
            pieces.extend([if n == 0 { "" } else { "," }, message.as_str()]);
        }
        pieces.push("]}");
        pieces.concat().into_bytes()
    }

    pub fn push_user(&mut self, text: &str) {
        self.messages.push(message::user(self.protocol, text));
    }

    /// Answers all the calls of the last turn, in their order.
    pub fn push_results(&mut self, results: &[ToolResult]) {
        self.messages.extend(message::results(self.protocol, results));
    }

    pub fn instructions(&self) -> String {
        let Some(system) = self.system.as_ref().map(Raw::of) else { return String::new() };
        plain(if system.is_object() { system.fields().any(&["content", "parts"]) } else { system })
    }

    pub fn set_instructions(&mut self, instructions: &str) {
        self.system = (!instructions.is_empty()).then(|| dialect(self.protocol).system(instructions));
    }

    pub fn tool_specs(&self) -> Vec<ToolSpec> {
        let tools = self.tools.iter().flat_map(|tools| Raw::of(tools).items());
        tools.flat_map(|tool| dialect(self.protocol).tool_specs(&tool.fields())).collect()
    }

    /// A setting whose value is a string, such as `model`.
    pub fn setting(&self, key: &str) -> Option<String> {
        Raw::of(&self.settings).get(key).word()
    }

    /// Changes a setting, or with `None` removes it.
    pub fn set(&mut self, key: &str, value: Option<&str>) {
        self.settings = Object::of(&self.settings).without(key).maybe(key, value).json();
    }

    /// Whether the body asks for a stream. Gemini is asked in the URL.
    pub fn streams(&self) -> bool {
        Raw::of(&self.settings).get("stream").is_true()
    }

    fn takes_system_message(&self) -> bool {
        matches!(self.protocol, Protocol::Chat | Protocol::Responses)
    }
}

fn is_system_message(message: &Json) -> bool {
    // Searching a long message is ten times faster than parsing it.
    let has = |word: &str| memmem::find(message.as_str().as_bytes(), word.as_bytes()).is_some();
    [r#""system""#, r#""developer""#, r"\u00"].into_iter().any(has) && Role::read(&Fields::of(message)) == Role::System
}

/// Splits a body in one pass.
struct Parts(Protocol);

impl<'de> Visitor<'de> for Parts {
    type Value = (Request, Vec<&'de RawValue>);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (protocol, dialect) = (self.0, dialect(self.0));
        let (mut settings, mut system, mut tools, mut found) = (Object::default(), None, None, Messages::default());
        while let Some(Lossy(key)) = map.next_key()? {
            match &*key {
                "tools" => tools = map.next_value()?,
                key if key == dialect.messages_key() => found = map.next_value()?,
                key if dialect.system_keys().contains(&key) => system = map.next_value()?,
                key => settings.set(key, map.next_value()?),
            }
        }
        let messages = Vec::from_iter(found.prompt);
        Ok((Request { protocol, settings: settings.json(), system, tools, messages }, found.listed))
    }
}

/// A list, or the string that Responses takes for one user message.
#[derive(Default)]
struct Messages<'a> {
    listed: Vec<&'a RawValue>,
    prompt: Option<Json>,
}

impl<'de> Deserialize<'de> for Messages<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Messages<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of messages")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self { prompt: Some(message::user(Protocol::Responses, text)), ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(message) = list.next_element()? {
            self.listed.push(message);
        }
        Ok(self)
    }
}
