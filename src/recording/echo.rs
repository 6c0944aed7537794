//! A run's answer is nearly always its last response over again, so a long one is not stored a second time.

use rustc_hash::FxHashMap;

use crate::event::{Body, BodyRef, Event, Hash, Json, Kind, RunId};

/// Shorter answers stay in their `end` events, where `jq` finds them.
const SHORTEST: usize = 512;
/// The `part` of a [`BodyRef`] that stands for the line's text alone.
pub const TEXT_ONLY: u32 = 1;

/// The body of an `end` whose text is that of its run's last response.
pub fn mark() -> Body {
    Body::data(Json::of("response"))
}

/// Each open run's last response: where it is, and the hash of its text if that is long.
#[derive(Default)]
pub struct Echoes(FxHashMap<RunId, (BodyRef, Option<Hash>)>);

impl Echoes {
    /// For the writer: whether this event's body can be the mark.
    pub fn is_echo(&self, event: &Event, body: &Body) -> bool {
        let last = event.run.filter(|_| matches!(event.kind, Kind::End(_))).and_then(|run| self.0.get(&run)?.1);
        last.is_some_and(|last| last == Hash::of(&body.text) && body.reasoning.is_empty() && body.data.is_none())
    }

    /// Takes note of every event in order, and returns where its body is. Only the writer has the `text`.
    pub fn place(&mut self, event: &Event, line: BodyRef, text: &str, is_echo: impl FnOnce() -> bool) -> BodyRef {
        match (&event.kind, event.run) {
            (Kind::Response(_), Some(run)) => {
                self.0.insert(run, (line, (text.len() >= SHORTEST).then(|| Hash::of(text))));
                line
            }
            (Kind::End(_), Some(run)) => {
                let echoed = self.0.remove(&run).filter(|_| is_echo());
                echoed.map_or(line, |(response, _)| BodyRef { part: TEXT_ONLY, ..response })
            }
            _ => line,
        }
    }
}
