//! The keys of the filter language, and the patterns that they take.

use std::{borrow::Cow, cmp::Ordering, fmt};

use anyhow::{Context, Result, bail, ensure};
use regex::{Regex, RegexBuilder};
use wildmatch::WildMatch;

use crate::{
    event::{Body, Kind, Status},
    text::{Lossy, suggestion},
};

const KEYS: [&str; 13] =
    ["tool", "agent", "under", "args", "model", "depth", "status", "type", "finding", "cost", "tokens", "seq", "run"];

/// The values of `finding:`.
pub const FINDINGS: [&str; 8] =
    ["repeat", "cycle", "undelivered", "ignored_failure", "cut_off", "bad_call", "context", "error"];

#[derive(Clone, Debug)]
pub enum Term {
    Text(Needle),
    Args(Needle),
    Tool(Glob),
    Agent(Glob),
    Under(Glob),
    Model(Glob),
    Type(Glob),
    Finding(Glob),
    Status(StatusPattern),
    Depth(Comparison),
    Cost(Comparison),
    Tokens(Comparison),
    Seq(Comparison),
    Run(Comparison),
}

impl Term {
    pub(super) fn new(key: Option<&str>, value: &str) -> Result<Self> {
        let Some(key) = key else { return Needle::new(value).map(Self::Text) };
        if !KEYS.contains(&key) {
            let hint = suggestion(key, KEYS);
            bail!("there is no filter key `{key}`{hint} (keys: {}; quote text that has a colon)", KEYS.join(", "));
        }
        ensure!(!value.is_empty(), "`{key}:` needs a value");
        let number = || Comparison::new(value).with_context(|| format!("`{key}:` needs a number, such as `{key}:>1`"));
        Ok(match key {
            "tool" => Self::Tool(Glob::new(value)),
            "agent" => Self::Agent(Glob::new(value)),
            "under" => Self::Under(Glob::new(value)),
            "model" => Self::Model(Glob::new(value)),
            "args" => Self::Args(Needle::new(value)?),
            "type" => Self::Type(Glob::among(key, value, Kind::NAMES)?),
            "finding" => Self::Finding(Glob::among(key, value, &FINDINGS)?),
            "status" => {
                let value = if value == "error" { "failed" } else { value };
                Self::Status(StatusPattern(Glob::among(key, value, &Status::ALL.map(Status::name))?))
            }
            "depth" => Self::Depth(number()?),
            "cost" => Self::Cost(number()?),
            "tokens" => Self::Tokens(number()?),
            "seq" => Self::Seq(number()?),
            _ => Self::Run(number()?),
        })
    }
}

/// A whole name, in which `*` and `?` are wild.
#[derive(Clone, Debug)]
pub struct Glob(WildMatch);

impl Glob {
    fn new(pattern: &str) -> Self {
        Self(WildMatch::new(pattern))
    }

    fn among(key: &str, pattern: &str, values: &[&str]) -> Result<Self> {
        let glob = Self::new(pattern);
        let hint = suggestion(pattern, values.iter().copied());
        let is_known = values.iter().any(|value| glob.matches(value));
        ensure!(is_known, "there is no {key} `{pattern}`{hint} (one of: {})", values.join(", "));
        Ok(glob)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }

    /// Matches `provider/model` with or without the provider.
    pub fn matches_model(&self, model: &str) -> bool {
        self.matches(model) || model.split_once('/').is_some_and(|(_, bare)| self.matches(bare))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `failed` takes in every kind of failure.
#[derive(Clone, Debug)]
pub struct StatusPattern(Glob);

impl StatusPattern {
    pub fn matches(&self, status: Status) -> bool {
        self.0.matches(status.name()) || (status.is_error() && self.0.matches(Status::Failed.name()))
    }
}

/// Text to look for, in any case.
#[derive(Clone, Debug)]
pub struct Needle {
    text: String,
    regex: Regex,
}

impl Needle {
    pub fn new(text: &str) -> Result<Self> {
        let regex = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        Ok(Self { text: text.to_owned(), regex: regex.context("the text to look for is too long")? })
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    /// Also looks inside the decoded strings, so that an escape such as `\u0041` hides nothing from a rule.
    pub fn is_in_json(&self, json: &str) -> bool {
        self.is_in(json) || (json.contains('\\') && strings(json).any(|string| self.is_in(&string)))
    }

    pub fn is_in_body(&self, body: &Body) -> bool {
        self.is_in(&body.text)
            || self.is_in(&body.reasoning)
            || body.arguments.as_ref().is_some_and(|arguments| self.is_in_json(arguments.as_str()))
    }
}

/// Every string in a JSON text, decoded. Parsing it whole would lose duplicate keys and fail on deep nesting.
fn strings(mut json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        json = &json[json.find('"')?..];
        let mut stream = serde_json::Deserializer::from_str(json).into_iter();
        let Lossy(string) = stream.next()?.ok()?;
        json = &json[stream.byte_offset()..];
        Some(string)
    })
}

impl fmt::Display for Needle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `2`, `>1`, `<=0.50`.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    accepts: fn(Ordering) -> bool,
    value: f64,
}

impl Comparison {
    fn new(text: &str) -> Option<Self> {
        let number = text.trim_start_matches(['<', '>', '=']);
        let accepts = match &text[..text.len() - number.len()] {
            "" | "=" => Ordering::is_eq,
            ">" => Ordering::is_gt,
            ">=" => Ordering::is_ge,
            "<" => Ordering::is_lt,
            "<=" => Ordering::is_le,
            _ => return None,
        };
        let value = number.trim_start_matches('$').parse().ok().filter(|value: &f64| value.is_finite())?;
        Some(Self { accepts, value })
    }

    pub fn holds(&self, actual: f64) -> bool {
        (self.accepts)(actual.total_cmp(&self.value))
    }

    /// For a figure that is only a lower bound: the answer, if no higher figure would change it.
    pub fn holds_from(&self, least: f64) -> Option<bool> {
        let answer = self.holds(least);
        (answer == self.holds(f64::INFINITY) && answer == self.holds(self.value.max(least))).then_some(answer)
    }
}
