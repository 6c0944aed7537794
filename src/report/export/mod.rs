//! A run for other people: as OpenTelemetry spans, a web page or a recording.
//!
//! What must not leave is removed once, by making an [`Excerpt`], and every format is written from that.

mod collector;
mod encodings;
mod excerpt;
mod html;
mod otlp;
mod redact;
mod scrub;
mod selection;
mod span;

use anyhow::Result;
pub use collector::Collector;
pub use excerpt::Excerpt;
pub use html::html;
pub use otlp::otlp;

use crate::{
    event::{Body, Call, Input, ItemId, Json, Kind, RequestId, Response},
    tree::{Loaded, Row, Tree},
    wire::{self, Part, Role, ToolSpec},
};

/// What a request has that the one before it lacked. Whole requests would grow with the square of the turns.
#[derive(Default)]
struct Addition {
    instructions: String,
    tools: Vec<ToolSpec>,
    messages: Vec<(Role, Vec<Part>)>,
}

impl Addition {
    fn of(Loaded { tree, bodies, .. }: &Loaded, request: RequestId) -> Result<Self> {
        let Some(input) = tree.input(request) else { return Ok(Self::default()) };
        let base = input.base.and_then(|base| tree.input(base));
        // An item that was on a damaged line is left out, like the line.
        let read = |item: ItemId| tree.item(item).map(|_| tree.read_item(item, &**bodies));
        let changed = |item: fn(&Input) -> Option<ItemId>| {
            item(input).filter(|_| base.is_none_or(|base| item(base) != item(input))).and_then(read).transpose()
        };
        let added = wire::Request {
            protocol: input.protocol,
            settings: Json::of(&()),
            system: changed(|input| input.system)?,
            tools: changed(|input| input.tools)?,
            messages: input.messages.iter().copied().filter_map(read).collect::<Result<_>>()?,
        };
        let messages = added.messages.iter().map(|message| wire::describe(added.protocol, message)).collect();
        Ok(Self { instructions: added.instructions(), tools: added.tool_specs(), messages })
    }
}

/// The row of a request's response, and what the model had written, even if it never finished.
fn reply(loaded: &Loaded, request: RequestId) -> Result<(Option<(Row, &Response)>, Body)> {
    let Some(exchange) = loaded.tree.exchange(request) else { return Ok(Default::default()) };
    match exchange.response.map(|row| (row, &loaded.tree.event(row).kind)) {
        Some((row, Kind::Response(response))) => Ok((Some((row, response)), loaded.body(row)?)),
        _ => Ok((None, excerpt::joined(loaded, &exchange.deltas)?)),
    }
}

/// The calls that the model made in answer to the request in that row.
fn calls_of(tree: &Tree, request: Row) -> impl Iterator<Item = (Row, &Call)> {
    let rows = tree.event(request).run.and_then(|run| tree.run(run)).map_or(&[][..], |run| &run.rows);
    let later = rows[rows.partition_point(|&row| row <= request)..].iter().map(|&row| (row, &tree.event(row).kind));
    later.take_while(|(_, kind)| !matches!(kind, Kind::Request(_))).filter_map(|(row, kind)| match kind {
        Kind::Call(call) if call.again.is_none() => Some((row, &**call)),
        _ => None,
    })
}
