use super::*;
use crate::{
    event::{Body, Call, Event, Link, Status},
    tree::{Loaded, sample::Sample},
};

const CITIES: [(&str, &str); 2] = [("Kannur", "sun"), ("Kochi", "rain")];

/// Where the two part, and then each pair's first difference, as `aspect: old -> new`.
fn differences(a: Sample, b: Sample) -> (Option<usize>, Vec<String>) {
    let loaded = [a.load(), b.load()];
    let sides = loaded.each_ref().map(|Loaded { tree, bodies, .. }| Side { tree, bodies: &**bodies });
    let comparison = Comparison::new(sides).unwrap();
    let describe = |line: &Line| {
        let [old, new] =
            both(|at| line.rows[at].map_or("none".into(), |row| sides[at].text(line.aspect, row).unwrap()));
        format!("{:?}: {old} -> {new}", line.aspect)
    };
    let firsts = comparison.pairs.iter().map(|pair| pair.first_difference().map(describe).unwrap_or_default());
    (comparison.origin, firsts.collect())
}

#[test]
fn ids_times_and_the_order_of_parallel_children_are_no_difference() {
    assert_eq!(differences(Sample::trip(&CITIES), Sample::trip(&[CITIES[1], CITIES[0]])), (None, vec!["".into(); 3]));
}

#[test]
fn the_recordings_part_at_the_deep_cause_and_not_at_its_echo() {
    let (origin, firsts) = differences(Sample::trip(&CITIES), Sample::trip(&[("Kochi", "hail"), CITIES[0]]));
    assert_eq!(firsts, ["Result: Kochi: rain -> Kochi: hail", "", "Result: rain -> hail"]);
    assert_eq!(origin, Some(2));
}

#[test]
fn a_reworded_delegation_is_paired_with_its_original() {
    let (origin, firsts) = differences(Sample::trip(&CITIES), Sample::trip(&[("Goa", "sun"), CITIES[0]]));
    let call = r#"Call: researcher {"message": "Kochi"} -> researcher {"message": "Goa"}"#;
    assert_eq!((origin, firsts), (Some(0), vec![call.into(), "".into(), "Task: Kochi -> Goa".into()]));
}

#[test]
fn a_run_may_have_no_counterpart() {
    let (origin, firsts) = differences(Sample::trip(&CITIES[..1]), Sample::trip(&CITIES));
    assert_eq!((origin, &*firsts[1], &*firsts[2]), (Some(0), "", "Name: none -> researcher"));
}

fn one_call(arguments: &str, extra: impl Fn(&mut Sample, RunId, CallId)) -> Sample {
    let mut s = Sample::default();
    let run = s.start("booker", "Book.", None);
    s.think(run, 1, "");
    let call = s.call(run, "book", arguments);
    extra(&mut s, run, call);
    s.result(call, Status::Done, "Booked.");
    s.answer(run, "Done.");
    s
}

#[test]
fn holds_and_calls_run_again_by_hand_are_no_difference() {
    let meddled = one_call("{}", |s, parent, call| {
        s.hold(call, 9);
        let (id, again) = (s.next_id(), Call { tool: "book".into(), again: Some(call), ..Call::default() });
        s.push(Event::new(again).in_run(parent).of_call(id), Body::default());
        s.start("helper", "Again.", Some(Link { parent, call: Some(id), ..Link::default() }));
    });
    assert_eq!(differences(one_call("{}", |_, _, _| ()), meddled).0, None);
}

#[test]
fn arguments_differ_by_value_and_not_by_spelling() {
    let is_alike = |a, b| differences(one_call(a, |_, _, _| ()), one_call(b, |_, _, _| ())).0.is_none();
    assert!(is_alike(r#"{"a":["K"],"b":1}"#, r#"{ "b": 1, "a": [ "\u004b" ] }"#));
    assert!(!is_alike(r#"{"n":123456789012345678901234567890}"#, r#"{"n":123456789012345678901234567891}"#));
}
