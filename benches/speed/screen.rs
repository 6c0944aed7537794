//! The screen at 200x60: frames, seeking and searching in process, and launch and idling of the real binary.

use std::{
    fs::{self, File},
    io::{BufWriter, Read, Write},
    path::Path,
    sync::Arc,
    task::{Context, Waker},
    thread,
    time::{Duration, Instant},
};

use bough::{
    session::{self, Sessions},
    tui::{App, Options, Start},
};
use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use ratatui::{buffer::Buffer, layout::Rect};

use super::median;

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
    fn open(path: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let host = Arc::new(Sessions::new(runtime.handle().clone(), None));
        let app = App::new(host, Start::Feed(session::open(path).unwrap()), Options::default());
        let mut screen = Self { app, buffer: Buffer::empty(Rect::new(0, 0, 200, 60)), _runtime: runtime };
        while screen.app.title().contains("reading") {
            screen.settle();
        }
        screen.settle();
        screen.draw();
        screen
    }

    /// Finishes the work in hand, and returns its slices of time, during each of which keys would have waited.
    fn settle(&mut self) -> Vec<Duration> {
        let mut slices = Vec::new();
        while self.app.poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            slices.push(median(1, || self.app.work(Instant::now() + Duration::from_millis(4))));
        }
        slices
    }

    fn draw(&mut self) {
        self.buffer.reset();
        self.app.draw(&mut self.buffer, 0);
    }

    fn press(&mut self, keys: &str) {
        for key in keys.chars() {
            self.app.input(Event::Key(if key == '\r' { KeyCode::Enter } else { KeyCode::Char(key) }.into()), 0);
        }
        self.draw();
    }

    fn click_time_bar(&mut self, column: u16) {
        let (kind, modifiers) = (MouseEventKind::Down(MouseButton::Left), KeyModifiers::NONE);
        self.app.input(Event::Mouse(MouseEvent { kind, column, row: 58, modifiers }), 0);
        self.draw();
    }
}

fn report(what: &str, time: Duration) {
    println!("{what:<68}{:>9.2} ms", time.as_secs_f64() * 1e3);
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bench.jsonl");
    for (shape, agents, fan, calls) in
        [("bushy", 50_000, 10, 1), ("wide", 50_000, u32::MAX, 1), ("long", 1, 1, 100_000)]
    {
        record(&path, agents, fan, calls, 40);
        let mut screen = Screen::open(&path);
        report(&format!("100,000 nodes, {shape}: unfold all"), median(1, || screen.press("z")));
        report(&format!("100,000 nodes, {shape}: a frame after moving down"), median(301, || screen.press("j")));
        report(&format!("100,000 nodes, {shape}: sort"), median(5, || screen.press(",")));
    }
    record(&path, 10_000, 1, 1, 40);
    let mut screen = Screen::open(&path);
    screen.press("zG");
    report("10,000 levels: a frame at the bottom", median(101, || screen.press("k")));

    for (shape, agents, fan, calls) in
        [("bushy", 24_000, 10, 10), ("wide", 100_000, u32::MAX, 2), ("long", 1, 1, 250_000)]
    {
        record(&path, agents, fan, calls, 40);
        seek_and_search(&mut Screen::open(&path), shape);
    }
    report("first frame of the real binary: 1,000,000 events", first_frame(&[path.to_str().unwrap()]));

    record(&path, 1, 1, 3, 10 << 20);
    let mut screen = Screen::open(&path);
    report("10 MB result: select it", median(1, || screen.press("G")));
    report("10 MB result: a frame while scrolling", median(101, || screen.press("3j")));
    report("10 MB result: go to its end", median(1, || screen.press("G")));
    report("first frame of the real binary: demo", first_frame(&[]));
    report("CPU time in 3 s of idling", launch(&[path.to_str().unwrap()], Some(Duration::from_secs(3))));
}

fn seek_and_search(screen: &mut Screen, shape: &str) {
    let (mut random, mut times) = (fastrand::Rng::with_seed(1), Vec::new());
    times.extend((0..100).map(|_| median(1, || screen.click_time_bar(random.u16(4..190)))));
    times.sort();
    report(&format!("1,000,000 events, {shape}: seek and draw, median"), times[50]);
    report(&format!("1,000,000 events, {shape}: seek and draw, 95th percentile"), times[95]);
    screen.press("/nowhere\r");
    let mut slices = screen.settle();
    slices.sort();
    report(&format!("1,000,000 events, {shape}: search all text"), slices.iter().sum());
    report(&format!("1,000,000 events, {shape}: wait for a key meanwhile, 95th"), slices[slices.len() * 95 / 100]);
}

fn first_frame(file: &[&str]) -> Duration {
    let mut times: Vec<_> = (0..21).map(|_| launch(file, None)).collect();
    times.sort();
    times[10]
}

/// Runs `bough open FILE`, or the demo. Returns the time to its first frame, or the CPU time used while `idle`.
fn launch(file: &[&str], idle: Option<Duration>) -> Duration {
    let (home, mut command) = (tempfile::tempdir().unwrap(), CommandBuilder::new(env!("CARGO_BIN_EXE_bough")));
    command.arg(if file.is_empty() { "demo" } else { "open" });
    command.args(file);
    command.env_clear();
    command.env("HOME", home.path());
    let pty = native_pty_system().openpty(PtySize { rows: 60, cols: 200, ..PtySize::default() }).unwrap();
    let launched = Instant::now();
    let (mut child, mut output) = (pty.slave.spawn_command(command).unwrap(), pty.master.try_clone_reader().unwrap());
    drop(pty.slave);
    let (mut seen, mut bytes) = (Vec::new(), [0; 1 << 16]);
    while !seen.windows(4).any(|word| word == b"quit") {
        let len = output.read(&mut bytes).unwrap();
        assert!(len > 0, "bough ended: {}", String::from_utf8_lossy(&seen));
        seen.extend(&bytes[..len]);
    }
    let pid = child.process_id().unwrap();
    let used = idle.map_or(launched.elapsed(), |idle| {
        thread::spawn(move || std::io::copy(&mut output, &mut std::io::sink()));
        thread::sleep(Duration::from_secs(2));
        let before = cpu_time(pid);
        thread::sleep(idle);
        cpu_time(pid).saturating_sub(before)
    });
    let pid = rustix::process::Pid::from_raw(pid as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    child.wait().unwrap();
    used
}

/// Of all threads. Linux only.
fn cpu_time(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let times = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    Duration::from_nanos(times.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}
