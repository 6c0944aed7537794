//! Markdown, tool output and differences.

use ratatui::{style::Style, text::Span};
use tui_markdown::{Options, StyleSheet};

use super::{Doc, cells};
use crate::{
    compare::{self, Change},
    event::Json,
    text::plural,
    tui::theme::{self, ACCENT, ASIDE, FAILED, GOOD, MUTED, PLAIN, STRONG},
};

/// Markdown is parsed whole, so longer text is shown as it is.
const LONGEST_MARKDOWN: usize = 64 * 1024;
/// Unchanged lines kept on each side of a change.
const CONTEXT: usize = 2;

#[derive(Clone)]
struct Sheet;

impl StyleSheet for Sheet {
    fn heading(&self, _: u8) -> Style {
        STRONG.underlined()
    }

    fn heading_marker(&self, _: u8) -> &str {
        ""
    }

    fn code(&self) -> Style {
        ACCENT
    }

    fn link(&self) -> Style {
        PLAIN.underlined()
    }

    fn blockquote(&self) -> Style {
        PLAIN.italic()
    }

    fn metadata_block(&self) -> Style {
        ASIDE
    }

    fn html(&self) -> Style {
        PLAIN
    }

    fn table_header(&self) -> Style {
        STRONG
    }

    fn table_border(&self) -> Style {
        theme::own(MUTED)
    }

    fn list_marker(&self) -> Style {
        theme::own(MUTED)
    }
}

fn is_json(text: &str) -> bool {
    let text = text.trim_ascii();
    let is_enclosed =
        matches!((text.bytes().next(), text.bytes().last()), (Some(b'{'), Some(b'}')) | (Some(b'['), Some(b']')));
    is_enclosed && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

impl Doc {
    /// What a person or a model wrote.
    pub fn prose(&mut self, text: &str) {
        if text.len() > LONGEST_MARKDOWN || text.trim().is_empty() || is_json(text) || self.summary(text).is_some() {
            return self.output(text);
        }
        // Prompts mean their line breaks, which Markdown would join.
        let text = text.replace("\r\n", "\n").replace('\n', "  \n");
        let options = Options::new(Sheet).table_width(self.format.width.try_into().unwrap_or(u16::MAX));
        for line in tui_markdown::from_str_with_options(&text, &options).lines {
            let lead = line.spans.first().map_or("", |span| &span.content);
            let is_marker = lead.bytes().all(|byte| b" ->.0123456789".contains(&byte)) && line.spans.len() > 1;
            let spans = line.spans.iter().map(|span| (&span.content, line.style.patch(span.style)));
            self.flow(if is_marker { cells(lead) } else { 0 }, spans);
        }
    }

    /// What a tool returned.
    pub fn output(&mut self, text: &str) {
        match self.summary(text) {
            Some(summary) => self.text(&summary, MUTED),
            None if text.is_empty() => self.text("(empty)", MUTED),
            None if is_json(text) => self.json(text),
            None => self.text(text.trim_end_matches(['\r', '\n']), PLAIN),
        }
    }

    /// Changed lines as `-` and `+`, with the changed words picked out.
    pub fn diff(&mut self, old: &str, new: &str) {
        let lines = compare::lines(old, new);
        for block in lines.chunk_by(|a, b| (a.0 == Change::Same) == (b.0 == Change::Same)) {
            let without = |other| block.iter().filter(|line| line.0 != other).map(|line| line.1).collect::<String>();
            if block[0].0 == Change::Same {
                self.unchanged(block);
            } else {
                let (old, new) = (without(Change::Added), without(Change::Removed));
                let words = compare::words(&old, &new);
                for (change, text, sign, style) in
                    [(Change::Removed, &old, "- ", FAILED), (Change::Added, &new, "+ ", GOOD)]
                {
                    if !text.is_empty() {
                        self.nest(Span::styled(sign, style), Span::styled(sign, style), |doc| doc.side(&words, change));
                    }
                }
            }
        }
    }

    fn unchanged(&mut self, lines: &[(Change, &str)]) {
        let is_elided = |at: usize| lines.len() > 2 * CONTEXT + 1 && (CONTEXT..lines.len() - CONTEXT).contains(&at);
        self.labelled("", PLAIN, 2, |doc| {
            for (at, (_, line)) in lines.iter().enumerate() {
                if doc.format.is_exact || !is_elided(at) {
                    doc.text(line.trim_end_matches(['\r', '\n']), PLAIN);
                } else if at == CONTEXT {
                    doc.text(&format!("… {} alike", plural(lines.len() - 2 * CONTEXT, "line")), theme::own(MUTED));
                }
            }
        });
    }

    /// The old text of a word diff for `Removed`, or the new one for `Added`.
    pub fn side(&mut self, words: &[(Change, &str)], side: Change) {
        let changed = if side == Change::Added { theme::ADDED } else { theme::REMOVED };
        let own = words.iter().filter(|word| word.0 == side || word.0 == Change::Same);
        let mut spans: Vec<_> =
            own.map(|&(change, text)| (text, if change == side { changed } else { PLAIN })).collect();
        spans.last_mut().into_iter().for_each(|last| last.0 = last.0.strip_suffix('\n').unwrap_or(last.0));
        self.flow(0, spans);
    }

    /// Every argument that differs, and with `is_whole` the others too.
    pub fn changed_arguments(&mut self, old: &str, new: &str, is_whole: bool) {
        let members = |text| Json::parse(text).ok()?.members();
        let (Some(mut before), Some(after)) = (members(old), members(new)) else { return self.diff(old, new) };
        let mut take = |name: &str| Some(before.remove(before.iter().position(|member| member.0 == name)?).1);
        let mut pairs: Vec<_> = after.into_iter().map(|(name, new)| (name.clone(), (take(&name), Some(new)))).collect();
        pairs.extend(before.into_iter().map(|(name, old)| (name, (Some(old), None))));
        pairs.retain(|(_, (old, new))| is_whole || old != new);
        self.members(&pairs, |doc, (old, new)| {
            // Strings are compared as text, unless that would hide that one is no longer a string, or is empty.
            let string = |value: &Option<Json>| value.as_ref()?.read::<String>().ok().filter(|text| !text.is_empty());
            let raw = |value: &Option<Json>| value.as_ref().map(Json::to_string).unwrap_or_default();
            match (new, string(old).zip(string(new))) {
                (Some(same), _) if old == new => doc.labelled("", PLAIN, 2, |doc| doc.value(same)),
                (_, Some((old, new))) => doc.diff(&old, &new),
                (_, None) => doc.diff(&raw(old), &raw(new)),
            }
        });
    }
}
