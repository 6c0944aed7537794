//! What a server says went wrong.

use std::time::Duration;

use super::{Fields, Raw};

/// Codes and types of errors that waiting does not cure, though most come with status 429.
const EXHAUSTED: [&str; 3] = ["insufficient_quota", "enforced_spend_limit_reached", "PerDay"];
const KIND_KEYS: [&str; 3] = ["code", "status", "type"];
const LONGEST_MESSAGE: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    pub message: String,
    /// The same request will fail again.
    pub lasting: bool,
    /// The wait that the body asks for.
    pub delay: Option<Duration>,
}

impl Fault {
    /// Reads the body of an error response, which may be anything.
    pub fn read(body: &str) -> Self {
        let value = serde_json::from_str::<Raw>(body).ok();
        let value = value.map(|value| value.items().first().copied().unwrap_or(value));
        match value.filter(|value| value.is_object()) {
            Some(value) => Self::object(value.get("error").some().unwrap_or(value)),
            None => Self::passing(body.trim()),
        }
    }

    /// Reads an error that came with a good status, where only its type says whose fault it is.
    pub(super) fn of(error: Raw) -> Self {
        let fault = Self::object(error);
        let is_ours = |key| error.get(key).text().to_lowercase().starts_with("invalid_");
        Self { lasting: fault.lasting || KIND_KEYS.into_iter().any(is_ours), ..fault }
    }

    /// Reads an error object, or a string that stands for one.
    fn object(error: Raw) -> Self {
        let fields = error.fields();
        let message = fields.any(&["message", "detail"]).some().unwrap_or(error).to_text();
        let kind = KIND_KEYS.iter().find_map(|key| fields.get(key).word());
        let message = match kind.filter(|kind| kind != "error" && !message.contains(kind)) {
            Some(kind) => format!("{message} ({kind})"),
            None => message,
        };
        let lasting = EXHAUSTED.iter().any(|code| error.as_str().contains(code));
        Self { lasting, delay: retry_delay(&fields), ..Self::passing(&message) }
    }

    pub fn passing(message: &str) -> Self {
        // Cut between words, so that a credential in the message is either whole, and can be masked, or gone.
        let start = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        let end = start.rfind(char::is_whitespace).filter(|_| start != message).unwrap_or(start.len());
        Self { message: message[..end].to_owned(), ..Self::default() }
    }

    pub fn lasting(message: &str) -> Self {
        Self { lasting: true, ..Self::passing(message) }
    }
}

fn retry_delay(error: &Fields) -> Option<Duration> {
    let delay = error.get("details").items().into_iter().find_map(|detail| detail.get("retryDelay").word())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}
