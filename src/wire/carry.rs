//! Takes a conversation to another system prompt, tool list, model or protocol.

use rustc_hash::FxHashSet;

use super::{Part, Role, ToolCall, ToolResult, describe, dialect, message};
use crate::event::{Json, Protocol};

/// Signed reasoning is tied to everything before it, so it stays behind wherever it would be refused.
pub fn carry(from: Protocol, to: Protocol, messages: &[Json]) -> Vec<Json> {
    if from == to {
        return messages.iter().filter_map(|message| dialect(to).portable(message)).collect();
    }
    let mut translation = Translation::default();
    for (role, parts) in messages.iter().map(|message| describe(from, message)) {
        parts.into_iter().for_each(|part| translation.add(to, role, part));
    }
    translation.end_turn(to);
    translation.done
}

#[derive(Default)]
struct Translation {
    done: Vec<Json>,
    /// The assistant's turn so far, and the results that follow it.
    text: String,
    calls: Vec<ToolCall>,
    results: Vec<ToolResult>,
    ids: FxHashSet<String>,
}

impl Translation {
    fn add(&mut self, to: Protocol, role: Role, part: Part) {
        if role == Role::Assistant && !self.results.is_empty() {
            self.end_turn(to);
        }
        match (role, part) {
            (_, Part::Call(call)) => self.calls.push(call),
            (_, Part::Result(result)) => self.results.push(result),
            (Role::Assistant, Part::Text(text)) => self.text += &text,
            (Role::Assistant, _) | (_, Part::Reasoning(_)) => {}
            (_, Part::Text(text)) => self.say(to, &text),
            (_, Part::Other(what)) => self.say(to, &format!("[{what}]")),
        }
    }

    fn say(&mut self, to: Protocol, text: &str) {
        self.end_turn(to);
        self.done.push(message::user(to, text));
    }

    fn end_turn(&mut self, to: Protocol) {
        let mut calls = std::mem::take(&mut self.calls);
        let mut results = Vec::new();
        for call in &mut calls {
            // Equal and absent ids pair up by order.
            let result = self.results.iter().position(|result| result.id == call.id).map(|n| self.results.remove(n));
            call.id = (to != Protocol::Gemini).then(|| self.unique(call.id.take()));
            results.extend(result.map(|result| call.answered(result.text, result.is_error)));
        }
        self.results.clear();
        self.done.extend(message::assistant(to, &std::mem::take(&mut self.text), &calls));
        self.done.extend(message::results(to, &results));
    }

    /// The id, or a new one if some protocol would refuse it.
    fn unique(&mut self, id: Option<String>) -> String {
        let is_plain = |c: u8| c.is_ascii_alphanumeric() || b"_-".contains(&c);
        let given = id.filter(|id| id.len() <= 40 && id.bytes().all(is_plain));
        let mut candidates = given.into_iter().chain((self.ids.len()..).map(|n| format!("call_{n}")));
        candidates.find(|id| self.ids.insert(id.clone())).expect("the candidates never end")
    }
}
