//! What a recording keeps of a response beside its items, and when that is too little to give the response again.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{heard::Heard, splice::Fate};
use crate::{
    text::Secrets,
    wire::{self, Head, Request, ToolCall},
};

/// Further choices, log probabilities and citations, which a reply's items leave out.
static BEYOND_ITEMS: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "citations|search_results|groundingMetadata|citationMetadata|logprobs|logprobsResult";
    Regex::new(&format!(r#"(?-u)"({keys})"\s*:\s*(\{{|\[\s*["{{])|"index"\s*:\s*[1-9]"#)).expect("it is valid")
});
/// The settings that ask for the first two.
static ASKS_FOR_MORE: LazyLock<Regex> = LazyLock::new(|| {
    let choices = r#""(n|candidateCount)"\s*:\s*([2-9]|\d\d)"#;
    Regex::new(&format!(r#"(?-u){choices}|"(logprobs|responseLogprobs)"\s*:\s*true|output_text\.logprobs"#))
        .expect("it is valid")
});

/// The `data` of a response.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extra {
    #[serde(flatten)]
    pub head: Head,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The JSON of an error, or of a plain response that says more than its items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

impl Extra {
    pub fn of(heard: &Heard) -> Self {
        let body = heard.rest.as_deref().and_then(|rest| str::from_utf8(rest).ok());
        let is_needed =
            |body: &str| heard.status.is_some() || (heard.reply.error.is_none() && BEYOND_ITEMS.is_match(body));
        let body = body.filter(|body| body.trim_start().starts_with('{') && is_needed(body));
        Self { head: heard.head.clone(), status: heard.status, body: body.map(Into::into) }
    }
}

/// Why a recorded reply would not reach the program as it once did.
pub fn flaw<'a>(
    request: &Request,
    heard: &Heard,
    fates: impl Iterator<Item = Option<&'a Fate>>,
) -> Option<&'static str> {
    let is_masked = |(call, fate): (&ToolCall, Option<&Fate>)| match fate {
        Some(Fate::Withheld(..)) => false,
        Some(Fate::Shown(Some(edit))) => Secrets::has_mask(edit.as_str()),
        _ => Secrets::has_mask(&call.arguments),
    };
    if wire::said(request.protocol, &heard.reply.items).calls.iter().zip(fates).any(is_masked) {
        return Some("a credential in a call's arguments was masked");
    }
    let is_whole = heard.reply.error.is_some() || (heard.rest.is_some() && !request.streams());
    (!is_whole && ASKS_FOR_MORE.is_match(request.settings.as_str()))
        .then_some("it lacks the further choices or log probabilities that the request asks for")
}
