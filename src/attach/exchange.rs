//! One request of the program's, from its arrival to its answer.
//!
//! If every call of a reply is withheld, the model is asked again with their results, so an exchange has rounds.

use std::sync::Arc;

use axum::body::Bytes;
use futures_util::future::join_all;

use super::{
    Proxy, chain,
    client::Client,
    heard::Heard,
    history::History,
    incoming::Incoming,
    outgoing::Outgoing,
    outlet::{Gone, Outlet},
    place::Origin,
    splice::{self, Reply},
    tracker::Tracker,
    turns::Issued,
};
use crate::{
    event::{Hash, Json, RunId, Status, Stop},
    gate::Halt,
    wire::{self, Emitter, Ending, Head, Request, Route},
};

/// A model that is made to call a tool would otherwise ask for a denied one for ever.
const MOST_ROUNDS: usize = 8;

pub struct Exchange {
    pub proxy: Arc<Proxy>,
    pub incoming: Incoming,
    pub outgoing: Outgoing,
    pub outlet: Outlet,
    pub run: RunId,
    /// Gemini was asked for a stream without events, which is one JSON array.
    is_array: bool,
    /// The text that the program has had.
    shown: String,
}

/// Why the program gets no answer.
pub enum Failure {
    Gone,
    Halt(Halt),
    /// bough will not let the run go on.
    Refused(Status, String),
    /// The model's reply failed.
    Upstream(Box<Heard>),
}

impl From<Gone> for Failure {
    fn from(Gone: Gone) -> Self {
        Self::Gone
    }
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

pub async fn run(
    proxy: Arc<Proxy>,
    (route, request): (Route, Request),
    outgoing: Outgoing,
    (client, key): (Client, Hash),
) {
    let is_array = route.streams && !outgoing.url.query_pairs().any(|(name, value)| name == "alt" && value == "sse");
    let emitter =
        (request.streams() || (route.streams && !is_array)).then(|| Emitter::new(route.protocol, Head::default()));
    let outlet = Outlet::new(client, emitter, proxy.joins.clone(), key, proxy.stop.clone());
    let incoming = {
        let Tracker { chains, reader, roster, .. } = &mut *proxy.tracker.lock();
        Incoming::new(request, &route, &outgoing.headers, chains, reader, roster)
    };
    let mut exchange = Exchange { proxy, incoming, outgoing, outlet, run: 0, is_array, shown: String::new() };
    let outcome = match exchange.arrive().await {
        Ok(()) => exchange.converse().await,
        failure => failure,
    };
    outcome.unwrap_or_else(|failure| exchange.fail(failure));
}

impl Exchange {
    /// Records the results that the request brings, and finds its run.
    async fn arrive(&mut self) -> Result<(), Failure> {
        let proxy = self.proxy.clone();
        let (origin, returned) = {
            let mut tracker = proxy.tracker.lock();
            let origin = tracker.origin(&self.incoming);
            let returned =
                if let Origin::Next(turn) = origin { tracker.returned(turn, &self.incoming) } else { Vec::new() };
            tracker.close_calls(&returned);
            (origin, returned)
        };
        let decisions = returned.iter().map(|it| async {
            match &it.overruled {
                Some(text) => Ok((Status::Answered, text.clone())),
                None => proxy.gate.result(&it.proposal, it.status, it.text.clone()).await,
            }
        });
        let decided = self.outlet.hold(join_all(decisions)).await;
        let mut tracker = proxy.tracker.lock();
        for (n, returned) in returned.iter().enumerate() {
            let decision = decided.as_ref().ok().and_then(|decided| decided[n].clone().ok());
            let (status, text) = decision.unwrap_or_else(|| (returned.status, returned.text.clone()));
            tracker.record_result(returned.proposal.call, status, text, status == Status::Answered);
        }
        self.run = tracker.place(&self.incoming, origin);
        decided?;
        Ok(proxy.gate.check()?)
    }

    async fn converse(&mut self) -> Result<(), Failure> {
        let protocol = self.incoming.request.protocol;
        let (mut hidden, messages) = self.resume();
        let mut view = messages.map(|messages| self.view(messages));
        for round in 0..MOST_ROUNDS {
            let (mut heard, past) = self.ask(view.as_ref(), round == 0).await?;
            if past.is_some() {
                self.fit_recorded(&mut heard);
            }
            let said = wire::said(protocol, &heard.reply.items);
            self.check(&mut heard, !said.calls.is_empty()).await?;
            let (issued, fates) = self.decide(&said.calls, past.as_deref(), heard.is_early).await?;
            let reply =
                Reply { hidden, items: heard.reply.items.clone(), calls: said.calls.into_iter().zip(fates).collect() };
            let results: Vec<_> = reply.calls.iter().filter_map(|(call, fate)| fate.result(call)).collect();
            if results.is_empty() || results.len() < reply.calls.len() {
                self.deliver(heard, (&said.text, past.is_some()), reply, issued);
                return Ok(());
            }
            self.show_text(&said.text, heard.shown_text);
            let results = wire::results(protocol, &results);
            let turn = [&reply.items[..], &results].concat();
            let messages = match chain::is_kept_by_server(&self.incoming.request.settings) {
                true => results,
                false => [self.seen(view.as_ref()).all(), turn.clone()].concat(),
            };
            (hidden, view) = ([reply.hidden, turn].concat(), Some(self.view(messages.clone())));
            let mut tracker = self.proxy.tracker.lock();
            tracker.has_changed_anything = true;
            tracker.run(self.run).withheld = Some((hidden.clone(), messages));
        }
        Err(Failure::Refused(
            Status::Failed,
            format!("the model asked for withheld calls {MOST_ROUNDS} times in a row"),
        ))
    }

    /// The turns that an earlier try at this request withheld, and the model's messages if they are not the program's.
    fn resume(&self) -> (Vec<Json>, Option<Vec<Json>>) {
        let (patches, withheld) = {
            let mut tracker = self.proxy.tracker.lock();
            let run = tracker.run(self.run);
            (run.patches.clone(), run.withheld.clone())
        };
        match withheld {
            Some((hidden, messages)) => (hidden, Some(messages)),
            None => (Vec::new(), splice::apply(self.incoming.request.protocol, &self.incoming.history, &patches)),
        }
    }

    /// Keeps a recorded body only if the program can be given it as it is.
    fn fit_recorded(&mut self, heard: &mut Heard) {
        let fits = match heard.status {
            Some(status) => self.outlet.set_status(status),
            None => self.outlet.emitter.is_none() && !self.is_array,
        };
        heard.rest.take_if(|_| !fits);
    }

    /// The conversation as the model is to see it, where that is not how the program sent it.
    fn view(&self, messages: Vec<Json>) -> History {
        self.proxy.tracker.lock().reader.history(self.incoming.request.protocol, &messages)
    }

    pub(super) fn seen<'a>(&'a self, view: Option<&'a History>) -> &'a History {
        view.unwrap_or(&self.incoming.history)
    }

    /// The bytes for upstream, which are the program's own unless something had to change.
    pub(super) fn body(&self, changed: Option<&Request>, view: Option<&History>) -> Bytes {
        if changed.is_none() && view.is_none() && self.incoming.is_intact {
            return self.outgoing.body.clone();
        }
        let (frame, messages) = (changed.unwrap_or(&self.incoming.request), self.seen(view).all());
        let messages =
            if changed.is_some() { wire::carry(frame.protocol, frame.protocol, &messages) } else { messages };
        Request { messages, ..frame.clone() }.body().into()
    }

    /// Fails unless the reply is one whose calls can be decided.
    async fn check(&mut self, heard: &mut Heard, has_calls: bool) -> Result<(), Failure> {
        let has_lost_call = heard.is_withholding && !has_calls && heard.reply.error.is_none();
        let unread = heard.unread.clone().or(has_lost_call.then(|| "the start of a call, and no whole call".into()));
        if let Some(what) = unread.as_ref().filter(|_| !heard.was_cut && !heard.is_early) {
            let (proxy, about) = (self.proxy.clone(), format!("bough cannot read this response, which holds {what}."));
            let about = proxy.log.secrets.mask(about);
            let is_guarded = proxy.has_rules() || proxy.tape.is_some();
            if is_guarded && !self.outlet.hold(proxy.gate.unreadable(Some(self.run), &about)).await?? {
                return Err(Failure::Refused(Status::Denied, format!("{about} It was not passed on.")));
            }
            heard.is_withholding &= has_calls;
        }
        let has_failed = heard.reply.error.is_some() && (heard.was_cut || !has_calls || heard.is_early);
        if has_failed { Err(Failure::Upstream(Box::new(std::mem::take(heard)))) } else { Ok(()) }
    }

    /// Sends a stream what it has not had of a reply's text.
    fn show_text(&mut self, text: &str, shown: usize) {
        if self.outlet.emitter.is_some() {
            self.outlet.emit(|emitter| emitter.text(text.get(shown..).unwrap_or_default()));
            self.shown += text;
        }
    }

    fn deliver(&mut self, heard: Heard, (text, is_replayed): (&str, bool), reply: Reply, issued: Vec<Issued>) {
        let (protocol, mut head) = (self.incoming.request.protocol, heard.head);
        let ending = Ending { stop: heard.reply.stop, reason: head.reason.clone(), usage: heard.reply.usage };
        let is_untouched = heard.rest.is_some() && !reply.differs();
        let revised = || wire::revise(protocol, &reply.items, reply.calls.iter().map(|(_, fate)| fate.revision()));
        let mut output = if reply.differs() { revised() } else { reply.items.clone() };
        let last = match (heard.rest.filter(|_| is_untouched), &mut self.outlet.emitter) {
            (Some(rest), _) => rest,
            (None, Some(emitter)) => {
                let rest = text.get(heard.shown_text..).unwrap_or_default();
                let frames =
                    if is_replayed { emitter.items(&output) } else { emitter.text(rest) + &emitter.calls(&output) };
                let frames = frames + &emitter.close(&ending);
                (output, head) = (emitter.blocks().to_vec(), emitter.head().clone());
                frames.into()
            }
            (None, None) if self.is_array => {
                format!("[{}]", wire::response_body(protocol, &head, &output, &ending)).into()
            }
            (None, None) => wire::response_body(protocol, &head, &output, &ending).into(),
        };
        let status = match heard.reply.stop {
            Stop::End => Status::Done,
            Stop::Length => Status::CutOff,
            _ => Status::Failed,
        };
        let (mut tracker, text) = (self.proxy.tracker.lock(), std::mem::take(&mut self.shown) + text);
        tracker.keep(&self.incoming, &head.id, &output, is_untouched && !is_replayed && self.incoming.is_intact);
        tracker.answer(self.run, (self.incoming.history.keys[0], &text), reply, issued, status, heard.is_early);
        // What cannot be recorded must not run.
        match self.proxy.gate.check() {
            Ok(()) => self.outlet.finish(last),
            Err(halt) => self.proxy.halt(halt),
        }
    }

    fn fail(&mut self, failure: Failure) {
        let (status, why, may_retry) = match failure {
            Failure::Halt(halt) => return self.proxy.halt(halt),
            Failure::Gone => (Status::Cancelled, "the program stopped waiting".into(), true),
            Failure::Refused(status, why) => {
                self.outlet.fail(403, &why);
                (status, why, false)
            }
            Failure::Upstream(heard) => {
                self.proxy.joins.note_failure(self.outlet.key);
                let Heard { reply, status, rest, is_withholding, is_broken, .. } = *heard;
                let why = self.proxy.log.secrets.mask(reply.error.unwrap_or_default());
                match rest.filter(|_| !is_withholding) {
                    Some(rest) if is_broken => {
                        self.outlet.send(rest);
                        self.outlet.break_off();
                    }
                    Some(rest) => self.outlet.finish(rest),
                    None => self.outlet.fail(status.unwrap_or(502), &why),
                }
                (Status::Failed, why, !matches!(status, Some(400..=407 | 410..=428)))
            }
        };
        self.proxy.tracker.lock().fail(self.run, self.incoming.key(), (status, why), may_retry);
    }
}
