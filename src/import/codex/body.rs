//! Reads back what a rollout's events point at.

use crate::{
    event::Body,
    import::{
        content::{self, append},
        read::{Part, Raw, lines},
    },
};

pub fn decode(value: Raw, part: Part) -> Body {
    match part {
        Part::Arguments => Body::of_call(&value.text()),
        Part::Reply | Part::Answer => reply(value),
        // The arguments of `spawn_agent`.
        Part::Prompt => Body::text(Raw(value.text().as_bytes()).get("message").text()),
        Part::Note if value.0.starts_with(b"{") => Body::text(failure(value)),
        Part::Message => Body::text(payload(content::text(value))),
        Part::Result | Part::Note => Body::text(content::text(value)),
    }
}

/// A message between agents, without the lines that address it.
fn payload(message: String) -> String {
    let payload = message.strip_prefix("Message Type: ").and_then(|rest| rest.split_once("\nPayload:\n"));
    payload.map(|(_, payload)| payload.to_owned()).unwrap_or(message)
}

/// The model's messages and reasoning on some lines.
fn reply(stretch: Raw) -> Body {
    let mut body = Body::default();
    for line in lines::values(stretch.0) {
        let [kind, role, content, summary] = line.get("payload").fields(["type", "role", "content", "summary"]);
        match (kind.word(), role.word()) {
            (b"message", b"assistant") => append(&mut body.text, &content::text(content)),
            (b"reasoning", _) => {
                [summary, content].iter().for_each(|it| append(&mut body.reasoning, &content::text(*it)))
            }
            _ => {}
        }
    }
    body
}

/// A command that failed, with its output. Any other item is shown as it is.
fn failure(item: Raw) -> String {
    let [command, code, output, stderr] = item.fields(["command", "exit_code", "aggregated_output", "stderr"]);
    let Some(last) = command.items().pop().or(command.set()) else { return item.text().into_owned() };
    let mut text = format!("{} exited with code {}", last.text(), code.text());
    append(&mut text, &output.or(stderr).text());
    text
}
