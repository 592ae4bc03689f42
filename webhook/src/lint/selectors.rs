//! Finds selectors that wait for an attribute which another input sets. They see local attributes only.

use std::collections::HashMap;

use fleet_shared::{matchers::Matcher, resources::Kind, yaml::Node};

use super::{File, metadata, spec_of};
use crate::findings::Findings;

/// The keys that inputs set, each with the first object that does.
pub(super) struct RemoteKeys(HashMap<String, String>);

impl RemoteKeys {
    pub(super) fn of(files: &[File]) -> Self {
        let mut keys = HashMap::new();
        for object in files.iter().flat_map(|file| &file.objects) {
            let Some(spec) = spec_of(object, &Kind::WITH_ATTRIBUTES) else { continue };
            let kind = object.get("kind").and_then(Node::as_str).unwrap_or_default();
            for key in spec.attributes().into_iter().flat_map(|(_, attributes)| attributes.keys()) {
                keys.entry(key.clone()).or_insert_with(|| format!("{kind} {}", metadata(object, "name")));
            }
        }
        Self(keys)
    }

    pub(super) fn check(&self, object: &Node, findings: &mut Findings<'_>) {
        let Some(spec) = spec_of(object, &Kind::WITH_ATTRIBUTES) else { return };
        let (list, texts, reading) = spec.matchers();
        for (index, text) in texts.iter().enumerate() {
            let Ok(matcher) = Matcher::parse(text, reading) else { continue };
            let key = matcher.name();
            // Admission's own rule has spoken of those.
            let is_own = spec.attributes().is_some_and(|(_, own)| own.contains_key(key));
            if let Some(supplier) = self.0.get(key).filter(|_| !is_own) {
                let why =
                    format!("{key} is set by the {supplier}, but selectors see only the collector's local attributes");
                findings.report("selector-remote", format!("{list}[{index}]"), why);
            }
        }
    }
}
