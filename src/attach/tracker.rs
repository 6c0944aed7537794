//! Follows a program's runs from their requests and answers, and records what they do.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{
    Log,
    chain::Chains,
    history::{Mark, Message, Reader},
    incoming::Incoming,
    links::{Links, Tick},
    names::{self, Agent},
    roster::Roster,
    splice::{Fate, Patch, Reply},
    turns::{Issued, Turn, TurnId, Turns},
};
use crate::{
    event::{
        self, Body, CallId, End, Event, Exec, Hash, Json, Link, Name, Outcome, Protocol, Relink, Rename, RequestId,
        RunId, Status,
    },
    gate::Proposal,
    recording::Prefix,
    wire::{self, Request},
};

pub struct Tracker {
    pub log: Log,
    pub reader: Reader,
    pub chains: Chains,
    pub roster: Roster,
    /// Some request may need a patch.
    pub has_changed_anything: bool,
    pub(super) links: Links,
    pub(super) turns: Turns,
    pub(super) runs: IndexMap<RunId, Run>,
    /// The runs whose request got no answer, by that request, since the program may send it again.
    pub(super) unanswered: FxHashMap<Hash, Vec<RunId>>,
    /// The turn of each call that the program got, and the call's place in it.
    pub(super) calls: FxHashMap<CallId, (TurnId, usize)>,
    /// The newest run with each id from a header.
    pub(super) identities: FxHashMap<String, RunId>,
}

#[derive(Default)]
pub struct Run {
    pub name: Name,
    /// The traffic gave the name.
    pub is_named: bool,
    pub is_guess: bool,
    pub link: Option<Link>,
    /// From a header.
    pub identity: Option<String>,
    pub agent: Agent,
    pub task: Hash,
    pub patches: Arc<Vec<Patch>>,
    /// For another try at its request: the turns withheld so far, and the messages that the model is to get.
    pub withheld: Option<(Vec<Json>, Vec<Json>)>,
    pub state: State,
    /// Its counterpart in the recording that is being replayed, and what a fork has changed in it.
    pub past: Option<RunId>,
    pub change: Option<Change>,
    /// The operator has been told that it went live, or that it matched only loosely.
    pub is_live: bool,
    pub is_loose: bool,
    pub turn: u32,
    attempt: u32,
    asked_at: Tick,
    prefix: Prefix,
    /// The messages that `prefix` covers.
    sent: Vec<Hash>,
}

#[derive(Default)]
pub enum State {
    #[default]
    Asking,
    /// Its request failed, and the program may try again.
    Unanswered(Status, String),
    Calling(TurnId),
    Ended(TurnId),
    Over,
}

/// What a fork changes for the rest of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub model: Option<Name>,
    pub instructions: Option<String>,
}

/// A result that the program has sent.
pub struct Returned {
    pub proposal: Proposal,
    pub status: Status,
    pub text: String,
    pub overruled: Option<String>,
}

impl Tracker {
    pub fn new(log: Log, roster: Roster, replays: bool) -> Self {
        let reader = Reader::new(log.secrets.clone(), replays);
        let (chains, links, turns, runs, unanswered, calls, identities) = Default::default();
        Self {
            log,
            reader,
            roster,
            chains,
            links,
            turns,
            runs,
            unanswered,
            calls,
            identities,
            has_changed_anything: false,
        }
    }

    pub fn run(&mut self, id: RunId) -> &mut Run {
        &mut self.runs[&id]
    }

    /// The counterparts of a run, and of the call that started it, in the recording that is being replayed.
    pub fn counterpart(&self, id: RunId) -> (Option<RunId>, Option<CallId>) {
        let call = self.runs[&id].link.and_then(|link| self.calls.get(&link.call?));
        (self.runs[&id].past, call.and_then(|&(turn, at)| self.turns.all[turn].calls[at].past))
    }

    /// Keeps what the program was given, if its next request may only refer to it.
    pub fn keep(&mut self, incoming: &Incoming, id: &str, output: &[Json], is_upstream: bool) {
        if incoming.request.protocol == Protocol::Responses {
            self.has_changed_anything |= !is_upstream;
            let output = output.iter().map(|item| self.reader.read(Protocol::Responses, item)).collect();
            self.chains.keep(id, (&incoming.request, &incoming.history), output, is_upstream);
        }
    }

    /// The results that a request brings for the calls of `turn`.
    pub fn returned(&self, turn: TurnId, incoming: &Incoming) -> Vec<Returned> {
        let (Turn { reply, calls, .. }, protocol) = (&self.turns.all[turn], incoming.request.protocol);
        let Some(span) = incoming.history.spans.last().filter(|_| !calls.is_empty()) else { return Vec::new() };
        let mut results = wire::split_results(protocol, &incoming.history.natives(span.answers.clone())).0;
        let prose = (results.is_empty() && span.mark.ids.is_empty()).then(|| incoming.history.task(protocol));
        let paired = calls.iter().zip(&reply.calls).zip(reply.pair(&mut results));
        let returned = paired.filter(|((issued, _), _)| !issued.has_result).filter_map(|((issued, (_, fate)), own)| {
            let (text, is_error) =
                own.map(|it| (it.result.text, it.result.is_error)).or(prose.clone().zip(Some(false)))?;
            let status = if is_error { Status::Failed } else { Status::Done };
            let (proposal, overruled) = (issued.proposal.clone(), issued.overruled.clone());
            Some(Returned { proposal, status, text: fate.notice() + &text, overruled })
        });
        returned.collect()
    }

    /// Corrects the links that these results bear on, and ends the children that never gave a plain answer.
    pub fn close_calls(&mut self, returned: &[Returned]) {
        let results: Vec<_> = returned.iter().map(|it| (it.proposal.call, &*it.text)).collect();
        let changes = self.links.close(&results);
        self.relink(changes);
        for (call, _) in results {
            let children = self.log.recorder.tree().call(call).map(|call| call.runs.clone()).unwrap_or_default();
            for child in children {
                self.wind_up(child, false);
            }
        }
    }

    /// Records a call's result. With `overruled`, the model gets that text and not the program's.
    pub fn record_result(&mut self, call: CallId, status: Status, text: String, overruled: bool) {
        let (turn, at) = self.calls[&call];
        let Turn { run, reply, calls, .. } = &mut self.turns.all[turn];
        calls[at].has_result = true;
        self.has_changed_anything |= overruled;
        if let (Fate::Shown(edit), true) = (&reply.calls[at].1, overruled) {
            reply.calls[at].1 = Fate::Overruled(edit.clone(), text.clone());
        }
        self.log.result(*run, call, status, text);
    }

    /// Records a request as the model gets it.
    pub fn record_request(
        &mut self,
        id: RunId,
        request: &Request,
        messages: &[Arc<Message>],
        model: Name,
        replayed: bool,
    ) -> RequestId {
        let masked = |json| self.reader.masked(json);
        let stored = Request {
            protocol: request.protocol,
            settings: masked(&request.settings),
            system: request.system.as_ref().map(masked),
            tools: request.tools.as_ref().map(masked),
            messages: messages.iter().map(|message| message.stored.clone()).collect(),
        };
        let sent: Vec<_> = messages.iter().map(|message| message.stored.hash()).collect();
        let (run, request) = (&mut self.runs[&id], self.log.recorder.next_request());
        if !sent.starts_with(&run.sent) {
            run.prefix = Prefix::default();
        }
        let input = Some(self.log.recorder.input(request, &stored, &mut run.prefix));
        let event = event::Request { request, model, turn: run.turn, attempt: run.attempt, input };
        (run.sent, run.asked_at, run.state) = (sent, self.links.tick(), State::Asking);
        self.log.record(Event::new(event).in_run(id).replayed(replayed), Body::default());
        request
    }

    /// The model has had its turn.
    pub fn next_turn(&mut self, id: RunId) {
        let run = self.run(id);
        (run.turn, run.attempt) = (run.turn + 1, 0);
    }

    /// The program got no answer to the request with this key. Unless it `may_retry`, the run is over.
    pub fn fail(&mut self, id: RunId, key: Hash, (status, why): (Status, String), may_retry: bool) {
        let run = self.run(id);
        (run.attempt, run.state) = (run.attempt + 1, State::Unanswered(status, why));
        if may_retry {
            self.unanswered.entry(key).or_default().push(id);
        } else {
            self.wind_up(id, false);
        }
    }

    /// The program gets a reply, of which it has been shown `text`. With `is_early`, it has had the calls already.
    pub fn answer(
        &mut self,
        id: RunId,
        (before, text): (Hash, &str),
        reply: Reply,
        calls: Vec<Issued>,
        status: Status,
        is_early: bool,
    ) {
        self.has_changed_anything |= reply.differs();
        let (shown, turn) = (reply.shown_calls(), self.turns.all.len());
        for (at, (Issued { proposal, .. }, (_, fate))) in calls.iter().zip(&reply.calls).enumerate() {
            let Fate::Shown(edit) = fate else { continue };
            let effect = Some(format!("{}:{}", self.log.recorder.id(), proposal.call).into());
            let exec = Exec { effect, edited: edit.is_some(), ..Exec::default() };
            self.log.record(Event::new(exec).in_run(id).of_call(proposal.call), Body::arguments(edit.clone()));
            self.calls.insert(proposal.call, (turn, at));
            if names::final_answer(&shown).is_none() {
                self.links.open(id, proposal.call, proposal.tool.clone(), edit.as_ref().unwrap_or(&proposal.arguments));
            }
        }
        self.turns.add(Turn { run: id, mark: Mark::of(before, text, &shown), reply, calls, is_continued: false });
        let run = self.run(id);
        (run.state, run.withheld) = (State::Calling(turn), None);
        if let Some(answer) = names::final_answer(&shown).or(shown.is_empty().then(|| text.to_owned())) {
            self.end(id, if status == Status::Done && answer.is_empty() { Status::Empty } else { status }, answer);
            self.run(id).state = State::Ended(turn);
        } else if is_early {
            let root = self.root_of(id).agent.kind();
            let changes = self.links.adopt(id, self.runs[&id].asked_at, |run| self.runs[&run].agent.kind() != root);
            self.relink(changes);
        }
    }

    /// Ends every run, now that the program has. After a bad end, those that were working stay unfinished.
    pub fn finish(&mut self, went_well: bool) {
        for id in self.runs.keys().rev().copied().collect::<Vec<_>>() {
            if went_well || !matches!(self.runs[&id].state, State::Calling(_)) {
                self.wind_up(id, true);
            }
        }
    }

    /// Ends a run from which no further request is expected. One that is busy may be working in the background.
    fn wind_up(&mut self, id: RunId, is_certain: bool) {
        match &self.runs[&id].state {
            State::Unanswered(status, why) => self.end(id, *status, why.clone()),
            &State::Ended(turn) => self.abandon(turn, Status::Done, ""),
            &State::Calling(turn) if is_certain => {
                self.abandon(turn, Status::Unknown, "The program sent no result.");
                self.end(id, Status::Done, String::new());
            }
            _ => return,
        }
        self.run(id).state = State::Over;
    }

    /// Gives a result to each call of the turn that has none.
    pub(super) fn abandon(&mut self, turn: TurnId, status: Status, text: &str) {
        let waiting = self.turns.all[turn].calls.iter().filter(|call| !call.has_result);
        let results: Vec<_> = waiting.map(|call| (call.proposal.call, "")).collect();
        let changes = self.links.close(&results);
        self.relink(changes);
        results.into_iter().for_each(|(call, _)| self.record_result(call, status, text.to_owned(), false));
    }

    pub(super) fn end(&mut self, id: RunId, status: Status, text: String) {
        if status != Status::HandedOff {
            let first = self.first_of(id);
            self.links.end(first, self.runs[&first].link.and_then(|link| link.call), &text);
        }
        self.log.record(Event::new(End { status }).in_run(id), Body::text(text));
    }

    /// The run that this one answers for: itself, or the first in its chain of hand-offs.
    pub(super) fn first_of(&self, id: RunId) -> RunId {
        let handed_by = |run: &RunId| self.runs[run].link.filter(|link| link.handoff).map(|link| link.parent);
        std::iter::successors(Some(id), handed_by).last().unwrap_or(id)
    }

    pub(super) fn root_of(&self, id: RunId) -> &Run {
        let parent = |run: &&Run| run.link.map(|link| &self.runs[&link.parent]);
        // Guessed links could form a circle.
        std::iter::successors(Some(&self.runs[&id]), parent).take(self.runs.len()).last().unwrap_or(&self.runs[&id])
    }

    /// A run's name, and whether it is a guess.
    pub(super) fn name(&mut self, given: Option<Name>, link: Option<Link>, agent: Agent) -> (Name, bool) {
        let call = link.and_then(|link| self.calls.get(&link.call?));
        let call = call.map(|&(turn, at)| &self.turns.all[turn].reply.calls[at].0);
        self.roster.name(given, link, call, agent, self.links.open_calls().next().is_some())
    }

    fn relink(&mut self, changes: Vec<(RunId, Option<Link>)>) {
        for (id, link) in changes {
            self.log.record(Event::new(Relink { link }).in_run(id), Body::default());
            self.run(id).link = link;
            let Run { name, is_named, agent, .. } = &self.runs[&id];
            let (agent, guess) = self.name(is_named.then(|| name.clone()), link, *agent);
            let run = self.run(id);
            if (&agent, guess) != (&run.name, run.is_guess) {
                (run.name, run.is_guess) = (agent.clone(), guess);
                self.log.record(Event::new(Rename { agent, guess }).in_run(id), Body::default());
            }
        }
    }
}

impl Log {
    pub fn result(&self, run: RunId, call: CallId, status: Status, text: String) {
        let outcome = Outcome { status, hash: Hash::of(&text), background: false };
        self.record(Event::new(outcome).in_run(run).of_call(call), Body::text(text));
    }
}
