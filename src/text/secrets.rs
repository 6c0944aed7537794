//! The credentials that bough knows, so that it can mask them wherever they come back.

use std::{cmp::Reverse, sync::Arc};

use parking_lot::RwLock;

/// Shorter values, such as the dummy key of a local server, would mask ordinary words.
const SHORTEST: usize = 8;
/// No provider issues a key of plain words, but local servers are given `lm-studio` or `sk-no-key-required`.
const LONGEST_PLACEHOLDER: usize = 20;
const MASK: &str = "[masked]";

/// Clones share one set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let secret = ["Bearer ", "Basic ", "Token "].iter().find_map(|it| secret.strip_prefix(it)).unwrap_or(secret);
        if secret.len() >= SHORTEST && !self.0.read().iter().any(|known| known == secret) {
            // It often comes back inside JSON, where a quote or a backslash is spelt otherwise.
            let json = serde_json::Value::from(secret).to_string();
            let escaped = Some(&json[1..json.len() - 1]).filter(|escaped| *escaped != secret);
            let mut secrets = self.0.write();
            secrets.extend([secret].into_iter().chain(escaped).map(String::from));
            // One secret may contain another.
            secrets.sort_by_key(|secret| Reverse(secret.len()));
        }
    }

    /// Adds an API key, unless it is a placeholder. A password of the same look is a secret.
    pub fn add_key(&self, key: &str) {
        let word = key.trim().trim_start_matches("Bearer ");
        let is_plain = word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'-' | b'_'));
        if !is_plain || word.len() > LONGEST_PLACEHOLDER {
            self.add(key);
        }
    }

    pub fn has_mask(text: &str) -> bool {
        text.contains(MASK)
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.read().iter().any(|secret| text.contains(secret))
    }

    pub fn mask(&self, mut text: String) -> String {
        for secret in self.0.read().iter() {
            if text.contains(secret) {
                text = text.replace(secret, MASK);
            }
        }
        text
    }

    /// Masks the next piece of a stream. An end that may be the start of a secret waits in `held` for the piece after.
    pub fn mask_piece(&self, held: &mut String, piece: &str) -> String {
        let mut text = self.mask(std::mem::take(held) + piece);
        let secrets = self.0.read();
        let longest = secrets.first().map_or(0, String::len);
        let begins_one = |&at: &usize| text.get(at..).is_some_and(|end| secrets.iter().any(|it| it.starts_with(end)));
        let at = (text.len().saturating_sub(longest)..text.len()).find(begins_one);
        *held = text.split_off(at.unwrap_or(text.len()));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_a_credential_that_arrives_in_pieces() {
        let (secrets, mut held) = (Secrets::default(), String::new());
        secrets.add("sk-12345678");
        let pieces = ["é sk-1", "2345", "678 ask", "s."].map(|piece| secrets.mask_piece(&mut held, piece));
        assert_eq!(pieces, ["é ", "", "[masked] a", "sks."]);
    }

    #[test]
    fn masks_a_token_without_its_scheme_and_inside_json() {
        let secrets = Secrets::default();
        ["Basic YWRhOnB3MQ==", r#"pa"ss\word"#].into_iter().for_each(|secret| secrets.add(secret));
        assert_eq!(secrets.mask(r#"["YWRhOnB3MQ==", "pa\"ss\\word"]"#.into()), r#"["[masked]", "[masked]"]"#);
    }

    #[test]
    fn masks_whole_credentials_and_no_short_words() {
        let secrets = Secrets::default();
        ["sk-12345678", "Bearer sk-12345678-long", "none"].into_iter().for_each(|secret| secrets.add(secret));
        assert_eq!(secrets.mask("none of sk-12345678-long, sk-12345678".into()), "none of [masked], [masked]");
    }
}
