//! Which host a request reaches, and how: `.env` files, proxies, certificates and redirects.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::Arc,
};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::*;
use crate::sandbox::shipped;

fn hi() -> Mock {
    Mock::start(|_| Answer::text("Hi."))
}

#[test]
fn a_base_url_in_any_file_that_the_program_may_load_stops_the_start() {
    let (own, plain) = (hi(), "OPENAI_BASE_URL=http://127.0.0.1:1/v1");
    let cases = [
        (".env", "OPENAI_BASE_URL=${GW:-http://127.0.0.1:1/v1}", "", 2),
        (".env", "H=http://127.0.0.1:1/v1\nAPP=My App\nOPENAI_BASE_URL=${H}", "", 2),
        (".env", "OPENAI_BASE_URL=${UNSET}", "", 2),
        (".env", "OPENAI_BASE_URL: http://127.0.0.1:1/v1", "", 2),
        (".env", "A='open\nOPENAI_BASE_URL=http://127.0.0.1:1/v1\nB='", "", 2),
        (".env.development", plain, "", 2),
        ("pkg/.env", plain, "-m pkg.app", 2),
        ("pkg/.env", plain, "pkg.app:app", 2),
        ("agents/trip/.env", plain, "web agents", 2),
        ("trip/.env", plain, "adk web", 2),
        ("conf/prod.env", plain, "--env-file=conf/prod.env", 2),
        ("conf/.env.prod", plain, "--env-file conf/.env.prod", 2),
        (".env.example", plain, "", 0),
        ("other/.env", plain, "pkg.app", 0),
        (".env", "# OPENAI_BASE_URL=x\nOPENAI_BASE_URL=\nOPENAI_API_BASE=${OPENAI_BASE_URL_2:-OWN/v1}", "", 0),
    ];
    for (file, text, words, code) in cases {
        let sandbox = sandbox(&own);
        sandbox.write(file, text.replace("OWN", &own.url)).write("pkg/app.py", "");
        let args: Vec<_> = ["attach", "--", "true"].into_iter().chain(words.split_whitespace()).collect();
        let stderr = sandbox.run(&args).exits(code).stderr;
        assert_eq!(stderr.contains(&format!("{file} sets OPENAI_BASE_URL")), code == 2, "{text}: {stderr}");
    }
}

#[test]
fn the_key_in_an_env_file_goes_to_its_host_under_either_name() {
    for name in ["OPENAI_BASE_URL", "OPENAI_API_BASE"] {
        let (own, gateway) = (hi(), hi());
        let sandbox = sandbox(&own).env([("OPENAI_API_BASE", format!("{}/v1", own.url))]);
        sandbox.write("vars", format!("{name}={}/v1\n", gateway.url));
        let program = attach(&sandbox, "run", &["--env-file", "vars"]);
        for variable in ["OPENAI_BASE_URL", "OPENAI_API_BASE"] {
            post(&format!("{}/chat/completions", program.env[variable]), &[], br#"{"messages":[]}"#.into()).whole();
        }
        assert_eq!((own.requests().len(), gateway.requests().len()), (0, 2));
    }
}

#[test]
fn an_env_file_is_read_as_python_reads_it() {
    let mock = hi();
    let sandbox = sandbox(&mock);
    let text = "A=My App # note\r\nB=pa$word1#2\nexport C = \"${A}\\t\\\"x\\\"\" # note\nD='a\\n\nb'\nE=${NONE:-it's}\nF= # no\n";
    sandbox.write("vars", text).write(".env", "NO_PROXY=corp.example\n");
    let show = r#"printf '%s|' "$A" "$B" "$C" "$D" "$E" "$F" "$NO_PROXY"; echo"#;
    let ended = sandbox.run(&["attach", "--env-file", "vars", "--", "sh", "-c", show]).exits(0);
    assert_eq!(ended.stdout, "My App|pa$word1#2|My App\t\"x\"|a\\n\nb|it's||corp.example,127.0.0.1|\n");
    for text in ["OPENAI_BASE_URL=${UNSET}", "OPENAI_BASE_URL: http://127.0.0.1:1"] {
        let ended = sandbox.write("vars", text).run(&["attach", "--env-file", "vars", "--", "true"]).exits(2);
        assert_has(&ended.stderr, "cannot work out OPENAI_BASE_URL");
    }
}

/// Answers one request, and returns its first line.
fn answer(stream: impl std::io::Read + Write, status: u16) -> std::io::Result<String> {
    let mut stream = BufReader::new(stream);
    let lines = (&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<Result<Vec<_>, _>>()?;
    write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok")?;
    stream.get_mut().flush().map(|()| head.into_iter().next().unwrap_or_default())
}

/// Asks for embeddings, with these variables in `--env-file`.
fn embed(variables: &str) -> (u16, String) {
    let sandbox = Sandbox::new();
    let program = attach(sandbox.write("vars", variables), "run", &["--env-file", "vars"]);
    post(&format!("{}/embeddings", program.env["OPENAI_BASE_URL"]), &[], Vec::new()).whole().unwrap()
}

/// Serves a self-signed certificate for 127.0.0.1, and returns the port.
fn serve_tls(certificate: &str) -> u16 {
    let chain = vec![CertificateDer::from_pem_file(certificate).unwrap()];
    let key = PrivateKeyDer::from_pem_file(shipped("tests/fixtures/tls/key.pem")).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let connection = rustls::ServerConnection::new(Arc::new(config)).unwrap();
        answer(rustls::StreamOwned::new(connection, listener.accept()?.0), 200)
    });
    port
}

#[test]
fn a_self_signed_certificate_is_trusted_if_it_is_listed_in_date_and_for_the_host() {
    let [valid, expired] = ["valid", "expired"].map(|name| shipped(&format!("tests/fixtures/tls/{name}.pem")));
    let cases = [
        (&valid, &valid, "127.0.0.1", 200, "ok"),
        (&valid, &valid, "localhost", 502, "not valid for name"),
        (&valid, &expired, "127.0.0.1", 502, "invalid peer certificate"),
        (&expired, &expired, "127.0.0.1", 502, "expired"),
    ];
    for (served, listed, host, expected, words) in cases {
        let port = serve_tls(served);
        let (status, body) = embed(&format!("OPENAI_BASE_URL=https://{host}:{port}/v1\nSSL_CERT_FILE={listed}"));
        assert!(status == expected && body.contains(words), "{status} {body}");
    }
}

#[test]
fn https_goes_through_the_proxy_unless_no_proxy_names_the_host() {
    let certificate = shipped("tests/fixtures/tls/valid.pem");
    let (proxy, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), serve_tls(&certificate));
    let variables = format!(
        "OPENAI_BASE_URL=https://127.0.0.1:{port}/v1\nSSL_CERT_FILE={certificate}\nHTTPS_PROXY=http://{}\n",
        proxy.local_addr().unwrap()
    );
    let asked = std::thread::spawn(move || answer(proxy.accept()?.0, 403));
    assert_eq!(embed(&variables).0, 502);
    assert_eq!(embed(&(variables + "NO_PROXY=127.0.0.1")).0, 200);
    assert_eq!(asked.join().unwrap().unwrap(), format!("CONNECT 127.0.0.1:{port} HTTP/1.1"));
}

#[test]
fn a_password_in_an_upstream_is_sent() {
    let mock = hi();
    let sandbox = sandbox(&mock);
    attach(&sandbox, "run", &["--upstream", &mock.url.replace("//", "//user:pass%40@")]).chat("", "Hi.").ask();
    assert_eq!(mock.requests()[0].header("authorization"), "Basic dXNlcjpwYXNzQA==");
}

#[test]
fn the_program_follows_a_redirect_itself_and_stays_with_bough() {
    let mock = Mock::start(|asked| match asked.path.starts_with("/v1") {
        true => Answer::raw(307, "").header("location", "/v2/chat/completions?a=b"),
        false => booker(asked),
    });
    let sandbox = sandbox(&mock);
    for (record, flags) in [("run", ["--deny", "tool:book"]), ("again", ["--replay", "run"])] {
        let program = attach(&sandbox, record, &flags);
        let agent = program.chat("", "Book.");
        let response = agent.send().head();
        let (url, body) = (response.url().to_string(), RUNTIME.block_on(response.text()).unwrap());
        assert!(body.contains("Result: ") && !body.contains("Blue Bay"), "{body}");
        assert!(url.starts_with(&program.env["OPENAI_BASE_URL"]) && (url == agent.url) == (record == "again"), "{url}");
        program.finish().exits(0);
    }
    assert_eq!(mock.requests()[1].path, "/v2/chat/completions?a=b");
}

#[test]
fn under_a_rule_only_routes_that_cannot_hold_a_call_pass_unread() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = format!("http://{}", listener.local_addr().unwrap());
    let held = ["/publishers/anthropic/models/claude:rawPredict", "/projects/embedded/files/models/m:predict"];
    let passed = ["/v1beta/models/m:countTokens", "/embeddings", "/upload/v1beta/files"];
    std::thread::spawn(move || listener.incoming().take(6).for_each(|stream| _ = answer(stream.unwrap(), 200)));
    let sandbox = Sandbox::new();
    let mut program = attach(&sandbox, "run", &["--deny", "tool:book", "--upstream", &upstream]);
    let base = program.env["OPENAI_BASE_URL"].clone();
    for path in held {
        let pending = post(&format!("{base}{path}"), &[], Vec::new());
        assert_has(program.decide(json!({"op": "deny"}))["text"].as_str().unwrap(), path);
        assert_eq!(pending.whole().unwrap().0, 403);
    }
    for path in passed {
        assert_eq!(post(&format!("{base}{path}"), &[], Vec::new()).whole().unwrap().0, 200);
    }
    assert_eq!(RUNTIME.block_on(async { CLIENT.get(base + "/models/m").send().await }).unwrap().status(), 200);
}
