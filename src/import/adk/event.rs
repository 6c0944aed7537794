//! One event of a session, with keys in either spelling.

use crate::{
    event::{Body, BodyRef, Micros, Name, Usage},
    import::{
        content::{self, append},
        read::{Part, Place, Raw, Scan, Scanner, Text},
    },
};

#[derive(Default)]
pub struct Happening {
    pub t: Micros,
    pub author: Name,
    /// What may be the id of the call that its author works for.
    pub scopes: [Option<Name>; 2],
    pub model: Option<Name>,
    pub is_model_call: bool,
    pub is_cut_off: bool,
    pub usage: Option<Usage>,
    /// Its parts, if they hold text or thoughts.
    pub words: Text,
    pub has_text: bool,
    pub error: Option<(String, BodyRef)>,
    pub calls: Vec<FunctionCall>,
    pub results: Vec<FunctionResponse>,
}

pub struct FunctionCall {
    pub id: Option<Name>,
    pub tool: Name,
    pub arguments: Text,
    /// The agent that it hands the conversation to.
    pub transfer: Option<Name>,
}

pub struct FunctionResponse {
    /// The call's id, or its tool where it has none.
    pub key: Name,
    pub text: Text,
    pub is_error: bool,
    /// The tool has not run yet, and will answer again.
    pub awaits_confirmation: bool,
}

#[derive(Default)]
struct Fields<'a> {
    author: Raw<'a>,
    time: Raw<'a>,
    branch: Raw<'a>,
    scope: Raw<'a>,
    model: Raw<'a>,
    finish: Raw<'a>,
    usage: Raw<'a>,
    partial: Raw<'a>,
    error_code: Raw<'a>,
    error_message: Raw<'a>,
    actions: Raw<'a>,
    /// `role` and `parts`.
    content: [Raw<'a>; 2],
}

pub fn parse(scanner: &mut Scanner, place: Place, all: &mut Vec<Happening>) -> Scan {
    let mut f = Fields::default();
    scanner.object(|scanner, key| match key {
        b"author" => scanner.put(&mut f.author),
        b"timestamp" => scanner.put(&mut f.time),
        b"branch" => scanner.put(&mut f.branch),
        b"isolationScope" | b"isolation_scope" => scanner.put(&mut f.scope),
        b"modelVersion" | b"model_version" => scanner.put(&mut f.model),
        b"finishReason" | b"finish_reason" => scanner.put(&mut f.finish),
        b"usageMetadata" | b"usage_metadata" => scanner.put(&mut f.usage),
        b"partial" => scanner.put(&mut f.partial),
        b"errorCode" | b"error_code" => scanner.put(&mut f.error_code),
        b"errorMessage" | b"error_message" => scanner.put(&mut f.error_message),
        b"actions" => scanner.put(&mut f.actions),
        b"content" => scanner.fields(["role", "parts"]).map(|fields| f.content = fields),
        _ => scanner.skip(),
    })?;
    all.extend(f.author.name().filter(|_| !f.partial.is_true()).map(|author| f.happening(author, place)));
    Ok(())
}

/// The member with either of two names.
fn either<'a>(object: Raw<'a>, camel: &str, snake: &str) -> Raw<'a> {
    let [camel, snake] = object.fields([camel, snake]);
    camel.or(snake)
}

impl Fields<'_> {
    fn happening(&self, author: Name, place: Place) -> Happening {
        let [role, parts] = self.content;
        let error = self.error_message.or(self.error_code);
        let mut happening = Happening {
            t: self.time.number().map_or_else(|| self.time.time(), micros),
            author,
            scopes: [self.branch.text().rsplit_once('@').map(|(_, call)| call.into()), self.scope.name()],
            model: self.model.name(),
            is_model_call: role.word() == b"model" && self.finish.or(self.usage).is_set(),
            is_cut_off: self.finish.word() == b"MAX_TOKENS",
            usage: usage(self.usage),
            error: self.error_code.set().map(|_| (error.text().into_owned(), place.body(error, Part::Note))),
            ..Happening::default()
        };
        let names = ["text", "thought", "functionCall", "function_call", "functionResponse", "function_response"];
        for [text, thought, call, old_call, response, old_response] in parts.items().iter().map(|it| it.fields(names)) {
            if text.is_string() && !text.word().is_empty() {
                happening.words = place.text(parts, Part::Reply);
                happening.has_text |= !thought.is_true();
            }
            happening.calls.extend(call.or(old_call).set().map(|call| function_call(call, place)));
            happening.results.extend(response.or(old_response).set().map(|response| self.response(response, place)));
        }
        happening
    }

    fn response(&self, response: Raw, place: Place) -> FunctionResponse {
        let [id, tool, value] = response.fields(["id", "name", "response"]);
        let confirmations = either(self.actions, "requestedToolConfirmations", "requested_tool_confirmations");
        let key = id.or(tool).name().unwrap_or_default();
        let awaits_confirmation = confirmations.get(&key).is_set();
        FunctionResponse {
            key,
            text: place.text(value, Part::Result),
            is_error: !value.get("error").0.is_empty(),
            awaits_confirmation,
        }
    }
}

fn function_call(call: Raw, place: Place) -> FunctionCall {
    let [id, tool, arguments] = call.fields(["id", "name", "args"]);
    let transfer = (tool.word() == b"transfer_to_agent").then(|| either(arguments, "agentName", "agent_name").name());
    let (tool, arguments) = (tool.name().unwrap_or_default(), place.text(arguments, Part::Arguments));
    FunctionCall { id: id.name(), tool, arguments, transfer: transfer.flatten() }
}

/// Python writes seconds, and Java and TypeScript milliseconds.
fn micros(time: f64) -> Micros {
    (time * if time < 1e11 { 1e6 } else { 1e3 }) as Micros
}

fn usage(counts: Raw) -> Option<Usage> {
    let usage = content::usage([
        either(counts, "promptTokenCount", "prompt_token_count"),
        either(counts, "candidatesTokenCount", "candidates_token_count"),
        either(counts, "cachedContentTokenCount", "cached_content_token_count"),
        Raw::default(),
        either(counts, "thoughtsTokenCount", "thoughts_token_count"),
    ])?;
    Some(Usage { output: usage.output.saturating_add(usage.reasoning), ..usage })
}

pub fn decode(value: Raw, part: Part) -> Body {
    match part {
        Part::Arguments => Body::of_call(&value.text()),
        Part::Reply | Part::Answer | Part::Message => {
            let mut body = Body::default();
            for [text, thought] in value.items().into_iter().map(|part| part.fields(["text", "thought"])) {
                append(if thought.is_true() { &mut body.reasoning } else { &mut body.text }, &text.text());
            }
            body
        }
        Part::Prompt | Part::Result | Part::Note => Body::text(unwrapped(value)),
    }
}

/// ADK wraps a plain task or result in an object of one member.
fn unwrapped(value: Raw) -> String {
    let Ok(json) = crate::event::Json::parse(&value.text()) else { return value.text().into_owned() };
    match json.members().as_deref() {
        Some([(key, inner)]) if ["result", "request", "error"].contains(&key.as_str()) => {
            Raw(inner.as_str().as_bytes()).text().into_owned()
        }
        _ => json.to_text(),
    }
}
