use serde_json::json;

use super::*;

const TRIP: &str = "\
claude [trip] done 2/2/0 Kannur or Kochi? → Go to Kannur.
  Explore: Kochi [kochi-1 by t2] done 1/0/0 Weather in Kochi? → Rain.
  Explore: Kannur [kannur-1 by t1] done 2/1/1 Weather in Kannur? → Sunny.
";
const FOLDER: [&str; 3] = ["trip.jsonl", "trip/subagents/agent-kannur-1.jsonl", "trip/subagents/agent-kochi-1.jsonl"];

#[test]
fn all_three_layouts_give_one_tree_from_any_of_their_files() {
    let files =
        ["inline/trip", "beside/trip", "beside/agent-kochi-1", "folder/trip", "folder/trip/subagents/agent-kannur-1"];
    for file in files {
        let loaded = load(fixture(&format!("claude/{file}.jsonl")));
        assert_eq!(outline(&loaded), TRIP, "{file}");
        assert_eq!(tokens(&loaded.tree), (500, 288), "usage counts once, from a response's last line");
        assert!(loaded.tree.totals().cost().is_some() && !loaded.tree.totals().is_lower_bound());
        assert!(loaded.tree.entries().is_sorted_by_key(|entry| entry.event.t), "{file}");
        assert_eq!(findings(&loaded), ["Bash failed"]);
    }
}

#[test]
fn everything_said_can_be_read() {
    let loaded = load(fixture("claude/folder/trip.jsonl"));
    let reply = &bodies(&loaded, "response")[0];
    assert_eq!([&reply.reasoning, &reply.text], ["Ask about both.", "Asking."]);
    assert_eq!(texts(&loaded, "call")[2], r#"{"command":"forecast"}"#);
    assert_eq!(texts(&loaded, "result"), ["Rain.", "not found", "Sunny."]);
    assert_eq!(texts(&loaded, "note"), ["/model"]);
}

#[test]
fn a_cache_write_for_an_hour_costs_twice_the_input_price() {
    let cost = |usage| {
        let message = json!({"model": "claude-sonnet-4-5", "content": [], "usage": usage});
        load_text(json!({"parentUuid": null, "type": "assistant", "message": message}).to_string())
            .tree
            .totals()
            .cost()
            .unwrap()
    };
    let hour = json!({"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}});
    assert_eq!(cost(hour), cost(json!({"input_tokens": 2000})));
}

#[test]
fn background_agents_nest_stop_and_go_missing() {
    let loaded = load(fixture("claude/background/trip.jsonl"));
    insta::assert_snapshot!(outline(&loaded), @r"
    claude [trip] failed 2/2/1 Check both in the background. → API Error: 529
      Explore: Kannur [kannur-1 by t1] cancelled 1/1/0 Weather in Kannur? → Kannur was stopped
        Explore: Thalassery [deep by t3] done 1/0/0 Weather in Thalassery? → Windy.
      Explore: Kochi [gone by t2] missing 0/0/0 Weather in Kochi? →
    ");
    assert!(loaded.tree.totals().is_lower_bound(), "one token for a sentence is a placeholder");
}

#[test]
fn a_message_split_over_two_files_counts_once_with_its_final_usage() {
    let folder = TempDir::new().unwrap();
    let root = fs::read_to_string(fixture("claude/folder/trip.jsonl")).unwrap();
    let lines: Vec<_> = root.split_inclusive('\n').collect();
    append(&folder.path().join(FOLDER[0]), lines[..5].concat());
    append(&folder.path().join(FOLDER[1]), lines[1..6].concat());
    let tree = load(folder.path().join(FOLDER[0])).tree;
    assert_eq!((tree.totals().model_calls, tokens(&tree)), (1, (100, 200)));
}

#[test]
fn an_agent_that_copies_the_history_does_not_repeat_its_errors() {
    let (folder, root) =
        (TempDir::new().unwrap(), fs::read_to_string(fixture("claude/background/trip.jsonl")).unwrap());
    let question = json!({"type": "user", "message": {"content": "Why?"}, "timestamp": "2026-03-01T10:00:30Z"});
    append(&folder.path().join(FOLDER[0]), &root);
    append(&folder.path().join("trip/subagents/agent-aside.jsonl"), format!("{root}{question}\n"));
    let loaded = load(folder.path().join(FOLDER[0]));
    assert_eq!((loaded.tree.totals().model_calls, loaded.tree.totals().errors), (2, 1));
    assert_has(&outline(&loaded), "[aside] running 0/0/0 Why?");
}

#[test]
fn a_growing_session_is_followed_and_its_new_agents_appear() {
    let folder = TempDir::new().unwrap();
    let loaded = follow(&folder, "claude/folder", &FOLDER).loaded;
    assert_eq!(outline(&loaded), TRIP);
    assert_eq!(tokens(&loaded.tree), (500, 288));
}

#[test]
fn a_response_that_was_half_written_at_first_gets_its_usage() {
    let (folder, root) = (TempDir::new().unwrap(), fs::read_to_string(fixture("claude/folder/trip.jsonl")).unwrap());
    let (path, lines) = (folder.path().join("trip.jsonl"), root.split_inclusive('\n').collect::<Vec<_>>());
    append(&path, lines[..3].concat());
    let mut follower = Follower::new(&path);
    append(&path, lines[3..].concat());
    follower.poll().unwrap();
    assert_eq!((follower.loaded.tree.totals().model_calls, tokens(&follower.loaded.tree)), (2, (200, 220)));
}

#[test]
fn agents_nest_ten_thousand_deep() {
    let line = |depth: u32, kind: &str, parent: Option<String>, content| {
        let message = json!({"id": depth, "content": content});
        json!({"parentUuid": parent, "isSidechain": depth > 0, "type": kind, "uuid": format!("{kind}{depth}"), "message": message})
    };
    let level = |depth: u32| {
        let call =
            json!([{"type": "tool_use", "id": "t", "name": "Task", "input": {"prompt": (depth + 1).to_string()}}]);
        let asked = line(depth, "user", None, depth.to_string().into());
        format!("{asked}\n{}\n", line(depth, "assistant", Some(format!("user{depth}")), call))
    };
    let (folder, mut entries) = (TempDir::new().unwrap(), Vec::new());
    append(&folder.path().join("deep.jsonl"), (0..=10_000).map(level).collect::<String>());
    import::open(&folder.path().join("deep.jsonl")).unwrap().read_all(&mut |some| entries.extend(some)).unwrap();
    let links = entries.iter().filter_map(|it| if let Kind::Start(start) = &it.event.kind { start.link } else { None });
    assert!(links.map(|link| link.parent).eq(1..=10_000));
}

#[test]
fn an_agent_that_is_stopped_or_fails_after_some_words_is_not_done() {
    let line = |second: u32, kind: &str, agent: Option<&str>, content| {
        json!({"isSidechain": agent.is_some(), "agentId": agent, "type": kind, "sessionId": "s",
            "message": {"id": second, "content": content}, "timestamp": format!("2026-03-01T10:00:0{second}Z")})
    };
    let call = json!([{"type": "tool_use", "id": "t", "name": "Task", "input": {"prompt": "Look."}}]);
    let notice = "<task-notification><task-id>a</task-id><status>failed</status></task-notification>";
    let mut overloaded = line(4, "assistant", Some("a"), json!("Overloaded"));
    overloaded["isApiErrorMessage"] = true.into();
    let endings = [
        (line(4, "user", Some("a"), json!("[Request interrupted by user]")), "cancelled"),
        (overloaded, "failed"),
        (line(4, "user", None, json!(notice)), "failed"),
        (line(4, "user", None, json!([{"type": "tool_result", "tool_use_id": "t", "is_error": true}])), "failed"),
    ];
    for (ending, status) in endings {
        for child in [FOLDER[0], "trip/subagents/agent-a.jsonl"] {
            let folder = TempDir::new().unwrap();
            let words = [line(2, "user", Some("a"), json!("Look.")), line(3, "assistant", Some("a"), json!("First,"))];
            for line in [&line(1, "assistant", None, call.clone()), &words[0], &words[1], &ending] {
                let file = if line["isSidechain"] == true { child } else { FOLDER[0] };
                append(&folder.path().join(file), format!("{line}\n"));
            }
            assert_has(&outline(&load(folder.path().join(FOLDER[0]))), &format!("[a by t] {status}"));
        }
    }
}

#[test]
fn no_line_is_lost_or_repeated_where_threads_meet() {
    let line = |n: u64| {
        let text = "\n{".repeat(if n % 1000 == 999 { 900_000 } else { n as usize % 397 });
        let message = json!({"id": n, "content": text, "usage": {"input_tokens": n}});
        let line = json!({"isSidechain": false, "type": "assistant", "message": message});
        if n.is_multiple_of(3) { format!("{line:#}\n") } else { format!("{line}\n") }
    };
    let folder = TempDir::new().unwrap();
    for (file, lines) in FOLDER.iter().zip([0..3000, 3000..3020, 3020..5000]) {
        append(&folder.path().join(file), lines.map(line).collect::<String>() + "{\"torn");
    }
    let Loaded { tree, damaged, .. } = load(folder.path().join(FOLDER[0]));
    assert_eq!((tree.totals().model_calls, tokens(&tree).0, damaged), (5000, (0..5000).sum(), 3));
}
