//! The real binary in a real terminal.

use std::{
    io::{Read, Write},
    num::NonZeroU16,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{Sandbox, assert_has, shipped, wait_until};

/// Longer than the pause that sets a decision apart from typing.
const BREATH: Duration = Duration::from_millis(400);

#[derive(Default)]
struct Signals {
    bells: usize,
    title: String,
}

impl vt100::Callbacks for Signals {
    fn audible_bell(&mut self, _: &mut vt100::Screen) {
        self.bells += 1;
    }

    fn set_window_title(&mut self, _: &mut vt100::Screen, title: &[u8]) {
        self.title = String::from_utf8_lossy(title).into();
    }
}

pub struct Terminal {
    master: Box<dyn MasterPty>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    parser: Arc<Mutex<vt100::Parser<Signals>>>,
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

impl Terminal {
    pub fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::behind(&[], sandbox, args)
    }

    /// Has another program start bough.
    fn behind(launcher: &[&str], sandbox: &Sandbox, args: &[&str]) -> Self {
        let plain = sandbox.command(args);
        let mut command =
            CommandBuilder::from_argv(launcher.iter().map(Into::into).chain([plain.get_program().into()]).collect());
        command.args(args);
        command.cwd(sandbox.path(""));
        command.env_clear();
        plain.get_envs().for_each(|(name, value)| command.env(name, value.unwrap()));
        let pty = native_pty_system().openpty(PtySize { rows: 30, cols: 90, ..PtySize::default() }).unwrap();
        let child = pty.slave.spawn_command(command).unwrap();
        let parser =
            Arc::new(Mutex::new(vt100::Parser::new_with_callbacks(cells(30), cells(90), 0, Signals::default())));
        let (mut output, screen) = (pty.master.try_clone_reader().unwrap(), parser.clone());
        thread::spawn(move || {
            let mut bytes = [0; 8192];
            while let Ok(len @ 1..) = output.read(&mut bytes) {
                screen.lock().process(&bytes[..len]);
            }
        });
        Self { keyboard: pty.master.take_writer().unwrap(), master: pty.master, child, parser }
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Sends keys after a pause, as someone does who has read the screen.
    pub fn decide(&mut self, keys: &str) -> &mut Self {
        thread::sleep(BREATH);
        self.send(keys)
    }

    fn screen(&self) -> String {
        self.parser.lock().screen().contents()
    }

    #[track_caller]
    pub fn until(&mut self, text: &str) -> &mut Self {
        let start = Instant::now();
        while !self.screen().contains(text) {
            assert!(start.elapsed() < Duration::from_secs(30), "`{text}` never came:\n{}", self.screen());
            thread::sleep(Duration::from_millis(5));
        }
        self
    }

    fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.parser.lock().set_size(cells(rows), cells(cols));
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self
    }

    /// Waits for the exit, checks that the terminal is as it was found, and returns the code.
    pub fn exit(&mut self) -> u32 {
        wait_until("bough exits", || self.child.try_wait().unwrap().is_some());
        self.is_restored();
        self.child.wait().unwrap().exit_code()
    }

    fn is_restored(&self) {
        wait_until("the terminal is restored", || {
            let parser = self.parser.lock();
            let (screen, no_mouse) = (parser.screen(), vt100::MouseProtocolMode::None);
            !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
                && screen.mouse_protocol_mode() == no_mouse
        });
        assert_has(&format!("{:?}", self.master.get_termios().unwrap().local_flags), "ICANON");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            _ = self.child.kill();
        }
    }
}

/// The booker's tool writes each call's arguments to `ledger`, and answers with how many there have been.
const SCENARIO: &str = r#"
root = "manager"
model = "script"

[agents.manager]
instructions = "Delegate."
tools = ["booker"]
script = [
  { when = { follow_up = true }, say = "You said {message}" },
  { calls = [{ tool = "booker", arguments = { message = "Book it." } }] },
  { when = { after = "booker", outcome = "any" }, say = "Heard: {result}" },
]

[agents.booker]
description = "Books."
instructions = "Book."
tools = ["book_hotel"]
script = [
  { calls = [{ tool = "book_hotel", arguments = { hotel = "Blue Bay", nights = 2 } }], delay = 0.5 },
  { when = { after = "book_hotel", outcome = "any" }, say = "{result}" },
]

[tools.book_hotel]
description = "Books a hotel."
parameters = { type = "object", properties = { hotel = { type = "string" }, nights = { type = "integer" } } }
command = ["sh", "-c", "echo $(cat) >> ledger; echo booking $(wc -l < ledger)"]
"#;

const BOOKED: &str = "{\"hotel\":\"Blue Bay\",\"nights\":2}\n";

fn start(sandbox: &Sandbox) -> Terminal {
    Terminal::start(sandbox.write("trip.toml", SCENARIO), &["run", "trip.toml", "Go.", "--record", "run.jsonl"])
}

fn held(sandbox: &Sandbox) -> Terminal {
    let mut terminal = start(sandbox);
    terminal.until("a approve");
    terminal
}

#[test]
fn approve_replay_and_reopen() {
    let sandbox = Sandbox::new();
    let mut terminal = held(&sandbox);
    assert!(terminal.parser.lock().callbacks().bells > 0);
    assert_eq!(terminal.parser.lock().callbacks().title, "bough: 1 held - trip");
    terminal.decide("a").until("Heard: booking 1").until("DONE");
    assert_eq!(sandbox.read("ledger"), BOOKED);

    terminal.send("Gr").until("Run book_hotel again").send("\r").until("REPEAT");
    assert_eq!(sandbox.read("ledger"), BOOKED);
    terminal.decide("a").until("+ booking 2").until("- booking 1");
    assert_eq!(terminal.until("DONE").send("q").exit(), 0);

    let mut terminal = Terminal::start(&sandbox, &[]);
    terminal.until("Go.").send("j\r").until("Heard: booking 1").until("↻ book_hotel");
    terminal.send("2g").until("PAST").send(" ").until("PLAY").until("DONE");
    assert_eq!((terminal.send("q").exit(), sandbox.read("ledger")), (0, BOOKED.repeat(2)));
}

#[test]
fn deny_and_answer_run_nothing() {
    for (key, text, heard) in [("d", "too dear", "Heard: Denied by the operator."), ("i", "FAKE-7", "Heard: FAKE-7")] {
        let sandbox = Sandbox::new();
        let mut terminal = held(&sandbox);
        terminal.decide(key).until("Esc cancel").send(text).send("\r").until(heard).until("DONE").send("q").exit();
        assert_has(sandbox.summary("run.jsonl")["answer"].as_str().unwrap(), text);
        assert_eq!(sandbox.read("ledger"), "");
    }
}

#[test]
fn an_edit_that_breaks_the_schema_is_kept_and_corrected() {
    let sandbox = Sandbox::new();
    let mut terminal = held(&sandbox);
    terminal.decide("e").until("Edit book_hotel").send("\x15Palm Court\t.5\r").until("+ 2.5");
    terminal.decide("a").until("refused").until("+ Palm Court");
    terminal.decide("e").until("Edit book_hotel").send("\t\x153\r").until("+ 3").decide("a").until("DONE");
    assert_eq!(sandbox.read("ledger"), "{\"hotel\":\"Palm Court\",\"nights\":3}\n");
}

#[test]
fn an_editor_gets_the_terminal_and_leaves_no_keys_behind() {
    let sandbox = Sandbox::new().env([("VISUAL", "sh editor"), ("EDITOR", "false"), ("PAGER", "sh pager")]);
    sandbox.write("editor", r#"ls -l "$1" > mode; echo Name?; read name; echo "{\"hotel\": \"$name\"}" > "$1""#);
    sandbox.write("pager", r#"cp "$1" paged; echo Paging; read line"#);
    let mut terminal = held(&sandbox);
    terminal.decide("E").until("Name?").send("Palm Court\npapapa\n").until("+ Palm Court");
    assert!(sandbox.read("mode").starts_with("-rw-------"));
    terminal.decide("v").until("Paging").send("\x03\n").until("approve as edited");
    assert_has(&sandbox.read("paged"), "Palm Court");
    assert_eq!(sandbox.read("ledger"), "");
    terminal.decide("a").until("DONE");
    assert_eq!(sandbox.read("ledger"), "{\"hotel\": \"Palm Court\"}\n");
}

#[test]
fn typing_and_pasting_while_a_hold_arrives_decide_nothing() {
    let sandbox = Sandbox::new();
    let mut terminal = start(&sandbox);
    terminal.until("booker").send("/pa Ay c").until("1 held").send("a\x1b[200~a\ra\x1b[201~").until("/pa Ay caa a");
    terminal.send("\x03").until("a approve").decide("\x1b[200~a\x1b[201~").until("never read as keys");
    terminal.decide("all").decide("q").until("Quit?");
    assert_eq!((terminal.send("y").exit(), sandbox.read("ledger")), (130, String::new()));
    assert!(!sandbox.read("run.jsonl").contains(r#""type":"decided""#));
}

#[test]
fn the_prompt_and_a_follow_up_are_typed() {
    let sandbox = Sandbox::new();
    let mut terminal =
        Terminal::start(sandbox.write("trip.toml", SCENARIO), &["run", "trip.toml", "--allow", "tool:*"]);
    terminal.until("Prompt").send("A weekend, please\r").until("DONE").until("A weekend, please");
    terminal.send("m").until("Follow-up").send("thanks\r").until("You said thanks");
}

#[test]
fn a_breakpoint_stops_and_steps_go_on() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start(sandbox.write("trip.toml", SCENARIO), &["run", "trip.toml"]);
    terminal.until("Prompt").send("\x03:break type:request agent:booker\r").until("1 breakpoint").send("mGo.\r");
    terminal.until("booker is about to ask its model").send("B").until("1 hit").send("x").until("There are none");
    terminal.send("B").decide("s").until("\"Blue Bay\"").decide("c").until("still waiting for a decision");
    assert_eq!(sandbox.read("ledger"), "");
}

#[test]
fn a_reopened_recording_forks_once_its_commands_are_confirmed() {
    let sandbox = Sandbox::new();
    held(&sandbox).decide("a").until("DONE").send("q").exit();
    let original = sandbox.read("run.jsonl");
    let mut terminal = Terminal::start(&sandbox, &["open", "run.jsonl"]);
    terminal
        .until("DONE")
        .send("GR")
        .until("change the result")
        .send("r\x15sold out\r")
        .until("Go live?")
        .until("ledger");
    terminal.decide("y").until("Heard: sold out").until("↺").send("-").until("booking 1").until(" original ");
    terminal.send("=").until("The first difference is in manager › booker").send("q").exit();
    assert_eq!((sandbox.read("ledger"), sandbox.read("run.jsonl")), (BOOKED.into(), original));
}

#[test]
fn a_fork_that_is_refused_gives_its_edit_back() {
    let sandbox = Sandbox::new();
    let mut terminal = held(&sandbox);
    terminal.decide("a").until("DONE").send("GRa").until("Fork with").send("\x15Palm Court\t.5\r").until("refused");
    assert!(!terminal.screen().contains("This is the fork"));
    terminal.send("\x153\r").until("REPEAT").until("+ Palm Court").until("+ 3");
    assert_eq!(sandbox.read("ledger"), BOOKED);
}

#[test]
fn the_screen_follows_its_size() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start(&sandbox, &["demo"]);
    terminal.until("a approve").resize(1, 1).decide("a").resize(22, 5).until("needs more room");
    terminal.resize(200, 60).until("╭─ 1 Agents").until("1 held").send("C").until("You are the local guide");
}

#[test]
fn a_signal_restores_the_terminal_and_decides_nothing() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let sandbox = Sandbox::new();
        let mut terminal = held(&sandbox);
        kill_process(Pid::from_raw(terminal.child.process_id().unwrap() as i32).unwrap(), signal).unwrap();
        assert_eq!(terminal.exit(), 130);
        terminal.until("run.jsonl");
        assert_eq!(
            (&sandbox.summary("run.jsonl")["status"], sandbox.read("ledger")),
            (&"unfinished".into(), "".into())
        );
    }
}

#[test]
fn suspending_gives_the_shell_its_terminal_and_decides_nothing() {
    let (sandbox, shell) = (Sandbox::new(), ["sh", "-mc", r#""$0" "$@"; echo Stopped; read line; fg"#]);
    let mut terminal = Terminal::behind(&shell, sandbox.write("trip.toml", SCENARIO), &["run", "trip.toml", "Go."]);
    terminal.until("a approve").send("\x1a").until("bough is suspended").until("Stopped").is_restored();
    terminal.send("\na\n").until("a approve").decide("?").until("Next row");
    assert_eq!(sandbox.read("ledger"), "");
    terminal.send("?").decide("pa").until("Heard: booking 1").until("DONE");
    assert_eq!(terminal.send("q").exit(), 0);
}

#[test]
fn a_folder_with_one_recording_opens_it() {
    let sandbox = Sandbox::new();
    held(&sandbox).decide("a").until("DONE").send("q").exit();
    Terminal::start(&sandbox, &["open", "."]).until("Heard: booking 1").send("L").until("Recordings").until("Go.");
}

#[test]
fn an_attached_program_prints_and_reads_in_its_pane() {
    let sandbox = Sandbox::new()
        .env(["OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"].map(|it| (format!("{it}_BASE_URL"), "http://127.0.0.1:9")));
    let mut terminal =
        Terminal::start(&sandbox, &["attach", "--", "sh", "-c", "echo Who; read name; echo Hello, $name"]);
    terminal.until("first request").until("http://127.0.0.1:9").until("4 Output").send("IAsha\r").until("DONE");
    assert_eq!(terminal.until("Hello, Asha").send("q").exit(), 0);
}

#[test]
fn every_shipped_scenario_with_a_script_comes_up() {
    for scenario in ["adk.toml", "hastekit.toml", "microsoft.toml", "inference-sh", "pydantic-ai"] {
        let (sandbox, path) = (Sandbox::new(), shipped(&format!("scenarios/{scenario}")));
        let mut terminal = Terminal::start(&sandbox, &["run", &path, "--allow", "tool:*"]);
        terminal.until("scripted");
        wait_until("it ends or asks", || ["DONE", "QUESTION"].iter().any(|word| terminal.screen().contains(word)));
    }
}
