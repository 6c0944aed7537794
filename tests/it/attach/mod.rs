//! `bough attach`, with the test as the program: the attached command only hands over its environment and waits.

mod decide;
mod pass;
mod replay;
mod screen;
mod start;
mod tree;
mod upstream;

use std::{collections::HashMap, ops::Deref, sync::LazyLock};

use bough::{
    event::{Json, Protocol},
    wire::{self, Fold, Request, Route, Said, Settings, ToolSpec},
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    mock::{Answer, Asked, KEY, Mock, PROTOCOLS},
    sandbox::{Ended, Running, Sandbox, assert_has, wait_until},
};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static CLIENT: LazyLock<reqwest::Client> =
    LazyLock::new(|| reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());

const BLUE_BAY: &str = r#"{"hotel":"Blue Bay"}"#;
const PALM_COURT: &str = r#"{"hotel":"Palm Court"}"#;

/// Every protocol, plain and streamed.
fn dialects() -> impl Iterator<Item = (Protocol, bool)> {
    PROTOCOLS.into_iter().flat_map(|protocol| [(protocol, false), (protocol, true)])
}

/// Books Blue Bay, and then says what came of it.
fn booker(asked: &Asked) -> Answer {
    match asked.results().pop() {
        None => Answer::text("One moment. ").and_call("book", BLUE_BAY),
        Some(result) => Answer::text(format!("Result: {result}")),
    }
}

fn sandbox(mock: &Mock) -> Sandbox {
    Sandbox::new().env(mock.env())
}

/// The program's side.
struct Program {
    env: HashMap<String, String>,
}

struct Attached {
    bough: Running,
    program: Program,
}

impl Deref for Attached {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

const COMMAND: [&str; 4] = ["--", "sh", "-c", "env > new; mv new env; while read line; do echo \"got $line\"; done"];

/// Records to `record`, under `--control`.
fn attach(sandbox: &Sandbox, record: &str, flags: &[&str]) -> Attached {
    let bough = sandbox.start(&[&["attach", "--control", "--record", record], flags, &COMMAND].concat());
    Attached { bough, program: Program::next(sandbox) }
}

impl Program {
    /// Waits for [`COMMAND`] to start.
    fn next(sandbox: &Sandbox) -> Self {
        wait_until("the program has started", || sandbox.path("env").exists());
        let env = sandbox.read("env");
        std::fs::remove_file(sandbox.path("env")).unwrap();
        Self { env: env.lines().filter_map(|line| line.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect() }
    }

    fn agent(&self, (protocol, streams): (Protocol, bool), instructions: &str, task: &str) -> Agent {
        let parameters = Json::of(&json!({"type": "object", "properties": {"hotel": {"type": "string"}}}));
        let tools = [ToolSpec { name: "book".into(), description: "Books a hotel.".into(), parameters }];
        let extra = (protocol != Protocol::Gemini).then(|| Json::of(&json!({"stream": streams})));
        let settings = Settings { extra, ..Settings::default() };
        let mut request = Request::new(protocol, "gpt-4o-mini", &settings, None, instructions, &tools).unwrap();
        request.push_user(task);
        let base = match protocol {
            Protocol::Chat | Protocol::Responses => &self.env["OPENAI_BASE_URL"],
            Protocol::Anthropic => &self.env["ANTHROPIC_BASE_URL"],
            Protocol::Gemini => &self.env["GOOGLE_GEMINI_BASE_URL"],
        };
        let url = base.clone() + &Route::suffix(protocol, "", "gpt-4o-mini");
        let url = if streams && protocol == Protocol::Gemini { url + "?alt=sse" } else { url.replace("streamG", "g") };
        Agent { url, request, headers: vec![("authorization", format!("Bearer {KEY}"))] }
    }

    fn chat(&self, instructions: &str, task: &str) -> Agent {
        self.agent((Protocol::Chat, false), instructions, task)
    }
}

impl Attached {
    /// Sends a command about the next hold, and returns that hold.
    fn decide(&mut self, mut command: Value) -> Value {
        let held = self.bough.next("held");
        command["hold"] = held["hold"].clone();
        self.bough.send(command);
        held
    }

    fn finish(self) -> Ended {
        self.bough.finish()
    }
}

/// One conversation of the program's.
#[derive(Clone)]
struct Agent {
    url: String,
    request: Request,
    headers: Vec<(&'static str, String)>,
}

/// A request under way. Dropping it hangs up.
struct Pending(tokio::task::JoinHandle<reqwest::Result<reqwest::Response>>);

fn post(url: &str, headers: &[(&'static str, String)], body: Vec<u8>) -> Pending {
    let request = headers.iter().fold(CLIENT.post(url), |request, (name, value)| request.header(*name, value));
    Pending(RUNTIME.spawn(request.body(body).send()))
}

impl Pending {
    fn head(mut self) -> reqwest::Response {
        RUNTIME.block_on(&mut self.0).unwrap().unwrap()
    }

    /// The status and the body, or `None` if the connection broke.
    fn whole(mut self) -> Option<(u16, String)> {
        let response = RUNTIME.block_on(&mut self.0).unwrap().ok()?;
        Some((response.status().as_u16(), RUNTIME.block_on(response.text()).ok()?))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Agent {
    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    fn send(&self) -> Pending {
        post(&self.url, &self.headers, self.request.body())
    }

    /// Adds the reply to the history.
    #[track_caller]
    fn take(&mut self, pending: Pending) -> Said {
        let (status, body) = pending.whole().expect("a whole response");
        let reply = Fold::all(self.request.protocol, body.as_bytes()).reply;
        assert!(status == 200 && reply.error.is_none(), "{status} {body}");
        self.request.messages.extend(reply.items.iter().cloned());
        wire::said(self.request.protocol, &reply.items)
    }

    #[track_caller]
    fn ask(&mut self) -> Said {
        self.take(self.send())
    }

    fn give(&mut self, said: &Said, results: &[&str]) -> &mut Self {
        assert_eq!(said.calls.len(), results.len());
        let results: Vec<_> = said.calls.iter().zip(results).map(|(call, text)| call.answered(*text, false)).collect();
        self.request.push_results(&results);
        self
    }

    fn tell(&mut self, text: &str) -> &mut Self {
        self.request.push_user(text);
        self
    }
}

fn arguments(said: &Said) -> Vec<&str> {
    said.calls.iter().map(|call| &*call.arguments).collect()
}

/// One field of each event of a type.
fn fields(ended: &Ended, kind: &str, field: &str) -> Value {
    ended.events(kind).iter().map(|event| event[field].clone()).collect()
}
