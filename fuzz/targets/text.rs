//! Text that is made safe, cut, compared and parsed as JSON.
#![no_main]

use bough::{
    compare::{self, Change},
    event::Json,
    text::{one_line, visible},
};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, width) = (String::from_utf8_lossy(input), input.len() % 50);
    assert!(!visible(&text).replace("\r\n", "").contains(|c: char| c.is_control() && c != '\n' && c != '\t'));

    let (old, new) = text.split_at(text.floor_char_boundary(text.len() / 2));
    for line in compare::excerpts(old, new, width).into_iter().chain([one_line(&text, width)]) {
        assert!(!line.contains(char::is_control));
        assert!(line.graphemes(true).map(str::width).sum::<usize>() <= width);
    }
    let words = compare::words(old, new);
    assert_eq!(words.iter().filter(|it| it.0 != Change::Removed).map(|it| it.1).collect::<String>(), new);

    if let Ok(json) = Json::parse(&text) {
        assert!(!json.as_str().contains(['\n', '\r']));
        _ = (json.members(), json.content_hash(), json.to_text());
    }
});
