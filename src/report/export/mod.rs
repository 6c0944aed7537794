//! A run for other people: as OpenTelemetry spans, a web page or a recording.
//!
//! What must not leave is removed once, by making an [`Excerpt`], and every format is written from that.

mod collector;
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
    event::{Body, Call, Kind, RequestId, Response},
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
        let (base, read) = (input.base.and_then(|base| tree.input(base)), |item| tree.read_item(item, &**bodies));
        let added = wire::Request {
            protocol: input.protocol,
            settings: read(input.settings)?,
            system: input.system.filter(|_| base.is_none_or(|it| it.system != input.system)).map(read).transpose()?,
            tools: input.tools.filter(|_| base.is_none_or(|it| it.tools != input.tools)).map(read).transpose()?,
            messages: input.messages.iter().copied().map(read).collect::<Result<_>>()?,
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
        Kind::Call(call) if call.again.is_none() => Some((row, call)),
        _ => None,
    })
}
