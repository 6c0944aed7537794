//! A model call: the reply, what was new in the request, and the whole request as the model saw it.

use super::{Writer, headline, model_name, tokens, when};
use crate::{
    event::{Input, ItemId, Kind, Protocol, RequestId, Response, Status},
    text::{count, dollars, duration, one_line, plural},
    tree::{Row, RunNode},
    tui::{
        doc::Doc,
        source::{gist, tool},
        theme::{ACCENT, ASIDE, FAILED, MUTED, PLAIN, STRONG, own},
    },
    wire::{self, Part, Role},
};

const GAUGE: u64 = 20;

impl Writer<'_> {
    pub(super) fn model_call(&self, doc: &mut Doc, id: RequestId) {
        let tree = &self.source.tree;
        let Some(exchange) = tree.exchange(id) else { return self.exact(doc) };
        let answered = exchange.response.filter(|&row| self.moment.has(row));
        self.about_exchange(doc, exchange.request, answered);
        self.findings(doc, [answered]);
        let said = self.source.said(id, self.moment);
        if !said.reasoning.is_empty() {
            doc.section("thinks", 3, |doc| doc.text(&said.reasoning, ASIDE));
        }
        if !said.text.is_empty() {
            doc.section("says", 1, |doc| doc.prose(&said.text));
        }
        answered.into_iter().for_each(|row| self.calls_after(doc, row));
        match tree.input(id) {
            Some(input) => self.request(doc, id, input),
            None => self.known_request(doc, exchange.request),
        }
    }

    fn about_exchange(&self, doc: &mut Doc, asked: Row, answered: Option<Row>) {
        let tree = &self.source.tree;
        let (event, reply) = (tree.event(asked), answered.map(|row| tree.event(row)));
        let Kind::Request(request) = &event.kind else { return };
        let unanswered = if self.moment.is_present() && tree.is_over() { Status::Unfinished } else { Status::Running };
        let facts = [
            when(event.t > 0, &duration(reply.map_or(self.clock, |reply| reply.t).saturating_sub(event.t))),
            model_name(&request.model),
            when(request.attempt > 0, &format!("attempt {}", u64::from(request.attempt) + 1)),
            when(reply.is_some_and(|reply| reply.replayed), "replayed"),
        ];
        doc.flow(2, headline(answered.and_then(|row| tree.status_of(row)).unwrap_or(unanswered), facts));
        if let Some(Kind::Response(response)) = reply.map(|reply| &reply.kind) {
            about_response(doc, response);
        }
    }

    /// The calls that a response made.
    fn calls_after(&self, doc: &mut Doc, response: Row) {
        let tree = &self.source.tree;
        let Some(run) = tree.event(response).run.and_then(|run| tree.run(run)) else { return };
        let later = &run.rows[run.rows.partition_point(|&row| row <= response)..];
        for &row in later.iter().take_while(|&&row| !matches!(tree.event(row).kind, Kind::Request(_) | Kind::End(_))) {
            let event = tree.event(row);
            let call = event.call.filter(|_| matches!(event.kind, Kind::Call(_))).and_then(|call| tree.call(call));
            if let Some(call) = call.filter(|call| call.again.is_none() && !doc.is_full()) {
                doc.section("calls", 2, |doc| {
                    doc.text(&tool(call), STRONG);
                    doc.arguments(self.source.body(row).argument_text());
                });
            }
        }
    }

    fn request(&self, doc: &mut Doc, id: RequestId, input: &Input) {
        let messages = self.source.tree.messages(id);
        if input.base.is_some() {
            doc.heading(&format!("Added since the last request: {}", plural(input.messages.len(), "message")));
            self.messages(doc, input.protocol, &input.messages);
        }
        doc.heading(&format!("The whole request: {}; t shows its JSON", plural(messages.len(), "message")));
        self.frame(doc, input);
        self.messages(doc, input.protocol, &messages);
    }

    /// The settings, instructions and tools of a request.
    fn frame(&self, doc: &mut Doc, input: &Input) {
        let read = |item| self.source.tree.read_item(item, self.source.bodies()).ok();
        let Some(settings) = read(input.settings) else { return };
        let (system, tools) = (input.system.and_then(read), input.tools.and_then(read));
        let request = wire::Request { protocol: input.protocol, settings, system, tools, messages: Vec::new() };
        doc.field("settings", |doc| doc.flow(0, [(gist(&request.settings), MUTED)]));
        for (index, spec) in request.tool_specs().iter().enumerate() {
            let about = one_line(&spec.description, 200);
            doc.field(if index == 0 { "tools" } else { "" }, |doc| {
                doc.flow(2, [(&*spec.name, PLAIN), ("  ", PLAIN), (&about, MUTED)]);
            });
        }
        let instructions = request.instructions();
        if !instructions.is_empty() {
            doc.gap();
            doc.labelled("system", ACCENT, 10, |doc| doc.text(&instructions, PLAIN));
        }
    }

    fn messages(&self, doc: &mut Doc, protocol: Protocol, items: &[ItemId]) {
        for &item in items {
            if doc.is_full() {
                return;
            }
            let (role, parts) = match self.source.tree.read_item(item, self.source.bodies()) {
                Ok(message) => wire::describe(protocol, &message),
                Err(error) => (Role::System, vec![Part::Other(format!("{error:#}"))]),
            };
            message(doc, role, &parts);
        }
    }

    /// What a source without native messages knows of a request.
    fn known_request(&self, doc: &mut Doc, row: Row) {
        let body = self.source.body(row);
        doc.heading("The request");
        match &body.data {
            Some(data) => doc.json(data.as_str()),
            None if body.text.is_empty() => {
                doc.text("This source keeps no requests. O shows what the agent saw.", MUTED)
            }
            None => doc.output(&body.text),
        }
    }

    pub(super) fn exact_request(&self) -> Option<String> {
        let is_model_call =
            matches!(self.source.tree.event(self.view.row()?).kind, Kind::Request(_) | Kind::Response(_));
        let request = self.source.tree.rebuild(self.view.request().filter(|_| is_model_call)?, self.source.bodies());
        String::from_utf8(request.ok()?.body()).ok()
    }

    /// An agent's context at this moment: its latest request, and then what has happened to it since.
    pub(super) fn conversation(&self, doc: &mut Doc, run: &RunNode) {
        let tree = &self.source.tree;
        let mut since = 0;
        if let Some(id) = self.moment.latest_request(run)
            && let Some((input, exchange)) = tree.input(id).zip(tree.exchange(id))
        {
            self.frame(doc, input);
            self.messages(doc, input.protocol, &tree.messages(id));
            since = exchange.request;
        }
        for &row in self.moment.among(&run.rows).iter().skip_while(|&&row| row < since) {
            if doc.is_full() {
                return;
            }
            if let Some((role, parts)) = self.as_message(row).filter(|(_, parts)| !parts.is_empty()) {
                message(doc, role, &parts);
            }
        }
    }

    fn as_message(&self, row: Row) -> Option<(Role, Vec<Part>)> {
        let (event, body) = (self.source.tree.event(row), || self.source.body(row));
        let call = event.call.and_then(|call| self.source.tree.call(call)).filter(|call| call.again.is_none());
        let asked = || Some(wire::ToolCall { id: None, name: tool(call?), arguments: body().argument_text().into() });
        Some(match &event.kind {
            Kind::Start(_) | Kind::Message(_) => (Role::User, vec![Part::Text(body().text.clone())]),
            Kind::Response(_) => {
                let parts = [Part::Reasoning(body().reasoning.clone()), Part::Text(body().text.clone())];
                let is_said = |part: &Part| !matches!(part, Part::Text(t) | Part::Reasoning(t) if t.is_empty());
                (Role::Assistant, parts.into_iter().filter(is_said).collect())
            }
            Kind::Call(_) => (Role::Assistant, vec![Part::Call(asked()?)]),
            Kind::Outcome(it) => {
                (Role::Tool, vec![Part::Result(asked()?.answered(&*body().text, it.status.is_error()))])
            }
            _ => return None,
        })
    }
}

fn about_response(doc: &mut Doc, response: &Response) {
    if let Some(error) = &response.error {
        doc.field("error", |doc| doc.text(error, FAILED));
    }
    if let Some(wait) = response.retry_ms {
        doc.fact("retry", &format!("after {}", duration(wait.saturating_mul(1000))));
    }
    let Some(usage) = response.usage else { return };
    let cost = response.cost.map_or("price unknown".into(), dollars);
    doc.figure("tokens", &format!("{}{} · {cost}", when(response.at_least, "at least "), tokens(usage)));
    if let Some(window) = response.window.filter(|&window| window > 0) {
        let share = |of: u64| usage.input.saturating_mul(of) / window;
        let (full, empty) = (share(GAUGE).min(GAUGE) as usize, GAUGE.saturating_sub(share(GAUGE)) as usize);
        let words = format!("  {}% full: {} of {}", share(100), count(usage.input), count(window));
        doc.field("context", |doc| {
            doc.flow(0, [("█".repeat(full), own(ACCENT)), ("░".repeat(empty), own(MUTED)), (words, PLAIN)])
        });
    }
}

fn message(doc: &mut Doc, role: Role, parts: &[Part]) {
    doc.gap();
    doc.labelled(&format!("{role:?}").to_lowercase(), ACCENT, 10, |doc| {
        for part in parts {
            match part {
                Part::Text(text) => doc.output(text),
                Part::Reasoning(text) => doc.text(text, ASIDE),
                Part::Other(what) => doc.text(&format!("[{what}]"), MUTED),
                Part::Call(call) => {
                    doc.flow(2, [("→ ", own(MUTED)), (&call.name, STRONG)]);
                    doc.labelled("", PLAIN, 2, |doc| doc.arguments(&call.arguments));
                }
                Part::Result(result) if result.is_error => {
                    doc.labelled("✗", FAILED, 2, |doc| doc.output(&result.text))
                }
                Part::Result(result) => doc.labelled("←", MUTED, 2, |doc| doc.output(&result.text)),
            }
        }
    });
}
