//! Gathers the parts of the first candidate.

use super::CALL;
use crate::{
    event::{Json, Stop, Usage},
    wire::{
        Fault, Fields, Raw,
        fold::{Folder, State},
        json::filled,
    },
};

#[derive(Default)]
pub struct Parts {
    parts: Vec<Json>,
    /// Unsigned text is joined up. A part with anything more stays as it came.
    text: String,
    is_thought: bool,
}

impl Folder for Parts {
    fn event(&mut self, event: &Fields, state: &mut State) {
        state.identify(event);
        state.usage = usage(&event.get("usageMetadata").fields()).or(state.usage);
        if let Some(reason) = event.get("promptFeedback").get("blockReason").word() {
            state.refuse(&format!("the prompt was blocked ({reason})"));
        }
        for (n, candidate) in event.get("candidates").items().into_iter().map(Raw::fields).enumerate() {
            let parts = candidate.get("content").get("parts").items();
            if n > 0 || candidate.count("index") > 0 {
                if parts.iter().any(|part| part.fields().any(&CALL).some().is_some()) {
                    state.cannot_read("calls in more than one candidate");
                }
                continue;
            }
            parts.into_iter().for_each(|part| self.add(part, state));
            if let Some(reason) = candidate.get("finishReason").word() {
                finish(reason, state);
            }
        }
    }

    fn whole(&mut self, body: &Fields, state: &mut State) {
        self.event(body, state);
        if body.has("candidates") {
            state.stop.get_or_insert(Stop::End);
        }
    }

    fn items(&mut self) -> Vec<Json> {
        self.end_text();
        Vec::from_iter(filled(&self.parts).map(|parts| object! {"role": "model", "parts": parts}.json()))
    }
}

impl Parts {
    fn add(&mut self, part: Raw, state: &mut State) {
        let fields = part.fields();
        let (text, is_thought) = (fields.text("text"), fields.get("thought").is_true());
        *(if is_thought { &mut state.news.reasoning } else { &mut state.news.text }) += &text;
        if let Some(call) = fields.any(&CALL).some().map(Raw::fields) {
            state.news.calling = true;
            if call.has("partialArgs") || call.has("willContinue") {
                state.cannot_read("arguments in pieces (`partialArgs`)");
            }
        }
        let is_plain = fields.iter().all(|(key, _)| matches!(key, "text" | "thought"));
        if !is_plain || is_thought != self.is_thought {
            self.end_text();
        }
        if is_plain {
            self.text += &text;
            self.is_thought = is_thought;
        } else {
            self.parts.push(part.json());
        }
    }

    fn end_text(&mut self) {
        if !self.text.is_empty() {
            let text = std::mem::take(&mut self.text);
            self.parts.push(object! {"text": text}.maybe("thought", self.is_thought.then_some(true)).json());
        }
    }
}

fn finish(reason: String, state: &mut State) {
    match &*reason {
        "FINISH_REASON_UNSPECIFIED" => return,
        "STOP" => state.stop = Some(Stop::End),
        "MAX_TOKENS" => state.stop = Some(Stop::Length),
        "MALFORMED_FUNCTION_CALL" => state.fail(Fault::passing("the model wrote a MALFORMED_FUNCTION_CALL")),
        // Every other reason that Google has defined is a block or a failure.
        _ => state.refuse(&reason),
    }
    state.head.reason = reason;
}

fn usage(usage: &Fields) -> Option<Usage> {
    let reasoning = usage.count("thoughtsTokenCount");
    Some(Usage {
        input: usage.get("promptTokenCount").number()?.saturating_add(usage.count("toolUsePromptTokenCount")),
        output: usage.count("candidatesTokenCount").saturating_add(reasoning),
        cache_read: usage.count("cachedContentTokenCount"),
        cache_write: 0,
        reasoning,
    })
}
