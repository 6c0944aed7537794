//! The screen at 200x60, in process, and then the real binary in a terminal.

mod binary;

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    sync::Arc,
    task::{Context, Waker},
    time::{Duration, Instant},
};

use bough::{
    feed::{Feed, Outputs, Update},
    session::{self, Sessions},
    tui::{App, Options, Start},
};
use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::{buffer::Buffer, layout::Rect};
use tokio::sync::mpsc::unbounded_channel;

use super::median;

/// At full size: agents, the children of each, and the calls of each. The first three have 1,000,000 events.
const SHAPES: [(&str, u32, u32, u32); 4] =
    [("wide", 100_000, u32::MAX, 2), ("bushy", 24_000, 10, 10), ("long", 1, 1, 250_000), ("deep", 10_000, 1, 1)];

/// The keys that lead up to each action, and its own.
const ACTIONS: [(&str, &str, &str); 10] = [
    ("unfold all", "", "z"),
    ("go to the last row", "", "G"),
    ("sort", "", ","),
    ("only this subtree", ",,,,g", "o"),
    ("filter by tool", "o", "ftool:nothing\r"),
    ("filter by ancestor", "\x1b", "funder:nobody\r"),
    ("search all text", "\x1b", "/nowhere\r"),
    ("findings", "\x1b", "W"),
    ("scroll the findings", "", "G"),
    ("compare", "\x1b:diff OTHER\r\x1b", "="),
];

/// Writes a recording of agents with `fan` children each, and `calls` tool calls whose results have `bytes` bytes.
fn record(path: &Path, agents: u32, fan: u32, calls: u32, bytes: usize) {
    let (mut file, mut seq, mut call) = (BufWriter::new(File::create(path).unwrap()), 0_u64, agents);
    let mut event = |fields: String| {
        writeln!(file, r#"{{"seq":{seq},"t":{},{fields}}}"#, 1_800_000_000_000_000 + seq * 1000).unwrap();
        seq += 1;
    };
    event(r#""type":"recording","format":1,"id":"b","mode":"run","title":"bench""#.into());
    let result = "some words of output\\n".repeat(bytes / 21 + 1);
    for run in 1..=agents {
        let link = if run > 1 { format!(r#""link":{{"parent":{}}},"#, (run - 2) / fan + 1) } else { String::new() };
        event(format!(
            r#""run":{run},"type":"start","agent":"agent_{}",{link}"text":"Look into town {run}.""#,
            run % 7
        ));
        for _ in 0..calls {
            call += 1;
            let (request, usage) =
                (format!(r#""request":{call}"#), r#""usage":{"input":900,"output":50},"cost":0.001"#);
            event(format!(r#""run":{run},"type":"request",{request},"model":"small""#));
            event(format!(r#""run":{run},"type":"response",{request},{usage},"text":"Let me **look**.""#));
            event(format!(r#""run":{run},"call":{call},"type":"call","tool":"look","arguments":{{"at":{call}}}"#));
            event(format!(r#""run":{run},"call":{call},"type":"result","status":"done","text":"{result}""#));
        }
        event(format!(r#""run":{run},"type":"end","status":"done","text":"Town {run} is fine.""#));
    }
    event(r#""type":"finished","status":"done""#.into());
}

struct Screen {
    app: App,
    buffer: Buffer,
    _runtime: tokio::runtime::Runtime,
}

impl Screen {
    fn new(feed: Feed) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let host = Arc::new(Sessions::new(runtime.handle().clone(), None));
        let app = App::new(host, Start::Feed(feed), Options::default());
        Self { app, buffer: Buffer::empty(Rect::new(0, 0, 200, 60)), _runtime: runtime }
    }

    fn draw(&mut self) {
        self.buffer.reset();
        self.app.draw(&mut self.buffer, 0);
    }

    fn is_reading(&self) -> bool {
        let head: String = self.buffer.content.iter().take(3 * 200).map(|cell| cell.symbol()).collect();
        head.to_lowercase().contains("reading")
    }

    /// Finishes all the work that the keys begin, and returns the longest that another key would have waited.
    fn press(&mut self, keys: &str) -> Duration {
        let mut longest = median(1, || {
            for key in keys.chars() {
                let code = match key {
                    '\r' => KeyCode::Enter,
                    '\x1b' => KeyCode::Esc,
                    _ => KeyCode::Char(key),
                };
                self.app.input(Event::Key(code.into()), 0);
            }
            self.draw();
        });
        loop {
            let mut has_worked = false;
            while self.app.poll(&mut Context::from_waker(Waker::noop())).is_ready() {
                longest = longest.max(median(1, || self.app.work(Instant::now() + Duration::from_millis(4))));
                has_worked = true;
            }
            if !has_worked && !self.is_reading() {
                return longest;
            }
            longest = longest.max(median(1, || self.draw()));
        }
    }

    /// The time to the end of the work, and the longest wait within it.
    fn time(&mut self, keys: &str) -> [Duration; 2] {
        let start = Instant::now();
        let longest = self.press(keys);
        [start.elapsed(), longest]
    }

    fn click_time_bar(&mut self, column: u16) {
        let (kind, modifiers) = (MouseEventKind::Down(MouseButton::Left), KeyModifiers::NONE);
        self.app.input(Event::Mouse(MouseEvent { kind, column, row: 58, modifiers }), 0);
        self.draw();
    }
}

fn report(what: &str, times: &[Duration]) {
    let times: String = times.iter().map(|time| format!("{:>10.2}", time.as_secs_f64() * 1e3)).collect();
    println!("{what:<60}{times}");
}

/// The median and the 95th percentile.
fn spread(times: impl Iterator<Item = Duration>) -> [Duration; 2] {
    let mut times: Vec<_> = times.collect();
    times.sort();
    [50, 95].map(|percent| times[times.len() * percent / 100])
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["a.jsonl", "b.jsonl"].map(|name| folder.path().join(name));
    println!("Milliseconds: to the end of the work, and the longest wait for a key; or median and 95th percentile.");
    record(&path, 1, 1, 250_000, 40);
    binary::run(folder.path(), &path);
    for (shape, agents, fan, calls) in SHAPES {
        for part in [100, 10, 1] {
            let (agents, calls) = if agents > 1 { (agents / part, calls) } else { (agents, calls / part) };
            println!("{shape}: {agents} agents with {calls} calls each");
            record(&path, agents, fan, calls, 40);
            record(&other, agents, fan, calls, 70);
            browse(&path, &other);
            grow(&path);
        }
    }
    for megabytes in [1, 10, 100] {
        println!("a result of {megabytes} MB");
        record(&other, 1, 1, 1, megabytes << 20);
        let mut screen = Screen::new(session::open(&other).unwrap());
        report("  open, which reads it for its row", &screen.time(""));
        report("  select it", &screen.time("G"));
        report("  scroll, median", &spread((0..100).map(|_| screen.press("3j"))));
        report("  go to its end", &screen.time("G"));
        report("  search it", &screen.time("/nowhere\r"));
    }
}

fn browse(path: &Path, other: &Path) {
    let mut screen = Screen::new(session::open(path).unwrap());
    report("  open", &screen.time(""));
    for (action, before, keys) in ACTIONS {
        before.replace("OTHER", other.to_str().unwrap()).split_inclusive('\r').for_each(|keys| _ = screen.press(keys));
        report(&format!("  {action}"), &screen.time(keys));
    }
    screen.press("\x1bG");
    report("  move up, median", &spread((0..100).map(|_| screen.press("k"))));
    let mut random = fastrand::Rng::with_seed(1);
    report("  seek, median", &spread((0..100).map(|_| median(1, || screen.click_time_bar(random.u16(4..190))))));
}

/// The last events of a recording arrive live, or in a file that is followed, five before each key.
fn grow(path: &Path) {
    let (loaded, (send, updates)) = (session::load(path).unwrap(), unbounded_channel());
    let (commands, _session) = unbounded_channel();
    let (bodies, outputs) = (loaded.bodies.clone(), Outputs::default());
    let mut screen = Screen::new(Feed { path: path.into(), updates, bodies, commands: Some(commands), outputs });
    let (old, new) = loaded.tree.entries().split_at(loaded.tree.entries().len() - 300);
    send.send(Update::Entries(old.to_vec())).unwrap();
    screen.press("");
    let times = new.chunks(5).map(|entries| {
        send.send(Update::Entries(entries.to_vec())).unwrap();
        screen.time("j")[0]
    });
    report("  a key while it grows, median", &spread(times));
}
