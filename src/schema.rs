//! Checks a call's arguments against its tool's JSON Schema.

use std::{collections::HashSet, fmt, sync::OnceLock};

use jsonschema::Validator;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::{event::Json, text::one_line};

const MOST_PROBLEMS: usize = 5;

#[derive(Debug)]
pub struct Schema {
    source: Json,
    /// `None` for a server's schema that does not compile. The server then has to check for itself.
    validator: OnceLock<Option<Validator>>,
}

impl Schema {
    /// It is compiled on first use, since most tools of a big server are never called.
    pub fn new(schema: &Json) -> Self {
        Self { source: schema.clone(), validator: OnceLock::new() }
    }

    /// The error is written for the model.
    pub fn check(&self, arguments: &Json) -> Result<(), String> {
        if !arguments.as_str().starts_with('{') {
            return Err("the arguments must be a JSON object".into());
        }
        // With a repeated key, the operator and the tool might each go by a different value.
        let value = arguments.read::<UniqueKeys>().and_then(|_| arguments.read::<Value>());
        let value = value.map_err(|error| format!("the arguments are not usable: {error}"))?;
        let compile = || jsonschema::validator_for(&self.source.read().ok()?).ok();
        let Some(validator) = self.validator.get_or_init(compile) else { return Ok(()) };
        if validator.is_valid(&value) {
            return Ok(());
        }
        let problems = validator.iter_errors(&value).take(MOST_PROBLEMS).map(|error| {
            let problem = error.masked_with(one_line(&error.instance().to_string(), 80)).to_string();
            match error.instance_path().as_str().strip_prefix('/') {
                Some(path) => format!("`{path}`: {problem}"),
                None => problem,
            }
        });
        Err(format!("the arguments do not match the schema: {}", problems.collect::<Vec<_>>().join("; ")))
    }
}

/// Any JSON in which no object repeats a key.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, Self)) = members.next_entry::<String, Self>()? {
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("the key `{}` appears twice", one_line(&key, 80))));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(arguments: &str) -> Result<(), String> {
        let schema = r#"{"properties": {"nights": {"type": "integer"}}, "required": ["hotel"]}"#;
        Schema::new(&Json::parse(schema).unwrap()).check(&Json::parse(arguments).unwrap())
    }

    #[test]
    fn every_problem_is_named() {
        assert_eq!(check(r#"{"hotel": "Palm Court", "nights": 123456789012345678901234567890}"#), Ok(()));
        let error = check(r#"{"nights": "two"}"#).unwrap_err();
        assert!(error.contains(r#""hotel" is a required property"#), "{error}");
        assert!(error.contains(r#"`nights`: "two" is not of type "integer""#), "{error}");
        assert_eq!(check("[]").unwrap_err(), "the arguments must be a JSON object");
    }

    #[test]
    fn a_repeated_key_is_refused_at_any_depth_and_in_any_spelling() {
        let error = check(r#"{"hotel": [{"a": 1, "\u0061": 2}]}"#).unwrap_err();
        assert!(error.contains("the key `a` appears twice"), "{error}");
    }
}
