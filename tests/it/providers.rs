//! The model client against a server on loopback: keys, errors and retries.

use std::{path::Path, sync::Arc, time::Duration};

use bough::{
    event::{Protocol, Stop, Usage},
    runtime::model::{Attempt, Models},
    scenario::{Agent, ModelPrice, Provider, Scenario},
    text::Secrets,
    wire,
};

use crate::mock::{Answer, KEY, Latch, Mock, PROTOCOLS, USAGE};

fn provider(protocol: Protocol, base_url: &str) -> Provider {
    Provider {
        protocol,
        base_url: base_url.into(),
        headers: Default::default(),
        key_env: Vec::new(),
        key_command: vec!["echo".into(), KEY.into()],
        key_header: None,
        max_tokens_field: None,
        retries: 2,
        timeout: 60.0,
    }
}

fn models(provider: Provider) -> Models {
    let scenario = Scenario { providers: [("p".into(), provider)].into(), ..Scenario::default() };
    Models::new(Arc::new(scenario), Secrets::default())
}

/// One attempt, and the pieces of text that were shown.
async fn ask(models: &Models, attempt: u32) -> (Attempt, Vec<String>) {
    let agent = Agent { model: "p/m".into(), instructions: "Be brief.".into(), ..Agent::default() };
    let (mut request, mut pieces) = (models.request(&agent, &[]).unwrap(), Vec::new());
    request.push_user("Hi");
    let attempt = models.ask(&agent, &request, true, attempt, &mut |text, _| pieces.push(text.to_owned())).await;
    (attempt, pieces)
}

/// The first attempt at a Chat Completions server that gives this answer.
async fn first(answer: Answer) -> Attempt {
    let mock = Mock::start(move |_| answer.clone());
    ask(&models(provider(Protocol::Chat, &mock.url)), 0).await.0
}

#[tokio::test]
async fn each_protocol_streams_from_its_route_with_its_key_header() {
    let mock = Mock::start(|_| Answer::text("Hello there."));
    let expected = [
        ("/chat/completions", "authorization"),
        ("/responses", "authorization"),
        ("/v1/messages", "x-api-key"),
        ("/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
    ];
    for (protocol, (path, header)) in PROTOCOLS.into_iter().zip(expected) {
        let (Attempt { reply, retry }, pieces) = ask(&models(provider(protocol, &mock.url)), 0).await;
        assert_eq!((reply.stop, reply.usage, retry), (Stop::End, Some(USAGE), None));
        assert_eq!(pieces, ["Hello ", "there."]);
        let asked = mock.requests().pop().unwrap();
        assert_eq!((&*asked.path, asked.header(header).trim_start_matches("Bearer ")), (path, KEY));
        assert!(asked.is("Be brief."));
    }
    assert_eq!(mock.requests()[2].header("anthropic-version"), "2023-06-01");
}

#[tokio::test]
async fn azure_takes_a_query_and_its_own_header() {
    let mock = Mock::start(|_| Answer::text("Hi"));
    let url = format!("{}/openai/deployments/d/?api-version=2024-10-21", mock.url);
    let headers = [("x-team".into(), "travel".into())].into();
    ask(&models(Provider { key_header: Some("api-key".into()), headers, ..provider(Protocol::Chat, &url) }), 0).await;
    let asked = &mock.requests()[0];
    assert_eq!(asked.path, "/openai/deployments/d/chat/completions?api-version=2024-10-21");
    assert_eq!(["api-key", "authorization", "x-team"].map(|name| asked.header(name)), [KEY, "", "travel"]);
}

#[tokio::test]
async fn a_server_may_ignore_stream() {
    let body = r#"{"choices":[{"message":{"content":"Hi","tool_calls":[{"function":{"name":"f"}}]}}]}"#;
    let said = wire::said(Protocol::Chat, &first(Answer::raw(200, body)).await.reply.items);
    assert_eq!((&*said.text, &*said.calls[0].arguments, said.calls[0].id.is_some()), ("Hi", "{}", true));
}

#[tokio::test]
async fn only_what_may_pass_is_tried_again() {
    for (status, retries) in [(400, false), (404, false), (408, true), (409, true), (500, true), (529, true)] {
        let Attempt { reply, retry } = first(Answer::error(status, "No.")).await;
        assert_eq!((reply.stop, retry.is_some()), (Stop::Rejected, retries), "{status}");
        assert!(reply.error.unwrap().starts_with(&format!("HTTP {status} from http://127.0.0.1:")));
    }
    assert!(first(Answer::error(500, "").header("x-should-retry", "false")).await.retry.is_none());
    assert!(first(Answer::error(400, "").header("x-should-retry", "true")).await.retry.is_some());
    assert!(first(Answer::error(429, "Slow down.")).await.retry.is_some());
    for code in ["insufficient_quota", "enforced_spend_limit_reached"] {
        assert!(first(Answer::raw(429, format!(r#"{{"error":{{"code":"{code}"}}}}"#))).await.retry.is_none());
    }
}

#[tokio::test]
async fn waits_double_until_the_retries_are_used_up() {
    let mock = Mock::start(|_| Answer::error(503, "Busy"));
    let models = models(Provider { retries: 7, ..provider(Protocol::Chat, &mock.url) });
    for (attempt, most) in [(0, 500), (1, 1000), (6, 8000)] {
        assert!((most * 3 / 4..=most).contains(&ask(&models, attempt).await.0.retry.unwrap().as_millis()));
    }
    assert_eq!(ask(&models, 7).await.0.retry, None);
}

#[tokio::test]
async fn the_server_sets_the_wait() {
    let wait = async |name, value: &str| first(Answer::raw(429, "").header(name, value)).await;
    assert_eq!(wait("retry-after", "1.5").await.retry, Some(Duration::from_millis(1500)));
    let both = Answer::raw(429, "").header("retry-after", "9").header("retry-after-ms", "250");
    assert_eq!(first(both).await.retry, Some(Duration::from_millis(250)));
    let date = (jiff::Timestamp::now() + Duration::from_secs(100)).strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    assert!(wait("retry-after", &date).await.retry.unwrap() > Duration::from_secs(8));
    assert!(wait("retry-after", "-1").await.retry.is_some());
    let Attempt { reply, retry } = wait("retry-after", "3600").await;
    assert!(retry.is_none() && reply.error.unwrap().ends_with("a wait of 3600 s"));
}

#[tokio::test]
async fn a_cut_or_silent_stream_has_failed_and_is_tried_again() {
    let never = Latch::new();
    for protocol in PROTOCOLS {
        let mock = Mock::start(|_| Answer::text("Half an answer").cut());
        let (Attempt { reply, retry }, _) = ask(&models(provider(protocol, &mock.url)), 0).await;
        assert!(reply.stop == Stop::Broken && retry.is_some(), "{reply:?}");
    }
    let mock = Mock::start(move |_| Answer::text("Half").end_after(&never));
    let (Attempt { reply, retry }, _) =
        ask(&models(Provider { timeout: 0.2, ..provider(Protocol::Chat, &mock.url) }), 0).await;
    assert!(reply.error.unwrap().contains("sent nothing for 0.2 s") && retry.is_some());
}

#[tokio::test]
async fn an_endless_response_is_refused() {
    let Attempt { reply, retry } = first(Answer::raw(200, " ".repeat(65 << 20))).await;
    assert_eq!((reply.error.as_deref(), retry), (Some("the response is larger than 64 MB"), None));
}

#[tokio::test]
async fn errors_hold_no_credential() {
    let mock = Mock::start(|asked| Answer::error(403, &format!("{} at {}", asked.header("authorization"), asked.path)));
    let url = format!("{}?key=url-secret-123", mock.url);
    let error = ask(&models(provider(Protocol::Chat, &url)), 0).await.0.reply.error.unwrap();
    assert!(error.contains("Bearer [masked] at /chat/completions?key=[masked]"), "{error}");
}

#[tokio::test]
async fn a_key_follows_no_redirect_to_another_server() {
    let other = Mock::start(|_| Answer::text("Hi"));
    let attempt = first(Answer::raw(307, "").header("location", format!("{}/chat/completions", other.url))).await;
    assert!(attempt.reply.error.unwrap().contains(&format!("redirects to {}", other.url)));
    assert_eq!((attempt.retry, other.requests().len()), (None, 0));
}

/// Prints `key-number-1`, then `key-number-2` and so on.
fn counting(folder: &Path, url: &str) -> Models {
    let script = format!("cd {}; echo >> runs; echo key-number-$(grep -c '' runs)", folder.display());
    models(Provider {
        key_command: vec!["sh".into(), "-c".into(), script],
        retries: 0,
        ..provider(Protocol::Chat, url)
    })
}

#[tokio::test]
async fn the_key_command_runs_once_and_again_after_a_401() {
    let mock = Mock::start(|asked| match asked.header("authorization") {
        "Bearer key-number-2" => Answer::text("Hi"),
        _ => Answer::error(401, "Expired"),
    });
    let folder = tempfile::tempdir().unwrap();
    let models = counting(folder.path(), &mock.url);
    let (a, b) = tokio::join!(ask(&models, 0), ask(&models, 0));
    assert_eq!([a.0.retry, b.0.retry], [Some(Duration::ZERO); 2]);
    let (a, b) = tokio::join!(ask(&models, 1), ask(&models, 1));
    assert_eq!([a.0.reply.stop, b.0.reply.stop], [Stop::End; 2]);
}

#[tokio::test]
async fn a_fresh_key_that_is_refused_ends_it() {
    let (mock, folder) = (Mock::start(|_| Answer::error(401, "No")), tempfile::tempdir().unwrap());
    let models = counting(folder.path(), &mock.url);
    assert!(ask(&models, 0).await.0.retry.is_some());
    assert!(ask(&models, 0).await.0.retry.is_none());
}

#[tokio::test]
async fn a_missing_key_is_named() {
    let mock = Mock::start(|_| Answer::text("Hi"));
    let chat = provider(Protocol::Chat, &mock.url);
    let unset = models(Provider { key_env: vec!["BOUGH_UNSET_KEY".into()], key_command: Vec::new(), ..chat.clone() });
    assert_eq!(unset.check("p/m").unwrap_err().to_string(), "cannot use p/m: it needs a key in BOUGH_UNSET_KEY");
    let key_command = ["sh", "-c", "echo Please run az login >&2; exit 1"].map(String::from).into();
    let (Attempt { reply, retry }, _) = ask(&models(Provider { key_command, ..chat }), 0).await;
    assert!(reply.error.unwrap().contains("Please run az login") && retry.is_none() && mock.requests().is_empty());
}

#[test]
fn the_scenario_overrides_prices() {
    let own = ModelPrice { input: 2.0, output: 10.0, cache_read: Some(1.0), ..ModelPrice::default() };
    let scenario = Scenario { prices: [("openai/gpt-4o-mini".into(), own)].into(), ..Scenario::default() };
    let models = Models::new(Arc::new(scenario), Secrets::default());
    let usage = Usage { input: 3_000_000, output: 1_000_000, cache_read: 1_000_000, ..Usage::default() };
    let costs =
        ["openai/gpt-4o-mini", "ollama/gpt-oss", "script", "openai/unheard-of"].map(|it| models.cost(it, &usage));
    assert_eq!(costs, [Some(15.0), Some(0.0), Some(0.0), None]);
    assert_eq!(models.window("openai/gpt-4o-mini"), Some(128_000));
}
