//! Replaces what a pattern matches, however it is spelt: plainly, with escapes, or in base64.
//!
//! Finding is the slow part and runs on every core. Replacing goes in order, so that the numbers never vary.

use std::{
    borrow::Cow,
    cmp::Reverse,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use regex::Regex;
use rustc_hash::FxHashMap;

use super::encodings::{Unescaped, base64_parts, base64_remnants, base64_runs, base64_text, is_binary, scalars};
use crate::{
    event::{Body, Json},
    text::span,
};

/// How many encodings within one another are undone.
const DEEPEST: u32 = 8;

pub struct Finder<'a> {
    /// Each with whether it has matched.
    patterns: Vec<(&'a Regex, AtomicBool)>,
}

/// A body, and what was found in it.
pub struct MarkedBody {
    arguments: Option<MarkedJson>,
    reasoning: Marked,
    text: Marked,
    data: Option<MarkedJson>,
}

/// With the place and the value of each key, string and number that has a match.
struct MarkedJson(Json, Vec<(Range<usize>, Marked)>);

struct Marked {
    text: String,
    found: Vec<Found>,
}

struct Found {
    range: Range<usize>,
    /// What it stands for once decoded. `None` for binary data.
    value: Option<String>,
    depth: u32,
}

impl<'a> Finder<'a> {
    pub fn new(patterns: &'a [Regex]) -> Self {
        Self { patterns: patterns.iter().map(|pattern| (pattern, false.into())).collect() }
    }

    pub fn unmatched(&self) -> Vec<&'a Regex> {
        self.patterns.iter().filter(|(_, has_matched)| !has_matched.load(Relaxed)).map(|&(it, _)| it).collect()
    }

    pub fn mark(&self, Body { arguments, reasoning, text, data }: Body) -> MarkedBody {
        let [arguments, data] = [arguments, data].map(|json| Some(self.json(json?)));
        let [reasoning, text] = [reasoning, text].map(|text| Marked { found: self.find(&text, 0), text });
        MarkedBody { arguments, reasoning, text, data }
    }

    fn json(&self, json: Json) -> MarkedJson {
        let (source, mut previous) = (if self.patterns.is_empty() { "" } else { json.as_str() }, 0..0);
        let mark = |token: Range<usize>| {
            let key = std::mem::replace(&mut previous, token.clone());
            let raw = &source[token.clone()];
            let inside = raw.strip_prefix('"').map_or(raw, |rest| &rest[..rest.len() - 1]);
            let value = Unescaped::of_json(inside).map_or(Cow::Borrowed(inside), |it| it.text.into());
            let is_named = source[key.end..token.start].trim() == ":"
                && self.straddles(&source[key.start..token.end], key.len(), token.start - key.start);
            let whole = || vec![Found { range: 0..value.len(), value: Some(value.to_string()), depth: 0 }];
            let found = if is_named { whole() } else { self.find(&value, 0) };
            (!found.is_empty()).then(|| (token, Marked { text: value.into(), found }))
        };
        let marked = scalars(source).filter_map(mark).collect();
        MarkedJson(json, marked)
    }

    /// Whether a pattern such as `"pin":\s*\d+` reaches from a member's key into its value.
    fn straddles(&self, member: &str, key_end: usize, value_start: usize) -> bool {
        let straddles = |pattern: &Regex| {
            pattern.find_iter(member).take_while(|it| it.start() < key_end).any(|it| it.end() > value_start)
        };
        let found = self.patterns.iter().find(|(pattern, _)| straddles(pattern));
        found.inspect(|(_, has_matched)| has_matched.store(true, Relaxed)).is_some()
    }

    fn find(&self, text: &str, depth: u32) -> Vec<Found> {
        if self.patterns.is_empty() || text.is_empty() {
            return Vec::new();
        }
        let mut found = Vec::new();
        // In a URL's query, `+` stands for a space.
        let spaced = text.contains('+').then(|| text.replace('+', " "));
        for (pattern, has_matched) in &self.patterns {
            let matches = pattern.find_iter(text).chain(spaced.iter().flat_map(|spaced| pattern.find_iter(spaced)));
            for it in matches.filter(|it| !it.is_empty()) {
                has_matched.store(true, Relaxed);
                found.push(Found { range: it.range(), value: Some(it.as_str().into()), depth });
            }
        }
        if depth == DEEPEST {
            return found;
        }
        if let Some(unescaped) = Unescaped::of(text) {
            let inner = self.find(&unescaped.text, depth + 1).into_iter();
            found.extend(inner.map(|it| Found { range: unescaped.source(it.range), ..it }));
            return found;
        }
        for range in base64_runs(text) {
            let run = &text[range.clone()];
            let search = |part: &str, decoded: String| {
                let has_match = !self.find(&decoded, depth + 1).is_empty();
                has_match.then(|| Found { range: span(text, part), value: Some(decoded), depth })
            };
            match base64_text(run) {
                Some(decoded) => found.extend(search(run, decoded)),
                None if is_binary(run) => found.push(Found { range, value: None, depth }),
                None => {
                    // Between the parts that match, base64 may follow a prefix of any length.
                    let search_gap = |gap: &str| (0..4).find_map(|at| search(gap, base64_remnants(gap.get(at..)?)?));
                    let mut from = range.start;
                    for part in base64_parts(run).filter_map(|part| search(part, base64_text(part)?)) {
                        found.extend(text.get(from..part.range.start).and_then(search_gap));
                        from = from.max(part.range.end);
                        found.push(part);
                    }
                    found.extend(search_gap(&text[from..range.end]));
                }
            }
        }
        found
    }
}

pub struct Redactor<'a> {
    finder: &'a Finder<'a>,
    /// Placeholders count up in order of appearance, since a hash would let a guess be checked.
    numbers: FxHashMap<String, usize>,
}

impl<'a> Redactor<'a> {
    pub fn new(finder: &'a Finder) -> Self {
        Self { finder, numbers: FxHashMap::default() }
    }

    /// `None` if there is nothing to replace.
    pub fn text(&mut self, text: &str) -> Option<String> {
        let found = self.finder.find(text, 0);
        (!found.is_empty()).then(|| self.replace(Marked { text: text.into(), found }))
    }

    pub fn body(&mut self, MarkedBody { arguments, reasoning, text, data }: MarkedBody) -> Body {
        Body {
            arguments: arguments.map(|json| self.json(json)),
            reasoning: self.replace(reasoning),
            text: self.replace(text),
            data: data.map(|json| self.json(json)),
        }
    }

    /// The result is valid, and the rest keeps its spelling.
    fn json(&mut self, MarkedJson(json, marked): MarkedJson) -> Json {
        let (source, mut out, mut copied) = (json.as_str(), String::new(), 0);
        for (token, value) in marked {
            out.extend([&source[copied..token.start], Json::of(&self.replace(value)).as_str()]);
            copied = token.end;
        }
        if copied == 0 { json } else { Json::parse(&(out + &source[copied..])).expect("only scalars were replaced") }
    }

    fn replace(&mut self, Marked { text, mut found }: Marked) -> String {
        if found.is_empty() {
            return text;
        }
        found.sort_by_key(|it| (it.range.start, Reverse(it.range.end)));
        let (mut found, mut out, mut copied) = (found.into_iter().peekable(), String::new(), 0);
        while let Some(mut first) = found.next() {
            while let Some(next) = found.next_if(|next| next.range.start < first.range.end) {
                let range = first.range.start..first.range.end.max(next.range.end);
                first = Found { range, ..if next.depth > first.depth { next } else { first } };
            }
            out += &text[copied..first.range.start];
            let next = self.numbers.len() + 1;
            out += &match first.value {
                Some(value) => format!("[redacted-{}]", self.numbers.entry(value).or_insert(next)),
                None => format!("[{} bytes of binary data removed]", first.range.len() / 4 * 3),
            };
            copied = first.range.end;
        }
        out + &text[copied..]
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD};
    use proptest::prelude::*;

    use super::*;

    fn texts<const N: usize>(patterns: &[&str], texts: [&str; N]) -> [String; N] {
        let patterns: Vec<_> = patterns.iter().map(|pattern| Regex::new(pattern).unwrap()).collect();
        let finder = Finder::new(&patterns);
        let mut redactor = Redactor::new(&finder);
        texts.map(|text| redactor.text(text).unwrap_or_else(|| text.into()))
    }

    fn json(pattern: &str, json: &str) -> String {
        let patterns = [Regex::new(pattern).unwrap()];
        let finder = Finder::new(&patterns);
        Redactor::new(&finder).json(finder.json(Json::parse(json).unwrap())).to_string()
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
    fn a_match_is_found_in_a_query_and_in_named_entities() {
        let spellings = ["?q=Zo%C3%AB+Bay&n=1", "?q=Zo&euml;&#32;Bay&n=1", "?q=Zoë+Bay&n=1"];
        assert_eq!(texts(&["Zoë Bay"], spellings), ["?q=[redacted-1]&n=1"; 3]);
        assert_eq!(texts(&["😀"], [r"\ud83d\ude00 %F0%9F%98%80 &; %e"]), ["[redacted-1] [redacted-1] &; %e"]);
    }

    #[test]
    fn base64_is_told_from_the_words_around_it() {
        let line = STANDARD.encode("The guest would like a room by the sea in Kochi.");
        let found = texts(&["Kochi"], [&format!("{line}\nThanks"), "/city/SW4gS29jaGku/rooms"]);
        assert_eq!(found, ["[redacted-1]\nThanks", "/city/[redacted-2]/rooms"]);
    }

    #[test]
    fn a_match_is_found_in_base64_among_bytes_that_are_not_text() {
        let [latin, packed] =
            [&b"Zo\xeb <zoe+x@example.org>"[..], b"\0\xff\x01zoe+x@example.org"].map(|it| STANDARD.encode(it));
        assert_eq!(texts(&[r"[\w+]+@[\w.]+"], [&latin, &packed]), ["[redacted-1]", "[redacted-2]"]);
        for prefix in ["_", "u/", "id_", "user/"] {
            assert_eq!(texts(&[r"zoe\+x@example\.org"], [&format!("{prefix}{latin}")]), ["[redacted-1]"]);
        }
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
        let path = format!("/Users/ada{}", "/projects/trip-2027".repeat(10));
        assert_eq!(texts(&["Kochi"], [&path]), [&*path]);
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
