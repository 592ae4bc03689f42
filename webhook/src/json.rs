//! JSON values that are paid for from the review's budget. A small object takes a hundred times its text in memory.

use fleet_shared::{
    budget,
    yaml::{Node, Shape},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// About what a value costs in a list, with the list's spare room.
pub(crate) const VALUE_BYTES: usize = 64;
/// About what the first node of a map costs.
pub(crate) const MAP_BYTES: usize = 640;
/// About what an entry of a map costs, before its text.
pub(crate) const ENTRY_BYTES: usize = 128;

/// The same data without positions; `None` if the budget cannot pay for it.
pub(crate) fn of_yaml(node: &Node) -> Option<Value> {
    budget::spend(cost(node)).ok()?;
    Some(node.to_json())
}

fn cost(node: &Node) -> usize {
    match &node.shape {
        Shape::Scalar(_) => VALUE_BYTES + node.as_str().map_or(0, str::len),
        Shape::List(items) => VALUE_BYTES + items.iter().map(cost).sum::<usize>(),
        Shape::Map(entries) => {
            MAP_BYTES + entries.iter().map(|entry| ENTRY_BYTES + entry.key.len() + cost(&entry.value)).sum::<usize>()
        }
    }
}

/// A Kubernetes object without its `managedFields`, which is often most of it and which no rule has a use for.
#[derive(Default)]
pub(crate) struct Object(pub(crate) Value);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Part::Object).map(Self)
    }
}

/// Which part of an object is being read.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Object,
    Metadata,
    Other,
}

/// An object is copied once more, into its typed spec or a patch.
fn pay<E: Error>(bytes: usize) -> Result<(), E> {
    budget::spend(2 * bytes).map_err(E::custom)
}

impl<'de> DeserializeSeed<'de> for Part {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self == Self::Metadata { deserializer.deserialize_map(self) } else { deserializer.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Part {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        pay(text.len())?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        pay(2 * VALUE_BYTES)?;
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(Self::Other)? {
            pay(VALUE_BYTES)?;
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        pay(MAP_BYTES)?;
        let mut fields = Map::new();
        while let Some(name) = map.next_key::<String>()? {
            pay(ENTRY_BYTES + name.len())?;
            let part = match (self, name.as_str()) {
                (Self::Metadata, "managedFields") => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
                (Self::Object, "metadata") => Self::Metadata,
                _ => Self::Other,
            };
            fields.insert(name, map.next_value_seed(part)?);
        }
        Ok(fields.into())
    }
}
