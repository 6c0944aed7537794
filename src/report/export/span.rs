//! A span's attributes, and the JSON that the GenAI conventions put in them.

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value::Value},
    trace::v1::{self as trace, Span, status::StatusCode},
};
use serde::Serialize;

use crate::{
    event::{Json, Response, Status},
    text::one_line,
    wire::{Part, Role},
};

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

/// Leaves out what is empty or false.
pub struct Draft(pub Span);

impl Draft {
    pub fn set(&mut self, key: &str, value: Value) {
        self.0.attributes.push(attribute(key, value));
    }

    pub fn text(&mut self, key: &str, text: impl Into<String>) {
        let text = text.into();
        if !text.is_empty() {
            self.set(key, Value::StringValue(text));
        }
    }

    pub fn number(&mut self, key: &str, number: u64) {
        self.set(key, Value::IntValue(number.try_into().unwrap_or(i64::MAX)));
    }

    pub fn flag(&mut self, key: &str, is_set: bool) {
        if is_set {
            self.set(key, Value::BoolValue(true));
        }
    }

    pub fn list(&mut self, key: &str, items: Vec<impl Serialize>) {
        if !items.is_empty() {
            self.text(key, Json::of(&items).as_str());
        }
    }

    pub fn messages(&mut self, key: &str, messages: impl IntoIterator<Item = Message>) {
        self.list(key, messages.into_iter().filter(|message| !message.parts.is_empty()).collect());
    }

    pub fn usage(&mut self, response: &Response) {
        if let Some(usage) = response.usage {
            self.number("gen_ai.usage.input_tokens", usage.input);
            self.number("gen_ai.usage.output_tokens", usage.output);
            let parts = [
                ("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
                ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write),
                ("gen_ai.usage.reasoning.output_tokens", usage.reasoning),
            ];
            parts.into_iter().filter(|&(_, tokens)| tokens > 0).for_each(|(key, tokens)| self.number(key, tokens));
        }
        self.flag("bough.usage.lower_bound", response.at_least);
        response.cost.into_iter().for_each(|cost| self.set("gen_ai.usage.cost", Value::DoubleValue(cost)));
    }

    /// `reason` is the result or answer, which says why if the status is an error.
    pub fn end_as(&mut self, status: Status, reason: &str) {
        self.text("bough.status", status.name());
        self.0.status = Some(if status.is_error() {
            self.text("error.type", status.name());
            trace::Status { code: StatusCode::Error.into(), message: one_line(reason, 500) }
        } else {
            trace::Status::default()
        });
    }
}

#[derive(Serialize)]
pub struct Message {
    pub role: &'static str,
    pub parts: Vec<MessagePart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum MessagePart {
    Text { content: String },
    Reasoning { content: String },
    ToolCall { id: Option<String>, name: String, arguments: Option<Json> },
    ToolCallResponse { id: Option<String>, response: String },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a Json },
}

impl Message {
    pub fn text(role: Role, text: String) -> Self {
        Self::from((role, vec![Part::Text(text)]))
    }
}

impl From<(Role, Vec<Part>)> for Message {
    fn from((role, parts): (Role, Vec<Part>)) -> Self {
        let parts = parts.into_iter().filter_map(|part| match part {
            Part::Text(content) | Part::Reasoning(content) if content.is_empty() => None,
            Part::Text(content) => Some(MessagePart::Text { content }),
            Part::Reasoning(content) => Some(MessagePart::Reasoning { content }),
            Part::Other(what) => Some(MessagePart::Text { content: format!("[{what}]") }),
            Part::Result(result) => Some(MessagePart::ToolCallResponse { id: result.id, response: result.text }),
            Part::Call(call) => {
                let arguments = Json::parse(&call.arguments).unwrap_or_else(|_| Json::of(&call.arguments));
                Some(MessagePart::ToolCall { id: call.id, name: call.name, arguments: Some(arguments) })
            }
        });
        Self { role: role.name(), parts: parts.collect(), finish_reason: None }
    }
}
