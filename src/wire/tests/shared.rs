use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const USAGE: Usage = Usage { input: 10, output: 5, cache_read: 4, cache_write: 0, reasoning: 2 };

fn ending() -> Ending {
    Ending { usage: Some(USAGE), ..Ending::default() }
}

fn streamed(protocol: Protocol, items: &[Json]) -> String {
    let mut emitter = Emitter::new(protocol, Head::default());
    emitter.keep_alive() + &emitter.items(items) + &emitter.close(&ending())
}

#[test]
fn any_spelling_of_a_stream_reads_the_same() {
    for protocol in PROTOCOLS {
        let plain = streamed(protocol, &assistant(protocol, "കണ്ണൂർ", &[]));
        let spellings = [
            plain.replace('\n', "\r\n"),
            plain.replace('\n', "\r"),
            plain.replace("data: ", ": ping\nid: 1\ndata:"),
            plain.replace("data: {", "data: {\ndata: "),
            format!("\u{feff}{plain}"),
            plain.trim_end().to_owned(),
        ];
        for body in spellings {
            assert_eq!(fold(protocol, &body).reply, Fold::all(protocol, plain.as_bytes()).reply, "{body}");
        }
    }
}

#[test]
fn a_stream_that_stops_early_has_failed() {
    for protocol in PROTOCOLS {
        let body = streamed(protocol, &assistant(protocol, "Hi", &[call(Some("a"), "f", "{}")]));
        for n in 0..body.rfind('}').unwrap() {
            assert_eq!(Fold::all(protocol, &body.as_bytes()[..n]).reply.stop, Stop::Broken, "{}", &body[..n]);
        }
    }
}

#[test]
fn a_page_or_another_protocol_is_named_as_such() {
    for protocol in PROTOCOLS {
        assert!(fold(protocol, "<html>Sign in</html>").reply.error.unwrap().contains("<html>Sign in"));
        assert!(fold(protocol, r#"{"answer":1}"#).unread.unwrap().contains("another protocol"));
    }
}

#[test]
fn a_revised_stream_goes_on_where_the_client_stopped() {
    for protocol in PROTOCOLS {
        let calls = ["a", "b", "c"].map(|id| call(Some(id), "f", "{}"));
        let mut server = Emitter::new(protocol, Head { id: "r".into(), ..Head::default() });
        let body = server.text("Hi") + &server.calls(&assistant(protocol, "", &calls)) + &server.close(&ending());
        let (mut original, mut seen, mut frames) = (Fold::new(protocol), Vec::new(), 0);
        original.push(body.as_bytes(), |frame, news| {
            if !news.calling {
                seen.extend_from_slice(frame);
                frames += 1;
            }
        });
        let Folded { reply, head, .. } = original.finish(|_, _| {});
        let revisions = [Revision::Remove, Revision::Arguments(json(r#"{"n":1.10}"#)), Revision::Keep];
        let mut proxy = Emitter::resume(protocol, head, &reply.items, frames);
        let rest =
            proxy.keep_alive() + &proxy.calls(&revise(protocol, &reply.items, revisions)) + &proxy.close(&ending());
        let got = said(protocol, &Fold::all(protocol, &[&seen, rest.as_bytes()].concat()).reply.items);
        assert_eq!((&*got.text, got.calls), ("Hi", vec![call(Some("b"), "f", r#"{"n":1.10}"#), calls[2].clone()]));
    }
}

#[test]
fn a_conversation_is_carried_between_any_two_protocols() {
    for (from, to) in PROTOCOLS.into_iter().flat_map(|from| PROTOCOLS.map(|to| (from, to))).filter(|(a, b)| a != b) {
        let id = (from != Protocol::Gemini).then_some("functions.f:0");
        let calls = [call(id, "f", r#"{"n":1}"#), call(id, "g", r#"{"n":2}"#)];
        let answers = results(from, &[calls[0].answered("one", false), calls[1].answered("two", false)]);
        let history =
            [vec![user(from, "Hi")], assistant(from, "Wait.", &calls), answers, assistant(from, "Done.", &[])];
        let parts: Vec<_> = carry(from, to, &history.concat()).iter().flat_map(|it| describe(to, it).1).collect();
        let [Part::Text(_), Part::Text(_), Part::Call(f), Part::Call(g), Part::Result(one), Part::Result(two), _] =
            &*parts
        else {
            panic!("{from:?} to {to:?}: {parts:?}")
        };
        assert_eq!([&f.arguments, &one.text, &g.arguments, &two.text], [r#"{"n":1}"#, "one", r#"{"n":2}"#, "two"]);
        assert_eq!((&f.id, &g.id), (&one.id, &two.id));
        assert_eq!(
            [f.id.as_deref(), g.id.as_deref()],
            ["call_0", "call_1"].map(|id| (to != Protocol::Gemini).then_some(id))
        );
    }
}

#[test]
fn media_is_described_and_half_a_character_is_no_error() {
    let image =
        format!(r#"{{"type":"image_url","image_url":{{"url":"data:image/png;base64,{}"}}}}"#, "A".repeat(16_000));
    let message = json(&format!(r#"{{"role":"user","content":[{image},{{"type":"text","text":"a\ud83d"}}]}}"#));
    let parts = describe(Protocol::Chat, &message).1;
    assert_eq!(parts[0], Part::Other("image/png, 12 kB".into()));
    assert!(matches!(&parts[1], Part::Text(text) if text.starts_with("a\u{fffd}")));
}

#[test]
fn a_setting_that_cannot_be_sent_is_an_error() {
    let error = |settings| Request::new(Protocol::Anthropic, "m", &settings, None, "", &[]).unwrap_err().to_string();
    assert_eq!(error(Settings { seed: Some(1), ..Settings::default() }), "Anthropic Messages has no `seed` setting");
    assert!(error(Settings { extra: Some(json(r#"{"system":"x"}"#)), ..Settings::default() }).contains("`system`"));
}

#[test]
fn extra_settings_are_merged_at_every_depth() {
    let extra = Some(json(r#"{"generationConfig":{"topK":3},"tools":[{"googleSearch":{}}]}"#));
    let settings = Settings { seed: Some(1), extra, ..Settings::default() };
    let body = Request::new(Protocol::Gemini, "m", &settings, None, "", &[]).unwrap().body();
    assert_eq!(body, br#"{"generationConfig":{"seed":1,"topK":3},"tools":[{"googleSearch":{}}],"contents":[]}"#);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_emitted_folds_back(n in 0..4usize, text in any::<String>(), values in any::<Vec<String>>()) {
        let protocol = PROTOCOLS[n];
        let call = |(n, value)| call(Some(&format!("c{n}")), "f", object! {"v": value}.json().as_str());
        let calls: Vec<_> = values.iter().take(3).enumerate().map(call).collect();
        let items = assistant(protocol, &text, &calls);
        for body in [streamed(protocol, &items), response_body(protocol, &Head::default(), &items, &ending())] {
            let reply = Fold::all(protocol, body.as_bytes()).reply;
            prop_assert_eq!((reply.stop, reply.usage), (Stop::End, Some(USAGE)));
            prop_assert_eq!(said(protocol, &reply.items), said(protocol, &items));
        }
    }

    #[test]
    fn damage_loses_no_byte_and_causes_no_panic(n in 0..4usize, damage in any::<[(prop::sample::Index, u8); 4]>()) {
        let protocol = PROTOCOLS[n];
        let mut body = streamed(protocol, &assistant(protocol, "Hi", &[call(Some("a"), "f", "{}")])).into_bytes();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut body) = *byte);
        let (mut fold, mut bytes) = (Fold::new(protocol), Vec::new());
        fold.push(&body, |frame, _| bytes.extend_from_slice(frame));
        let items = fold.finish(|rest, _| bytes.extend_from_slice(rest)).reply.items;
        prop_assert_eq!(bytes, body);
        for to in PROTOCOLS {
            carry(protocol, to, &items);
        }
    }
}
