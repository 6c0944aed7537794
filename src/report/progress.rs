//! One line for an event, as progress when there is no screen.

use super::words::{arguments, decision, name};
use crate::{
    event::{Bodies, Decided, Held, Kind, Stage, Status, Verdict},
    text::{duration, one_line},
    tree::{Row, Tree},
};

const WIDTH: usize = 100;
const DEEPEST_INDENT: u32 = 12;

/// A safe plain line, indented by depth. `None` for an event that is not worth one.
pub fn describe(tree: &Tree, row: Row, bodies: &dyn Bodies) -> Option<String> {
    let event = tree.event(row);
    let (run, call) = (event.run.and_then(|run| tree.run(run)), event.call.and_then(|call| tree.call(call)));
    let body = || bodies.shown(tree.entry(row).body);
    let text = || one_line(&body().text, WIDTH);
    let tool = || call.map(|call| name(&call.tool)).unwrap_or_default();
    let (sign, what, detail) = match &event.kind {
        Kind::Start(_) => ("●", "started".into(), text()),
        Kind::Message(_) => ("»", "was told".into(), text()),
        Kind::Call(call) if !call.delegation => ("→", format!("calls {}", tool()), arguments(&body(), WIDTH)),
        Kind::Outcome(outcome) if call.is_none_or(|call| call.runs.is_empty()) => match outcome.status {
            Status::Done => ("←", format!("got from {}", tool()), text()),
            status => (status.glyph(), format!("{} {}", tool(), status.words()), text()),
        },
        Kind::Response(response) => {
            let error = one_line(response.error.as_ref()?, WIDTH);
            let retry = response.retry_ms.map(|ms| format!(", retrying in {}", duration(ms.saturating_mul(1000))));
            ("✗", format!("request failed{}", retry.unwrap_or_default()), error)
        }
        Kind::Held(held) if held.stage == Stage::Call => ("◆", waits(held, &tool()), arguments(&body(), WIDTH)),
        Kind::Held(held) => ("◆", waits(held, &tool()), text()),
        Kind::Decided(decided) if lets_go(decided) => {
            ("◇", "goes on".into(), joined(&[&tool(), &decision(decided)], " "))
        }
        Kind::End(end) => (end.status.glyph(), end.status.words(), text()),
        Kind::Note(note) => (if note.error || note.warning { "!" } else { "·" }, String::new(), text()),
        Kind::Rejected(rejected) => ("!", "command rejected".into(), one_line(&rejected.reason, WIDTH)),
        _ => return None,
    };
    let indent = 2 * run.map_or(0, |run| run.depth.min(DEEPEST_INDENT)) as usize;
    let agent = run.map(|run| name(run.name())).unwrap_or_default();
    let replayed = if event.replayed { "(replayed)" } else { "" };
    let subject = joined(&[&agent, &what, replayed], " ");
    Some(format!("{:indent$}{sign} {}", "", joined(&[&subject, &detail], ": ")))
}

fn joined(parts: &[&str], separator: &str) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

fn waits(held: &Held, tool: &str) -> String {
    match held.stage {
        Stage::Call => format!("is held before {tool}"),
        Stage::Result => format!("is held on the result of {tool}"),
        Stage::Request => "is held before a model request".into(),
        Stage::Limit => "is held at a limit".into(),
        Stage::Question => "asks".into(),
    }
}

/// A denial or an answer is told by its result.
fn lets_go(decided: &Decided) -> bool {
    let ends_a_wait = decided.verdict == Verdict::Approved && decided.hold.is_some();
    ends_a_wait || matches!(decided.verdict, Verdict::Edited | Verdict::Raised)
}
