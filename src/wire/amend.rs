//! Changes to a history that another program wrote. Whatever is not changed keeps its text.

use super::{Fields, Object, Part, Raw, ToolResult, describe, dialect, json::filled, results};
use crate::event::{Json, Protocol};

/// A tool result as the protocol has it: a message of its own, or a block in one.
#[derive(Clone, Debug)]
pub struct NativeResult {
    pub result: ToolResult,
    native: Json,
}

/// The key under which a message lists its results, in the protocols that put several in one.
fn list_key(protocol: Protocol) -> Option<&'static str> {
    dialect(protocol).emit().blocks_key().filter(|_| protocol != Protocol::Chat)
}

/// Separates the results in some messages from everything else in them.
pub fn split_results(protocol: Protocol, messages: &[Json]) -> (Vec<NativeResult>, Vec<Json>) {
    let (mut found, mut rest) = (Vec::new(), Vec::new());
    for message in messages {
        let alone = |block: Json, as_message: &Json| match describe(protocol, as_message).1.pop() {
            Some(Part::Result(result)) => Ok(NativeResult { result, native: block }),
            _ => Err(block),
        };
        let Some(key) = list_key(protocol).filter(|key| Raw::of(message).get(key).is_array()) else {
            alone(message.clone(), message).map_or_else(|other| rest.push(other), |result| found.push(result));
            continue;
        };
        let mut others = Vec::new();
        for block in Raw::of(message).get(key).items().into_iter().map(Raw::json) {
            let as_message = object! {}.with(key, &[&block]).json();
            alone(block, &as_message).map_or_else(|other| others.push(other), |result| found.push(result));
        }
        rest.extend(filled(&others).map(|others| Object::of(message).with(key, others).json()));
    }
    (found, rest)
}

/// The messages that answer one turn's calls.
pub fn join_results(protocol: Protocol, results: Vec<NativeResult>) -> Vec<Json> {
    let natives: Vec<_> = results.into_iter().map(|result| result.native).collect();
    match list_key(protocol).filter(|_| !natives.is_empty()) {
        Some(key) => vec![object! {"role": "user"}.with(key, &natives).json()],
        None => natives,
    }
}

impl NativeResult {
    pub fn new(protocol: Protocol, result: ToolResult) -> Self {
        let message = results(protocol, std::slice::from_ref(&result)).remove(0);
        let native = list_key(protocol).map_or(message.clone(), |key| Raw::of(&message).get(key).items()[0].json());
        Self { result, native }
    }

    /// The same result for the call that has this id, after `notice`.
    pub fn amended(self, protocol: Protocol, id: Option<&str>, notice: &str) -> Self {
        if self.result.id.as_deref() == id && notice.is_empty() {
            return self;
        }
        let fields = Fields::of(&self.native);
        let amend = |fields: &Fields, id_key, text_key, text_type| {
            let content = (!notice.is_empty()).then(|| prefixed(notice, fields.get(text_key), text_type));
            fields.object().without(id_key).maybe(id_key, id).maybe(text_key, content)
        };
        let native = match protocol {
            Protocol::Chat => amend(&fields, "tool_call_id", "content", "text"),
            Protocol::Responses => amend(&fields, "call_id", "output", "input_text"),
            Protocol::Anthropic => amend(&fields, "tool_use_id", "content", "text"),
            Protocol::Gemini => {
                let keys = ["functionResponse", "function_response"];
                let inner = amend(&fields.any(&keys).fields(), "id", "response", "");
                fields.object().without(keys[1]).with(keys[0], &inner)
            }
        };
        Self { native: native.json(), ..self }
    }
}

fn prefixed(notice: &str, content: Raw, text_type: &str) -> Json {
    if content.is_array() {
        let notice = object! {"type": text_type, "text": notice}.json();
        Json::of(&[notice].into_iter().chain(content.items().into_iter().map(Raw::json)).collect::<Vec<_>>())
    } else if content.is_object() {
        let keep = |object: Object, (key, value): (&str, Raw)| object.with(key, &value.json());
        content.fields().iter().fold(object! {"operator_notice": notice.trim()}, keep).json()
    } else {
        Json::of(&(notice.to_owned() + &content.text()))
    }
}

/// The message without the marks for prompt caching, which clients move along at every turn.
pub fn without_cache_marks(message: &Json) -> Json {
    const MARK: &str = "cache_control";
    let blocks = if message.as_str().contains(MARK) { Raw::of(message).get("content").items() } else { Vec::new() };
    if !blocks.iter().any(|block| block.fields().has(MARK)) {
        return message.clone();
    }
    // A mark comes last, so cutting it out leaves the text that the client sends once it has moved on.
    let cut = |text: String, block: &Raw| match block.get(MARK).some() {
        Some(mark) => [",\"cache_control\":", ", \"cache_control\": "]
            .iter()
            .fold(text, |text, key| text.replace(&format!("{key}{}", mark.as_str()), "")),
        None => text,
    };
    Json::parse(&blocks.iter().fold(message.to_string(), cut)).unwrap_or_else(|_| message.clone())
}

/// The id of a Responses item.
pub fn item_id(item: &Json) -> Option<String> {
    Raw::of(item).get("id").word()
}

/// The id of the stored item that this one stands for, if it is only a reference.
pub fn referred_id(item: &Json) -> Option<String> {
    let is_reference = item.as_str().len() < 256 && Raw::of(item).get("type").text() == "item_reference";
    is_reference.then(|| item_id(item)).flatten()
}
