//! The rules of approval, as assertions that no snapshot update can erase.

use bough::{
    event::{Command, Decision, Json, Target},
    tui::Effect,
};
use crossterm::event::{Event, MouseButton, MouseEventKind};
use insta::assert_snapshot;
use serde_json::json;

use crate::{tui::mouse, tui_stage::Stage};

fn holding(count: u32) -> Stage {
    let mut stage = Stage::live().trip();
    (0..count).for_each(|n| stage.hold(20 + n, json!({"hotel_name": format!("Hotel {n}"), "nights": 2})));
    stage.wait(2000);
    stage
}

fn decision(hold: u32, decision: Decision) -> Command {
    Command::Decide(Target::Hold(hold), decision)
}

fn approval(hold: u32, arguments: Option<&str>) -> Command {
    decision(hold, Decision::Approve { arguments: arguments.map(|json| Json::parse(json).unwrap()) })
}

fn decided(stage: &mut Stage, hold: u32) {
    stage.add(
        3,
        hold,
        json!({"type": "decided", "stage": "call", "verdict": "approved", "by": "operator", "hold": hold}),
    );
}

#[test]
fn a_hold_rings_and_one_key_approves_it() {
    let mut stage = holding(1);
    assert_eq!((stage.effects(), stage.app.title()), (vec![Effect::Bell], "bough: 1 held - trip".into()));
    assert_eq!(stage.press("a").sent(), [approval(20, None)]);
}

#[test]
fn enter_clicks_pastes_and_words_decide_nothing() {
    for word in ["a cat", "and", "paris", "app", "ha", "Java", "banana", "Ayurveda", "Aorta"] {
        assert_eq!(holding(1).keys_every(90, word).wait(2000).sent(), [], "{word}");
    }
    let mut stage = holding(1);
    stage.app.input(Event::Paste("a".into()), stage.now);
    (0..24).for_each(|row| mouse(&mut stage, MouseEventKind::Down(MouseButton::Left), 1, row));
    assert_eq!(stage.press("p\r\r\x1b\x1bq\r").sent(), []);
    assert!(!stage.effects().contains(&Effect::Quit));
}

#[test]
fn a_hold_that_arrives_takes_no_key_from_a_prompt() {
    let mut stage = Stage::live().trip();
    stage.press("m");
    stage.hold(20, json!({}));
    stage.wait(5000).press("pa");
    stage.app.input(Event::Paste("A\ry".into()), stage.now);
    assert_eq!(stage.press("\r").sent(), [Command::Message { run: Some(1), text: "paA\ny".into() }]);
}

#[test]
fn a_card_that_has_just_come_up_cannot_be_approved() {
    let mut stage = Stage::live().trip();
    stage.hold(20, json!({}));
    assert_eq!(stage.wait(100).press("a").sent(), []);
    assert_eq!(stage.press("a").sent(), [approval(20, None)]);
}

#[test]
fn a_key_that_is_held_down_approves_once() {
    let mut stage = holding(2);
    stage.keys_every(600, "a");
    decided(&mut stage, 20);
    assert_eq!(stage.keys_every(30, &"a".repeat(100)).sent(), [approval(20, None)]);
    stage.wait(1000).shows(&["\"Hotel 1\"", "a approve"]);
}

#[test]
fn seven_holds_stay_queued_and_can_be_answered_in_any_order() {
    let mut stage = holding(1);
    (1..7).for_each(|n| stage.hold(20 + n, json!({"hotel_name": n})));
    stage.wait(2000).shows(&["1 of 7", "\"Hotel 0\""]).press("pppa");
    decided(&mut stage, 23);
    stage.press("pdfull\rpiCONFIRMED\r");
    let (denied, answered) =
        (Decision::Deny { reason: Some("full".into()) }, Decision::Answer { result: "CONFIRMED".into() });
    assert_eq!(stage.sent(), [approval(23, None), decision(20, denied), decision(21, answered)]);
}

#[test]
fn folding_and_filtering_never_hide_a_hold() {
    let mut stage = Stage::live().trip();
    stage.press("hftool:check_*\r");
    stage.hold(20, json!({"hotel_name": "Palm Court"}));
    stage.wait(2000).shows(&["1 held", "HELD     book_hotel", "p next held"]);
    stage.press("p").shows(&["manager › booker › book_hotel", "◆ book_hotel", "\"Palm Court\""]);
}

#[test]
fn nothing_is_decided_in_the_past() {
    let mut stage = holding(2);
    assert_eq!(stage.press("2k").press("ka").shows(&["PAST", "nothing can be decided"]).press("dix").sent(), []);
}

#[test]
fn a_dangerous_tail_must_be_seen() {
    let mut stage = Stage::live().trip();
    stage.hold(20, json!({"command": format!("{}rm -rf ~", "echo fine\n".repeat(400))}));
    stage.wait(2000).shows(&["more lines", "a read it all"]).lacks("rm -rf");
    assert_snapshot!(stage.screen());
    assert_eq!(stage.press("aaa").shows(&["go to its end"]).sent(), []);
    assert_eq!(stage.press("G").shows(&["rm -rf ~"]).press("a").sent(), [approval(20, None)]);
}

#[test]
fn an_edit_is_reviewed_and_survives_a_refusal() {
    let mut stage = holding(1);
    stage.press("e\x15Palm Court\t\x15two\r").shows(&["`nights` is not valid JSON"]).press("\x153\r");
    assert_eq!(stage.shows(&["- Hotel 0", "+ Palm Court", "- 2", "+ 3"]).sent(), []);
    assert_snapshot!(stage.screen());
    assert_eq!(stage.press("a").sent(), [approval(20, Some(r#"{"hotel_name":"Palm Court","nights":3}"#))]);
    stage.add(0, 0, json!({"type": "rejected", "reason": "3 is too many nights"}));
    stage.shows(&["3 is too many nights", "+ Palm Court"]);
    stage.press("A").shows(&["has an edit"]);
    assert_eq!(stage.press("y").sent(), [], "always allow would run the call unedited");
    assert_eq!(stage.press("Va").sent(), [approval(20, None)]);
}

#[test]
fn an_editor_gets_a_long_string_as_plain_text() {
    let (mut stage, task) = (Stage::live().trip(), "Book \"it\".\n".repeat(9));
    stage.hold(20, json!({"task": task, "n": 1}));
    stage.wait(2000).effects();
    assert_eq!(stage.press("E").effects(), [Effect::Edit { text: task, suffix: ".md" }]);
    stage.app.edited("Do\nnot.");
    assert_eq!(stage.press("Ga").press("pa").sent()[0], approval(20, Some(r#"{"task":"Do\nnot.","n":1}"#)));
}

#[test]
fn always_allow_spells_out_its_rule() {
    let mut stage = holding(1);
    assert_eq!(stage.press("A").shows(&["tool:book_hotel", "at any depth"]).press("\r").sent(), []);
    assert_eq!(stage.press("Ao").sent(), [Command::Always { filter: "tool:book_hotel agent:booker".into() }]);
}

#[test]
fn always_allow_releases_no_call_that_has_an_edit() {
    let mut stage = holding(2);
    assert_eq!(stage.press("e!\rpAy:always tool:*\r").shows(&["book_hotel at #23 has an edit"]).sent(), []);
}

#[test]
fn an_edited_call_that_is_held_again_is_listed_as_it_would_run() {
    let mut stage = holding(1);
    let edit = json!({"hotel_name": "Palm"});
    stage.add(3, 20, json!({"type": "decided", "stage": "call", "verdict": "edited", "by": "fork", "arguments": edit}));
    stage.shows(&["book_hotel  Palm"]);
}

#[test]
fn a_replayed_program_can_be_allowed_every_tool() {
    holding(1).press("A").lacks("tool:*");
    let mut stage = Stage::live().trip();
    stage.held(3, 0, json!({"hold": 20, "cause": "replay", "tool": "book_hotel", "arguments": {}}));
    stage.wait(2000).press("A").shows(&["tool:book_hotel", "tool:*"]);
    assert_eq!(stage.press("*").sent(), [Command::Always { filter: "tool:*".into() }]);
}

#[test]
fn a_repeat_with_other_arguments_says_so() {
    let repeat = |status: Option<&str>| {
        let mut stage = Stage::live().trip();
        let (arguments, data, text) =
            (json!({"nights": 3}), json!({"nights": 2}), status.map_or("", |_| "CONFIRMED 7"));
        stage.held(3, 0, json!({"hold": 20, "cause": "repeat", "status": status, "arguments": arguments, "data": data, "text": text}));
        stage
            .wait(2000)
            .shows(&["ran before with", "nights  - 2", "+ 3"])
            .lacks("run it again")
            .lacks("may have taken effect");
        stage
    };
    repeat(Some("done")).shows(&["a run this call too"]).press("i").shows(&["the earlier call's result"]);
    let sent = repeat(None).shows(&["i answer"]).press("ino\r").sent();
    assert_eq!(sent, [decision(20, Decision::Answer { result: "no".into() })]);
}

#[test]
fn quitting_says_what_is_kept_and_what_is_lost() {
    let mut stage = holding(1);
    stage.press("q").shows(&["stays undecided", "prints the command"]).lacks("resume last").lacks("will be lost");
    stage.press("\x1be!\rq").shows(&["1 edit that you have not approved will be lost"]);
}

#[test]
fn a_decision_is_listed_once_and_a_step_is_no_approval() {
    let mut stage = holding(3);
    stage.size = (100, 60);
    for (call, verdict, rule) in [(20, "denied", None), (21, "answered", None), (22, "approved", Some("step"))] {
        let fields = json!({"type": "decided", "stage": "call", "verdict": verdict, "by": "operator", "hold": call, "rule": rule});
        stage.add(3, call, fields);
        stage.frame();
        stage.add(3, call, json!({"type": "result", "status": if rule.is_some() { "done" } else { verdict }}));
    }
    let screen = stage.shows(&["step book_hotel"]).lacks("approved").screen();
    assert_eq!(["denied book_hotel", "answered book_hotel"].map(|row| screen.matches(row).count()), [1, 1], "{screen}");
}

#[test]
fn every_stage_has_its_card() {
    let price = json!({"input": 15, "output": 75});
    let answer = |text: &str| Decision::Answer { result: text.into() };
    let cards = [
        (
            json!({"tool": "expert", "callee": "researcher", "model": "anthropic/opus", "price": price, "arguments": {}}),
            &["anthropic/opus · $15 in, $75 out", "researcher has cost $0.0040 in 1 run"][..],
            ("a", Decision::Approve { arguments: None }),
        ),
        (
            json!({"cause": "repeat", "status": "done", "arguments": {}, "text": "CONFIRMED 7"}),
            &["REPEAT", "CONFIRMED 7", "i use the recorded result"],
            ("i\r", answer("CONFIRMED 7")),
        ),
        (json!({"stage": "result", "soft": true, "text": "29 C"}), &["RESULT", "29 C"], ("e!\rca", answer("29 C!"))),
        (
            json!({"stage": "request", "cause": "pause", "soft": true}),
            &["PAUSED", "about to ask its model", "s step"],
            ("d\r", Decision::Deny { reason: None }),
        ),
        (
            json!({"stage": "limit", "cause": "limit", "limit": 5, "text": "the cost limit of $5 was reached"}),
            &["LIMIT", "cost limit of $5", "a double the limit"],
            ("e\x1512.5\r", Decision::Raise { limit: 12.5 }),
        ),
        (
            json!({"stage": "question", "text": "Which room?"}),
            &["QUESTION", "Which room?"],
            ("aiSuite\r", answer("Suite")),
        ),
    ];
    for (mut held, shown, (keys, expected)) in cards {
        let mut stage = Stage::live().trip();
        held["hold"] = 20.into();
        stage.held(3, 0, held);
        assert_eq!(stage.wait(2000).shows(shown).press(keys).sent(), [decision(20, expected)]);
    }
}
