//! JSON kept as the text it came in, since a parsed `Value` rounds large integers and merges duplicate keys.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Value, value::RawValue};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Valid JSON on one line. Clones share the text and its hash.
#[derive(Clone)]
pub struct Json(Arc<(Box<RawValue>, OnceLock<Hash>)>);

impl Json {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// Serialises a value whose maps have string keys.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::from(serde_json::value::to_raw_value(value).expect("maps have string keys"))
    }

    pub fn as_str(&self) -> &str {
        self.0.0.get()
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    /// A hash of the exact text.
    pub fn hash(&self) -> Hash {
        *self.0.1.get_or_init(|| Hash::of(self.as_str()))
    }

    /// A hash that ignores spacing, escapes and the order of keys.
    pub fn content_hash(&self) -> Hash {
        let Ok(mut value) = self.read::<Value>() else { return self.hash() };
        value.sort_all_objects();
        Hash::of(value.to_string())
    }

    /// The members of an object in order, duplicates included. `None` for any other value.
    pub fn members(&self) -> Option<Vec<(String, Json)>> {
        struct Members;
        impl<'de> serde::de::Visitor<'de> for Members {
            type Value = Vec<(String, Json)>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect()
            }
        }
        serde_json::Deserializer::from_str(self.as_str()).deserialize_map(Members).ok()
    }

    /// A string's own text, or the JSON of any other value.
    pub fn to_text(&self) -> String {
        self.read().unwrap_or_else(|_| self.as_str().to_owned())
    }
}

impl From<Box<RawValue>> for Json {
    fn from(mut raw: Box<RawValue>) -> Self {
        // In valid JSON a line break can only be spacing.
        if memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()).is_some() {
            let one_line = raw.get().split(['\n', '\r']).map(str::trim_ascii).collect();
            raw = RawValue::from_string(one_line).expect("only spacing was removed");
        }
        Self(Arc::new((raw, OnceLock::new())))
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        raw.to_owned().into()
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.as_str() == other.as_str()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// XXH3 of some content, written as hex because `jq` rounds 64-bit numbers. Recordings depend on the algorithm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hash(pub u64);

impl Hash {
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self::default().then(content)
    }

    /// The hash of what this one covers, followed by `content`.
    pub fn then(self, content: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64_with_seed(content.as_ref(), self.0))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::from_str_radix(<&str>::deserialize(deserializer)?, 16).map(Self).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_numbers_and_duplicate_keys() {
        let json = Json::parse("{\"n\": 123456789012345678901234567890,\r\n  \"n\": 1.10, \"s\": \"a\\n b\"}").unwrap();
        assert_eq!(json.as_str(), r#"{"n": 123456789012345678901234567890,"n": 1.10, "s": "a\n b"}"#);
        let members: Vec<_> = json.members().unwrap().iter().map(|(k, v)| format!("{k}={}", v.to_text())).collect();
        assert_eq!(members, ["n=123456789012345678901234567890", "n=1.10", "s=a\n b"]);
    }

    #[test]
    fn content_hash_ignores_spelling() {
        let hash = |text| Json::parse(text).unwrap().content_hash();
        assert_eq!(hash(r#"{"a": "K", "b": 1}"#), hash(r#"{"b":1,"a":"\u004b"}"#));
        assert_ne!(hash(r#"{"a": 1}"#), hash(r#"{"a": 2}"#));
    }
}
