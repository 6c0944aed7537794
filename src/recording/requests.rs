//! Records model requests as lists of stored items, and their streams in batches.

use std::time::{Duration, Instant};

use super::Recorder;
use crate::{
    event::{self, Body, Delta, Event, Hash, Input, RequestId, RunId},
    feed::Update,
    wire,
};

const BATCH: Duration = Duration::from_millis(500);

/// The messages of a recorded request, which a later one begins with. It keeps the work per turn to what is new.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prefix {
    request: Option<RequestId>,
    count: usize,
    hash: Hash,
}

impl Prefix {
    fn hash_messages(&self, request: &wire::Request) -> Hash {
        request.messages[self.count..].iter().fold(self.hash, |hash, message| hash.then(message.as_str()))
    }

    /// The hash of a whole request that begins with these messages.
    pub fn hash(&self, request: &wire::Request) -> Hash {
        with_frame(self.hash_messages(request), request)
    }
}

fn with_frame(messages: Hash, request: &wire::Request) -> Hash {
    let frame = [Some(&request.settings), request.system.as_ref(), request.tools.as_ref()];
    frame.iter().fold(messages, |hash, part| hash.then(part.map_or("", |part| part.as_str())))
}

impl Recorder {
    /// Stores what is new in `request` since `prefix`, which then moves on to cover it.
    pub fn input(&self, id: RequestId, request: &wire::Request, prefix: &mut Prefix) -> Box<Input> {
        let messages = prefix.hash_messages(request);
        let input = Input {
            protocol: request.protocol,
            hash: with_frame(messages, request),
            settings: self.item(&request.settings),
            system: request.system.as_ref().map(|system| self.item(system)),
            tools: request.tools.as_ref().map(|tools| self.item(tools)),
            base: prefix.request,
            messages: request.messages[prefix.count..].iter().map(|message| self.item(message)).collect(),
        };
        *prefix = Prefix { request: Some(id), count: request.messages.len(), hash: messages };
        Box::new(input)
    }
}

/// The text of one response as it arrives. The screen gets each piece at once, and the file gets batches.
pub struct Stream {
    run: RunId,
    request: RequestId,
    received: Body,
    /// How much of the text and of the reasoning is in the file, and since when.
    logged: (usize, usize, Instant),
}

impl Stream {
    pub fn new(run: RunId, request: RequestId) -> Self {
        Self { run, request, received: Body::default(), logged: (0, 0, Instant::now()) }
    }

    pub fn push(&mut self, recorder: &Recorder, text: &str, reasoning: &str) {
        if text.is_empty() && reasoning.is_empty() {
            return;
        }
        let request = self.request;
        recorder.announce(Update::Streamed { request, text: text.to_owned(), reasoning: reasoning.to_owned() });
        self.received.text.push_str(text);
        self.received.reasoning.push_str(reasoning);
        let (Body { text, reasoning, .. }, (text_at, reasoning_at, since)) = (&self.received, self.logged);
        if since.elapsed() >= BATCH {
            let batch = Body { reasoning: reasoning[reasoning_at..].to_owned(), ..Body::text(&text[text_at..]) };
            recorder.record(Event::new(Delta { request }).in_run(self.run), batch);
            self.logged = (text.len(), reasoning.len(), Instant::now());
        }
    }

    /// Ends the request with what had arrived.
    pub fn cancel(self, recorder: &Recorder) {
        let response = event::Response { request: self.request, stop: event::Stop::Cancelled, ..Default::default() };
        recorder.record(Event::new(response).in_run(self.run), self.received);
    }

    /// The text and reasoning so far.
    pub fn received(&self) -> &Body {
        &self.received
    }
}
