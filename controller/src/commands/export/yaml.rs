//! Writes manifests so that kubectl reads them back exactly.

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

pub(super) fn yaml(document: &Value) -> Result<String> {
    // Folding a long line would make a diff of it hard to read.
    let style = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2 };
    Ok(serde_saphyr::to_string_with_options(&Exact(document), style)?)
}

/// A value as YAML that kubectl reads back exactly, with the contents last.
struct Exact<'a>(&'a Value);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // kubectl's YAML 1.1 has more line breaks than 1.2, and takes no tab at the start of a block scalar.
        let is_odd = |c: char| (c.is_control() && !"\n\t".contains(c)) || "\u{2028}\u{2029}\u{feff}".contains(c);
        match self.0 {
            Value::String(text) if text.trim_start_matches('\n').starts_with('\t') || text.contains(is_odd) => {
                DoubleQuoted(text).serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Exact)),
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
                fields.sort_by_key(|(name, _)| (*name != "name", *name == "contents"));
                serializer.collect_map(fields.into_iter().map(|(name, value)| (name, Exact(value))))
            }
            plain => plain.serialize(serializer),
        }
    }
}
