//! YAML as a tree that remembers where each part stands in its text.

mod compose;
mod deserialize;
mod scalars;
mod stream;

use serde_json::Value;
use stream::Piece;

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

/// Whose reading applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// kubectl's, where `yes` and `off` are booleans and the last of two keys wins.
    Kubectl,
    /// The OpenTelemetry Collector's, where they are strings and a repeated key is an error.
    Collector,
}

/// Reads every document that is not empty.
pub fn documents(text: &str, dialect: Dialect) -> Result<Vec<Node>, Error> {
    let mut copies = compose::Copies::for_text(text);
    if dialect == Dialect::Collector {
        return compose::documents(Piece::whole(text), dialect, &mut copies);
    }
    let mut documents = Vec::new();
    for piece in stream::split(text)? {
        let mut found = compose::documents(piece, dialect, &mut copies)?.into_iter();
        documents.extend(found.next());
        if let Some(second) = found.next() {
            let message =
                "kubectl would ignore this document; put --- alone on a line before it, with LF or CRLF line ends";
            return Err(Error { at: second.at, message: message.into() });
        }
    }
    Ok(documents)
}

/// The lines of a text, as the positions of its nodes count them.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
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

    /// The entry with this key; the last, if there are several.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.key == key)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_the_clean_one() {
        let saved =
            "\u{feff}# note\r\n---\r\n---\r\nbase: &b\r\n  x: 1\r\nuse:\r\n  <<: *b\r\n  z: |\r\n    a\r\n    b\r\n";

        let read = documents(saved, Dialect::Kubectl).unwrap();

        assert_eq!(read.len(), 1);
        assert_eq!(read[0].to_json(), json!({"base": {"x": 1}, "use": {"x": 1, "z": "a\nb\n"}}));
        assert_eq!(read[0].get("use").unwrap().entry("z").unwrap().at, Position { line: 8, column: 3 });
    }

    #[test]
    fn bombs_depth_and_duplicates_are_refused() {
        let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
        for (text, reason) in [
            (format!("a0: &a0 x\n{bomb}"), "alias"),
            ("[".repeat(100_000), "limit"),
            ("a: 1\na: 2\n".into(), "duplicate"),
            (
                format!(
                    "{}[{}]{}",
                    (0..60).map(|n| format!("&a{n} [")).collect::<String>(),
                    "x,".repeat(5000),
                    "]".repeat(60)
                ),
                "anchors",
            ),
            (format!("a: &a {0}{1}\nb: {0}*a{1}", "[".repeat(40), "]".repeat(40)), "64 levels"),
            ("a: &a [*a]".into(), "its own anchor"),
        ] {
            let message = documents(&text, Dialect::Collector).unwrap_err().message;
            assert!(message.to_lowercase().contains(reason), "{message}");
        }
    }
}
