//! OTLP in protobuf. Only the lists around the spans are walked by hand, so that no file need fit in memory. Each span
//! is decoded and then read as JSON, which keeps the conventions in one place.

use std::{ops::Range, path::Path};

use anyhow::Result;
use opentelemetry_proto::tonic::{
    common::v1::{KeyValue, any_value::Value},
    trace::v1 as otlp,
};
use prost::{Message, encoding::decode_varint};
use rayon::prelude::*;

use super::{
    attributes::READ_WHOLE,
    body,
    span::{Fields, Span},
};
use crate::{
    event::{Body, BodyRef, Hash},
    import::read::{Batch, Flaw, Part, ROUND, Raw, Scan, Scanner, Window},
};

/// The longest tag and length together.
const HEADING: usize = 20;
/// Read beyond a round at once, since its last span most likely ends within this much.
const SLACK: u64 = 64 << 10;

pub fn reader() -> impl FnMut(&Path, u64, u64) -> Result<Batch<Span>> + Send {
    let mut walker = Walker::default();
    move |path, from, len| {
        let mut window = Window::open(path, from, ROUND / 2 + SLACK, len)?;
        let (mut batch, mut ranges) = (Batch::at(from), Vec::new());
        while batch.end < len.min(from + ROUND / 2) {
            match walker.step(&window, batch.end) {
                Ok((next, span)) if next <= len => {
                    ranges.extend(span);
                    batch.end = next;
                }
                Err(Flaw::Short) if window.grow()? => {}
                // Nothing marks where the next span begins.
                _ => {
                    batch.is_torn = true;
                    break;
                }
            }
        }
        batch.is_torn |= batch.end == len && walker.ends.iter().any(|&end| end > len);
        let span = |range: &Range<usize>| {
            let bytes = &window.bytes[range.clone()];
            read(bytes, window.place(0).body(Raw(bytes), Part::Note))
        };
        batch.records = ranges.par_iter().filter_map(span).collect();
        batch.damaged = (ranges.len() - batch.records.len()) as u64;
        Ok(batch)
    }
}

#[derive(Default)]
struct Walker {
    /// Where the enclosing resource and scope end.
    ends: Vec<u64>,
}

impl Walker {
    /// Enters or passes the field at `at`. Returns where the next one is, and the place in the window of a span.
    fn step(&mut self, window: &Window, at: u64) -> Scan<(u64, Option<Range<usize>>)> {
        self.ends.retain(|&end| end > at);
        let mut rest = window.bytes.get((at - window.start) as usize..).ok_or(Flaw::Short)?;
        // The collector's file exporter puts four bytes of length before each request.
        if self.ends.is_empty() && rest.first().is_some_and(|&byte| byte < 8) {
            return Ok((at + 4, None));
        }
        let flaw = if rest.len() < HEADING { Flaw::Short } else { Flaw::Broken };
        let tag = decode_varint(&mut rest).map_err(|_| flaw)?;
        let len = match tag & 7 {
            0 => decode_varint(&mut rest).map(|_| 0).map_err(|_| flaw)?,
            1 => 8,
            2 => decode_varint(&mut rest).map_err(|_| flaw)?,
            5 => 4,
            _ => return Err(Flaw::Broken),
        };
        let start = window.end() - rest.len() as u64;
        let end = start.checked_add(len).filter(|end| self.ends.last().is_none_or(|outer| end <= outer));
        let (end, index) = (end.ok_or(Flaw::Broken)?, (start - window.start) as usize);
        match (self.ends.len(), tag >> 3, tag & 7) {
            (0, 1, 2) | (1, 2 | 1000, 2) => {
                self.ends.push(end);
                Ok((start, None))
            }
            (2, 2, 2) if end > window.end() => Err(Flaw::Short),
            (2, 2, 2) => Ok((end, Some(index..index + len as usize))),
            _ => Ok((end, None)),
        }
    }
}

fn read(bytes: &[u8], body: BodyRef) -> Option<Span> {
    let mut span = otlp::Span::decode(bytes).ok()?;
    span.attributes.iter_mut().chain(span.events.iter_mut().flat_map(|event| &mut event.attributes)).for_each(abridge);
    let (mut json, mut fields) = (Vec::with_capacity(4 << 10), Fields::default());
    serde_json::to_writer(&mut json, &span).ok()?;
    fields.scan(&mut Scanner::new(&json)).ok()?;
    fields.span(body)
}

/// Puts its hash in place of a long text, which is slow to write as JSON.
fn abridge(attribute: &mut KeyValue) {
    const LONG: usize = 256;
    if let Some(Value::StringValue(text)) = attribute.value.as_mut().and_then(|any| any.value.as_mut())
        && text.len() > LONG
        && !READ_WHOLE.contains(&&*attribute.key)
    {
        *text = Hash::of(&text).to_string();
    }
}

pub fn decode(span: Raw, part: Part) -> Body {
    let json = otlp::Span::decode(span.0).ok().and_then(|span| serde_json::to_vec(&span).ok());
    body::decode(Raw(&json.unwrap_or_default()), part)
}
