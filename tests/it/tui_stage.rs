//! Drives the screen in process: events and keys go in, with a clock that the test moves, and text comes out.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    task::{Context, Waker},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use bough::{
    event::{Bodies, Body, BodyRef, Command, Entry, Micros},
    feed::{Description, Feed, Fork, Host, Outputs, Progress, Recent, Update},
    tui::{App, Effect, Options, Start},
};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use parking_lot::Mutex;
use ratatui::{
    buffer::{Buffer, CellWidth},
    layout::Rect,
};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub const START: Micros = 1_800_000_000_000_000;

#[derive(Default)]
struct Lines(Mutex<Vec<String>>);

impl Bodies for Lines {
    fn read(&self, at: BodyRef) -> Result<Body> {
        Ok(serde_json::from_str(&self.0.lock()[at.offset as usize])?)
    }
}

/// Lists a few recordings, and notes the forks that it is asked for without making them.
#[derive(Default)]
pub struct Shelf {
    pub contacts: Mutex<Vec<String>>,
    pub forks: Mutex<Vec<Fork>>,
}

impl Host for Shelf {
    fn recent(&self, _: Option<&Path>) -> Vec<Recent> {
        let recent = |(path, hours): (&str, u64)| Recent {
            path: path.into(),
            source: if path.ends_with(".json") { "otel" } else { "bough" },
            modified: START - hours * 3_600_000_000,
        };
        [("/runs/trip.jsonl", 2), ("/home/user/projects/shop/traces/monday/trace.json", 50), ("/runs/torn.jsonl", 100)]
            .map(recent)
            .into()
    }

    fn describe(&self, path: &Path) -> Result<Description> {
        if path.ends_with("trace.json") {
            let (title, prompt, cost) = ("trace.json".into(), "Refund order 7.".into(), String::new());
            return Ok(Description { title, prompt, status: bough::event::Status::Done, runs: 1, cost });
        }
        anyhow::ensure!(path.ends_with("trip.jsonl"), "the file is empty");
        let (title, prompt, cost) = ("trip".into(), "Plan a weekend\nin Kannur.".into(), "$0.0120".into());
        Ok(Description { title, prompt, status: bough::event::Status::Done, runs: 3, cost })
    }

    fn open(&self, path: &Path) -> Result<Feed> {
        bail!("cannot open {}", path.display())
    }

    fn demo(&self) -> Result<Feed> {
        bail!("there is no demo")
    }

    fn contacts(&self, _: &Fork) -> Result<Vec<String>> {
        Ok(self.contacts.lock().clone())
    }

    fn fork(&self, fork: &Fork) -> Result<Feed> {
        self.forks.lock().push(fork.clone());
        bail!("nothing runs here")
    }

    fn scenario_file(&self, _: &Path) -> Option<PathBuf> {
        None
    }
}

pub struct Stage {
    pub app: App,
    pub host: Arc<Shelf>,
    pub size: (u16, u16),
    pub now: Micros,
    pub outputs: Outputs,
    lines: Arc<Lines>,
    updates: UnboundedSender<Update>,
    commands: UnboundedReceiver<Command>,
}

impl Stage {
    pub fn new(is_live: bool, options: Options) -> Self {
        Self::in_mode("run", is_live, options)
    }

    pub fn in_mode(mode: &str, is_live: bool, options: Options) -> Self {
        let ((updates, received), (sent, commands)) = (unbounded_channel(), unbounded_channel());
        let (lines, host, outputs) = (Arc::<Lines>::default(), Arc::<Shelf>::default(), Outputs::default());
        let (path, bodies) = ("/runs/trip.jsonl".into(), lines.clone());
        let feed =
            Feed { path, updates: received, bodies, commands: is_live.then_some(sent), outputs: outputs.clone() };
        let app = App::new(host.clone(), Start::Feed(feed), options);
        let mut stage = Self { app, host, size: (80, 24), now: START, outputs, lines, updates, commands };
        stage.add(0, 0, json!({"type": "recording", "format": 1, "id": "a", "mode": mode, "title": "trip"}));
        stage
    }

    pub fn live() -> Self {
        Self::new(true, Options::default())
    }

    pub fn update(&mut self, update: Update) {
        self.updates.send(update).unwrap();
    }

    /// Says that a file has been read to its end.
    pub fn end_of_file(&mut self, damaged: u64) {
        self.update(Update::Progress(Progress { done: 9, total: 9, damaged, is_over: true }));
    }

    /// Adds an event a tenth of a second after the last. An id of 0 is none.
    pub fn add(&mut self, run: u32, call: u32, fields: Value) {
        self.now += 100_000;
        let (mut lines, id) = (self.lines.0.lock(), |id: u32| (id > 0).then_some(id));
        let envelope = json!({"seq": lines.len(), "t": self.now, "run": id(run), "call": id(call)}).to_string();
        let line = format!("{},{}", envelope.trim_end_matches('}'), &fields.to_string()[1..]);
        let body = BodyRef { offset: lines.len() as u64, len: line.len() as u32, ..BodyRef::NONE };
        let entry = Entry { event: serde_json::from_str(&line).unwrap(), body };
        lines.push(line);
        self.updates.send(Update::Entries(vec![entry])).unwrap();
    }

    /// A child's run has the number of the call that starts it.
    pub fn delegate(&mut self, parent: u32, run: u32, agent: &str, task: &str) {
        self.add(
            parent,
            run,
            json!({"type": "call", "tool": agent, "delegation": true, "arguments": {"message": task}}),
        );
        self.add(
            run,
            0,
            json!({"type": "start", "agent": agent, "link": {"parent": parent, "call": run}, "text": task}),
        );
    }

    pub fn think(&mut self, run: u32, text: &str) {
        let request = self.lines.0.lock().len();
        self.add(run, 0, json!({"type": "request", "request": request, "model": "openai/gpt-4o-mini"}));
        let usage = json!({"input": 1200, "output": 80});
        let figures = json!({"type": "response", "request": request, "usage": usage, "cost": 0.002, "window": 8000, "text": text});
        self.add(run, 0, figures);
    }

    pub fn call(&mut self, run: u32, call: u32, tool: &str, arguments: Value, (status, text): (&str, &str)) {
        self.add(run, call, json!({"type": "call", "tool": tool, "arguments": arguments}));
        self.add(run, call, json!({"type": "exec"}));
        self.add(run, call, json!({"type": "result", "status": status, "text": text}));
    }

    /// Holds a call of the booker's. The hold has the call's number.
    pub fn hold(&mut self, call: u32, arguments: Value) {
        self.add(3, call, json!({"type": "call", "tool": "book_hotel", "arguments": arguments}));
        self.held(3, call, json!({"tool": "book_hotel", "about": "Books a hotel.", "arguments": arguments}));
    }

    pub fn held(&mut self, run: u32, call: u32, more: Value) {
        let mut held = json!({"type": "held", "hold": call, "stage": "call", "agent": "booker", "cause": "default"});
        held.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.add(run, call, held);
    }

    /// A researcher has reported, and the booker (run 3) is about to book.
    pub fn trip(mut self) -> Self {
        self.add(1, 0, json!({"type": "start", "agent": "manager", "text": "Plan a weekend in Kannur."}));
        self.think(1, "I'll have it researched.");
        self.delegate(1, 2, "researcher", "Weather and hotels in Kannur?");
        self.think(2, "");
        self.call(
            2,
            10,
            "check_weather",
            json!({"location": "Kannur"}),
            ("done", r#"{"celsius": 29, "sky": "clear"}"#),
        );
        self.call(2, 11, "search_hotels", json!({"city": "Kannur", "nights": 2}), ("timed_out", "No answer in 30 s."));
        let answer = "## Kannur\n- **29 °C** and clear\n- Stay at Blue Bay Resort";
        self.think(2, answer);
        self.add(2, 0, json!({"type": "end", "status": "done", "text": answer}));
        self.add(1, 2, json!({"type": "result", "status": "done", "text": answer}));
        self.delegate(1, 3, "booker", "Book Blue Bay Resort, 12-14 June.");
        self.think(3, "A room is free, so I will book it.");
        self
    }

    pub fn frame(&mut self) -> Buffer {
        loop {
            self.app.work(Instant::now() + Duration::from_secs(60));
            if self.app.poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                break;
            }
        }
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.app.draw(&mut buffer, self.now);
        buffer
    }

    pub fn screen(&mut self) -> String {
        let (buffer, mut text) = (self.frame(), String::new());
        for row in buffer.content.chunks(buffer.area.width.into()) {
            let mut cells = row.iter();
            while let Some(cell) = cells.next() {
                text += cell.symbol();
                cells.by_ref().take(usize::from(cell.cell_width()).saturating_sub(1)).count();
            }
            text = text.trim_end_matches(' ').to_owned() + "\n";
        }
        text
    }

    /// Draws a frame, lets time pass, and draws another.
    pub fn wait(&mut self, milliseconds: u64) -> &mut Self {
        self.frame();
        self.now += milliseconds * 1000;
        self.frame();
        self
    }

    /// Presses keys with so many milliseconds after each. A control character is its Ctrl key.
    pub fn keys_every(&mut self, milliseconds: u64, keys: &str) -> &mut Self {
        self.frame();
        for key in keys.chars() {
            let key = match key {
                '\r' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                '\x01'..='\x1a' => KeyEvent::new(KeyCode::Char((key as u8 + 96).into()), KeyModifiers::CONTROL),
                _ => KeyCode::Char(key).into(),
            };
            self.app.input(Event::Key(key), self.now);
            self.wait(milliseconds);
        }
        self
    }

    /// Presses keys one by one, deliberately.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keys_every(750, keys)
    }

    pub fn sent(&mut self) -> Vec<Command> {
        std::iter::from_fn(|| self.commands.try_recv().ok()).collect()
    }

    pub fn effects(&mut self) -> Vec<Effect> {
        std::iter::from_fn(|| self.app.next_effect()).collect()
    }

    #[track_caller]
    pub fn shows(&mut self, parts: &[&str]) -> &mut Self {
        let screen = self.screen();
        parts.iter().for_each(|part| crate::sandbox::assert_has(&screen, part));
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, part: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(part), "did not expect `{part}` in:\n{screen}");
        self
    }
}
