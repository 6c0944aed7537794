//! Rebuilds a request from the items that it lists.

use anyhow::{Context, Result};

use super::Tree;
use crate::{
    event::{Bodies, Input, ItemId, Json, Kind, RequestId},
    wire,
};

impl Tree {
    /// `None` for a request from a source that kept no native messages.
    pub fn input(&self, request: RequestId) -> Option<&Input> {
        match &self.event(self.exchange(request)?.request).kind {
            Kind::Request(request) => request.input.as_deref(),
            _ => None,
        }
    }

    /// Every message of a request, oldest first. Those in its own `Input::messages` are new since its base.
    pub fn messages(&self, request: RequestId) -> Vec<ItemId> {
        let row = |request| self.exchange(request).map(|exchange| exchange.request);
        // A base always comes earlier, so a damaged file cannot make this loop.
        let base = |&later: &RequestId| self.input(later)?.base.filter(|&base| row(base) < row(later));
        let chain: Vec<_> = std::iter::successors(Some(request), base).filter_map(|id| self.input(id)).collect();
        chain.iter().rev().flat_map(|input| &input.messages).copied().collect()
    }

    pub fn read_item(&self, item: ItemId, bodies: &dyn Bodies) -> Result<Json> {
        let missing = || format!("item {item} is missing from the recording");
        bodies.read(self.item(item).with_context(missing)?)?.data.with_context(missing)
    }

    /// The request as the model saw it.
    pub fn rebuild(&self, request: RequestId, bodies: &dyn Bodies) -> Result<wire::Request> {
        let input = self.input(request).context("this source does not keep whole requests")?;
        let read = |item| self.read_item(item, bodies);
        Ok(wire::Request {
            protocol: input.protocol,
            settings: read(input.settings)?,
            system: input.system.map(read).transpose()?,
            tools: input.tools.map(read).transpose()?,
            messages: self.messages(request).into_iter().map(read).collect::<Result<_>>()?,
        })
    }
}
