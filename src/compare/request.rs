//! The first thing that differs between two model requests, in a few lines.

use super::{excerpts, outline::canonical};
use crate::{
    event::{Json, Protocol},
    text::one_line,
    wire::{self, Part, Request},
};

const WIDTH: usize = 240;

/// Safe to print. The first line names the place; `-` is from `recorded` and `+` from `actual`.
pub fn requests(recorded: &Request, actual: &Request) -> String {
    let both = [recorded, actual];
    let found = differing("the protocol differs", both.map(|it| format!("{:?}", it.protocol)))
        .or_else(|| settings(both))
        .or_else(|| differing("the instructions differ", both.map(Request::instructions)))
        .or_else(|| tools(both))
        .or_else(|| messages(both))
        .or_else(|| {
            differing("the JSON is spelt differently", both.map(|it| String::from_utf8_lossy(&it.body()).into()))
        });
    found.unwrap_or_else(|| "the requests are the same".into())
}

fn differing(what: &str, [old, new]: [String; 2]) -> Option<String> {
    (old != new).then(|| {
        let lines = ["-", "+"].into_iter().zip(excerpts(&old, &new, WIDTH)).filter(|(_, text)| !text.is_empty());
        lines.fold(format!("{}:", one_line(what, WIDTH)), |all, (sign, text)| format!("{all}\n{sign} {text}"))
    })
}

/// The first name whose text differs, or that only one of the lists has.
fn by_name(what: &str, lists: [Vec<(String, String)>; 2]) -> Option<String> {
    lists.iter().flatten().find_map(|(name, _)| {
        let texts = lists.each_ref().map(|list| list.iter().find(|it| it.0 == *name).map(|it| it.1.clone()));
        let how = how(texts.each_ref().map(Option::is_some));
        differing(&format!("{what} `{name}` {how}"), texts.map(Option::unwrap_or_default))
    })
}

fn how(is_there: [bool; 2]) -> &'static str {
    match is_there {
        [false, _] => "is new",
        [_, false] => "is gone",
        _ => "differs",
    }
}

fn settings(both: [&Request; 2]) -> Option<String> {
    let members = |request: &Request| request.settings.members().into_iter().flatten();
    by_name("the setting", both.map(|it| members(it).map(|(key, value)| (key, canonical(&value))).collect()))
}

fn tools(both: [&Request; 2]) -> Option<String> {
    let describe =
        |it: wire::ToolSpec| (it.name.to_string(), format!("{} {}", it.description, canonical(&it.parameters)));
    let specs = both.map(|request| request.tool_specs().into_iter().map(describe).collect::<Vec<_>>());
    let names = specs.each_ref().map(|specs| specs.iter().map(|it| &*it.0).collect::<Vec<_>>().join(", "));
    by_name("the tool", specs).or_else(|| differing("the order of the tools differs", names))
}

fn messages(both: [&Request; 2]) -> Option<String> {
    let count = both[0].messages.len().max(both[1].messages.len());
    let changed = || (0..count).map(|at| (at, both.map(|it| it.messages.get(at)))).filter(|(_, [a, b])| a != b);
    let compare = |text: fn(Protocol, &Json) -> String| {
        changed().find_map(|(at, messages)| {
            let protocol = both[0].protocol;
            let role = wire::describe(protocol, messages[1].or(messages[0])?).0.name();
            let what = format!("message {} of {count} ({role}) {}", at + 1, how(messages.map(|it| it.is_some())));
            differing(&what, messages.map(|message| message.map(|it| text(protocol, it)).unwrap_or_default()))
        })
    };
    // A change of words says more than one of ids or signatures, even if it comes later.
    compare(wording).or_else(|| compare(|_, message| canonical(message)))
}

fn wording(protocol: Protocol, message: &Json) -> String {
    wire::describe(protocol, message).1.into_iter().map(Part::into_text).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = r#"{"model": "small", "tools": [{"type": "function", "function": {"name": "look", "description": "Looks."}}],
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "tool", "tool_call_id": "c1", "content": "Sun"}]}"#;

    #[test]
    fn names_the_first_thing_that_differs() {
        let read = |body: &str| Request::read(Protocol::Chat, body.as_bytes()).unwrap();
        for (from, to, expected) in [
            ("small", "large", "the setting `model` differs:\n- \"small\"\n+ \"large\""),
            ("brief", "kind", "the instructions differ:\n- Be brief.\n+ Be kind."),
            ("Looks", "Sees", "the tool `look` differs:\n- Looks. {}\n+ Sees. {}"),
            ("\"look\"", "\"see\"", "the tool `look` is gone:\n- Looks. {}"),
            ("Sun", "Hail\\u001b", "message 1 of 1 (tool) differs:\n- Sun\n+ Hail\\x1b"),
            ("Sun\"}", r#"Sun"}, {"role": "user", "content": "Go"}"#, "message 2 of 2 (user) is new:\n+ Go"),
            ("small", "small", "the requests are the same"),
        ] {
            assert_eq!(requests(&read(BODY), &read(&BODY.replace(from, to))), expected);
        }
        assert!(requests(&read(BODY), &read(&BODY.replace("c1", "c2"))).contains("\"tool_call_id\": \"c2\""));
    }
}
