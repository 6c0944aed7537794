//! What real servers send and expect, one protocol to a file.

mod anthropic;
mod chat;
mod gemini;
mod responses;
mod shared;

use super::*;
use crate::event::{Stop, Usage};

const PROTOCOLS: [Protocol; 4] = [Protocol::Chat, Protocol::Responses, Protocol::Anthropic, Protocol::Gemini];

fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

/// One frame for each line.
fn stream(events: &str) -> String {
    events.lines().map(|event| format!("data: {}\n\n", event.trim())).collect()
}

/// Folds a body, and checks that no way of cutting it changes the outcome or loses a byte.
fn fold(protocol: Protocol, body: &str) -> Folded {
    let (body, whole) = (body.as_bytes(), Fold::all(protocol, body.as_bytes()));
    let in_two = (0..body.len()).map(|n| vec![&body[..n], &body[n..]]);
    for chunks in in_two.chain([body.chunks(1).collect()]) {
        let (mut fold, mut bytes, mut text) = (Fold::new(protocol), Vec::new(), String::new());
        let mut see = |frame: &[u8], news: &News| {
            bytes.extend_from_slice(frame);
            text += &news.text;
        };
        chunks.into_iter().for_each(|chunk| fold.push(chunk, &mut see));
        assert_eq!(fold.finish(&mut see).reply, whole.reply);
        assert_eq!(bytes, body);
        assert_eq!(text, said(protocol, &whole.reply.items).text);
    }
    whole
}

fn call(id: Option<&str>, name: &str, arguments: &str) -> ToolCall {
    ToolCall { id: id.map(Into::into), name: name.into(), arguments: arguments.into() }
}

fn texts(items: &[Json]) -> Vec<&str> {
    items.iter().map(Json::as_str).collect()
}

/// A request after one round of two calls, of which one failed. Replays depend on every byte of it.
fn second_request(protocol: Protocol, settings: Settings) -> String {
    let tool = ToolSpec { name: "f".into(), description: "Does.".into(), parameters: json(r#"{"type":"object"}"#) };
    let mut request = Request::new(protocol, "m", &settings, None, "Be brief.", &[tool]).unwrap();
    request.push_user("Hi");
    let calls = [call(Some("a"), "f", "{}"), call(Some("b"), "f", r#"{"n":1.10}"#)];
    request.messages.extend(assistant(protocol, "", &calls));
    request.push_results(&[calls[0].answered("yes", false), calls[1].answered("no", true)]);
    let body = request.body();
    let mut read = Request::read(protocol, &body).unwrap();
    assert_eq!((read.instructions(), read.tool_specs()), ("Be brief.".into(), request.tool_specs()));
    if protocol == Protocol::Gemini {
        read.settings = request.settings.clone();
    }
    assert_eq!(read, request);
    String::from_utf8(body).unwrap()
}

fn sampling() -> Settings {
    Settings {
        temperature: Some(0.2),
        max_tokens: Some(50),
        reasoning_effort: Some("low".into()),
        ..Settings::default()
    }
}
