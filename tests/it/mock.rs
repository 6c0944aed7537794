//! A model server on loopback that speaks all four protocols. A closure decides each answer.
//!
//! Like the real ones, it refuses a history in which calls and results do not pair up.

use std::{
    collections::HashMap,
    io,
    net::TcpListener,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::Response,
    serve::ListenerExt,
};
use bough::{
    event::{Json, Protocol, Stop, Usage},
    wire::{self, Emitter, Ending, Head, Part, Request, Role, Route, ToolCall, ToolResult},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

pub const PROTOCOLS: [Protocol; 4] = [Protocol::Chat, Protocol::Responses, Protocol::Anthropic, Protocol::Gemini];
/// A model with a known price for each of [`PROTOCOLS`].
pub const MODELS: [&str; 4] =
    ["openai/gpt-4o-mini", "openai-responses/gpt-4o-mini", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"];
pub const KEY: &str = "sk-dummy-0123456789";
/// What each answer reports, unless it is told otherwise.
pub const USAGE: Usage = Usage { input: 100, output: 10, cache_read: 0, cache_write: 0, reasoning: 0 };

/// Opened with `cancel`.
pub type Latch = CancellationToken;

/// Stops when it is dropped.
pub struct Mock {
    /// Without `/v1`.
    pub url: String,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    decide: Box<dyn Fn(&Asked) -> Answer + Send + Sync>,
    asked: Mutex<Vec<Asked>>,
    /// The history behind each `previous_response_id`.
    stored: Mutex<HashMap<String, Vec<Json>>>,
}

impl Mock {
    pub fn start(decide: impl Fn(&Asked) -> Answer + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared { decide: Box::new(decide), asked: Mutex::default(), stored: Mutex::default() });
        let app = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (url, stop) = (format!("http://{}", listener.local_addr().unwrap()), Latch::new());
        let stopped = stop.clone();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let listener =
                    tokio::net::TcpListener::from_std(listener).unwrap().tap_io(|io| _ = io.set_nodelay(true));
                stopped.run_until_cancelled(axum::serve(listener, app).into_future()).await
            })
        });
        Self { url, shared, _stop: stop.drop_guard() }
    }

    /// Variables that point every preset provider here.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY.to_owned()));
        let urls = [("OPENAI_BASE_URL", "/v1"), ("ANTHROPIC_BASE_URL", ""), ("GOOGLE_GEMINI_BASE_URL", "")];
        urls.map(|(name, path)| (name, format!("{}{path}", self.url))).into_iter().chain(keys).collect()
    }

    /// Every model request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Asked> {
        self.shared.asked.lock().clone()
    }

    /// The requests whose instructions hold `words`.
    pub fn requests_of(&self, words: &str) -> Vec<Asked> {
        self.requests().into_iter().filter(|asked| asked.is(words)).collect()
    }

    /// Blocks until `count` requests have arrived.
    pub fn wait_for(&self, count: usize) {
        let start = Instant::now();
        while self.shared.asked.lock().len() < count {
            assert!(start.elapsed() < Duration::from_secs(60), "request {count} never came");
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

#[derive(Clone, Debug)]
pub struct Asked {
    /// Counted from 0.
    pub number: usize,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// With the history behind `previous_response_id` filled in.
    pub request: Request,
}

impl Asked {
    /// Whether the instructions hold `words`.
    pub fn is(&self, words: &str) -> bool {
        self.request.instructions().contains(words)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn tools(&self) -> Vec<String> {
        self.request.tool_specs().iter().map(|tool| tool.name.to_string()).collect()
    }

    pub fn parts(&self) -> Vec<(Role, Part)> {
        let messages = self.request.messages.iter().map(|message| wire::describe(self.request.protocol, message));
        messages.flat_map(|(role, parts)| parts.into_iter().map(move |part| (role, part))).collect()
    }

    /// What the user has said, in order.
    pub fn prompts(&self) -> Vec<String> {
        let text = |part| if let (Role::User, Part::Text(text)) = part { Some(text) } else { None };
        self.parts().into_iter().filter_map(text).collect()
    }

    /// The last thing that the user said.
    pub fn task(&self) -> String {
        self.prompts().pop().unwrap_or_default()
    }

    /// Each call in the history, with its result.
    pub fn calls(&self) -> Vec<(ToolCall, ToolResult)> {
        self.paired().unwrap()
    }

    /// The text of each result in the history.
    pub fn results(&self) -> Vec<String> {
        self.calls().into_iter().map(|(_, result)| result.text).collect()
    }

    fn paired(&self) -> Result<Vec<(ToolCall, ToolResult)>, String> {
        let (mut pairs, mut waiting, mut answering) = (Vec::new(), Vec::<ToolCall>::new(), false);
        for (role, part) in self.parts().into_iter().chain([(Role::User, Part::Text(String::new()))]) {
            if let Part::Result(result) = part {
                let call = waiting.iter().position(|call| call.id == result.id);
                pairs.push((waiting.remove(call.ok_or(format!("result {:?} has no call", result.id))?), result));
                answering = true;
                continue;
            }
            if let Some(call) = waiting.first().filter(|_| answering || role != Role::Assistant) {
                return Err(format!("call {:?} of {} has no result", call.id, call.name));
            }
            answering = false;
            if let Part::Call(call) = part {
                waiting.push(call);
            }
        }
        Ok(pairs)
    }
}

#[derive(Clone, Default)]
pub struct Answer {
    text: String,
    calls: Vec<ToolCall>,
    id: Option<Option<String>>,
    native: Option<Vec<Json>>,
    ending: Ending,
    raw: Option<(u16, String)>,
    headers: Vec<(&'static str, String)>,
    start_after: Option<Latch>,
    end_after: Option<Latch>,
    is_cut: bool,
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }.usage(Some(USAGE))
    }

    /// `arguments` need not be JSON.
    pub fn call(tool: &str, arguments: impl ToString) -> Self {
        Self::text("").and_call(tool, arguments)
    }

    pub fn and_call(mut self, tool: &str, arguments: impl ToString) -> Self {
        self.calls.push(ToolCall { id: None, name: tool.into(), arguments: arguments.to_string() });
        self
    }

    /// These messages, in the protocol of the request.
    pub fn native(items: Vec<Json>) -> Self {
        Self { native: Some(items), ..Self::text("") }
    }

    /// An error status with the usual body.
    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, wire::error_body(status, message))
    }

    pub fn raw(status: u16, body: impl Into<String>) -> Self {
        Self { raw: Some((status, body.into())), ..Self::default() }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Gives every call this id, or none. By default each has its own.
    pub fn ids(self, id: Option<&str>) -> Self {
        Self { id: Some(id.map(str::to_owned)), ..self }
    }

    pub fn usage(self, usage: Option<Usage>) -> Self {
        Self { ending: Ending { usage, ..self.ending }, ..self }
    }

    /// Stops at the output limit.
    pub fn too_long(self) -> Self {
        Self { ending: Ending { stop: Stop::Length, ..self.ending }, ..self }
    }

    /// Drops the connection before the last frames.
    pub fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }

    /// Sends nothing until the latch opens.
    pub fn start_after(self, latch: &Latch) -> Self {
        Self { start_after: Some(latch.clone()), ..self }
    }

    /// Streams the text, and the rest once the latch opens.
    pub fn end_after(self, latch: &Latch) -> Self {
        Self { end_after: Some(latch.clone()), ..self }
    }

    fn items(&self, protocol: Protocol, number: usize) -> Vec<Json> {
        let id = |n| self.id.clone().unwrap_or_else(|| Some(format!("call_{number}_{n}")));
        let calls = self.calls.iter().enumerate().map(|(n, call)| ToolCall { id: id(n), ..call.clone() });
        self.native.clone().unwrap_or_else(|| wire::assistant(protocol, &self.text, &calls.collect::<Vec<_>>()))
    }

    /// The chunks before `end_after`, and the last one.
    fn chunks(&self, protocol: Protocol, head: Head, items: &[Json], streams: bool) -> (Vec<String>, String) {
        if let Some((_, body)) = &self.raw {
            return (Vec::new(), body.clone());
        } else if !streams {
            return (Vec::new(), wire::response_body(protocol, &head, items, &self.ending));
        }
        let mut emitter = Emitter::new(protocol, head);
        let words = [""].into_iter().chain(self.text.split_inclusive(' ')).map(|word| emitter.text(word)).collect();
        let rest = if self.native.is_some() { emitter.items(items) } else { emitter.calls(items) };
        (words, rest + &emitter.close(&self.ending))
    }
}

async fn serve(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let refuse = |status, why: &str| Response::builder().status(status).body(wire::error_body(status, why).into());
    let Some(route) = Route::read(uri.path()) else { return refuse(404, &format!("no route {uri}")).unwrap() };
    let Ok(mut request) = Request::read(route.protocol, &body) else { return refuse(400, "bad JSON").unwrap() };
    if let Some(id) = request.setting("previous_response_id") {
        let Some(before) = shared.stored.lock().get(&id).cloned() else { return refuse(400, "unknown id").unwrap() };
        request.messages.splice(..0, before);
    }
    let asked = {
        let mut all = shared.asked.lock();
        let asked = Asked { number: all.len(), path: uri.to_string(), headers, body, request };
        all.push(asked.clone());
        asked
    };
    let answer = asked.paired().map_or_else(|why| Answer::error(400, &why), |_| (shared.decide)(&asked));
    let Asked { number, request, .. } = asked;
    let model = request.setting("model").or(route.model).unwrap_or_default();
    let head = Head { id: format!("resp_{number}"), model, ..Head::default() };
    let (items, streams) = (answer.items(route.protocol, number), route.streams || request.streams());
    if route.protocol == Protocol::Responses {
        shared.stored.lock().insert(head.id.clone(), [&request.messages[..], &items].concat());
    }
    let (first, last) = answer.chunks(route.protocol, head, &items, streams);
    if let Some(latch) = &answer.start_after {
        latch.cancelled().await;
    }
    let status = answer.raw.as_ref().map_or(200, |(status, _)| *status);
    let kind = if streams && status == 200 { "text/event-stream" } else { "application/json" };
    let response = Response::builder().status(status).header("content-type", kind);
    let response = answer.headers.iter().fold(response, |response, (name, value)| response.header(*name, value));
    let last = async move {
        if let Some(latch) = &answer.end_after {
            latch.cancelled().await;
        }
        // Lets what came before go out.
        tokio::task::yield_now().await;
        if answer.is_cut { Err(io::Error::other("cut")) } else { Ok(last) }
    };
    response.body(Body::from_stream(stream::iter(first).map(Ok).chain(stream::once(last)))).unwrap()
}
