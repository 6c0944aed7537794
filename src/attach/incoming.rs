//! A program's request to a model.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::{
    chain::Chains,
    history::{History, Reader},
    names::{Agent, Identity},
    roster::Roster,
};
use crate::{
    event::{Hash, Name},
    wire::{Request, Route, ToolSpec},
};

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

impl Incoming {
    pub fn new(
        mut request: Request,
        route: &Route,
        headers: &HeaderMap,
        chains: &mut Chains,
        reader: &mut Reader,
        roster: &mut Roster,
    ) -> Self {
        let model = request.setting("model");
        if model.is_none() {
            request.set("model", route.model.as_deref());
        }
        let (history, is_intact) = chains.expand(&mut request, reader);
        let (instructions, (tools, tool_names)) = (request.instructions(), roster.tools(&request));
        let agent = Agent::new(&instructions, tool_names);
        let model = model.or(route.model.clone()).unwrap_or_default().into();
        Self { request, history, is_intact, model, instructions, tools, agent, identity: Identity::of(headers) }
    }

    /// The same for another try at this request.
    pub fn key(&self) -> Hash {
        self.history.keys[0].then(self.agent.kind().0.to_le_bytes())
    }
}
