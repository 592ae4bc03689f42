//! The syntax tree. It borrows from the text, and offsets are bytes into it.

use std::{borrow::Cow, ops::Range};

/// Text that is not Alloy. The message never quotes a value.
#[derive(Debug, PartialEq, Eq)]
pub struct SyntaxError {
    /// Where it goes wrong.
    pub offset: usize,
    /// What was expected there.
    pub message: String,
}

/// A line of a body.
#[derive(Debug)]
pub enum Statement<'a> {
    /// `name = value`
    Attribute(Attribute<'a>),
    /// `name "label" { ... }`
    Block(Block<'a>),
}

/// `name = value`
#[derive(Debug)]
pub struct Attribute<'a> {
    /// Where the name starts.
    pub offset: usize,
    /// The name.
    pub name: &'a str,
    /// The value.
    pub value: Expression<'a>,
    /// The value as it is written.
    pub source: &'a str,
    /// Where the value ends.
    pub end: usize,
}

/// `name "label" { ... }`
#[derive(Debug)]
pub struct Block<'a> {
    /// Where the name starts.
    pub offset: usize,
    /// The name, with its dots.
    pub name: Cow<'a, str>,
    /// The label; empty if there is none.
    pub label: Cow<'a, str>,
    /// What the braces hold.
    pub body: Vec<Statement<'a>>,
    /// Just past the closing brace.
    pub end: usize,
}

/// A value, not yet evaluated.
#[derive(Debug)]
pub enum Expression<'a> {
    /// `null`
    Null,
    /// `true` or `false`
    Bool(bool),
    /// A number as it is written, and whether a minus sign precedes it.
    Number(&'a str, bool),
    /// A string, unescaped.
    Text(Cow<'a, str>),
    /// `[a, b]`
    List(Vec<Expression<'a>>),
    /// `{ key = value }`
    Object(Vec<(Cow<'a, str>, Expression<'a>)>),
    /// `a.b.c`, and where it starts.
    Reference(Cow<'a, str>, usize),
    /// Operands and operations in postfix order: `f(a) + b` is `f`, `a`, a call, `b`, `+`.
    /// A list, unlike a tree, is no deeper for a long chain.
    Computed(Vec<Expression<'a>>),
    /// One step of a [`Self::Computed`], and where it is written.
    Operation(Operation<'a>, usize),
}

/// What is done with the values before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    /// `-a`
    Negate,
    /// `!a`
    Not,
    /// `a + b`, with its operator.
    Binary(&'a str),
    /// `a.name`
    Field(&'a str),
    /// `a[b]`
    Index,
    /// `f(a, b)`, with the number of arguments.
    Call(usize),
}

impl Attribute<'_> {
    /// Where the value is written.
    pub fn value_span(&self) -> Range<usize> {
        self.end - self.source.len()..self.end
    }
}

impl<'a> Block<'a> {
    /// Where it is written.
    pub fn span(&self) -> Range<usize> {
        self.offset..self.end
    }

    /// The name by which other blocks refer to this one.
    pub fn id(&self) -> String {
        if self.label.is_empty() { self.name.to_string() } else { [&*self.name, ".", &*self.label].concat() }
    }

    /// The value of an attribute that is a plain string.
    pub fn text(&self, name: &str) -> Option<&str> {
        match &self.attribute(name)?.value {
            Expression::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The attribute of this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute<'a>> {
        match self.member(name)? {
            Statement::Attribute(attribute) => Some(attribute),
            Statement::Block(_) => None,
        }
    }

    /// The first attribute or block of this name.
    pub fn member(&self, name: &str) -> Option<&Statement<'a>> {
        self.body.iter().find(|statement| statement.name() == name)
    }
}

impl Statement<'_> {
    /// The name of the attribute or the block.
    pub fn name(&self) -> &str {
        match self {
            Self::Attribute(attribute) => attribute.name,
            Self::Block(block) => &block.name,
        }
    }

    /// Where it starts.
    pub fn offset(&self) -> usize {
        match self {
            Self::Attribute(attribute) => attribute.offset,
            Self::Block(block) => block.offset,
        }
    }
}

/// The blocks among some statements.
pub fn blocks<'t, 'a>(body: &'t [Statement<'a>]) -> impl Iterator<Item = &'t Block<'a>> + Clone {
    body.iter().filter_map(|statement| if let Statement::Block(block) = statement { Some(block) } else { None })
}

/// Whether Alloy takes `text` as a name or a label.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}
