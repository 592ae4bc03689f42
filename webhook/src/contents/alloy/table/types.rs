//! The types of arguments, exports and functions.

use std::fmt;

use super::value_rules::{self, Form};

/// The deepest nesting of `list(...)` and `map(...)` that is read from a table. Alloy's own go to three.
const MAX_DEPTH: usize = 8;

#[derive(Debug, PartialEq)]
pub(crate) enum Type {
    /// Not known, so nothing about it is an error.
    Any,
    Bool,
    Number,
    String,
    /// A string that Alloy parses further.
    Parsed(&'static Form),
    Secret,
    /// A string that may have been marked as secret.
    MaybeSecret,
    Target,
    /// A receiver or another opaque value, by the name of its Go type.
    Capsule(Box<str>),
    List(Box<Type>),
    Map(Box<Type>),
}

/// Each kind of receiver, by its Go type.
const SIGNALS: [(&str, &str); 4] = [
    ("storage.Appendable", "a receiver of Prometheus metrics"),
    ("loki.LogsReceiver", "a receiver of Loki logs"),
    ("otelcol.Consumer", "an OpenTelemetry input"),
    ("pyroscope.Appendable", "a receiver of profiles"),
];

/// The receiver that is wanted, the one that is given, and the component that goes between them.
const CONVERTERS: [(&str, &str, &str); 4] = [
    ("storage.Appendable", "otelcol.Consumer", "otelcol.receiver.prometheus"),
    ("loki.LogsReceiver", "otelcol.Consumer", "otelcol.receiver.loki"),
    ("otelcol.Consumer", "storage.Appendable", "otelcol.exporter.prometheus"),
    ("otelcol.Consumer", "loki.LogsReceiver", "otelcol.exporter.loki"),
];

impl Type {
    /// Reads a table's spelling. One that only a later generator writes is anything.
    pub(super) fn read(spelling: &str) -> Self {
        if spelling.matches('(').count() > MAX_DEPTH {
            return Self::Any;
        }
        let inside = |wrapper| spelling.strip_prefix(wrapper)?.strip_suffix(')').map(Self::read).map(Box::new);
        if let Some(item) = inside("list(") {
            return Self::List(item);
        }
        if let Some(value) = inside("map(") {
            return Self::Map(value);
        }
        match spelling.split_once(':').unwrap_or((spelling, "")) {
            ("bool", _) => Self::Bool,
            ("number", _) => Self::Number,
            ("string", _) => Self::String,
            ("duration", _) => Self::Parsed(&Form::Duration),
            ("text", name) => value_rules::form_of(name).map_or(Self::String, Self::Parsed),
            ("object", _) => Self::Map(Self::Any.into()),
            ("capsule", "alloytypes.Secret") => Self::Secret,
            ("capsule", "alloytypes.OptionalSecret") => Self::MaybeSecret,
            ("capsule", "discovery.Target") => Self::Target,
            ("capsule", name) => Self::Capsule(name.into()),
            _ => Self::Any,
        }
    }

    /// Whether this is where telemetry is sent.
    pub(crate) fn is_receiver(&self) -> bool {
        matches!(self, Self::Capsule(name) if SIGNALS.iter().any(|(known, _)| *known == &**name))
    }

    /// The component that takes what is sent to a receiver of this type, and sends it on to one of type `given`.
    pub(crate) fn converter_to(&self, given: &Self) -> Option<&'static str> {
        let (Self::Capsule(wanted), Self::Capsule(given)) = (self, given) else { return None };
        let joining = CONVERTERS.iter().find(|(from, to, _)| *from == &**wanted && *to == &**given);
        joining.map(|(_, _, component)| *component)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "a value",
            Self::Bool => "true or false",
            Self::Number => "a number",
            Self::Parsed(Form::Duration) => "a duration",
            Self::String | Self::Parsed(_) => "a string",
            Self::Secret => "a secret",
            Self::MaybeSecret => "a string or a secret",
            Self::Target => "a target",
            Self::List(item) if **item == Self::Target => "a list of targets",
            Self::List(_) => "a list",
            Self::Map(_) => "an object",
            Self::Capsule(name) => match SIGNALS.iter().find(|(known, _)| *known == &**name) {
                Some((_, description)) => description,
                None => return write!(f, "a component's {name}"),
            },
        })
    }
}
