use super::*;

const GEMINI: Protocol = Protocol::Gemini;

#[test]
fn signed_parts_are_neither_merged_nor_dropped() {
    let events = r#"{"candidates":[{"content":{"parts":[{"text":"Hm","thought":true}]}}],"usageMetadata":{"promptTokenCount":9}}
        {"candidates":[{"content":{"parts":[{"text":"m.","thought":true},{"text":"On"}]}}]}
        {"candidates":[{"content":{"parts":[{"text":" it."},{"text":"","thoughtSignature":"+/+/ab8="}]}}]}
        {"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{"n":1.10}},"thoughtSignature":"s"},{"functionCall":{"name":"g"}}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":10,"toolUsePromptTokenCount":2,"cachedContentTokenCount":4,"candidatesTokenCount":5,"thoughtsTokenCount":3}}"#;
    let reply = fold(GEMINI, &stream(events)).reply;
    let expected = concat!(
        r#"{"role":"model","parts":[{"text":"Hmm.","thought":true},{"text":"On it."},{"text":"","thoughtSignature":"+/+/ab8="},"#,
        r#"{"functionCall":{"name":"f","args":{"n":1.10}},"thoughtSignature":"s"},{"functionCall":{"name":"g"}}]}"#
    );
    assert_eq!((texts(&reply.items), reply.stop), (vec![expected], Stop::End));
    assert_eq!(reply.usage, Some(Usage { input: 12, output: 8, cache_read: 4, cache_write: 0, reasoning: 3 }));
    assert_eq!(carry(GEMINI, GEMINI, &reply.items), reply.items);
    let calls = said(GEMINI, &reply.items).calls;
    assert_eq!(calls, [call(None, "f", r#"{"n":1.10}"#), call(None, "g", "")]);
    let answer = r#"{"role":"user","parts":[{"functionResponse":{"name":"g","response":{"output":"ok"}}}]}"#;
    assert_eq!(texts(&results(GEMINI, &[calls[1].answered("ok", false)])), [answer]);
}

#[test]
fn an_error_may_come_without_a_data_prefix() {
    let error =
        "{\n  \"error\": {\n    \"code\": 503,\n    \"message\": \"Busy\",\n    \"status\": \"UNAVAILABLE\"\n  }\n}\n";
    let text = stream(r#"{"candidates":[{"content":{"parts":[{"text":"A"}]}}]}"#);
    for body in [text + error, error.into()] {
        assert_eq!(fold(GEMINI, &body).reply.error.unwrap(), "Busy (UNAVAILABLE)");
    }
}

#[test]
fn blocks_and_bad_calls_are_failures() {
    let candidate = |reason| format!(r#"{{"candidates":[{{"finishReason":"{reason}"}}]}}"#);
    for reason in ["SAFETY", "MALFORMED_FUNCTION_CALL", "MISSING_THOUGHT_SIGNATURE"] {
        assert!(fold(GEMINI, &stream(&candidate(reason))).reply.error.unwrap().contains(reason));
    }
    let blocked = fold(GEMINI, r#"{"promptFeedback":{"blockReason":"OTHER"}}"#).fault.unwrap();
    assert!(blocked.lasting && blocked.message.contains("blocked"));
    assert_eq!(fold(GEMINI, &candidate("MAX_TOKENS")).reply.stop, Stop::Length);
}

#[test]
fn the_delay_and_the_daily_quota_are_in_the_body() {
    let fault = |detail| Fault::read(&format!(r#"[{{"error":{{"message":"Quota","details":[{{}},{detail}]}}}}]"#));
    assert_eq!(fault(r#"{"retryDelay":"45.8s"}"#).delay.unwrap().as_secs(), 45);
    assert!(fault(r#"{"violations":[{"quotaId":"GenerateRequestsPerDayPerProjectPerModel"}]}"#).lasting);
}

#[test]
fn both_key_styles_are_read() {
    let body = br#"{"system_instruction":{"parts":[{"text":"Be brief."}]},"contents":[],
        "tools":[{"functionDeclarations":[{"name":"f","parameters_json_schema":{"type":"object"}}]}]}"#;
    let request = Request::read(GEMINI, body).unwrap();
    assert_eq!(request.instructions(), "Be brief.");
    assert_eq!(request.tool_specs()[0].parameters, json(r#"{"type":"object"}"#));
}

#[test]
fn an_unsigned_call_is_carried_with_the_placeholder() {
    let turn = json(r#"{"role":"model","parts":[{"functionCall":{"name":"f"}},{"functionCall":{"name":"g"}}]}"#);
    assert_eq!(carry(GEMINI, GEMINI, &[turn])[0].as_str().matches("skip_thought_signature_validator").count(), 1);
}

#[test]
fn the_request_never_changes() {
    let expected = concat!(
        r#"{"generationConfig":{"temperature":0.2,"maxOutputTokens":50,"thinkingConfig":{"thinkingLevel":"LOW","#,
        r#""includeThoughts":true}},"systemInstruction":{"parts":[{"text":"Be brief."}]},"tools":[{"functionDeclarations":"#,
        r#"[{"name":"f","description":"Does.","parametersJsonSchema":{"type":"object"}}]}],"contents":[{"role":"user","#,
        r#""parts":[{"text":"Hi"}]},{"role":"model","parts":[{"functionCall":{"name":"f","args":{},"id":"a"},"#,
        r#""thoughtSignature":"skip_thought_signature_validator"},{"functionCall":{"name":"f","args":{"n":1.10},"id":"b"}}]},"#,
        r#"{"role":"user","parts":[{"functionResponse":{"name":"f","response":{"output":"yes"},"id":"a"}},"#,
        r#"{"functionResponse":{"name":"f","response":{"error":"no"},"id":"b"}}]}]}"#
    );
    assert_eq!(second_request(GEMINI, sampling()), expected);
}
