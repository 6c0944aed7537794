//! Tells a file's format from its first bytes.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use rustc_hash::FxHashSet;

use super::{
    otel::Encoding,
    read::{Flaw, Scanner, Window, lines},
};

/// How far to look for a telling key, which may follow a pasted image or a large state.
const FURTHEST: usize = 16 << 20;
/// How many lines may be damaged or of unknown types before the first telling one.
const MOST_LINES: usize = 200;

const KNOWN: &str = "bough opens:
  its own recordings, with one event a line and the keys in their order
  Claude Code transcripts (~/.claude/projects/*/*.jsonl)
  Codex rollouts (~/.codex/sessions/*/*/*/rollout-*.jsonl)
  OpenTelemetry traces: OTLP as JSON, JSON lines or protobuf, and Jaeger or Tempo downloads
  Google ADK sessions saved as JSON";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Claude,
    Codex,
    Otel(Encoding),
    Adk,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Otel(_) => "OpenTelemetry",
            Self::Adk => "ADK",
        }
    }

    pub fn of(path: &Path) -> Result<Self> {
        let (mut head, name) = (Window::head(path, 16 << 10)?, path.display());
        match head.bytes.as_slice() {
            [] => bail!("{name} is empty. {KNOWN}"),
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'P', b'K', 3, 4, ..] => {
                bail!("{name} is compressed; unpack it first. {KNOWN}")
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => bail!("{name} is in UTF-16; save it as UTF-8. {KNOWN}"),
            // The second tag is that of the first list of spans, and no JSON holds it.
            [0x0a, ..] | [0..0x0a, _, _, _, 0x0a, ..] if head.bytes.contains(&0x12) => {
                return Ok(Self::Otel(Encoding::Protobuf));
            }
            _ => {}
        }
        loop {
            match Self::of_json(&head.bytes) {
                Ok(Self::Otel(_)) if is_lines(&mut head)? => return Ok(Self::Otel(Encoding::Lines)),
                Ok(format) => return Ok(format),
                Err(flaw) => {
                    let has_more = flaw == Flaw::Short && head.bytes.len() < FURTHEST && head.grow()?;
                    ensure!(has_more, "{name} is in no known format. {KNOWN}");
                }
            }
        }
    }

    /// Goes by the outermost keys of the first objects.
    fn of_json(head: &[u8]) -> Result<Self, Flaw> {
        let mut flaw = Flaw::Broken;
        for (line, start) in std::iter::once(0).chain(lines::starts(head)).enumerate() {
            if line == MOST_LINES {
                return Err(Flaw::Broken);
            }
            // Only the first object may be a document, whose lines can begin with anything.
            let end = lines::starts(&head[start..]).next().filter(|_| start > 0).map_or(head.len(), |len| start + len);
            let (rest, mut found, mut keys) = (&head[start..end], None, FxHashSet::default());
            let mut scanner = Scanner::new(rest);
            let is_list = scanner.peek() == Ok(b'[') && scanner.take().is_ok();
            let is_object = scanner.peek() == Ok(b'{');
            let scan = scanner.object(|scanner, key| {
                keys.insert(key);
                found = Self::told_by(key, &keys, &rest[scanner.position()..]);
                if found.is_some() { Err(Flaw::Broken) } else { scanner.skip() }
            });
            match found {
                Some(format) if !is_list || matches!(format, Self::Otel(_)) => return Ok(format),
                _ if scan == Err(Flaw::Short) || (is_object && start > 0) => flaw = Flaw::Short,
                _ => {}
            }
        }
        Err(flaw)
    }

    fn told_by(key: &[u8], keys: &FxHashSet<&[u8]>, rest: &[u8]) -> Option<Self> {
        let has = |key: &str| keys.contains(key.as_bytes());
        let holds = |words: &[&str]| words.iter().any(|word| memmem::find(rest, word.as_bytes()).is_some());
        Some(match key {
            b"resourceSpans" | b"resource_spans" | b"traceID" => Self::Otel(Encoding::Document),
            b"batches" | b"data" | b"trace" | b"result" | b"spans"
                if holds(&["\"spanId\"", "\"spanID\"", "\"span_id\""])
                    && holds(&["\"spans\"", "\"operationName\""]) =>
            {
                Self::Otel(Encoding::Document)
            }
            b"events" if has("appName") || has("app_name") || holds(&["\"author\""]) => Self::Adk,
            b"parentUuid" | b"isSidechain" | b"leafUuid" | b"isSnapshotUpdate" => Self::Claude,
            _ if has("type") && has("sessionId") => Self::Claude,
            _ if has("type") && has("payload") && has("timestamp") => Self::Codex,
            _ => return None,
        })
    }
}

/// Whether a second object begins a line near the start. A file of one line is read as a document.
fn is_lines(head: &mut Window) -> Result<bool> {
    const LONGEST_FIRST_LINE: usize = 1 << 20;
    loop {
        let text = head.bytes.trim_ascii_start();
        if let Some(end) = memchr::memchr(b'\n', text).filter(|&end| !text[end..].trim_ascii().is_empty()) {
            return Ok(text[end..].trim_ascii_start().starts_with(b"{\"")
                && !matches!(text[..end].trim_ascii().last(), Some(b'[' | b',')));
        }
        if head.bytes.len() >= LONGEST_FIRST_LINE || !head.grow()? {
            return Ok(false);
        }
    }
}
