//! Gathers content blocks by their index.

use std::collections::BTreeMap;

use crate::{
    event::{Json, Stop, Usage},
    wire::{
        Fields, Object,
        fold::{Folder, State},
        json::filled,
        message::wrapped,
    },
};

#[derive(Default)]
pub struct Blocks {
    blocks: BTreeMap<u64, Block>,
    /// Later figures replace earlier ones, and may leave some out.
    usage: Object,
}

#[derive(Default)]
struct Block {
    start: Object,
    /// What deltas have added to each string of the block.
    texts: BTreeMap<String, String>,
    input: String,
    citations: Vec<Json>,
}

impl Folder for Blocks {
    fn event(&mut self, event: &Fields, state: &mut State) {
        match &*event.text("type") {
            "message_start" => self.start(&event.get("message").fields(), state),
            "content_block_start" => {
                self.start_block(event.count("index"), &event.get("content_block").fields(), state)
            }
            "content_block_delta" => {
                self.blocks.entry(event.count("index")).or_default().add(&event.get("delta").fields(), state);
            }
            "message_delta" => {
                self.count(event, state);
                state.head.reason = event.get("delta").get("stop_reason").text().into_owned();
            }
            "message_stop" => {
                finish(state);
                state.news.closed = true;
            }
            _ => {}
        }
    }

    fn whole(&mut self, message: &Fields, state: &mut State) {
        self.start(message, state);
        if message.has("content") {
            state.head.reason = message.text("stop_reason").into_owned();
            finish(state);
        }
    }

    fn items(&mut self) -> Vec<Json> {
        let blocks: Vec<_> = std::mem::take(&mut self.blocks).into_values().filter_map(Block::native).collect();
        Vec::from_iter(filled(&blocks).map(|blocks| object! {"role": "assistant", "content": blocks}.json()))
    }
}

impl Blocks {
    fn start(&mut self, message: &Fields, state: &mut State) {
        state.identify(message);
        self.count(message, state);
        for (index, block) in (0..).zip(message.get("content").items()) {
            self.start_block(index, &block.fields(), state);
        }
    }

    fn start_block(&mut self, index: u64, block: &Fields, state: &mut State) {
        state.news.calling |= block.text("type") == "tool_use";
        state.news.text += &block.text("text");
        state.news.reasoning += &block.text("thinking");
        if self.blocks.insert(index, Block { start: block.object(), ..Block::default() }).is_some() {
            state.cannot_read("two blocks with one index");
        }
    }

    fn count(&mut self, holder: &Fields, state: &mut State) {
        self.usage.merge(&holder.get("usage").fields());
        let count = |key| self.usage.get(key).number().unwrap_or(0);
        let (cache_read, cache_write) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
        state.usage = (!self.usage.is_empty()).then(|| Usage {
            input: count("input_tokens").saturating_add(cache_read).saturating_add(cache_write),
            output: count("output_tokens"),
            cache_read,
            cache_write,
            reasoning: self.usage.get("output_tokens_details").fields().count("thinking_tokens"),
        });
    }
}

impl Block {
    fn add(&mut self, delta: &Fields, state: &mut State) {
        for (key, value) in delta.iter() {
            match (key, value.string()) {
                ("type", _) => {}
                ("partial_json", Some(text)) => self.input += &text,
                ("citation", _) => self.citations.push(value.json()),
                (_, Some(text)) => {
                    match key {
                        "text" => state.news.text += &text,
                        "thinking" => state.news.reasoning += &text,
                        _ => {}
                    }
                    *self.texts.entry(key.to_owned()).or_default() += &text;
                }
                (_, None) => self.start.merge_member(key, value),
            }
        }
    }

    fn native(self) -> Option<Object> {
        let mut block = self.start.maybe("citations", filled(&self.citations));
        for (key, added) in self.texts {
            let text = block.get(&key).text().into_owned() + &added;
            block.set(&key, Json::of(&text));
        }
        let kind = block.get("type").text().into_owned();
        if !self.input.trim().is_empty() || (kind == "tool_use" && block.get("input").some().is_none()) {
            block.set("input", wrapped(&self.input));
        }
        // The API writes empty text blocks, and refuses to read them.
        (!kind.is_empty() && (kind != "text" || !block.get("text").text().is_empty())).then_some(block)
    }
}

fn finish(state: &mut State) {
    match &*state.head.reason.clone() {
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => state.stop = Some(Stop::Length),
        reason @ ("refusal" | "schema_enforcement_failed") => state.refuse(reason),
        _ => state.stop = Some(Stop::End),
    }
}
