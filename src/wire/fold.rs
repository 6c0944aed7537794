//! Folds a response, streamed or plain, into the messages that it adds to the conversation.

use serde::{Deserialize, Serialize};

use super::{
    Fault, Fields, dialect, said,
    sse::{self, BOM, Framer},
};
use crate::{
    event::{Json, Protocol, Stop, Usage},
    text::decode,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// Native messages for the history. After an error they are what had arrived, to be shown and not sent back.
    pub items: Vec<Json>,
    pub stop: Stop,
    pub error: Option<String>,
    pub usage: Option<Usage>,
}

impl Reply {
    pub fn failed(stop: Stop, error: impl Into<String>) -> Self {
        Self { stop, error: Some(error.into()), ..Self::default() }
    }

    /// Makes the items fit to send back, where a server wrote what servers refuse to read.
    pub fn mend(&mut self, protocol: Protocol) {
        self.items.iter_mut().for_each(|item| dialect(protocol).mend(item));
    }
}

/// What a response says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub id: String,
    pub model: String,
    /// In Unix seconds, where the protocol says.
    pub created: u64,
    /// Why it ended, in the protocol's own word.
    pub reason: String,
}

/// What one frame brought.
#[derive(Debug, Default)]
pub struct News {
    pub text: String,
    pub reasoning: String,
    /// This frame or an earlier one holds part of a call, or something that could not be read and so may be one.
    pub calling: bool,
    /// The stream has said that nothing follows.
    pub closed: bool,
}

pub struct Folded {
    pub reply: Reply,
    pub head: Head,
    pub fault: Option<Fault>,
    /// The body stopped short, and no error came in it.
    pub was_cut: bool,
    /// Why the response may hold calls that are not in `reply`.
    pub unread: Option<String>,
}

/// Gathers one protocol's messages.
pub(super) trait Folder: Send {
    fn event(&mut self, event: &Fields, state: &mut State);

    /// Reads a response that was not streamed.
    fn whole(&mut self, body: &Fields, state: &mut State);

    fn items(&mut self) -> Vec<Json>;
}

/// What all protocols have in common.
#[derive(Default)]
pub(super) struct State {
    pub news: News,
    pub head: Head,
    pub usage: Option<Usage>,
    /// Set once the response has said that it is complete.
    pub stop: Option<Stop>,
    pub fault: Option<Fault>,
    unread: Option<String>,
}

impl State {
    pub fn identify(&mut self, response: &Fields) {
        if self.head.id.is_empty() {
            self.head.id = response.any(&["id", "responseId"]).text().into_owned();
            self.head.model = response.any(&["model", "modelVersion"]).text().into_owned();
            self.head.created = response.any(&["created", "created_at"]).number().unwrap_or(0);
        }
    }

    pub fn fail(&mut self, fault: Fault) {
        self.stop = Some(Stop::Broken);
        self.fault.get_or_insert(fault);
    }

    pub fn refuse(&mut self, reason: &str) {
        self.fail(Fault::lasting(&format!("the model stopped without an answer: {reason}")));
    }

    pub fn cannot_read(&mut self, what: &str) {
        self.news.calling = true;
        self.unread.get_or_insert_with(|| what.to_owned());
    }
}

pub struct Fold {
    protocol: Protocol,
    framer: Framer,
    /// Known from the first byte, because servers ignore `stream` and mislabel their answers.
    is_stream: Option<bool>,
    folder: Box<dyn Folder>,
    state: State,
}

impl Fold {
    pub fn new(protocol: Protocol) -> Self {
        let folder = dialect(protocol).folder();
        Self { protocol, framer: Framer::default(), is_stream: None, folder, state: State::default() }
    }

    /// Takes the next bytes, cut anywhere, and calls `on_frame` with the bytes and the news of each whole frame.
    pub fn push(&mut self, bytes: &[u8], mut on_frame: impl FnMut(&[u8], &News)) {
        self.framer.push(bytes);
        if self.is_stream.is_none() {
            let first = bytes.iter().find(|byte| !byte.is_ascii_whitespace() && !BOM.contains(byte));
            self.is_stream = first.map(|byte| !b"{[".contains(byte));
        }
        while self.is_stream == Some(true)
            && let Some(frame) = self.framer.next_frame()
        {
            read_frame(&mut *self.folder, &mut self.state, frame);
            on_frame(frame, &self.state.news);
        }
    }

    pub fn is_stream(&self) -> bool {
        self.is_stream == Some(true)
    }

    /// Whether the stream has said that nothing follows.
    pub fn is_closed(&self) -> bool {
        self.state.news.closed
    }

    /// Whether the model has finished, though usage may still follow.
    pub fn is_complete(&self) -> bool {
        self.state.stop.is_some()
    }

    /// Ends the body, and calls `on_rest` with the bytes that were in no whole frame.
    pub fn finish(mut self, on_rest: impl FnOnce(&[u8], &News)) -> Folded {
        let (rest, state) = (self.framer.rest(), &mut self.state);
        let was_read = state.unread.is_none();
        if self.is_stream == Some(true) {
            read_frame(&mut *self.folder, state, rest);
        } else {
            read_whole(&mut *self.folder, state, &decode(rest.strip_prefix(BOM).unwrap_or(rest)));
        }
        let items = self.folder.items();
        if self.is_stream != Some(true) {
            let said = said(self.protocol, &items);
            let calling = state.news.calling || !said.calls.is_empty();
            state.news = News { text: said.text, reasoning: said.reasoning, calling, closed: true };
        }
        on_rest(rest, &state.news);
        let is_torn_frame = [&b"data:"[..], b"event:"].iter().any(|field| rest.starts_with(field));
        let was_cut = state.stop.is_none() && was_read && (state.unread.is_none() || is_torn_frame);
        match state.unread.clone().filter(|_| !was_cut) {
            Some(what) => state.fail(Fault::passing(&format!("the response holds {what}"))),
            None if was_cut => state.fail(Fault::passing("the response ended before the model had finished")),
            None => {}
        }
        let State { head, usage, stop, fault, unread, .. } = self.state;
        let stop = stop.filter(|_| fault.is_none()).unwrap_or(Stop::Broken);
        let error = fault.as_ref().map(|fault| fault.message.clone());
        Folded { reply: Reply { items, stop, error, usage }, head, fault, was_cut, unread }
    }

    /// Folds a body that is all there.
    pub fn all(protocol: Protocol, body: &[u8]) -> Folded {
        let mut fold = Self::new(protocol);
        fold.push(body, |_, _| {});
        fold.finish(|_, _| {})
    }
}

fn read_frame(folder: &mut dyn Folder, state: &mut State, frame: &[u8]) {
    state.news.text.clear();
    state.news.reasoning.clear();
    let frame = decode(frame);
    match &*sse::data(&frame) {
        "" => {}
        "[DONE]" => state.news.closed = true,
        data => match Fields::parse(data) {
            Some(event) => {
                folder.event(&event, state);
                read_error(&event, state);
            }
            None => state.cannot_read(&not_json(data)),
        },
    }
}

fn read_whole(folder: &mut dyn Folder, state: &mut State, body: &str) {
    if let Some(body) = Fields::parse(body) {
        folder.whole(&body, state);
        read_error(&body, state);
        if state.stop.is_none() {
            state.cannot_read("JSON of another protocol");
        }
    } else if let Ok(events) = serde_json::from_str::<Vec<Fields>>(body) {
        // Gemini streams one array unless it is asked for events.
        for event in events {
            folder.event(&event, state);
            read_error(&event, state);
        }
    } else if !body.trim().is_empty() {
        state.cannot_read(&not_json(body));
    }
}

fn read_error(event: &Fields, state: &mut State) {
    if let Some(error) = event.get("error").some() {
        state.fault = None;
        state.fail(Fault::of(error));
    }
}

fn not_json(text: &str) -> String {
    format!("text that is not a JSON object: {}", Fault::passing(text.trim()).message)
}
