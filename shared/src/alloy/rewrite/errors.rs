//! Finds the line of a user's contents that a collector's error is about.
//!
//! Alloy counts lines in all of a collector's pipelines together, as Fleet has wrapped and formatted them, so its number
//! is of no use. But most errors quote a name or a value.

use std::{cmp::Reverse, collections::BTreeSet};

use super::module::{Module, arguments, parts};
use crate::alloy::Expression;

/// A shorter value turns up in an error by chance, unless it is quoted there.
const SHORTEST_BARE_VALUE: usize = 8;

/// The error with a line of `contents` in place of Alloy's own position, if it quotes something that only that line has.
pub fn locate_error(error: &str, contents: &str) -> String {
    let message = error.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ':').trim_start();
    match offset_of(message, contents) {
        Some(offset) => format!("spec.contents:{}: {message}", contents[..offset].matches('\n').count() + 1),
        None => error.to_owned(),
    }
}

fn offset_of(message: &str, contents: &str) -> Option<usize> {
    let module = Module::parse(contents).ok()?;
    let quotes = |text: &str| message.contains(&format!("\"{text}\"")) || message.contains(&format!("`{text}`"));
    let mentions = |text: &str| quotes(text) || (text.len() >= SHORTEST_BARE_VALUE && message.contains(text));
    // The longest quotation is the best evidence.
    let mut found: BTreeSet<(Reverse<usize>, usize)> = BTreeSet::new();
    for block in module.blocks() {
        found.extend(quotes(&block.name).then_some((Reverse(block.name.len()), block.offset)));
        for attribute in arguments(block).iter().map(|argument| argument.attribute) {
            let mut quoted = Vec::from_iter(quotes(attribute.name).then_some(attribute.name));
            quoted.extend(message.starts_with(attribute.source).then_some(attribute.source));
            for part in parts(&attribute.value) {
                if let Expression::Text(text) = part {
                    quoted.extend((!text.is_empty() && mentions(text)).then_some(&**text));
                }
            }
            found.extend(quoted.iter().map(|text| (Reverse(text.len()), attribute.offset)));
        }
    }
    let (length, offset) = found.pop_first()?;
    found.first().is_none_or(|(next_length, _)| *next_length != length).then_some(offset)
}

#[cfg(test)]
mod tests {
    const CONTENTS: &str = r#"loki.process "a" {
  stage.regex { expression = "(" }
  misspelt   = 1
  forward_to = []
}
local.file "a" { filename = "/etc/token" }
prometheus.relabel "a" {
  rule { regex = sys.env("X") + "[" }
  forward_to = []
}
no.such "a" { }"#;

    #[test]
    fn an_error_gets_the_line_of_what_it_quotes_if_only_one_line_has_that() {
        for (message, position) in [
            ("Failed to build component: error parsing regexp: missing closing ): `(`", "spec.contents:2"),
            ("unrecognized attribute name \"misspelt\"", "spec.contents:3"),
            ("failed to read file: open /etc/token: no such file or directory", "spec.contents:6"),
            ("sys.env(\"X\") + \"[\" error parsing regexp", "spec.contents:8"),
            ("cannot find the definition of component name \"no.such\"", "spec.contents:11"),
            ("missing required attribute \"forward_to\"", "26:2"),
            ("address already in use", "26:2"),
        ] {
            assert_eq!(super::locate_error(&format!("26:2: {message}"), CONTENTS), format!("{position}: {message}"));
        }
    }
}
