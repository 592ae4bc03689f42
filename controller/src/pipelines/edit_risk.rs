//! What an edit of a Pipeline could take from collectors.

use std::fmt;

use fleet_shared::{alloy::Interface, resources::ConfigType, text::clip};

use super::{
    compare::{differences, parsed},
    contents::{Outline, has_inputs_tied_to_name, is_blank},
    object::PipelineObject,
};
use crate::fleet::RemotePipeline;

/// Why an edit could take a pipeline from collectors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Risk {
    /// Its matchers or its type may reach fewer.
    Narrows,
    Empties,
    /// This pipeline reads an export that would end.
    EndsExport(String),
    /// Under another name, collectors would read logs again or fight for a port.
    Renames,
}

impl Risk {
    /// The risk of replacing `stored` with what `object` asks for, among all the pipelines `in_fleet`.
    pub(super) fn of<'a>(
        object: &PipelineObject,
        stored: &RemotePipeline,
        in_fleet: impl Iterator<Item = &'a RemotePipeline>,
    ) -> Option<Self> {
        if !stored.enabled || object.is_of_mesh {
            return None;
        }
        let wanted = &object.wanted;
        let changed = differences(object, stored);
        let ends_all = ["enabled", "name", "configType"].iter().any(|field| changed.contains(field));
        let kept = || if ends_all { Vec::new() } else { object.exports() };
        if (ends_all || changed.contains(&"contents"))
            && let Some(reader) = reader_of(stored, kept, in_fleet)
        {
            return Some(Self::EndsExport(clip(&reader.name, 100).into()));
        }
        if !wanted.enabled {
            return None;
        }
        if changed.contains(&"contents") && object.is_blank() && !is_blank(stored.language(), &stored.contents) {
            return Some(Self::Empties);
        }
        if changed.contains(&"name") && has_inputs_tied_to_name(stored.language(), &stored.contents) {
            return Some(Self::Renames);
        }
        // With no matchers a pipeline reaches nobody. Short of that, each one that goes can only widen it.
        let only_widens = !wanted.matchers.is_empty() && parsed(&wanted.matchers).is_subset(&parsed(&stored.matchers));
        let may_narrow = changed.contains(&"configType") || (changed.contains(&"matchers") && !only_widens);
        may_narrow.then_some(Self::Narrows)
    }
}

/// A pipeline that reads an export of `stored` which is not among those that are `kept`.
pub(super) fn reader_of<'a>(
    stored: &RemotePipeline,
    kept: impl FnOnce() -> Vec<String>,
    in_fleet: impl Iterator<Item = &'a RemotePipeline>,
) -> Option<&'a RemotePipeline> {
    // This spares most pipelines a search of all the others.
    let may_export = stored.contents.split("export").skip(1).any(|rest| !rest.starts_with(char::is_alphanumeric));
    if stored.language() != ConfigType::Alloy || !may_export {
        return None;
    }
    let may_read = |other: &&RemotePipeline| {
        let is_running = other.enabled && other.id != stored.id && !other.is_temporary();
        is_running && other.contents.contains("pipeline_exports") && other.contents.contains(&stored.name)
    };
    let mut readers = in_fleet.filter(may_read).peekable();
    readers.peek()?;

    let kept = kept();
    let mut ending = Outline::of(ConfigType::Alloy, &stored.contents).exports;
    ending.retain(|export| !kept.contains(export));
    readers.find(|reader| {
        let imports = Interface::of(&reader.contents).unwrap_or_default().imports;
        let mut of_stored = imports.iter().filter(|import| import.pipeline == stored.name);
        of_stored.any(|import| ending.iter().any(|export| import.export.as_ref().is_none_or(|read| read == export)))
    })
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Narrows => f.write_str("by its matchers or its type"),
            Self::Empties => f.write_str("because its contents would be empty"),
            Self::EndsExport(reader) => write!(f, "because it ends an export that {reader} reads"),
            Self::Renames => f.write_str("because under a new name they would read logs again or fight for a port"),
        }
    }
}

#[cfg(test)]
mod tests {
    use fleet_shared::watch::{Key, Stored};
    use serde_json::{Value, from_value, json};

    use super::*;

    const WRITES: &str = "loki.write \"out\" { }\nexport \"logs\" { value = loki.write.out.receiver }";
    const TAILS: &str = "loki.source.file \"app\" { }";
    const READS: &str = "loki.source.file \"a\" { forward_to = [argument.pipeline_exports.value[\"p\"][\"logs\"]] }";

    fn risk(contents: &str, edit: Value, other: &str) -> Option<Risk> {
        let mut spec =
            json!({"name": "p", "contents": contents, "matchers": ["env=prod", "os=linux"], "enabled": true});
        let stored: RemotePipeline = from_value(spec.clone()).unwrap();
        let other: RemotePipeline =
            from_value(json!({"id": "2", "name": "reader", "contents": other, "enabled": true})).unwrap();
        json_patch::merge(&mut spec, &edit);
        let document = json!({"metadata": {"name": "p", "uid": "1"}, "spec": spec}).to_string();
        let document: Stored = serde_json::from_str(&document).unwrap();
        let mut object = PipelineObject::read(Key::new("default", "p"), &document).unwrap();
        object.set_large_contents_aside();
        Risk::of(&object, &stored, [&stored, &other].into_iter())
    }

    #[test]
    fn only_an_edit_that_could_take_something_from_collectors_has_a_risk() {
        let ends_export = || Some(Risk::EndsExport("reader".into()));
        let padding = "// large\n".repeat(4000);
        let cases = [
            (TAILS, json!({"matchers": ["env=prd", "os=linux"]}), "", Some(Risk::Narrows)),
            (TAILS, json!({"matchers": []}), "", Some(Risk::Narrows)),
            (TAILS, json!({"matchers": ["env=\"prod\""]}), "", None),
            (TAILS, json!({"contents": WRITES}), "", None),
            (TAILS, json!({"contents": format!("{padding}{WRITES}")}), "", None),
            (TAILS, json!({"contents": "// kustomize puts p.alloy here"}), "", Some(Risk::Empties)),
            (TAILS, json!({"contents": padding}), "", Some(Risk::Empties)),
            (TAILS, json!({"name": "q"}), "", Some(Risk::Renames)),
            (TAILS, json!({"enabled": false, "matchers": ["env=prd"]}), READS, None),
            (WRITES, json!({"name": "q"}), "", None),
            (WRITES, json!({"name": "q"}), READS, ends_export()),
            (WRITES, json!({"enabled": false}), READS, ends_export()),
            (WRITES, json!({"contents": WRITES.replace("\"logs\"", "\"lines\"")}), READS, ends_export()),
            (WRITES, json!({"contents": format!("{padding}{WRITES}")}), READS, None),
        ];
        for (number, (contents, edit, other, expected)) in cases.into_iter().enumerate() {
            assert_eq!(risk(contents, edit, other), expected, "case {number}");
        }
    }
}
