//! Seeded random trees, decisions, schedules and crashes.

use std::{collections::BTreeSet, fs, thread, time::Duration};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    office::*,
    sandbox::{Ended, assert_has},
};

/// Each payment goes to someone else, so a name that is in the ledger twice is a repeat.
fn random_plan(rng: &mut Rng, depth: u32) -> Value {
    let call = |rng: &mut Rng| match rng.u32(..if depth == 0 { 4 } else { 9 }) {
        0 | 1 => pay(&rng.u64(..).to_string()),
        2 => look("x"),
        3 => json!(["nap", {}]),
        4 => clerk(json!(rng.choice(["fail", "empty", "long"]))),
        5 | 6 => tell("keeper", random_plan(rng, depth - 1)),
        _ => clerk(random_plan(rng, depth - 1)),
    };
    (0..rng.u32(1..=2)).map(|_| (0..rng.u32(1..=3)).map(|_| call(rng)).collect::<Value>()).collect()
}

/// Plays an operator who decides at random, and now and then interferes.
fn operate(office: &Office, seed: u64) -> Ended {
    let mut rng = Rng::with_seed(seed);
    let plan = json!([[clerk(random_plan(&mut rng, 2)), clerk(random_plan(&mut rng, 2))]]);
    let mut run = office.start(&plan, &["--ask", "tool:keeper depth:1", "--break", "type:result tool:look"]);
    while let Some(held) = run.try_next("held") {
        let is_payment = held["tool"] == "pay";
        let interference = match rng.u32(..12) {
            0 => Some(json!({"op": "message", "run": held["run"], "text": "Hurry."})),
            1 => Some(json!({"op": "cancel", "run": held["run"]})),
            2 => Some(json!({"op": "stop", "run": held["run"]})),
            _ => None,
        };
        let decision = match rng.u32(..6) {
            0 if held["stage"] == "call" => decide("deny", &held, json!({"reason": "No."})),
            1 => decide("answer", &held, json!({"result": "By hand."})),
            2 if is_payment => {
                decide("approve", &held, json!({"arguments": {"to": format!("{}!", held["arguments"]["to"])}}))
            }
            _ => approve(&held),
        };
        interference.into_iter().chain([decision]).for_each(|command| run.send(command));
    }
    run.wait().exits(0)
}

fn in_parallel(seeds: std::ops::Range<u64>, test: impl Fn(u64) + Sync) {
    thread::scope(|scope| {
        for lane in 0..3 {
            let (seeds, test) = (seeds.clone().skip(lane).step_by(3), &test);
            scope.spawn(move || seeds.for_each(test));
        }
    });
}

#[test]
fn a_replay_or_an_unchanged_fork_equals_its_original() {
    in_parallel(0..30, |seed| {
        let office = Office::default();
        operate(&office, seed);
        office.assert_replays("run.jsonl", 0);
        let fork = office.rerun("fork", ["run.jsonl", "fork"], &[]).finish().exits(0);
        assert_has(&fork.stderr, "nothing ran live");
    });
}

/// The payments that a recording says were started, as the model first named them.
fn started(lines: &[&str]) -> BTreeSet<String> {
    let events: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let effects = events.iter().filter(|event| event["type"] == "exec" && event.get("effect").is_some());
    let call_of =
        |exec: &Value| events.iter().find(|event| event["type"] == "call" && event["call"] == exec["call"]).unwrap();
    effects.map(|exec| call_of(exec)["arguments"]["to"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn resuming_from_any_event_repeats_no_side_effect() {
    in_parallel(100..106, |seed| {
        let office = Office::default();
        operate(&office, seed);
        let recording = office.sandbox.read("run.jsonl");
        let lines: Vec<_> = recording.lines().collect();
        // Between them, the seeds stop after every kind of event, and the first after every event.
        for count in (1..lines.len() - 2).step_by(if seed == 100 { 1 } else { 7 }) {
            for leftover in ["ledger", "resumed"] {
                _ = fs::remove_file(office.sandbox.path(leftover));
            }
            _ = fs::remove_dir_all(office.sandbox.path(".local"));
            office.sandbox.write("cut", lines[..count].join("\n"));
            let mut resumed = office.rerun("resume", ["cut", "resumed"], &ALLOW);
            while let Some(held) = resumed.try_next("held") {
                resumed.send(if held["cause"] == "repeat" {
                    decide("answer", &held, json!({"result": "?"}))
                } else {
                    approve(&held)
                });
            }
            resumed.wait().exits(0);
            let (before, after) = (started(&lines[..count]), office.ledger());
            let is_repeat = |paid: &&String| before.contains(paid.trim_matches(['"', '!']));
            assert_eq!(after.iter().find(is_repeat), None, "seed {seed}, after {count} events");
        }
    });
}

#[test]
fn killed_at_200_random_moments_it_opens_and_repeats_nothing() {
    in_parallel(0..200, |seed| {
        let (office, mut rng) = (Office::default(), Rng::with_seed(seed));
        let mut run = office.start(&json!([[pay("a"), clerk(json!([[pay("b")], [pay("c")]]))], [pay("d")]]), &ALLOW);
        run.next("recording");
        (0..rng.u32(..6)).for_each(|_| _ = run.next("exec"));
        thread::sleep(Duration::from_micros(rng.u64(..4000)));
        drop(run);
        let was_done = office.sandbox.summary("run.jsonl")["status"] == "done";
        let resumed = office.rerun("resume", ["run.jsonl", "resumed"], &ALLOW).finish();
        let ledger = office.ledger();
        let paid: BTreeSet<_> = ledger.iter().collect();
        assert_eq!(paid.len(), ledger.len(), "seed {seed}: {ledger:?}");
        match resumed.code {
            Some(3) => assert_has(&resumed.stderr, "--allow-repeat"),
            code => assert_eq!((code, paid.len()), (Some(if was_done { 2 } else { 0 }), 4), "{}", resumed.stderr),
        }
    });
}
