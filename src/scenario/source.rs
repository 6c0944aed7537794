//! A TOML file, and errors that point into it.

use std::{fs::File, io::Read, ops::Range, path::Path};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::starred::starred;
use crate::text::{closest, visible};

const MOST_BYTES: u64 = 4 << 20;

pub struct Source {
    name: String,
    text: String,
}

/// Reads a scenario, or a file that it names.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(length as u64 <= MOST_BYTES, "{} is over the limit of {} MB", path.display(), MOST_BYTES >> 20);
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("{} is not UTF-8; save it as UTF-8", path.display()))?;
    // TOML keeps the CR of a line break inside a long string, which would change what a model is told.
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path.display().to_string(), read(path)?))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let (cause, help) = explain(error.message());
            self.error(error.span().unwrap_or_default(), &cause, &help)
        })
    }

    pub fn top(&self) -> Place<'_> {
        Place { source: self, path: Vec::new() }
    }

    fn error(&self, span: Range<usize>, cause: &str, help: &str) -> Error {
        // Of a value that spans lines, the first is enough.
        let length = self.text.get(span.clone()).and_then(|text| text.lines().next()).map_or(0, str::len);
        let mark = AnnotationKind::Primary.span(span.start..span.start + length);
        let snippet = Snippet::source(starred(&self.text)).path(&self.name).annotation(mark);
        let help = (!help.is_empty()).then(|| Level::HELP.message(help));
        let report = Level::ERROR.no_name().primary_title(cause).element(snippet).elements(help);
        anyhow!("{}", visible(&Renderer::plain().render(&[report])))
    }
}

/// Turns what serde or the TOML parser says into a cause and a suggestion.
pub fn explain(message: &str) -> (String, String) {
    const TYPES: [(&str, &str); 6] = [
        ("a sequence", "a list"),
        ("a map", "a table"),
        ("struct", "a table for"),
        ("f64", "a number"),
        ("a nonzero u64", "a whole number above 0"),
        ("a nonzero u16", "a whole number from 1 to 65535"),
    ];
    let plain = |types: &str| TYPES.iter().fold(types.to_owned(), |text, (rust, plain)| text.replace(rust, plain));
    match message.rsplit_once(", expected ") {
        Some((cause, expected)) if cause.starts_with("unknown ") => {
            let word = cause.split('`').nth(1).unwrap_or_default();
            let cause = cause.replacen("unknown field", "unknown key", 1).replacen("variant", "value", 1);
            (cause, choices(word, expected.split('`').skip(1).step_by(2)))
        }
        // Without the value, which may be a credential.
        Some((cause, expected)) if cause.starts_with("invalid type") => {
            (format!("wrong type: expected {}", plain(expected)), String::new())
        }
        Some((cause, expected)) if cause.starts_with("invalid value") => {
            (format!("{cause}, expected {}", plain(expected)), String::new())
        }
        Some((cause, _)) if cause.contains("unicode value") || cause.contains("escape") => {
            (message.into(), r"a backslash begins an escape; write \\, or put the text in 'single quotes'".into())
        }
        _ if message.contains("recursion") => ("tables and lists can be nested at most 80 deep".into(), String::new()),
        _ => (message.replacen("missing field", "missing key", 1), String::new()),
    }
}

/// What to write in place of `word`.
pub fn choices<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match [word, &word.to_lowercase()].into_iter().find_map(|word| closest(word, known.iter().copied())) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "none is defined".into(),
        None if known.len() > 20 => format!("expected one of `{}` and others", known[..20].join("`, `")),
        None => format!("expected one of `{}`", known.join("`, `")),
    }
}

/// A path of keys and indices into a file. Its line is looked up only when there is an error.
#[derive(Clone)]
pub struct Place<'a> {
    source: &'a Source,
    path: Vec<String>,
}

impl Place<'_> {
    pub fn at(&self, key: impl ToString) -> Self {
        let mut inner = self.clone();
        inner.path.push(key.to_string());
        inner
    }

    /// Points at this value, or at the nearest table around it if it is absent.
    pub fn error(&self, cause: impl AsRef<str>, help: impl AsRef<str>) -> Error {
        self.source.error(self.span(), cause.as_ref(), help.as_ref())
    }

    fn span(&self) -> Range<usize> {
        let Ok(top) = DeTable::parse(&self.source.text) else { return 0..0 };
        let top = DeValue::Table(top.into_inner());
        let (mut value, mut span) = (&top, 0..0);
        for key in &self.path {
            let Some(inner) = value.get(key.as_str()).or_else(|| value.get(key.parse::<usize>().ok()?)) else { break };
            (value, span) = (inner.get_ref(), inner.span());
        }
        span
    }
}
