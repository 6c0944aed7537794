//! A regular expression in a script.

use std::error::Error;

use regex_automata::{PatternID, meta::Regex, util::syntax};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text that a step's patterns captured.
pub type Captures<'a> = Vec<(&'a str, &'a str)>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Pattern(String, Regex);

impl Pattern {
    /// The text of each named group, if the pattern matches.
    pub fn captures<'a>(&'a self, text: &'a str) -> Option<Captures<'a>> {
        let mut found = self.1.create_captures();
        self.1.captures(text, &mut found);
        let group = |name| (name, found.get_group_by_name(name).map_or("", |span| &text[span.range()]));
        found.is_match().then(|| self.1.group_info().pattern_names(PatternID::ZERO).flatten().map(group).collect())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        // The `regex` crate would build a one-pass table, which takes 700 KB for each pattern with `\w` in a group.
        let (config, syntax) = (Regex::config().onepass(false), syntax::Config::new().case_insensitive(true));
        let regex = Regex::builder().configure(config).syntax(syntax).build(&pattern).map_err(|error| {
            // The last line has the cause, and the others repeat the pattern.
            let error = error.source().unwrap_or(&error).to_string();
            format!("invalid pattern: {}", error.lines().last().unwrap_or_default().trim_start_matches("error: "))
        })?;
        Ok(Self(pattern, regex))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
