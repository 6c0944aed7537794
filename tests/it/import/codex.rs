use super::*;

const FILES: [&str; 2] = ["2026/03/01/rollout-root.jsonl", "2026/03/02/rollout-kannur.jsonl"];
const ROOT: &str = "codex [root] done 3/3/1 Kannur or Kochi? → Go to Kannur.\n";
const GONE: &str = "  agent [gone by c2] missing 0/0/0 Weather in Kochi? →\n";
const CHILD: &str = "  Ada [kannur by c1] done 3/2/1 Weather in Kannur? → Sunny.\n";

#[test]
fn a_child_in_another_days_folder_joins_the_tree_without_its_inherited_history() {
    for file in FILES {
        let loaded = load(fixture("codex/sessions").join(file));
        assert_eq!(outline(&loaded), [ROOT, GONE, CHILD].concat());
        assert_eq!(tokens(&loaded.tree), (960, 60));
        assert_eq!(findings(&loaded), ["spawn_agent failed", "exec_command failed"]);
        let reply = &bodies(&loaded, "response")[0];
        assert_eq!([&reply.reasoning, &reply.text], ["Ask about both.", "Asking."]);
        assert_eq!(texts(&loaded, "call")[3], r#"{"cmd":"forecast"}"#);
        assert!(texts(&loaded, "message").is_empty(), "a prompt's event only repeats its item");
    }
}

#[test]
fn a_fork_is_a_tree_of_its_own_and_counts_only_what_is_new() {
    let loaded = load(fixture("codex/sessions/2026/03/02/rollout-fork.jsonl"));
    assert_eq!(outline(&loaded), "codex [fork] done 1/0/0 And Munnar? → Cold.\n");
    assert_eq!(tokens(&loaded.tree), (400, 10));
}

#[test]
fn a_growing_rollout_is_followed_into_the_next_day() {
    let folder = TempDir::new().unwrap();
    assert_eq!(outline(&follow(&folder, "codex/sessions", &FILES).loaded), [ROOT, CHILD].concat());
}

#[test]
fn threads_that_name_each_other_as_parent_still_make_a_tree() {
    let folder = TempDir::new().unwrap();
    for (id, parent) in [("a", "b"), ("b", "a"), ("c", "c")] {
        let meta = serde_json::json!({"id": id, "parent_thread_id": parent, "thread_source": "subagent"});
        append(
            &folder.path().join(format!("{id}.jsonl")),
            format!(r#"{{"timestamp":"","type":"session_meta","payload":{meta}}}"#),
        );
    }
    let depths = |file| load(folder.path().join(file)).tree.runs().map(|run| run.depth).collect::<Vec<_>>();
    assert_eq!([depths("a.jsonl"), depths("c.jsonl")], [vec![0, 1], vec![0]]);
}

#[test]
fn a_turn_that_completes_with_an_error_has_failed() {
    let child = fs::read_to_string(fixture("codex/sessions").join(FILES[1])).unwrap();
    let failed = child.replace(r#""last_agent_message":"Sunny.""#, r#""error":{"message":"Over the limit."}"#);
    let outline = outline(&load_text(failed));
    assert!(outline.contains("[kannur] failed") && outline.ends_with("→ Over the limit.\n"), "{outline}");
}
