//! The syntax tree. It borrows from the text, and offsets are bytes into it.

use std::borrow::Cow;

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
}

/// A value. Nothing is evaluated here, so operators and calls keep only their operands.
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
    /// Something computed from these.
    Computed(Vec<Expression<'a>>),
}

impl Block<'_> {
    /// The name by which other blocks refer to this one.
    pub fn id(&self) -> String {
        if self.label.is_empty() { self.name.to_string() } else { [&*self.name, ".", &*self.label].concat() }
    }

    /// The value of an attribute that is a plain string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.body.iter().find_map(|statement| match statement {
            Statement::Attribute(Attribute { name: found, value: Expression::Text(text), .. }) if *found == name => {
                Some(&**text)
            }
            _ => None,
        })
    }
}

/// The blocks among some statements.
pub fn blocks<'t, 'a>(body: &'t [Statement<'a>]) -> impl Iterator<Item = &'t Block<'a>> {
    body.iter().filter_map(|statement| if let Statement::Block(block) = statement { Some(block) } else { None })
}

/// Whether Alloy takes `text` as a name or a label.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}
