//! OpenAI's Chat Completions, and the many servers that imitate it.

mod emit;
mod fold;

use super::{
    Dialect, Fields, Object, Part, Raw, Role, Settings, ToolCall, ToolResult, ToolSpec,
    json::filled,
    message::{content, plain, unwrapped, wrapped},
};
use crate::event::{Hash, Json};

pub struct Chat;

const REASONING_KEYS: [&str; 2] = ["reasoning_content", "reasoning"];

impl Dialect for Chat {
    fn name(&self) -> &'static str {
        "Chat Completions"
    }

    fn messages_key(&self) -> &'static str {
        "messages"
    }

    fn system_keys(&self) -> &'static [&'static str] {
        &[]
    }

    fn settings(&self, model: &str, settings: &Settings, limit_key: Option<&str>) -> Result<Object, &'static str> {
        if settings.thinking_budget.is_some() {
            return Err("thinking_budget");
        }
        Ok(object! {"model": model, "stream": true, "stream_options": object! {"include_usage": true}}
            .maybe("temperature", settings.temperature)
            .maybe("top_p", settings.top_p)
            .maybe(limit_key.unwrap_or("max_tokens"), settings.max_tokens)
            .maybe("seed", settings.seed)
            .maybe("stop", filled(&settings.stop))
            .maybe("reasoning_effort", settings.reasoning_effort.as_ref()))
    }

    fn system(&self, instructions: &str) -> Json {
        object! {"role": "system", "content": instructions}.json()
    }

    fn tools(&self, tools: &[ToolSpec]) -> Vec<Json> {
        let function = |tool: &ToolSpec| {
            object! {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        };
        tools.iter().map(|tool| object! {"type": "function", "function": function(tool)}.json()).collect()
    }

    fn tool_specs(&self, tool: &Fields) -> Vec<ToolSpec> {
        Vec::from_iter(ToolSpec::read(&tool.any(&["function", "custom"]).fields(), &["parameters"]))
    }

    fn user(&self, text: &str) -> Json {
        object! {"role": "user", "content": text}.json()
    }

    fn assistant(&self, text: &str, calls: &[ToolCall]) -> Vec<Json> {
        let call = |call: &ToolCall| {
            let function = object! {"name": call.name, "arguments": call.arguments};
            object! {}.maybe("id", call.id.as_ref()).with("type", "function").with("function", &function)
        };
        let calls: Vec<_> = calls.iter().map(call).collect();
        let text = Some(text).filter(|text| !text.is_empty());
        vec![object! {"role": "assistant", "content": text}.maybe("tool_calls", filled(&calls)).json()]
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Json> {
        let message = |result: &ToolResult| match &result.id {
            Some(id) => object! {"role": "tool", "tool_call_id": id, "content": result.text},
            None => object! {"role": "tool", "name": result.name, "content": result.text},
        };
        results.iter().map(|result| message(result).json()).collect()
    }

    fn describe(&self, message: &Fields) -> (Role, Vec<Part>) {
        let role = Role::read(message);
        if role == Role::Tool {
            let (id, name) = (message.get("tool_call_id").word(), message.text("name").into_owned());
            let result = ToolResult { id, name, text: plain(message.get("content")), is_error: false };
            return (role, vec![Part::Result(result)]);
        }
        let mut parts = Vec::from_iter(reasoning(message).map(Part::Reasoning));
        parts.extend(content(message.get("content")));
        parts.extend(message.get("refusal").word().map(Part::Text));
        for call in message.get("tool_calls").items().into_iter().map(Raw::fields) {
            parts.push(read_call(call.get("id"), call.any(&["function", "custom"])));
        }
        parts.extend(message.get("function_call").some().map(|call| read_call(call.get("id"), call)));
        (role, parts)
    }

    fn portable(&self, message: &Json) -> Option<Json> {
        Some(message.clone())
    }

    /// Gives each call an id, and arguments that a server can parse.
    fn mend(&self, message: &mut Json) {
        let fields = Fields::of(message);
        let calls = fields.get("tool_calls").items();
        let mended = |(n, call): (usize, &Raw)| {
            let call = call.fields();
            let function = call.get("function").fields();
            let (id, arguments) = (call.get("id").word(), function.get("arguments").string());
            if id.is_some() && arguments.as_deref().and_then(Fields::parse).is_some() {
                return None;
            }
            let id = id.unwrap_or_else(|| format!("call_{}", Hash::of(message.as_str()).then(n.to_string())));
            let function = function.object().with("arguments", wrapped(&function.get("arguments").to_text()).as_str());
            Some(call.object().with("id", &id).with("function", &function).json())
        };
        let mended: Vec<_> = calls.iter().enumerate().map(mended).collect();
        if mended.iter().any(Option::is_some) {
            let calls: Vec<_> =
                mended.into_iter().zip(calls).map(|(new, old)| new.unwrap_or_else(|| old.json())).collect();
            *message = fields.object().with("tool_calls", &calls).json();
        }
    }

    fn emit(&self) -> &'static dyn super::emit::Emit {
        &Self
    }

    fn folder(&self) -> Box<dyn super::fold::Folder> {
        Box::<fold::Message>::default()
    }
}

fn read_call(id: Raw, function: Raw) -> Part {
    let function = function.fields();
    let arguments = unwrapped(function.any(&["arguments", "input"]));
    Part::Call(ToolCall { id: id.word(), name: function.text("name").into_owned(), arguments })
}

/// Some servers send the same reasoning under several keys.
fn reasoning(message: &Fields) -> Option<String> {
    REASONING_KEYS.iter().find_map(|key| message.get(key).word()).or_else(|| {
        let details = message.get("reasoning_details").some()?.items();
        Some(details.into_iter().map(|detail| detail.fields().any(&["text", "summary"]).text()).collect())
    })
}

/// Adds reasoning to a turn in Chat Completions.
pub fn with_reasoning(mut turn: Vec<Json>, reasoning: &str) -> Vec<Json> {
    if let Some(message) = turn.first_mut().filter(|_| !reasoning.is_empty()) {
        *message = Object::of(message).with(REASONING_KEYS[0], reasoning).json();
    }
    turn
}
