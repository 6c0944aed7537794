//! An event and its body as one line of JSON: the envelope, `type`, the small fields, and the body last.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error as _, IgnoredAny, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{Body, CallId, Event, Kind, Micros, RunId, defaults::is_default};

#[derive(Serialize)]
struct Line<'a> {
    seq: u64,
    t: Micros,
    #[serde(skip_serializing_if = "is_default")]
    run: Option<RunId>,
    #[serde(skip_serializing_if = "is_default")]
    call: Option<CallId>,
    #[serde(skip_serializing_if = "is_default")]
    replayed: bool,
    r#type: &'static str,
    #[serde(flatten)]
    kind: &'a Kind,
    #[serde(flatten)]
    body: &'a Body,
}

impl Event {
    /// Appends the line, with its newline.
    pub fn write_line(&self, body: &Body, out: &mut Vec<u8>) {
        let Self { seq, t, run, call, replayed, ref kind } = *self;
        let line = Line { seq, t, run, call, replayed, r#type: kind.name(), kind, body };
        serde_json::to_writer(&mut *out, &line).expect("events have string keys, and a Vec takes any write");
        out.push(b'\n');
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Key {
    Seq,
    T,
    Run,
    Call,
    Replayed,
    Type,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct TypeName<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads a line in one pass and skips its body. A derived, tagged enum would copy the whole line first.
impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Envelope)
    }
}

struct Envelope;

impl<'de> Visitor<'de> for Envelope {
    type Value = Event;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Event, A::Error> {
        let (mut event, mut seq) = (Event::new(Kind::Other), None);
        while let Some(key) = map.next_key()? {
            match key {
                Key::Seq => seq = Some(map.next_value()?),
                Key::T => event.t = map.next_value()?,
                Key::Run => event.run = map.next_value()?,
                Key::Call => event.call = map.next_value()?,
                Key::Replayed => event.replayed = map.next_value()?,
                Key::Other => drop(map.next_value::<IgnoredAny>()?),
                Key::Type => {
                    let TypeName(name) = map.next_value()?;
                    event.seq = seq.ok_or_else(|| A::Error::missing_field("seq"))?;
                    event.kind = Kind::read(&name, MapAccessDeserializer::new(map))?;
                    return Ok(event);
                }
            }
        }
        Err(A::Error::missing_field("type"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Call, Json};

    #[test]
    fn a_line_reads_back_as_its_event_and_its_body() {
        let event = Event::new(Call { tool: "book".into(), ..Call::default() }).in_run(2).of_call(6).at(9);
        let body = Body::arguments(Json::parse(r#"{"n": 1.10}"#).unwrap());
        let mut line = Vec::new();
        event.write_line(&body, &mut line);
        let text = r#"{"seq":0,"t":9,"run":2,"call":6,"type":"call","tool":"book","arguments":{"n": 1.10}}"#;
        assert_eq!(String::from_utf8_lossy(&line).trim_end(), text);
        assert_eq!(serde_json::from_slice::<Event>(&line).unwrap(), event);
        assert_eq!(serde_json::from_slice::<Body>(&line).unwrap(), body);
    }

    #[test]
    fn unknown_types_and_fields_are_skipped() {
        let read = |line| serde_json::from_str::<Event>(line).unwrap().kind;
        assert_eq!(read(r#"{"seq":1,"new":[1],"type":"novel","x":{}}"#), Kind::Other);
        assert_eq!(read(r#"{"seq":1,"type":"end","x":{},"status":"done"}"#).name(), "end");
    }
}
