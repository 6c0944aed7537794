//! Every side effect that was started, in this recording or one that it comes from, so that none repeats unasked.

use anyhow::Result;
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::{
    event::{Body, Effect, Event, Hash, Json, Kind, Name, Status},
    gate::Repeat,
    recording::Recorder,
    tree::{CallNode, Loaded},
};

#[derive(Clone, Debug)]
struct SideEffect {
    tool: Name,
    arguments: Option<Json>,
    hash: Hash,
    state: State,
    /// It lies in a part that is being redone, so any call to its tool is a repeat.
    redone: bool,
    /// Running the recording again will come to its call.
    is_own: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum State {
    Running,
    Finished(String),
    Unknown,
}

impl State {
    fn after(status: Status, result: &str) -> Self {
        match status {
            Status::TimedOut | Status::Unknown | Status::Cancelled => Self::Unknown,
            _ => Self::Finished(result.to_owned()),
        }
    }
}

/// By the key that names an effect across recordings.
#[derive(Default)]
pub struct Effects(Mutex<IndexMap<Name, SideEffect>>);

impl Effects {
    /// Adds those that a recording started or took over. With `redone`, all of them count as being redone until a
    /// replayed call claims them.
    pub fn inherit(&self, recording: &Loaded, redone: bool) -> Result<()> {
        let (tree, mut effects) = (&recording.tree, self.0.lock());
        for (entry, row) in tree.entries().iter().zip(0..) {
            let call = entry.event.call.and_then(|call| tree.call(call));
            match (&entry.event.kind, call) {
                (Kind::Effect(effect), _) if !effects.contains_key(&effect.key) => {
                    let Body { arguments, text, .. } = recording.body(row)?;
                    let state = if effect.finished { State::Finished(text) } else { State::Unknown };
                    let (tool, hash, redone) = (effect.tool.clone(), effect.hash, redone || effect.redone);
                    effects
                        .insert(effect.key.clone(), SideEffect { tool, arguments, hash, state, redone, is_own: false });
                }
                (Kind::Exec(exec), Some(call)) => {
                    let Some(key) = &exec.effect else { continue };
                    // A replayed call shows only the result that the model got, which may be the operator's.
                    if let Some(known) = effects.get_mut(key).filter(|_| entry.event.replayed) {
                        (known.redone, known.is_own) = (redone, true);
                        continue;
                    }
                    let arguments = recording.body(if exec.edited { row } else { call.life.start() })?.arguments;
                    let hash = arguments.as_ref().map(Json::content_hash).unwrap_or_default();
                    let (tool, state) = (call.tool.clone(), recorded_state(recording, call)?);
                    let is_own = !tree.is_by_hand(&entry.event);
                    effects.insert(key.clone(), SideEffect { tool, arguments, hash, state, redone, is_own });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Writes them all into a new recording, before anything else happens, so that a second crash forgets none.
    pub fn hand_over(&self, recorder: &Recorder) {
        for (key, effect) in &*self.0.lock() {
            let result = if let State::Finished(result) = &effect.state { Some(result) } else { None };
            // If the new recording ends before it has replayed this call, whoever resumes it will be redoing it.
            let redone = effect.redone || (effect.is_own && result.is_some());
            let (key, tool, hash) = (key.clone(), effect.tool.clone(), effect.hash);
            let body = Body { text: result.cloned().unwrap_or_default(), ..Body::arguments(effect.arguments.clone()) };
            recorder.record(Event::new(Effect { key, tool, hash, finished: result.is_some(), redone }), body);
        }
    }

    /// Its call was replayed, so it is not being redone.
    pub fn claim(&self, key: &str) {
        self.0.lock().get_mut(key).into_iter().for_each(|effect| effect.redone = false);
    }

    pub fn start(&self, key: Name, tool: Name, arguments: &Json) {
        let (hash, arguments) = (arguments.content_hash(), Some(arguments.clone()));
        self.0
            .lock()
            .insert(key, SideEffect { tool, arguments, hash, state: State::Running, redone: false, is_own: true });
    }

    pub fn finish(&self, key: &str, status: Status, result: &str) {
        self.0.lock().get_mut(key).into_iter().for_each(|effect| effect.state = State::after(status, result));
    }

    /// Whether a live call would repeat one. `also_redone` names those under a call that is being run again by hand.
    pub fn repeat(&self, tool: &str, arguments: &Json, also_redone: &[Name]) -> Option<Repeat> {
        let (effects, hash) = (self.0.lock(), arguments.content_hash());
        let repeated = effects.iter().filter(|(key, effect)| {
            let is_unknown = effect.state == State::Unknown && effect.hash == hash;
            *effect.tool == *tool && (effect.redone || is_unknown || also_redone.contains(key))
        });
        let (_, closest) = repeated.max_by_key(|(_, effect)| effect.hash == hash)?;
        Some(match &closest.state {
            // Another call's receipt must never stand in for this one.
            _ if closest.hash != hash => Repeat { result: None, arguments: closest.arguments.clone() },
            State::Finished(result) => Repeat { result: Some(result.clone()), arguments: None },
            State::Running | State::Unknown => Repeat { result: None, arguments: None },
        })
    }
}

/// A held result is the tool's own, while the one that follows it may be the operator's.
fn recorded_state(recording: &Loaded, call: &CallNode) -> Result<State> {
    let tree = &recording.tree;
    let after_exec = call.life.until(u32::MAX).iter().filter(|(row, _)| Some(*row) > call.exec);
    for &(row, _) in after_exec {
        match &tree.event(row).kind {
            Kind::Held(held) if let Some(status) = held.status => {
                return Ok(State::after(status, &recording.body(row)?.text));
            }
            Kind::Outcome(outcome) => return Ok(State::after(outcome.status, &recording.body(row)?.text)),
            _ => {}
        }
    }
    Ok(State::Unknown)
}
