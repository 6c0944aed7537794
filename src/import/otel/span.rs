//! The few facts about a span that its events need, from OTLP's JSON or Jaeger's.

use base64::{Engine, prelude::BASE64_STANDARD};
use memchr::memmem;

use super::attributes::{self as keys, Attributes, Keys};
use crate::{
    event::{BodyRef, Hash, Micros, Name, Status, Usage},
    import::{
        content,
        read::{Part, Place, Raw, Scan, Scanner},
    },
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    Agent,
    Tool,
    Model,
    #[default]
    Other,
}

#[derive(Default)]
pub struct Span {
    pub trace: Hash,
    pub id: Box<str>,
    /// Of the trace's id and the span's.
    pub key: Hash,
    pub parent: Option<Hash>,
    pub start: Micros,
    pub end: Micros,
    pub body: BodyRef,
    pub role: Role,
    /// Of the agent, tool or model.
    pub name: Option<Name>,
    pub usage: Option<Box<Usage>>,
    /// Unknown where the span has no content.
    pub input: Hash,
    pub output: Hash,
    pub is_cut_off: bool,
    /// It is labelled an agent, but may be only a step of one.
    pub is_doubtful: bool,
    pub rare: Option<Box<Rare>>,
}

#[derive(Default, PartialEq)]
pub struct Rare {
    pub error: Option<String>,
    /// The agent that handed over to this one.
    pub heir_of: Option<Name>,
    pub cost: Option<f64>,
    /// These are from bough's own export.
    pub status: Option<Status>,
    pub handoff: bool,
    pub guess: bool,
    pub at_least: bool,
}

impl Span {
    pub fn rare(&self) -> &Rare {
        static NOTHING: Rare = Rare {
            error: None,
            heir_of: None,
            cost: None,
            status: None,
            handoff: false,
            guess: false,
            at_least: false,
        };
        self.rare.as_deref().unwrap_or(&NOTHING)
    }
}

/// A span as it is written.
#[derive(Default)]
pub struct Fields<'a> {
    trace: Raw<'a>,
    id: Raw<'a>,
    parent: Raw<'a>,
    references: Raw<'a>,
    pub name: Raw<'a>,
    /// Start and end.
    nanos: [Raw<'a>; 2],
    /// Start and duration.
    micros: [Raw<'a>; 2],
    /// `code` and `message`.
    status: [Raw<'a>; 2],
    pub attributes: Attributes<'a>,
    /// Each with its name.
    pub events: Vec<(Raw<'a>, Attributes<'a>)>,
}

pub fn parse(scanner: &mut Scanner, place: Place, spans: &mut Vec<Span>) -> Scan {
    let mut fields = Fields::default();
    let whole = scanner.whole(|scanner| fields.scan(scanner))?;
    spans.extend(fields.span(place.body(whole, Part::Note)));
    Ok(())
}

/// Takes the spans from a line of a collector's file, or any other whole export.
pub fn parse_request(scanner: &mut Scanner, place: Place, spans: &mut Vec<Span>) -> Scan {
    fn descend(scanner: &mut Scanner, place: Place, spans: &mut Vec<Span>, levels: u8) -> Scan {
        match scanner.peek()? {
            _ if levels == 0 => scanner.skip(),
            b'[' => scanner.array(|scanner| descend(scanner, place, spans, levels - 1)),
            _ => scanner.object(|scanner, key| match key {
                b"spans" => scanner.array(|scanner| parse(scanner, place, spans)),
                _ => descend(scanner, place, spans, levels - 1),
            }),
        }
    }
    descend(scanner, place, spans, 6)
}

impl<'a> Fields<'a> {
    pub fn scan(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        scanner.object(|scanner, key| match key {
            b"traceId" | b"traceID" | b"trace_id" => scanner.put(&mut self.trace),
            b"spanId" | b"spanID" | b"span_id" => scanner.put(&mut self.id),
            b"parentSpanId" | b"parentSpanID" | b"parent_span_id" => scanner.put(&mut self.parent),
            b"references" => scanner.put(&mut self.references),
            b"name" | b"operationName" => scanner.put(&mut self.name),
            b"startTimeUnixNano" | b"start_time_unix_nano" => scanner.put(&mut self.nanos[0]),
            b"endTimeUnixNano" | b"end_time_unix_nano" => scanner.put(&mut self.nanos[1]),
            b"startTime" => scanner.put(&mut self.micros[0]),
            b"duration" => scanner.put(&mut self.micros[1]),
            b"status" => scanner.fields(["code", "message"]).map(|status| self.status = status),
            b"attributes" | b"tags" => self.attributes.scan(scanner),
            b"events" | b"logs" => scanner.array(|scanner| self.scan_event(scanner)),
            _ => scanner.skip(),
        })
    }

    fn scan_event(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        let (mut name, mut attributes) = (Raw::default(), Attributes::default());
        scanner.object(|scanner, key| match key {
            b"name" => scanner.put(&mut name),
            b"attributes" | b"fields" => attributes.scan(scanner),
            _ => scanner.skip(),
        })?;
        let name = name.or(attributes.get("event"));
        if matches!(name.word(), b"exception" | b"gen_ai.client.inference.operation.details") {
            self.attributes.0.append(&mut attributes.0);
        } else if name.word().starts_with(b"gen_ai.") {
            self.events.push((name, attributes));
        }
        Ok(())
    }

    /// `None` for a link, which looks like a span but has neither name nor time.
    pub fn span(&self, body: BodyRef) -> Option<Span> {
        self.name.or(self.nanos[0]).or(self.micros[0]).set()?;
        let trace = Hash::of(hex(self.trace).trim_start_matches('0'));
        let key = |id: &str| trace.then(id.trim_start_matches('0'));
        let (id, parent, (start, end)) = (hex(self.id), hex(self.parent_id()), self.period());
        let (role, is_inferred) = self.role();
        let rare = self.rare(role);
        let mut span = Span {
            trace,
            key: if id.is_empty() { trace.then(body.offset.to_le_bytes()) } else { key(&id) },
            id: if matches!(role, Role::Agent | Role::Tool) { id.into() } else { Box::default() },
            parent: parent.bytes().any(|digit| digit != b'0').then(|| key(&parent)),
            start,
            end: end.max(start),
            body,
            role,
            rare: (rare != Rare::default()).then(|| Box::new(rare)),
            ..Span::default()
        };
        self.describe(&mut span);
        if is_inferred {
            // A graph's input and output are its whole state, which reads worse than its model calls.
            (span.input, span.output) = Default::default();
        }
        Some(span)
    }

    fn parent_id(&self) -> Raw<'a> {
        let mut references = self.references.items();
        references.sort_by_key(|reference| reference.get("refType").word() != b"CHILD_OF");
        references.first().map_or(self.parent, |reference| reference.get("spanID"))
    }

    fn period(&self) -> (Micros, Micros) {
        match self.micros.map(Raw::count) {
            [Some(start), duration] => (start, start.saturating_add(duration.unwrap_or_default())),
            _ => self.nanos.map(|nanos| nanos.count().unwrap_or_default() / 1000).into(),
        }
    }

    /// With whether no convention says so.
    pub fn role(&self) -> (Role, bool) {
        let labels = ["gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "ai.operationId"];
        let [genai, inference, traceloop, vercel] = labels.map(|key| self.attributes.get(key).word());
        let role = match (genai, inference, traceloop, vercel) {
            // ADK sums up parallel calls in one more span.
            _ if self.name.word() == b"execute_tool (merged)" => Role::Other,
            (b"invoke_agent", ..) | (_, b"AGENT", ..) | (_, _, b"agent", _) => Role::Agent,
            (b"execute_tool", ..) | (_, b"TOOL", ..) | (_, _, b"tool", _) | (.., b"ai.toolCall") => Role::Tool,
            (b"chat" | b"text_completion" | b"generate_content", ..) | (_, b"LLM", ..) => Role::Model,
            (.., b"ai.generateText" | b"ai.streamText" | b"ai.generateObject" | b"ai.streamObject") => Role::Agent,
            _ if vercel.ends_with(b".doGenerate") || vercel.ends_with(b".doStream") => Role::Model,
            _ if self.attributes.get("llm.request.type").is_set() || self.name.word() == b"call_llm" => Role::Model,
            (_, b"CHAIN", ..) if self.name.word() == b"LangGraph" || self.is_named_by("lc_agent_name") => {
                return (Role::Agent, true);
            }
            _ => Role::Other,
        };
        (role, false)
    }

    /// Whether the span's name is the value of a key in LangChain's metadata.
    fn is_named_by(&self, key: &str) -> bool {
        self.name.is_set() && Raw(self.attributes.get("metadata").text().as_bytes()).get(key).0 == self.name.0
    }

    fn describe(&self, span: &mut Span) {
        let attributes = &self.attributes;
        match span.role {
            Role::Other => return,
            Role::Tool => {
                span.name = self.subject(keys::TOOL_NAME);
                span.input = self.digest(keys::ARGUMENTS, &[], &[], false);
                span.output = self.digest(keys::RESULT, &[], &[], true);
                return;
            }
            Role::Agent => {
                span.name = self.subject(keys::AGENT_NAME);
                span.is_doubtful = self.is_named_by("langgraph_node") || self.name.word().ends_with(b"OutputParser");
            }
            Role::Model => {
                span.name = attributes.first(keys::MODEL_NAME).name();
                let reason = attributes.first(keys::FINISH_REASON).0;
                span.is_cut_off = ["length", "max_tokens", "MAX_TOKENS"]
                    .iter()
                    .any(|it| memmem::find(reason, it.as_bytes()).is_some());
            }
        }
        span.input = self.digest(keys::INPUT_MESSAGES, keys::INPUT, keys::INPUT_PREFIXES, false);
        span.output = self.digest(keys::OUTPUT_MESSAGES, keys::OUTPUT, keys::OUTPUT_PREFIXES, true);
        span.usage = self.usage().map(Box::new);
    }

    /// An attribute, or else the span's name without the words that conventions put around it.
    fn subject(&self, keys: Keys) -> Option<Name> {
        self.attributes.first(keys).name().or_else(|| {
            let name = self.name.text();
            let bare = ["invoke_agent ", "execute_tool "].iter().find_map(|it| name.strip_prefix(it));
            let bare = bare.or_else(|| [".run", ".agent", ".tool"].iter().find_map(|it| name.strip_suffix(it)));
            Some(bare.unwrap_or(&name).into())
        })
    }

    /// Of a span's input or output, in whichever form it has it.
    fn digest(&self, best: Keys, other: Keys, prefixes: Keys, is_output: bool) -> Hash {
        if let Some(value) = self.attributes.first(best).set().or_else(|| self.attributes.first(other).set()) {
            return Hash::of(value.word());
        }
        let events = self.events.iter().filter(|(name, _)| is_output == (name.word() == b"gen_ai.choice"));
        let values = self.attributes.under(prefixes).chain(events.flat_map(|(_, event)| event.0.iter().copied()));
        values.fold(Hash::default(), |hash, (_, value)| hash.then(value.word()))
    }

    fn usage(&self) -> Option<Usage> {
        use keys::*;
        let counts = [INPUT_TOKENS, OUTPUT_TOKENS, CACHE_READ_TOKENS, CACHE_WRITE_TOKENS, REASONING_TOKENS];
        let usage = content::usage(counts.map(|keys| self.attributes.first(keys)))?;
        // Some instrumentations pass on Anthropic's counts as they are, which shows where the parts exceed the whole.
        let is_apart = usage.cache_read.saturating_add(usage.cache_write) > usage.input;
        Some(if is_apart { content::with_cache(usage) } else { usage })
    }

    /// Why the span failed, if it did.
    pub fn error(&self) -> Option<String> {
        let ([code, message], get) = (self.status, |key| self.attributes.get(key));
        let has_failed = code.count() == Some(2)
            || matches!(code.word(), b"STATUS_CODE_ERROR" | b"ERROR" | b"Error")
            || get("error").is_true()
            || get("otel.status_code").word() == b"ERROR";
        has_failed.then(|| {
            let reasons = [message, get("otel.status_description"), get("exception.message"), get("error.type")];
            let reason = reasons.into_iter().find_map(Raw::name).map(|reason| reason.to_string());
            let http = self.attributes.first(&["http.response.status_code", "http.status_code"]).count();
            reason.or(http.map(|code| format!("HTTP {code}"))).unwrap_or_else(|| "no reason was recorded".into())
        })
    }

    fn rare(&self, role: Role) -> Rare {
        let get = |key| self.attributes.get(key);
        let status = get("bough.status").word();
        Rare {
            error: self.error(),
            heir_of: if role == Role::Agent { get("graph.node.parent_id").name() } else { None },
            cost: get("gen_ai.usage.cost").number().filter(|cost: &f64| cost.is_finite()),
            status: Status::ALL.into_iter().find(|known| known.name().as_bytes() == status),
            handoff: get("bough.link.handoff").is_true(),
            guess: get("bough.link.guess").is_true(),
            at_least: get("bough.usage.lower_bound").is_true(),
        }
    }
}

/// An id in hex, though it may be written in base64.
fn hex(id: Raw) -> String {
    let id = id.text();
    match id.ends_with('=').then(|| BASE64_STANDARD.decode(&*id)) {
        Some(Ok(bytes)) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        _ => id.to_ascii_lowercase(),
    }
}
