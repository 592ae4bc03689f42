//! Changes a text in places, and leaves the rest of it as its author wrote it.

use std::ops::Range;

use crate::alloy::{
    Block,
    lexer::{Lexer, Token},
};

/// Replacements of parts of one text. One that begins inside an earlier one has no effect.
#[derive(Default)]
pub(super) struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub(super) fn replace(&mut self, span: Range<usize>, replacement: impl Into<String>) {
        self.0.push((span, replacement.into()));
    }

    pub(super) fn insert(&mut self, offset: usize, addition: impl Into<String>) {
        self.replace(offset..offset, addition);
    }

    /// Adds a statement at the end of a block.
    pub(super) fn append_to(&mut self, block: &Block<'_>, statement: &str) {
        let closing_brace = block.end - 1;
        self.insert(closing_brace, format!("\n{statement}\n"));
    }

    /// The part `span` of the text, which has all the edits in it.
    pub(super) fn apply(mut self, text: &str, span: Range<usize>) -> String {
        self.0.sort_by_key(|(edited, _)| edited.start);
        let mut result = String::new();
        let mut copied = span.start;
        for (edited, replacement) in &self.0 {
            if edited.start < copied {
                continue;
            }
            result += &text[copied..edited.start];
            result += replacement;
            copied = edited.end;
        }
        result + &text[copied..span.end]
    }
}

/// The tokens from `offset` on, each with its span. Space and comments may stand between any two.
pub(super) fn tokens(text: &str, offset: usize) -> impl Iterator<Item = (Token<'_>, Range<usize>)> {
    let mut lexer = Lexer::new(&text[offset..]);
    std::iter::from_fn(move || {
        let (token, start) = lexer.next().ok()?;
        let span = offset + start..offset + lexer.at;
        (!matches!(token, Token::End)).then_some((token, span))
    })
}

/// Where the dotted `name` ends that is written at `offset`.
pub(super) fn end_of_name(text: &str, offset: usize, name: &str) -> usize {
    let mut words = tokens(text, offset).filter(|(token, _)| matches!(token, Token::Name(_)));
    let last = words.nth(name.matches('.').count());
    last.map_or(offset, |(_, span)| span.end)
}

/// Where the closing quote of a block's label stands.
pub(super) fn end_of_label(text: &str, block: &Block<'_>) -> usize {
    let label = tokens(text, block.offset).find(|(token, _)| matches!(token, Token::Text { .. }));
    label.map_or(block.offset, |(_, span)| span.end - 1)
}
