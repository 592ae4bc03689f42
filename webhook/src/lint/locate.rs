//! Turns a finding's field, and its place inside that field, into a place in the user's file.

use fleet_shared::yaml::{Entry, Node, Position};

use crate::findings::Finding;

/// The place of the finding, or of the nearest enclosing field that is written out.
pub(super) fn locate(text: &str, object: &Node, finding: &Finding) -> Position {
    let (mut node, mut at, mut path) = (object, object.at, finding.field.as_str());
    let mut key = None;
    while !path.is_empty() {
        let (step, rest) = match path.strip_prefix('[') {
            Some(inner) => inner.split_once(']').unwrap_or((inner, "")),
            None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
        };
        key = node.entry(step);
        let item = step.parse().ok().and_then(|index: usize| node.items().get(index)).map(|item| (item, item.at));
        let Some(next) = item.or(key.map(|entry| (&entry.value, entry.at))) else { return at };
        (node, at, path) = (next.0, next.1, rest.trim_start_matches('.'));
    }
    let within_value = || inside(source_of(text, key?), node.at, node.as_str()?, finding.position?);
    within_value().unwrap_or(at)
}

/// The characters of the file and their places, from at or before the value of `entry`.
///
/// Starting at the key keeps a List that is one long line from being read again for each finding.
fn source_of<'t>(text: &'t str, entry: &Entry) -> impl Iterator<Item = (char, Position)> + 't {
    // The value of an alias is written at its anchor, further up.
    let (offset, start) = if entry.value.at < entry.at { (0, Position::START) } else { (entry.start, entry.at) };
    let mut chars = text.get(offset..).unwrap_or_default().chars().peekable();
    let mut next = start;
    std::iter::from_fn(move || {
        let (c, at) = (chars.next()?, next);
        let ends_line = c == '\n' || (c == '\r' && chars.peek() != Some(&'\n'));
        next = if ends_line {
            Position { line: at.line + 1, column: 1 }
        } else {
            Position { column: at.column + 1, ..at }
        };
        Some((c, at))
    })
}

/// Finds a character of a scalar's value in the scalar's source.
///
/// Indentation, folding and escapes change only white space and how a character is spelt. So the
/// nth character of the value that is not white space is the nth such character of the source.
fn inside(
    source: impl Iterator<Item = (char, Position)>,
    start: Position,
    value: &str,
    inner: Position,
) -> Option<Position> {
    let line_start: usize = value.split_inclusive('\n').take(inner.line - 1).map(str::len).sum();
    let offset =
        value[line_start..].char_indices().nth(inner.column - 1).map_or(value.len(), |(offset, _)| line_start + offset);
    let before = value[..offset].chars().filter(|c| !c.is_whitespace()).count();
    // An error at the end of a line is shown just after the last character before it.
    let on_space = value[offset..].chars().next().is_none_or(char::is_whitespace);

    let mut visible = visible_characters(source, start, value.trim_start().chars().next()?);
    match before.checked_sub(1).filter(|_| on_space) {
        Some(last) => visible.nth(last).map(|at| Position { column: at.column + 1, ..at }),
        None => visible.nth(before),
    }
}

/// Where the characters of a scalar that are not white space stand, from its start onwards.
fn visible_characters(
    source: impl Iterator<Item = (char, Position)>,
    start: Position,
    first: char,
) -> impl Iterator<Item = Position> {
    let mut source = source.peekable();
    // A block scalar starts at its text, which is the first thing on its line.
    let mut starts_line = true;
    while let Some((c, at)) = source.next_if(|(_, at)| *at < start) {
        starts_line &= at.line < start.line || c.is_whitespace();
    }
    let quote =
        source.next_if(|(c, _)| matches!(c, '"' | '\'') && !(starts_line && *c == first)).map(|(quote, _)| quote);
    std::iter::from_fn(move || {
        loop {
            let (c, at) = source.next()?;
            let shown = match (quote, c) {
                (Some('\''), '\'') => source.next().is_some(),
                (Some('"'), '\\') => {
                    let letter = source.next()?.0;
                    let digits: String = source
                        .by_ref()
                        .take(
                            [('x', 2), ('u', 4), ('U', 8)]
                                .iter()
                                .find(|(known, _)| *known == letter)
                                .map_or(0, |(_, count)| *count),
                        )
                        .map(|(digit, _)| digit)
                        .collect();
                    match u32::from_str_radix(&digits, 16) {
                        // The second half of a surrogate pair is not a character of its own.
                        Ok(code) => char::from_u32(code).map_or(code < 0xdc00, |c| !c.is_whitespace()),
                        Err(_) => !"ntrvfN_LP".contains(letter) && !letter.is_whitespace(),
                    }
                }
                _ => !c.is_whitespace(),
            };
            if shown {
                return Some(at);
            }
        }
    })
}
