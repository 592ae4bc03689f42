//! Whether a pipeline in Fleet is what an object asks for, although Fleet does not echo what it gets.

use std::collections::BTreeSet;

use fleet_shared::{
    matchers::Matcher,
    resources::ConfigType,
    yaml::{self, Dialect, Node},
};

use super::object::PipelineObject;
use crate::{fleet::RemotePipeline, interned::Text};

/// The fields in which `remote` is not what `object` asks for.
pub fn differences(object: &PipelineObject, remote: &RemotePipeline) -> Vec<&'static str> {
    let wanted = &object.wanted;
    let same_contents = wanted.contents == remote.contents
        || match &object.last_write {
            Some(last) if last.sent == object.digest => last.stored == remote.contents_digest(),
            // The spec has changed, but perhaps not its contents. Without a record, only meaning can tell.
            _ => same_meaning(wanted.language(), &wanted.contents, &remote.contents),
        };
    fields(wanted, remote, same_contents)
}

/// The fields in which two pipelines differ, once it is known whether their contents do.
pub fn fields(wanted: &RemotePipeline, remote: &RemotePipeline, same_contents: bool) -> Vec<&'static str> {
    let fields = [
        ("name", wanted.name == remote.name),
        ("contents", same_contents),
        ("matchers", wanted.matchers == remote.matchers || parsed(&wanted.matchers) == parsed(&remote.matchers)),
        ("enabled", wanted.enabled == remote.enabled),
        // Fleet can leave the type out of an answer.
        ("configType", remote.config_type.is_none() || wanted.language() == remote.language()),
        ("source", wanted.known_source() == remote.known_source()),
    ];
    fields.into_iter().filter(|(_, same)| !same).map(|(field, _)| field).collect()
}

fn parsed(matchers: &[String]) -> BTreeSet<String> {
    matchers
        .iter()
        .map(|text| text.parse::<Matcher>().map_or_else(|_| text.clone(), |matcher| matcher.to_string()))
        .collect()
}

/// Whether two texts differ in layout only.
pub fn same_meaning(language: ConfigType, a: &Text, b: &Text) -> bool {
    match language {
        ConfigType::Alloy => alloy_tokens(a).eq(alloy_tokens(b)),
        ConfigType::OpenTelemetryCollector => {
            let read = |text| {
                yaml::documents(text, Dialect::Collector)
                    .ok()
                    .map(|all| all.iter().map(Node::to_json).collect::<Vec<_>>())
            };
            read(a).is_some_and(|a| Some(a) == read(b))
        }
    }
}

/// Strings, comments, words and marks, without the space and trailing commas that a formatter moves.
fn alloy_tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text.trim_start_matches('\u{feff}');
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start();
            let through =
                |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
            let length = match rest.chars().next()? {
                '"' => {
                    let mut escaped = true;
                    rest.find(|c| {
                        !std::mem::replace(&mut escaped, false) && {
                            escaped = c == '\\';
                            c == '"'
                        }
                    })
                    .map_or(rest.len(), |end| end + 1)
                }
                '`' => through(1, "`"),
                '/' if rest.starts_with("//") => through(2, "\n"),
                '/' if rest.starts_with("/*") => through(2, "*/"),
                first => {
                    rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()).max(first.len_utf8())
                }
            };
            let token;
            (token, rest) = rest.split_at(length);
            if token != "," || !rest.trim_start().starts_with([']', '}', ')']) {
                return Some(token.trim_end());
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_is_no_change_but_anything_else_is() {
        let same = |a: &str, b: &str| same_meaning(ConfigType::Alloy, &a.into(), &b.into());

        assert!(same("a \"b\" {\r\n  x = [1, 2] // why\r\n}", "a \"b\" {\n\tx  = [\n1,\n2,\n] // why\n}\n"));
        assert!(!same(r#"a { x = "p\" q" }"#, r#"a { x = "p\"  q" }"#));
        assert!(!same("// off\nx = 1", "// off x = 1"));
        assert!(same_meaning(ConfigType::OpenTelemetryCollector, &"a: [1]\nb: x".into(), &"b: 'x'\na:\n- 1\n".into()));
    }
}
