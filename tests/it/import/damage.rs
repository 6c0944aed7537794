use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use super::*;

const LINES: [&str; 2] = ["claude/inline/trip.jsonl", "codex/sessions/2026/03/01/rollout-root.jsonl"];
const FILES: [&str; 6] = [
    LINES[0],
    LINES[1],
    "claude/background/trip.jsonl",
    "otel/genai.json",
    "otel/openinference.json",
    "adk/trip.session.json",
];

/// `None` if the format is no longer known. Otherwise the events must be well-formed, and every body readable.
fn read_whole(bytes: &[u8]) -> Option<Loaded> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("file");
    append(&path, bytes);
    let loaded = Loaded::read(&mut *import::open(&path).ok()?).unwrap();
    let tree = &loaded.tree;
    assert!(tree.header().is_some());
    for (row, entry) in tree.entries().iter().enumerate() {
        assert_eq!(entry.event.seq, row as u64);
        assert!(entry.event.run.is_none_or(|run| tree.run(run).is_some_and(|run| run.rows.contains(&(row as u32)))));
        loaded.bodies.read(entry.body).unwrap();
    }
    assert_eq!(fs::read(&path).unwrap(), bytes);
    Some(loaded)
}

fn counts(loaded: &Loaded) -> [u32; 3] {
    let totals = loaded.tree.totals();
    [totals.model_calls, totals.tool_calls, totals.errors]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_prefix_opens_and_counts_no_more_than_the_whole(file in 0..FILES.len(), cut: Index) {
        let whole = fs::read(fixture(FILES[file])).unwrap();
        let len = cut.index(whole.len());
        let prefix = read_whole(&whole[..len]);
        prop_assert!(prefix.is_some() || len < 200);
        let (some, all) = (prefix.as_ref().map_or([0; 3], counts), counts(&read_whole(&whole).unwrap()));
        prop_assert!(some.iter().zip(all).all(|(some, all)| *some <= all), "{some:?} of {all:?}");
    }

    #[test]
    fn any_damage_leaves_well_formed_events(
        file in 0..FILES.len(),
        edits in prop::collection::vec((any::<Index>(), 0..40_usize, r#"[\x00\n"\\{}\[\],:0-9a-zé]{0,3}"#), 1..6),
    ) {
        let mut bytes = fs::read(fixture(FILES[file])).unwrap();
        for (at, len, text) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + len), text.bytes());
        }
        read_whole(&bytes);
    }

    #[test]
    fn a_torn_line_is_counted_and_changes_nothing_else(file in 0..LINES.len(), before: Index, torn: Index, cut: Index) {
        let whole = fs::read_to_string(fixture(LINES[file])).unwrap();
        let mut lines: Vec<_> = whole.lines().collect();
        let torn = *torn.get(&lines);
        lines.insert(before.index(lines.len() + 1), &torn[..1 + cut.index(torn.len() - 1)]);
        let (damaged, clean) = (read_whole(lines.join("\n").as_bytes()).unwrap(), read_whole(whole.as_bytes()).unwrap());
        prop_assert_eq!((damaged.damaged, damaged.tree.totals()), (1, clean.tree.totals()));
    }
}

#[test]
fn a_mark_line_ends_blank_lines_and_unknown_records_change_nothing() {
    let deep = format!(r#"{{"type":"novel","message":7,"payload":{}{}}}"#, "[".repeat(10_000), "]".repeat(10_000));
    for file in LINES {
        let (clean, folder) = (fs::read_to_string(fixture(file)).unwrap(), TempDir::new().unwrap());
        append(&folder.path().join("clean"), &clean);
        append(
            &folder.path().join("saved"),
            format!("\u{FEFF}{}", clean.replace('\n', &format!("\r\n\r\n{deep}\r\n"))),
        );
        let [clean, saved] = ["clean", "saved"].map(|name| load(folder.path().join(name)));
        assert_eq!((outline(&saved), saved.damaged), (outline(&clean), 0));
    }
}

#[test]
fn pretty_printed_lines_with_sorted_keys_change_nothing() {
    let pretty = |line: &str| {
        let mut value: serde_json::Value = serde_json::from_str(line).unwrap();
        value.sort_all_objects();
        format!("{value:#}\n")
    };
    for file in LINES {
        let clean = fs::read_to_string(fixture(file)).unwrap();
        let [clean, saved] = [clean.clone(), clean.lines().map(pretty).collect()].map(load_text);
        assert_eq!((outline(&saved), saved.damaged), (outline(&clean), 0));
        assert_eq!(texts(&saved, "response"), texts(&clean, "response"));
    }
}

#[test]
fn a_file_that_is_cut_short_while_open_says_so() {
    for file in FILES {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("file");
        append(&path, fs::read(fixture(file)).unwrap());
        let mut follower = Follower::new(&path);
        fs::write(&path, "{").unwrap();
        assert_has(&follower.poll().unwrap_err().to_string(), "cut short");
        let last = follower.loaded.tree.entries().iter().map(|entry| entry.body).max_by_key(|body| body.offset);
        assert_has(&follower.loaded.bodies.shown(last.unwrap()).text, "cut short");
    }
}
