//! Cuts Alloy text into tokens. As in Go, a line break ends a statement only after a value.

use std::borrow::Cow;

use crate::text::go_escape;

use super::SyntaxError;

#[derive(Clone, Debug)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Keyword(&'a str),
    Number(&'a str),
    Text {
        value: Cow<'a, str>,
        raw: bool,
    },
    /// An operator that can stand between two values.
    Operator(&'a str),
    /// One of `( ) [ ] { } , . = !`.
    Mark(u8),
    LineEnd,
    End,
}

impl Token<'_> {
    /// Names the token without quoting it: an unquoted password would be a name.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Name(_) => "a name".into(),
            Self::Number(_) => "a number".into(),
            Self::Text { .. } => "a string".into(),
            Self::Keyword(text) | Self::Operator(text) => (*text).into(),
            Self::Mark(mark) => format!("'{}'", char::from(*mark)),
            Self::LineEnd => "the end of the line".into(),
            Self::End => "the end of the contents".into(),
        }
    }
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    /// Just past the last token.
    pub(super) at: usize,
    after_value: bool,
}

type Lexed<T> = Result<T, SyntaxError>;

fn fail<T>(offset: usize, message: impl Into<String>) -> Lexed<T> {
    Err(SyntaxError { offset, message: message.into() })
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: if text.starts_with('\u{feff}') { 3 } else { 0 }, after_value: false }
    }

    /// The next token and where it starts.
    pub(super) fn next(&mut self) -> Lexed<(Token<'a>, usize)> {
        if let Some(line_end) = self.skip_blank()? {
            self.after_value = false;
            return Ok((Token::LineEnd, line_end));
        }
        let (start, rest) = (self.at, &self.text[self.at..]);
        let (token, length) = match rest.as_bytes() {
            [] => (Token::End, 0),
            [b'a'..=b'z', ..] => word(rest),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest, start)?,
            [b'"', ..] => string(rest, start)?,
            [b'`', ..] => match rest[1..].find('`') {
                Some(end) => (Token::Text { value: rest[1..=end].into(), raw: true }, end + 2),
                None => return fail(start, "this raw string is never closed"),
            },
            [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => {
                (Token::Operator(&rest[..2]), 2)
            }
            [b'+' | b'-' | b'*' | b'/' | b'%' | b'^' | b'<' | b'>', ..] => (Token::Operator(&rest[..1]), 1),
            [mark @ (b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b'.' | b'=' | b'!'), ..] => {
                (Token::Mark(*mark), 1)
            }
            _ => name(rest, start)?,
        };
        self.at += length;
        self.after_value = !matches!(
            token,
            Token::Operator(_) | Token::End | Token::Mark(b'(' | b'[' | b'{' | b',' | b'.' | b'=' | b'!')
        );
        Ok((token, start))
    }

    /// Passes the `.b.c` that directly follows a name, as far as it is plain, and says whether there was any.
    pub(super) fn skip_parts(&mut self) -> bool {
        let start = self.at;
        while let [b'.', b'a'..=b'z', ..] = self.text.as_bytes()[self.at..]
            && let (Token::Name(_), length) = word(&self.text[self.at + 1..])
        {
            self.at += 1 + length;
        }
        self.at > start
    }

    /// Skips space and comments, but stops at a line break that ends a statement.
    fn skip_blank(&mut self) -> Lexed<Option<usize>> {
        loop {
            self.at +=
                self.text.as_bytes()[self.at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count();
            let rest = &self.text[self.at..];
            let length = match rest.as_bytes() {
                [] | [b'\n', ..] | [b'/', b'/', ..] if self.after_value => return Ok(Some(self.at)),
                [b'\n', ..] => 1,
                [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
                [b'/', b'*', ..] => match rest[2..].find("*/") {
                    Some(end) if self.after_value && rest[..end + 2].contains('\n') => return Ok(Some(self.at)),
                    Some(end) => end + 4,
                    None => return fail(self.at, "this comment is never closed"),
                },
                _ => return Ok(None),
            };
            self.at += length;
        }
    }
}

fn name(rest: &str, start: usize) -> Lexed<(Token<'_>, usize)> {
    let first = rest.chars().next().unwrap_or_default();
    if !first.is_alphabetic() && first != '_' {
        let advice = match first {
            '\'' | '\u{201c}' | '\u{201d}' | '\u{2018}' | '\u{2019}' => "; strings take plain double quotes",
            '#' => "; comments start with //",
            ':' => "; use = to give a value",
            ';' => "; a line break ends a statement",
            _ => "",
        };
        let shown = if first.is_ascii_graphic() { first.to_string() } else { format!("U+{:04X}", u32::from(first)) };
        return fail(start, format!("the character {shown} cannot stand here{advice}"));
    }
    Ok(word(rest))
}

fn word(rest: &str) -> (Token<'_>, usize) {
    let mut end = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    if rest.as_bytes().get(end).is_some_and(|byte| !byte.is_ascii()) {
        end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    }
    let word = &rest[..end];
    (if matches!(word, "true" | "false" | "null") { Token::Keyword(word) } else { Token::Name(word) }, end)
}

fn number(rest: &str, start: usize) -> Lexed<(Token<'_>, usize)> {
    let digits_from = |from: usize| from + rest[from..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits_from(0);
    if rest[end..].starts_with('.') {
        end = digits_from(end + 1);
    }
    if rest[end..].starts_with(['e', 'E']) {
        let exponent = end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-']));
        end = digits_from(exponent);
        if end == exponent {
            return fail(start, "the exponent of this number has no digits");
        }
    }
    Ok((Token::Number(&rest[..end]), end))
}

fn string(rest: &str, start: usize) -> Lexed<(Token<'_>, usize)> {
    let (mut decoded, mut at) = (Vec::new(), 1);
    loop {
        let plain = rest[at..].bytes().position(|byte| matches!(byte, b'"' | b'\\' | b'\n'));
        let Some(stop) = plain.map(|plain| at + plain).filter(|&stop| rest.as_bytes()[stop] != b'\n') else {
            return fail(start, "this string is not closed on its line; use backticks for several lines");
        };
        let closed = rest.as_bytes()[stop] == b'"';
        if closed && at == 1 {
            return Ok((Token::Text { value: rest[1..stop].into(), raw: false }, stop + 1));
        }
        decoded.extend_from_slice(&rest.as_bytes()[at..stop]);
        if closed {
            return Ok((
                Token::Text { value: String::from_utf8_lossy(&decoded).into_owned().into(), raw: false },
                stop + 1,
            ));
        }
        match go_escape(&rest[stop + 1..], &mut decoded) {
            Some(length) => at = stop + 1 + length,
            None => {
                return fail(start + stop, "unknown escape; write \\\\ for a backslash, or use a string in backticks");
            }
        }
    }
}
