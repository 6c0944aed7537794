//! The request readers: what was read can be described, translated, sent and read again.
#![no_main]

use bough::{
    compare,
    wire::{self, Fault, Request, Route},
};
use bough_fuzz::PROTOCOLS;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    _ = (Route::read(&text), Fault::read(&text));
    for request in PROTOCOLS.into_iter().filter_map(|protocol| Request::read(protocol, input).ok()) {
        _ = (request.instructions(), request.tool_specs(), request.setting("model"));
        let again = Request::read(request.protocol, &request.body()).expect("what is sent can be read");
        assert_eq!(again.messages, request.messages);
        for protocol in PROTOCOLS {
            let messages = wire::carry(request.protocol, protocol, &request.messages);
            compare::requests(&request, &Request { messages, ..request.clone() });
        }
    }
});
