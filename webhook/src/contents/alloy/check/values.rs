//! What is known of an expression without running it.

use std::fmt;

use super::declares::Interface;
use crate::contents::alloy::table::{BodyId, Builtin, History, Releases, Type};

/// A value, and the nearest place in the text that is known for it.
pub(super) struct Value<'v> {
    pub(super) offset: usize,
    pub(super) kind: Kind<'v>,
}

pub(super) enum Kind<'v> {
    /// Only its type is known.
    Of(&'static Type),
    Null,
    /// A number as it is written, and whether a minus sign precedes it.
    Number(&'v str, bool),
    Text(&'v str),
    List(Vec<Value<'v>>),
    /// The result of `array.concat`, by its parts.
    Joined(Vec<Value<'v>>),
    Object(Vec<(&'v str, Value<'v>)>),
    /// A built-in component with no export picked: its name, its exports, and the releases that have it.
    Component(&'v str, BodyId, Releases),
    /// The same for one of the pipeline's own.
    Instance(&'v str, &'v Interface<'v>),
    /// An `argument` block, whose only field is `value`.
    Argument,
    /// A function that is not called yet, and the releases that have it.
    Function(&'v str, &'static History<Builtin>, Releases),
}

impl Kind<'_> {
    pub(super) const ANY: Self = Self::Of(&Type::Any);

    /// The type of a value that has no parts.
    pub(super) fn scalar(&self) -> Option<&'static Type> {
        match self {
            Self::Of(Type::Parsed(_)) | Self::Text(_) => Some(&Type::String),
            Self::Number(..) => Some(&Type::Number),
            Self::Of(of) => Some(of),
            _ => None,
        }
    }
}

/// Names the kind and never the value, which may be a secret.
impl fmt::Display for Kind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(Type::Bool) => f.write_str("a boolean"),
            Self::Of(of) => of.fmt(f),
            Self::Null => f.write_str("null"),
            Self::Number(..) => f.write_str("a number"),
            Self::Text(_) => f.write_str("a string"),
            Self::List(_) | Self::Joined(_) => f.write_str("a list"),
            Self::Object(_) => f.write_str("an object"),
            Self::Component(..) | Self::Instance(..) => f.write_str("a whole component"),
            Self::Argument => f.write_str("an argument block"),
            Self::Function(..) => f.write_str("a function"),
        }
    }
}
