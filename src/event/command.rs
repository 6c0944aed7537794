//! What an operator can ask of a live session, by key or as a line of JSON.

use serde::Deserialize;

use super::{CallId, HoldId, Json, RunId};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Decide(Target, Decision),
    /// Adds an "always allow" rule, and releases the held calls that it covers.
    Always {
        filter: String,
    },
    /// Cancels a run with its subtree; without one, everything.
    Cancel {
        run: Option<RunId>,
    },
    CancelCall {
        call: CallId,
    },
    /// Ends a run early, and gives its parent the work so far.
    Stop {
        run: RunId,
    },
    /// Speaks to a running agent; without one, to the root, as the first prompt or a follow-up.
    Message {
        run: Option<RunId>,
        text: String,
    },
    /// Runs a finished call again, beside the original.
    Again {
        call: CallId,
        arguments: Option<Json>,
    },
    Pause,
    Continue,
    /// Releases one paused action, by default the newest, and stays paused.
    Step {
        step: Step,
        hold: Option<HoldId>,
    },
    Break {
        filter: String,
    },
    ToggleBreak {
        id: u32,
    },
    DeleteBreak {
        id: u32,
    },
    /// A line that was no command. It is rejected in its turn.
    Malformed {
        reason: String,
    },
    /// A line for an attached program's stdin.
    Input {
        text: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Hold(HoldId),
    /// The hold of this call before it runs.
    Call(CallId),
    /// A hold that must be this call's.
    Both(HoldId, CallId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Lets the action go on. At a limit, doubles it.
    Approve { arguments: Option<Json> },
    /// At a request or a limit, stops the run.
    Deny { reason: Option<String> },
    /// Stands in for a call, replaces a held result, or answers a question.
    Answer { result: String },
    /// Sets a new value for a limit that was reached.
    Raise { limit: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Into,
    Over,
    Out,
}

/// Flat, because raw `arguments` cannot be read inside a tagged enum.
#[derive(Deserialize)]
struct Line {
    op: String,
    hold: Option<HoldId>,
    call: Option<CallId>,
    run: Option<RunId>,
    id: Option<u32>,
    arguments: Option<Json>,
    reason: Option<String>,
    result: Option<String>,
    limit: Option<f64>,
    filter: Option<String>,
    text: Option<String>,
}

impl Command {
    /// Reads one line of `--control` input. The error is the reason to give for rejecting it.
    pub fn parse(line: &str) -> Result<Self, String> {
        let Line { op, hold, call, run, id, arguments, reason, result, limit, filter, text } =
            serde_json::from_str(line).map_err(|error| format!("not a command: {error}"))?;
        let needs = |field: &str| format!("`{op}` needs `{field}`");
        check_fields(&op, line)?;
        let both = hold.zip(call).map(|(hold, call)| Target::Both(hold, call));
        let target = both.or(hold.map(Target::Hold)).or(call.map(Target::Call)).ok_or_else(|| needs("call` or `hold"));
        Ok(match op.as_str() {
            "approve" => Self::Decide(target?, Decision::Approve { arguments }),
            "deny" => Self::Decide(target?, Decision::Deny { reason }),
            "answer" => Self::Decide(target?, Decision::Answer { result: result.ok_or_else(|| needs("result"))? }),
            "raise" => Self::Decide(target?, Decision::Raise { limit: limit.ok_or_else(|| needs("limit"))? }),
            "always" => Self::Always { filter: filter.ok_or_else(|| needs("filter"))? },
            "cancel" if run.and(call).is_some() => return Err("`cancel` takes `run` or `call`, not both".into()),
            "cancel" => call.map_or(Self::Cancel { run }, |call| Self::CancelCall { call }),
            "stop" => Self::Stop { run: run.ok_or_else(|| needs("run"))? },
            "message" => Self::Message { run, text: text.ok_or_else(|| needs("text"))? },
            "again" => Self::Again { call: call.ok_or_else(|| needs("call"))?, arguments },
            "pause" => Self::Pause,
            "continue" => Self::Continue,
            "step" => Self::Step { step: Step::Into, hold },
            "step_over" => Self::Step { step: Step::Over, hold },
            "step_out" => Self::Step { step: Step::Out, hold },
            "break" => Self::Break { filter: filter.ok_or_else(|| needs("filter"))? },
            "toggle_break" => Self::ToggleBreak { id: id.ok_or_else(|| needs("id"))? },
            "delete_break" => Self::DeleteBreak { id: id.ok_or_else(|| needs("id"))? },
            "input" => Self::Input { text: text.ok_or_else(|| needs("text"))? },
            _ => return Err(format!("there is no op `{op}`")),
        })
    }
}

/// A field that does not belong, or is null, would otherwise be ignored and turn an edit into a plain approval.
fn check_fields(op: &str, line: &str) -> Result<(), String> {
    let fields: &[&str] = match op {
        "approve" => &["hold", "call", "arguments"],
        "deny" => &["hold", "call"],
        "answer" => &["hold", "call", "result"],
        "raise" => &["hold", "limit"],
        "always" | "break" => &["filter"],
        "cancel" => &["run", "call"],
        "stop" => &["run"],
        "message" => &["run", "text"],
        "again" => &["call", "arguments"],
        "pause" | "continue" => &[],
        "step" | "step_over" | "step_out" => &["hold"],
        "toggle_break" | "delete_break" => &["id"],
        "input" => &["text"],
        _ => return Ok(()),
    };
    let members = Json::parse(line).ok().and_then(|json| json.members()).ok_or("a command is a JSON object")?;
    members.iter().try_for_each(|(key, value)| match key.as_str() {
        "op" | "reason" => Ok(()),
        key if !fields.contains(&key) => Err(format!("`{op}` has no field `{key}`")),
        key if value.as_str() == "null" => Err(format!("`{key}` cannot be null")),
        _ => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_field_is_not_a_plain_approval() {
        for (field, cause) in
            [(r#""argument": {}"#, "no field"), (r#""result": "x""#, "no field"), (r#""arguments": null"#, "null")]
        {
            let error = Command::parse(&format!(r#"{{"op": "approve", "call": 6, {field}}}"#)).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_missing_field_is_named() {
        assert_eq!(Command::parse(r#"{"op": "answer", "hold": 1}"#).unwrap_err(), "`answer` needs `result`");
    }
}
