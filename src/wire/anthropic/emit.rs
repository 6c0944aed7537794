//! Writes message events and objects.

use super::Anthropic;
use crate::{
    event::{Json, Usage},
    wire::{
        Ending, Fields, Head, Object, Raw,
        emit::{Emit, Out, blocks, error_object},
    },
};

impl Emit for Anthropic {
    fn blocks_key(&self) -> Option<&'static str> {
        Some("content")
    }

    fn is_call(&self, block: &Fields) -> bool {
        block.text("type") == "tool_use"
    }

    fn with_arguments(&self, call: &Fields, arguments: &Json) -> Object {
        call.object().with("input", arguments)
    }

    fn open(&self, out: &mut Out) {
        out.event("message_start", object! {"message": message(&out.head, &[], None, None)});
    }

    fn keep_alive(&self, out: &mut Out) {
        out.event("ping", object! {});
    }

    fn text(&self, out: &mut Out, piece: &str) {
        if out.text.is_empty() {
            start(out, object! {"type": "text", "text": ""});
        }
        delta(out, "text_delta", "text", piece);
    }

    fn end_text(&self, out: &mut Out, text: &str) {
        stop(out, object! {"type": "text", "text": text});
    }

    fn block(&self, out: &mut Out, block: &Fields) {
        let strings: &[_] = match &*block.text("type") {
            "text" => &["text"],
            "thinking" => &["thinking", "signature"],
            _ => &[],
        };
        let emptied = strings.iter().fold(block.object(), |block, key| block.with(key, ""));
        start(out, emptied.maybe("input", block.has("input").then(Object::default)));
        strings.iter().for_each(|key| delta(out, &format!("{key}_delta"), key, &block.text(key)));
        if block.has("input") {
            delta(out, "input_json_delta", "partial_json", block.get("input").as_str());
        }
        stop(out, block.object());
    }

    fn close(&self, out: &mut Out, ending: &Ending) {
        let delta = object! {"stop_reason": reason(ending, out.has_calls), "stop_sequence": ()};
        out.event("message_delta", object! {"delta": delta, "usage": usage(ending.usage)});
        out.event("message_stop", object! {});
    }

    fn error(&self, out: &mut Out, message: &str) {
        out.event("error", error_object(500, message));
    }

    fn body(&self, head: &Head, items: &[Json], ending: &Ending) -> Object {
        let blocks = blocks(self, items);
        let reason = reason(ending, blocks.iter().any(|block| self.is_call(&block.fields())));
        message(head, &blocks.into_iter().map(Raw::json).collect::<Vec<_>>(), Some(reason), ending.usage)
    }
}

fn start(out: &mut Out, block: Object) {
    out.event("content_block_start", object! {"index": out.blocks.len(), "content_block": block});
}

fn delta(out: &mut Out, kind: &str, key: &str, text: &str) {
    let delta = object! {"type": kind}.with(key, text);
    out.event("content_block_delta", object! {"index": out.blocks.len(), "delta": delta});
}

fn stop(out: &mut Out, block: Object) {
    out.event("content_block_stop", object! {"index": out.blocks.len()});
    out.blocks.push(block.json());
}

fn reason(ending: &Ending, has_calls: bool) -> &str {
    ending.word(if has_calls { "tool_use" } else { "end_turn" }, "max_tokens")
}

fn message(head: &Head, content: &[Json], reason: Option<&str>, tokens: Option<Usage>) -> Object {
    object! {
        "id": head.id,
        "type": "message",
        "role": "assistant",
        "model": head.model,
        "content": content,
        "stop_reason": reason,
        "stop_sequence": (),
        "usage": usage(tokens),
    }
}

/// The SDKs cannot do without figures.
fn usage(usage: Option<Usage>) -> Object {
    let usage = usage.unwrap_or_default();
    object! {
        "input_tokens": usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write),
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    }
    .maybe("output_tokens_details", (usage.reasoning > 0).then(|| object! {"thinking_tokens": usage.reasoning}))
}
