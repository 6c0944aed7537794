//! What differs between two texts.

use std::{ops::Range, time::Duration};

use similar::{ChangeTag, TextDiff, TextDiffConfig};

use crate::text::{clip, visible};

/// After this long a diff settles for a coarser answer, which is still correct.
pub(super) const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Same,
    Removed,
    Added,
}

/// Stretches of words. Those not `Added` make up `old`, and those not `Removed` make up `new`.
pub fn words<'a>(old: &'a str, new: &'a str) -> Vec<(Change, &'a str)> {
    let mut stretches: Vec<(Change, Range<usize>)> = Vec::new();
    for (change, range) in ranges(&configured().diff_words(old, new)) {
        match stretches.last_mut() {
            Some((last, stretch)) if *last == change => stretch.end = range.end,
            _ => stretches.push((change, range)),
        }
    }
    slices(old, new, stretches)
}

/// Every line of both texts, each with its line break.
pub fn lines<'a>(old: &'a str, new: &'a str) -> Vec<(Change, &'a str)> {
    slices(old, new, ranges(&configured().diff_lines(old, new)))
}

fn configured() -> TextDiffConfig {
    let mut config = TextDiff::configure();
    config.timeout(PATIENCE);
    config
}

/// Each token's bytes: in the new text if it was added, and else in the old.
fn ranges(diff: &TextDiff<str>) -> Vec<(Change, Range<usize>)> {
    let (mut old, mut new) = (0, 0);
    let range = |token: similar::Change<&str>| {
        let (change, start) = match token.tag() {
            ChangeTag::Equal => (Change::Same, old),
            ChangeTag::Delete => (Change::Removed, old),
            ChangeTag::Insert => (Change::Added, new),
        };
        let len = token.value().len();
        old += if change == Change::Added { 0 } else { len };
        new += if change == Change::Removed { 0 } else { len };
        (change, start..start + len)
    };
    diff.iter_all_changes().map(range).collect()
}

fn slices<'a>(old: &'a str, new: &'a str, ranges: Vec<(Change, Range<usize>)>) -> Vec<(Change, &'a str)> {
    ranges
        .into_iter()
        .map(|(change, range)| (change, &if change == Change::Added { new } else { old }[range]))
        .collect()
}

/// Each text as one safe line of at most `width` cells that shows where they differ and leaves out what they share.
pub fn excerpts(old: &str, new: &str, width: usize) -> [String; 2] {
    let context = (width / 4).min(40);
    let shared = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let fits = old.len().max(new.len()) <= width;
    let from = if fits { 0 } else { old.floor_char_boundary(shared.saturating_sub(context)) };
    let [old, new] = [old, new].map(|text| &text[from..text.floor_char_boundary(from + 16 * width)]);
    let stretches = words(old, new);
    [Change::Added, Change::Removed].map(|other| {
        let mut line = String::from(if from > 0 { "…" } else { "" });
        for (at, &(change, text)) in stretches.iter().enumerate().filter(|(_, (change, _))| *change != other) {
            if change == Change::Same && !fits && text.len() > 3 * context {
                line.extend([&text[..text.floor_char_boundary(context)], "…"]);
                if at + 1 < stretches.len() {
                    line += &text[text.ceil_char_boundary(text.len() - context)..];
                }
            } else {
                line += text;
            }
        }
        clip(&visible(&line.replace('\n', "↵").replace('\t', "⇥")), width).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Change::*, *};

    #[test]
    fn neighbouring_words_form_one_stretch() {
        let expected = [(Same, "Book the "), (Removed, "hotel"), (Added, "hostel for two")];
        assert_eq!(words("Book the hotel", "Book the hostel for two"), expected);
        assert_eq!(lines("a\nb\n", "a\nc"), [(Same, "a\n"), (Removed, "b\n"), (Added, "c")]);
    }

    #[test]
    fn excerpts_show_a_change_deep_in_a_long_text() {
        let text = |middle: &str| format!("{}{middle} {}", "é".repeat(5000), "more ".repeat(5000));
        let [old, new] = excerpts(&text("one\n"), &text("two\x1b"), 40);
        assert_eq!((&*old, &*new), ("…éééééone↵ more more …", "…ééééétwo\\x1b more more …"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn both_texts_can_be_put_together_again(old in "[aé日 \r\n]{0,30}", new in "[aè日 \r\n]{0,30}", width in 0..30usize) {
            for diff in [words(&old, &new), lines(&old, &new)] {
                let without = |other| diff.iter().filter(|it| it.0 != other).map(|it| it.1).collect::<String>();
                prop_assert_eq!((&without(Added), &without(Removed)), (&old, &new));
            }
            prop_assert!(excerpts(&old, &new, width).iter().all(|line| line.chars().count() <= width));
        }
    }
}
