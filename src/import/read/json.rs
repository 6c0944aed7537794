//! Finds values in JSON without decoding them.
//!
//! Unlike a deserialiser, it says where a value lies, tells a cut from damage, skips any depth without recursion, and
//! passes over a field of an unexpected type. Strings are searched for their end and not checked.

use std::{borrow::Cow, cell::RefCell, fmt};

use rustc_hash::FxHashMap;
use serde::{Deserializer, de::Visitor};

use crate::event::{Micros, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The bytes ended first.
    Short,
    Broken,
}

pub type Scan<T = ()> = Result<T, Flaw>;

pub struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: if bytes.starts_with("\u{FEFF}".as_bytes()) { 3 } else { 0 } }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// Moves to the next byte that is not spacing.
    #[inline]
    pub fn peek(&mut self) -> Scan<u8> {
        loop {
            match *self.bytes.get(self.at).ok_or(Flaw::Short)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline]
    pub fn take(&mut self) -> Scan<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// Scans a value with `scan`, and returns all of it.
    pub fn whole(&mut self, scan: impl FnOnce(&mut Self) -> Scan) -> Scan<Raw<'a>> {
        self.peek()?;
        let start = self.at;
        scan(self)?;
        Ok(Raw(&self.bytes[start..self.at]))
    }

    pub fn value(&mut self) -> Scan<Raw<'a>> {
        self.whole(Self::skip)
    }

    pub fn put(&mut self, field: &mut Raw<'a>) -> Scan {
        self.value().map(|value| *field = value)
    }

    /// Calls `member` with each key, to scan or skip its value. Anything but an object is skipped.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &'a [u8]) -> Scan) -> Scan {
        self.sequence(b'{', b'}', |scanner| {
            if scanner.peek()? != b'"' {
                return Err(Flaw::Broken);
            }
            let start = scanner.at + 1;
            scanner.string()?;
            let key = &scanner.bytes[start..scanner.at - 1];
            if scanner.take()? == b':' { member(scanner, key) } else { Err(Flaw::Broken) }
        })
    }

    /// Calls `item` to scan or skip each item. Anything but an array is skipped.
    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Scan) -> Scan {
        self.sequence(b'[', b']', item)
    }

    /// The members of an object that have these names.
    pub fn fields<const N: usize>(&mut self, names: [&str; N]) -> Scan<[Raw<'a>; N]> {
        let mut fields = [Raw::default(); N];
        self.object(|scanner, key| match names.iter().position(|name| name.as_bytes() == key) {
            Some(index) => scanner.put(&mut fields[index]),
            None => scanner.skip(),
        })?;
        Ok(fields)
    }

    #[inline]
    fn sequence(&mut self, open: u8, close: u8, mut each: impl FnMut(&mut Self) -> Scan) -> Scan {
        if self.peek()? != open {
            return self.skip();
        }
        self.at += 1;
        if self.peek()? == close {
            return self.take().map(drop);
        }
        loop {
            each(self)?;
            match self.take()? {
                b',' => {}
                byte if byte == close => return Ok(()),
                _ => return Err(Flaw::Broken),
            }
        }
    }

    pub fn skip(&mut self) -> Scan {
        let mut depth = 0_usize;
        loop {
            match self.peek()? {
                b'"' => self.string()?,
                b'{' | b'[' => {
                    self.at += 1;
                    if !matches!(self.peek()?, b'}' | b']') {
                        depth += 1;
                        continue;
                    }
                    self.at += 1;
                }
                _ => self.scalar()?,
            }
            loop {
                if depth == 0 {
                    return Ok(());
                }
                match self.take()? {
                    b',' | b':' => break,
                    b'}' | b']' => depth -= 1,
                    _ => return Err(Flaw::Broken),
                }
            }
        }
    }

    #[inline]
    fn string(&mut self) -> Scan {
        let mut at = self.at + 1;
        loop {
            at += memchr::memchr2(b'"', b'\n', &self.bytes[at..]).ok_or(Flaw::Short)?;
            if self.bytes[at] == b'\n' {
                return Err(Flaw::Broken);
            }
            let backslashes = self.bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
            at += 1;
            if backslashes.is_multiple_of(2) {
                self.at = at;
                return Ok(());
            }
        }
    }

    fn scalar(&mut self) -> Scan {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
        let len = self.bytes[self.at..].iter().take_while(is_part).count();
        self.at += len;
        if len > 0 { Ok(()) } else { Err(Flaw::Broken) }
    }
}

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

    pub fn fields<const N: usize>(self, names: [&str; N]) -> [Self; N] {
        Scanner::new(self.0).fields(names).unwrap_or([Self::default(); N])
    }

    pub fn get(self, name: &str) -> Self {
        self.fields([name])[0]
    }

    /// Empty for anything but an array.
    pub fn items(self) -> Vec<Self> {
        let mut items = Vec::new();
        _ = Scanner::new(self.0).array(|scanner| scanner.value().map(|item| items.push(item)));
        items
    }

    /// A string's text, nothing for `null`, and the JSON of any other value.
    pub fn text(self) -> Cow<'a, str> {
        if self.is_string() && self.0.contains(&b'\\') {
            // As bytes, since programs that cut text short leave halves of surrogate pairs.
            if let Ok(text) = serde_json::Deserializer::from_slice(self.0).deserialize_bytes(Lossy) {
                return text.into();
            }
        }
        String::from_utf8_lossy(self.set().unwrap_or_default().word())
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

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = br#"{"a": "x\\", "b": [1, {"c": "\"}"}, [], -2.5e3], "d": null, "e": "\ud83d \u00e9"}"#;

    #[test]
    fn finds_members_past_escapes_and_brackets_in_strings() {
        let [a, b, d, e, absent] = Raw(SAMPLE).fields(["a", "b", "d", "e", "z"]);
        assert_eq!([a.text(), b.items()[1].get("c").text()], ["x\\", "\"}"]);
        assert_eq!(b.items()[3].number(), Some(-2500.0));
        assert!(e.text().ends_with("\u{FFFD} é"));
        assert!(!d.is_set() && !absent.is_set());
    }

    #[test]
    fn tells_a_cut_from_damage() {
        for len in 0..SAMPLE.len() {
            assert_eq!(Scanner::new(&SAMPLE[..len]).skip(), Err(Flaw::Short));
            assert_eq!(Scanner::new(&SAMPLE[..len]).fields(["b"]).err(), Some(Flaw::Short));
        }
        for damaged in ["{\"a\": \"x\n\"}", r#"{"a": [1 {"b": 2}]}"#, r#"{"a": ,}"#] {
            assert_eq!(Scanner::new(damaged.as_bytes()).skip(), Err(Flaw::Broken));
        }
    }

    #[test]
    fn skips_any_depth() {
        let deep = format!(r#"{{"a": {}{}, "b": 7}}"#, "[".repeat(1_000_000), "]".repeat(1_000_000));
        assert_eq!(Raw(deep.as_bytes()).get("b").count(), Some(7));
    }
}
