//! Tells the model what the program never saw.
//!
//! A program's history lacks the calls that were denied or answered for it, and has edited calls in their new form.
//! Each later request gets the model's own turn back, with a result for every call in it.

use super::history::{History, Mark, Span};
use crate::{
    event::{Json, Protocol, Status},
    gate::edit_notice,
    wire::{self, NativeResult, Revision, ToolCall, ToolResult},
};

/// What became of a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// The program got it, with these arguments if they were edited.
    Shown(Option<Json>),
    /// The program got it, and the model gets this in place of its result.
    Overruled(Option<Json>, String),
    /// The program never got it, and this is its result.
    Withheld(Status, String),
}

impl Fate {
    pub fn is_shown(&self) -> bool {
        !matches!(self, Self::Withheld(..))
    }

    pub fn revision(&self) -> Revision {
        match self {
            Self::Shown(edit) | Self::Overruled(edit, _) => edit.clone().map_or(Revision::Keep, Revision::Arguments),
            Self::Withheld(..) => Revision::Remove,
        }
    }

    /// What the model is told before the program's own result.
    pub fn notice(&self) -> String {
        if let Self::Shown(Some(arguments)) = self { edit_notice(arguments) } else { String::new() }
    }

    /// The result that does not come from the program.
    pub fn result(&self, call: &ToolCall) -> Option<ToolResult> {
        match self {
            Self::Shown(_) => None,
            Self::Overruled(_, text) => Some(call.answered(text, false)),
            Self::Withheld(status, text) => Some(call.answered(text, *status == Status::Denied)),
        }
    }
}

/// One answer to the program, as the model gave it.
#[derive(Clone, Default)]
pub struct Reply {
    /// Earlier turns of which every call was withheld, each with its results.
    pub hidden: Vec<Json>,
    pub items: Vec<Json>,
    pub calls: Vec<(ToolCall, Fate)>,
}

impl Reply {
    /// Whether the program's copy says something else.
    pub fn differs(&self) -> bool {
        !self.hidden.is_empty() || self.calls.iter().any(|(_, fate)| *fate != Fate::Shown(None))
    }

    /// The calls as the program got them.
    pub fn shown_calls(&self) -> Vec<ToolCall> {
        let shown = |(call, fate): &(ToolCall, Fate)| match fate.revision() {
            Revision::Keep => Some(call.clone()),
            Revision::Arguments(arguments) => Some(ToolCall { arguments: arguments.to_string(), ..call.clone() }),
            Revision::Remove => None,
        };
        self.calls.iter().filter_map(shown).collect()
    }

    /// Takes the program's result for each call out of `results`: by id, or else in order.
    pub fn pair(&self, results: &mut Vec<NativeResult>) -> Vec<Option<NativeResult>> {
        let is_issued = |id: &Option<String>| id.is_some() && self.calls.iter().any(|(call, _)| call.id == *id);
        let take = |(call, fate): &(ToolCall, Fate)| {
            let by_id = results.iter().position(|it| call.id.is_some() && it.result.id == call.id);
            let fits = |it: &ToolResult| !is_issued(&it.id) && (it.name.is_empty() || it.name == call.name);
            let at = by_id.or_else(|| results.iter().position(|it| fits(&it.result)));
            at.filter(|_| fate.is_shown()).map(|at| results.remove(at))
        };
        self.calls.iter().map(take).collect()
    }

    /// What the model is sent in place of the program's `turn` and the `answers` after it.
    fn restore(&self, protocol: Protocol, turn: Vec<Json>, answers: Vec<Json>) -> Vec<Json> {
        let (mut results, rest) = wire::split_results(protocol, &answers);
        if results.is_empty() && self.calls.iter().any(|(_, fate)| fate.is_shown()) {
            return self.beside_prose(protocol, turn, answers);
        }
        let result = |((call, fate), own): (&(ToolCall, Fate), Option<NativeResult>)| match fate.result(call) {
            Some(result) => Some(NativeResult::new(protocol, result)),
            None => Some(own?.amended(protocol, call.id.as_deref(), &fate.notice())),
        };
        let mut all: Vec<_> = self.calls.iter().zip(self.pair(&mut results)).filter_map(result).collect();
        all.extend(results);
        // Without a turn of the program's, the server has kept the model's own.
        let model = if turn.is_empty() { Vec::new() } else { [&self.hidden[..], &self.items].concat() };
        [model, wire::join_results(protocol, all), rest].concat()
    }

    /// smolagents retells calls and results as text. Withheld calls then get a turn of their own before it.
    fn beside_prose(&self, protocol: Protocol, turn: Vec<Json>, answers: Vec<Json>) -> Vec<Json> {
        let withheld = self.calls.iter().filter(|(_, fate)| !fate.is_shown());
        let results: Vec<_> = withheld.filter_map(|(call, fate)| fate.result(call)).collect();
        let revisions =
            self.calls.iter().map(|(_, fate)| if fate.is_shown() { Revision::Remove } else { Revision::Keep });
        let own_turn = if results.is_empty() { Vec::new() } else { wire::revise(protocol, &self.items, revisions) };
        let note = |(call, fate): &(ToolCall, Fate)| match fate {
            Fate::Shown(Some(_)) => Some(format!("{}: {}", call.name, fate.notice().trim())),
            Fate::Overruled(_, text) => Some(format!("The operator replaced the result of {}: {text}", call.name)),
            _ => None,
        };
        let notes = self.calls.iter().filter_map(note).map(|note| wire::user(protocol, &note)).collect();
        [self.hidden.clone(), own_turn, wire::results(protocol, &results), turn, answers, notes].concat()
    }
}

/// A reply that differs from the program's copy.
#[derive(Clone)]
pub struct Patch {
    /// Of the program's copy.
    pub mark: Mark,
    pub reply: Reply,
}

/// The history as the model is to see it. `None` if no patch applies, as when the program has dropped those turns.
pub fn apply(protocol: Protocol, history: &History, patches: &[Patch]) -> Option<Vec<Json>> {
    let (mut messages, mut done, mut spans) = (Vec::new(), 0, &history.spans[..]);
    for Patch { mark, reply } in patches {
        let is_alike = |span: &Span| span.mark.content == mark.content && span.mark.ids == mark.ids;
        let in_place = spans.iter().position(|span| span.mark == *mark);
        // A program may shorten what came before, and then only unique ids or a unique turn are left to go by.
        let moved = || spans.iter().position(is_alike).filter(|&at| !spans[at + 1..].iter().any(is_alike));
        let by_place =
            || spans.iter().position(|span| span.mark.before == mark.before && span.mark.content == mark.content);
        let Some(at) = in_place.or_else(by_place).or_else(moved) else { continue };
        let Span { turn, answers, .. } = spans[at].clone();
        messages.extend(history.natives(done..turn.start));
        (done, spans) = (answers.end, &spans[at + 1..]);
        messages.extend(reply.restore(protocol, history.natives(turn), history.natives(answers)));
    }
    (done > 0).then(|| [messages, history.natives(done..history.messages.len())].concat())
}
