//! A program's request to a model.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::{history::History, names::Identity, tracker::Tracker};
use crate::{
    event::{Hash, Name},
    wire::{Request, Route, ToolSpec},
};

/// How much of the instructions tells one agent from another. Later parts are often filled in from a template.
const OPENING: usize = 60;

pub struct Incoming {
    /// Its messages are in `history`, with whatever it only refers to.
    pub request: Request,
    pub history: History,
    /// The upstream would understand the request as it came.
    pub is_intact: bool,
    pub model: Name,
    pub instructions: String,
    pub tools: Arc<[ToolSpec]>,
    pub agent: Agent,
    pub identity: Identity,
}

/// Hashes that tell agents apart.
#[derive(Clone, Copy, Default)]
pub struct Agent {
    pub instructions: Hash,
    pub tools: Hash,
    /// Stays the same when only a figure or a late part of the instructions changes.
    pub opening: Hash,
}

impl Agent {
    pub fn kind(self) -> Hash {
        self.opening.then(self.tools.0.to_le_bytes())
    }
}

impl Incoming {
    pub fn new(mut request: Request, route: &Route, headers: &HeaderMap, tracker: &mut Tracker) -> Self {
        let model = request.setting("model");
        if model.is_none() {
            request.set("model", route.model.as_deref());
        }
        let (history, is_intact) = tracker.chains.expand(&mut request, &mut tracker.reader);
        let (instructions, (tools, tool_names)) = (request.instructions(), tracker.roster.tools(&request));
        let opening: Vec<_> = instructions.bytes().filter(|byte| !byte.is_ascii_digit()).take(OPENING).collect();
        let agent = Agent { instructions: Hash::of(&instructions), tools: tool_names, opening: Hash::of(opening) };
        let model = model.or(route.model.clone()).unwrap_or_default().into();
        Self { request, history, is_intact, model, instructions, tools, agent, identity: Identity::of(headers) }
    }

    /// The same for another try at this request.
    pub fn key(&self) -> Hash {
        self.history.keys[0].then(self.agent.kind().0.to_le_bytes())
    }
}
