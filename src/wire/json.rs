//! Reading and editing JSON one level at a time, so that whatever is not touched keeps its text.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{event::Json, text::Lossy};

/// An [`Object`] of any serialisable values. Unlike `json!`, it leaves raw JSON as it is.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::wire::json::Object::default()$(.with($key, &$value))*
    };
}

/// A JSON value. Whatever is absent or has another type reads as empty, since servers differ in what they leave out.
#[derive(Clone, Copy)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    const NULL: Self = Self("null");

    pub fn of(json: &'a Json) -> Self {
        Self(json.as_str())
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn some(self) -> Option<Self> {
        (self.0 != "null").then_some(self)
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub fn fields(self) -> Fields<'a> {
        self.is_object().then(|| Fields::parse(self.0)).flatten().unwrap_or_default()
    }

    pub fn get(self, key: &str) -> Self {
        self.fields().get(key)
    }

    pub fn items(self) -> Vec<Self> {
        self.is_array().then(|| serde_json::from_str(self.0).ok()).flatten().unwrap_or_default()
    }

    pub fn string(self) -> Option<Cow<'a, str>> {
        match self.0.strip_prefix('"')?.strip_suffix('"')? {
            text if memchr::memchr(b'\\', text.as_bytes()).is_none() => Some(text.into()),
            _ => serde_json::from_str(self.0).ok().map(|Lossy(text)| text),
        }
    }

    pub fn text(self) -> Cow<'a, str> {
        self.string().unwrap_or_default()
    }

    /// A string that is not empty.
    pub fn word(self) -> Option<String> {
        self.string().filter(|text| !text.is_empty()).map(Cow::into_owned)
    }

    /// A string's own text, or the JSON of any other value.
    pub fn to_text(self) -> String {
        self.string().map_or_else(|| self.some().map_or("", Self::as_str).to_owned(), Cow::into_owned)
    }

    pub fn number(self) -> Option<u64> {
        self.0.parse().ok()
    }

    pub fn json(self) -> Json {
        Json::parse(self.0).expect("it was cut from valid JSON")
    }
}

impl<'de> Deserialize<'de> for Raw<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

/// The members of an object.
#[derive(Default)]
pub struct Fields<'a>(Vec<(Cow<'a, str>, Raw<'a>)>);

impl<'a> Fields<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn of(json: &'a Json) -> Self {
        Raw::of(json).fields()
    }

    /// Of duplicate keys the last counts, as in the SDKs.
    pub fn get(&self, key: &str) -> Raw<'a> {
        self.0.iter().rfind(|(name, _)| name == key).map_or(Raw::NULL, |(_, value)| *value)
    }

    /// The first of these keys that has a value.
    pub fn any(&self, keys: &[&str]) -> Raw<'a> {
        keys.iter().find_map(|key| self.get(key).some()).unwrap_or(Raw::NULL)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).some().is_some()
    }

    pub fn text(&self, key: &str) -> Cow<'a, str> {
        self.get(key).text()
    }

    pub fn count(&self, key: &str) -> u64 {
        self.get(key).number().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Raw<'a>)> {
        self.0.iter().map(|(key, value)| (&**key, *value))
    }

    pub fn object(&self) -> Object {
        Object(self.iter().map(|(key, value)| (key.to_owned(), value.json())).collect())
    }
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(8);
                while let Some((Lossy(key), value)) = map.next_entry()? {
                    members.push((key, value));
                }
                Ok(Fields(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

/// An object that is being built or edited.
#[derive(Clone, Default)]
pub struct Object(Vec<(String, Json)>);

impl Object {
    pub fn of(json: &Json) -> Self {
        Fields::of(json).object()
    }

    pub fn get(&self, key: &str) -> Raw<'_> {
        self.0.iter().rfind(|(name, _)| name == key).map_or(Raw::NULL, |(_, value)| Raw::of(value))
    }

    pub fn set(&mut self, key: &str, value: Json) {
        match self.0.iter_mut().rfind(|(name, _)| name == key) {
            Some((_, old)) => *old = value,
            None => self.0.push((key.to_owned(), value)),
        }
    }

    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.set(key, Json::of(value));
        self
    }

    pub fn maybe(self, key: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.with(key, &value),
            None => self,
        }
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.retain(|(name, _)| name != key);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes over the members of `other` that have a value, and merges objects that both have.
    pub fn merge(&mut self, other: &Fields) {
        for (key, value) in other.iter().filter(|(_, value)| value.some().is_some()) {
            self.merge_member(key, value);
        }
    }

    pub fn merge_member(&mut self, key: &str, value: Raw) {
        if value.is_object() && self.get(key).is_object() {
            let mut inner = self.get(key).fields().object();
            inner.merge(&value.fields());
            self.set(key, inner.json());
        } else {
            self.set(key, value.json());
        }
    }

    pub fn json(&self) -> Json {
        Json::of(self)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// `Some`, unless there is nothing in it.
pub fn filled<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}
