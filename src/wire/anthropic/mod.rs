//! Anthropic's Messages API.

mod emit;
mod fold;

use super::{
    Dialect, Fields, Object, Part, Raw, Role, Settings, ToolCall, ToolResult, ToolSpec,
    json::filled,
    message::{content, plain, text_or_media, unwrapped, wrapped},
};
use crate::event::Json;

pub struct Anthropic;

/// The protocol demands a limit. A thinking budget comes on top.
const DEFAULT_MAX_TOKENS: u64 = 16_384;

impl Dialect for Anthropic {
    fn name(&self) -> &'static str {
        "Anthropic Messages"
    }

    fn messages_key(&self) -> &'static str {
        "messages"
    }

    fn system_keys(&self) -> &'static [&'static str] {
        &["system"]
    }

    fn settings(&self, model: &str, settings: &Settings, _: Option<&str>) -> Result<Object, &'static str> {
        if settings.seed.is_some() {
            return Err("seed");
        }
        let (budget, effort) = (settings.thinking_budget, settings.reasoning_effort.as_ref());
        let max_tokens = settings.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS.saturating_add(budget.unwrap_or(0)));
        let thinking = match budget {
            Some(0) => Some(object! {"type": "disabled"}),
            Some(budget) => Some(object! {"type": "enabled", "budget_tokens": budget}),
            None => effort.map(|_| object! {"type": "adaptive", "display": "summarized"}),
        };
        Ok(object! {"model": model, "stream": true, "max_tokens": max_tokens}
            .maybe("temperature", settings.temperature)
            .maybe("top_p", settings.top_p)
            .maybe("stop_sequences", filled(&settings.stop))
            .maybe("thinking", thinking)
            .maybe("output_config", effort.map(|effort| object! {"effort": effort})))
    }

    fn system(&self, instructions: &str) -> Json {
        Json::of(instructions)
    }

    fn tools(&self, tools: &[ToolSpec]) -> Vec<Json> {
        let tool =
            |it: &ToolSpec| object! {"name": it.name, "description": it.description, "input_schema": it.parameters};
        tools.iter().map(|spec| tool(spec).json()).collect()
    }

    fn tool_specs(&self, tool: &Fields) -> Vec<ToolSpec> {
        Vec::from_iter(ToolSpec::read(tool, &["input_schema"]))
    }

    fn user(&self, text: &str) -> Json {
        object! {"role": "user", "content": text}.json()
    }

    fn assistant(&self, text: &str, calls: &[ToolCall]) -> Vec<Json> {
        let text = (!text.is_empty()).then(|| object! {"type": "text", "text": text});
        let calls = calls.iter().map(|call| {
            object! {"type": "tool_use", "id": call.id, "name": call.name, "input": wrapped(&call.arguments)}
        });
        vec![object! {"role": "assistant", "content": text.into_iter().chain(calls).collect::<Vec<_>>()}.json()]
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Json> {
        let block = |result: &ToolResult| {
            object! {"type": "tool_result", "tool_use_id": result.id, "content": result.text}
                .maybe("is_error", result.is_error.then_some(true))
        };
        vec![object! {"role": "user", "content": results.iter().map(block).collect::<Vec<_>>()}.json()]
    }

    fn describe(&self, message: &Fields) -> (Role, Vec<Part>) {
        let blocks = message.get("content");
        let parts = if blocks.is_array() { blocks.items().into_iter().map(part).collect() } else { content(blocks) };
        (Role::read(message), parts)
    }

    /// A signature covers the system prompt, the tools and every earlier message.
    fn portable(&self, message: &Json) -> Option<Json> {
        let fields = Fields::of(message);
        let blocks = fields.get("content").items();
        let kept: Vec<_> = blocks.iter().filter(|block| !block.get("type").text().ends_with("thinking")).collect();
        if kept.len() == blocks.len() {
            return Some(message.clone());
        }
        let kept: Vec<_> = kept.into_iter().map(|block| block.json()).collect();
        filled(&kept).map(|kept| fields.object().with("content", kept).json())
    }

    fn emit(&self) -> &'static dyn super::emit::Emit {
        &Self
    }

    fn folder(&self) -> Box<dyn super::fold::Folder> {
        Box::<fold::Blocks>::default()
    }
}

fn part(block: Raw) -> Part {
    let block = block.fields();
    match &*block.text("type") {
        "thinking" => Part::Reasoning(block.text("thinking").into_owned()),
        "tool_use" => Part::Call(ToolCall {
            id: block.get("id").word(),
            name: block.text("name").into_owned(),
            arguments: unwrapped(block.get("input")),
        }),
        // A call that is still running gets its real result later.
        "tool_result" if block.text("status") != "running" => Part::Result(ToolResult {
            id: block.get("tool_use_id").word(),
            name: String::new(),
            text: plain(block.get("content")),
            is_error: block.get("is_error").is_true() || block.text("status") == "failed",
        }),
        _ => text_or_media(&block),
    }
}
