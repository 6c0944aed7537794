//! The bodies that a stretch of a file can stand for.

use crate::event::{BodyRef, Hash};

/// Which body to make of a stretch of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// What someone says to an agent.
    Message,
    /// All that a model was sent.
    Prompt,
    /// What a model wrote, with its reasoning.
    Reply,
    /// A run's last words.
    Answer,
    Arguments,
    Result,
    /// Anything else worth a row.
    Note,
}

impl Part {
    pub(super) const ALL: [Self; 7] =
        [Self::Message, Self::Prompt, Self::Reply, Self::Answer, Self::Arguments, Self::Result, Self::Note];

    /// This part of the same stretch.
    pub fn of(self, body: BodyRef) -> BodyRef {
        if body.len == 0 { BodyRef::NONE } else { BodyRef { part: self as u32, ..body } }
    }

    /// This part of all from `first` to `last`. Either may be absent.
    pub fn across(self, first: BodyRef, last: BodyRef) -> BodyRef {
        let len = (last.offset + u64::from(last.len)).checked_sub(first.offset).and_then(|len| len.try_into().ok());
        self.of(match len {
            _ if first.len == 0 => last,
            Some(len) if last.len > 0 && last.file == first.file => BodyRef { len, ..first },
            _ => first,
        })
    }
}

/// A body, and the hash of the bytes that spell it.
#[derive(Clone, Copy, Default)]
pub struct Text {
    pub body: BodyRef,
    pub hash: Hash,
}
