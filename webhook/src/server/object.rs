//! Reads the object of a review without its `managedFields`, which is often most of it and which no rule has a use for.

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

/// A Kubernetes object, or its metadata.
pub(super) struct Object(pub(super) Value);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields)
    }
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Object;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        let mut fields = Map::new();
        while let Some(name) = map.next_key::<String>()? {
            match name.as_str() {
                "managedFields" => map.next_value::<IgnoredAny>().map(drop)?,
                "metadata" => drop(fields.insert(name, map.next_value::<Object>()?.0)),
                _ => drop(fields.insert(name, map.next_value()?)),
            }
        }
        Ok(Object(fields.into()))
    }
}
