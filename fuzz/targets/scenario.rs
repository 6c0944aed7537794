//! The scenario loader, and the errors that quote the file. Loading starts nothing and reads no variable.
#![no_main]

use bough::scenario::Scenario;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (_folder, path) = bough_fuzz::saved("scenario.toml", input);
    if let Err(error) = Scenario::load(path, None) {
        assert!(!format!("{error:#}").is_empty());
    }
});
