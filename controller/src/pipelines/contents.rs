//! Compares and outlines contents, and stands in for those that are too large to keep twice.

use fleet_shared::{
    alloy::Interface,
    resources::ConfigType,
    yaml::{self, Dialect, Node},
};
use serde_json::{Value, json};

use crate::fleet::digest;

/// How the names begin of the components that read logs or listen.
const TIED_TO_NAME: [&str; 6] = [
    "loki.source.",
    "otelcol.receiver.",
    "faro.receiver",
    "prometheus.receive_http",
    "pyroscope.receive_http",
    "prometheus.exporter.statsd",
];

/// What is kept of contents that are left in the cluster until they are sent. The listing holds Fleet's copy.
#[derive(Clone, Debug)]
pub struct Fingerprint {
    pub(super) text: String,
    /// Worked out only where no record of a write can tell whether Fleet has these contents.
    pub(super) meaning: Option<String>,
    /// Likewise, as the brake judges only an edit.
    pub(super) outline: Outline,
}

/// A digest that is the same for texts that differ in layout only; `None` for YAML that does not parse.
pub(crate) fn meaning(language: ConfigType, text: &str) -> Option<String> {
    let parts = match language {
        ConfigType::Alloy => serde_json::to_string(&alloy_tokens(text).collect::<Vec<_>>()).ok()?,
        ConfigType::OpenTelemetryCollector => {
            let documents = yaml::documents(text, Dialect::Collector).ok()?;
            let mut documents: Value = json!(documents.iter().map(Node::to_json).collect::<Vec<_>>());
            documents.sort_all_objects();
            documents.to_string()
        }
    };
    Some(digest(&parts))
}

/// Strings, comments, words and marks, without the space and trailing commas that a formatter moves.
fn alloy_tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text.trim_start_matches('\u{feff}').trim_start();
    std::iter::from_fn(move || {
        loop {
            let (token, after) = rest.split_at(token_length(rest)?);
            rest = after.trim_start();
            let is_trailing_comma = token == "," && rest.starts_with([']', '}', ')']);
            if !is_trailing_comma {
                return Some(token.trim_end());
            }
        }
    })
}

fn token_length(text: &str) -> Option<usize> {
    let through = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    Some(match text.chars().next()? {
        '"' => string_length(text),
        '`' => through(1, "`"),
        '/' if text.starts_with("//") => through(2, "\n"),
        '/' if text.starts_with("/*") => through(2, "*/"),
        first => {
            let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
            word.max(first.len_utf8())
        }
    })
}

fn string_length(text: &str) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        match c {
            '"' => return at + 1,
            '\\' => _ = chars.next(),
            _ => {}
        }
    }
    text.len()
}

/// What the brake needs to know of contents.
#[derive(Clone, Debug, Default)]
pub(super) struct Outline {
    pub(super) is_blank: bool,
    pub(super) exports: Vec<String>,
}

impl Outline {
    pub(super) fn of(language: ConfigType, text: &str) -> Self {
        let interface = Interface::of_pipeline(Some(language), text).unwrap_or_default();
        Self { is_blank: is_blank(language, text), exports: interface.exports.into_keys().collect() }
    }
}

/// Whether contents have nothing but comments.
pub(super) fn is_blank(language: ConfigType, text: &str) -> bool {
    match language {
        ConfigType::Alloy => alloy_tokens(text).all(|token| token.starts_with("//") || token.starts_with("/*")),
        ConfigType::OpenTelemetryCollector => {
            let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            lines.all(|line| ["", "---", "{}"].contains(&line) || line.starts_with('#'))
        }
    }
}

/// Whether contents have a component that keeps its place in a log under the pipeline's name, or that listens on a port.
pub(super) fn has_inputs_tied_to_name(language: ConfigType, text: &str) -> bool {
    if language != ConfigType::Alloy {
        return false;
    }
    let is_code = |token: &&str| !token.starts_with(['/', '`', '"']);
    let code: String = alloy_tokens(text).filter(is_code).collect();
    TIED_TO_NAME.iter().any(|start| code.contains(start))
}
