//! Finds values in JSON without decoding them.
//!
//! Unlike a deserialiser, it says where a value lies, tells a cut from damage, skips any depth without recursion, and
//! passes over a field of an unexpected type. Strings are searched for their end and not checked.

use super::Raw;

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

    /// Most strings are keys and ids, which end before a call to `memchr` would pay.
    #[inline(always)]
    fn string(&mut self) -> Scan {
        const WORDS: usize = 5;
        const ONES: u64 = u64::MAX / 255;
        let mut at = self.at + 1;
        for _ in 0..WORDS {
            let Some(word) = self.bytes[at..].first_chunk().copied().map(u64::from_le_bytes) else { break };
            // The lowest bit that is set lies in the first byte that is a quote or a line break.
            let [quotes, breaks] = [b'"', b'\n'].map(|byte| word ^ (ONES * u64::from(byte)));
            let stops = ((quotes.wrapping_sub(ONES) & !quotes) | (breaks.wrapping_sub(ONES) & !breaks)) & (ONES << 7);
            if stops != 0 {
                at += stops.trailing_zeros() as usize / 8;
                if self.bytes[at] != b'"' || self.bytes[at - 1] == b'\\' {
                    break;
                }
                self.at = at + 1;
                return Ok(());
            }
            at += 8;
        }
        self.long_string()
    }

    #[inline(never)]
    fn long_string(&mut self) -> Scan {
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
            at = past_escaped_quotes(self.bytes, at);
        }
    }

    fn scalar(&mut self) -> Scan {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
        let len = self.bytes[self.at..].iter().take_while(is_part).count();
        self.at += len;
        if len > 0 { Ok(()) } else { Err(Flaw::Broken) }
    }
}

impl Raw<'_> {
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
}

/// Skips blocks in which no string can end. Code and JSON within a string have a quote every few bytes, and
/// searching anew after each is slow. Written without branches, so that it compiles to vector instructions.
fn past_escaped_quotes(bytes: &[u8], mut at: usize) -> usize {
    const BLOCK: usize = 32;
    while let Some(window) = bytes[at - 2..].first_chunk::<{ BLOCK + 2 }>() {
        let may_end = |i: usize| {
            let is_escaped = (window[i + 1] == b'\\') & (window[i] != b'\\');
            ((window[i + 2] == b'"') & !is_escaped) | (window[i + 2] == b'\n')
        };
        if (0..BLOCK).fold(0, |any, i| any | u8::from(may_end(i))) != 0 {
            break;
        }
        at += BLOCK;
    }
    at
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
    fn a_string_full_of_escapes_ends_where_serde_says() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String =
                (0..rng.usize(..200)).filter_map(|_| rng.choice(['"', '\\', 'a', 'b', 'é', '\n'])).collect();
            let json = serde_json::json!({"a": text, "b": "x".repeat(40)}).to_string();
            assert_eq!(Raw(json.as_bytes()).get("a").text(), text);
        }
    }

    #[test]
    fn skips_any_depth() {
        let deep = format!(r#"{{"a": {}{}, "b": 7}}"#, "[".repeat(1_000_000), "]".repeat(1_000_000));
        assert_eq!(Raw(deep.as_bytes()).get("b").count(), Some(7));
    }
}
