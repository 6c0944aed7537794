//! Colours and indents JSON from its text, so that numbers, order and duplicate keys stay as they were written.

use std::borrow::Cow;

use ratatui::{style::Style, text::Span};

use super::{Doc, cells};
use crate::{
    event::Json,
    text::{count, visible},
    tui::theme::{ACCENT, GOOD, LITERAL, MUTED, PLAIN},
};

/// What a long run of base64 is, in a few words.
pub fn blob(text: &str) -> Option<String> {
    let data_url = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let (kind, data) = data_url.filter(|(kind, _)| kind.len() < 64).unwrap_or(("base64", text));
    let sample = data.as_bytes().get(..512)?;
    let is_mixed = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit].map(|is| sample.iter().any(is));
    let is_base64 = is_mixed == [true; 3] && data.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=-_".contains(&b));
    is_base64.then(|| format!("[{}, {}B]", visible(kind), count(data.len() as u64 / 4 * 3)))
}

/// Strings, punctuation and what lies between, without spacing. The text need not be valid or complete.
fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        json = json.trim_ascii_start();
        let (bytes, is_punctuation) = (json.as_bytes(), |byte: &u8| b"{}[],:".contains(byte));
        let len = match bytes.first()? {
            b'"' => {
                let is_escaped = |at: usize| bytes[..at].iter().rev().take_while(|&&b| b == b'\\').count() % 2 == 1;
                memchr::memchr_iter(b'"', bytes).skip(1).find(|&at| !is_escaped(at)).map(|at| at + 1)
            }
            first if is_punctuation(first) => Some(1),
            _ => bytes.iter().position(|byte| is_punctuation(byte) || byte.is_ascii_whitespace()),
        };
        let token;
        (token, json) = json.split_at(len.unwrap_or(json.len()));
        Some(token)
    })
}

impl Doc {
    /// On one line if it fits, and otherwise a member to a line.
    pub fn json(&mut self, json: &str) {
        let is_short = json.len() + json.len() / 4 <= self.format.width;
        let (mut tokens, mut depth) = (tokens(json).peekable(), 0_usize);
        let (mut line, mut indent): (Vec<(Cow<str>, Style)>, _) = (Vec::new(), 0);
        while let Some(token) = tokens.next().filter(|_| !self.is_full()) {
            let next = tokens.peek().copied();
            let (opens, closes_next) = (matches!(token, "{" | "["), matches!(next, Some("}" | "]")));
            line.push(match token.as_bytes()[0] {
                b'"' if next == Some(":") => (token.into(), ACCENT),
                b'"' => self.summary(token.trim_matches('"')).map_or((token.into(), GOOD), |it| (it.into(), MUTED)),
                b':' => (": ".into(), MUTED),
                b',' if is_short => (", ".into(), MUTED),
                b'{' | b'}' | b'[' | b']' | b',' => (token.into(), MUTED),
                _ => (token.into(), LITERAL),
            });
            depth = (depth + usize::from(opens)).saturating_sub(closes_next.into());
            if next.is_none() || !is_short && (token == "," || opens != closes_next) {
                self.flow(indent + 2, line.drain(..));
                indent = (2 * depth).min(self.format.width / 2);
                line.push((" ".repeat(indent).into(), PLAIN));
            }
        }
    }

    pub(super) fn summary(&self, text: &str) -> Option<String> {
        if self.format.is_exact { None } else { blob(text) }
    }

    /// An argument to a line, with each string as plain text.
    pub fn arguments(&mut self, arguments: &str) {
        match Json::parse(arguments).map(|json| json.members()) {
            Ok(Some(members)) if members.is_empty() => self.text("no arguments", MUTED),
            Ok(Some(members)) => self.members(&members, |doc, value| doc.value(value)),
            Ok(None) => self.json(arguments),
            Err(_) => self.text(arguments, PLAIN),
        }
    }

    /// Names in a column, and whatever `fill` makes of each value beside them.
    pub(super) fn members<T>(&mut self, members: &[(String, T)], fill: impl Fn(&mut Self, &T)) {
        let widest = self.format.width / 3;
        let fits = |name: &str| {
            Some(name).filter(|name| name.len() < widest && name.bytes().all(|b| b.is_ascii_graphic())).map(cells)
        };
        let column = members.iter().filter_map(|(name, _)| fits(name)).max().unwrap_or(0) + 2;
        for (name, value) in members {
            if fits(name).is_none() {
                self.text(name, ACCENT);
            }
            self.labelled(fits(name).map_or("", |_| name), ACCENT, column, |doc| fill(doc, value));
        }
    }

    pub(super) fn value(&mut self, value: &Json) {
        let Ok(text) = value.read::<String>() else { return self.json(value.as_str()) };
        if let Some(summary) = self.summary(&text) {
            self.text(&summary, MUTED);
        } else if text.contains('\n') {
            self.nest(Span::styled("│ ", MUTED), Span::styled("│ ", MUTED), |doc| doc.text(&text, PLAIN));
        } else {
            let style = if text.len() < self.format.width { GOOD } else { PLAIN };
            self.flow(1, [("\"", MUTED), (&text, style), ("\"", MUTED)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Format, *};

    fn laid_out(fill: impl FnOnce(&mut Doc)) -> String {
        let mut doc = Doc::new(Format { width: 30, limit: 99, ..Format::default() });
        fill(&mut doc);
        doc.to_text()
    }

    #[test]
    fn json_keeps_its_spelling() {
        let text = laid_out(|doc| doc.json(r#"{"n":1.10,"n":[],"s":{"q\"":"a, b\\"},"cut":"of"#));
        let lines = ["{", r#"  "n": 1.10,"#, r#"  "n": [],"#, r#"  "s": {"#, r#"    "q\"": "a, b\\""#, "  },"];
        assert_eq!(text, format!("{}\n  \"cut\": \"of\n", lines.join("\n")));
    }

    #[test]
    fn strings_are_plain_text_and_base64_is_a_size() {
        let arguments = format!(r#"{{"task": "one\ntwo", "image": "data:image/png;base64,{}"}}"#, "aB3/".repeat(1000));
        assert_eq!(
            laid_out(|doc| doc.arguments(&arguments)),
            "task   │ one\n       │ two\nimage  [image/png, 3.0kB]\n"
        );
        assert_eq!(blob(&"x".repeat(1000)), None);
    }
}
