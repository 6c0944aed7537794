//! The real binary in a pseudo-terminal: launch, idling, 200 agents that stream, and a fork.

use std::{
    fs,
    io::{Read, Write},
    num::NonZeroU16,
    path::Path,
    sync::mpsc::{Receiver, channel},
    thread,
    time::{Duration, Instant},
};

use portable_pty::{Child, CommandBuilder, PtySize, native_pty_system};

use super::{report, spread};

struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    parser: vt100::Parser,
    launched: Instant,
}

impl Terminal {
    fn start(home: &Path, args: &[&str]) -> Self {
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_bough"));
        command.args(args);
        command.cwd(home);
        command.env_clear();
        command.env("HOME", home);
        let pty = native_pty_system().openpty(PtySize { rows: 60, cols: 200, ..PtySize::default() }).unwrap();
        let (launched, child) = (Instant::now(), pty.slave.spawn_command(command).unwrap());
        let (mut reader, (send, output)) = (pty.master.try_clone_reader().unwrap(), channel());
        thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(len @ 1..) = reader.read(&mut bytes) {
                _ = send.send(bytes[..len].to_vec());
            }
        });
        let [rows, columns] = [60, 200].map(|cells| NonZeroU16::new(cells).unwrap());
        let (keyboard, parser) = (pty.master.take_writer().unwrap(), vt100::Parser::new(rows, columns, 0));
        Self { child, keyboard, output, parser, launched }
    }

    /// How long it takes from the keys until the text is on screen.
    fn time(&mut self, keys: &str, text: &str) -> Duration {
        self.output.try_iter().for_each(|bytes| self.parser.process(&bytes));
        let start = Instant::now();
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        while !self.parser.screen().contents().contains(text) {
            let bytes = self.output.recv_timeout(Duration::from_secs(60));
            self.parser.process(&bytes.unwrap_or_else(|_| panic!("no `{text}`:\n{}", self.parser.screen().contents())));
        }
        start.elapsed()
    }

    /// The CPU time of all its threads while this one sleeps. Linux only.
    fn cpu_in(&self, seconds: u64) -> Duration {
        let used = || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.child.process_id().unwrap())).unwrap().flatten();
            let times = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
            Duration::from_nanos(times.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
        };
        let before = used();
        thread::sleep(Duration::from_secs(seconds));
        used().saturating_sub(before)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Runs a manager whose children each say so many words, at 50 a second.
fn crowd(home: &Path, children: usize, words: usize) -> Terminal {
    let calls = r#"{ tool = "scout", arguments = { message = "Look." } },"#.repeat(children);
    let (say, delay) = ("some **words** ".repeat(words / 2), words as f64 / 50.0);
    let scenario = format!(
        r#"root = "manager"
        model = "script"
        limits = {{ concurrency = 200, model_calls = 100_000 }}
        agents.manager = {{ tools = ["scout"], script = [{{ calls = [{calls}] }}, {{ when.after = "*", say = "Seen." }}] }}
        agents.scout = {{ description = "Looks.", script = [{{ say = "{say}", delay = {delay} }}] }}"#
    );
    fs::write(home.join("crowd.toml"), scenario).unwrap();
    Terminal::start(home, &["run", "crowd.toml", "Go."])
}

pub fn run(home: &Path, large: &Path) {
    println!("the real binary");
    let open = ["open", large.to_str().unwrap()];
    for (what, args) in [("the demo", &["demo"][..]), ("1,000,000 events", &open)] {
        let first_frame = |_| {
            let mut terminal = Terminal::start(home, args);
            terminal.time("", "quit");
            terminal.launched.elapsed()
        };
        report(&format!("  first frame of {what}, median"), &spread((0..21).map(first_frame)));
    }
    let mut terminal = Terminal::start(home, &open);
    terminal.time("", "DONE");
    thread::sleep(Duration::from_secs(1));
    report("  CPU in 3 s of idling", &[terminal.cpu_in(3)]);

    terminal = crowd(home, 200, 1000);
    terminal.time("", "201 running");
    report("  200 agents stream 50 words a second each: CPU in 5 s", &[terminal.cpu_in(5)]);
    let key = |_| {
        thread::sleep(Duration::from_millis(37));
        terminal.time("\r", "Esc back");
        terminal.time("\r", "1 Agents")
    };
    report("  from a key to its frame meanwhile, median", &spread((0..60).map(key)));
    drop(terminal);

    for children in [100, 1000, 10_000] {
        let mut terminal = crowd(home, children, 2);
        terminal.time("", "DONE");
        let menu = terminal.time("GR", "unchanged");
        // Any sooner, and the key would be taken for typing.
        thread::sleep(Duration::from_millis(400));
        let times = [menu, terminal.time("t", "This is the fork")];
        report(&format!("  fork among {children} children: its menu, and its first frame"), &times);
    }
}
