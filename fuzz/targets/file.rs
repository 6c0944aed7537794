//! The recording reader and every importer, through the fold and into every report.
#![no_main]

use std::{io::sink, sync::LazyLock};

use bough::{
    compare::{Comparison, Side},
    replay,
    report::{self, Layout, export},
    session,
};

static EXCERPTS: LazyLock<[export::Excerpt; 2]> = LazyLock::new(|| {
    let (patterns, filter) = (vec![regex::Regex::new(r"K\w+|\d\d").unwrap()], "depth:>0 or -type:call".parse().ok());
    [export::Excerpt { patterns, ..Default::default() }, export::Excerpt { filter, ..Default::default() }]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (_folder, path) = bough_fuzz::saved("input.jsonl", input);
    let Ok(loaded) = session::load(&path) else { return };
    let (tree, bodies) = (&loaded.tree, &*loaded.bodies);
    if replay::check(&loaded).is_ok() {
        replay::Past::of(tree, true);
    }
    for row in tree.story() {
        _ = (report::describe(tree, row, bodies), tree.at(row).totals());
    }
    report::text(&loaded, Layout { width: 80, color: false, all: false }, &mut sink()).unwrap();
    _ = report::summary(&loaded, &mut sink());
    if let Ok(comparison) = Comparison::new([Side { tree, bodies }; 2]) {
        assert!(comparison.is_alike());
    }
    if let Ok((excerpt, _)) = EXCERPTS[input.len() % 2].apply(loaded) {
        _ = (export::otlp(&excerpt, &mut sink()), export::html(&excerpt, &mut sink()));
    }
});
