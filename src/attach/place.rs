//! Finds the run that a request belongs to, or starts one.

use std::sync::Arc;

use super::{
    incoming::Incoming,
    links::{Match, Newcomer},
    names,
    splice::Patch,
    tracker::{State, Tracker},
    turns::TurnId,
};
use crate::{
    event::{Body, CallId, Event, Hash, Link, Message, RunId, Start, Status},
    wire,
};

/// How AutoGen begins its message to the agent that takes a conversation over.
const TRANSFERRED: &str = "Transferred to ";

/// What a request goes on from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// It is another try.
    Retry(RunId),
    /// The first request after this turn.
    Next(TurnId),
    /// The program has gone on from this turn before.
    Branch(TurnId),
    Nothing,
}

impl Tracker {
    pub fn origin(&mut self, incoming: &Incoming) -> Origin {
        // Once its caller has a result, the same request is a new run's.
        let is_awaited = |run: &RunId| {
            self.runs[&self.first_of(*run)].link.and_then(|link| link.call).is_none_or(|call| self.links.is_open(call))
        };
        let mut unanswered = self.unanswered.get(&incoming.key()).into_iter().flatten();
        if let Some(&run) = unanswered.find(|run| is_awaited(run)) {
            self.unanswered.entry(incoming.key()).or_default().retain(|other| *other != run);
            return Origin::Retry(run);
        }
        let Some(span) = incoming.history.spans.last() else { return Origin::Nothing };
        let prose = if span.mark.ids.is_empty() { incoming.history.natives(span.turn.clone()) } else { Vec::new() };
        let kinship = |run: RunId| {
            let run = &self.runs[&run];
            let is_other = run.identity.as_ref().zip(incoming.identity.id.as_ref()).is_some_and(|(a, b)| a != b);
            // Another run may carry a finished conversation on.
            (!is_other || !matches!(run.state, State::Calling(_)))
                .then_some(run.agent.opening == incoming.agent.opening)
        };
        match self.turns.find(span, &wire::said(incoming.request.protocol, &prose).text, kinship) {
            Some(turn) if std::mem::replace(&mut self.turns.all[turn].is_continued, true) => Origin::Branch(turn),
            Some(turn) => Origin::Next(turn),
            None => Origin::Nothing,
        }
    }

    /// Call it once the results that the request brings are recorded.
    pub fn place(&mut self, incoming: &Incoming, origin: Origin) -> RunId {
        let (turn, is_next) = match origin {
            Origin::Retry(run) => return run,
            Origin::Nothing => return self.first_request(incoming),
            Origin::Next(turn) => (turn, true),
            Origin::Branch(turn) => (turn, false),
        };
        let (before, prompts) = (self.turns.all[turn].run, incoming.history.prompts(incoming.request.protocol));
        let patches = self.patches_after(turn, incoming);
        // In AutoGen, an agent that gets a conversation back goes on from its own history.
        let is_away = !matches!(self.runs[&before].state, State::Calling(_));
        let id = if let Some(run) = is_away.then(|| self.take_over(incoming, &prompts)).flatten() {
            run
        } else if !is_next {
            let found = self.find(incoming, &prompts).filter(|found| found.evidence > 0);
            let beside = self.runs[&before].link.map(|link| Match { link: Link { guess: true, ..link }, evidence: 0 });
            self.start(incoming, prompts, found.or(beside))
        } else if self.turns.all[turn].reply.shown_calls().is_empty() {
            self.after_answer(before, incoming, prompts)
        } else {
            self.after_calls(turn, incoming, prompts)
        };
        let run = self.run(id);
        (run.patches, run.agent) = (patches, incoming.agent);
        id
    }

    fn patches_after(&self, turn: TurnId, incoming: &Incoming) -> Arc<Vec<Patch>> {
        let turn = &self.turns.all[turn];
        let mut patches = self.runs[&turn.run].patches.clone();
        if let Some(span) = incoming.history.spans.last().filter(|_| turn.reply.differs()) {
            Arc::make_mut(&mut patches).push(Patch { mark: span.mark.clone(), reply: turn.reply.clone() });
        }
        patches
    }

    fn first_request(&mut self, incoming: &Incoming) -> RunId {
        let prompts = incoming.history.prompts(incoming.request.protocol);
        // A client may replace a long history by a summary.
        let is_working = |run: &RunId| matches!(self.runs[run].state, State::Calling(_));
        if let Some(run) = self.identified(incoming.identity.id.as_ref()).filter(is_working) {
            return run;
        }
        if let Some(run) = self.take_over(incoming, &prompts) {
            return run;
        }
        let found = self.find(incoming, &prompts);
        self.start(incoming, prompts, found)
    }

    /// ADK and AutoGen tell of a hand-off in a message to the agent that takes over, which never sees the call.
    fn take_over(&mut self, incoming: &Incoming, prompts: &[String]) -> Option<RunId> {
        let is_retold = |call: &CallId| {
            let (turn, at) = self.calls[call];
            let (call, run) = (&self.turns.all[turn].reply.calls[at].0, &self.runs[&self.turns.all[turn].run]);
            let tells = |prompt: &String| {
                (prompt.contains(&call.name) || prompt.starts_with(TRANSFERRED))
                    && prompt.contains(&*names::callee(call))
            };
            names::handoff_target(&call.name).is_some()
                && run.agent.instructions != incoming.agent.instructions
                && prompts.iter().any(tells)
        };
        let call = self.links.open_calls().find(is_retold)?;
        let turn = self.calls[&call].0;
        self.abandon(turn, Status::Done, "");
        let is_own = |prompt: &&String| !prompt.starts_with("For context") && !prompt.starts_with(TRANSFERRED);
        let task = prompts.iter().take_while(is_own).last().or(prompts.last()).cloned();
        Some(self.hand_off(self.turns.all[turn].run, Some(call), incoming, task.unwrap_or_default()))
    }

    fn after_calls(&mut self, turn: TurnId, incoming: &Incoming, prompts: Vec<String>) -> RunId {
        let turn = &self.turns.all[turn];
        let (id, old, new) = (turn.run, self.runs[&turn.run].agent, incoming.agent);
        let shown = turn.calls.iter().zip(&turn.reply.calls).filter(|(_, (_, fate))| fate.is_shown());
        let transfer = shown.map(|(call, _)| &call.proposal).find(|call| names::handoff_target(&call.tool).is_some());
        if old.instructions != new.instructions
            && (transfer.is_some() || (old.opening != new.opening && old.tools != new.tools))
        {
            return self.hand_off(
                id,
                transfer.map(|call| call.call),
                incoming,
                incoming.history.task(incoming.request.protocol),
            );
        }
        // Where calls are retold as text, what the user says next is their result.
        if incoming.history.spans.last().is_some_and(|span| span.mark.content == turn.mark.content) {
            self.tell(id, prompts, false);
        }
        id
    }

    /// A finished conversation goes on: as a follow-up, or as a new run if some other call has started it again.
    fn after_answer(&mut self, id: RunId, incoming: &Incoming, prompts: Vec<String>) -> RunId {
        let first = self.first_of(id);
        let (run, call) = (&self.runs[&id], self.runs[&first].link.and_then(|link| link.call));
        let is_same =
            run.agent.opening == incoming.agent.opening && (call.is_none() || run.identity == incoming.identity.id);
        let found = self.find(incoming, &prompts);
        let is_called_again =
            found.is_some_and(|it| it.link.call != call && it.evidence > 0 && (call.is_some() || !it.link.guess));
        if is_same && !is_called_again && call.is_none_or(|call| self.links.is_open(call)) {
            self.tell(id, prompts, true);
            return id;
        }
        self.start(incoming, prompts, found)
    }

    fn tell(&self, id: RunId, prompts: Vec<String>, follow_up: bool) {
        for text in prompts {
            self.log.record(Event::new(Message { turn: self.runs[&id].turn, follow_up }).in_run(id), Body::text(text));
        }
    }

    fn hand_off(&mut self, from: RunId, call: Option<CallId>, incoming: &Incoming, task: String) -> RunId {
        self.end(from, Status::HandedOff, String::new());
        self.run(from).state = State::Over;
        let link = Link { parent: from, call, handoff: true, guess: call.is_none() };
        self.begin(incoming, task, Some(link))
    }

    fn identified(&self, identity: Option<&String>) -> Option<RunId> {
        self.identities.get(identity?).copied()
    }

    fn find(&self, incoming: &Incoming, prompts: &[String]) -> Option<Match> {
        let parent = self.identified(incoming.identity.parent.as_ref());
        let by_header = parent.map(|parent| Match { link: Link { parent, ..Link::default() }, evidence: 0 });
        if self.links.is_idle() {
            return by_header;
        }
        let (prompt, instructions) = (&prompts.join("\n"), &incoming.instructions);
        let was_root = parent.is_none() && self.roster.was_root(incoming.agent);
        let found = self.links.find(&Newcomer { prompt, instructions, parent, was_root }).or(by_header)?;
        let root = self.root_of(found.link.parent);
        if !was_root || root.agent.kind() != incoming.agent.kind() {
            return Some(found);
        }
        // The root's own agent is as likely to be serving another user, so the text proves nothing.
        let is_twin = prompts.last().is_some_and(|task| Hash::of(task) == root.task);
        (!is_twin).then_some(Match { link: Link { guess: true, ..found.link }, evidence: 0 })
    }

    fn start(&mut self, incoming: &Incoming, mut prompts: Vec<String>, found: Option<Match>) -> RunId {
        let prompt = prompts.join("\n");
        let task = prompts.pop().unwrap_or_else(|| incoming.history.task(incoming.request.protocol));
        let id = self.begin(incoming, task, found.map(|found| found.link));
        self.links.start(id, prompt, found);
        id
    }

    fn begin(&mut self, incoming: &Incoming, task: String, link: Option<Link>) -> RunId {
        let introduced = || [&incoming.instructions, &task].into_iter().find_map(|text| names::introduced(text));
        let given = incoming.identity.name.clone().or_else(introduced);
        let (id, is_named, (name, guess)) =
            (self.log.recorder.next_run(), given.is_some(), self.name(given, link, incoming.agent));
        if let Some(&(turn, at)) = link.filter(|link| !link.guess).and_then(|link| self.calls.get(&link.call?)) {
            self.roster.note_delegation(self.turns.all[turn].calls[at].proposal.tool.clone(), incoming.model.clone());
        }
        let model = Some(incoming.model.clone());
        let hash = Hash::of(&task);
        let start = Start { agent: name.clone(), guess, model, link, hash, ..Start::default() };
        self.identities.extend(incoming.identity.id.clone().map(|identity| (identity, id)));
        self.log.record(Event::new(start).in_run(id), Body::text(task));
        let run = self.runs.entry(id).or_default();
        (run.name, run.is_named, run.is_guess, run.link) = (name, is_named, guess, link);
        (run.identity, run.agent, run.task) = (incoming.identity.id.clone(), incoming.agent, hash);
        id
    }
}
