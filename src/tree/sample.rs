//! Small trees with bodies, written out by hand for tests.

use std::sync::Arc;

use super::{Loaded, Row, Tree};
use crate::event::*;

/// Each event comes at the present time, which only [`Self::wait`] and [`Self::think`] move on.
#[derive(Default)]
pub struct Sample {
    tree: Tree,
    bodies: Vec<Body>,
    elapsed: Micros,
}

impl Bodies for Vec<Body> {
    fn read(&self, at: BodyRef) -> anyhow::Result<Body> {
        Ok(self[at.offset as usize - 1].clone())
    }
}

impl Sample {
    const START: Micros = 1_800_000_000_000_000;

    /// Unique, and never the same for two samples that differ in their order.
    pub fn next_id(&self) -> u32 {
        self.bodies.len() as u32 + 1
    }

    pub fn push(&mut self, event: Event, body: Body) -> Row {
        let event = Event { seq: self.bodies.len() as u64, ..event.at(Self::START + self.elapsed) };
        self.bodies.push(body);
        self.tree.push(Entry { event, body: BodyRef { offset: self.bodies.len() as u64, ..BodyRef::NONE } })
    }

    pub fn wait(&mut self, seconds: u64) {
        self.elapsed += seconds * 1_000_000;
    }

    pub fn start(&mut self, agent: &str, task: &str, link: Option<Link>) -> RunId {
        let run = self.next_id();
        self.push(Event::new(Start { agent: agent.into(), link, ..Start::default() }).in_run(run), Body::text(task));
        run
    }

    pub fn delegate(&mut self, parent: RunId, agent: &str, task: &str) -> RunId {
        let call = self.call(parent, agent, &format!(r#"{{"message":{}}}"#, Json::of(task)));
        self.start(agent, task, Some(Link { parent, call: Some(call), ..Link::default() }))
    }

    /// A model call of 110 tokens that costs a cent.
    pub fn think(&mut self, run: RunId, seconds: u64, reply: &str) {
        let (request, usage) = (self.next_id(), Some(Usage { input: 100, output: 10, ..Usage::default() }));
        self.push(
            Event::new(Request { request, model: "small".into(), ..Request::default() }).in_run(run),
            Body::default(),
        );
        self.wait(seconds);
        let response = Response { request, usage, cost: Some(0.01), ..Response::default() };
        self.push(Event::new(response).in_run(run), Body::text(reply));
    }

    pub fn call(&mut self, run: RunId, tool: &str, arguments: &str) -> CallId {
        let call = self.next_id();
        let (id, hash) = (Some(format!("call_{call}").into()), Hash::of(arguments));
        let kind = Call { tool: tool.into(), id, hash, ..Call::default() };
        self.push(Event::new(kind).in_run(run).of_call(call), Body::of_call(arguments));
        call
    }

    pub fn of_call(&mut self, call: CallId, kind: impl Into<Kind>, body: Body) -> Row {
        let run = self.tree.call(call).map(|call| call.run);
        self.push(Event::new(kind).in_run(run).of_call(call), body)
    }

    pub fn hold(&mut self, call: CallId, seconds: u64) {
        let hold = self.next_id();
        let held = format!(r#"{{"hold":{hold},"stage":"call","agent":"a","cause":"default","tool":"book"}}"#);
        self.of_call(call, serde_json::from_str::<Held>(&held).unwrap(), Body::default());
        self.wait(seconds);
        let (verdict, by) = (Verdict::Approved, Decider::Operator);
        self.of_call(call, Decided { stage: Stage::Call, verdict, by, hold: Some(hold), rule: None }, Body::default());
    }

    pub fn result(&mut self, call: CallId, status: Status, text: &str) {
        self.of_call(call, Outcome { status, hash: Hash::of(text), background: false }, Body::text(text));
    }

    /// Takes a second to answer, and passes the answer up.
    pub fn answer(&mut self, run: RunId, answer: &str) {
        self.think(run, 1, answer);
        self.push(Event::new(End { status: Status::Done }).in_run(run), Body::text(answer));
        if let Some(call) = self.tree.run(run).and_then(|run| run.call()) {
            self.result(call, Status::Done, answer);
        }
    }

    /// A manager asks about each city at once, hears back in the opposite order, and has a held booking made.
    pub fn trip(cities: &[(&str, &str)]) -> Self {
        let mut s = Self::default();
        let manager = s.start("manager", "Plan a weekend.", None);
        s.think(manager, 1, "");
        let researchers: Vec<_> = cities.iter().map(|(city, _)| s.delegate(manager, "researcher", city)).collect();
        for (&researcher, (city, weather)) in researchers.iter().zip(cities).rev() {
            s.think(researcher, 1, "");
            let call = s.call(researcher, "weather", &format!(r#"{{"city":"{city}"}}"#));
            s.wait(2);
            s.result(call, Status::Done, weather);
            s.answer(researcher, &format!("{city}: {weather}"));
        }
        s.think(manager, 1, "I will book.");
        let call = s.call(manager, "book", r#"{"hotel":"Blue Bay","nights":2}"#);
        s.hold(call, 5);
        s.wait(1);
        s.result(call, Status::Failed, "No rooms.");
        s.answer(manager, "Nothing was free.");
        s
    }

    pub fn load(mut self) -> Loaded {
        self.tree.set_abandoned(true);
        Loaded { tree: self.tree, bodies: Arc::new(self.bodies), damaged: 0 }
    }
}
