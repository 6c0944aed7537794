//! Reads a span again for its text.

use serde_json::Value;

use super::{
    attributes::{self as keys, Keys, text},
    messages::{self, Message},
    span::{Fields, Role},
};
use crate::{
    event::Body,
    import::{
        content::append,
        read::{Part, Raw, Scanner},
    },
};

pub fn decode(span: Raw, part: Part) -> Body {
    let mut fields = Fields::default();
    _ = fields.scan(&mut Scanner::new(span.0));
    let first = |keys| text(fields.attributes.first(keys));
    match part {
        Part::Message => {
            let asked = input(&fields).into_iter().rfind(|message| message.is_users() && !message.text.is_empty());
            Body::text(asked.map_or_else(|| member(first(keys::INPUT), &["task", "input"]), |message| message.text))
        }
        Part::Prompt => Body::text(prompt(&fields)),
        Part::Reply | Part::Answer => reply(&fields, part),
        Part::Arguments => {
            let arguments = said_in_event(&fields, false).unwrap_or_else(|| first(keys::ARGUMENTS));
            Body::of_call(&keyword_arguments(arguments))
        }
        Part::Result => {
            let result = said_in_event(&fields, true).unwrap_or_else(|| tool_message(first(keys::RESULT)));
            Body::text(fields.error().filter(|_| result.is_empty()).unwrap_or(result))
        }
        Part::Note => Body::text(match fields.error() {
            Some(error) if fields.role().0 == Role::Agent => error,
            Some(error) => format!("{} failed: {error}", fields.name.text()),
            None => "No span follows the GenAI, OpenInference, OpenLLMetry or Vercel AI conventions.".into(),
        }),
    }
}

fn conversation(fields: &Fields, whole: Keys, prefixes: Keys, is_output: bool) -> Vec<Message> {
    let mut all = messages::in_json(&text(fields.attributes.first(whole)));
    if all.is_empty() {
        all = messages::in_attributes(fields.attributes.under(prefixes));
    }
    if all.is_empty() {
        all = messages::in_events(&fields.events, is_output);
    }
    all
}

fn input(fields: &Fields) -> Vec<Message> {
    conversation(fields, keys::INPUT_MESSAGES, keys::INPUT_PREFIXES, false)
}

fn prompt(fields: &Fields) -> String {
    let mut all = input(fields);
    if all.is_empty() {
        return text(fields.attributes.first(keys::INPUT));
    }
    let instructions = Message::new("system", &text(fields.attributes.get("gen_ai.system_instructions")));
    if !instructions.text.is_empty() && all[0].role != "system" {
        all.insert(0, instructions);
    }
    all.iter().map(Message::to_string).collect::<Vec<_>>().join("\n\n")
}

fn reply(fields: &Fields, part: Part) -> Body {
    let mut all = conversation(fields, keys::OUTPUT_MESSAGES, keys::OUTPUT_PREFIXES, true);
    let mut body = Body { reasoning: text(fields.attributes.get("ai.response.reasoning")), ..Body::default() };
    if all.is_empty() {
        body.text = unquoted(text(fields.attributes.first(keys::OUTPUT)));
    } else if part == Part::Answer {
        // An agent's output may be its whole conversation.
        all.drain(..all.len() - 1);
    }
    for message in all {
        append(&mut body.text, &message.text);
        append(&mut body.reasoning, &message.reasoning);
    }
    body
}

/// A tool's arguments or result, where a span has them only as events.
fn said_in_event(fields: &Fields, is_output: bool) -> Option<String> {
    let has_attribute = fields.attributes.first(if is_output { keys::RESULT } else { keys::ARGUMENTS }).is_set();
    messages::in_events(&fields.events, is_output).pop().filter(|_| !has_attribute).map(|message| message.text)
}

/// The first of these members that is a string, or else the whole text.
fn member(json: String, names: &[&str]) -> String {
    let found = names.iter().map(|name| Raw(json.as_bytes()).get(name)).find(|value| value.is_string());
    found.map(|value| value.text().into_owned()).unwrap_or(json)
}

/// A text that was encoded as JSON once too often.
fn unquoted(text: String) -> String {
    serde_json::from_str(&text).unwrap_or(text)
}

/// Python decorators record how a function was called, and a model's arguments are the keywords.
fn keyword_arguments(call: String) -> String {
    let [positional, keywords] = Raw(call.as_bytes()).fields(["args", "kwargs"]);
    if positional.0 == b"[]" && keywords.is_set() { keywords.text().into_owned() } else { call }
}

/// LangChain records the message around a tool's result.
fn tool_message(result: String) -> String {
    match serde_json::from_str::<Value>(&result) {
        Ok(message) if message["type"] == "tool" && message["data"]["content"].is_string() => {
            message["data"]["content"].as_str().unwrap_or_default().to_owned()
        }
        Ok(Value::String(text)) => text,
        _ => result,
    }
}
