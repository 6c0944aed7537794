//! Where importers put events. It gives out ids, stamps prices, and sorts recent events by time.
//!
//! Time never runs backward within a run, and a run never starts before its call, so sorting keeps causes first.

use super::read::Text;
use crate::{
    event::{
        BodyRef, Call, CallId, End, Entry, Event, Exec, Header, Kind, Link, Message, Micros, Name, Note, Outcome,
        Relink, Rename, Request, RequestId, Response, RunId, Start, Status,
    },
    price,
};

/// How many events wait, while a file is loading, for others that belong before them.
const HELD: usize = 2048;

pub struct Log {
    header: Option<Header>,
    beginning: Micros,
    /// Until an entry is released, its `seq` is the order of its slot.
    held: Vec<Entry>,
    slots: u64,
    released: u64,
    runs: Vec<Run>,
    calls: Vec<Slot>,
    requests: RequestId,
}

struct Run {
    start: Slot,
    clock: Micros,
    turns: u32,
    ended: Option<Status>,
}

/// A place among a run's events, which can be taken before it is known what goes there.
#[derive(Clone, Copy)]
pub struct Slot {
    run: RunId,
    t: Micros,
    order: u64,
}

/// A request and its response.
pub struct Exchange {
    pub asked: Slot,
    pub answered: Slot,
    pub model: Option<Name>,
    pub body: BodyRef,
}

impl Log {
    pub fn new(header: Header) -> Self {
        let (held, runs, calls) = Default::default();
        Self { header: Some(header), beginning: 0, held, slots: 0, released: 0, runs, calls, requests: 0 }
    }

    /// Gives the header a time, so that it need not wait for the first event.
    pub fn begin(&mut self, t: Micros) {
        self.beginning = t;
    }

    pub fn release(&mut self, all: bool, entries: &mut Vec<Entry>) {
        self.held.sort_by_key(|entry| (entry.event.t, entry.event.seq));
        let first = self.held.first().map(|entry| entry.event.t);
        let header = self.header.take_if(|_| all || first.is_some() || self.beginning > 0);
        let header = header.map(|header| Event::new(header).at(first.unwrap_or(self.beginning)));
        let due = self.held.drain(..self.held.len().saturating_sub(if all { 0 } else { HELD }));
        for mut entry in header.map(|event| Entry { event, body: BodyRef::NONE }).into_iter().chain(due) {
            entry.event.seq = self.released;
            self.released += 1;
            entries.push(entry);
        }
    }

    fn run(&mut self, run: RunId) -> &mut Run {
        &mut self.runs[run as usize - 1]
    }

    /// The next place in a run, at `t` or at its last event if that is later.
    pub fn slot(&mut self, run: RunId, t: Micros) -> Slot {
        let clock = &mut self.run(run).clock;
        *clock = t.max(*clock);
        let t = *clock;
        self.slot_at(run, t)
    }

    fn slot_at(&mut self, run: RunId, t: Micros) -> Slot {
        self.slots += 1;
        Slot { run, t, order: self.slots }
    }

    pub fn put(&mut self, slot: Slot, call: Option<CallId>, kind: impl Into<Kind>, body: BodyRef) {
        let event = Event { seq: slot.order, ..Event::new(kind).in_run(slot.run).of_call(call).at(slot.t) };
        self.held.push(Entry { event, body });
    }

    fn push(&mut self, run: RunId, t: Micros, call: Option<CallId>, kind: impl Into<Kind>, body: BodyRef) {
        let slot = self.slot(run, t);
        self.put(slot, call, kind, body);
    }

    fn held_at(&mut self, slot: Slot) -> Option<&mut Entry> {
        self.held.iter_mut().rfind(|entry| entry.event.seq == slot.order)
    }

    /// The link to a call's own run.
    pub fn link_to(&self, call: CallId) -> Link {
        Link { parent: self.calls[call as usize - 1].run, call: Some(call), ..Link::default() }
    }

    /// The earliest that a run with this link can exist.
    fn cause(&mut self, link: Option<Link>) -> Micros {
        match link {
            Some(Link { call: Some(call), .. }) => self.calls[call as usize - 1].t,
            Some(Link { parent, .. }) => self.run(parent).start.t,
            None => 0,
        }
    }

    pub fn start(&mut self, t: Micros, start: Start, task: Text) -> RunId {
        let (run, t) = (self.runs.len() as RunId + 1, t.max(self.cause(start.link)));
        let slot = self.slot_at(run, t);
        self.runs.push(Run { start: slot, clock: t, turns: 0, ended: start.missing.then_some(Status::Missing) });
        self.put(slot, None, Start { hash: task.hash, ..start }, task.body);
        run
    }

    pub fn relink(&mut self, run: RunId, link: Link) {
        let t = self.cause(Some(link)).max(self.run(run).start.t);
        let slot = self.slot_at(run, t);
        self.put(slot, None, Relink { link: Some(link) }, BodyRef::NONE);
    }

    /// Corrects what a run was started with. Its task can change only while its start is held.
    pub fn restart(&mut self, run: RunId, agent: Name, display: Option<Name>, task: Option<Text>) {
        let slot = self.run(run).start;
        if let Some(Entry { event: Event { kind: Kind::Start(start), .. }, body }) = self.held_at(slot) {
            (start.agent, start.display, start.guess) = (agent, display, false);
            (start.hash, *body) = task.map_or((start.hash, *body), |task| (task.hash, task.body));
        } else {
            self.push(run, 0, None, Rename { agent, guess: false }, BodyRef::NONE);
        }
    }

    pub fn message(&mut self, run: RunId, t: Micros, body: BodyRef) {
        let state = self.run(run);
        let message = Message { turn: state.turns, follow_up: state.ended.take().is_some() };
        self.push(run, t, None, message, body);
    }

    pub fn note(&mut self, run: RunId, t: Micros, body: BodyRef) {
        self.push(run, t, None, Note::default(), body);
    }

    /// A note that counts as an error.
    pub fn error(&mut self, run: RunId, t: Micros, body: BodyRef) {
        self.push(run, t, None, Note { error: true, warning: false }, body);
    }

    /// Ends a run, unless it has ended. Success is mostly inferred from its last words, so any other end overrules it.
    pub fn end(&mut self, run: RunId, t: Micros, status: Status, body: BodyRef) {
        let slot = self.slot(run, t);
        self.end_in(slot, status, body);
    }

    pub fn end_in(&mut self, slot: Slot, status: Status, body: BodyRef) {
        let ended = &mut self.run(slot.run).ended;
        if ended.is_none_or(|ended| ended == Status::Done && status != ended) {
            *ended = Some(status);
            self.put(slot, None, End { status }, body);
        }
    }

    /// Tokens that belong to no model call.
    pub fn spend(&mut self, run: RunId, t: Micros, model: Option<&str>, response: Response) {
        let (request, slot) = (self.request_id(), self.slot(run, t));
        self.response(slot, model, Response { request, ..response }, BodyRef::NONE);
    }

    fn request_id(&mut self) -> RequestId {
        self.requests += 1;
        self.requests
    }

    pub fn request(&mut self, slot: Slot, model: Option<Name>, body: BodyRef) -> RequestId {
        let (request, run) = (self.request_id(), self.run(slot.run));
        let (model, turn) = (model.unwrap_or_else(|| "unknown".into()), run.turns);
        (run.turns, run.ended) = (turn + 1, None);
        self.put(slot, None, Request { request, model, turn, ..Request::default() }, body);
        request
    }

    pub fn response(&mut self, slot: Slot, model: Option<&str>, mut response: Response, body: BodyRef) {
        if let Some((usage, rates)) = response.usage.zip(model.and_then(price::lookup)) {
            response.cost = response.cost.or_else(|| rates.cost(&usage));
            // A prompt beyond the listed size proves that the model ran with a larger one.
            response.window = response.window.or(rates.window().filter(|&window| usage.input <= window));
        }
        self.put(slot, None, response, body);
    }

    /// Opens an exchange. Transcripts do not record the request, so it is put right after the run's last event.
    pub fn exchange(&mut self, run: RunId, t: Micros, model: Option<Name>) -> Exchange {
        Exchange { asked: self.slot(run, 0), answered: self.slot(run, t), model, body: BodyRef::NONE }
    }

    pub fn close(&mut self, exchange: &Exchange, response: Response) -> RequestId {
        let request = self.request(exchange.asked, exchange.model.clone(), BodyRef::NONE);
        self.response(exchange.answered, exchange.model.as_deref(), Response { request, ..response }, exchange.body);
        request
    }

    pub fn call(&mut self, run: RunId, t: Micros, call: Call, arguments: Text) -> CallId {
        let slot = self.slot(run, t);
        self.calls.push(slot);
        let id = self.calls.len() as CallId;
        self.put(slot, Some(id), Call { hash: arguments.hash, ..call }, arguments.body);
        self.push(run, t, Some(id), Exec::default(), BodyRef::NONE);
        id
    }

    pub fn outcome(&mut self, call: CallId, t: Micros, status: Status, background: bool, result: Text) {
        let outcome = Outcome { status, hash: result.hash, background };
        self.push(self.link_to(call).parent, t, Some(call), outcome, result.body);
    }
}

pub fn failed_if(has_failed: bool) -> Status {
    if has_failed { Status::Failed } else { Status::Done }
}
