//! What a Responses server keeps for its clients, so that a request can be read, and sent, with its whole history.

use std::sync::Arc;

use indexmap::IndexMap;

use super::history::{History, Message, Reader};
use crate::{
    event::{Json, Protocol},
    wire::{self, Request},
};

const PREVIOUS: &str = "previous_response_id";
const MOST_KEPT: usize = 20_000;

#[derive(Default)]
pub struct Chains {
    /// By the id of a response or of an item.
    kept: IndexMap<String, Kept>,
}

struct Kept {
    messages: Vec<Arc<Message>>,
    /// The chain began with a response from before bough's time.
    previous: Option<String>,
    /// The server has just this under the id. Otherwise the id is from a replay, or the operator changed something.
    is_upstream: bool,
}

impl Chains {
    /// Puts what the request refers to in place of the references. Returns whether the server could do the same.
    pub fn expand(&self, request: &mut Request, reader: &mut Reader) -> (History, bool) {
        let (mut messages, mut is_upstream) = (Vec::new(), true);
        let chains = request.protocol == Protocol::Responses;
        let mut take = |id: Option<String>, messages: &mut Vec<_>| {
            let kept = self.kept.get(&id?)?;
            messages.extend(kept.messages.iter().cloned());
            is_upstream &= kept.is_upstream;
            Some(kept)
        };
        if let Some(kept) = take(chains.then(|| request.setting(PREVIOUS)).flatten(), &mut messages) {
            request.set(PREVIOUS, kept.previous.as_deref());
        }
        for message in std::mem::take(&mut request.messages) {
            if take(chains.then(|| wire::referred_id(&message)).flatten(), &mut messages).is_none() {
                messages.push(reader.read(request.protocol, &message));
            }
        }
        (History::new(messages), is_upstream)
    }

    /// Keeps a response as the client got it. `request` and `history` come from [`Self::expand`].
    pub fn keep(
        &mut self,
        id: &str,
        (request, history): (&Request, &History),
        output: Vec<Arc<Message>>,
        is_upstream: bool,
    ) {
        if self.kept.len() > MOST_KEPT {
            let mut age = 0..MOST_KEPT / 2;
            self.kept.retain(|_, kept| age.next().is_none() || !kept.is_upstream);
        }
        for item in &output {
            let kept = Kept { messages: vec![item.clone()], previous: None, is_upstream };
            self.kept.extend(wire::item_id(&item.native).map(|id| (id, kept)));
        }
        let messages = history.messages.iter().cloned().chain(output).collect();
        self.kept.insert(id.to_owned(), Kept { messages, previous: request.setting(PREVIOUS), is_upstream });
    }
}

/// Whether the server adds each request and response to a conversation that it keeps.
pub fn is_kept_by_server(settings: &Json) -> bool {
    let has_conversation = |(key, value): &(String, Json)| key == "conversation" && value.as_str() != "null";
    settings.members().is_some_and(|members| members.iter().any(has_conversation))
}
