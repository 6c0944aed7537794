//! Google's generateContent. Clients mix `camelCase` and `snake_case` keys, even within one request.

mod emit;
mod fold;

use super::{
    Dialect, Fields, Object, Part, Raw, Role, Settings, ToolCall, ToolResult, ToolSpec,
    json::filled,
    message::{text_or_media, unwrapped, wrapped},
};
use crate::event::Json;

pub struct Gemini;

const CALL: [&str; 2] = ["functionCall", "function_call"];
const RESPONSE: [&str; 2] = ["functionResponse", "function_response"];
const SIGNATURE: [&str; 2] = ["thoughtSignature", "thought_signature"];
/// Google's stand-in for the signature of a call that its model did not write.
const UNSIGNED: &str = "skip_thought_signature_validator";

impl Dialect for Gemini {
    fn name(&self) -> &'static str {
        "Gemini"
    }

    fn messages_key(&self) -> &'static str {
        "contents"
    }

    fn system_keys(&self) -> &'static [&'static str] {
        &["systemInstruction", "system_instruction"]
    }

    fn settings(&self, model: &str, settings: &Settings, _: Option<&str>) -> Result<Object, &'static str> {
        let thinking = object! {}
            .maybe("thinkingBudget", settings.thinking_budget)
            .maybe("thinkingLevel", settings.reasoning_effort.as_ref().map(|effort| effort.to_uppercase()));
        let thinks = settings.thinking_budget != Some(0);
        let config = object! {}
            .maybe("temperature", settings.temperature)
            .maybe("topP", settings.top_p)
            .maybe("maxOutputTokens", settings.max_tokens)
            .maybe("seed", settings.seed)
            .maybe("stopSequences", filled(&settings.stop))
            .maybe("thinkingConfig", (!thinking.is_empty()).then(|| thinking.with("includeThoughts", &thinks)));
        Ok(object! {"model": model, "generationConfig": config})
    }

    fn system(&self, instructions: &str) -> Json {
        object! {"parts": [object! {"text": instructions}]}.json()
    }

    fn tools(&self, tools: &[ToolSpec]) -> Vec<Json> {
        let declaration = |tool: &ToolSpec| {
            object! {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
        };
        vec![object! {"functionDeclarations": tools.iter().map(declaration).collect::<Vec<_>>()}.json()]
    }

    fn tool_specs(&self, tool: &Fields) -> Vec<ToolSpec> {
        let schema_keys = ["parametersJsonSchema", "parameters_json_schema", "parameters"];
        let declarations = tool.any(&["functionDeclarations", "function_declarations"]).items();
        declarations.into_iter().filter_map(|tool| ToolSpec::read(&tool.fields(), &schema_keys)).collect()
    }

    fn user(&self, text: &str) -> Json {
        object! {"role": "user", "parts": [object! {"text": text}]}.json()
    }

    fn assistant(&self, text: &str, calls: &[ToolCall]) -> Vec<Json> {
        let text = (!text.is_empty()).then(|| object! {"text": text});
        let calls = calls.iter().enumerate().map(|(n, call)| {
            let call = object! {"name": call.name, "args": wrapped(&call.arguments)}.maybe("id", call.id.as_ref());
            object! {"functionCall": call}.maybe(SIGNATURE[0], (n == 0).then_some(UNSIGNED))
        });
        vec![object! {"role": "model", "parts": text.into_iter().chain(calls).collect::<Vec<_>>()}.json()]
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Json> {
        let part = |result: &ToolResult| {
            let response = object! {}.with(if result.is_error { "error" } else { "output" }, &result.text);
            let response = object! {"name": result.name, "response": response}.maybe("id", result.id.as_ref());
            object! {"functionResponse": response}
        };
        vec![object! {"role": "user", "parts": results.iter().map(part).collect::<Vec<_>>()}.json()]
    }

    fn describe(&self, message: &Fields) -> (Role, Vec<Part>) {
        (Role::read(message), message.get("parts").items().into_iter().map(part).collect())
    }

    /// Signatures stay valid, but newer models refuse a turn whose first call has none.
    fn portable(&self, message: &Json) -> Option<Json> {
        let fields = Fields::of(message);
        let parts = fields.get("parts").items();
        let first_call = parts.iter().position(|part| part.fields().any(&CALL).some().is_some());
        let Some(n) = first_call.filter(|&n| parts[n].fields().any(&SIGNATURE).some().is_none()) else {
            return Some(message.clone());
        };
        let mut parts: Vec<_> = parts.into_iter().map(Raw::json).collect();
        parts[n] = Object::of(&parts[n]).with(SIGNATURE[0], UNSIGNED).json();
        Some(fields.object().with("parts", &parts).json())
    }

    fn emit(&self) -> &'static dyn super::emit::Emit {
        &Self
    }

    fn folder(&self) -> Box<dyn super::fold::Folder> {
        Box::<fold::Parts>::default()
    }
}

fn part(part: Raw) -> Part {
    let part = part.fields();
    if let Some(call) = part.any(&CALL).some().map(Raw::fields) {
        let (id, name) = (call.get("id").word(), call.text("name").into_owned());
        Part::Call(ToolCall { id, name, arguments: unwrapped(call.get("args")) })
    } else if let Some(result) = part.any(&RESPONSE).some().map(Raw::fields) {
        let response = result.get("response").fields();
        // Each framework wraps a result under a key of its own.
        let text = match response.iter().collect::<Vec<_>>()[..] {
            [("output" | "error" | "result" | "return_value" | "content", value)] => value.to_text(),
            _ => result.get("response").to_text(),
        };
        let (id, name) = (result.get("id").word(), result.text("name").into_owned());
        Part::Result(ToolResult { id, name, text, is_error: response.has("error") })
    } else if part.get("thought").is_true() {
        Part::Reasoning(part.text("text").into_owned())
    } else {
        text_or_media(&part)
    }
}
