//! Clients send the whole history with every request, so a body is read only from where it departs from a recent one.

use std::{collections::VecDeque, ops::Range};

use anyhow::Result;
use bytes::Bytes;
use serde_json::value::RawValue;

use super::Request;
use crate::event::{Json, Protocol};

/// About one body is kept for each conversation.
const MOST_BODIES: usize = 64;
const MOST_BYTES: usize = 64 << 20;

/// Newest last.
#[derive(Default)]
pub struct Recent(VecDeque<Known>);

/// A body that has been read, and where each message is in it.
#[derive(Clone)]
pub struct Known {
    protocol: Protocol,
    body: Bytes,
    messages: Vec<(Range<usize>, Json)>,
}

impl Recent {
    /// `body` with as many of its first messages as some recent body began with.
    pub fn recognise(&mut self, protocol: Protocol, body: Bytes) -> Known {
        let alike = self.0.iter().enumerate().filter(|(_, known)| known.protocol == protocol);
        let (shared, at) = alike.map(|(at, known)| (known.shared_with(&body), at)).max().unwrap_or_default();
        let messages = self.0.get(at).map(|known| known.messages[..shared].to_vec()).unwrap_or_default();
        // One that shares only its system prompt is another conversation's.
        if self.0.get(at).is_some_and(|known| 2 * shared > known.messages.len()) {
            self.0.remove(at);
        }
        Known { protocol, body, messages }
    }

    pub fn keep(&mut self, known: Known) {
        self.0.push_back(known);
        while self.0.len() > MOST_BODIES || self.0.iter().map(|known| known.body.len()).sum::<usize>() > MOST_BYTES {
            self.0.pop_front();
        }
    }
}

impl Known {
    fn shared_with(&self, body: &[u8]) -> usize {
        let starts = [0].into_iter().chain(self.messages.iter().map(|(place, _)| place.end));
        let stretches = starts.zip(&self.messages).map(|(start, (place, _))| start..place.end);
        // A number could go on in the other body, and anything else ends where it did.
        let is_shared = |stretch: &Range<usize>| {
            body.get(stretch.clone()) == self.body.get(stretch.clone()) && !body[stretch.end - 1].is_ascii_digit()
        };
        stretches.take_while(is_shared).count()
    }

    /// Where the messages that have been read are.
    fn span(&self) -> Option<Range<usize>> {
        Some(self.messages.first()?.0.start..self.messages.last()?.0.end)
    }

    pub fn unread_bytes(&self) -> usize {
        self.body.len() - self.span().map_or(0, |span| span.len())
    }

    /// Reads the rest. The result is the same as that of [`Request::read`].
    pub fn read(&mut self) -> Result<Request> {
        const STAND_IN: &[u8] = b"{}";
        let (span, body) = (self.span(), self.body.clone());
        let short = span
            .as_ref()
            .map_or(body.clone(), |span| [&body[..span.start], STAND_IN, &body[span.end..]].concat().into());
        let (request, listed) = Request::split(self.protocol, &short)?;
        let start_of = |message: &RawValue| message.get().as_ptr().addr() - short.as_ptr().addr();
        if span.as_ref().is_some_and(|span| listed.first().map(|first| start_of(first)) != Some(span.start)) {
            // The body has a second list under the same key, and that one counts.
            self.messages.clear();
            return self.read();
        }
        for &message in &listed[usize::from(span.is_some())..] {
            let start = start_of(message) + body.len() - short.len();
            self.messages.push((start..start + message.get().len(), message.into()));
        }
        Ok(request.with_listed(self.messages.iter().map(|(_, message)| message.clone())))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// The request, and how many bytes were not known.
    fn read(recent: &mut Recent, body: &str) -> (Option<Request>, usize) {
        let mut known = recent.recognise(Protocol::Chat, body.to_owned().into());
        let (unread, request) = (known.unread_bytes(), known.read().ok());
        recent.keep(known);
        (request, unread)
    }

    #[test]
    fn each_conversation_is_read_from_where_it_goes_on() {
        let body = |texts: &[&str]| {
            let messages: Vec<_> =
                texts.iter().map(|text| format!(r#"{{"content":"{}"}}"#, text.repeat(500))).collect();
            format!(r#"{{"messages":[{}],"model":"m"}}"#, messages.join(","))
        };
        let mut recent = Recent::default();
        let bodies: [&[&str]; 4] = [&["s", "a"], &["s", "b"], &["s", "a", "c"], &["s", "b", "d", "e"]];
        assert_eq!(bodies.map(|texts| read(&mut recent, &body(texts)).1 / 500), [2, 1, 1, 2]);
        assert_eq!(recent.0.len(), 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_came_before_makes_no_difference(bodies in prop::collection::vec(body(), 1..12)) {
            let mut recent = Recent::default();
            for body in bodies {
                prop_assert_eq!(read(&mut recent, &body).0, Request::read(Protocol::Chat, body.as_bytes()).ok());
            }
        }
    }

    fn body() -> impl Strategy<Value = String> {
        let messages = vec![r#"{"role":"system"}"#, "{\"content\":\n\"é\"}", "{}", "1", "12", "1.5", " []", "true"];
        let ends = vec!["]}", r#"],"model":"m"}"#, r#"],"messages":[{}]}"#, r#"],"messages":"hi"}"#, "]", ",]}", "x]}"];
        (prop::collection::vec(prop::sample::select(messages), 0..4), prop::sample::select(ends))
            .prop_map(|(messages, end)| format!(r#"{{"messages":[{}{end}"#, messages.join(",")))
    }
}
