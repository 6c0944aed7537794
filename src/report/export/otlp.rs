//! A tree as spans in OpenTelemetry's GenAI conventions.

use std::io::Write;

use anyhow::Result;
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, ArrayValue, InstrumentationScope, any_value::Value},
    resource::v1::Resource,
    trace::v1::{self as trace, ResourceSpans, ScopeSpans, Span, span::SpanKind},
};

use super::{
    Addition, calls_of, reply,
    span::{Draft, Message, MessagePart, Tool, attribute},
};
use crate::{
    event::{Body, Call, Hash, Json, Kind, Micros, Request, Response, Status, Stop},
    report::{describe, in_parallel, words},
    tree::{CallNode, Loaded, Node, Row, RunNode, Tree},
    wire::{Part, Role},
};

/// Writes one OTLP/JSON document, a span at a time.
pub fn otlp(loaded: &Loaded, out: &mut dyn Write) -> Result<()> {
    let (resource, scope, tracer) = (Json::of(&resource()), Json::of(&scope()), Tracer::new(loaded));
    write!(out, r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":["#)?;
    let json = |piece| -> Result<_> { Ok(serde_json::to_string(&tracer.span_of(piece)?)?) };
    for (at, span) in in_parallel(&loaded.tree, pieces(&loaded.tree), json).enumerate() {
        write!(out, "{}{}", if at == 0 { "" } else { "," }, span?)?;
    }
    Ok(writeln!(out, "]}}]}}]}}")?)
}

pub fn batch(spans: Vec<Span>) -> ResourceSpans {
    let scope_spans = vec![ScopeSpans { scope: Some(scope()), spans, ..Default::default() }];
    ResourceSpans { resource: Some(resource()), scope_spans, ..Default::default() }
}

fn resource() -> Resource {
    Resource { attributes: vec![attribute("service.name", Value::StringValue("bough".into()))], ..Default::default() }
}

fn scope() -> InstrumentationScope {
    InstrumentationScope { name: "bough".into(), version: env!("CARGO_PKG_VERSION").into(), ..Default::default() }
}

/// The same every time that one recording is exported.
pub fn trace_id(tree: &Tree) -> u128 {
    let root = tree.roots().next().map(|root| words::run_id(tree, root)).unwrap_or_default();
    let hash = Hash::of(tree.header().map_or("", |header| &header.id)).then(root).then(tree.period().0.to_le_bytes());
    u128::from(hash.0) << 64 | u128::from(hash.then("low").0)
}

pub fn spans(loaded: &Loaded) -> impl Iterator<Item = Result<Span>> {
    let tracer = Tracer::new(loaded);
    pieces(&loaded.tree).map(move |piece| tracer.span_of(piece))
}

/// What gets a span.
enum Piece<'a> {
    Agent,
    Model(Row, &'a Request),
    Tool(&'a CallNode),
    Error(Row),
}

fn pieces(tree: &Tree) -> impl Iterator<Item = (&RunNode, Piece<'_>)> {
    tree.runs().flat_map(move |run| {
        let requests = run.rows.iter().filter_map(|&row| match &tree.event(row).kind {
            Kind::Request(request) => Some(Piece::Model(row, request)),
            Kind::Note(note) if note.error => Some(Piece::Error(row)),
            _ => None,
        });
        let calls = run.calls.iter().filter_map(|&call| tree.call(call)).map(Piece::Tool);
        (!run.loose).then_some(Piece::Agent).into_iter().chain(requests).chain(calls).map(move |piece| (run, piece))
    })
}

#[derive(Clone, Copy)]
struct Tracer<'a> {
    loaded: &'a Loaded,
    tree: &'a Tree,
    trace: u128,
    period: (Micros, Micros),
}

impl<'a> Tracer<'a> {
    fn new(loaded: &'a Loaded) -> Self {
        Self { loaded, tree: &loaded.tree, trace: trace_id(&loaded.tree), period: loaded.tree.period() }
    }

    fn span_of(self, (run, piece): (&RunNode, Piece)) -> Result<Span> {
        match piece {
            Piece::Agent => self.agent(run),
            Piece::Model(row, request) => self.model(run, row, request),
            Piece::Tool(call) => self.tool(run, call),
            Piece::Error(row) => self.error(run, row),
        }
    }

    fn agent(self, run: &RunNode) -> Result<Span> {
        let (tree, start, node) = (self.tree, run.life.start(), Node::Run(run.id));
        let call = run.call().and_then(|call| tree.call(call)).map(|call| call.life.start());
        let parent = call.or_else(|| self.inside(tree.run(run.link?.parent)?));
        let end = tree.now().interval(node).and_then(|(_, end)| end);
        let mut span = self.span("invoke_agent", run.name(), start, parent, end);
        span.text("gen_ai.agent.name", run.name());
        span.text("gen_ai.agent.id", words::run_id(tree, run));
        span.text("gen_ai.request.model", run.model.as_deref().map_or("", |model| split_model(model).1));
        span.messages("gen_ai.input.messages", [Message::text(Role::User, self.loaded.body(start)?.text)]);
        let answer = run.end.map(|row| self.loaded.body(row)).transpose()?.unwrap_or_default().text;
        let status = words::status(tree, node);
        span.end_as(status, &answer);
        let finish_reason = Some(if status.is_error() { "error" } else { "stop" });
        span.messages("gen_ai.output.messages", [Message { finish_reason, ..Message::text(Role::Assistant, answer) }]);
        span.flag("bough.link.handoff", run.link.is_some_and(|link| link.handoff));
        span.flag("bough.link.guess", run.link.is_some_and(|link| link.guess));
        span.0.events = run.rows.iter().filter_map(|&row| self.event(row)).collect();
        Ok(span.0)
    }

    fn tool(self, run: &RunNode, call: &CallNode) -> Result<Span> {
        let (tree, start) = (self.tree, call.life.start());
        let end = call.result.or(run.end.filter(|&end| end > start)).map(|row| tree.event(row).t);
        let mut span = self.span("execute_tool", &call.tool, start, self.inside(run), end);
        span.text("gen_ai.tool.name", &*call.tool);
        if let Kind::Call(event) = &tree.event(start).kind {
            span.text("gen_ai.tool.call.id", event.id.as_deref().unwrap_or_default());
        }
        let edit = tree.edit(call);
        span.text("gen_ai.tool.call.arguments", self.loaded.body(edit.unwrap_or(start))?.argument_text());
        span.flag("bough.edited", edit.is_some());
        let result = call.result.map(|row| self.loaded.body(row)).transpose()?.unwrap_or_default().text;
        span.end_as(words::status(tree, Node::Call(call.id)), &result);
        span.text("gen_ai.tool.call.result", result);
        Ok(span.0)
    }

    fn model(self, run: &RunNode, row: Row, request: &Request) -> Result<Span> {
        let ((response, body), (provider, model)) = (reply(self.loaded, request.request)?, split_model(&request.model));
        let end = response.map(|(row, _)| self.tree.event(row).t);
        let mut span = self.span("chat", model, row, self.inside(run), end);
        span.0.kind = SpanKind::Client.into();
        span.text("gen_ai.provider.name", provider);
        span.text("gen_ai.request.model", model);

        let Addition { instructions, tools, messages } = Addition::of(self.loaded, request.request)?;
        span.list("gen_ai.system_instructions", Message::text(Role::System, instructions).parts);
        let tools = tools.iter().map(|it| Tool::Function {
            name: &it.name,
            description: &it.description,
            parameters: &it.parameters,
        });
        span.list("gen_ai.tool.definitions", tools.collect());
        span.messages("gen_ai.input.messages", messages.into_iter().map(Message::from));

        let Body { reasoning, text, .. } = body;
        let mut output = Message::from((Role::Assistant, vec![Part::Reasoning(reasoning), Part::Text(text)]));
        let calls: Vec<_> = calls_of(self.tree, row).map(|call| self.call_part(call)).collect::<Result<_>>()?;
        output.finish_reason = response.map(|(_, response)| finish_reason(response, !calls.is_empty()));
        output.parts.extend(calls);
        if let Some(((row, response), reason)) = response.zip(output.finish_reason) {
            let values = vec![AnyValue { value: Some(Value::StringValue(reason.into())) }];
            span.set("gen_ai.response.finish_reasons", Value::ArrayValue(ArrayValue { values }));
            span.usage(response);
            // A reply that was cut off is still a reply. It is the run that fails.
            let status = if response.stop == Stop::Length { Some(Status::Done) } else { self.tree.status_of(row) };
            span.end_as(status.unwrap_or(Status::Done), response.error.as_deref().unwrap_or_default());
        } else {
            span.end_as(Status::Unfinished, "");
        }
        span.messages("gen_ai.output.messages", [output]);
        Ok(span.0)
    }

    /// An error that belongs to no request or call.
    fn error(self, run: &RunNode, row: Row) -> Result<Span> {
        let mut span = self.span("", "error", row, self.inside(run), Some(0));
        span.end_as(Status::Failed, &self.loaded.body(row)?.text);
        Ok(span.0)
    }

    fn call_part(self, (row, call): (Row, &Call)) -> Result<MessagePart> {
        let Body { arguments, text, .. } = self.loaded.body(row)?;
        let arguments = arguments.or_else(|| (!text.is_empty()).then(|| Json::of(&text)));
        Ok(MessagePart::ToolCall { id: call.id.as_deref().map(String::from), name: call.tool.to_string(), arguments })
    }

    /// What has no span of its own.
    fn event(self, row: Row) -> Option<trace::span::Event> {
        let event = self.tree.event(row);
        matches!(event.kind, Kind::Message(_) | Kind::Held(_) | Kind::Decided(_) | Kind::Note(_)).then_some(())?;
        let text = match event.kind {
            Kind::Message(_) | Kind::Note(_) => self.loaded.bodies.shown(self.tree.entry(row).body).text,
            _ => describe(self.tree, row, &*self.loaded.bodies)?.trim().to_owned(),
        };
        let (name, attributes) =
            (format!("bough.{}", event.kind.name()), vec![attribute("text", Value::StringValue(text))]);
        Some(trace::span::Event { time_unix_nano: nanos(event.t), name, attributes, ..Default::default() })
    }

    /// The row whose span encloses a run's work.
    fn inside(self, run: &RunNode) -> Option<Row> {
        (!run.loose).then(|| run.life.start())
    }

    /// What never ended lasts until the last event.
    fn span(self, operation: &str, subject: &str, row: Row, parent: Option<Row>, end: Option<Micros>) -> Draft {
        let id = |row: Row| Hash::of(self.trace.to_be_bytes()).then(row.to_le_bytes()).0.to_be_bytes().to_vec();
        let event = self.tree.event(row);
        let start = event.t.max(self.period.0);
        let mut span = Draft(Span {
            trace_id: self.trace.to_be_bytes().into(),
            span_id: id(row),
            parent_span_id: parent.map(id).unwrap_or_default(),
            name: format!("{operation} {subject}").trim().into(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanos(start),
            end_time_unix_nano: nanos(end.unwrap_or(self.period.1).max(start)),
            ..Span::default()
        });
        span.text("gen_ai.operation.name", operation);
        span.number("bough.seq", event.seq);
        span.flag("bough.replayed", event.replayed);
        span
    }
}

fn nanos(time: Micros) -> u64 {
    time.saturating_mul(1000)
}

/// The conventions' name for the provider, and the model's own name.
fn split_model(model: &str) -> (&str, &str) {
    match model.split_once('/') {
        Some(("openai-responses", model)) => ("openai", model),
        Some(("gemini", model)) => ("gcp.gemini", model),
        split => split.unwrap_or(("", model)),
    }
}

fn finish_reason(response: &Response, has_calls: bool) -> &'static str {
    match response.stop {
        Stop::Length => "length",
        Stop::End if response.error.is_none() && has_calls => "tool_call",
        Stop::End if response.error.is_none() => "stop",
        _ => "error",
    }
}
