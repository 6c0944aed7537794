//! Writes chunks and completions.

use super::Chat;
use crate::{
    event::{Json, Usage},
    wire::{
        Ending, Fields, Head, Object,
        emit::{Emit, Out, blocks, error_object},
    },
};

impl Emit for Chat {
    fn blocks_key(&self) -> Option<&'static str> {
        Some("tool_calls")
    }

    fn is_call(&self, _: &Fields) -> bool {
        true
    }

    fn with_arguments(&self, call: &Fields, arguments: &Json) -> Object {
        let (kind, key) = if call.has("custom") { ("custom", "input") } else { ("function", "arguments") };
        call.object().with(kind, &call.get(kind).fields().object().with(key, &arguments.to_text()))
    }

    fn open(&self, out: &mut Out) {
        delta(out, object! {"role": "assistant", "content": ""});
    }

    fn keep_alive(&self, out: &mut Out) {
        // Clients take the response's id from its first chunk.
        if out.head.id.is_empty() { out.raw(": held\n\n") } else { delta(out, object! {}) }
    }

    fn text(&self, out: &mut Out, piece: &str) {
        delta(out, object! {"content": piece});
    }

    fn beside_blocks(&self, out: &mut Out, message: &Fields) {
        delta(out, message.object().without("role").without("tool_calls"));
    }

    fn block(&self, out: &mut Out, call: &Fields) {
        let call = call.object().with("index", &out.blocks.len());
        out.blocks.push(call.json());
        delta(out, object! {"tool_calls": [call]});
    }

    /// Usage rides on the last choice, since a chunk without one breaks clients that did not ask for it.
    fn close(&self, out: &mut Out, ending: &Ending) {
        let choice = object! {"index": 0, "delta": object! {}, "finish_reason": reason(ending, out.has_calls)};
        out.data(&envelope(&out.head, "chat.completion.chunk", choice).maybe("usage", ending.usage.map(usage)));
        out.line("[DONE]");
    }

    fn error(&self, out: &mut Out, message: &str) {
        out.data(&error_object(500, message));
    }

    fn body(&self, head: &Head, items: &[Json], ending: &Ending) -> Object {
        let message = items.first().cloned().unwrap_or_else(|| object! {"role": "assistant", "content": ""}.json());
        let reason = reason(ending, !blocks(self, items).is_empty());
        let choice = object! {"index": 0, "message": message, "finish_reason": reason};
        envelope(head, "chat.completion", choice).maybe("usage", ending.usage.map(usage))
    }
}

fn delta(out: &mut Out, delta: Object) {
    let choice = object! {"index": 0, "delta": delta, "finish_reason": ()};
    out.data(&envelope(&out.head, "chat.completion.chunk", choice));
}

fn envelope(head: &Head, kind: &str, choice: Object) -> Object {
    object! {"id": head.id, "object": kind, "created": head.created, "model": head.model, "choices": [choice]}
}

fn reason(ending: &Ending, has_calls: bool) -> &str {
    ending.word(if has_calls { "tool_calls" } else { "stop" }, "length")
}

fn usage(usage: Usage) -> Object {
    object! {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total(),
        "prompt_tokens_details": object! {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": object! {"reasoning_tokens": usage.reasoning},
    }
}
