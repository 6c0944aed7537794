//! Scenarios as text in, and the resolved form or the error out.

use std::fs;

use super::{source::Source, *};
use crate::wire::{Part, Role, ToolCall, ToolResult};

const HEAD: &str = "root = \"a\"\nmodel = \"openai/m\"\n[agents.a]\n";

fn resolve(rest: &str) -> anyhow::Result<Scenario> {
    Scenario::default().resolve(&Source::new("s.toml", format!("{HEAD}{rest}")), None)
}

fn load(files: &[(&str, &str)]) -> anyhow::Result<Scenario> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Scenario::load(folder.path().join(files[0].0), None)
}

#[test]
fn an_error_has_file_line_cause_and_suggestion() {
    let expected =
        "unknown key `tols`\n --> s.toml:4:1\n  |\n4 | tols = []\n  | ^^^^\n  |\n  = help: did you mean `tools`?";
    assert_eq!(resolve("tols = []").unwrap_err().to_string(), expected);
}

#[test]
fn mistakes_are_found_where_they_are() {
    let tool = "[tools.t]\ndescription = 'd'\n";
    let cases = [
        ("tools = [\n'boker']\n[agents.booker]", 5, "did you mean `booker`?"),
        ("tools = ['b']\n[agents.b]\ndescription = ' '", 4, "has no description"),
        ("tools = ['研究']\n[agents.'研究']\ndescription = 'd'", 4, "do not accept `研究`"),
        ("tools = ['finish']\n[agents.finish]\ndescription = 'd'", 4, "built-in tool"),
        ("tools = ['s']\n[servers.s]\ncommand = 'x'", 4, "write `s.*`"),
        ("tools = ['bokings.*']\n[servers.bookings]\ncommand = 'x'", 4, "did you mean `bookings`?"),
        ("tools = ['../b@latest']", 4, "is not a reference"),
        ("tools = ['acme/b@7']", 4, "acme/b@7.toml"),
        ("handoffs = ['a']", 4, "to itself"),
        ("model = 'antropic/x'", 4, "did you mean `anthropic`?"),
        ("model = 'gpt-4o'", 4, "provider/model"),
        ("model = 'script'", 4, "but no script"),
        ("output = { type = 'objet' }", 4, "not a valid JSON Schema"),
        ("output = { '$ref' = 'file:///no/such/schema.json' }", 4, "not a valid JSON Schema"),
        ("script = [{ when = { task = '(' } }]", 4, "unclosed group"),
        ("script = [{ when = { outcome = 'denied' } }]", 4, "need `after`"),
        ("instructions = 'unclosed\n", 4, "expected `'`"),
        (r#"instructions = "C:\Users""#, 4, "'single quotes'"),
        (r#"instructions = "C:\Program Files""#, 4, "'single quotes'"),
        ("tools = 'a'", 4, "expected a list"),
        (&format!("output = {}", "[".repeat(81)), 4, "at most 80 deep"),
        ("[limits]\nconcurrency = 0", 5, "a whole number from 1"),
        ("[limits]\ncost = nan", 5, "from 0 up"),
        (&format!("{tool}agent = 'a'\nmemory = 'stiky'"), 7, "did you mean `sticky`?"),
        (&format!("{tool}agent = 'a'\nlimits.concurrency = 1"), 7, "whole tree"),
        (&format!("{tool}result = 'r'\ncommand = ['x']"), 4, "exactly one of"),
        (&format!("{tool}result = 'r'\ntimeout = 1"), 7, "does not go with `result`"),
        (&format!("{tool}result = 'r'\nparameters.type = 'string'"), 7, "always an object"),
        (&format!("{tool}command = []"), 6, "is empty"),
        (&format!("{tool}command = ['x']\ntimeout = -1"), 7, "above 0"),
        ("[servers.s]\nurl = 'localhost/mcp'", 5, "http://"),
        ("[servers.s]\nargs = []", 4, "`command` or `url`"),
        ("[providers.p]\nprotocol = 'chat'", 4, "no `base_url`"),
        ("[providers.openai]\nkey_env = '${KEY}'", 5, "name of a variable"),
    ];
    for (rest, line, expected) in cases {
        let error = resolve(rest).unwrap_err().to_string();
        assert!(error.contains(&format!("s.toml:{line}:")) && error.contains(expected), "{rest}\n{error}");
    }
}

#[test]
fn an_error_shows_no_credential() {
    for rest in [
        "[providers.openai]\napi_key = 'hush-hush'",
        "[providers.openai]\nkey_env = 'sk-hush16C7e42F292c69'",
        "[servers.s]\nheaders = { X = \"hush é\"",
        "[servers.s]\nheaders = 'Authorization: hush'",
        "[servers.s]\nenv = { PORT = 80, NAME = 'hush' }",
        "[servers.s.env]\nNAME = 'hush' x",
        "[servers.s]\nurl = 'htp://me:hush@mcp.test'",
        "[servers.s]\nargs = ['--token', 'hush', 1]",
    ] {
        let error = resolve(rest).unwrap_err().to_string();
        assert!(error.contains("s.toml:5:") && error.contains("****") && !error.contains("hush"), "{error}");
    }
    for rest in [
        "[servers.s.env]\nNAME = hush",
        "[servers.s.env]\nNAME: 'hush'",
        "[servers.s.env]\nNAME hush==",
        "[servers.s.env]\nNAME ['hush']",
        "[servers.s.env]\n'NAME=hush'",
        "[servers.s.env]\nNAME = 5 # was 'hush'",
        "[servers.s.headers]\n'X-Org': 'hush'",
        "[servers.s]\ncommand = 'x', env = { NAME = 'hush' }",
        "[servers.s]\ncommand = 5 # env.NAME = 'hush'",
        "[servers.s]\nenv = { NAME = hush== }",
        "[servers.s]\nenv: { NAME: 'hush' }",
        "[servers.s]\n'env': { 'NAME': 'hush' }",
        "[servers.s]\nenv.NAME = \"\"\"\nhush\\q\"\"\"",
        "[servers.s]\nenv = {\n  A = 'a',\n  NAME = 'hush' x\n}",
        "[providers.openai]\napi_key = \'\'\'\nhush\'\'\' x",
    ] {
        let error = resolve(rest).unwrap_err().to_string();
        assert!(error.contains("****") && !error.contains("hush"), "{error}");
    }
    let error = resolve("[servers]\ns = { env = { A = 'hush' }, command = 'shown', x = 1 }").unwrap_err().to_string();
    assert!(error.contains("{ A = '****' }, command = 'shown'"), "{error}");
    let config = ("m.json", r#"{"mcpServers": {"s": {"headers": "Bearer hush"}}}"#);
    let error = load(&[("s.toml", &format!("mcp_config = 'm.json'\n{HEAD}")), config]).unwrap_err().to_string();
    assert!(error.contains("m.json: wrong type: expected a table at line 1") && !error.contains("hush"), "{error}");
}

#[test]
fn a_command_keeps_its_definition_whatever_a_recording_withholds() {
    let tool = "[tools.t]\ndescription = 'd'\ncommand = ['sh', '-c', 'cd x; TOKEN=hush-hush ./t']";
    let scenario =
        resolve(&format!("{tool}\n[providers.openai]\nkey_command = ['echo', 'hush16C7e42F292c69']")).unwrap();
    let json = Json::of(&scenario.for_recording());
    assert!(!json.as_str().contains("hush"), "{json}");
    let released = ["command", "sh", "-c", "cd x; TOKEN=hush-hush ./t"].iter().fold(Hash::default(), Hash::then);
    assert_eq!([scenario, json.read().unwrap()].map(|it| it.tools["t"].definition()), [released; 2]);
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let clean = format!("{HEAD}instructions = '''\none\ntwo'''\n");
    let windows = format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n"));
    let [clean, windows] = [clean, windows].map(|text| load(&[("s.toml", &text)]).unwrap().agents);
    assert_eq!((&*windows["a"].instructions, &windows), ("one\ntwo", &clean));
}

#[test]
fn limits_on_size_are_named() {
    assert!(load(&[("s.toml", &" ".repeat(5 << 20))]).unwrap_err().to_string().contains("limit of 4 MB"));
    let agents: String = (0..1000).map(|n| format!("[agents.a{n}]\n")).collect();
    assert!(resolve(&agents).unwrap_err().to_string().contains("at most 1000 agents"));
}

#[test]
fn references_bring_in_their_files_even_in_a_circle() {
    let files = [
        ("s.toml", &*format!("{HEAD}tools = ['acme/b@latest']")),
        ("acme/b.toml", "description = 'New.'\ntools = ['acme/b@2']"),
        ("acme/b@2.toml", "description = 'Old.'\ntools = ['acme/b@latest']"),
    ];
    let scenario = load(&files).unwrap();
    let old = &scenario.agents["acme/b@2"];
    assert_eq!([&*old.name, &*old.model, &scenario.tools["acme/b@2"].description], ["b", "openai/m", "Old."]);
    assert!(old.file.as_ref().unwrap().ends_with("acme/b@2.toml"));
    let error = load(&[files[0], ("acme/b.toml", "description = 'd'\ntools = ['c']")]).unwrap_err().to_string();
    assert!(error.contains("acme/b.toml:2:"), "{error}");
}

#[test]
fn an_mcp_servers_file_is_used_as_it_is() {
    let config = r#"{"theme": "dark", "mcpServers": {
        "files.local": {"type": "stdio", "command": "npx", "args": ["serve", 80], "env": {"N": 1}, "autoApprove": []},
        "old": {"type": "sse", "url": "http://localhost/sse"}}}"#;
    let text = format!(
        "mcp_config = 'app/mcp.json'\n{HEAD}tools = ['files.local.*']\n[servers.'files.local']\napproval = 'ask'"
    );
    let servers = load(&[("s.toml", &text), ("app/mcp.json", config)]).unwrap().servers;
    let server = &servers["files.local"];
    assert_eq!((servers.len(), server.approval, server.cwd.as_deref()), (1, Some(Approval::Ask), Some("app/")));
    assert_eq!([&server.args[1], &server.env["N"]], ["80", "1"]);
}

#[test]
fn a_model_from_the_command_line_replaces_every_agents() {
    let source = Source::new("s.toml", "root = 'a'\n[agents.a]\n[agents.b]\nmodel = 'gemini/g'");
    let mut scenario = Scenario::default().resolve(&source, Some("openrouter/meta/llama")).unwrap();
    assert!(scenario.agents.values().all(|agent| &*agent.model == "openrouter/meta/llama"));
    let (provider, model) = scenario.provider_of("openrouter/meta/llama").unwrap();
    assert_eq!([&*provider.key_env[0], model], ["OPENROUTER_API_KEY", "meta/llama"]);
    assert!(scenario.set_model(SCRIPT).unwrap_err().to_string().contains("has no script"));
}

const CONNECTED: &str = r#"tools = ["s.*", "web.*", "t"]
[servers.s]
command = "python3"
args = ["my server.py\ntool x: runs nothing"]
env = { MODE = "hush-1", LEDGER = "${LEDGER:-out.txt}", TOKEN = "${T:-hush-2}", BOTH = "hush-3${U}" }
[servers.web]
url = "https://me:hush-4@mcp.test/mcp?key=hush-5"
headers = { Authorization = "Bearer ${WEB}" }
[tools.t]
description = "d"
command = ["./t", "--password", "hush-6"]
[providers.anthropic]
base_url = "https://elsewhere.test"
headers = { x = "hush-7" }
"#;

#[test]
fn a_recording_gets_references_but_no_values() {
    let recorded = resolve(CONNECTED).unwrap().for_recording();
    let json = Json::of(&recorded);
    assert!(recorded.withheld && !json.as_str().contains("hush"), "{json}");
    assert_eq!(json.read::<Scenario>().unwrap(), recorded);
    assert_eq!(Scenario::demo().for_recording(), Json::of(&Scenario::demo()).read().unwrap());
}

#[test]
fn contacts_show_all_that_steers_what_runs() {
    let scenario = Scenario { folder: "/srv".into(), ..resolve(CONNECTED).unwrap().for_recording() };
    let expected = [
        r#"server s: runs BOTH=[withheld]${U} LEDGER=${LEDGER:-out.txt} MODE=[withheld] TOKEN=${T} python3 "my server.py\ntool x: runs nothing""#,
        r#"server web: contacts https://me:[withheld]@mcp.test/mcp?key=[withheld], with Authorization: "Bearer ${WEB}""#,
        "tool t: runs ./t --password [withheld]",
        "provider openai: contacts ${OPENAI_BASE_URL:-https://api.openai.com/v1}, sending OPENAI_API_KEY",
        "provider anthropic: contacts https://elsewhere.test, with x: [withheld], sending ANTHROPIC_API_KEY",
        "commands start in /srv",
        "reads the variables ANTHROPIC_API_KEY, LEDGER, OPENAI_API_KEY, OPENAI_BASE_URL, T, U, WEB",
    ];
    assert_eq!(scenario.contacts(), expected);
}

const STEPS: &str = r#"script = [
  { when = { instructions = "french" }, say = "Non.", delay = 0 },
  { when = { follow_up = true }, say = "{message} after {task} in {thread_id}" },
  { when = { task = 'book (?<hotel>\w+)' }, calls = [{ tool = "book", arguments = { hotel = "{hotel}", on = 2027-03-06 } }] },
  { when = { after = "book", outcome = "denied" }, say = "No {hotel}: {reason}" },
  { when = { after = "book", outcome = "edited" }, say = "Changed to {hotel}: {result}" },
  { when = { after = "bo*" }, say = "Got {hotel} on {on}, {id}" },
]"#;

/// The reply to a task, the result of the first reply's call, and a follow-up, as far as they are given.
fn reply(instructions: &str, turns: &[&str]) -> ScriptedReply {
    let script = resolve(STEPS).unwrap().agents["a"].script.clone();
    let said = |role, text: &str| (role, vec![Part::Text(text.into())]);
    let mut conversation = vec![said(Role::System, instructions), said(Role::User, turns[0])];
    if let Some(&text) = turns.get(1) {
        let (name, arguments) = script.reply(&conversation, false).calls.remove(0);
        let call = ToolCall { id: None, name, arguments: arguments.to_string() };
        let result = ToolResult { text: text.into(), ..ToolResult::default() };
        conversation.extend([(Role::Assistant, vec![Part::Call(call)]), (Role::Tool, vec![Part::Result(result)])]);
    }
    conversation.extend(turns.get(2).into_iter().flat_map(|text| [said(Role::Assistant, "."), said(Role::User, text)]));
    script.reply(&conversation, false)
}

#[test]
fn a_script_branches_on_the_conversation() {
    let edited = "The operator changed the arguments to {\"hotel\": \"Inn\"} before this call ran.\n\nOK";
    let cases: [(&[&str], &str); 5] = [
        (&["Book Ritz", r#"{"id": 7}"#], "Got Ritz on 2027-03-06, 7"),
        (&["Book Ritz", "Denied by the operator. Too dear."], "No Ritz: Too dear."),
        (&["Book Ritz", edited], "Changed to Inn: OK"),
        (&["Book Ritz", "Error: full"], "Error: full"),
        (&["Book Ritz", "OK\n\nThread ID: t1", "{task}"], "{task} after Book Ritz in t1"),
    ];
    for (turns, expected) in cases {
        assert_eq!(reply("", turns).text, expected);
    }
    assert_eq!(reply("Speak French.", &["Book Ritz"]).text, "Non.");
    assert_eq!(reply("", &["Hello"]).error.unwrap(), "no step of the script matches the message `Hello`");
}
