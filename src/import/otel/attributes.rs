//! A span's attributes, and the keys under which each convention keeps the same thing. The first key present wins.

use serde_json::Value;

use crate::import::read::{Raw, Scan, Scanner};

pub type Keys = &'static [&'static str];

pub const AGENT_NAME: Keys = &["gen_ai.agent.name", "agent.name", "traceloop.entity.name", "ai.telemetry.functionId"];
pub const TOOL_NAME: Keys = &["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"];
pub const MODEL_NAME: Keys = &["gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id"];

pub const INPUT_TOKENS: Keys = &[
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
];
pub const OUTPUT_TOKENS: Keys = &[
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
];
pub const CACHE_READ_TOKENS: Keys = &[
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
];
pub const CACHE_WRITE_TOKENS: Keys = &[
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
];
pub const REASONING_TOKENS: Keys = &[
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
    "ai.usage.reasoningTokens",
];
pub const FINISH_REASON: Keys = &[
    "gen_ai.response.finish_reasons",
    "llm.finish_reason",
    "gen_ai.completion.0.finish_reason",
    "ai.response.finishReason",
];

pub const ARGUMENTS: Keys = &[
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "traceloop.entity.input",
    "input.value",
];
pub const RESULT: Keys = &[
    "gen_ai.tool.call.result",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "traceloop.entity.output",
    "output.value",
];

/// Whole conversations, as JSON.
pub const INPUT_MESSAGES: Keys =
    &["gen_ai.input.messages", "ai.prompt.messages", "ai.prompt", "gcp.vertex.agent.llm_request"];
pub const OUTPUT_MESSAGES: Keys = &["gen_ai.output.messages", "gcp.vertex.agent.llm_response"];
/// Conversations with an attribute for each field of each message.
pub const INPUT_PREFIXES: Keys = &["llm.input_messages.", "gen_ai.prompt."];
pub const OUTPUT_PREFIXES: Keys = &["llm.output_messages.", "gen_ai.completion."];
/// Anything that stands for a span's input or output.
pub const INPUT: Keys = &["gen_ai.prompt", "traceloop.entity.input", "input.value"];
pub const OUTPUT: Keys = &[
    "final_result",
    "ai.response.text",
    "ai.response.object",
    "gen_ai.completion",
    "traceloop.entity.output",
    "output.value",
];

/// Those that may be long and are read while a file loads. Of all others a hash is enough.
pub const READ_WHOLE: Keys = &["metadata", "exception.message", "otel.status_description"];

#[derive(Default)]
pub struct Attributes<'a>(pub Vec<(&'a [u8], Raw<'a>)>);

impl<'a> Attributes<'a> {
    /// Adds a list of OTLP attributes or Jaeger tags, or a plain object.
    pub fn scan(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        self.0.reserve(16);
        if scanner.peek()? == b'{' {
            return scanner.object(|scanner, key| scanner.value().map(|value| self.0.push((key, value))));
        }
        scanner.array(|scanner| {
            let [mut key, mut value] = [Raw::default(); 2];
            scanner.object(|scanner, member| match member {
                b"key" => scanner.put(&mut key),
                b"value" => scalar(scanner).map(|scalar| value = scalar),
                _ => scanner.skip(),
            })?;
            self.0.extend(value.set().map(|value| (key.word(), value)));
            Ok(())
        })
    }

    pub fn get(&self, key: &str) -> Raw<'a> {
        self.0.iter().find(|(name, _)| *name == key.as_bytes()).map(|&(_, value)| value).unwrap_or_default()
    }

    pub fn first(&self, keys: Keys) -> Raw<'a> {
        keys.iter().find_map(|key| self.get(key).set()).unwrap_or_default()
    }

    /// Those whose keys begin with one of the prefixes, with the rest of each key.
    pub fn under(&self, prefixes: Keys) -> impl Iterator<Item = (&'a [u8], Raw<'a>)> {
        let rest = move |key: &'a [u8]| prefixes.iter().find_map(|prefix| key.strip_prefix(prefix.as_bytes()));
        self.0.iter().filter_map(move |&(key, value)| Some((rest(key)?, value)))
    }
}

/// What is inside OTLP's wrapper around a string, number or flag. Lists and maps keep their wrappers.
fn scalar<'a>(scanner: &mut Scanner<'a>) -> Scan<Raw<'a>> {
    let mut inner = None;
    let whole = scanner.whole(|scanner| {
        scanner.object(|scanner, key| match key {
            b"arrayValue" | b"array_value" | b"kvlistValue" | b"kvlist_value" => scanner.skip(),
            _ => scanner.value().map(|value| inner = value.set().or(inner)),
        })
    })?;
    Ok(inner.unwrap_or(whole))
}

/// An attribute's text. A list or map becomes JSON.
pub fn text(value: Raw) -> String {
    let wrapped = value.0.starts_with(b"{").then(|| serde_json::from_slice(value.0).ok()).flatten();
    match wrapped.map(unwrapped) {
        Some(Value::Null) => String::new(),
        Some(plain) => plain.to_string(),
        None => value.text().into_owned(),
    }
}

fn unwrapped(mut value: Value) -> Value {
    let Some((key, inner)) = value.as_object_mut().and_then(|members| members.iter_mut().next()) else {
        return Value::Null;
    };
    let mut items = || inner.get_mut("values").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    let member =
        |mut pair: Value| Some((pair.get("key")?.as_str()?.to_owned(), unwrapped(pair.get_mut("value")?.take())));
    match key.as_str() {
        "arrayValue" | "array_value" => items().into_iter().map(unwrapped).collect(),
        "kvlistValue" | "kvlist_value" => Value::Object(items().into_iter().filter_map(member).collect()),
        "intValue" | "int_value" => {
            inner.as_str().and_then(|n| n.parse::<i64>().ok()).map_or(inner.take(), Value::from)
        }
        kind if kind.ends_with("Value") || kind.ends_with("_value") => inner.take(),
        _ => value,
    }
}
