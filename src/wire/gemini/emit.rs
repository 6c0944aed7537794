//! Writes candidates. Google's SDK takes every line for JSON, so there are no comments and no `[DONE]`.

use super::{CALL, Gemini};
use crate::{
    event::{Json, Usage},
    wire::{
        Ending, Fields, Head, Object, Raw,
        emit::{Emit, Out, blocks, error_object},
    },
};

impl Emit for Gemini {
    fn blocks_key(&self) -> Option<&'static str> {
        Some("parts")
    }

    fn is_call(&self, part: &Fields) -> bool {
        part.any(&CALL).some().is_some()
    }

    fn with_arguments(&self, part: &Fields, arguments: &Json) -> Object {
        part.object().with(CALL[0], &part.any(&CALL).fields().object().with("args", arguments)).without(CALL[1])
    }

    fn open(&self, _: &mut Out) {}

    /// Even an empty part would end up in the client's history.
    fn keep_alive(&self, out: &mut Out) {
        out.raw("\n\n");
    }

    fn text(&self, out: &mut Out, piece: &str) {
        out.data(&chunk(&out.head, &[object! {"text": piece}.json()], None));
    }

    /// Parts wait for the last chunk, because clients take a chunk of calls for the whole turn.
    fn block(&self, out: &mut Out, part: &Fields) {
        out.unsent.push(part.object().json());
    }

    fn close(&self, out: &mut Out, ending: &Ending) {
        out.data(&chunk(&out.head, &out.unsent, Some(ending)));
    }

    fn error(&self, out: &mut Out, message: &str) {
        out.data(&error_object(500, message));
    }

    fn body(&self, head: &Head, items: &[Json], ending: &Ending) -> Object {
        chunk(head, &blocks(self, items).into_iter().map(Raw::json).collect::<Vec<_>>(), Some(ending))
    }
}

fn chunk(head: &Head, parts: &[Json], ending: Option<&Ending>) -> Object {
    let nothing = [object! {"text": ""}.json()];
    let content = object! {"role": "model", "parts": if parts.is_empty() { &nothing } else { parts }};
    let reason = ending.map(|ending| ending.word("STOP", "MAX_TOKENS"));
    object! {"candidates": [object! {"index": 0, "content": content}.maybe("finishReason", reason)]}
        .maybe("usageMetadata", ending.and_then(|ending| ending.usage).map(usage))
        .maybe("modelVersion", Some(&head.model).filter(|model| !model.is_empty()))
        .maybe("responseId", Some(&head.id).filter(|id| !id.is_empty()))
}

fn usage(usage: Usage) -> Object {
    object! {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": usage.output.saturating_sub(usage.reasoning),
        "thoughtsTokenCount": usage.reasoning,
        "cachedContentTokenCount": usage.cache_read,
        "totalTokenCount": usage.total(),
    }
}
