//! Compares contents by meaning, and stands in for those that are too large to keep twice.

use fleet_shared::{
    resources::ConfigType,
    yaml::{self, Dialect, Node},
};
use serde_json::{Value, json};

use crate::fleet::digest;

/// What is kept of contents that are left in the cluster until they are sent. The listing holds Fleet's copy.
#[derive(Clone, Debug)]
pub struct Fingerprint {
    pub(super) text: String,
    /// Worked out only where no record of a write can tell whether Fleet has these contents.
    pub(super) meaning: Option<String>,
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
