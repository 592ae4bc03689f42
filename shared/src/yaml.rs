//! YAML as a tree that remembers where each part stands in its text.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Location, Spanned, UserMessageFormatter};

use crate::text::clip;

/// The deepest nesting that is read.
pub const MAX_DEPTH: usize = 64;

/// A line and a column in characters, both from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

impl Position {
    /// The start of a text.
    pub const START: Self = Self { line: 1, column: 1 };

    /// Where the byte at `offset` stands in `text`.
    pub fn of_offset(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Self { line: 1 + before.matches('\n').count(), column: 1 + before[line_start..].chars().count() }
    }
}

impl From<Location> for Position {
    fn from(location: Location) -> Self {
        Self { line: location.line().max(1) as usize, column: location.column().max(1) as usize }
    }
}

fn bytes(location: Location) -> std::ops::Range<usize> {
    let [start, length] = [location.span().byte_offset(), location.span().byte_len()].map(|n| n.unwrap_or(0) as usize);
    start..start + length
}

/// A value and where it is written. Behind an alias, that is at the anchor.
#[derive(Debug)]
pub struct Node {
    /// Where the value starts.
    pub at: Position,
    /// The offset of the byte after a scalar.
    pub end: usize,
    /// The value.
    pub shape: Shape,
}

/// What a node holds.
#[derive(Debug)]
pub enum Shape {
    /// Null, a boolean, a number or a string.
    Scalar(Value),
    /// A sequence.
    List(Vec<Node>),
    /// A mapping, in the order written.
    Map(Vec<Entry>),
}

/// One key of a mapping.
#[derive(Debug)]
pub struct Entry {
    /// The key.
    pub key: String,
    /// Where the key starts.
    pub at: Position,
    /// The same, as the offset of a byte.
    pub start: usize,
    /// Its value.
    pub value: Node,
}

/// Text that is not YAML, or is past a limit. The message quotes none of the text's values.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Where reading stopped.
    pub at: Position,
    /// Why.
    pub message: String,
}

/// Whose reading of plain scalars applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// kubectl's, where `yes` and `off` are booleans.
    Kubectl,
    /// The OpenTelemetry Collector's, where they are strings.
    Collector,
}

/// Reads every document that is not empty.
pub fn documents(text: &str, dialect: Dialect) -> Result<Vec<Node>, Error> {
    // Without aliases a text has fewer nodes than bytes, so only aliases can use these budgets up.
    let nodes = text.len() + 50_000;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: nodes,
            max_events: 4 * nodes,
            max_documents: nodes,
            max_merge_keys: nodes,
            max_total_scalar_bytes: text.len() * 8 + (8 << 20),
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 50_000 + text.len() / 4 },
        strict_booleans: dialect == Dialect::Collector,
        legacy_octal_numbers: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    };
    let documents: Vec<Node> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let rendered = error.render_with_formatter(&UserMessageFormatter);
        let message = match rendered.split_once(" at line ").map_or(rendered.as_str(), |(message, _)| message) {
            message if message.contains("replayed_events") => "aliases expand past the limit of about 50,000 values",
            message if message.contains("breached: Depth") || message.contains("recursion limit") => {
                "the YAML is nested deeper than the limit of 64 levels"
            }
            message => message,
        };
        Error { at: error.location().map_or(Position::START, Position::from), message: clip(message, 200).into() }
    })?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

impl Node {
    /// The entries of a mapping; none for anything else.
    pub fn entries(&self) -> &[Entry] {
        if let Shape::Map(entries) = &self.shape { entries } else { &[] }
    }

    /// The items of a sequence; none for anything else.
    pub fn items(&self) -> &[Node] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    /// The entry with this key.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// The value at this key.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Shape::Scalar(value) = &self.shape { value.as_str() } else { None }
    }

    /// Whether this is null, as a key with nothing after it is.
    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null))
    }

    /// The same data without positions.
    pub fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_the_clean_one() {
        let saved =
            "\u{feff}# note\r\n---\r\n---\r\nbase: &b\r\n  x: 1\r\nuse:\r\n  <<: *b\r\n  y: |\r\n    a\r\n    b\r\n";

        let read = documents(saved, Dialect::Kubectl).unwrap();

        assert_eq!(read.len(), 1);
        assert_eq!(read[0].to_json(), json!({"base": {"x": 1}, "use": {"x": 1, "y": "a\nb\n"}}));
        assert_eq!(read[0].get("use").unwrap().entry("y").unwrap().at, Position { line: 8, column: 3 });
    }

    #[test]
    fn bombs_depth_and_duplicates_are_refused() {
        let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
        for (text, reason) in [
            (format!("a0: &a0 x\n{bomb}"), "alias"),
            ("[".repeat(100_000), "limit"),
            ("a: 1\na: 2\n".into(), "duplicate"),
        ] {
            let message = documents(&text, Dialect::Collector).unwrap_err().message;
            assert!(message.to_lowercase().contains(reason), "{message}");
        }
    }
}
