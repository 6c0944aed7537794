//! One round of an exchange: a request to the model, answered from the recording or live.

use std::sync::Arc;

use super::{
    exchange::{Exchange, Failure},
    extra::Extra,
    heard::Heard,
    history::History,
    tape::{Found, Past},
    tracker::Change,
};
use crate::{
    event::{Body, Event, Json, Name, Override, RequestId, Response, Status, Stop},
    gate::{Callee, Halt, Refusal, Spend},
    price::{self, Rates},
    recording::Stream,
    wire::{self, Emitter, Request},
};

impl Exchange {
    /// Returns the reply and, if it is a recorded one, what became of its calls then.
    pub(super) async fn ask(
        &mut self,
        view: Option<&History>,
        is_first: bool,
    ) -> Result<(Heard, Option<Vec<Past>>), Failure> {
        let (proxy, history) = (self.proxy.clone(), self.seen(view));
        let found = proxy.tape.as_ref().map(|tape| {
            let mut tracker = proxy.tracker.lock();
            tape.lock().take(&self.incoming.request, history, self.run, &mut tracker)
        });
        let Found { change, recorded } = found.transpose()?.unwrap_or_default();
        let changed = self.change(change);
        let model = changed.as_ref().and_then(|it| it.setting("model")).map_or(self.incoming.model.clone(), Name::from);
        let Some((heard, past, response)) = recorded else {
            return Ok((self.ask_live(view, changed, model, is_first).await?, None));
        };
        let request = self.record_request(view, changed.as_ref(), model, true);
        if let (Some(emitter), true) = (&mut self.outlet.emitter, is_first && heard.status.is_none()) {
            *emitter = Emitter::new(self.incoming.request.protocol, heard.head.clone());
            self.outlet.emit(|emitter| emitter.text(""));
        }
        self.record_response(&heard, Response { request, ..response }, true);
        Ok((heard, Some(past)))
    }

    async fn ask_live(
        &mut self,
        view: Option<&History>,
        changed: Option<Request>,
        model: Name,
        is_first: bool,
    ) -> Result<Heard, Failure> {
        let (proxy, run) = (self.proxy.clone(), self.run);
        if proxy.gate.has_stops() {
            let agent = proxy.tracker.lock().run(run).name.clone();
            let callee =
                Callee { agent, model: model.clone(), price: self.rates(&model).and_then(|rates| rates.price()) };
            if let Some(denial) = self.outlet.hold(proxy.gate.request(run, &callee)).await?? {
                return Err(Failure::Refused(Status::Denied, denial));
            }
        }
        let estimate = if proxy.budget.limits_size() { self.estimate(&model)? } else { Spend::default() };
        let reservation = match self.outlet.hold(proxy.gate.admit(run, &proxy.budget, estimate)).await? {
            Ok(reservation) => reservation,
            Err(Refusal::Limit(reason)) => return Err(Failure::Refused(Status::Limit, reason)),
            Err(Refusal::Halt(halt)) => return Err(halt.into()),
        };
        if *model != *self.incoming.model {
            let path = self.outgoing.url.path().replace(&format!("/{}:", self.incoming.model), &format!("/{model}:"));
            self.outgoing.url.set_path(&path);
        }
        let request = self.record_request(view, changed.as_ref(), model.clone(), false);
        let mut stream = Stream::new(run, request);
        let Ok(heard) = self.relay(self.body(changed.as_ref(), view), &mut stream, is_first).await else {
            stream.cancel(&proxy.log.recorder);
            return Err(Failure::Gone);
        };
        // An Azure deployment may have any name, and only the response says which model it is.
        let rates = self.rates(&model).or_else(|| self.rates(&heard.head.model));
        let (usage, window) = (heard.reply.usage, rates.as_ref().and_then(|rates| rates.window()));
        let cost = usage.zip(rates).and_then(|(usage, rates)| rates.cost(&usage));
        if usage.is_some() || heard.reply.stop == Stop::Rejected {
            reservation.settle(Spend::of(usage, cost));
        }
        self.record_response(&heard, Response { request, cost, window, ..Response::default() }, false);
        Ok(heard)
    }

    /// Takes on what a fork changes from here on. Returns the request's frame, if that differs from the program's.
    fn change(&self, change: Option<Change>) -> Option<Request> {
        let mut tracker = self.proxy.tracker.lock();
        let (run, own) = (tracker.run(self.run), &self.incoming.request);
        if let Some(change) = change.filter(|change| run.change.as_ref() != Some(change)) {
            let event =
                Override { turn: run.turn, model: change.model.clone(), instructions: change.instructions.is_some() };
            // A replay has to know the request that the program sent.
            let data = Some(Json::of(&(&own.settings, &own.system)));
            let body = Body { data, ..Body::text(change.instructions.clone().unwrap_or_default()) };
            self.proxy.log.record(Event::new(event).in_run(self.run), body);
            run.change = Some(change);
        }
        let (Change { model, instructions }, mut changed) = (run.change.as_ref()?, own.clone());
        model.iter().for_each(|model| changed.set("model", Some(model)));
        instructions.iter().for_each(|instructions| changed.set_instructions(instructions));
        Some(changed)
    }

    pub(super) fn rates(&self, model: &str) -> Option<Arc<Rates>> {
        match self.outgoing.url.host_str() {
            Some("openrouter.ai") => price::lookup(&format!("openrouter/{model}")),
            _ => price::lookup(model),
        }
    }

    fn estimate(&self, model: &str) -> Result<Spend, Halt> {
        let usage = Spend::usual(self.outgoing.body.len(), None);
        let unknown = || Halt::Limit(format!("there is a cost limit, but no known price for {model}"));
        Ok(Spend::of(Some(usage), Some(self.rates(model).and_then(|rates| rates.cost(&usage)).ok_or_else(unknown)?)))
    }

    fn record_request(
        &self,
        view: Option<&History>,
        changed: Option<&Request>,
        model: Name,
        replayed: bool,
    ) -> RequestId {
        let history = self.seen(view);
        let frame = changed.unwrap_or(&self.incoming.request);
        self.proxy.tracker.lock().record_request(self.run, frame, &history.messages, model, replayed)
    }

    fn record_response(&self, heard: &Heard, response: Response, replayed: bool) {
        let (mut tracker, log, reply) = (self.proxy.tracker.lock(), &self.proxy.log, &heard.reply);
        let items = reply.items.iter().map(|item| log.recorder.item(&tracker.reader.reply(item))).collect();
        let error = reply.error.clone().map(|error| log.secrets.mask(error));
        let response = Response { stop: reply.stop, usage: reply.usage, error, items, ..response };
        let wire::Said { text, reasoning, .. } = wire::said(self.incoming.request.protocol, &reply.items);
        let data = Some(Json::of(&Extra::of(heard)));
        log.record(
            Event::new(response).in_run(self.run).replayed(replayed),
            Body { text, reasoning, data, arguments: None },
        );
        if reply.error.is_none() {
            tracker.next_turn(self.run);
        }
    }
}
