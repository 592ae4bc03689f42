//! Shared strings. Thirty thousand collectors repeat the same few keys and values.

use std::{
    borrow::Borrow,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
};

use internment::ArcIntern;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};

/// A string that is stored once, however often it occurs. It is one pointer wide.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text(ArcIntern<String>);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(ArcIntern::from_ref(text))
    }
}

impl Default for Text {
    fn default() -> Self {
        "".into()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

/// By content, so that a map with these keys can be asked with a `&str`.
impl Hash for Text {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        str::hash(self, hasher);
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self(ArcIntern::new(text)))
    }
}

/// A small map of attributes, sorted by key. Equal ones are stored once, so a new list adds none beside the last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(ArcIntern<Vec<(Text, Text)>>);

impl Attributes {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&Text> {
        self.0.binary_search_by(|(known, _)| (**known).cmp(key)).ok().map(|index| &self.0[index].1)
    }

    /// Keys and values, in the order of the keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &(Text, Text)> {
        self.0.iter()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An ordinary map, as resources hold.
    pub fn to_map(&self) -> std::collections::BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }
}

/// Of two entries with one key, the first stays.
impl FromIterator<(Text, Text)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (Text, Text)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        // Shrinking in place would keep the spare room, so they move to a block of the right size.
        let mut exact = Vec::with_capacity(entries.len());
        exact.append(&mut entries);
        Self(ArcIntern::new(exact))
    }
}

impl<'a> FromIterator<(&'a String, &'a String)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (&'a String, &'a String)>>(entries: I) -> Self {
        entries.into_iter().map(|(key, value)| (Text::from(key.as_str()), Text::from(value.as_str()))).collect()
    }
}

impl Serialize for Attributes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = Attributes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of strings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Attributes, A::Error> {
                std::iter::from_fn(|| map.next_entry::<Text, Text>().transpose()).collect()
            }
        }
        deserializer.deserialize_map(Entries)
    }
}
