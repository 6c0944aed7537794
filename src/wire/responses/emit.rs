//! Writes response events and objects.

use super::{ARGUMENT_KEYS, Responses, is_call, output};
use crate::{
    event::{Json, Stop, Usage},
    wire::{
        Ending, Fields, Head, Object,
        emit::{Emit, Out, error_object},
    },
};

const NONE: [(); 0] = [];

impl Emit for Responses {
    fn blocks_key(&self) -> Option<&'static str> {
        None
    }

    fn is_call(&self, item: &Fields) -> bool {
        is_call(item)
    }

    fn with_arguments(&self, call: &Fields, arguments: &Json) -> Object {
        let key = ARGUMENT_KEYS.into_iter().find(|key| call.has(key)).unwrap_or(ARGUMENT_KEYS[0]);
        match call.get(key).string() {
            Some(_) => call.object().with(key, &arguments.to_text()),
            None => call.object().with(key, arguments),
        }
    }

    fn open(&self, out: &mut Out) {
        event(out, "created", object! {"response": response(&out.head, "in_progress", &[])});
    }

    fn keep_alive(&self, out: &mut Out) {
        if out.is_open {
            event(out, "in_progress", object! {"response": response(&out.head, "in_progress", &[])});
        } else {
            out.raw(": held\n\n");
        }
    }

    fn text(&self, out: &mut Out, piece: &str) {
        let id = new_id(&out.head, "message", out.blocks.len());
        if out.text.is_empty() {
            add(out, message(&id, &[]));
            event(out, "content_part.added", in_part(out, &id, 0).with("part", &output("")));
        }
        event(out, "output_text.delta", in_part(out, &id, 0).with("delta", piece).with("logprobs", &NONE));
    }

    fn end_text(&self, out: &mut Out, text: &str) {
        let id = new_id(&out.head, "message", out.blocks.len());
        end_part(out, &id, 0, output(text));
        end(out, message(&id, &[output(text)]));
    }

    fn block(&self, out: &mut Out, item: &Fields) {
        let whole = identified(&out.head, out.blocks.len(), item);
        let id = whole.get("id").text().into_owned();
        match &*item.text("type") {
            "message" => {
                add(out, whole.clone().with("content", &NONE));
                for (n, part) in item.get("content").items().into_iter().map(|part| part.fields()).enumerate() {
                    event(
                        out,
                        "content_part.added",
                        in_part(out, &id, n).with("part", &part.object().with("text", "")),
                    );
                    let delta = in_part(out, &id, n).with("delta", &part.text("text")).with("logprobs", &NONE);
                    event(out, "output_text.delta", delta);
                    end_part(out, &id, n, part.object());
                }
            }
            "function_call" => {
                let arguments = item.text("arguments");
                add(out, whole.clone().with("arguments", ""));
                event(out, "function_call_arguments.delta", in_item(out, &id).with("delta", &arguments));
                let done = in_item(out, &id).with("name", &item.text("name")).with("arguments", &arguments);
                event(out, "function_call_arguments.done", done);
            }
            _ => add(out, whole.clone()),
        }
        end(out, whole);
    }

    fn close(&self, out: &mut Out, ending: &Ending) {
        let response = self.body(&out.head, &out.blocks, ending);
        event(out, status(ending), object! {"response": response});
    }

    fn error(&self, out: &mut Out, message: &str) {
        let error = error_object(500, message).with("code", "server_error").with("message", message);
        out.event("error", error.with("sequence_number", &out.sequence));
    }

    fn body(&self, head: &Head, items: &[Json], ending: &Ending) -> Object {
        let items = items.iter().enumerate().map(|(n, item)| identified(head, n, &Fields::of(item)).json());
        let details = (ending.stop != Stop::End).then(|| object! {"reason": ending.word("", "max_output_tokens")});
        response(head, status(ending), &items.collect::<Vec<_>>())
            .maybe("incomplete_details", details)
            .maybe("usage", ending.usage.map(usage))
    }
}

fn event(out: &mut Out, kind: &str, fields: Object) {
    out.event(&format!("response.{kind}"), fields.with("sequence_number", &out.sequence));
    out.sequence += 1;
}

fn add(out: &mut Out, item: Object) {
    let item = item.with("status", "in_progress");
    event(out, "output_item.added", object! {"output_index": out.blocks.len(), "item": item});
}

fn end(out: &mut Out, item: Object) {
    event(out, "output_item.done", object! {"output_index": out.blocks.len(), "item": item});
    out.blocks.push(item.json());
}

fn end_part(out: &mut Out, id: &str, n: usize, part: Object) {
    event(out, "output_text.done", in_part(out, id, n).with("text", &part.get("text").text()).with("logprobs", &NONE));
    event(out, "content_part.done", in_part(out, id, n).with("part", &part));
}

fn in_item(out: &Out, id: &str) -> Object {
    object! {"item_id": id, "output_index": out.blocks.len()}
}

fn in_part(out: &Out, id: &str, n: usize) -> Object {
    in_item(out, id).with("content_index", &n)
}

fn message(id: &str, content: &[Object]) -> Object {
    object! {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content}
}

fn new_id(head: &Head, kind: &str, index: usize) -> String {
    format!("{}_{}_{index}", if kind == "message" { "msg" } else { "fc" }, head.id.trim_start_matches("resp_"))
}

/// Clients expect every output item to have an id.
fn identified(head: &Head, index: usize, item: &Fields) -> Object {
    if item.has("id") {
        return item.object();
    }
    item.object().with("id", &new_id(head, &item.text("type"), index)).with("status", "completed")
}

fn status(ending: &Ending) -> &'static str {
    if ending.stop == Stop::End { "completed" } else { "incomplete" }
}

fn response(head: &Head, status: &str, output: &[Json]) -> Object {
    object! {
        "id": head.id,
        "object": "response",
        "created_at": head.created,
        "model": head.model,
        "status": status,
        "output": output,
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": NONE,
    }
}

fn usage(usage: Usage) -> Object {
    object! {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "total_tokens": usage.total(),
        "input_tokens_details": object! {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens_details": object! {"reasoning_tokens": usage.reasoning},
    }
}
