use super::*;

const CHAT: Protocol = Protocol::Chat;

/// A stream of these deltas, ended as some servers end even a turn with calls.
fn deltas(deltas: impl IntoIterator<Item = String>) -> Reply {
    let chunks =
        deltas.into_iter().map(|delta| format!("{{\"obfuscation\":\"x\",\"choices\":[{{\"delta\":{delta}}}]}}\n"));
    let end = r#"{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}"#;
    fold(CHAT, &stream(&(chunks.collect::<String>() + end + "\n[DONE]"))).reply
}

/// Each fragment is `index|id|name|arguments`, with what is empty left out.
fn calls(fragments: &[&str]) -> Vec<ToolCall> {
    let delta = |fragment: &&str| {
        let [index, id, name, arguments] = fragment.split('|').collect::<Vec<_>>()[..] else { panic!("{fragment}") };
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let function = object! {"arguments": arguments}.maybe("name", given(name));
        let call = object! {"function": function}.maybe("index", index.parse::<u8>().ok()).maybe("id", given(id));
        object! {"tool_calls": [call]}.json().to_string()
    };
    said(CHAT, &deltas(fragments.iter().map(delta)).items).calls
}

#[test]
fn calls_come_out_the_same_however_they_are_numbered() {
    let two = |a, b| [call(a, "f", r#"{"x":1}"#), call(b, "f", r#"{"y":2}"#)];
    let (a, b) = (Some("a"), Some("b"));
    assert_eq!(calls(&["0|a|f|{\"x\"", "1|b|f|", "0|||:1}", "1|||{\"y\":2}"]), two(a, b), "interleaved");
    assert_eq!(calls(&["|a|f|{\"x\"", "|||:1}", "|b|f|{\"y\"", "|||:2}"]), two(a, b), "no index");
    assert_eq!(calls(&["0|a|f|{\"x\"", "0|||:1}", "0|b|f|{\"y\"", "0|||:2}"]), two(a, b), "always 0");
    assert_eq!(calls(&["0|a|f|{\"x\"", "0|a|f|:1}", "0|a|f|", "1|b|f|{\"y\":2}"]), two(a, b), "repeated head");
    assert_eq!(calls(&["0|a|f|{\"x\"", "1|a|f|{\"y\":2}", "0|||:1}"]), two(a, a), "one id");
    assert_eq!(calls(&["0|a|f|{\"x\":1}", "0|a|f|{\"y\":2}"]), two(a, a), "one id and index");
    assert_eq!(calls(&["0||f|{\"x\"", "1||f|{\"y\":2}", "0|||:1}"]), two(None, None), "no id");
    assert_eq!(calls(&["||f|{\"x\"", "|||:1}", "||f|{\"y\":2}"]), two(None, None), "neither");
}

#[test]
fn mending_gives_ids_and_keeps_broken_arguments_broken() {
    let fragments = r#"{"tool_calls":[{"index":0,"function":{"name":"f"}},{"index":1,"function":{"name":"f","arguments":"{\"a\":"}}]}"#;
    let mended = || {
        let mut reply = deltas([fragments.into()]);
        reply.mend(CHAT);
        reply.items
    };
    let calls = said(CHAT, &mended()).calls;
    assert_eq!([&calls[0].arguments, &calls[1].arguments], ["{}", "{\"a\":"]);
    assert!(calls[0].id.is_some() && calls[0].id != calls[1].id);
    assert!(mended()[0].as_str().contains(r#""arguments":"{\"INVALID_JSON\":"#));
    assert_eq!(mended(), mended());
}

#[test]
fn reasoning_and_unknown_keys_go_back_as_they_came() {
    let reply = deltas(
        [
            r#"{"role":"assistant","reasoning_content":"","reasoning":"Hm","reasoning_details":[{"type":"reasoning.text","text":"Hm","index":0}]}"#,
            r#"{"reasoning":"m.","reasoning_details":[{"type":"reasoning.text","text":"m.","index":0,"signature":"s"}],"mood":1.10}"#,
            r#"{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":"g"}}}]}"#,
        ]
        .map(Into::into),
    );
    let expected = concat!(
        r#"{"role":"assistant","content":null,"reasoning_content":"","reasoning":"Hmm.","reasoning_details":"#,
        r#"[{"type":"reasoning.text","text":"Hmm.","index":0,"signature":"s"}],"mood":1.10,"tool_calls":[{"id":"a","#,
        r#""type":"function","function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":"g"}}}]}"#
    );
    assert_eq!(texts(&reply.items), [expected]);
    assert_eq!(said(CHAT, &reply.items).reasoning, "Hmm.");
}

#[test]
fn usage_follows_the_finish_and_is_unknown_without_it() {
    let finish = r#"{"choices":[{"delta":{"content":"Hi"},"finish_reason":"length"}],"usage":null}"#;
    let usage = r#"{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":2},"completion_tokens_details":{"reasoning_tokens":3}}}"#;
    let reply = fold(CHAT, &stream(&format!("{finish}\n{usage}\n[DONE]"))).reply;
    assert_eq!(reply.usage, Some(Usage { input: 10, output: 5, cache_read: 4, cache_write: 2, reasoning: 3 }));
    let reply = fold(CHAT, &stream(finish)).reply;
    assert_eq!((reply.stop, reply.usage, reply.error), (Stop::Length, None, None));
}

#[test]
fn errors_can_follow_a_good_status() {
    let error = |events: &str| fold(CHAT, &stream(events)).fault.map(|fault| (fault.message, fault.lasting)).unwrap();
    assert_eq!(error(r#"{"error":{"message":"Busy","type":"server_error"}}"#), ("Busy (server_error)".into(), false));
    assert_eq!(error(r#"{"choices":[{"finish_reason":"error"}],"error":"Down"}"#), ("Down".into(), false));
    assert!(error(r#"{"choices":[{"finish_reason":"error"}]}"#).0.contains("failed part-way"));
    assert!(error(r#"{"choices":[{"finish_reason":"content_filter"}]}"#).1);
    assert!(error(r#"{"choices":[{"delta":{"content":""}}]}"#).0.contains("ended before"));
}

#[test]
fn calls_that_are_not_followed_are_flagged() {
    let unread = |body| fold(CHAT, body).unread.unwrap();
    assert!(unread(r#"{"choices":[{"message":{}},{"index":1,"message":{"tool_calls":[{}]}}]}"#).contains("choice"));
    assert!(unread(r#"{"choices":[{"message":{"function_call":{"name":"f"}}}]}"#).contains("function_call"));
}

#[test]
fn the_request_never_changes() {
    let expected = concat!(
        r#"{"model":"m","stream":true,"stream_options":{"include_usage":true},"temperature":0.2,"max_tokens":50,"#,
        r#""reasoning_effort":"low","tools":[{"type":"function","function":{"name":"f","description":"Does.","#,
        r#""parameters":{"type":"object"}}}],"messages":[{"role":"system","content":"Be brief."},"#,
        r#"{"role":"user","content":"Hi"},{"role":"assistant","content":null,"tool_calls":[{"id":"a","type":"function","#,
        r#""function":{"name":"f","arguments":"{}"}},{"id":"b","type":"function","function":{"name":"f","#,
        r#""arguments":"{\"n\":1.10}"}}]},{"role":"tool","tool_call_id":"a","content":"yes"},"#,
        r#"{"role":"tool","tool_call_id":"b","content":"no"}]}"#
    );
    assert_eq!(second_request(CHAT, sampling()), expected);
}

#[test]
fn the_limit_has_the_servers_name_and_usage_is_asked_only_of_a_stream() {
    let settings = Settings { max_tokens: Some(9), extra: Some(json(r#"{"stream":false}"#)), ..Settings::default() };
    let request = Request::new(CHAT, "m", &settings, Some("max_completion_tokens"), "", &[]).unwrap();
    assert_eq!(request.body(), br#"{"model":"m","stream":false,"max_completion_tokens":9,"messages":[]}"#);
}
