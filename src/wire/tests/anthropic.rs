use super::*;

const ANTHROPIC: Protocol = Protocol::Anthropic;

fn message(blocks: &str, reason: &str) -> Reply {
    let events = format!(
        r#"{{"type":"message_start","message":{{"id":"m","usage":{{"input_tokens":1,"output_tokens":1,"cache_read_input_tokens":236,"cache_creation_input_tokens":3}}}}}}
        {{"type":"ping"}}
        {blocks}
        {{"type":"message_delta","delta":{{"stop_reason":"{reason}"}},"usage":{{"output_tokens":9,"input_tokens":null}}}}
        {{"type":"message_stop"}}"#
    );
    fold(ANTHROPIC, &stream(&events)).reply
}

#[test]
fn blocks_are_assembled_by_index_and_kept_in_order() {
    let reply = message(
        r#"{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}
        {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sig"}}
        {"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"x"}}
        {"type":"content_block_start","index":2,"content_block":{"type":"text","text":""}}
        {"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"t","name":"f","input":{}}}
        {"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"{\"n\": 1234567890123"}}
        {"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"Küçük"}}
        {"type":"content_block_delta","index":2,"delta":{"type":"citations_delta","citation":{"url":"u"}}}
        {"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"4567890123}"}}
        {"type":"content_block_start","index":4,"content_block":{"type":"text","text":""}}
        {"type":"content_block_start","index":5,"content_block":{"type":"new_block","n":1.10}}"#,
        "tool_use",
    );
    let expected = concat!(
        r#"{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"sig"},"#,
        r#"{"type":"redacted_thinking","data":"x"},{"type":"text","text":"Küçük","citations":[{"url":"u"}]},"#,
        r#"{"type":"tool_use","id":"t","name":"f","input":{"n": 12345678901234567890123}},{"type":"new_block","n":1.10}]}"#
    );
    assert_eq!(texts(&reply.items), [expected]);
    assert_eq!(reply.usage, Some(Usage { input: 240, output: 9, cache_read: 236, cache_write: 3, reasoning: 0 }));
    let carried = carry(ANTHROPIC, ANTHROPIC, &reply.items);
    assert!(!carried[0].as_str().contains("thinking"));
    assert_eq!(said(ANTHROPIC, &carried), said(ANTHROPIC, &reply.items));
}

#[test]
fn arguments_may_be_absent_early_or_broken() {
    let reply = message(
        r#"{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"f"}}
        {"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":""}}
        {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"b","name":"f","input":{"x":1}}}
        {"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"c","name":"f","input":{}}}
        {"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"x\":"}}"#,
        "tool_use",
    );
    let arguments: Vec<_> = said(ANTHROPIC, &reply.items).calls.into_iter().map(|call| call.arguments).collect();
    assert_eq!(arguments, ["{}", r#"{"x":1}"#, r#"{"x":"#]);
}

#[test]
fn each_ending_is_told_apart() {
    let reasons = ["end_turn", "new_reason", "max_tokens", "model_context_window_exceeded", "pause_turn", "refusal"];
    let stops = [Stop::End, Stop::End, Stop::Length, Stop::Length, Stop::Length, Stop::Broken];
    assert_eq!(reasons.map(|reason| message("", reason).stop), stops);
    let unstopped = stream(r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"}}"#);
    assert!(fold(ANTHROPIC, &unstopped).was_cut);
    let error =
        "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\",\"message\":\"Busy\"}}\n\n";
    assert_eq!(fold(ANTHROPIC, error).fault, Some(Fault::passing("Busy (overloaded_error)")));
}

#[test]
fn a_running_result_is_not_the_result() {
    let block = |status| format!(r#"{{"type":"tool_result","tool_use_id":"t","status":"{status}","content":"x"}}"#);
    let message = json(&format!(r#"{{"role":"user","content":[{},{}]}}"#, block("running"), block("failed")));
    let result = call(Some("t"), "", "").answered("x", true);
    assert_eq!(describe(ANTHROPIC, &message).1, [Part::Other("tool_result".into()), Part::Result(result)]);
}

#[test]
fn the_required_limit_leaves_room_for_thinking() {
    let settings = Settings { thinking_budget: Some(20_000), ..Settings::default() };
    let request = Request::new(ANTHROPIC, "m", &settings, None, "", &[]).unwrap();
    assert!(
        request.settings.as_str().contains(r#""max_tokens":36384,"thinking":{"type":"enabled","budget_tokens":20000}"#)
    );
}

#[test]
fn the_request_never_changes() {
    let expected = concat!(
        r#"{"model":"m","stream":true,"max_tokens":50,"temperature":0.2,"thinking":{"type":"adaptive","#,
        r#""display":"summarized"},"output_config":{"effort":"low"},"system":"Be brief.","tools":[{"name":"f","#,
        r#""description":"Does.","input_schema":{"type":"object"}}],"messages":[{"role":"user","content":"Hi"},"#,
        r#"{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}},{"type":"tool_use","#,
        r#""id":"b","name":"f","input":{"n":1.10}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","#,
        r#""content":"yes"},{"type":"tool_result","tool_use_id":"b","content":"no","is_error":true}]}]}"#
    );
    assert_eq!(second_request(ANTHROPIC, sampling()), expected);
}
