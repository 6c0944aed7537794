//! What a history means, apart from how a client spells it.
//!
//! Clients send the whole history with every request, so each distinct message is read once and then known by its hash.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use regex::Regex;
use rustc_hash::FxHashMap;

use crate::{
    event::{Body, Hash, Json, Protocol},
    text::Secrets,
    wire::{self, Part, Role, ToolCall},
};

/// The cache starts afresh at this many bytes, so that a proxy can listen for days.
const CACHE_BYTES: usize = 128 << 20;

pub struct Message {
    pub native: Json,
    /// As it is recorded.
    pub stored: Json,
    pub role: Role,
    meaning: Meaning,
    calls: Vec<Half>,
    results: Vec<Half>,
    /// What a user said in it, kept from the first reading until it is first asked for.
    text: Mutex<Option<String>>,
}

/// A call or a result.
#[derive(Clone, Copy)]
struct Half {
    id: Option<Hash>,
    tool: Hash,
    keys: [Hash; 2],
}

impl Half {
    fn new(id: Option<&String>, tool: &str, keys: [Hash; 2]) -> Self {
        Self { id: id.map(Hash::of), tool: Hash::of(tool), keys }
    }

    /// What this result means as the answer to its call, which it takes out of `calls`: by id, or else in order.
    fn answering(&self, calls: &mut Vec<Self>) -> Meaning {
        let by_id = calls.iter().position(|call| self.id.is_some() && call.id == self.id);
        let by_tool = || calls.iter().position(|call| call.tool == self.tool);
        let at = by_id.or_else(by_tool).or((!calls.is_empty()).then_some(0));
        let call = at.map_or(0, |at| calls.remove(at).keys[0].0);
        Meaning { told: self.keys.map(|key| key.then(call.to_le_bytes()).0), ..Meaning::default() }
    }
}

/// Adds up over the messages of one turn, however the client divides the turn.
#[derive(Clone, Copy, Default)]
struct Meaning {
    /// A polynomial hash of what a model said, without white space, and the number of bytes in it.
    said: (u64, u32),
    calls: u64,
    /// What a model was told: exactly, and without clocks and random ids.
    told: [u64; 2],
}

impl Meaning {
    const BASE: u64 = 0x0000_0100_0000_01b3;

    fn then(self, next: Self) -> Self {
        let said = self.said.0.wrapping_mul(Self::BASE.wrapping_pow(next.said.1)).wrapping_add(next.said.0);
        Self {
            said: (said, self.said.1.wrapping_add(next.said.1)),
            calls: self.calls.wrapping_add(next.calls),
            told: [0, 1].map(|n| self.told[n].wrapping_add(next.told[n])),
        }
    }

    fn say(&mut self, text: &str) {
        for byte in text.bytes().filter(|byte| !byte.is_ascii_whitespace()) {
            self.said = (self.said.0.wrapping_mul(Self::BASE).wrapping_add(byte.into()), self.said.1.wrapping_add(1));
        }
    }

    /// Returns the hash of its name and arguments.
    fn call(&mut self, call: &ToolCall) -> Hash {
        let arguments = Body::of_call(&call.arguments);
        let hash = arguments.argument_hash();
        let hash = hash.then(&call.name);
        self.calls = self.calls.wrapping_add(hash.0);
        hash
    }

    /// Clients often drop the text beside a turn's calls.
    fn content(self) -> Hash {
        Hash(if self.calls == 0 { self.said.0 } else { self.calls })
    }
}

/// What identifies one of a model's turns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mark {
    /// Of the history before it, without the system prompt.
    pub before: Hash,
    pub content: Hash,
    pub ids: Vec<Hash>,
}

impl Mark {
    pub fn of(before: Hash, text: &str, calls: &[ToolCall]) -> Self {
        let mut meaning = Meaning::default();
        if calls.is_empty() {
            meaning.say(text);
        }
        calls.iter().for_each(|call| _ = meaning.call(call));
        Self {
            before,
            content: meaning.content(),
            ids: calls.iter().filter_map(|it| it.id.as_ref()).map(Hash::of).collect(),
        }
    }
}

/// A model's turn in a history, and the messages up to its next one.
#[derive(Clone, Debug)]
pub struct Span {
    pub mark: Mark,
    /// Empty where the server keeps the conversation, and the client sends only results.
    pub turn: Range<usize>,
    pub answers: Range<usize>,
}

pub struct History {
    pub messages: Vec<Arc<Message>>,
    pub spans: Vec<Span>,
    /// Of the whole: exactly, and without clocks and random ids. Neither depends on call ids or the order of results.
    pub keys: [Hash; 2],
}

impl History {
    pub fn new(messages: Vec<Arc<Message>>) -> Self {
        let (mut spans, mut keys, mut start) = (Vec::<Span>::new(), [Hash::default(); 2], 0);
        let mut calls = Vec::new();
        for group in messages.chunk_by(|a, b| a.role == b.role && matches!(a.role, Role::Assistant | Role::Tool)) {
            let meaning = group.iter().fold(Meaning::default(), |sum, message| sum.then(message.meaning));
            let (role, end) = (group[0].role, start + group.len());
            if role == Role::Assistant {
                calls.clear();
                calls.extend(group.iter().flat_map(|message| &message.calls));
            }
            let results = group.iter().flat_map(|message| &message.results);
            let meaning = results.fold(meaning, |sum, result| sum.then(result.answering(&mut calls)));
            if role == Role::Assistant || (role == Role::Tool && start == 0) {
                let halves = group.iter().flat_map(|message| message.calls.iter().chain(&message.results));
                let ids = halves.filter_map(|half| half.id).collect();
                let turn = start..if role == Role::Tool { start } else { end };
                let mark = Mark { before: keys[0], content: meaning.content(), ids };
                spans.push(Span { mark, answers: turn.end..end, turn });
            }
            spans.last_mut().into_iter().for_each(|span| span.answers.end = end);
            let sum = |told: u64| [meaning.said.0, meaning.calls, told].map(u64::to_le_bytes);
            keys = [0, 1].map(|n| keys[n].then(sum(meaning.told[n]).as_flattened()));
            start = end;
        }
        Self { messages, spans, keys }
    }

    pub fn natives(&self, range: Range<usize>) -> Vec<Json> {
        self.messages[range].iter().map(|message| message.native.clone()).collect()
    }

    pub fn all(&self) -> Vec<Json> {
        self.natives(0..self.messages.len())
    }

    /// The user's texts since the model last spoke.
    pub fn prompts(&self, protocol: Protocol) -> Vec<String> {
        self.texts(protocol, self.spans.last().map_or(0, |span| span.answers.start)..self.messages.len())
    }

    /// The last thing that the user said, however long ago.
    pub fn task(&self, protocol: Protocol) -> String {
        (0..self.messages.len()).rev().find_map(|n| self.texts(protocol, n..n + 1).pop()).unwrap_or_default()
    }

    fn texts(&self, protocol: Protocol, range: Range<usize>) -> Vec<String> {
        let text =
            |it: &Arc<Message>| it.text.lock().take().or_else(|| text_of(wire::describe(protocol, &it.stored).1));
        self.messages[range].iter().filter(|message| message.role == Role::User).filter_map(text).collect()
    }
}

fn text_of(parts: Vec<Part>) -> Option<String> {
    let texts = parts.into_iter().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
    texts.reduce(|all, next| all + "\n" + &next)
}

/// The same JSON without any credential that bough knows.
pub fn masked(secrets: &Secrets, json: &Json) -> Json {
    if !secrets.is_in(json.as_str()) {
        return json.clone();
    }
    let text = secrets.mask(json.to_string());
    Json::parse(&text).unwrap_or_else(|_| Json::of(&text))
}

/// Reads messages, each distinct one once.
pub struct Reader {
    known: FxHashMap<(Protocol, Hash), Arc<Message>>,
    bytes: usize,
    /// What models have said lately, by its content, so that a client's respelling of it is not stored again.
    replies: FxHashMap<Hash, Json>,
    secrets: Secrets,
    /// Only a replay needs the second key.
    masks_clocks: bool,
}

impl Reader {
    pub fn new(secrets: Secrets, masks_clocks: bool) -> Self {
        Self { known: FxHashMap::default(), bytes: 0, replies: FxHashMap::default(), secrets, masks_clocks }
    }

    pub fn history(&mut self, protocol: Protocol, messages: &[Json]) -> History {
        History::new(messages.iter().map(|message| self.read(protocol, message)).collect())
    }

    pub fn read(&mut self, protocol: Protocol, native: &Json) -> Arc<Message> {
        let key = (protocol, native.hash());
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        self.make_room(native);
        let message = Arc::new(self.study(protocol, native));
        self.known.insert(key, message.clone());
        message
    }

    /// A model's message as it is recorded.
    pub fn reply(&mut self, native: &Json) -> Json {
        self.make_room(native);
        let stored = self.masked(native);
        self.replies.insert(stored.content_hash(), stored.clone());
        stored
    }

    pub fn masked(&self, json: &Json) -> Json {
        masked(&self.secrets, json)
    }

    /// The two keys of a text.
    pub fn keys(&self, text: &str) -> [Hash; 2] {
        static CLOCKS: LazyLock<Regex> = LazyLock::new(|| {
            let time = r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?";
            Regex::new(&format!("(?-u){time}|[[:xdigit:]]{{8}}(-[[:xdigit:]]{{4}}){{3}}-[[:xdigit:]]{{12}}"))
                .expect("it is valid")
        });
        let exact = Hash::of(text);
        [exact, if self.masks_clocks { Hash::of(&*CLOCKS.replace_all(text, "0")) } else { exact }]
    }

    fn make_room(&mut self, json: &Json) {
        self.bytes += json.as_str().len();
        if self.bytes > CACHE_BYTES {
            (self.known, self.replies, self.bytes) = Default::default();
        }
    }

    fn study(&self, protocol: Protocol, native: &Json) -> Message {
        let stored = self.masked(&wire::without_cache_marks(native));
        let (role, parts) = wire::describe(protocol, &stored);
        let (mut meaning, mut calls, mut results) = (Meaning::default(), Vec::new(), Vec::new());
        for part in &parts {
            let keys = match part {
                Part::Text(text) if role == Role::Assistant => {
                    meaning.say(text);
                    continue;
                }
                Part::Call(call) => {
                    calls.push(Half::new(call.id.as_ref(), &call.name, [meaning.call(call); 2]));
                    continue;
                }
                _ if role == Role::Assistant => continue,
                Part::Text(text) | Part::Reasoning(text) => {
                    // A time or an id that a user gives is the question itself.
                    let keys = if role == Role::System { self.keys(text) } else { [Hash::of(text); 2] };
                    keys.map(|key| key.then(meaning.told[1].to_le_bytes()))
                }
                Part::Result(result) if !result.text.contains("[image") => self.keys(&result.text),
                // Only the JSON tells one picture from another.
                Part::Result(_) | Part::Other(_) => [stored.hash(); 2],
            };
            if let Part::Result(result) = part {
                results.push(Half::new(result.id.as_ref(), &result.name, keys));
            } else {
                meaning.told = [0, 1].map(|n| meaning.told[n].wrapping_add(keys[n].0));
            }
        }
        let original = (role == Role::Assistant).then(|| self.replies.get(&stored.content_hash())).flatten();
        let stored = original.cloned().unwrap_or(stored);
        let text = Mutex::new(text_of(parts).filter(|_| role == Role::User));
        Message { native: native.clone(), stored, role, meaning, calls, results, text }
    }
}
