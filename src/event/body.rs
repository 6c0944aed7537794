//! The large part of an event, and how to get it back from its source.

use serde::{Deserialize, Serialize};

use super::{Hash, Json};

/// What each kind of event keeps here is stated on that kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Body {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl Body {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn arguments(arguments: impl Into<Option<Json>>) -> Self {
        Self { arguments: arguments.into(), ..Self::default() }
    }

    pub fn data(data: Json) -> Self {
        Self { data: Some(data), ..Self::default() }
    }

    /// The body of a call whose arguments may be anything. Models write nothing at all for "no arguments".
    pub fn of_call(arguments: &str) -> Self {
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        Json::parse(arguments).map_or_else(|_| Self::text(arguments), Self::arguments)
    }

    /// A hash of a call's arguments that ignores their spelling, if they are JSON.
    pub fn argument_hash(&self) -> Hash {
        self.arguments.as_ref().map_or_else(|| Hash::of(&self.text), Json::content_hash)
    }

    /// A call's arguments as the model wrote them, valid or not.
    pub fn argument_text(&self) -> &str {
        self.arguments.as_ref().map_or(&self.text, Json::as_str)
    }
}

/// Where a body is. Only the source that made it knows what the numbers mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BodyRef {
    pub offset: u64,
    pub len: u32,
    pub file: u32,
    /// Which of several bodies in the same stretch of the file.
    pub part: u32,
}

impl BodyRef {
    /// For an event without a body.
    pub const NONE: Self = Self { offset: 0, len: 0, file: 0, part: 0 };
}

/// Reads bodies back. Each source of events implements it.
pub trait Bodies: Send + Sync {
    fn read(&self, at: BodyRef) -> anyhow::Result<Body>;

    /// The body for display: a failure to read becomes its text.
    fn shown(&self, at: BodyRef) -> Body {
        if at == BodyRef::NONE {
            return Body::default();
        }
        self.read(at).unwrap_or_else(|error| Body::text(format!("[unreadable: {error:#}]")))
    }
}
