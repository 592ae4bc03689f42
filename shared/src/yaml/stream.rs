//! Cuts a file into documents as kubectl does, before any YAML is read.

use serde::de::IgnoredAny;

use super::{Error, Position};

/// A part of a file, and where it starts.
#[derive(Clone, Copy)]
pub(super) struct Piece<'t> {
    pub(super) text: &'t str,
    pub(super) offset: usize,
    pub(super) at: Position,
}

impl<'t> Piece<'t> {
    pub(super) fn whole(text: &'t str) -> Self {
        Self { text, offset: 0, at: Position::START }
    }

    /// The place in the file of a place in this piece.
    pub(super) fn place(&self, inner: Position) -> Position {
        let column = if inner.line == 1 { self.at.column + inner.column - 1 } else { inner.column };
        Position { line: self.at.line + inner.line - 1, column }
    }

    /// Takes the first `length` bytes off.
    pub(super) fn take(&mut self, length: usize) -> Self {
        let (text, rest) = self.text.split_at(length);
        let taken = Self { text, ..*self };
        *self = Self { text: rest, offset: self.offset + length, at: self.place(Position::of_offset(text, length)) };
        taken
    }
}

/// JSON objects that simply follow each other, and then YAML documents between lines of `---`.
pub(super) fn split(text: &str) -> Result<Vec<Piece<'_>>, Error> {
    let mut rest = Piece::whole(text);
    let mut pieces = Vec::new();
    while let Some(length) = json_length(rest.text) {
        pieces.push(rest.take(length));
    }
    let mut length = 0;
    for line in rest.text.split_inclusive('\n') {
        let Some(after) = line.strip_prefix("---").map(str::trim) else {
            length += line.len();
            continue;
        };
        pieces.push(rest.take(length));
        if !after.is_empty() && !after.starts_with('#') {
            let message = "kubectl allows only a comment after ---, and ends a line only at LF or CRLF";
            return Err(Error { at: rest.at, message: message.into() });
        }
        rest.take(line.len());
        length = 0;
    }
    pieces.push(rest);
    Ok(pieces)
}

fn json_length(text: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let is_object = text.trim_start().starts_with('{') && values.next()?.is_ok();
    is_object.then(|| values.byte_offset())
}
