//! Debugs an unmodified program through a proxy on loopback. `docs/attach.md` describes what it can see and do.
//!
//! A request goes from `server` to an `exchange`, which gets each reply from upstream (`relay`) or from a recording
//! (`tape`), puts its calls to the gate (`decide`) and answers through an `outlet`. The `tracker` works out the tree.

mod ask;
mod chain;
mod client;
mod decide;
mod env_file;
mod exchange;
mod extra;
mod heard;
mod history;
mod incoming;
mod joins;
mod links;
mod names;
mod outgoing;
mod outlet;
mod place;
mod program;
mod relay;
mod roster;
mod server;
mod splice;
mod tape;
mod tracker;
mod turns;
mod upstream;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use parking_lot::Mutex;
pub use program::{Program, Streams};
pub use tape::Tape;
use tokio::{
    net::TcpListener,
    sync::{mpsc::UnboundedReceiver, watch},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use upstream::{Choice, Upstreams};

use crate::{
    event::{Body, Command, Event, Json, Note, RunId},
    feed::{Outputs, Update},
    gate::{Budget, Gate, Halt},
    recording::Recorder,
    scenario::Limits,
    text::Secrets,
    wire::Recent,
};
use joins::Joins;
use program::Running;
use roster::Roster;
use tracker::Tracker;

/// A Python program takes a few seconds to reach its first request.
const PATIENCE: Duration = Duration::from_secs(8);
const WHY_NO_REQUEST: &str = "The program may be waiting for input, set its own base URL, load .env with \
    override=True, or use a client that reads none of bough's variables, as those for Vertex, Bedrock and \
    @ai-sdk/google do";

/// What to attach to.
pub struct Target {
    /// Without one, bough only listens.
    pub program: Option<Program>,
    pub streams: Streams,
    pub upstreams: Upstreams,
    pub tape: Option<Tape>,
    pub max_cost: Option<f64>,
}

/// Records events without the credentials that have passed through.
#[derive(Clone)]
struct Log {
    recorder: Arc<Recorder>,
    secrets: Secrets,
}

impl Log {
    fn record(&self, event: Event, body: Body) {
        let Body { arguments, reasoning, text, data } = body;
        let [arguments, data] = [arguments, data].map(|json| json.map(|json| self.masked(&json)));
        let [reasoning, text] = [reasoning, text].map(|text| self.secrets.mask(text));
        self.recorder.record(event, Body { arguments, reasoning, text, data });
    }

    fn warn(&self, run: impl Into<Option<RunId>>, text: String) {
        self.record(Event::new(Note { warning: true, ..Note::default() }).in_run(run), Body::text(text));
    }

    fn masked(&self, json: &Json) -> Json {
        history::masked(&self.secrets, json)
    }
}

struct Proxy {
    log: Log,
    gate: Arc<Gate>,
    budget: Arc<Budget>,
    /// The first part of every path, which other users of this machine cannot guess.
    prefix: String,
    upstreams: Upstreams,
    tape: Option<Mutex<Tape>>,
    tracker: Mutex<Tracker>,
    recent: Mutex<Recent>,
    joins: Joins,
    exchanges: TaskTracker,
    /// What has been said already, of the things that are said once.
    said: Mutex<indexmap::IndexSet<String>>,
    requests: watch::Sender<u64>,
    /// Cancelled when the session is over, or has to be.
    stop: CancellationToken,
}

impl Proxy {
    /// Whether an ask or deny rule is set.
    fn has_rules(&self) -> bool {
        !self.gate.rules().ask.is_empty() || !self.gate.rules().deny.is_empty()
    }

    /// Whether a call might not go straight through.
    fn is_armed(&self) -> bool {
        self.has_rules() || self.tape.is_some() || self.gate.has_stops()
    }

    /// Whether a request is sure to go upstream at once, and as it came.
    fn leaves_requests_alone(&self) -> bool {
        let may_wait = self.gate.has_stops() || self.budget.limits_size() || self.gate.check().is_err();
        !may_wait && self.tape.is_none() && !self.tracker.lock().has_changed_anything
    }

    fn warn_once(&self, text: String) {
        if self.said.lock().insert(text.clone()) {
            self.log.warn(None, text);
        }
    }

    fn halt(&self, halt: Halt) {
        self.gate.halt(halt);
        self.stop.cancel();
    }

    fn obey(&self, command: Command, program: Option<&Running>) {
        let outcome = match (self.gate.obey(command), program) {
            (None, _) => Ok(()),
            (Some(Command::Cancel { run: None }), _) => return self.halt(Halt::Interrupted),
            (Some(Command::Input { text } | Command::Message { run: None, text }), Some(program)) => {
                program.input(text)
            }
            (Some(Command::Input { .. }), None) => Err("bough is only listening, and has no program to type to"),
            _ => Err("an attached program runs its own agents, so bough can only decide their calls or end it"),
        };
        outcome.unwrap_or_else(|reason| self.gate.reject(reason.into()));
    }

    fn is_offline(&self) -> bool {
        self.tape.as_ref().is_some_and(|tape| !tape.lock().goes_live)
    }

    fn introduce(&self) {
        if self.tape.is_some() {
            self.log
                .warn(None, "the answers are recorded, but the program really runs each call that it is given".into());
        }
        for upstream in self.upstreams.shown().into_iter().filter(|_| !self.is_offline()) {
            self.log.record(Event::new(Note::default()), Body::text(format!("forwarding {upstream}")));
        }
    }

    /// Says what the session waits for until the first request, and then which rules have met no name.
    async fn keep_operator_posted(&self, waiting: String) {
        let post = |text: String| self.log.recorder.announce(Update::Waiting(text));
        post(waiting.clone());
        let mut requests = self.requests.subscribe();
        if tokio::time::timeout(PATIENCE, requests.changed()).await.is_err() {
            post(format!("{waiting}. No request yet. {WHY_NO_REQUEST}"));
            _ = requests.changed().await;
        }
        post(String::new());
        tokio::time::sleep(PATIENCE).await;
        let mut posted = None;
        loop {
            let idle = self.tracker.lock().roster.idle_rules().into_iter().next().map(|(rule, _)| rule);
            if idle != posted {
                let note =
                    |rule| format!("{rule} waits for its name to appear; each agent shows its tools as it starts");
                post(idle.as_ref().map(note).unwrap_or_default());
                posted = idle;
            }
            _ = requests.changed().await;
            tokio::time::sleep(PATIENCE / 8).await;
        }
    }

    /// Once the program has ended.
    async fn finish(&self, went_well: bool) {
        self.stop.cancel();
        self.exchanges.close();
        self.exchanges.wait().await;
        let mut tracker = self.tracker.lock();
        tracker.finish(went_well);
        if *self.requests.borrow() == 0 {
            self.log.warn(None, format!("no request reached bough. {WHY_NO_REQUEST}."));
        } else {
            let idle = tracker.roster.idle_rules();
            idle.into_iter().for_each(|(rule, fault)| self.log.warn(None, format!("{rule}: {fault}")));
        }
        let Some(tape) = self.tape.as_ref().map(|tape| tape.lock()) else { return };
        match tape.leftovers() {
            Some((seq, text)) if went_well && tape.is_finished() => self.halt(Halt::Differs(seq, text)),
            Some((_, text)) => self.log.warn(None, text),
            None => {}
        }
    }
}

/// Serves until the program ends, and returns its exit code. Dropping the future ends it, and releases no held call.
pub async fn run(
    target: Target,
    (recorder, gate): (Arc<Recorder>, Arc<Gate>),
    mut commands: UnboundedReceiver<Command>,
    outputs: Outputs,
) -> Result<u8, Halt> {
    let Target { program, streams, upstreams, tape, max_cost } = target;
    let listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen on 127.0.0.1")?;
    let (log, prefix) = (Log { recorder, secrets: upstreams.secrets() }, server::random_prefix());
    let url = format!("http://{}/{prefix}", listener.local_addr().context("cannot listen on 127.0.0.1")?);
    let roster = Roster::new(gate.rules().clone(), tape.iter().flat_map(Tape::tools));
    let proxy = Arc::new(Proxy {
        tracker: Mutex::new(Tracker::new(log.clone(), roster, tape.is_some())),
        budget: Budget::of_tree(&Limits { cost: max_cost, ..Limits::default() }),
        tape: tape.map(Mutex::new),
        recent: Mutex::default(),
        joins: Joins::default(),
        exchanges: TaskTracker::new(),
        said: Mutex::default(),
        requests: watch::Sender::new(0),
        stop: CancellationToken::new(),
        log,
        gate,
        prefix,
        upstreams,
    });
    let _stop = proxy.stop.clone().drop_guard();
    tokio::spawn(proxy.stop.clone().run_until_cancelled_owned(server::serve(listener, proxy.clone())));
    proxy.introduce();

    let (variables, pane) = (proxy.upstreams.variables(&url), program::Pane { log: proxy.log.clone(), outputs });
    let (mut running, exports) = match &program {
        Some(program) => {
            let keys = proxy
                .upstreams
                .missing_keys()
                .filter(|_| proxy.is_offline())
                .map(|name| (name.into(), "replay".into()));
            let started = program.start(proxy.upstreams.settings().chain(variables).chain(keys), streams, &pane);
            (Some(started.map_err(|error| Halt::BadInput(format!("{error:#}")))?), None)
        }
        None => (None, Some(program::export(&variables, streams, &pane)?)),
    };
    let waiting = exports.as_ref().map_or("waiting for the program's first request".into(), |file| {
        format!("listening; start your program after `. {}`", file.path().display())
    });
    let (mut posting, mut is_attended) = (std::pin::pin!(proxy.keep_operator_posted(waiting)), true);
    let code = loop {
        tokio::select! {
            biased;
            () = proxy.stop.cancelled() => return proxy.gate.check().and(Err(Halt::Interrupted)),
            command = commands.recv(), if is_attended => match command {
                Some(command) => proxy.obey(command, running.as_ref()),
                None => {
                    is_attended = false;
                    proxy.gate.leave();
                    running.iter_mut().for_each(Running::close_input);
                }
            },
            Some(code) = async { Some(running.as_mut()?.wait().await) } => break code?,
            () = &mut posting => {}
        }
    };
    proxy.finish(code == 0).await;
    proxy.gate.check().map(|()| code)
}
