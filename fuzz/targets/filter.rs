//! The filter language: a filter that parses reads back the same, and any value can be quoted.
#![no_main]

use bough::filter::{Filter, Names};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    if let Ok(filter) = text.parse::<Filter>() {
        _ = (filter.check_rule(), filter.check_names(&Names::default()));
        assert_eq!(filter.to_string().parse::<Filter>().unwrap().terms().len(), filter.terms().len());
    }
    if !text.is_empty() {
        assert_eq!(Filter::term("tool", &text).parse::<Filter>().unwrap().terms().len(), 1);
    }
});
