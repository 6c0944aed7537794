//! The program's end of one exchange, which has to outlast a hold.

use std::{
    io,
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::Response,
};
use futures_util::{future::poll_immediate, stream};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    client::Client,
    joins::{Joins, Seat},
};
use crate::{
    event::Hash,
    wire::{self, Emitter},
};

const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// The first keep-alive fixes the status at 200. For a plain request that has not gone upstream, that waits a while.
const BEFORE_COMMITTING: Duration = Duration::from_secs(20);
/// The SDKs send a request again within this time of giving up on it.
const GRACE: Duration = Duration::from_secs(5);

/// An error of bough's own, in a form that every SDK shows.
pub fn refusal(status: u16, message: &str) -> Response {
    let response = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    response.body(wire::error_body(status, &format!("bough: {message}")).into()).expect("the status is valid")
}

/// The client has gone, or the session is over.
pub struct Gone;

pub struct Outlet {
    client: Client,
    /// Absent until there is a response from upstream.
    head: Option<(StatusCode, HeaderMap)>,
    /// For a client that joins.
    sent: Vec<Bytes>,
    /// Present if the client reads a stream of events.
    pub emitter: Option<Emitter>,
    /// From the first hold on.
    seat: Option<Seat>,
    /// When to send a keep-alive or, without a client, to give up.
    due: Instant,
    joins: Joins,
    /// Of the request.
    pub key: Hash,
    stop: CancellationToken,
}

impl Outlet {
    pub fn new(client: Client, emitter: Option<Emitter>, joins: Joins, key: Hash, stop: CancellationToken) -> Self {
        Self { client, head: None, sent: Vec::new(), emitter, seat: None, due: Instant::now(), joins, key, stop }
    }

    /// Whether the status has gone out.
    pub fn is_committed(&self) -> bool {
        matches!(self.client, Client::Reading(_)) || !self.sent.is_empty()
    }

    pub fn set_head(&mut self, status: StatusCode, headers: HeaderMap) {
        if !self.is_committed() {
            self.head = Some((status, headers));
        }
    }

    /// Prepares to send JSON with this status. Returns whether there is still time for that.
    pub fn set_status(&mut self, status: u16) -> bool {
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        self.set_head(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), headers);
        !self.is_committed()
    }

    /// Waits for the gate. If that takes any time, the exchange counts as held from then on.
    pub async fn hold<T>(&mut self, decision: impl Future<Output = T>) -> Result<T, Gone> {
        let mut decision = pin!(decision);
        if let Some(decided) = poll_immediate(&mut decision).await {
            return Ok(decided);
        }
        if self.seat.is_none() {
            let can_commit = self.head.is_some() || self.emitter.is_some();
            self.due = Instant::now() + if can_commit { KEEP_ALIVE } else { BEFORE_COMMITTING };
            self.seat = Some(self.joins.seat(self.key));
        }
        self.attend(decision).await
    }

    /// Waits for anything else. Returns only while there is a client to answer.
    pub async fn wait<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Gone> {
        self.attend(pin!(work)).await
    }

    async fn attend<T>(&mut self, mut work: Pin<&mut impl Future<Output = T>>) -> Result<T, Gone> {
        let mut done = None;
        loop {
            if let Some(done) = done.take_if(|_| !matches!(self.client, Client::Gone)) {
                return Ok(done);
            }
            let is_held = self.seat.is_some();
            tokio::select! {
                biased;
                () = self.stop.cancelled() => return Err(Gone),
                Some(client) = async { self.seat.as_mut()?.arrivals.recv().await } => self.admit(client),
                () = self.client.left() => if is_held { self.vacate() } else { return Err(Gone) },
                value = &mut work, if done.is_none() => done = Some(value),
                () = async { sleep_until(self.due).await }, if is_held => self.keep_alive()?,
            }
        }
    }

    fn admit(&mut self, client: Client) {
        self.client.break_off();
        (self.client, self.due) = (client, Instant::now() + KEEP_ALIVE);
        std::mem::take(&mut self.sent).into_iter().for_each(|bytes| self.send(bytes));
    }

    fn vacate(&mut self) {
        (self.client, self.due) = (Client::Gone, Instant::now() + GRACE);
        self.seat.iter().for_each(Seat::vacate);
    }

    fn keep_alive(&mut self) -> Result<(), Gone> {
        if matches!(self.client, Client::Gone) {
            return Err(Gone);
        }
        let nothing = self.emitter.as_mut().map_or(" ".into(), Emitter::keep_alive);
        // Anything added to a compressed body would spoil it.
        if self.head.as_ref().is_none_or(|(_, headers)| !headers.contains_key(header::CONTENT_ENCODING)) {
            self.write(nothing.into());
        }
        self.due = Instant::now() + KEEP_ALIVE;
        Ok(())
    }

    pub fn send(&mut self, bytes: impl Into<Bytes>) {
        let bytes: Bytes = bytes.into();
        if !bytes.is_empty() {
            self.sent.push(bytes.clone());
            self.write(bytes);
        }
    }

    /// Sends the frames that `write` makes, if the client reads a stream.
    pub fn emit(&mut self, write: impl FnOnce(&mut Emitter) -> String) {
        let frames = self.emitter.as_mut().map(write);
        self.send(frames.unwrap_or_default());
    }

    fn write(&mut self, bytes: Bytes) {
        if matches!(self.client, Client::Waiting(_)) {
            let (sender, chunks) = mpsc::unbounded_channel();
            self.respond(body(chunks));
            self.client = Client::Reading(sender);
        }
        if let Client::Reading(sender) = &self.client {
            _ = sender.send(Some(bytes));
            self.due = Instant::now() + KEEP_ALIVE;
        }
    }

    fn respond(&mut self, body: Body) {
        let kind =
            HeaderValue::from_static(if self.emitter.is_some() { "text/event-stream" } else { "application/json" });
        let own = || (StatusCode::OK, HeaderMap::from_iter([(header::CONTENT_TYPE, kind)]));
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = self.head.get_or_insert_with(own).clone();
        if let Client::Waiting(sender) = std::mem::replace(&mut self.client, Client::Gone) {
            _ = sender.send(response);
        }
    }

    /// Sends the last bytes.
    pub fn finish(&mut self, bytes: impl Into<Bytes>) {
        match self.client {
            Client::Waiting(_) => self.respond(bytes.into().into()),
            _ => self.send(bytes),
        }
        self.client = Client::Gone;
    }

    /// Makes the program's SDK raise an error, with the message if there is still a way to give one.
    pub fn fail(&mut self, status: u16, message: &str) {
        match (std::mem::replace(&mut self.client, Client::Gone), &mut self.emitter) {
            (Client::Waiting(sender), _) => _ = sender.send(refusal(status, message)),
            (Client::Reading(sender), Some(emitter)) => {
                _ = sender.send(Some(emitter.error(&format!("bough: {message}")).into()))
            }
            (mut client, _) => client.break_off(),
        }
    }

    /// Drops the connection, as the upstream did.
    pub fn break_off(&mut self) {
        self.write(Bytes::new());
        self.client.break_off();
    }
}

/// A response that was not finished must not look as if it had been.
impl Drop for Outlet {
    fn drop(&mut self) {
        self.client.break_off();
    }
}

fn body(mut chunks: mpsc::UnboundedReceiver<Option<Bytes>>) -> Body {
    let mut is_broken = false;
    Body::from_stream(stream::poll_fn(move |context| match chunks.poll_recv(context) {
        _ if is_broken => Poll::Ready(Some(Err(io::Error::other("broken off")))),
        Poll::Ready(Some(None)) => {
            // The server writes out what it has only when the body keeps it waiting.
            is_broken = true;
            context.waker().wake_by_ref();
            Poll::Pending
        }
        chunk => chunk.map(|chunk| chunk.flatten().map(Ok)),
    }))
}
