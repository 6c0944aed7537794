//! The four model protocols, without I/O or a clock.
//!
//! Native JSON is the record and every view is derived from it, so signatures and unknown fields survive. Replay
//! compares hashes of requests across releases: what is built here must not change by a byte.

#[macro_use]
mod json;

mod amend;
mod anthropic;
mod carry;
mod chat;
mod emit;
mod fault;
mod fold;
mod gemini;
mod message;
mod recent;
mod request;
mod responses;
mod route;
mod sse;

pub use amend::{NativeResult, item_id, join_results, referred_id, split_results, without_cache_marks};
pub use carry::carry;
pub use chat::with_reasoning;
pub use emit::{Emitter, Ending, Revision, error_body, response_body, revise};
pub use fault::Fault;
pub use fold::{Fold, Folded, Head, News, Reply};
pub use message::{Part, Role, Said, ToolCall, ToolResult, ToolSpec, assistant, describe, results, said, user};
pub use recent::Recent;
pub use request::{Request, Settings};
pub use route::Route;

use crate::event::{Json, Protocol};
use json::{Fields, Object, Raw};

/// What differs between the protocols.
trait Dialect: Sync {
    fn name(&self) -> &'static str;

    /// The request's key for its messages.
    fn messages_key(&self) -> &'static str;

    /// The request's keys for its system prompt, with the one that we write first.
    fn system_keys(&self) -> &'static [&'static str];

    /// The streamed request, less system prompt, tools and messages. The error is a setting that has no spelling.
    fn settings(&self, model: &str, settings: &Settings, limit_key: Option<&str>) -> Result<Object, &'static str>;

    fn system(&self, instructions: &str) -> Json;

    fn tools(&self, tools: &[ToolSpec]) -> Vec<Json>;

    /// Reads one entry of the request's `tools`.
    fn tool_specs(&self, tool: &Fields) -> Vec<ToolSpec>;

    fn user(&self, text: &str) -> Json;

    fn assistant(&self, text: &str, calls: &[ToolCall]) -> Vec<Json>;

    fn results(&self, results: &[ToolResult]) -> Vec<Json>;

    fn describe(&self, message: &Fields) -> (Role, Vec<Part>);

    /// The message in a form that is accepted after what came before it has changed.
    fn portable(&self, message: &Json) -> Option<Json>;

    /// Makes a message of a reply fit to send back. Most protocols have nothing to mend.
    fn mend(&self, _message: &mut Json) {}

    fn emit(&self) -> &'static dyn emit::Emit;

    fn folder(&self) -> Box<dyn fold::Folder>;
}

fn dialect(protocol: Protocol) -> &'static dyn Dialect {
    match protocol {
        Protocol::Chat => &chat::Chat,
        Protocol::Responses => &responses::Responses,
        Protocol::Anthropic => &anthropic::Anthropic,
        Protocol::Gemini => &gemini::Gemini,
    }
}

#[cfg(test)]
mod tests;
