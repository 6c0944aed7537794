//! Gathers deltas into one assistant message.

use indexmap::IndexMap;

use super::{REASONING_KEYS, reasoning};
use crate::{
    event::{Json, Stop, Usage},
    wire::{
        Fault, Fields, Object, Part, Raw,
        fold::{Folder, State},
        json::filled,
        message::content,
    },
};

#[derive(Default)]
pub struct Message {
    content: String,
    /// Other text that comes in pieces, under the key it came with, even if it is empty.
    texts: IndexMap<String, String>,
    lists: IndexMap<String, Vec<Json>>,
    others: Object,
    calls: Vec<Call>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: Option<String>,
    name: String,
    arguments: String,
    is_custom: bool,
    others: Object,
}

impl Folder for Message {
    fn event(&mut self, event: &Fields, state: &mut State) {
        self.read(event, state, false);
    }

    fn whole(&mut self, body: &Fields, state: &mut State) {
        self.read(body, state, true);
    }

    fn items(&mut self) -> Vec<Json> {
        if self.content.is_empty() && self.calls.is_empty() && self.texts.values().all(String::is_empty) {
            return Vec::new();
        }
        let content = Some(&self.content).filter(|content| !content.is_empty() || self.calls.is_empty());
        let mut message = object! {"role": "assistant", "content": content};
        self.texts.iter().for_each(|(key, text)| message.set(key, Json::of(text)));
        self.lists.iter().for_each(|(key, list)| message.set(key, Json::of(list)));
        message.merge(&Fields::of(&self.others.json()));
        let calls: Vec<_> = self.calls.iter().map(Call::native).collect();
        vec![message.maybe("tool_calls", filled(&calls)).json()]
    }
}

impl Message {
    fn read(&mut self, event: &Fields, state: &mut State, is_whole: bool) {
        state.identify(event);
        state.usage = usage(&event.get("usage").fields()).or(state.usage);
        for (n, choice) in event.get("choices").items().into_iter().map(Raw::fields).enumerate() {
            let delta = choice.any(if is_whole { &["message"] } else { &["delta", "message"] }).fields();
            if delta.has("function_call") {
                state.cannot_read("a call in the old `function_call` form");
            }
            if n > 0 || choice.count("index") > 0 {
                if !delta.get("tool_calls").items().is_empty() {
                    state.cannot_read("calls in more than one choice");
                }
                continue;
            }
            self.add(&delta, state, is_whole);
            match choice.get("finish_reason").word() {
                Some(reason) => finish(reason, state),
                None if is_whole => state.stop = Some(Stop::End),
                None => {}
            }
        }
        if state.stop == Some(Stop::End) && self.texts.get("refusal").is_some_and(|text| !text.is_empty()) {
            state.refuse(&self.texts["refusal"]);
        }
    }

    fn add(&mut self, delta: &Fields, state: &mut State, is_whole: bool) {
        state.news.reasoning.extend(reasoning(delta));
        for (key, value) in delta.iter().filter(|(_, value)| value.some().is_some()) {
            match key {
                "role" => {}
                "content" => {
                    for part in content(value) {
                        let Part::Text(text) = part else { continue };
                        self.content += &text;
                        state.news.text += &text;
                    }
                }
                "tool_calls" => {
                    for fragment in value.items() {
                        state.news.calling = true;
                        self.add_call(&fragment.fields(), is_whole);
                    }
                }
                _ if key == "refusal" || REASONING_KEYS.contains(&key) => {
                    *self.texts.entry(key.to_owned()).or_default() += &value.text();
                }
                _ if value.is_array() => {
                    value.items().into_iter().for_each(|item| append(self.lists.entry(key.into()).or_default(), item));
                }
                _ => self.others.merge_member(key, value),
            }
        }
    }

    fn add_call(&mut self, fragment: &Fields, is_whole: bool) {
        let (index, id) = (fragment.get("index").number(), fragment.get("id").word());
        let function = fragment.any(&["function", "custom"]).fields();
        let (name, arguments) = (function.text("name"), function.any(&["arguments", "input"]).to_text());
        // Servers leave out, repeat and reuse both the index and the id.
        let same_place = |call: &Call| index.is_none() || call.index == index;
        let same_id = |call: &Call| id.is_none() || call.id == id || (call.id.is_none() && call.name.is_empty());
        let known = self.calls.iter().rposition(|call| same_place(call) && same_id(call));
        let known = known.or(self.calls.len().checked_sub(1).filter(|_| id.is_none() && name.is_empty()));
        let starts_again = |call: &Call| {
            let is_repeat = id.is_some() && call.name == name && arguments.is_empty();
            let is_over = call.name != name || Fields::parse(&call.arguments).is_some();
            !name.is_empty() && !call.name.is_empty() && !is_repeat && is_over
        };
        let is_next = |call: &Call| id.is_none() && index.is_some() && call.index.is_some() && call.index != index;
        let continues = |call: &Call| !is_whole && !starts_again(call) && !is_next(call);
        let n = known.filter(|&n| continues(&self.calls[n])).unwrap_or_else(|| {
            self.calls.push(Call { index, ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[n];
        call.id = call.id.take().or(id);
        call.is_custom |= fragment.has("custom");
        if call.name.is_empty() {
            call.name = name.into_owned();
        }
        call.arguments += &arguments;
        for (key, value) in fragment.iter().filter(|(_, value)| value.some().is_some()) {
            if !matches!(key, "index" | "id" | "type" | "function" | "custom") {
                call.others.merge_member(key, value);
            }
        }
    }
}

impl Call {
    fn native(&self) -> Object {
        let (kind, key) = if self.is_custom { ("custom", "input") } else { ("function", "arguments") };
        let function = object! {"name": self.name}.with(key, &self.arguments);
        let mut call = object! {}.maybe("id", self.id.as_ref()).with("type", kind).with(kind, &function);
        if !self.others.is_empty() {
            call.merge(&Fields::of(&self.others.json()));
        }
        call
    }
}

/// OpenRouter streams each of its `reasoning_details` in pieces, and the signature covers the whole.
fn append(list: &mut Vec<Json>, item: Raw) {
    let piece = item.fields();
    let key = match &*piece.text("type") {
        "reasoning.text" => "text",
        "reasoning.summary" => "summary",
        _ => return list.push(item.json()),
    };
    let is_same = |last: &&mut Json| {
        let last = Fields::of(last);
        let is_signed = last.get("signature").word().is_some();
        !is_signed && ["type", "index"].iter().all(|key| last.get(key).as_str() == piece.get(key).as_str())
    };
    let Some(last) = list.last_mut().filter(is_same) else { return list.push(item.json()) };
    let mut whole = Object::of(last);
    let text = whole.get(key).text().into_owned() + &piece.text(key);
    whole.merge(&piece);
    *last = whole.with(key, &text).json();
}

fn finish(reason: String, state: &mut State) {
    match &*reason {
        "length" => state.stop = Some(Stop::Length),
        "content_filter" => state.refuse(&reason),
        "error" => state.fail(Fault::passing("the server failed part-way through the answer")),
        _ => state.stop = Some(Stop::End),
    }
    state.head.reason = reason;
}

fn usage(usage: &Fields) -> Option<Usage> {
    let input = usage.get("prompt_tokens").number()?;
    let cache = usage.get("prompt_tokens_details").fields();
    Some(Usage {
        input,
        output: usage.count("completion_tokens"),
        cache_read: cache.count("cached_tokens").max(usage.count("prompt_cache_hit_tokens")),
        cache_write: cache.count("cache_write_tokens"),
        reasoning: usage.get("completion_tokens_details").fields().count("reasoning_tokens"),
    })
}
