//! Replaces what a pattern matches, however it is spelt: plainly, with escapes, or in base64.

use std::{cmp::Reverse, ops::Range, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use regex::Regex;
use rustc_hash::FxHashMap;

use crate::event::Json;

/// How many encodings within one another are undone.
const DEEPEST: u32 = 8;
/// From this length, base64 that is not text counts as a file, in which no pattern can be sought.
const SHORTEST_BINARY: usize = 160;

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let json = r#"\\u[dD][89abAB]H{2}\\uH{4}|\\uH{4}|\\["\\/bfnrt]"#;
    let (url, html) = (r"%[0-7]H|%[c-fC-F]H(?:%[89abAB]H)+", r"&(?:#[0-9]+|#[xX]H+|amp|lt|gt|quot|apos);");
    built(&[json, url, html].join("|").replace('H', "[0-9a-fA-F]"))
});
static BASE64: LazyLock<Regex> =
    LazyLock::new(|| built(&r"(?:B{60,}\r?\n)+B*={0,2}|B{6,}={0,2}".replace('B', "[A-Za-z0-9+/_-]")));
/// A string or a number in valid JSON.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| built(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#));

fn built(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub struct Redactor<'a> {
    /// Each with whether it has matched.
    patterns: Vec<(&'a Regex, bool)>,
    /// Placeholders count up in order of appearance, since a hash would let a guess be checked.
    numbers: FxHashMap<String, usize>,
}

struct Found {
    range: Range<usize>,
    /// What it stands for once decoded. `None` for binary data.
    value: Option<String>,
    depth: u32,
}

impl<'a> Redactor<'a> {
    pub fn new(patterns: &'a [Regex]) -> Self {
        Self { patterns: patterns.iter().map(|pattern| (pattern, false)).collect(), numbers: FxHashMap::default() }
    }

    pub fn unmatched(&self) -> Vec<&'a Regex> {
        self.patterns.iter().filter(|(_, has_matched)| !has_matched).map(|&(pattern, _)| pattern).collect()
    }

    /// `None` if there is nothing to replace.
    pub fn text(&mut self, text: &str) -> Option<String> {
        let mut found = self.find(text, 0);
        found.sort_by_key(|it| (it.range.start, Reverse(it.range.end)));
        let (mut found, mut out, mut copied) = (found.into_iter().peekable(), String::new(), 0);
        found.peek()?;
        while let Some(mut first) = found.next() {
            while let Some(next) = found.next_if(|next| next.range.start < first.range.end) {
                let range = first.range.start..first.range.end.max(next.range.end);
                first = Found { range, ..if next.depth > first.depth { next } else { first } };
            }
            out += &text[copied..first.range.start];
            out += &match first.value {
                Some(value) => self.placeholder(value),
                None => format!("[{} bytes of binary data removed]", first.range.len() / 4 * 3),
            };
            copied = first.range.end;
        }
        Some(out + &text[copied..])
    }

    /// Redacts every key, string and number. The result is valid, and the rest keeps its spelling.
    pub fn json(&mut self, json: Json) -> Json {
        if self.patterns.is_empty() {
            return json;
        }
        let (source, mut out, mut copied) = (json.as_str(), String::new(), 0);
        let mut previous = 0..0;
        for token in TOKEN.find_iter(source) {
            let key = std::mem::replace(&mut previous, token.range());
            let raw = token.as_str();
            let value = raw.strip_prefix('"').map_or_else(|| raw.into(), |rest| unquoted(&rest[..rest.len() - 1]));
            let is_named = source[key.end..token.start()].trim() == ":"
                && self.straddles(&source[key.start..token.end()], key.len(), token.start() - key.start);
            let redacted = if is_named { Some(self.placeholder(value)) } else { self.text(&value) };
            if let Some(redacted) = redacted {
                out.extend([&source[copied..token.start()], Json::of(&redacted).as_str()]);
                copied = token.end();
            }
        }
        if copied == 0 { json } else { Json::parse(&(out + &source[copied..])).expect("only scalars were replaced") }
    }

    /// Whether a pattern such as `"pin":\s*\d+` reaches from a member's key into its value.
    fn straddles(&mut self, member: &str, key_end: usize, value_start: usize) -> bool {
        self.patterns.iter_mut().any(|(pattern, has_matched)| {
            let straddles = pattern.find_iter(member).any(|it| it.start() < key_end && it.end() > value_start);
            *has_matched |= straddles;
            straddles
        })
    }

    fn placeholder(&mut self, value: String) -> String {
        let next = self.numbers.len() + 1;
        format!("[redacted-{}]", self.numbers.entry(value).or_insert(next))
    }

    fn find(&mut self, text: &str, depth: u32) -> Vec<Found> {
        let mut found = Vec::new();
        for (pattern, has_matched) in &mut self.patterns {
            for it in pattern.find_iter(text).filter(|it| !it.is_empty()) {
                *has_matched = true;
                found.push(Found { range: it.range(), value: Some(it.as_str().into()), depth });
            }
        }
        if self.patterns.is_empty() || depth == DEEPEST {
            return found;
        }
        let unescaped = Unescaped::of(text, |_| true);
        if !unescaped.shifts.is_empty() {
            let inner = self.find(&unescaped.text, depth + 1).into_iter();
            found.extend(inner.map(|it| Found { range: unescaped.source(it.range), ..it }));
            return found;
        }
        for run in BASE64.find_iter(text) {
            // In a path or a name, the base64 is only the last part of the run.
            let last_part = run.start() + run.as_str().rfind(['/', '_', '-']).map_or(0, |at| at + 1);
            let decode = |start| base64_text(&text[start..run.end()]).map(|decoded| (start..run.end(), decoded));
            let (range, value) = match decode(run.start()) {
                None if is_binary(run.as_str()) => (run.range(), None),
                whole => match whole.or_else(|| (last_part > run.start()).then(|| decode(last_part))?) {
                    Some((range, decoded)) if !self.find(&decoded, depth + 1).is_empty() => (range, Some(decoded)),
                    _ => continue,
                },
            };
            found.push(Found { range, value, depth });
        }
        found
    }
}

/// The inside of a JSON string.
fn unquoted(inside: &str) -> String {
    if inside.contains('\\') { Unescaped::of(inside, |escape| escape.starts_with('\\')).text } else { inside.into() }
}

/// A text with one layer of escapes undone.
struct Unescaped {
    text: String,
    /// After each escape: the place in `text`, and the place in its source.
    shifts: Vec<(usize, usize)>,
}

impl Unescaped {
    fn of(source: &str, is_wanted: impl Fn(&str) -> bool) -> Self {
        let (mut text, mut shifts, mut copied) = (String::new(), Vec::new(), 0);
        for escape in ESCAPE.find_iter(source).filter(|escape| is_wanted(escape.as_str())) {
            text += &source[copied..escape.start()];
            text.push(unescape(escape.as_str()).unwrap_or(char::REPLACEMENT_CHARACTER));
            copied = escape.end();
            shifts.push((text.len(), copied));
        }
        Self { text: text + &source[copied..], shifts }
    }

    fn source(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let passed = &self.shifts[..self.shifts.partition_point(|&(end, _)| end <= at)];
            passed.last().map_or(at, |&(end, source_end)| source_end + (at - end))
        };
        place(range.start)..place(range.end)
    }
}

fn unescape(escape: &str) -> Option<char> {
    let code = |digits: &str, radix| char::from_u32(u32::from_str_radix(digits.trim_end_matches(';'), radix).ok()?);
    match escape.as_bytes() {
        b"\\n" => Some('\n'),
        [b'\\', ..] => serde_json::from_str(&format!("\"{escape}\"")).ok(),
        [b'%', ..] => {
            let bytes = escape.split('%').filter_map(|digits| u8::from_str_radix(digits, 16).ok());
            String::from_utf8(bytes.collect()).ok()?.chars().next()
        }
        [b'&', b'#', b'x' | b'X', ..] => code(&escape[3..], 16),
        [b'&', b'#', ..] => code(&escape[2..], 10),
        b"&lt;" => Some('<'),
        b"&gt;" => Some('>'),
        b"&quot;" => Some('"'),
        b"&apos;" => Some('\''),
        _ => Some('&'),
    }
}

/// What a run of base64 says, if that is text. A short one must have its padding, or ordinary words would pass.
fn base64_text(run: &str) -> Option<String> {
    if run.len() < 16 && !run.len().is_multiple_of(4) {
        return None;
    }
    let digits = run.bytes().filter(|byte| !b"=\r\n".contains(byte)).map(|byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        byte => byte,
    });
    let text = String::from_utf8(STANDARD_NO_PAD.decode(digits.collect::<Vec<_>>()).ok()?).ok()?;
    (run.len() >= 16 || !text.contains(char::is_control)).then_some(text)
}

fn is_binary(run: &str) -> bool {
    let kinds = [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit];
    run.len() >= SHORTEST_BINARY && kinds.iter().all(|is_kind| run.contains(|c| is_kind(&c)))
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use proptest::prelude::*;

    use super::*;

    fn texts<const N: usize>(patterns: &[&str], texts: [&str; N]) -> [String; N] {
        let patterns: Vec<_> = patterns.iter().map(|pattern| built(pattern)).collect();
        let mut redactor = Redactor::new(&patterns);
        texts.map(|text| redactor.text(text).unwrap_or_else(|| text.into()))
    }

    fn json(pattern: &str, json: &str) -> String {
        Redactor::new(&[built(pattern)]).json(Json::parse(json).unwrap()).to_string()
    }

    #[test]
    fn one_value_has_one_placeholder_however_it_is_spelt() {
        let encoded = STANDARD.encode("zoë@x.org");
        let spellings =
            ["zoë@x.org", r"zo\u00eb@x.org", r"zo\\u00eb@x.org", "zo%C3%AB%40x.org", "zo&#xeb;&#64;x.org", &encoded];
        assert_eq!(texts(&[r"zoë@x\.org"], spellings), ["[redacted-1]"; 6]);
        assert_eq!(texts(&[r"\w+@x"], ["a@x, b@x", "b@x 100%"]), ["[redacted-1], [redacted-2]", "[redacted-2] 100%"]);
    }

    #[test]
    fn overlapping_matches_leave_nothing_behind() {
        assert_eq!(texts(&["Blue Bay", "Bay Resort", "x*"], ["at Blue Bay Resort."]), ["at [redacted-1]."]);
    }

    #[test]
    fn base64_goes_if_it_holds_a_match_or_cannot_be_searched() {
        let letter = STANDARD.encode(format!("{} Kochi", "Dear guest,".repeat(20)));
        let wrapped = format!("{}\r\n{}", &letter[..76], &letter[76..]);
        let image = format!("data:image/png;base64,{}", STANDARD.encode((0..=255).collect::<Vec<u8>>()));
        let harmless = STANDARD.encode("Dear guest,".repeat(20));
        let expected =
            ["[redacted-1]", "[redacted-1]", "data:image/png;base64,[258 bytes of binary data removed]", &harmless];
        assert_eq!(texts(&["Kochi"], ["/city/S29jaGk="]), ["/city/[redacted-1]"]);
        assert_eq!(texts(&["Kochi"], [&letter, &wrapped, &image, &harmless]), expected);
    }

    #[test]
    fn json_stays_valid_and_keeps_its_spelling() {
        let source = r#"{"4111": 4111, "n": 1.10, "inner": "{\"card\":\"\\u0034111\"}", "half": "\ud800 4111"}"#;
        let expected = r#"{"[redacted-1]": "[redacted-1]", "n": 1.10, "inner": "{\"card\":\"[redacted-1]\"}", "half": "� [redacted-1]"}"#;
        assert_eq!(json("4111", source), expected);
        assert_eq!(json(r#""pin":\s*\d+"#, r#"{"pin": 12, "age": 12}"#), r#"{"pin": "[redacted-1]", "age": 12}"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_match_survives_in_no_surroundings(parts in [r#"(\\|\\u00|d8|%|4|&#|;|"|é|\n|QUJD|=){0,8}"#; 2], layers in 0..4) {
            let text = (0..=layers).fold(parts.join("Kochi"), |text, _| Json::of(&text).to_string());
            prop_assert!(!json("Kochi", &text).contains("ochi"));
        }
    }
}
