//! The state of a run, a call or a whole session.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Held,
    Done,
    /// The operator typed the result.
    Answered,
    /// Another agent took the conversation over.
    HandedOff,
    Denied,
    Cancelled,
    /// The operator ended the run early and kept its work.
    Stopped,
    Failed,
    TimedOut,
    /// The run ended without saying anything.
    Empty,
    /// The answer hit the model's output limit.
    CutOff,
    /// A limit of the scenario was reached.
    Limit,
    BadArguments,
    NoSuchTool,
    /// A child that is linked but has no records.
    Missing,
    /// The session ended first.
    Unfinished,
    /// The call started, and nobody knows whether it took effect.
    #[serde(other)]
    Unknown,
}

impl Status {
    pub const ALL: [Self; 18] = {
        use Status::*;
        [
            Running,
            Held,
            Done,
            Answered,
            HandedOff,
            Denied,
            Cancelled,
            Stopped,
            Failed,
            TimedOut,
            Empty,
            CutOff,
            Limit,
            BadArguments,
            NoSuchTool,
            Missing,
            Unfinished,
            Unknown,
        ]
    };

    /// The word in recordings and filters.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Held => "held",
            Self::Done => "done",
            Self::Answered => "answered",
            Self::HandedOff => "handed_off",
            Self::Denied => "denied",
            Self::Cancelled => "cancelled",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Empty => "empty",
            Self::CutOff => "cut_off",
            Self::Limit => "limit",
            Self::BadArguments => "bad_arguments",
            Self::NoSuchTool => "no_such_tool",
            Self::Missing => "missing",
            Self::Unfinished => "unfinished",
            Self::Unknown => "unknown",
        }
    }

    /// `timed out`.
    pub fn words(self) -> String {
        self.name().replace('_', " ")
    }

    /// Its sign on the screen and in reports.
    pub fn glyph(self) -> &'static str {
        match self {
            Self::Running => "●",
            Self::Held => "◆",
            Self::Done => "✓",
            Self::Answered => "✎",
            Self::HandedOff => "»",
            Self::Denied => "⊘",
            Self::Cancelled | Self::Stopped => "■",
            Self::Unfinished => "○",
            Self::Missing | Self::Unknown => "?",
            _ => "✗",
        }
    }

    /// One of `Done`, `Failed`, `Cancelled` and `Unfinished`, the four that a summary uses.
    pub fn coarse(self) -> Self {
        use Status::*;
        match self {
            Done | Answered | HandedOff => Done,
            Denied | Cancelled | Stopped => Cancelled,
            Failed | TimedOut | Empty | CutOff | Limit | BadArguments | NoSuchTool => Failed,
            Running | Held | Missing | Unfinished | Unknown => Unfinished,
        }
    }

    pub fn is_error(self) -> bool {
        self.coarse() == Self::Failed
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_serialised_form() {
        for status in Status::ALL {
            assert_eq!(serde_json::to_value(status).unwrap(), status.name());
        }
    }
}
