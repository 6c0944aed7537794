//! What the screen shows.

use bough::{
    event::{Command, Json, Step},
    feed::{Edit, Progress, Update},
    tui::{Effect, Options},
};
use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use insta::assert_snapshot;
use proptest::prelude::*;
use ratatui::style::{Color, Modifier};
use serde_json::json;

use crate::{sandbox::wait_until, tui_stage::Stage};

fn booking(options: Options) -> Stage {
    let mut stage = Stage::new(true, options).trip();
    stage.hold(12, json!({"hotel_name": "Blue Bay Resort", "guests": 2, "note": "Late\u{202E}, sea view"}));
    stage.wait(2000);
    stage
}

/// The trip as a file, with a follow-up an hour later.
fn recording() -> Stage {
    let mut stage = Stage::new(false, Options::default()).trip();
    stage.add(3, 0, json!({"type": "end", "status": "done", "text": "Booked."}));
    stage.add(1, 3, json!({"type": "result", "status": "done", "text": "Booked.\n[thread 7]"}));
    stage.think(1, "All set.");
    stage.add(1, 0, json!({"type": "end", "status": "done", "text": "All set."}));
    stage.now += 3_600_000_000;
    stage.add(1, 0, json!({"type": "message", "follow_up": true, "text": "And Goa?"}));
    (20..50).for_each(|call| stage.call(1, call, "look", json!({"page": call}), ("done", "Nothing.")));
    stage.add(1, 0, json!({"type": "end", "status": "done", "text": "Goa is full."}));
    stage.end_of_file(2);
    stage
}

#[test]
fn a_held_call_at_every_size() {
    let mut stage = booking(Options::default());
    for size in [(200, 60), (120, 32), (80, 24), (40, 10)] {
        stage.size = size;
        stage.shows(&["HELD", "book_hotel", "Blue Bay Resort", "guests", "Late<U+202E>", "1 hidden character"]);
        assert_snapshot!(format!("held_{}x{}", size.0, size.1), stage.screen());
    }
}

#[test]
fn without_colour_or_unicode() {
    let mut stage = booking(Options { ascii: true });
    stage.app.has_colour = false;
    assert!(stage.frame().content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    assert_snapshot!(stage.screen());
    stage.size = (160, 100);
    for keys in ["", "W", "?", "B", "\x1b2kk", "k", "k", "k", "k", "k", "k", "k", "1g", "j", "j", "p", "e", "\x1bL"] {
        let screen = stage.press(keys).screen();
        assert!(screen.replace('°', "").is_ascii(), "{screen}");
    }
}

#[test]
fn ascii_leaves_users_text_alone() {
    let (mut stage, text) = (Stage::new(true, Options { ascii: true }).trip(), "A → B · ≥2…");
    stage.size = (100, 40);
    stage.hold(12, json!({"route": text}));
    // In the tree, in both events and on the card.
    let screen = stage.wait(2000).screen();
    assert_eq!(screen.matches(text).count(), 4, "{screen}");
    assert!(screen.replace(text, "").replace('°', "").is_ascii(), "{screen}");
    stage.press("e").shows(&[&format!("route  {text}")]);
    assert!(stage.frame().content.iter().all(|cell| !cell.modifier.contains(Modifier::RAPID_BLINK)));
}

#[test]
fn ascii_leaves_names_alone() {
    let mut stage = Stage::new(true, Options { ascii: true }).trip();
    stage.size = (160, 60);
    stage.delegate(3, 4, "a→b", "Look.");
    stage.call(4, 20, "c≥d", json!({}), ("done", ""));
    for keys in ["", "G", "r", "\x1bo", "W"] {
        let screen = stage.press(keys).shows(&["a→b", "c≥d"]).lacks("a>b").lacks("c>d").screen();
        assert!(screen.replace(['°', '→', '≥'], "").is_ascii(), "{screen}");
    }
}

#[test]
fn a_run_is_replayed_only_if_all_below_it_is() {
    let mut stage = Stage::new(false, Options::default());
    stage.add(1, 0, json!({"replayed": true, "type": "start", "agent": "manager"}));
    stage.delegate(1, 2, "researcher", "Look.");
    stage.add(2, 0, json!({"replayed": true, "type": "end", "status": "done"}));
    stage.delegate(1, 3, "booker", "Book.");
    stage.think(3, "Booked.");
    stage.add(3, 0, json!({"type": "end", "status": "done"}));
    stage.add(1, 0, json!({"replayed": true, "type": "end", "status": "done"}));
    stage.end_of_file(0);
    stage.press("g").shows(&["researcher ↺"]).lacks("manager ↺").lacks("replayed");
    stage.press("h").shows(&["manager live"]);
}

#[test]
fn time_ends_before_the_screen_was_closed() {
    let mut stage = Stage::new(false, Options::default()).trip();
    stage.now += 3_600_000_000;
    stage.add(0, 0, json!({"type": "finished", "status": "done"}));
    stage.end_of_file(0);
    stage.shows(&["finished", "2.0s"]).lacks("1h00m");
}

#[test]
fn a_queued_message_shows_until_it_is_told() {
    let mut stage = Stage::live().trip();
    stage.add(1, 0, json!({"type": "queued", "text": "Hurry."}));
    stage.press("g\r").shows(&["queued    Hurry."]);
    stage.add(1, 0, json!({"type": "message", "text": "Hurry."}));
    stage.shows(&["then told Hurry."]).lacks("queued");
}

#[test]
fn inherited_follow_ups_show_until_they_are_told() {
    let mut stage = Stage::live();
    for text in ["And Goa?", "And Ooty?"] {
        stage.add(0, 0, json!({"type": "queued", "follow_up": true, "text": text}));
    }
    stage = stage.trip();
    stage.press("g\r").shows(&["queued    And Goa?", "queued    And Ooty?"]);
    stage.add(1, 0, json!({"type": "message", "follow_up": true, "text": "And Goa?"}));
    stage.shows(&["then told And Goa?", "queued    And Ooty?"]).lacks("queued    And Goa?");
    stage.press("\rj\r").lacks("queued");
}

#[test]
fn a_fork_of_an_attached_program_says_that_tools_run_again() {
    let mut stage = Stage::in_mode("attach", false, Options::default()).trip();
    stage.end_of_file(0);
    stage.size = (160, 40);
    *stage.host.contacts.lock() = vec!["run app.py".into()];
    let warning = ["really runs its tools again", "each call will be held"];
    stage.press("gR").shows(&warning).lacks("for free").press("t").shows(&["Go live?"]).shows(&warning);
}

#[test]
fn a_recording_folds_finished_calls_and_squeezes_silence() {
    let mut stage = recording();
    stage.shows(&["30 calls", "≈1h00m", "2 damaged lines", "Goa is full."]);
    assert_snapshot!(stage.screen());
    stage.press("Gl").shows(&["page=20"]).press("T").shows(&["turn 2 of 2"]).lacks("researcher");
    assert_eq!(stage.app.next_frame(), None, "nothing moves, so nothing is drawn");
}

#[test]
fn an_agent_shows_what_it_was_told_answered_and_passed_up() {
    let mut stage = recording();
    assert_snapshot!(stage.press("j").screen());
    stage.shows(&["Weather and hotels in Kannur?", "Stay at Blue Bay Resort", "manager got just that"]);
    stage.press("j").shows(&["received", "[thread 7]"]);
    stage.press("kO").shows(&["as researcher saw it", "check_weather"]).lacks("booker");
}

#[test]
fn the_time_cursor_shows_the_tree_as_it_was() {
    let mut stage = recording();
    stage.press(":11\r").shows(&["PAST #11", "● researcher", "2.6k tokens"]).lacks("✓ booker");
    stage.press("{{{").shows(&["PAST #7", "15% full: 1.2k of 8.0k", "check_weather"]);
    stage.press("!").shows(&["PAST #13", "No answer in 30 s."]);
    stage.press("F").shows(&["DONE", "✓ booker"]);
}

#[test]
fn a_past_agent_has_the_model_and_the_answer_that_it_had_then() {
    let mut stage = recording();
    stage.add(1, 0, json!({"type": "request", "request": 999, "model": "later-model"}));
    stage.press("g").shows(&["later-model"]).press(":26\rg").shows(&["PAST #26", "gpt-4o-mini"]).lacks("later-model");
    assert_eq!(stage.press("y").effects(), [Effect::Copy("All set.".into())]);
}

#[test]
fn a_delegation_that_had_not_started_was_a_call() {
    let mut stage = recording();
    stage.press(":4\r").shows(&["PAST #4", "● researcher  Weather", "arguments", "1.3k tokens"]).lacks("told ");
    (100..200).for_each(|_| stage.think(1, "More."));
    stage.press(":300\r").shows(&["123k tokens", "$0.19"]);
}

#[test]
fn playback_follows_the_clock_and_skips_silence() {
    let mut stage = recording();
    stage.keys_every(0, " ").wait(450).shows(&["PLAY 1x", "→ researcher"]).lacks("booker");
    stage.keys_every(0, " ").wait(5000).shows(&["PAST #5"]);
    stage.keys_every(0, ">> ").wait(1000).wait(100).wait(2100).wait(5000).wait(100).shows(&["DONE"]);
}

#[test]
fn search_filter_and_sort() {
    let mut stage = recording();
    stage.press("/BLUE bay\r").shows(&["5 found", "PAST #15"]).press("nnnN").shows(&["PAST #17"]);
    stage.press("\x1bFftol:x\r").shows(&["did you mean `tool`?", "filter: tol:x"]);
    stage.press("\x15status:failed\r").shows(&["search_hotels", "hidden"]).lacks("check_weather");
    let screen = stage.press("\x1b:sort time\r").screen();
    assert!(screen.find("researcher") < screen.find("booker") && screen.contains("by time"), "{screen}");
}

#[test]
fn a_search_finds_what_matches_within_what_is_shown() {
    booking(Options::default()).press("/nowhere\r").shows(&["no match"]).press("3n").shows(&["HELD"]);
    let mut stage = recording();
    stage.press("jo/booked\r").shows(&["no match"]).press("o").shows(&["2 found"]);
    stage.press("W/nowhere\r").shows(&["no match"]).press("j").lacks("no match");
}

#[test]
fn a_filter_keeps_up_with_a_live_run() {
    let mut stage = Stage::live().trip();
    stage.add(3, 20, json!({"type": "call", "tool": "slow_tool", "arguments": {}}));
    stage.press("fstatus:running\r").shows(&["slow_tool"]);
    stage.add(3, 20, json!({"type": "result", "status": "done"}));
    stage.lacks("slow_tool").press("f\x15tool:researcher\r").shows(&["✓ researcher"]);
    stage.press("f\x15under:booker\r").lacks("check_weather");
    stage.add(2, 0, json!({"type": "link", "link": {"parent": 3}}));
    stage.shows(&["check_weather"]);
}

#[test]
fn prompts_remember_and_complete() {
    let mut stage = recording();
    stage.press("ftool:look\r\x1bfdepth:1\r\x1bfagent:");
    let [up, down] = [KeyCode::Up, KeyCode::Down];
    for (key, shown) in [(up, "depth:1"), (up, "tool:look"), (down, "depth:1"), (down, "agent:")] {
        stage.app.input(Event::Key(key.into()), stage.now);
        stage.shows(&[&format!("filter: {shown}")]);
    }
    stage.press("\x1b:ste\t").shows(&[":step\n", "step  step-out  step-over"]);
    let path = format!("\x15op\t{}/Cargo.t\t\r", env!("CARGO_MANIFEST_DIR"));
    stage.size = (300, 24);
    stage.press(&path).shows(&["cannot open", "Cargo.toml"]);
}

#[test]
fn text_streams_in_and_moving_up_counts_what_is_new() {
    let mut stage = Stage::live().trip();
    stage.add(3, 0, json!({"type": "request", "request": 99, "model": "script"}));
    stage.update(Update::Streamed { request: 99, text: "One moment, ple".into(), reasoning: String::new() });
    stage.shows(&["One moment, ple", "scripted", "→ the model", "following"]).press("[");
    stage.call(3, 20, "look", json!({}), ("done", ""));
    stage.shows(&["PAST", "2 new"]);
}

#[test]
fn a_file_can_be_used_while_it_loads() {
    let mut stage = Stage::new(false, Options::default()).trip();
    stage.update(Update::Progress(Progress { done: 43, total: 100, damaged: 1, is_over: true }));
    stage.press("j").shows(&["READING 43%", "1 damaged line", "manager got just that"]);
}

#[test]
fn findings_lead_to_their_evidence() {
    let mut stage = recording();
    assert_snapshot!(stage.press("W").screen());
    stage.press("\r").shows(&["PAST #13", "search_hotels timed out"]);
}

#[test]
fn findings_keep_up_with_a_live_run() {
    let mut stage = Stage::live().trip();
    stage.size = (80, 50);
    stage.press("W").shows(&["check_weather"]);
    stage.call(3, 20, "late_tool", json!({}), ("failed", "No."));
    stage.wait(60_000).shows(&["late_tool failed", "booker › late_tool"]);
}

#[test]
fn the_picker_describes_what_is_in_sight() {
    let mut stage = recording();
    stage.press("L");
    wait_until("all are described", || stage.screen().contains("the file is empty"));
    stage.shows(&["monday/trace.json", "otel"]);
    assert_snapshot!(stage.press("j").screen());
    stage.press("/kannur\r").lacks("torn").press("\r").shows(&["cannot open /runs/trip.jsonl"]);
}

#[test]
fn steering_keys_name_what_is_selected() {
    let mut stage = Stage::live().trip();
    stage.press("Gmhurry\rXyxyxn sb\r");
    let expected = [
        Command::Message { run: Some(3), text: "hurry".into() },
        Command::Stop { run: 1 },
        Command::Cancel { run: Some(1) },
        Command::Pause,
        Command::Step { step: Step::Into, hold: None },
    ];
    assert_eq!(stage.sent(), expected);
    stage.press("\x1bjjb\rr\x15Kochi\r");
    let arguments = Some(Json::parse(r#"{"location":"Kochi"}"#).unwrap());
    assert_eq!(
        stage.sent(),
        [Command::Break { filter: "tool:check_weather".into() }, Command::Again { call: 10, arguments }]
    );
    stage.add(2, 30, json!({"type": "call", "tool": "check_weather", "again": 10, "arguments": {"location": "Kochi"}}));
    stage.add(2, 30, json!({"type": "result", "status": "done", "text": r#"{"celsius": 31, "sky": "clear"}"#}));
    stage.press("\r").shows(&["+ Kochi", r#"- {"celsius": 29"#, r#"+ {"celsius": 31"#]);
}

#[test]
fn a_fork_waits_until_its_contacts_were_read() {
    let mut stage = recording();
    *stage.host.contacts.lock() = (0..40).map(|n| format!("run server-{n}")).collect();
    stage.press("jRr\x15It rains.\r\r").lacks("Go live?").shows(&["It rains."]);
    stage.press("\r").shows(&["Go live?", "server-0"]).press("y");
    assert_eq!(*stage.host.forks.lock(), []);
    stage.press("G").shows(&["server-39"]).press("y");
    assert!(matches!(&stage.host.forks.lock()[0].edit, Edit::Result { call: 2, text } if text.ends_with("It rains.")));
    stage.shows(&["nothing runs here", "It rains."]);
}

#[test]
fn copy_and_pager_get_the_whole_of_a_huge_result() {
    let mut stage = Stage::live().trip();
    let text = format!("\x1b[31m{}THE END", "a line of output\n".repeat(20_000));
    stage.call(3, 20, "dump", json!({}), ("done", &text));
    stage.press("Gyv");
    let [Effect::Copy(copied), Effect::Page(paged)] = &stage.effects()[..] else { panic!("no copy and page") };
    assert!(*copied == text && paged.contains("\\x1b[31m") && paged.ends_with("THE END\n"));
    stage.press("\rG").shows(&["THE END"]).press("g/the end\r").shows(&["THE END"]);
}

#[test]
fn output_has_its_own_pane() {
    let mut stage = Stage::live().trip();
    stage.outputs.push("booking", &format!("{}\x1b[2Jlast words\n", "noise\n".repeat(5000)));
    stage.lacks("last words").press("4").shows(&["4 Output", "\\x1b[2Jlast words"]);
}

#[test]
fn what_the_session_waits_for_is_said() {
    let mut stage = Stage::live();
    stage.update(Update::Waiting("starting booking".into()));
    stage.shows(&["WAITING", "starting booking"]);
    stage.trip().shows(&["LIVE", "! starting booking"]);
}

pub fn mouse(stage: &mut Stage, kind: MouseEventKind, column: u16, row: u16) {
    stage.app.input(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }), stage.now);
    stage.wait(200);
}

#[test]
fn the_mouse_selects_and_drags_time() {
    let mut stage = recording();
    stage.frame();
    mouse(&mut stage, MouseEventKind::Down(MouseButton::Left), 20, 3);
    stage.shows(&["manager › researcher"]);
    mouse(&mut stage, MouseEventKind::Down(MouseButton::Left), 60, 22);
    mouse(&mut stage, MouseEventKind::Drag(MouseButton::Left), 0, 20);
    stage.shows(&["PAST #1"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, max_shrink_iters: 0, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_tree_that_grew_on_screen_is_the_one_that_loads(steps in prop::collection::vec((0..9, any::<u32>(), any::<u32>()), 1..60)) {
        let [mut grown, mut loaded] = [(); 2].map(|()| Stage::live().trip());
        let (mut runs, mut calls) = (vec![1, 2, 3], vec![(1, 2), (1, 3), (2, 10), (2, 11)]);
        for (id, (step, run, call)) in (20..).zip(steps) {
            let (run, (caller, call)) = (runs[run as usize % runs.len()], calls[call as usize % calls.len()]);
            let (run, call, fields) = match step {
                0 | 1 => (run, id, json!({"type": "call", "tool": format!("t{id}")})),
                2 => (caller, id, json!({"type": "call", "tool": format!("t{id}"), "again": call})),
                3 => (id, 0, json!({"type": "start", "agent": format!("a{id}"), "link": {"parent": caller, "call": call}})),
                4 => (id, 0, json!({"type": "start", "agent": format!("a{id}"), "link": {"parent": run}})),
                5 | 6 => (caller, call, json!({"type": "result", "status": "failed"})),
                7 => (run, 0, json!({"type": "end", "status": "done"})),
                _ => (run, 0, json!({"type": "message"})),
            };
            runs.extend((run == id).then_some(id));
            calls.extend((call == id).then_some((run, id)));
            grown.add(run, call, fields.clone());
            loaded.add(run, call, fields);
            grown.frame();
        }
        for size in [(50, 8), (50, 100)] {
            (grown.size, loaded.size) = (size, size);
            prop_assert_eq!(grown.screen(), loaded.screen());
        }
    }

    #[test]
    fn any_text_at_any_size_after_any_keys(
        text in r#"(\PC|[\x00-\x1f\x7f-\x9f\u{202E}\u{200D}\u{301}]|日本|👩‍👩‍👧|[-*#>|`\[\]{}"\n ]|\x1b\[31m|word ){0,120}"#,
        steps in prop::collection::vec((prop_oneof![1..30_u16, 24..220_u16], prop_oneof![1..12_u16, 6..70_u16], "[ -~\r\t\x1b\x14]{1,3}", any::<u16>()), 1..30),
    ) {
        let mut stage = Stage::live().trip();
        stage.delegate(3, 4, &text, &text);
        stage.think(4, &text);
        stage.call(4, 20, &text, json!({&text: [&text], "s": &text}), ("failed", &text));
        stage.call(4, 21, "look", json!(&text), ("done", &text));
        stage.hold(22, json!({&text: &text}));
        stage.held(4, 0, json!({"hold": 23, "stage": "question", "agent": &text, "text": &text}));
        stage.outputs.push(&text, &text);
        for (width, height, keys, spot) in steps {
            stage.size = (width, height);
            stage.press(&keys);
            mouse(&mut stage, MouseEventKind::Down(MouseButton::Left), spot % width, spot / 256 % height);
            stage.app.input(Event::Paste(text.clone()), stage.now);
            let is_hidden = |c: char| c.is_control() || c == '\u{202E}';
            prop_assert!(!stage.frame().content.iter().any(|cell| cell.symbol().contains(is_hidden)));
            prop_assert!(!stage.app.title().contains(is_hidden));
        }
    }
}
