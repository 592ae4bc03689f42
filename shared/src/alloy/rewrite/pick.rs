//! The expression by which a collector's mark picks one of two values, and the label of a copy.

use std::ops::Range;

use super::{edits::tokens, module::parts};
use crate::{
    alloy::{Attribute, Block, Expression, Operation, lexer::Token},
    attributes::{MARK_DIGITS, MARK_PREFIX, is_mark},
};

/// A mark's value starts with this while its collector runs the new version. A dash and the step follow.
pub const CANARY_STAGE: &str = "canary";
/// The same while its collector loads the trial.
pub const TRIAL_STAGE: &str = "trial";

/// The key of the stable value, and that of a default which stands in where the stable version has none.
const STABLE: &str = "stable";
const UNSET: &str = "unset";

/// What the collectors get that a pick leaves alone.
#[derive(Clone, Copy)]
pub(super) enum Fallback<'a> {
    Written(&'a str),
    Default(&'a str),
}

/// `new` where the mark is at `stage`. With any other value, or none, it is the fallback.
pub(super) fn pick(mark: &str, stage: &str, fallback: Fallback<'_>, new: &str) -> String {
    let (key, old) = match fallback {
        Fallback::Written(old) => (STABLE, old),
        Fallback::Default(old) => (UNSET, old),
    };
    let value = format!(r#"coalesce(argument.attributes.value["{mark}"], "none")"#);
    let choice = format!(r#"coalesce({{{stage} = "new"}}[string.split({value}, "-")[0]], "{key}")"#);
    format!("{{{key} = {old}, new = {new}}}[{choice}]")
}

/// A pick in a switch's text.
pub(super) struct Found<'t> {
    pub(super) mark: &'t str,
    /// Where the stable value is written; `None` if the stable version lacks the argument.
    pub(super) stable: Option<Range<usize>>,
}

/// The pick that is an attribute's value, if it is one.
pub(super) fn find<'t>(text: &str, attribute: &'t Attribute<'_>) -> Option<Found<'t>> {
    let Expression::Computed(steps) = &attribute.value else { return None };
    let [Expression::Object(fields), choice, Expression::Operation(Operation::Index, _)] = steps.as_slice() else {
        return None;
    };
    let mark = parts(choice).into_iter().find_map(|part| match part {
        Expression::Text(key) if is_mark(key) => Some(&**key),
        _ => None,
    })?;
    match &*fields.first()?.0 {
        STABLE => Some(Found { mark, stable: Some(first_field(text, attribute.value_span().start)?) }),
        UNSET => Some(Found { mark, stable: None }),
        _ => None,
    }
}

/// Where the first value of the object at `offset` is written.
fn first_field(text: &str, offset: usize) -> Option<Range<usize>> {
    let mut after_the_key = tokens(text, offset).skip(3).peekable();
    let mut value = after_the_key.peek()?.1.clone();
    let mut depth = 0;
    for (token, span) in after_the_key {
        match token {
            Token::Mark(b',') if depth == 0 => return Some(value),
            Token::Mark(b'(' | b'[' | b'{') => depth += 1,
            Token::Mark(b')' | b']' | b'}') => depth -= 1,
            _ => {}
        }
        value.end = span.end;
    }
    None
}

/// What follows the label of a block in that of its copy.
pub(super) fn copy_suffix(mark: &str) -> String {
    format!("_{mark}")
}

/// The mark in a copy's label.
pub(super) fn mark_of_copy<'t>(block: &'t Block<'_>) -> Option<&'t str> {
    let start = block.label.len().checked_sub(MARK_PREFIX.len() + MARK_DIGITS)?;
    block.label.get(start..).filter(|key| is_mark(key))
}
