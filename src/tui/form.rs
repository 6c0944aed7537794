//! Text that the operator types: one line, a message, or a call's arguments with a field for each.

use anyhow::{Context, Result, ensure};
use crossterm::event::KeyEvent;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::theme::PLAIN;
use crate::event::Json;

/// Longer text is edited in an editor only.
const LONGEST_INLINE: usize = 64 * 1024;
/// A string longer than this is the one that an editor opens, rather than all the arguments.
const LONG_STRING: usize = 80;

pub struct Field {
    pub name: String,
    pub area: TextArea<'static>,
    /// Text that is too long for `area`.
    pub bulk: Option<String>,
    /// The argument as it was, which is kept to the byte if its text does not change.
    original: Option<Json>,
}

impl Field {
    fn new(name: &str, text: &str, original: Option<Json>) -> Self {
        let bulk = (text.len() > LONGEST_INLINE).then(|| text.to_owned());
        let mut area = TextArea::from(if bulk.is_some() { "" } else { text }.split('\n'));
        area.set_cursor_line_style(PLAIN);
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.move_cursor(CursorMove::Bottom);
        area.move_cursor(CursorMove::End);
        Self { name: name.into(), area, bulk, original }
    }

    pub fn text(&self) -> String {
        self.bulk.clone().unwrap_or_else(|| self.area.lines().join("\n"))
    }

    fn is_string(&self) -> bool {
        self.original.as_ref().is_some_and(|json| json.read::<String>().is_ok())
    }

    fn value(&self) -> Result<Json> {
        match (&self.original, self.text()) {
            (Some(original), text) if original.to_text() == text => Ok(original.clone()),
            (_, text) if self.is_string() => Ok(Json::of(&text)),
            (_, text) => Json::parse(&text).with_context(|| format!("`{}` is not valid JSON", self.name)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// In the footer.
    Line,
    Text,
    /// A field for each argument.
    Arguments,
    /// All the arguments in one field.
    Json,
}

pub struct Form {
    /// Safe text.
    pub title: String,
    /// What Enter does, in a word or two.
    pub verb: &'static str,
    pub shape: Shape,
    /// Never empty.
    pub fields: Vec<Field>,
    pub at: usize,
    pub error: Option<String>,
    /// What Tab could not choose between.
    pub choices: Option<String>,
    /// What had been typed when Up brought back an earlier line.
    pub typed: String,
}

impl Form {
    pub fn line(title: impl Into<String>, text: &str) -> Self {
        let mut form = Self { shape: Shape::Line, ..Self::text(title, "", text) };
        form.fields[0].area.set_wrap_mode(WrapMode::None);
        form
    }

    pub fn text(title: impl Into<String>, verb: &'static str, text: &str) -> Self {
        let fields = vec![Field::new("", text, None)];
        Self {
            title: title.into(),
            verb,
            shape: Shape::Text,
            fields,
            at: 0,
            error: None,
            choices: None,
            typed: String::new(),
        }
    }

    pub fn arguments(title: impl Into<String>, verb: &'static str, arguments: &str) -> Self {
        let mut form = Self { shape: Shape::Json, ..Self::text(title, verb, arguments) };
        let members = Json::parse(arguments).ok().and_then(|json| json.members()).unwrap_or_default();
        if !members.is_empty() {
            form.fields = members.into_iter().map(|(name, it)| Field::new(&name, &it.to_text(), Some(it))).collect();
            form.shape = Shape::Arguments;
        }
        form
    }

    pub fn field(&self) -> &Field {
        &self.fields[self.at]
    }

    pub fn set_text(&mut self, text: &str) {
        let field = &mut self.fields[self.at];
        let wrap = field.area.wrap_mode();
        *field = Field::new(&field.name, text, field.original.clone());
        field.area.set_wrap_mode(wrap);
    }

    pub fn json(&self) -> Result<Json> {
        let json = match self.shape {
            Shape::Arguments => Json::parse(&format!("{{{}}}", self.members()?.join(","))),
            _ => Json::parse(&self.field().text()),
        };
        let json = json.context("the arguments are not valid JSON")?;
        ensure!(json.members().is_some(), "the arguments must be a JSON object");
        Ok(json)
    }

    fn members(&self) -> Result<Vec<String>> {
        self.fields.iter().map(|field| Ok(format!("{}:{}", Json::of(&field.name), field.value()?))).collect()
    }

    /// Changes between a field for each argument and one for all.
    pub fn toggle_json(&mut self) -> Result<()> {
        let (title, verb) = (self.title.clone(), self.verb);
        *self = match self.shape {
            Shape::Arguments => {
                let text = format!("{{\n  {}\n}}", self.members()?.join(",\n  "));
                Self { shape: Shape::Json, ..Self::text(title, verb, &text) }
            }
            Shape::Json => Self::arguments(title, verb, self.json()?.as_str()),
            Shape::Line | Shape::Text => return Ok(()),
        };
        Ok(())
    }

    /// Chooses what an editor should open: a long or lone string as plain text, and otherwise all the JSON.
    pub fn aim_for_editor(&mut self) -> Result<()> {
        let strings = self.fields.iter().enumerate().filter(|(_, field)| field.is_string());
        let longest = strings.map(|(at, field)| (field.text().len(), at)).max();
        match longest.filter(|&(len, _)| len > LONG_STRING || self.fields.len() == 1) {
            Some((_, at)) => self.at = at,
            None if self.shape == Shape::Arguments => self.toggle_json()?,
            None => {}
        }
        Ok(())
    }

    pub fn suffix(&self) -> &'static str {
        let is_json = self.shape == Shape::Json || (self.shape == Shape::Arguments && !self.field().is_string());
        if is_json { ".json" } else { ".md" }
    }

    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = if self.shape == Shape::Line { text.trim_end_matches('\n').replace('\n', " ") } else { text };
        let field = &mut self.fields[self.at];
        if text.len() > LONGEST_INLINE || field.bulk.is_some() {
            let whole = field.text() + &text;
            self.set_text(&whole);
        } else {
            field.area.insert_str(text);
        }
    }

    /// Takes a key that edits, by its name in the key table.
    pub fn edit(&mut self, name: &str, key: KeyEvent) {
        let count = self.fields.len();
        let field = &mut self.fields[self.at];
        let before = field.area.cursor();
        match name {
            "Tab" => self.at = (self.at + 1) % count,
            "Shift-Tab" => self.at = (self.at + count - 1) % count,
            _ if field.bulk.is_some() => {}
            "Ctrl-j" | "Alt-Enter" if self.shape == Shape::Line => {}
            "Ctrl-j" | "Alt-Enter" => field.area.insert_newline(),
            "Ctrl-u" => drop(field.area.delete_line_by_head()),
            "Up" | "Down" => {
                field.area.input(key);
                if field.area.cursor() == before {
                    self.at = self.at.saturating_add_signed(if name == "Up" { -1 } else { 1 }).min(count - 1);
                }
            }
            _ => drop(field.area.input(key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_edited_argument_changes() {
        let mut form =
            Form::arguments("", "", r#"{"note": "a\r\n\u0042", "n": 1.10, "n": 12345678901234567890123, "s": "1"}"#);
        form.at = 3;
        form.paste("\"2\r\n");
        let json = r#"{"note":"a\r\n\u0042","n":1.10,"n":12345678901234567890123,"s":"1\"2\n"}"#;
        assert_eq!(form.json().unwrap().as_str(), json);
        form.at = 1;
        form.paste("x");
        assert_eq!(form.json().unwrap_err().to_string(), "`n` is not valid JSON");
    }
}
