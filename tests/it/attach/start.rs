//! Starting a program, and where its requests go.

use super::*;

fn hi() -> Mock {
    Mock::start(|_| Answer::text("Hi."))
}

#[test]
fn the_program_keeps_its_output_input_and_exit_code() {
    let mock = hi();
    let sandbox = sandbox(&mock).env([("no_proxy", "localhost")]);
    let ended = sandbox.run(&["attach", "--", "sh", "-c", "echo $NO_PROXY $no_proxy; exit 7"]).exits(7);
    assert_eq!(ended.stdout, "localhost,127.0.0.1 localhost,127.0.0.1\n");
    assert_has(&ended.stderr, &format!("OPENAI_BASE_URL to {}/v1", mock.url));
    assert_has(&ended.stderr, "no request reached bough");

    let mut program = attach(&sandbox, "run", &[]);
    program.bough.send(json!({"op": "input", "text": "hello"}));
    assert_has(&program.finish().exits(0).stderr, "got hello");
    assert_has(&sandbox.run(&["attach", "--", "./absent"]).exits(2).stderr, "cannot start ./absent");
}

#[test]
fn without_a_command_it_prints_the_variables_and_listens() {
    let mock = hi();
    let sandbox = sandbox(&mock);
    let mut command = sandbox.command(&["attach", "--record", "run"]);
    let mut bough = command
        .stdout(std::fs::File::create(sandbox.path("exports")).unwrap())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the variables are printed", || sandbox.read("exports").ends_with('\n'));
    let url = sandbox
        .read("exports")
        .lines()
        .find_map(|line| line.strip_prefix("export OPENAI_BASE_URL="))
        .map(str::to_owned);
    let answer = post(&(url.unwrap() + "/chat/completions"), &[], br#"{"messages":[]}"#.into()).whole();
    bough.kill().and_then(|()| bough.wait()).unwrap();
    assert_has(&answer.unwrap().1, "Hi.");
    assert_eq!(sandbox.summary("run")["model_calls"], 1);
}

#[test]
fn a_base_url_in_dotenv_stops_everything_until_the_operator_picks() {
    let (own, gateway) = (hi(), hi());
    let sandbox = sandbox(&own);
    sandbox
        .write("app/.env", format!("\u{feff}ODD=two words\r\nexport OPENAI_BASE_URL={}/v1\r\n", gateway.url))
        .write("app/main.sh", "touch ran");
    let ended = sandbox.run(&["attach", "--", "sh", "app/main.sh"]).exits(2);
    [&gateway.url, "--env-file", "--upstream"].into_iter().for_each(|part| assert_has(&ended.stderr, part));
    assert!(!sandbox.path("ran").exists());

    sandbox.write(".env", format!("OPENAI_BASE_URL=\"{}/v1\"\r\nOPENAI_API_KEY=gateway-key\r\n", gateway.url));
    let program = attach(&sandbox, "a", &["--env-file", ".env"]);
    program.chat("", "Hi.").ask();
    assert_eq!(
        (&*program.env["OPENAI_API_KEY"], own.requests().len(), gateway.requests().len()),
        ("gateway-key", 0, 1)
    );
    attach(&sandbox, "b", &["--upstream", &own.url]).chat("", "Hi.").ask();
    assert_eq!((&*own.requests()[0].path, gateway.requests().len()), ("/v1/chat/completions", 1));
}

#[test]
fn each_variable_keeps_its_own_upstream() {
    let (own, other) = (hi(), hi());
    let sandbox = sandbox(&own)
        .env([("OPENAI_API_BASE", format!("{}/gateway", other.url)), ("AZURE_OPENAI_ENDPOINT", other.url.clone())]);
    let program = attach(&sandbox, "run", &["--upstream", &format!("GROQ_BASE_URL={}/groq", other.url)]);
    let routes = [
        ("OPENAI_API_BASE", "/chat/completions"),
        ("AZURE_OPENAI_ENDPOINT", "/openai/deployments/mine/chat/completions?api-version=1"),
        ("GROQ_BASE_URL", "/chat/completions"),
        ("ANTHROPIC_API_URL", "/messages"),
    ];
    for (variable, path) in routes {
        post(&(program.env[variable].clone() + path), &[], br#"{"messages":[]}"#.into()).whole().unwrap();
    }
    let paths = |mock: &Mock| mock.requests().into_iter().map(|asked| asked.path).collect::<Vec<_>>();
    assert_eq!(paths(&other), ["/gateway/chat/completions", routes[1].1, "/groq/chat/completions"]);
    assert_eq!(paths(&own), ["/messages"]);
    assert_eq!(fields(&program.finish(), "request", "model")[1], "mine");
}

#[test]
fn an_upstream_that_is_no_url_is_named_and_gets_nothing() {
    let sandbox = Sandbox::new();
    let program = attach(&sandbox, "run", &[]);
    let (status, body) = program.chat("", "Hi.").send().whole().unwrap();
    assert!(status == 400 && body.contains("bad OPENAI_BASE_URL"), "{body}");
}
