//! Lets other programs read a [`Node`] through `serde_saphyr`, with its reading of YAML and not Go's.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use super::{Entry, Node, Position, Shape};

impl From<Location> for Position {
    fn from(location: Location) -> Self {
        Self { line: location.line().max(1) as usize, column: location.column().max(1) as usize }
    }
}

fn bytes(location: Location) -> std::ops::Range<usize> {
    let [start, length] = [location.span().byte_offset(), location.span().byte_len()].map(|n| n.unwrap_or(0) as usize);
    start..start + length
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::<Shape>::deserialize(deserializer).map(|read| Self {
            at: read.defined.into(),
            end: bytes(read.defined).end,
            shape: read.value,
        })
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! scalars {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Shape, E> {
            Ok(Shape::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str), visit_string(String));

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Shape, E> {
        Ok(Shape::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| sequence.next_element().transpose()).collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Shape, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Node>()? {
            entries.push(Entry { key: key.value, at: key.defined.into(), start: bytes(key.defined).start, value });
        }
        Ok(Shape::Map(entries))
    }
}
