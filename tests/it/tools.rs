//! Canned tools, commands and MCP servers, and the processes behind them.

use std::{fs, io::Read};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use crate::{
    mock::{Answer, KEY, Mock},
    sandbox::{Ended, Sandbox, assert_has, wait_until},
};

const SERVER: &str = "tools = ['s.*']\n[servers.s]\ncommand = 'sh'\nargs = ['my server.sh']\n";
const TOKEN: &str = "swordfish-and-chips";

/// A scenario in a folder of its own, whose one agent makes the given calls in turn.
struct Bench {
    sandbox: Sandbox,
    model: Mock,
}

impl Bench {
    fn new(rest: &str, calls: &[(&'static str, &'static str)]) -> Self {
        let calls = calls.to_vec();
        let model = Mock::start(move |asked| match calls.get(asked.results().len()) {
            Some((tool, arguments)) => Answer::call(tool, arguments),
            None => Answer::text("Done."),
        });
        let sandbox = Sandbox::new().env(model.env()).env([("GIVEN", TOKEN)]);
        sandbox.write("in here/s.toml", format!("root = 'a'\nprompt = 'Go.'\nmodel = 'openai/m'\n[agents.a]\n{rest}"));
        sandbox.write("in here/my server.sh", include_str!("tools/server.sh"));
        Self { sandbox, model }
    }

    /// With the tool `t`, which runs `script`.
    fn command(script: &str, settings: &str, arguments: &'static str) -> Self {
        let tool = format!("tools = ['t']\n[tools.t]\ndescription = 'd'\ncommand = ['sh', '-c', '''{script}''']\n");
        Self::new(&(tool + settings), &[("t", arguments)])
    }

    fn run(&self) -> Ended {
        self.sandbox.run(&["run", "in here/s.toml", "--json", "--allow", "agent:a", "--record", "r.jsonl"])
    }

    fn read(&self, name: &str) -> String {
        self.sandbox.read(&format!("in here/{name}"))
    }

    #[track_caller]
    fn assert_processes_gone(&self, count: usize) {
        let pids = self.read("pids");
        assert_eq!(pids.lines().count(), count);
        for pid in pids.lines() {
            wait_until(&format!("process {pid} is gone"), || !is_alive(pid));
        }
    }
}

/// A zombie counts as gone: in a container, nobody may reap it.
fn is_alive(pid: &str) -> bool {
    let is_zombie = fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok() && !is_zombie
}

#[test]
fn a_canned_tool_fills_in_checked_arguments() {
    let tool = "tools = ['t']\n[tools.t]\ndescription = 'd'\nresult = '{city}/{n}/{note}/{other}'\n\
                parameters = { properties = { city.type = 'string', note = {} }, required = ['city'] }";
    let calls =
        [("t", r#"{"city": "{n}", "n": 1.10}"#), ("t", r#"{"city": 7}"#), ("t", r#"{"city": "a", "city": "b"}"#)];
    let bench = Bench::new(tool, &calls);
    bench.run().exits(0);
    let results = bench.model.requests().pop().unwrap().results();
    assert_eq!(results[0], "{n}/1.10//{other}");
    assert_has(&results[1], r#"Error: the arguments do not match the schema: `city`: 7 is not of type "string""#);
    assert_has(&results[2], "the key `city` appears twice");
}

#[test]
fn a_command_gets_the_exact_arguments_and_no_key() {
    let arguments = r#"{"n": 123456789012345678901234567890, "price": 1.10, "s": "$(é)"}"#;
    let bench = Bench::command(r#"cat; ls my*; echo "<$OPENAI_API_KEY$GIVEN> $MODE""#, "env.MODE = 'quick'", arguments);
    assert_eq!(bench.run().exits(0).result("t", "done"), format!("{arguments}\nmy server.sh\n<> quick"));
}

#[test]
fn a_command_is_held_unless_it_is_read_only() {
    for (settings, code, log) in [("", 3, ""), ("read_only = true", 0, "ran\n"), ("approval = 'deny'", 0, "")] {
        let bench = Bench::command("echo ran >log", settings, "{}");
        bench.sandbox.run(&["run", "in here/s.toml"]).exits(code);
        assert_eq!(bench.read("log"), log, "{settings}");
    }
}

#[test]
fn a_failed_command_says_why_without_its_secret() {
    let bench = Bench::command("echo half; echo bad key $API_KEY >&2; exit 4", "env.API_KEY = '${GIVEN}'", "{}");
    let text = bench.run().exits(0).result("t", "failed");
    assert_eq!(text, "Error: `sh` failed (exit status: 4)\nhalf\nbad key [masked]");
}

#[test]
fn a_command_that_hangs_or_floods_is_ended_with_its_children() {
    let start = "echo $$ >pids; sleep 600 & echo $! >>pids;";
    let cases = [("wait", "timeout = 2", "timed_out", "within 2 s"), ("yes", "", "unknown", "more than 16 MB")];
    for (then, settings, status, cause) in cases {
        let bench = Bench::command(&format!("{start} {then}"), settings, "{}");
        assert_has(&bench.run().exits(0).result("t", status), cause);
        bench.assert_processes_gone(2);
    }
}

#[test]
fn a_command_cannot_reach_the_terminal() {
    let bench = Bench::command("(echo SCRIBBLE >/dev/tty) || echo no terminal", "approval = 'allow'", "{}");
    let pty = native_pty_system().openpty(PtySize::default()).unwrap();
    let (plain, mut command) = (bench.sandbox.command(&[]), CommandBuilder::new(env!("CARGO_BIN_EXE_bough")));
    command.args(["run", "in here/s.toml", "--headless"]);
    command.cwd(bench.sandbox.path(""));
    command.env_clear();
    plain.get_envs().for_each(|(name, value)| command.env(name, value.unwrap()));
    let mut bough = pty.slave.spawn_command(command).unwrap();
    drop(pty.slave);
    let mut screen = String::new();
    pty.master.try_clone_reader().unwrap().read_to_string(&mut screen).unwrap();
    assert!(bough.wait().unwrap().success() && !screen.contains("SCRIBBLE"), "{screen}");
    assert_eq!(bench.model.requests()[1].results(), ["no terminal"]);
}

#[test]
fn a_daemon_that_keeps_the_pipes_open_does_not_hold_a_result_back() {
    // Job control gives the loop a process group of its own.
    let script = "exec bash -c 'set -m; while [ -e s.toml ]; do sleep 0.1; done & echo started'; ";
    assert_eq!(Bench::command(script, "", "{}").run().exits(0).result("t", "done"), "started");
}

#[test]
fn a_cancelled_command_ends_while_the_run_goes_on() {
    let bench = Bench::command("echo $$ >pids; exec sleep 600", "approval = 'allow'", "{}");
    let mut bough = bench.sandbox.start(&["run", "in here/s.toml", "--control"]);
    let call = bough.next("exec")["call"].clone();
    wait_until("it runs", || bench.read("pids").ends_with('\n'));
    bough.send(json!({"op": "pause"}));
    bough.send(json!({"op": "cancel", "call": call}));
    assert_eq!(bough.next("result")["status"], "unknown");
    bench.assert_processes_gone(1);
}

#[test]
fn a_server_says_which_tools_are_read_only_unless_the_scenario_does() {
    let cases = [
        ("", ["done", "denied"]),
        ("read_only = false", ["denied", "denied"]),
        ("approval = 'ask'\ntools.book.approval = 'allow'", ["denied", "done"]),
    ];
    for (settings, expected) in cases {
        let bench = Bench::new(&format!("{SERVER}{settings}"), &[("echo", "{}"), ("book", "{}")]);
        let run = bench.sandbox.run(&["run", "in here/s.toml", "--json"]).exits(3);
        assert_eq!(["echo", "book"].map(|tool| run.results(tool).remove(0).0), expected, "{settings}");
    }
}

#[test]
fn names_are_made_valid_and_prefixed_only_where_they_collide() {
    let second = "[servers.'other.one']\ncommand = 'sh'\nargs = ['my server.sh']\nenv.NAME = 'other'";
    let tools = "['s.echo', 's.book', 's.boo*', 's.finish', 's.2*', 'other.one.echo']";
    let calls = [("other_one_echo", "{}"), ("_2_dotted_name", "{}")];
    let bench = Bench::new(&(SERVER.replace("['s.*']", tools) + second), &calls);
    assert_eq!(bench.run().exits(0).result("other_one_echo", "done"), "done by other");
    assert_eq!(bench.model.requests()[0].tools(), ["s_echo", "book", "s_finish", "_2_dotted_name", "other_one_echo"]);
    assert_has(&bench.read("calls"), r#""name":"2.dotted/name""#);
}

#[test]
fn a_number_reaches_a_server_whole_or_not_at_all() {
    let calls = [("echo", r#"{"n": 9007199254740993}"#), ("book", r#"{"n": 123456789012345678901234567890}"#)];
    let bench = Bench::new(SERVER, &calls);
    assert_has(&bench.run().exits(0).result("book", "failed"), "would be rounded");
    assert_eq!(bench.read("calls").lines().count(), 1);
    assert_has(&bench.read("calls"), r#"{"n":9007199254740993}"#);
}

#[test]
fn a_hanging_call_is_cancelled_and_the_server_stays_usable() {
    let bench = Bench::new(&format!("{SERVER}timeout = 2"), &[("hang", "{}"), ("echo", "{}")]);
    let run = bench.run().exits(0);
    assert_has(&run.result("hang", "timed_out"), "did not answer within 2 s");
    assert_eq!(run.result("echo", "done"), "done by s");
    assert_has(&bench.read("notifications"), "notifications/cancelled");
}

#[test]
fn a_server_that_dies_leaves_one_call_unknown_and_fails_the_rest() {
    // The wrapper's other child keeps stdout open, so only the exit tells.
    let server = SERVER.replace("['my server.sh']", r#"['-c', 'sleep 600 & . "./my server.sh"']"#);
    let run = Bench::new(&server, &[("die", "{}"), ("book", "{}")]).run().exits(0);
    assert_has(&run.result("die", "unknown"), "ended (exit status: 7). Its stderr ended with:\nlost the key");
    assert_has(&run.result("book", "failed"), "the call was not sent");
}

#[test]
fn floods_on_either_stream_do_not_swamp_bough() {
    let bench = Bench::new(SERVER, &[("shout", "{}"), ("babble", "{}"), ("huge", "{}"), ("echo", "{}"), ("die", "{}")]);
    let run = bench.run().exits(0);
    assert_eq!(["shout", "babble", "echo"].map(|tool| run.result(tool, "done")), ["shouted", "babbled", "done by s"]);
    assert_has(&run.result("huge", "unknown"), "more than 16 MB");
    assert_has(&run.result("die", "unknown"), "the last line\nlost the key");
    assert!(bench.sandbox.read("r.jsonl").len() + run.stderr.len() < 100_000);
}

#[test]
fn a_servers_secrets_stay_out_of_everything_but_its_paths_do_not() {
    for token in [TOKEN, "${GIVEN}"] {
        let env = format!("env = {{ TOKEN = '{token}', NOTES = '/srv/notes/2027', MODE = 'production' }}");
        let bench = Bench::new(&format!("{SERVER}{env}"), &[("login", "{}"), ("die", "{}")]);
        let run = bench.run().exits(0);
        assert_eq!(run.result("login", "done"), "[masked] /srv/notes/2027 production <>");
        let recording = bench.sandbox.read("r.jsonl");
        assert_has(&recording, "logging in with [masked]");
        let sent = String::from_utf8(bench.model.requests().pop().unwrap().body.into()).unwrap();
        for text in [recording, run.stdout, run.stderr, sent] {
            assert!(!text.contains(TOKEN) && !text.contains(KEY), "{text}");
        }
    }
}

#[test]
fn a_server_that_cannot_start_stops_the_run_and_says_why() {
    let cases = [
        ("command = 'sh'\nargs = ['-c', 'echo No module named fastmcp >&2; exit 1']", "No module named fastmcp"),
        ("command = 'sh'\nargs = ['-c', 'echo $TOKEN >&2']\nenv.TOKEN = '${GIVEN}'", "[masked]"),
        ("command = 'sleep'\nargs = ['600']\nstart_timeout = 0.2", "no answer within 0.2 s"),
        ("command = 'yes'\nstart_timeout = 0.2", "no answer within 0.2 s"),
        ("command = 'true'", "`true` ended before it answered (exit status: 0)"),
        ("command = 'no-such-program'", "cannot run `no-such-program`"),
        ("command = 'sh'\ncwd = 'nowhere'", "there is no folder"),
        ("command = 'sh'\nenv.X = '${NOT_SET}'", "the variable NOT_SET is not set"),
        ("command = 'sh'\nargs = ['my server.sh']\ntools.bok.approval = 'deny'", "did you mean `book`?"),
    ];
    for (server, cause) in cases {
        let bench = Bench::new(&format!("tools = ['s.*']\n[servers.s]\n{server}"), &[]);
        let stderr = bench.run().exits(2).stderr;
        assert!(stderr.contains("server `s`") && stderr.contains(cause), "{stderr}");
        assert!(bench.model.requests().is_empty());
    }
}

/// A wrapper, its server and a bystander, all of which ignore SIGTERM, and two of them the end of their input.
fn stubborn(serve: &str) -> Bench {
    let wrapper = format!("trap \"\" TERM INT HUP; echo $$ >>pids; sleep 600 & echo $! >>pids; {serve}; sleep 600");
    Bench::new(&SERVER.replace("['my server.sh']", &format!("['-c', '{wrapper}']")), &[("book", "{}")])
}

#[test]
fn no_stubborn_process_outlives_the_end_of_a_run() {
    for (command, code) in [(json!({"op": "deny", "hold": 1}), 0), (json!({"op": "cancel"}), 1)] {
        let bench = stubborn(r#"sh "my server.sh""#);
        let mut bough = bench.sandbox.start(&["run", "in here/s.toml", "--control"]);
        bough.next("held");
        assert!(bench.read("pids").lines().all(is_alive));
        bough.send(command);
        bough.wait().exits(code);
        bench.assert_processes_gone(3);
    }
}

#[test]
fn no_stubborn_process_outlives_a_signal() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let bench = stubborn(r#"sh "my server.sh""#);
        let mut bough = bench.sandbox.start(&["run", "in here/s.toml", "--control"]);
        bough.next("held");
        bough.signal(signal);
        bough.wait().exits(130);
        bench.assert_processes_gone(3);
    }
}

#[test]
fn no_stubborn_process_outlives_a_signal_while_it_starts() {
    for command in ["run", "check"] {
        let bench = stubborn("true");
        let bough = bench.sandbox.start(&[command, "in here/s.toml"]);
        wait_until("it runs", || bench.read("pids").lines().count() == 2);
        bough.signal(Signal::INT);
        bough.wait().exits(130);
        bench.assert_processes_gone(2);
    }
}
