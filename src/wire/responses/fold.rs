//! Gathers the output items of a response.

use super::{is_call, output};
use crate::{
    event::{Json, Stop, Usage},
    wire::{
        Fault, Fields, Object, Raw,
        fold::{Folder, State},
    },
};

#[derive(Default)]
pub struct Output {
    /// From `output_item.done`, since an item's first form may lack its encrypted content.
    done: Vec<Json>,
    /// The text of a message that is not done.
    text: String,
}

impl Folder for Output {
    fn event(&mut self, event: &Fields, state: &mut State) {
        match &*event.text("type") {
            "response.output_text.delta" => {
                state.news.text += &event.text("delta");
                self.text += &state.news.text;
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                state.news.reasoning += &event.text("delta");
            }
            "response.reasoning_summary_part.added" if event.count("summary_index") > 0 => state.news.reasoning += "\n",
            "response.output_item.added" => state.news.calling |= is_call(&event.get("item").fields()),
            "response.function_call_arguments.delta" | "response.function_call_arguments.done" => {
                state.news.calling = true;
            }
            "response.output_item.done" => {
                let item = event.get("item").fields();
                state.news.calling |= is_call(&item);
                if item.has("role") {
                    self.text.clear();
                }
                self.done.extend(event.get("item").some().map(Raw::json));
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.whole(&event.get("response").fields(), state);
                state.stop.get_or_insert(Stop::End);
                state.news.closed = true;
            }
            "error" => state.fail(Fault::of(Raw::of(&event.object().json()))),
            _ => state.identify(&event.get("response").fields()),
        }
    }

    fn whole(&mut self, response: &Fields, state: &mut State) {
        state.identify(response);
        state.usage = usage(&response.get("usage").fields());
        let items = response.get("output").items();
        let calls = |items: &mut dyn Iterator<Item = Raw>| items.filter(|item| is_call(&item.fields())).count();
        let listed = calls(&mut items.iter().copied());
        state.news.calling |= listed > 0;
        if items.len() > self.done.len() || listed > calls(&mut self.done.iter().map(Raw::of)) {
            self.done = items.into_iter().map(Raw::json).collect();
            self.text.clear();
        }
        let status = response.text("status");
        state.head.reason = response.get("incomplete_details").get("reason").word().unwrap_or(status.to_string());
        match (&*status, &*state.head.reason.clone()) {
            ("failed", _) => state.fail(response.get("error").some().map_or(Fault::passing("it failed"), Fault::of)),
            ("incomplete", "max_output_tokens" | "incomplete") => state.stop = Some(Stop::Length),
            ("incomplete" | "cancelled", reason) => state.refuse(reason),
            ("queued" | "in_progress", _) => state.cannot_read("a background job, whose output is fetched later"),
            _ if response.has("output") => match self.refusal() {
                Some(refusal) => state.refuse(&refusal),
                None => state.stop = Some(Stop::End),
            },
            _ => {}
        }
    }

    fn items(&mut self) -> Vec<Json> {
        let unfinished = |text| -> Object {
            object! {"type": "message", "role": "assistant", "content": [output(text)]}
        };
        self.done.extend((!self.text.is_empty()).then(|| unfinished(&self.text).json()));
        std::mem::take(&mut self.done)
    }
}

impl Output {
    fn refusal(&self) -> Option<String> {
        let mut parts = self.done.iter().flat_map(|item| Raw::of(item).get("content").items());
        parts.find_map(|part| part.get("refusal").word())
    }
}

fn usage(usage: &Fields) -> Option<Usage> {
    let cache = usage.get("input_tokens_details").fields();
    Some(Usage {
        input: usage.get("input_tokens").number()?,
        output: usage.count("output_tokens"),
        cache_read: cache.count("cached_tokens"),
        cache_write: cache.count("cache_write_tokens"),
        reasoning: usage.get("output_tokens_details").fields().count("reasoning_tokens"),
    })
}
