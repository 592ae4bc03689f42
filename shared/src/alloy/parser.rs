//! Recursive descent over Alloy's grammar. It stops at the first error.

use std::{borrow::Cow, time::Duration};

use crate::budget::{self, Limit};

use super::{
    Attribute, Block, Expression, Operation, Statement, SyntaxError, is_identifier,
    lexer::{Lexer, Token},
};

/// The deepest nesting of blocks and brackets that is read.
pub const MAX_DEPTH: usize = 128;

/// Fleet may hold contents that no webhook has seen.
pub(super) const UNCHECKED_CONTENTS: Limit = Limit { time: Duration::from_secs(2), bytes: 48 << 20 };

/// About the most that one token adds to the tree, with the spare room of its lists.
const TOKEN_BYTES: usize = 80;
/// A payment costs about as much as reading a token, so this many are paid for at once.
const TOKENS_PER_PAYMENT: usize = 32;

type Parsed<T> = Result<T, SyntaxError>;

/// Parses a whole configuration.
pub fn parse(text: &str) -> Parsed<Vec<Statement<'_>>> {
    let parsed = Parser::start(text).and_then(|mut parser| parser.body(Within::Contents));
    // Alloy refuses these two anywhere, even in a string or a comment.
    let skip = if text.starts_with('\u{feff}') { 3 } else { 0 };
    let mark = if text.is_ascii() { None } else { text[skip..].find('\u{feff}').map(|at| at + skip) };
    let stray = [text.find('\0').map(|at| (at, "a NUL character")), mark.map(|at| (at, "a byte order mark"))];
    match stray.into_iter().flatten().min() {
        Some((offset, what)) if !parsed.as_ref().is_err_and(|error| error.offset < offset) => {
            Err(SyntaxError { offset, message: format!("there is {what} here; remove it") })
        }
        _ => parsed,
    }
}

/// How tightly an operator binds. That `^` groups to the right makes no difference to types.
fn precedence(operator: &str) -> u8 {
    match operator {
        "||" => 1,
        "&&" => 2,
        "+" | "-" => 4,
        "*" | "/" | "%" => 5,
        "^" => 6,
        _ => 3,
    }
}

/// What a body is the body of.
#[derive(Clone, Copy)]
enum Within {
    Contents,
    Block,
}

struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    token: Token<'a>,
    offset: usize,
    previous_end: usize,
    depth: usize,
    /// How many more tokens have been paid for.
    prepaid: usize,
}

impl<'a> Parser<'a> {
    fn start(text: &'a str) -> Parsed<Self> {
        let mut lexer = Lexer::new(text);
        let (token, offset) = lexer.next()?;
        Ok(Self { text, lexer, token, offset, previous_end: 0, depth: 0, prepaid: 0 })
    }

    fn advance(&mut self) -> Parsed<Token<'a>> {
        if self.prepaid == 0 {
            self.pay()?;
        }
        self.prepaid -= 1;
        self.previous_end = self.lexer.at;
        let (token, offset) = self.lexer.next()?;
        self.offset = offset;
        Ok(std::mem::replace(&mut self.token, token))
    }

    #[cold]
    fn pay(&mut self) -> Parsed<()> {
        if let Err(overrun) = budget::spend(TOKENS_PER_PAYMENT * TOKEN_BYTES) {
            return self.fail(format!("the contents are over the {overrun}"));
        }
        self.prepaid = TOKENS_PER_PAYMENT;
        Ok(())
    }

    fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(SyntaxError { offset: self.offset, message: message.into() })
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        self.fail(format!("expected {what}, but found {}", self.token.describe()))
    }

    #[inline]
    fn take(&mut self, mark: u8) -> Parsed<bool> {
        let found = self.is_at(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, mark: u8) -> Parsed<()> {
        if self.take(mark)? { Ok(()) } else { self.expected(&Token::Mark(mark).describe()) }
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return self.fail(format!("the contents are nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        self.depth += 1;
        let parsed = inner(self);
        self.depth -= 1;
        parsed
    }

    fn is_at(&self, mark: u8) -> bool {
        matches!(self.token, Token::Mark(found) if found == mark)
    }

    fn is_at_end(&self, within: Within) -> bool {
        match within {
            Within::Contents => matches!(self.token, Token::End),
            Within::Block => self.is_at(b'}'),
        }
    }

    fn body(&mut self, within: Within) -> Parsed<Vec<Statement<'a>>> {
        let mut body = Vec::new();
        while !self.is_at_end(within) {
            if matches!(self.token, Token::End) {
                return self.expected("'}' to close the block");
            }
            body.push(self.statement()?);
            if matches!(self.token, Token::LineEnd) {
                self.advance()?;
            } else if !self.is_at_end(within) {
                return self.expected("the end of the line");
            }
        }
        Ok(body)
    }

    fn name(&mut self, what: &str) -> Parsed<&'a str> {
        let Token::Name(name) = self.token else { return self.expected(what) };
        self.advance().map(|_| name)
    }

    /// `a.b.c`, borrowed unless space or a comment stands between its parts.
    fn dotted(&mut self, what: &str) -> Parsed<Cow<'a, str>> {
        let start = self.offset;
        if matches!(self.token, Token::Name(_)) && self.lexer.skip_parts() {
            self.token = Token::Name(&self.text[start..self.lexer.at]);
        }
        let mut path = Cow::Borrowed(self.name(what)?);
        while self.take(b'.')? {
            let part = self.name("a name after the dot")?;
            let written = &self.text[start..self.previous_end];
            if written.len() == path.len() + 1 + part.len() {
                path = written.into();
            } else {
                path.to_mut().extend([".", part]);
            }
        }
        Ok(path)
    }

    fn statement(&mut self) -> Parsed<Statement<'a>> {
        let offset = self.offset;
        let name = self.dotted("the name of a block or an attribute")?;
        if self.is_at(b'=') {
            let Cow::Borrowed(name) = name else { return self.fail("an attribute's name cannot have a dot") };
            if name.as_bytes().contains(&b'.') {
                return self.fail("an attribute's name cannot have a dot");
            }
            self.advance()?;
            let (start, value) = (self.offset, self.expression()?);
            return Ok(Statement::Attribute(Attribute {
                offset,
                name,
                value,
                source: &self.text[start..self.previous_end],
                end: self.previous_end,
            }));
        }
        let label = match &self.token {
            Token::Text { raw: true, .. } => return self.fail("a label takes double quotes"),
            Token::Text { value, .. } if !value.is_empty() && !is_identifier(value) => {
                return self.fail("a label is letters, digits and _, and does not start with a digit");
            }
            Token::Text { value, .. } => {
                let label = value.clone();
                self.advance()?;
                label
            }
            Token::Mark(b'{') => Cow::Borrowed(""),
            _ => return self.expected("'=', '{' or a label in double quotes"),
        };
        self.expect(b'{')?;
        let body = self.nested(|parser| parser.body(Within::Block))?;
        self.advance()?;
        Ok(Statement::Block(Block { offset, name, label, body, end: self.previous_end }))
    }

    fn expression(&mut self) -> Parsed<Expression<'a>> {
        let first = self.unary()?;
        if !matches!(self.token, Token::Operator(_)) {
            return Ok(first);
        }
        let step = |(operator, offset)| Expression::Operation(Operation::Binary(operator), offset);
        let mut steps = vec![first];
        let mut waiting: Vec<(&str, usize)> = Vec::new();
        while let Token::Operator(operator) = self.token {
            while let Some(earlier) = waiting.pop_if(|(earlier, _)| precedence(earlier) >= precedence(operator)) {
                steps.push(step(earlier));
            }
            waiting.push((operator, self.offset));
            self.advance()?;
            steps.push(self.unary()?);
        }
        steps.extend(waiting.into_iter().rev().map(step));
        Ok(Expression::Computed(steps))
    }

    fn unary(&mut self) -> Parsed<Expression<'a>> {
        if !matches!(self.token, Token::Operator("-") | Token::Mark(b'!')) {
            return self.postfix();
        }
        let mut steps = Vec::new();
        loop {
            let sign = match self.token {
                Token::Operator("-") => Operation::Negate,
                Token::Mark(b'!') => Operation::Not,
                _ => break,
            };
            steps.push(Expression::Operation(sign, self.offset));
            self.advance()?;
        }
        Ok(match (self.postfix()?, steps.as_slice()) {
            (Expression::Number(digits, false), [Expression::Operation(Operation::Negate, _)]) => {
                Expression::Number(digits, true)
            }
            (value, _) => {
                steps.push(value);
                steps.reverse();
                Expression::Computed(steps)
            }
        })
    }

    fn postfix(&mut self) -> Parsed<Expression<'a>> {
        let first = self.primary()?;
        if !matches!(self.token, Token::Mark(b'.' | b'[' | b'(')) {
            return Ok(first);
        }
        let mut steps = vec![first];
        loop {
            let offset = self.offset;
            let operation = if self.take(b'.')? {
                Operation::Field(self.name("a name after the dot")?)
            } else if self.take(b'[')? {
                steps.push(self.nested(Self::expression)?);
                self.expect(b']')?;
                Operation::Index
            } else if self.take(b'(')? {
                let arguments = self.separated(b')', Self::expression)?;
                let count = arguments.len();
                steps.extend(arguments);
                Operation::Call(count)
            } else {
                return Ok(Expression::Computed(steps));
            };
            steps.push(Expression::Operation(operation, offset));
        }
    }

    fn primary(&mut self) -> Parsed<Expression<'a>> {
        let offset = self.offset;
        match self.token {
            Token::Name(_) => return Ok(Expression::Reference(self.dotted("a name")?, offset)),
            Token::Keyword(_) | Token::Number(_) | Token::Text { .. } | Token::Mark(b'(' | b'[' | b'{') => {}
            _ => return self.expected("a value"),
        }
        Ok(match self.advance()? {
            Token::Keyword("null") => Expression::Null,
            Token::Keyword(word) => Expression::Bool(word == "true"),
            Token::Number(digits) => Expression::Number(digits, false),
            Token::Text { value, .. } => Expression::Text(value),
            Token::Mark(b'[') => Expression::List(self.separated(b']', Self::expression)?),
            Token::Mark(b'{') => Expression::Object(self.separated(b'}', Self::field)?),
            _ => {
                let inner = self.nested(Self::expression)?;
                self.expect(b')')?;
                inner
            }
        })
    }

    fn field(&mut self) -> Parsed<(Cow<'a, str>, Expression<'a>)> {
        let key = match &self.token {
            Token::Name(name) => Cow::Borrowed(*name),
            Token::Text { value, .. } => value.clone(),
            _ => return self.expected("a key, as a name or a string"),
        };
        self.advance()?;
        self.expect(b'=')?;
        Ok((key, self.expression()?))
    }

    /// Items with commas between them, up to and including `close`.
    fn separated<T>(&mut self, close: u8, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close)? {
            items.push(self.nested(item)?);
            if matches!(self.token, Token::LineEnd) {
                return self.fail("a comma is missing; every item needs one before a line break, the last too");
            }
            if !self.take(b',')? && !self.is_at(close) {
                return self.expected(&format!("',' or '{}'", char::from(close)));
            }
        }
        Ok(items)
    }
}
