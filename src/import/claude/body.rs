//! Reads back what a transcript's events point at.

use crate::{
    event::Body,
    import::{
        content::{self, append, tagged},
        read::{Part, Raw, lines},
    },
};

pub fn decode(value: Raw, part: Part) -> Body {
    match part {
        Part::Arguments => Body::of_call(&value.text()),
        Part::Reply | Part::Answer if value.0.starts_with(b"{") => reply(value),
        Part::Result => Body::text(content::text(value)),
        _ => Body::text(untagged(content::text(value))),
    }
}

/// The text and reasoning on those lines that belong to the same response as the first.
fn reply(stretch: Raw) -> Body {
    let (mut body, mut first) = (Body::default(), None);
    for line in lines::values(stretch.0) {
        let [id, content] = line.get("message").fields(["id", "content"]);
        if *first.get_or_insert(id.0) != id.0 {
            continue;
        }
        if content.is_string() {
            append(&mut body.text, &content.text());
        }
        for [text, thinking] in content.items().into_iter().map(|block| block.fields(["text", "thinking"])) {
            append(&mut body.text, &text.text());
            append(&mut body.reasoning, &thinking.text());
        }
    }
    body
}

/// A command as it was typed, and a notice without its markup.
fn untagged(text: String) -> String {
    let tags: &[&str] = match text.split_once('>').map(|(opening, _)| opening) {
        Some("<command-name" | "<command-message") => {
            let [name, arguments] = ["command-name", "command-args"].map(|tag| tagged(&text, tag).unwrap_or_default());
            return format!("{name} {arguments}").trim_end().to_owned();
        }
        Some("<task-notification") => &["summary", "result"],
        Some("<local-command-stdout") => &["local-command-stdout"],
        Some("<bash-input" | "<bash-stdout") => &["bash-input", "bash-stdout", "bash-stderr"],
        _ => &[],
    };
    let pieces: Vec<_> = tags.iter().filter_map(|tag| tagged(&text, tag)).collect();
    if pieces.is_empty() { text } else { pieces.join("\n") }
}
