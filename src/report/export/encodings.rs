//! Finds JSON's scalars, escapes and base64 in a text, and undoes the last two.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

/// Four bytes, without their padding.
const SHORTEST_BASE64: usize = 6;
/// Base64 may go on after a line of this length.
const SHORTEST_WRAPPED: usize = 60;
/// From this length, base64 that is not text counts as a file, in which no pattern can be sought.
const SHORTEST_BINARY: usize = 160;
const SHORTEST_REMNANT: usize = 8;
const LONGEST_ENTITY: usize = "&CounterClockwiseContourIntegral;".len();

/// A text with one layer of JSON, URL and HTML escapes undone.
pub struct Unescaped {
    pub text: String,
    /// After each escape: the place in `text`, and the place in its source.
    shifts: Vec<(usize, usize)>,
}

impl Unescaped {
    /// `None` if there is no escape.
    pub fn of(source: &str) -> Option<Self> {
        Self::at(source, memchr::memchr3_iter(b'\\', b'%', b'&', source.as_bytes()))
    }

    /// For the inside of a JSON string, in which half a surrogate pair is no error.
    pub fn of_json(source: &str) -> Option<Self> {
        Self::at(source, memchr::memchr_iter(b'\\', source.as_bytes()))
    }

    fn at(source: &str, starts: impl Iterator<Item = usize>) -> Option<Self> {
        let (mut text, mut shifts, mut copied) = (String::new(), Vec::new(), 0);
        for start in starts {
            let Some((meant, len)) = (start >= copied).then(|| escape(&source[start..])).flatten() else { continue };
            text.reserve(source.len() - copied);
            text += &source[copied..start];
            text.push(meant);
            copied = start + len;
            shifts.push((text.len(), copied));
        }
        (copied > 0).then(|| Self { text: text + &source[copied..], shifts })
    }

    /// Where a part of `text` came from.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let passed = &self.shifts[..self.shifts.partition_point(|&(end, _)| end <= at)];
            passed.last().map_or(at, |&(end, source_end)| source_end + (at - end))
        };
        place(range.start)..place(range.end)
    }
}

/// The character that the start of `text` stands for, and the length of its escape.
fn escape(text: &str) -> Option<(char, usize)> {
    let codes = |mark: &'static str, len: usize| {
        (0..)
            .step_by(len)
            .map_while(move |at| u16::from_str_radix(text.get(at..at + len)?.strip_prefix(mark)?, 16).ok())
    };
    match text.as_bytes() {
        [b'\\', b'u', ..] => {
            let meant = char::decode_utf16(codes("\\u", 6)).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
            Some((meant, 6 * meant.len_utf16()))
        }
        [b'\\', letter, ..] => {
            let at = br#"n"\/trbf"#.iter().position(|known| known == letter)?;
            Some((b"\n\"\\/\t\r\x08\x0c"[at].into(), 2))
        }
        [b'%', ..] => {
            let bytes: Vec<_> = codes("%", 3).take(4).map(|code| code as u8).collect();
            let meant = bytes.utf8_chunks().next()?.valid().chars().next()?;
            Some((meant, 3 * meant.len_utf8()))
        }
        [b'&', rest @ ..] => {
            let end = rest.iter().take(LONGEST_ENTITY).position(|&byte| byte != b'#' && !byte.is_ascii_alphanumeric());
            let entity = text.get(..end? + 2)?;
            let meant = html_escape::decode_html_entities(entity);
            Some((meant.chars().next().filter(|_| meant != entity)?, entity.len()))
        }
        _ => None,
    }
}

/// 1 for a digit of either alphabet. A table, since every byte of an export is looked up.
static IS_DIGIT: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = (byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')) as u8;
        byte += 1;
    }
    table
};

/// The stretches of a text that may be base64.
pub fn base64_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let digit = |byte: u8| usize::from(IS_DIGIT[usize::from(byte)]);
    let line_end = move |from: usize| from + text[from..].bytes().take_while(|&byte| digit(byte) == 1).count();
    let mut end = 0;
    std::iter::from_fn(move || {
        let mut len = 0;
        let found = text[end..].bytes().position(|byte| {
            len = (len + 1) * digit(byte);
            len == SHORTEST_BASE64
        })?;
        let start = end + found + 1 - SHORTEST_BASE64;
        let mut line = start..line_end(start);
        while line.len() >= SHORTEST_WRAPPED
            && let Some(newline) = ["\n", "\r\n"].iter().find(|newline| text[line.end..].starts_with(**newline))
            && let next = line.end + newline.len()
            && line_end(next) > next
        {
            line = next..line_end(next);
        }
        end = line.end + text[line.end..].bytes().take(2).take_while(|&byte| byte == b'=').count();
        Some(start..end)
    })
}

/// What may be base64 in a run that is not: all but the word on its last line, or one part of a path or a name.
pub fn base64_parts(run: &str) -> impl Iterator<Item = &str> {
    let is_word = run.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let parts = (!is_word).then(|| {
        let lines = run.rsplit_once('\n').map(|(lines, _)| lines.trim_end());
        lines.into_iter().chain(run.split(['/', '_', '-', '\r', '\n']))
    });
    parts.into_iter().flatten()
}

/// What a run of base64 says, if that is text. A short one must have its padding, or ordinary words would pass.
pub fn base64_text(run: &str) -> Option<String> {
    if run.len() < 16 && (run.len() < SHORTEST_BASE64 || !run.len().is_multiple_of(4)) {
        return None;
    }
    let text = String::from_utf8(STANDARD_NO_PAD.decode(digits(run)).ok()?).ok()?;
    (run.len() >= 16 || !text.contains(char::is_control)).then_some(text)
}

/// The legible stretches in base64 that is not all UTF-8, one to a line. Short ones turn up in any word by chance.
pub fn base64_remnants(run: &str) -> Option<String> {
    let mut digits = digits(Some(run).filter(|run| run.len() >= 16)?);
    // Whatever follows the base64 may leave a group unfinished.
    digits.resize(digits.len().next_multiple_of(4), b'A');
    let bytes = STANDARD_NO_PAD.decode(digits).ok()?;
    let stretches = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().split(char::is_control));
    Some(stretches.filter(|it| it.len() >= SHORTEST_REMNANT).collect::<Vec<_>>().join("\n"))
}

fn digits(run: &str) -> Vec<u8> {
    let mut digits = run.as_bytes().to_vec();
    digits.retain_mut(|byte| {
        match byte {
            b'-' => *byte = b'+',
            b'_' => *byte = b'/',
            _ => {}
        }
        IS_DIGIT[usize::from(*byte)] == 1
    });
    digits
}

/// Base64 has capitals throughout, and a long path has few.
pub fn is_binary(run: &str) -> bool {
    let count = |is_kind: fn(&u8) -> bool| run.bytes().filter(is_kind).count();
    run.len() >= SHORTEST_BINARY
        && count(u8::is_ascii_digit) > 0
        && (1..6 * count(u8::is_ascii_uppercase)).contains(&count(u8::is_ascii_lowercase))
}

/// The strings and numbers in valid JSON.
pub fn scalars(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut end) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
        end = start + 1;
        if bytes[start] != b'"' {
            end += bytes[end..].iter().take_while(|byte| b"0123456789.eE+-".contains(byte)).count();
            return Some(start..end);
        }
        loop {
            end += memchr::memchr2(b'"', b'\\', &bytes[end..])? + 1;
            if bytes[end - 1] == b'"' {
                return Some(start..end);
            }
            end += 1;
        }
    })
}
