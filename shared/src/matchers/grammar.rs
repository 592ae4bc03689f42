//! Splits a matcher's text into name, operator and value.

use super::Operator;

type Parts = (String, Operator, String);

const SHAPE: &str = "write it as name=\"value\", with =, !=, =~ or !~";

/// Characters that Alertmanager allows only inside quotes.
pub(super) fn is_reserved(c: char) -> bool {
    !c.is_ascii_alphanumeric() && (c.is_whitespace() || "{}!=~,\\\"'`".contains(c))
}

fn operator(text: &str) -> Option<(Operator, &str)> {
    [Operator::Matches, Operator::NotMatches, Operator::NotEqual, Operator::Equal]
        .into_iter()
        .find_map(|operator| Some((operator, text.trim_start().strip_prefix(operator.symbol())?.trim_start())))
}

/// Alertmanager's current grammar.
pub(super) fn utf8(text: &str) -> Result<Parts, String> {
    let mut text = text.trim();
    if let Some(inner) = text.strip_prefix('{') {
        text = inner.strip_suffix('}').ok_or("the { is never closed")?.trim();
    }
    let (name, rest) =
        word(text)?.filter(|(name, _)| !name.is_empty()).ok_or_else(|| format!("it has no name; {SHAPE}"))?;
    let (operator, rest) = operator(rest).ok_or_else(|| format!("no operator follows the name; {SHAPE}"))?;
    let (value, rest) = word(rest)?.ok_or_else(|| match rest.chars().next() {
        None => "it has no value; write \"\" for the empty one".to_owned(),
        Some('=') => "== is no operator; use =".to_owned(),
        Some(other) => format!("put a value with {other} in double quotes"),
    })?;
    match rest.trim() {
        "" | "," => Ok((name, operator, value)),
        _ => Err("text follows the value; put the whole value in double quotes, and one matcher in each item".into()),
    }
}

/// A bare or quoted word, and what follows it.
fn word(text: &str) -> Result<Option<(String, &str)>, String> {
    if let Some(inner) = text.strip_prefix('"') {
        return unquote(inner).map(Some);
    }
    let (word, rest) = text.split_at(text.find(is_reserved).unwrap_or(text.len()));
    Ok((!word.is_empty()).then(|| (word.to_owned(), rest)))
}

/// A Go string literal, from just after its opening quote.
fn unquote(mut text: &str) -> Result<(String, &str), String> {
    let mut bytes = Vec::new();
    loop {
        let stop = text.find(['"', '\\', '\n']).filter(|&stop| !text[stop..].starts_with('\n'));
        let (plain, rest) = text.split_at(stop.ok_or("a double quote is never closed")?);
        bytes.extend_from_slice(plain.as_bytes());
        if let Some(rest) = rest.strip_prefix('"') {
            return Ok((String::from_utf8(bytes).map_err(|_| "its escapes are not UTF-8")?, rest));
        }
        let length = crate::text::go_escape(&rest[1..], &mut bytes);
        text = &rest[1 + length.ok_or("it has an unknown escape; write \\\\ for a backslash")?..];
    }
}

/// What Alertmanager's older grammar takes and manifests in use may therefore hold.
pub(super) fn classic(text: &str) -> Option<Parts> {
    let text = text.trim();
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    let (operator, raw) = operator(rest)?;
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) || raw.is_empty() || is_ambiguous(text) {
        return None;
    }
    let (mut open, raw) = raw.strip_prefix('"').map_or((false, raw), |inner| (true, inner));
    let (mut value, mut chars) = (String::new(), raw.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some('n') => value.push('\n'),
                Some(escaped @ ('"' | '\\')) => value.push(escaped),
                other => value.extend(Some('\\').into_iter().chain(other)),
            },
            '"' if open && chars.as_str().is_empty() => open = false,
            '"' => return None,
            _ => value.push(c),
        }
    }
    (!open).then(|| (name.to_owned(), operator, value))
}

/// A second `=` outside quotes is more likely a slip than part of the value.
fn is_ambiguous(text: &str) -> bool {
    text.contains("==") || (text.matches('=').count() > 1 && !["!=", "=~", "!~"].iter().any(|op| text.contains(op)))
}

/// The default grammar of selectors: one pair of quotes comes off, and nothing is unescaped.
pub(super) fn unanchored(text: &str) -> Result<Parts, String> {
    let text = text.trim();
    let (name, rest) = text.split_at(text.find(is_reserved).unwrap_or(text.len()));
    if name.is_empty() {
        return Err(format!("it does not start with a plain name; {SHAPE}, or set anchored: true for Fleet's grammar"));
    }
    let (operator, raw) = operator(rest).ok_or_else(|| format!("no operator follows the name; {SHAPE}"))?;
    let value = match raw.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')) {
        Some(inner) => inner,
        None if raw.is_empty() => return Err("it has no value; write \"\" for the empty one".into()),
        None if raw.starts_with('=') && is_ambiguous(text) => return Err("== is no operator; use =".into()),
        None if is_ambiguous(text) => return Err("put a value with = in double quotes".into()),
        None => raw,
    };
    Ok((name.to_owned(), operator, value.to_owned()))
}
