//! The credentials that bough knows, so that it can mask them wherever they come back.

use std::{cmp::Reverse, sync::Arc};

use parking_lot::RwLock;

/// Shorter values, such as the dummy key of a local server, would mask ordinary words.
const SHORTEST: usize = 8;
const MASK: &str = "[masked]";

/// Clones share one set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let secret = secret.strip_prefix("Bearer ").unwrap_or(secret);
        if secret.len() >= SHORTEST && !self.0.read().iter().any(|known| known == secret) {
            let mut secrets = self.0.write();
            secrets.push(secret.to_owned());
            // One secret may contain another.
            secrets.sort_by_key(|secret| Reverse(secret.len()));
        }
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_whole_credentials_and_no_short_words() {
        let secrets = Secrets::default();
        ["sk-12345678", "Bearer sk-12345678-long", "none"].into_iter().for_each(|secret| secrets.add(secret));
        assert_eq!(secrets.mask("none of sk-12345678-long, sk-12345678".into()), "none of [masked], [masked]");
    }
}
