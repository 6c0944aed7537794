//! OpenAI's Responses API.

mod emit;
mod fold;

use super::{
    Dialect, Fields, Object, Part, Role, Settings, ToolCall, ToolResult, ToolSpec,
    message::{content, plain},
};
use crate::event::Json;

pub struct Responses;

impl Dialect for Responses {
    fn name(&self) -> &'static str {
        "Responses"
    }

    fn messages_key(&self) -> &'static str {
        "input"
    }

    fn system_keys(&self) -> &'static [&'static str] {
        &["instructions"]
    }

    fn settings(&self, model: &str, settings: &Settings, _: Option<&str>) -> Result<Object, &'static str> {
        match settings {
            Settings { seed: Some(_), .. } => return Err("seed"),
            Settings { thinking_budget: Some(_), .. } => return Err("thinking_budget"),
            Settings { stop, .. } if !stop.is_empty() => return Err("stop"),
            _ => {}
        }
        let reasoning = settings.reasoning_effort.as_ref().map(|effort| object! {"effort": effort, "summary": "auto"});
        // The whole history goes with each request, so that a fork needs no state on the server.
        Ok(object! {"model": model, "stream": true, "store": false, "include": ["reasoning.encrypted_content"]}
            .maybe("temperature", settings.temperature)
            .maybe("top_p", settings.top_p)
            .maybe("max_output_tokens", settings.max_tokens)
            .maybe("reasoning", reasoning))
    }

    fn system(&self, instructions: &str) -> Json {
        Json::of(instructions)
    }

    fn tools(&self, tools: &[ToolSpec]) -> Vec<Json> {
        let tool = |ToolSpec { name, description, parameters }: &ToolSpec| {
            object! {"type": "function", "name": name, "description": description, "parameters": parameters}
        };
        tools.iter().map(|spec| tool(spec).with("strict", &false).json()).collect()
    }

    fn tool_specs(&self, tool: &Fields) -> Vec<ToolSpec> {
        match tool.get("tools").some() {
            Some(group) => group.items().into_iter().flat_map(|tool| self.tool_specs(&tool.fields())).collect(),
            None => Vec::from_iter(ToolSpec::read(tool, &["parameters"])),
        }
    }

    fn user(&self, text: &str) -> Json {
        object! {"role": "user", "content": text}.json()
    }

    fn assistant(&self, text: &str, calls: &[ToolCall]) -> Vec<Json> {
        let text =
            (!text.is_empty()).then(|| object! {"type": "message", "role": "assistant", "content": [output(text)]});
        let calls = calls.iter().map(|call| {
            object! {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        });
        text.into_iter().chain(calls).map(|item| item.json()).collect()
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Json> {
        let item = |it: &ToolResult| object! {"type": "function_call_output", "call_id": it.id, "output": it.text};
        results.iter().map(|result| item(result).json()).collect()
    }

    fn describe(&self, item: &Fields) -> (Role, Vec<Part>) {
        let (kind, id) = (item.text("type"), item.get("call_id").word());
        if item.has("role") {
            (Role::read(item), content(item.get("content")))
        } else if kind == "reasoning" {
            let texts = ["summary", "content"].map(|key| plain(item.get(key)));
            (Role::Assistant, texts.into_iter().map(Part::Reasoning).collect())
        } else if is_call(item) {
            let name = item.get("name").word().unwrap_or_else(|| kind.trim_end_matches("_call").to_owned());
            let arguments = item.any(&ARGUMENT_KEYS).to_text();
            (Role::Assistant, vec![Part::Call(ToolCall { id, name, arguments })])
        } else if kind.ends_with("_call_output") {
            let result = ToolResult { id, text: plain(item.get("output")), ..ToolResult::default() };
            (Role::Tool, vec![Part::Result(result)])
        } else {
            (Role::Assistant, vec![Part::Other(kind.into_owned())])
        }
    }

    /// An item's id ties it to the reasoning before it, so the two go together.
    fn portable(&self, message: &Json) -> Option<Json> {
        let item = Fields::of(message);
        match &*item.text("type") {
            "reasoning" => None,
            "message" | "function_call" if item.has("id") => Some(item.object().without("id").json()),
            _ => Some(message.clone()),
        }
    }

    fn emit(&self) -> &'static dyn super::emit::Emit {
        &Self
    }

    fn folder(&self) -> Box<dyn super::fold::Folder> {
        Box::<fold::Output>::default()
    }
}

const ARGUMENT_KEYS: [&str; 5] = ["arguments", "input", "action", "actions", "operation"];

/// Whether the client is to run this item. Shell, patch and computer calls count; what the provider ran does not.
fn is_call(item: &Fields) -> bool {
    let kind = item.text("type");
    kind == "function_call" || (kind.ends_with("_call") && item.has("call_id") && item.text("execution") != "server")
}

fn output(text: &str) -> Object {
    object! {"type": "output_text", "text": text, "annotations": [(); 0]}
}
