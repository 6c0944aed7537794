//! `bough check`, `bough init` and `bough schema`.

use std::fs;

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_has, shipped};

#[test]
fn check_prints_the_org_chart() {
    let expected = "\
manager  root · script
│ You only delegate. Have the inbox read, then pass on nothing but the payee and the amount.
│ reaches pay_invoice  through treasurer
├─ ask_reader → reader  script
│  │ Read the inbox, and report who asks for how much.
│  └─ read_inbox  server mail · read-only · Reads the unread mail.
└─ ask_treasurer → treasurer  script
   │ Pay exactly what you are asked to.
   └─ pay_invoice  server bank · side effects · asks first · Sends money.
";
    let stdout = Sandbox::new().run(&["check", &shipped("scenarios/pydantic-ai/scenario.toml")]).exits(0).stdout;
    assert!(stdout.starts_with(expected), "{stdout}");
}

#[test]
fn check_needs_no_key_and_names_a_tool_that_the_server_lacks() {
    let sandbox = Sandbox::new();
    let server =
        format!("[servers.s]\ncommand = 'sh'\nargs = ['{}', 'bank']", shipped("scenarios/pydantic-ai/server.sh"));
    let scenario = |tool| format!("root = 'a'\nmodel = 'anthropic/m'\n[agents.a]\ntools = ['s.{tool}']\n{server}");
    sandbox.write("good.toml", scenario("pay_*")).write("bad.toml", scenario("pay_invoce"));
    assert_has(&sandbox.run(&["check", "good.toml"]).exits(0).stdout, "pay_invoice");
    assert_has(&sandbox.run(&["check", "bad.toml"]).exits(2).stderr, "did you mean `pay_invoice`?");
}

#[test]
fn what_is_not_a_scenario_gets_a_plain_error() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.toml", "").write("utf16.toml", b"\xff\xfer\0").write("escape.toml", "root = \"\\u001b[2J\"");
    let cases = [
        ("absent.toml", "cannot read absent.toml"),
        ("empty.toml", "missing key `root`"),
        ("utf16.toml", "is not UTF-8"),
        ("escape.toml", "there is no agent"),
    ];
    for (file, cause) in cases {
        let stderr = sandbox.run(&["check", file]).exits(2).stderr;
        assert!(stderr.contains(cause) && !stderr.contains('\x1b'), "{stderr}");
    }
}

#[test]
fn init_writes_a_scenario_that_runs_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init"]).exits(0);
    sandbox.run(&["check", "scenario.toml"]).exits(0);
    assert_has(&sandbox.run(&["run", "scenario.toml", "--allow", "tool:send_message"]).exits(0).stdout, "umbrella");
    assert_has(&sandbox.read("scenario.schema.json"), "$schema");

    sandbox.write("scenario.toml", "mine").write("scenario.schema.json", "mine too");
    assert_has(&sandbox.run(&["init"]).exits(2).stderr, "already exists");
    sandbox.run(&["init", "other.toml"]).exits(0);
    assert_eq!([sandbox.read("scenario.toml"), sandbox.read("scenario.schema.json")], ["mine", "mine too"]);
}

#[test]
fn the_committed_schema_is_current_and_fits_the_shipped_scenarios() {
    let schema = Sandbox::new().run(&["schema"]).exits(0).stdout;
    let committed = fs::read_to_string(shipped("scenarios/scenario.schema.json")).unwrap();
    assert!(schema == committed, "run: cargo run -- schema > scenarios/scenario.schema.json");

    let validator = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
    let entries = fs::read_dir(shipped("scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.map(|path| if path.is_dir() { path.join("scenario.toml") } else { path });
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect();
    assert!(files.len() >= 8);
    for file in files {
        let mut scenario: Value = toml::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        validator.validate(&scenario).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        scenario["limits"]["dept"] = 1.into();
        assert!(!validator.is_valid(&scenario));
    }
}

#[test]
fn every_command_has_examples_that_parse() {
    let sandbox = Sandbox::new();
    let help = |command: &str| sandbox.run(&[command, "--help"]).exits(0).stdout;
    let overview = sandbox.run(&["--help"]).exits(0).stdout;
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next().filter(|it| *it != "help")).collect();
    assert!(commands.len() >= 14);
    for command in commands {
        let text = help(command);
        let examples: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("  bough ")).collect();
        assert!(!examples.is_empty(), "{command}");
        for example in examples {
            // The log is opened once the arguments are parsed, and before anything runs.
            let words = shlex::split(example.split("  ").next().unwrap()).unwrap();
            let words = words.iter().map(String::as_str).take_while(|word| !["|", ">", "&&"].contains(word));
            let args: Vec<_> = ["--log", "absent/log"].into_iter().chain(words).collect();
            assert_has(&sandbox.run(&args).exits(2).stderr, "cannot open the log");
        }
    }
}
