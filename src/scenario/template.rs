//! The two kinds of placeholder: `${VARIABLE}` from the environment, and `{name}` in canned results and scripts.

use std::{borrow::Cow, env, sync::LazyLock};

use anyhow::{Result, bail};
use regex::{Captures, Regex};

/// `${NAME}`, `${NAME:-default}`, or `${env:NAME}` as editors write it in their MCP files. `$${NAME}` is an escape.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(\$)?\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("a valid pattern")
});

/// Replaces each `${NAME}` with the variable's value. The default of `${NAME:-default}` also replaces an empty one.
pub fn expand(text: &str) -> Result<String> {
    expand_with(text, |name| env::var(name).ok())
}

fn expand_with(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut missing = None;
    let expanded = replace_references(text, |name, default| match (variable(name), default) {
        (Some(value), Some(default)) if value.is_empty() => default.into(),
        (Some(value), _) => value,
        (None, Some(default)) => default.into(),
        (None, None) => missing.get_or_insert(name.to_owned()).clone(),
    });
    match missing {
        Some(name) => bail!("the variable {name} is not set; set it, or write ${{{name}:-a default}}"),
        None => Ok(expanded),
    }
}

/// Calls `replace` with the name and default of each reference, and resolves the escapes.
fn replace_references(text: &str, mut replace: impl FnMut(&str, Option<&str>) -> String) -> String {
    if !text.contains("${") {
        return text.into();
    }
    let each = |found: &Captures| match found.get(1) {
        Some(_) => found[0][1..].to_owned(),
        None => replace(&found[2], found.get(3).map(|default| default.as_str())),
    };
    REFERENCE.replace_all(text, each).into()
}

pub(super) enum Piece<'a> {
    Literal(&'a str),
    Reference { name: &'a str, default: Option<&'a str> },
}

/// Splits `text` at its references, without reading any variable.
pub(super) fn pieces(text: &str) -> Vec<Piece<'_>> {
    if !text.contains("${") {
        return vec![Piece::Literal(text)];
    }
    let (mut pieces, mut rest) = (Vec::new(), 0);
    for found in REFERENCE.captures_iter(text).filter(|found| found.get(1).is_none()) {
        let (whole, group) = (found.get_match(), |n| found.get(n).map(|group| group.as_str()));
        pieces.push(Piece::Literal(&text[rest..whole.start()]));
        pieces.push(Piece::Reference { name: group(2).unwrap_or_default(), default: group(3) });
        rest = whole.end();
    }
    pieces.push(Piece::Literal(&text[rest..]));
    pieces
}

/// The names of the variables that `text` reads.
pub fn variables(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Reference { name, .. } => Some(name),
        Piece::Literal(_) => None,
    })
}

/// Replaces each `{name}` that `value` knows. Other braces stay, and the values are not searched again.
pub fn fill<'a>(template: &str, value: impl Fn(&str) -> Option<Cow<'a, str>>) -> String {
    let mut parts = template.split('{');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').and_then(|(name, rest)| Some((value(name)?, rest))) {
            Some((value, rest)) => filled.extend([&*value, rest]),
            None => filled.extend(["{", part]),
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String> {
        let known = [("HOST", "${EMPTY}.test"), ("EMPTY", "")];
        expand_with(text, |name| known.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn variables_expand_once() {
        assert_eq!(expanded("${HOST}/${env:EMPTY}/${EMPTY:-a}/${UNSET:-}").unwrap(), "${EMPTY}.test//a/");
        assert_eq!(expanded("$HOST $${HOST} ${1} ${file%.txt}").unwrap(), "$HOST ${HOST} ${1} ${file%.txt}");
        assert!(expanded("${HOST}${UNSET}").unwrap_err().to_string().contains("UNSET is not set"));
    }

    #[test]
    fn filling_leaves_other_braces_and_the_values_alone() {
        let value = |name: &str| (name == "city").then_some("{city}".into());
        assert_eq!(fill(r#"{"in": "{city}", "x": {y}} {"#, value), r#"{"in": "{city}", "x": {y}} {"#);
        assert_eq!(fill("{{city}}", |_| Some("Goa".into())), "{Goa}");
    }
}
