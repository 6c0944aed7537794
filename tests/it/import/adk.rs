use super::*;

#[test]
fn a_session_shows_calls_and_transfers_in_either_spelling() {
    let camel = fs::read_to_string(fixture("adk/trip.session.json")).unwrap();
    let humps = regex::Regex::new(r#""\w+":"#).unwrap();
    let lower =
        |letter: char| if letter.is_uppercase() { format!("_{}", letter.to_lowercase()) } else { letter.into() };
    let snake = humps.replace_all(&camel, |key: &regex::Captures| key[0].chars().map(lower).collect::<String>());
    for text in [&camel, &*snake] {
        let folder = TempDir::new().unwrap();
        append(&folder.path().join("session.json"), text);
        let loaded = load(folder.path().join("session.json"));
        let expected = "\
manager [manager] handed_off 2/2/0 Kannur or Kochi? →
  scout [scout@f1 by f1] done 1/0/0 Weather in Kannur? → Sunny.
  booker [booker by f2»] done 2/1/1 Kannur or Kochi? → Blue Bay is full.
";
        assert_eq!(outline(&loaded), expected);
        assert_eq!(tokens(&loaded.tree), (500, 75));
        assert_eq!(bodies(&loaded, "response")[0].reasoning, "Ask about both.");
        assert_eq!(texts(&loaded, "result"), ["Sunny.", "", "No rooms."]);
        assert_eq!(findings(&loaded), ["book failed"]);
    }
}

#[test]
fn a_blocked_response_is_paid_for_and_usage_without_counts_is_unknown() {
    let totals = |event| *load_text(serde_json::json!({"events": [event]}).to_string()).tree.totals();
    let usage = serde_json::json!({"promptTokenCount": 70});
    let blocked = totals(serde_json::json!({"author": "a", "errorCode": "SAFETY", "usageMetadata": usage}));
    assert_eq!((blocked.errors, blocked.tokens().unwrap().input), (1, 70));
    let bare = totals(serde_json::json!({"author": "a", "content": {"role": "model"}, "usageMetadata": {}}));
    assert_eq!((bare.model_calls, bare.tokens()), (1, None));
}
