//! The SSE framer and the four folders: no byte is lost, and where the stream is cut makes no difference.
#![no_main]

use bough::wire::{self, Fold};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for protocol in bough_fuzz::PROTOCOLS {
        let (mut fold, mut passed) = (Fold::new(protocol), Vec::<u8>::new());
        input.chunks(input.len() % 13 + 1).for_each(|chunk| fold.push(chunk, |frame, _| passed.extend(frame)));
        let mut reply = fold.finish(|rest, _| passed.extend(rest)).reply;
        assert_eq!(passed, input);
        assert_eq!(reply, Fold::all(protocol, input).reply);
        reply.mend(protocol);
        wire::said(protocol, &reply.items);
    }
});
