use super::*;

const RESPONSES: Protocol = Protocol::Responses;
const REASONING: &str =
    r#"{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Hm."}],"encrypted_content":"whole"}"#;
const MESSAGE: &str = r#"{"type":"message","id":"msg_1","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"Wait."}]}"#;
const CALL: &str = r#"{"type":"function_call","id":"fc_1","call_id":"call_1","name":"f","arguments":"{}"}"#;

#[test]
fn items_are_taken_whole_from_their_done_events() {
    let events = format!(
        r#"{{"type":"response.output_item.added","item":{{"type":"reasoning","id":"rs_1","encrypted_content":"wh"}}}}
        {{"type":"response.output_item.done","item":{REASONING}}}
        {{"type":"response.output_text.delta","delta":"Wait."}}
        {{"type":"response.new_thing"}}
        {{"type":"response.output_item.done","item":{MESSAGE}}}
        {{"type":"response.output_item.done","item":{CALL}}}
        {{"type":"response.completed","response":{{"id":"r","status":"completed","output":[],"usage":{{"input_tokens":237,"output_tokens":9,"input_tokens_details":{{"cached_tokens":236}},"output_tokens_details":{{"reasoning_tokens":4}}}}}}}}"#
    );
    let reply = fold(RESPONSES, &stream(&events)).reply;
    assert_eq!(texts(&reply.items), [REASONING, MESSAGE, CALL]);
    assert_eq!(reply.usage, Some(Usage { input: 237, output: 9, cache_read: 236, cache_write: 0, reasoning: 4 }));
    let calls = vec![call(Some("call_1"), "f", "{}")];
    assert_eq!(said(RESPONSES, &reply.items), Said { text: "Wait.".into(), reasoning: "Hm.".into(), calls });
}

#[test]
fn llama_server_gives_no_indexes_and_no_item_ids() {
    let events = r#"{"type":"response.output_item.added","item":{"type":"function_call","call_id":"c","name":"f","arguments":""}}
        {"type":"response.function_call_arguments.delta","item_id":"c","delta":"{}"}
        {"type":"response.completed","response":{"output":[{"type":"function_call","call_id":"c","name":"f","arguments":"{}"}]}}"#;
    let reply = fold(RESPONSES, &stream(events)).reply;
    assert_eq!((said(RESPONSES, &reply.items).calls, reply.stop), (vec![call(Some("c"), "f", "{}")], Stop::End));
}

#[test]
fn each_ending_is_told_apart() {
    let end = |event| fold(RESPONSES, &stream(event)).reply;
    let limit = r#"{"type":"response.incomplete","response":{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}}}"#;
    assert_eq!(end(limit).stop, Stop::Length);
    let failed =
        r#"{"type":"response.failed","response":{"status":"failed","error":{"code":"server_error","message":"Oops"}}}"#;
    assert_eq!(end(failed).error.unwrap(), "Oops (server_error)");
    assert_eq!(end(r#"{"type":"error","code":"rate_limit","message":"Slow"}"#).error.unwrap(), "Slow (rate_limit)");
    assert_eq!(end(r#"{"type":"response.output_text.delta","delta":"Half"}"#).stop, Stop::Broken);
}

#[test]
fn a_shell_call_is_a_call_and_a_web_search_is_not() {
    let shell = json(r#"{"type":"shell_call","call_id":"c","action":{"commands":["ls"]}}"#);
    let calls = said(RESPONSES, &[json(r#"{"type":"web_search_call","id":"ws"}"#), shell]).calls;
    assert_eq!(calls, [call(Some("c"), "shell", r#"{"commands":["ls"]}"#)]);
}

#[test]
fn reasoning_and_the_ids_that_need_it_are_dropped_together() {
    let carried = carry(RESPONSES, RESPONSES, &[REASONING, MESSAGE, CALL].map(json));
    assert_eq!(texts(&carried), [MESSAGE.replace(r#""id":"msg_1","#, ""), CALL.replace(r#""id":"fc_1","#, "")]);
}

#[test]
fn input_may_be_a_string_or_start_with_the_system_prompt() {
    let read = |body: &str| Request::read(RESPONSES, body.as_bytes()).unwrap();
    assert_eq!(read(r#"{"input":"Hi"}"#).messages, [user(RESPONSES, "Hi")]);
    let body = r#"{"input":[{"role":"developer","content":"Be brief."},{"role":"user","content":"Hi"}]}"#;
    assert_eq!((read(body).instructions(), read(body).body()), ("Be brief.".into(), body.into()));
}

#[test]
fn the_request_never_changes() {
    let expected = concat!(
        r#"{"model":"m","stream":true,"store":false,"include":["reasoning.encrypted_content"],"temperature":0.2,"#,
        r#""max_output_tokens":50,"reasoning":{"effort":"low","summary":"auto"},"instructions":"Be brief.","#,
        r#""tools":[{"type":"function","name":"f","description":"Does.","parameters":{"type":"object"},"strict":false}],"#,
        r#""input":[{"role":"user","content":"Hi"},{"type":"function_call","call_id":"a","name":"f","arguments":"{}"},"#,
        r#"{"type":"function_call","call_id":"b","name":"f","arguments":"{\"n\":1.10}"},"#,
        r#"{"type":"function_call_output","call_id":"a","output":"yes"},"#,
        r#"{"type":"function_call_output","call_id":"b","output":"no"}]}"#
    );
    assert_eq!(second_request(RESPONSES, sampling()), expected);
}
