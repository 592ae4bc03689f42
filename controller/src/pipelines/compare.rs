//! Whether a pipeline in Fleet is what an object asks for, although Fleet does not echo what it gets.

use std::collections::BTreeSet;

use fleet_shared::{matchers::Matcher, resources::ConfigType};

use super::{contents::meaning, object::PipelineObject};
use crate::{fleet::RemotePipeline, interned::Text};

/// The fields in which `remote` is not what `object` asks for.
pub fn differences(object: &PipelineObject, remote: &RemotePipeline) -> Vec<&'static str> {
    fields(&object.wanted, remote, has_contents(object, remote))
}

fn has_contents(object: &PipelineObject, remote: &RemotePipeline) -> bool {
    let wanted = &object.wanted;
    let is_verbatim = match &object.fingerprint {
        Some(fingerprint) => fingerprint.text == remote.contents_digest(),
        None => wanted.contents == remote.contents,
    };
    if is_verbatim {
        return true;
    }
    let record = object.last_write.as_ref().filter(|last| last.sent == object.digest);
    if let Some(last) = record.filter(|_| !object.has_unrecorded_write(remote)) {
        return last.stored == remote.contents_digest();
    }
    // The spec has changed, but perhaps not its contents. Without a record, only meaning can tell.
    match &object.fingerprint {
        Some(fingerprint) => {
            fingerprint.meaning.is_some() && fingerprint.meaning == meaning(wanted.language(), &remote.contents)
        }
        None => same_meaning(wanted.language(), &wanted.contents, &remote.contents),
    }
}

/// The fields in which two pipelines differ, once it is known whether their contents do.
pub fn fields(wanted: &RemotePipeline, remote: &RemotePipeline, same_contents: bool) -> Vec<&'static str> {
    let fields = [
        ("name", wanted.name == remote.name),
        ("contents", same_contents),
        ("matchers", wanted.matchers == remote.matchers || parsed(&wanted.matchers) == parsed(&remote.matchers)),
        ("enabled", wanted.enabled == remote.enabled),
        // Fleet can leave the type out of an answer.
        ("configType", remote.config_type.is_none() || wanted.known_language() == remote.known_language()),
        ("source", wanted.known_source() == remote.known_source()),
    ];
    fields.into_iter().filter(|(_, same)| !same).map(|(field, _)| field).collect()
}

/// Whether a change of these fields changes what collectors run, beyond switching it on or off.
pub(crate) fn call_for_rollout(fields: &[&str]) -> bool {
    fields.iter().any(|field| ["contents", "matchers", "configType"].contains(field))
}

pub(crate) fn same_contents(a: &RemotePipeline, b: &RemotePipeline) -> bool {
    a.contents == b.contents || same_meaning(a.language(), &a.contents, &b.contents)
}

pub(super) fn parsed(matchers: &[String]) -> BTreeSet<String> {
    matchers
        .iter()
        .map(|text| text.parse::<Matcher>().map_or_else(|_| text.clone(), |matcher| matcher.to_string()))
        .collect()
}

/// Whether two texts differ in layout only.
pub fn same_meaning(language: ConfigType, a: &Text, b: &Text) -> bool {
    meaning(language, a).is_some_and(|of_a| Some(of_a) == meaning(language, b))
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
