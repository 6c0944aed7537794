//! Conversations in the three forms that spans hold them in: JSON, numbered attributes, and events.

use std::{collections::BTreeMap, fmt};

use super::attributes::{Attributes, text};
use crate::import::{content::append, read::Raw};

#[derive(Default)]
pub struct Message {
    pub role: String,
    pub text: String,
    pub reasoning: String,
    /// Its tool calls and results, a line each.
    tools: String,
}

impl Message {
    /// `content` is plain text or a JSON list of parts.
    pub fn new(role: &str, content: &str) -> Self {
        let mut message = Self { role: role.into(), ..Self::default() };
        let parts = Raw(content.as_bytes()).items();
        if !parts.is_empty() && parts.iter().all(|part| part.0.starts_with(b"{")) {
            parts.into_iter().for_each(|part| message.add(part));
        } else {
            message.text = content.into();
        }
        message
    }

    pub fn is_users(&self) -> bool {
        self.role == "user" || self.role == "human"
    }

    fn of(json: Raw) -> Self {
        let [role, parts, content] = json.fields(["role", "parts", "content"]);
        Self::new(&role.text(), &parts.or(content).text())
    }

    fn add(&mut self, part: Raw) {
        let [kind, content, text, thinking, thought] = part.fields(["type", "content", "text", "thinking", "thought"]);
        let [call, response] = part.fields(["function_call", "function_response"]);
        let words = text.or(thinking).or(content);
        match kind.word() {
            b"reasoning" | b"thinking" => append(&mut self.reasoning, &words.text()),
            _ if thought.is_true() => append(&mut self.reasoning, &words.text()),
            b"tool_call" | b"tool-call" | b"tool_use" => self.add_call(part),
            b"tool_call_response" | b"tool-result" | b"tool_result" => self.add_result(part),
            _ if call.is_set() => self.add_call(call),
            _ if response.is_set() => self.add_result(response),
            b"" | b"text" | b"input_text" | b"output_text" => append(&mut self.text, &words.or(part).text()),
            _ => append(&mut self.text, &format!("[{}]", kind.text())),
        }
    }

    fn add_call(&mut self, call: Raw) {
        let [name, tool, arguments, input, args] = call.fields(["name", "toolName", "arguments", "input", "args"]);
        append(&mut self.tools, &format!("→ {} {}", name.or(tool).text(), arguments.or(input).or(args).text()));
    }

    fn add_result(&mut self, result: Raw) {
        let [response, value, output, content] = result.fields(["response", "result", "output", "content"]);
        let value = response.or(value).or(output.get("value")).or(output).or(content);
        append(&mut self.tools, &format!("← {}", value.text()));
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:", self.role)?;
        let mut pieces = [&self.reasoning, &self.text, &self.tools].into_iter().filter(|piece| !piece.is_empty());
        pieces.try_for_each(|piece| write!(f, "\n{piece}"))
    }
}

/// A list of messages, or a request or response that holds some.
pub fn in_json(json: &str) -> Vec<Message> {
    let whole = Raw(json.as_bytes());
    let [messages, contents, content, system, config, prompt] =
        whole.fields(["messages", "contents", "content", "system", "config", "prompt"]);
    let system = system.or(config.get("system_instruction"));
    let plain = [("system", system), ("user", prompt)].into_iter().filter(|(_, text)| text.is_string());
    let listed = [whole, messages, contents, prompt].into_iter().flat_map(Raw::items).chain(content.set());
    plain.map(|(role, text)| Message::new(role, &text.text())).chain(listed.map(Message::of)).collect()
}

/// Keys such as `2.message.role`, `2.content` and `2.tool_calls.0.name`.
pub fn in_attributes<'a>(attributes: impl Iterator<Item = (&'a [u8], Raw<'a>)>) -> Vec<Message> {
    let mut fields: Vec<_> = attributes.filter_map(|(key, value)| Some((str::from_utf8(key).ok()?, value))).collect();
    // A call's name goes before its arguments.
    fields.sort_by_cached_key(|(key, _)| {
        key.replace(".name", ".").split('.').map(|it| (it.len(), it.to_owned())).collect::<Vec<_>>()
    });
    let mut all = BTreeMap::<u32, Message>::new();
    for (key, value) in fields {
        let Some(index) = key.split('.').next().and_then(|index| index.parse().ok()) else { continue };
        let (message, value) = (all.entry(index).or_default(), text(value));
        match key.rsplit('.').next().unwrap_or_default() {
            "role" => message.role = value,
            // Some write the text both whole and in parts.
            "content" | "text" if message.text != value => append(&mut message.text, &Message::new("", &value).text),
            "reasoning" | "reasoning_content" => append(&mut message.reasoning, &value),
            "name" if key.contains("_call") => append(&mut message.tools, &format!("→ {value} ")),
            "arguments" => message.tools.push_str(&value),
            _ => {}
        }
    }
    all.into_values().collect()
}

/// Events such as `gen_ai.user.message`, and `gen_ai.choice` for the output.
pub fn in_events(events: &[(Raw, Attributes)], is_output: bool) -> Vec<Message> {
    let message = |(name, attributes): &(Raw, Attributes)| {
        let (name, content) = (name.text(), attributes.first(&["content", "message", "gen_ai.event.content"]));
        let role = name.strip_prefix("gen_ai.")?.strip_suffix(".message");
        (is_output == (name == "gen_ai.choice")).then(|| Message::new(role.unwrap_or("assistant"), &text(content)))
    };
    events.iter().filter_map(message).collect()
}
