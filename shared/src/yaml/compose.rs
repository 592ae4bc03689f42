//! Builds the tree from the parser's events, with aliases, merges and repeated keys as Go's libraries have them.
//!
//! The parser's own serde layer copies whatever is merged or anchored once for each level, and cannot be stopped.

use std::{borrow::Cow, collections::HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Marker, Parser, ScalarStyle, Span, StrInput, Tag};

use super::{Dialect, Entry, Error, MAX_DEPTH, Node, Position, Shape, scalars, stream::Piece};
use crate::{budget, text::clip};

/// About what a node costs in memory before its text, with its entry and the spare room of its parent.
const NODE_BYTES: usize = 200;
/// What anchors and aliases may copy in any text, and how much more for each of its bytes.
const COPIES: (usize, usize) = (10 << 20, 8);
/// Each comment that touches the value before it costs one more reading of its document.
const MOST_TOUCHING_COMMENTS: usize = 20;

const TOO_DEEP: &str = "the YAML is nested deeper than the limit of 64 levels";

/// What anchors and aliases may still copy in one file, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Copies(usize);

impl Copies {
    pub(super) fn for_text(text: &str) -> Self {
        Self(COPIES.0 + COPIES.1 * text.len())
    }
}

/// Every document of a piece that is not empty.
pub(super) fn documents(mut piece: Piece<'_>, dialect: Dialect, copies: &mut Copies) -> Result<Vec<Node>, Error> {
    if piece.text.starts_with('\u{feff}') {
        piece.take('\u{feff}'.len_utf8());
    }
    let mut text = Cow::Borrowed(piece.text);
    let mut retries = 0..MOST_TOUCHING_COMMENTS;
    loop {
        let mut composer = Composer::new(Piece { text: &text, ..piece }, dialect, *copies);
        let composed = composer.stream();
        // Go reads `[a]#b` as a list and a comment. The parser has no option for that, so the comment is blanked.
        let Some(start) = composer.touching_comment.filter(|_| retries.next().is_some()) else {
            *copies = composer.copies;
            return composed;
        };
        let length = text[start..].find(['\r', '\n']).unwrap_or(text.len() - start);
        text.to_mut().replace_range(start..start + length, &" ".repeat(length));
    }
}

struct Composer<'t> {
    piece: Piece<'t>,
    dialect: Dialect,
    events: Parser<'t, StrInput<'t>>,
    anchors: HashMap<usize, Node>,
    copies: Copies,
    /// Where the parser stopped at a `#` with no space before it.
    touching_comment: Option<usize>,
}

/// A mapping that is being read.
#[derive(Default)]
struct Mapping {
    entries: Vec<Entry>,
    /// The index of each key's entry, and whether a merge put it there.
    index: HashMap<String, (usize, bool)>,
}

fn refuse<T>(at: Position, message: impl Into<String>) -> Result<T, Error> {
    Err(Error { at, message: message.into() })
}

impl<'t> Composer<'t> {
    fn new(piece: Piece<'t>, dialect: Dialect, copies: Copies) -> Self {
        // kubectl ends each line that it reads, the last too.
        let options = granit_parser::options! {
            emit_comments: false,
            strict_indentation: false,
            block_scalar_eof_without_line_feed: dialect == Dialect::Collector,
        };
        let events = Parser::new_from_str_with_options(piece.text, options);
        Self { piece, dialect, events, anchors: HashMap::new(), copies, touching_comment: None }
    }

    fn position(&self, marker: &Marker) -> Position {
        self.piece.place(Position { line: marker.line().max(1), column: marker.col() + 1 })
    }

    fn offset(&self, marker: &Marker) -> usize {
        self.piece.offset + marker.byte_offset().unwrap_or_default()
    }

    fn next(&mut self) -> Result<(Event<'t>, Span), Error> {
        let error = match self.events.next() {
            Some(Ok(event)) => return Ok(event),
            Some(Err(error)) => error,
            None => return refuse(self.piece.at, "the YAML ends too early"),
        };
        let at = self.position(error.marker());
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => return refuse(at, TOO_DEEP),
            ErrorKind::CommentNotSeparated => self.touching_comment = error.marker().byte_offset(),
            _ => {}
        }
        refuse(at, clip(&error.info(), 200))
    }

    fn stream(&mut self) -> Result<Vec<Node>, Error> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (event, span) if event.is_node() => {
                    documents.extend(Some(self.node(event, span, 0)?).filter(|document| !document.is_null()));
                }
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'t>, span: Span, depth: usize) -> Result<Node, Error> {
        let at = self.position(&span.start);
        pay(at, NODE_BYTES + event.scalar().map_or(0, |(text, _)| text.len()))?;
        let (shape, anchor) = match event {
            Event::Alias(anchor) => {
                let Some(anchored) = self.anchors.get(&anchor) else {
                    return refuse(at, "this alias is inside its own anchor");
                };
                return copy(anchored, depth, at, &mut self.copies);
            }
            Event::Scalar(text, style, anchor, tag) => {
                (Shape::Scalar(self.scalar(text, style, tag.as_deref(), span)?), anchor)
            }
            _ if depth == MAX_DEPTH => return refuse(at, TOO_DEEP),
            Event::SequenceStart(_, anchor, _) => (Shape::List(self.items(depth + 1)?), anchor),
            Event::MappingStart(_, anchor, _) => (Shape::Map(self.entries(depth + 1)?), anchor),
            _ => return refuse(at, "a value is missing here"),
        };
        let node = Node { at, end: self.offset(&span.end), shape };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&node, 0, at, &mut self.copies)?);
        }
        Ok(node)
    }

    fn scalar(&self, text: Cow<'_, str>, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Result<Value, Error> {
        let at = self.position(&span.start);
        if style == ScalarStyle::DoubleQuoted && self.dialect == Dialect::Collector && self.escapes_a_slash(span) {
            return refuse(at, r"the Collector does not know the escape \/; write / alone");
        }
        let is_resolved = match tag.map(Tag::core_suffix) {
            None => style == ScalarStyle::Plain,
            Some(Some("int" | "float" | "bool" | "null")) => true,
            Some(_) if tag.is_some_and(|tag| tag.original() == "!!binary") => {
                let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
                return bytes
                    .map(|bytes| String::from_utf8_lossy(&bytes).into())
                    .or_else(|_| refuse(at, "this is not base64"));
            }
            Some(_) => false,
        };
        if is_resolved { scalars::resolve(&text, self.dialect).or_else(|why| refuse(at, why)) } else { Ok(text.into()) }
    }

    fn escapes_a_slash(&self, span: Span) -> bool {
        let bytes = span.start.byte_offset().unwrap_or_default()..span.end.byte_offset().unwrap_or_default();
        self.piece.text.get(bytes).unwrap_or_default().split(r"\\").any(|part| part.contains(r"\/"))
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Error> {
        let mut mapping = Mapping::default();
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(mapping.entries);
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.node(event, span, depth)?;
            let (event, value_span) = self.next()?;
            let value = self.node(event, value_span, depth)?;
            if is_merge {
                mapping.merge(value, self.dialect)?;
            } else {
                let entry = Entry { at: key.at, key: key_text(key)?, start: self.offset(&span.start), value };
                mapping.add(entry, self.dialect)?;
            }
        }
    }
}

impl Mapping {
    /// For kubectl the last of two keys wins. Both are kept, so that `lint` can point them out.
    fn add(&mut self, entry: Entry, dialect: Dialect) -> Result<(), Error> {
        match self.index.get_mut(&entry.key) {
            Some((index, was_merged @ true)) => {
                *was_merged = false;
                self.entries[*index] = entry;
            }
            Some(_) if dialect == Dialect::Collector => {
                return refuse(entry.at, format!("duplicate mapping key {}", clip(&entry.key, 100)));
            }
            _ => self.push(entry, false),
        }
        Ok(())
    }

    fn push(&mut self, entry: Entry, is_merged: bool) {
        self.index.insert(entry.key.clone(), (self.entries.len(), is_merged));
        self.entries.push(entry);
    }

    /// Of several sources the first wins. kubectl also lets a merge replace the keys that stand before it.
    fn merge(&mut self, value: Node, dialect: Dialect) -> Result<(), Error> {
        let mut sources = match value.shape {
            Shape::List(items) => items,
            _ => vec![value],
        };
        if dialect == Dialect::Kubectl {
            sources.reverse();
        }
        for source in sources {
            let Shape::Map(entries) = source.shape else {
                return refuse(source.at, "<< takes a mapping, or a list of them");
            };
            for entry in entries {
                pay(entry.at, 0)?;
                match self.index.get_mut(&entry.key) {
                    None => self.push(entry, true),
                    Some((index, was_merged)) if dialect == Dialect::Kubectl => {
                        *was_merged = true;
                        self.entries[*index] = entry;
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(())
    }
}

fn pay(at: Position, bytes: usize) -> Result<(), Error> {
    budget::spend(bytes).or_else(|overrun| refuse(at, format!("the YAML is over the {overrun}")))
}

fn key_text(key: Node) -> Result<String, Error> {
    match key.shape {
        Shape::Scalar(Value::String(text)) => Ok(text),
        Shape::Scalar(other @ (Value::Bool(_) | Value::Number(_))) => Ok(other.to_string()),
        _ => refuse(key.at, "a key must be a string, a number or a boolean"),
    }
}

/// Copies a node to `depth`. An error names `at`, the place that asks for the copy.
fn copy(node: &Node, depth: usize, at: Position, copies: &mut Copies) -> Result<Node, Error> {
    let text_bytes =
        node.as_str().map_or(0, str::len) + node.entries().iter().map(|entry| entry.key.len()).sum::<usize>();
    let Some(left) = copies.0.checked_sub(NODE_BYTES + text_bytes) else {
        return refuse(at, "anchors and aliases expand past the limit of about 50,000 values");
    };
    *copies = Copies(left);
    pay(at, NODE_BYTES + text_bytes)?;
    let mut inner = |node| copy(node, depth + 1, at, copies);
    let shape = match &node.shape {
        Shape::Scalar(value) => Shape::Scalar(value.clone()),
        _ if depth == MAX_DEPTH => return refuse(at, TOO_DEEP),
        Shape::List(items) => Shape::List(items.iter().map(inner).collect::<Result<_, _>>()?),
        Shape::Map(entries) => {
            let mut copied = Vec::with_capacity(entries.len());
            for Entry { key, at, start, value } in entries {
                copied.push(Entry { key: key.clone(), at: *at, start: *start, value: inner(value)? });
            }
            Shape::Map(copied)
        }
    };
    Ok(Node { shape, ..*node })
}
