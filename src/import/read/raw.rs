//! A JSON value that has been found, and is decoded only as far as it is asked to be.

use std::{borrow::Cow, cell::RefCell};

use rustc_hash::FxHashMap;

use crate::{
    event::{Micros, Name},
    text::{Lossy, decode},
};

/// The bytes of a value. Empty for one that is absent.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a>(pub &'a [u8]);

impl<'a> Raw<'a> {
    /// It is there, and not `null`.
    pub fn is_set(self) -> bool {
        !matches!(self.0, b"" | b"null")
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub fn is_true(self) -> bool {
        self.word() == b"true"
    }

    pub fn set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    pub fn or(self, other: Self) -> Self {
        self.set().unwrap_or(other)
    }

    /// A string without its quotes and with its escapes, or any other value as it is.
    pub fn word(self) -> &'a [u8] {
        if let [b'"', inner @ .., b'"'] = self.0 { inner } else { self.0 }
    }

    /// A string's text, nothing for `null`, and the JSON of any other value.
    pub fn text(self) -> Cow<'a, str> {
        if self.is_string()
            && self.0.contains(&b'\\')
            && let Ok(Lossy(text)) = serde_json::from_slice(self.0)
        {
            return text;
        }
        decode(self.set().unwrap_or_default().word())
    }

    /// A string that is not empty, as a name that shares its text with recent equals.
    pub fn name(self) -> Option<Name> {
        const REMEMBERED: usize = 1024;
        thread_local!(static NAMES: RefCell<FxHashMap<Box<[u8]>, Name>> = RefCell::default());
        (self.is_string() && !self.word().is_empty()).then(|| {
            NAMES.with_borrow_mut(|names| {
                names.get(self.0).cloned().unwrap_or_else(|| {
                    if names.len() >= REMEMBERED {
                        names.clear();
                    }
                    names.entry(self.0.into()).or_insert(self.text().into()).clone()
                })
            })
        })
    }

    /// A number, in quotes or not.
    pub fn number<T: std::str::FromStr>(self) -> Option<T> {
        str::from_utf8(self.word()).ok()?.parse().ok()
    }

    /// A whole number, even if it is written as `12.0`.
    pub fn count(self) -> Option<u64> {
        self.number().or_else(|| self.number().map(|float: f64| float as u64))
    }

    /// An RFC 3339 time, or 0.
    pub fn time(self) -> Micros {
        let time = jiff::fmt::temporal::DateTimeParser::new().parse_timestamp(self.set().map_or(&[][..], Self::word));
        time.ok().and_then(|time| time.as_microsecond().try_into().ok()).unwrap_or_default()
    }
}
