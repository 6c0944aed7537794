//! The one language for views, breakpoints, rules and assertions. `docs/filters.md` describes it.

mod parse;
mod term;

use std::{fmt, str::FromStr};

use anyhow::{Result, bail};
pub use term::{Comparison, FINDINGS, Glob, Needle, StatusPattern, Term};

use crate::text::suggestion;

/// Something that a filter can be tried on.
pub trait Subject {
    /// `None` where the answer is unknown or only guessed.
    fn test(&self, term: &Term) -> Option<bool>;
}

#[derive(Clone, Debug)]
pub struct Filter {
    source: String,
    expression: Expression,
}

#[derive(Clone, Debug)]
enum Expression {
    Term(Term),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

/// The tools and agents that exist, for catching a misspelt rule.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub tools: Vec<String>,
    pub agents: Vec<String>,
}

impl Filter {
    /// `None` if it might match, depending on something unknown.
    pub fn test(&self, subject: &impl Subject) -> Option<bool> {
        self.expression.test(subject)
    }

    pub fn matches(&self, subject: &impl Subject) -> bool {
        self.test(subject) == Some(true)
    }

    pub fn terms(&self) -> Vec<&Term> {
        let (mut terms, mut stack) = (Vec::new(), vec![&self.expression]);
        while let Some(expression) = stack.pop() {
            match expression {
                Expression::Term(term) => terms.push(term),
                Expression::Not(inner) => stack.push(inner),
                Expression::All(parts) | Expression::Any(parts) => stack.extend(parts.iter().rev()),
            }
        }
        terms
    }

    /// Refuses what cannot work in an allow, ask or deny rule, which would otherwise fail open.
    pub fn check_rule(&self) -> Result<()> {
        for term in self.terms() {
            match term {
                Term::Text(word) => bail!("a rule needs a key before `{word}`, such as `tool:{word}` or `args:{word}`"),
                Term::Status(_) | Term::Finding(_) | Term::Type(_) => {
                    bail!("a rule decides a call before it runs, so it cannot use `status:`, `type:` or `finding:`")
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Refuses a `tool:`, `agent:` or `under:` that matches none of the names.
    pub fn check_names(&self, names: &Names) -> Result<()> {
        for term in self.terms() {
            let (what, glob, known) = match term {
                Term::Tool(glob) => ("tool", glob, &names.tools),
                Term::Agent(glob) | Term::Under(glob) => ("agent", glob, &names.agents),
                _ => continue,
            };
            if !known.iter().any(|name| glob.matches(name)) {
                let hint = suggestion(&glob.to_string(), known.iter().map(String::as_str));
                bail!("no {what} matches `{glob}`{hint}");
            }
        }
        Ok(())
    }

    /// A term that matches `value`, quoted if it has to be.
    pub fn term(key: &str, value: &str) -> String {
        if !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "_-./@".contains(c)) {
            format!("{key}:{value}")
        } else {
            format!("{key}:\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
        }
    }
}

impl Expression {
    fn test(&self, subject: &impl Subject) -> Option<bool> {
        let (parts, decisive) = match self {
            Self::Term(term) => return subject.test(term),
            Self::Not(inner) => return inner.test(subject).map(|matched| !matched),
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
        };
        let mut outcome = Some(!decisive);
        for part in parts {
            match part.test(subject) {
                Some(value) if value == decisive => return Some(decisive),
                Some(_) => {}
                None => outcome = None,
            }
        }
        outcome
    }
}

impl FromStr for Filter {
    type Err = anyhow::Error;

    fn from_str(source: &str) -> Result<Self> {
        Ok(Self { source: source.trim().to_owned(), expression: parse::expression(source)? })
    }
}

impl From<Needle> for Filter {
    fn from(needle: Needle) -> Self {
        Self { source: needle.to_string(), expression: Expression::Term(Term::Text(needle)) }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.source)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A call to `book_hotel` by an agent whose name is unknown.
    struct Booking;

    impl Subject for Booking {
        fn test(&self, term: &Term) -> Option<bool> {
            match term {
                Term::Tool(glob) => Some(glob.matches("book_hotel")),
                Term::Args(needle) | Term::Text(needle) => Some(needle.is_in_json(r#"{"at": "Blue \u0042ay: 1"}"#)),
                Term::Depth(comparison) => Some(comparison.holds(2.0)),
                _ => None,
            }
        }
    }

    fn test(source: &str) -> Option<bool> {
        source.parse::<Filter>().unwrap().test(&Booking)
    }

    fn error(source: &str) -> String {
        source.parse::<Filter>().and_then(|filter| filter.check_rule()).unwrap_err().to_string()
    }

    #[test]
    fn terms_combine_as_in_a_search_box() {
        for source in ["tool:book_*", "tool:x or depth:>1", "-tool:x depth:2", "-(tool:x OR depth:<=1)", r#""bay: 1""#]
        {
            assert_eq!(test(source), Some(true), "{source}");
        }
        for source in ["tool:book", "tool:book_* depth:1", "tool:x depth:2 or tool:y", r#"-args:"blue bay""#] {
            assert_eq!(test(source), Some(false), "{source}");
        }
    }

    #[test]
    fn half_a_surrogate_pair_hides_no_escape_from_a_rule() {
        assert!(Needle::new("rm -rf").unwrap().is_in_json(r#"{"note": "\ud800", "run": "\ud800; \u0072m -rf"}"#));
    }

    #[test]
    fn an_unknown_stays_unknown_only_where_it_matters() {
        let sources = ["agent:a", "-agent:a", "agent:a tool:book_*", "agent:a tool:x", "agent:a or tool:book_*"];
        assert_eq!(sources.map(test), [None, None, None, Some(false), Some(true)]);
    }

    #[test]
    fn errors_name_the_cause() {
        for (source, cause) in [
            ("tol:x", "did you mean `tool`?"),
            ("book", "`tool:book`"),
            ("tool:", "needs a value"),
            ("(tool:a", "`(` is not closed"),
            ("tool:a)", "`)` closes nothing"),
            ("tool:a or", "a term is missing"),
            ("args:\"a", "quote is not closed"),
            ("depth:deep", "needs a number"),
            ("status:faild", "did you mean `failed`?"),
            ("status:failed", "cannot use"),
            ("", "a term is missing"),
            (&"(".repeat(10_000), "nested"),
        ] {
            assert!(error(source).contains(cause), "{source}: {}", error(source));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_filter_that_parses_reads_back_the_same(source in r#"(tool:|args:|depth:| or |[-()" \\*>1aé])*"#) {
            if let Ok(filter) = source.parse::<Filter>() {
                prop_assert_eq!(test(&filter.to_string()), filter.test(&Booking));
            }
        }

        #[test]
        fn any_value_can_be_quoted(value in "\\PC{1,20}") {
            let filter: Filter = Filter::term("args", &value).parse().unwrap();
            prop_assert!(matches!(filter.terms()[..], [Term::Args(needle)] if needle.to_string() == value));
        }
    }
}
