//! Remembers what each pipeline exports and reads, so that a census parses only contents that have changed.

use std::{collections::HashMap, mem, sync::Arc};

use fleet_shared::{alloy::Interface, resources::ConfigType};

use crate::fleet::RemotePipeline;

/// A language, and the digest of contents. The contents themselves would stay in memory after an edit.
type Source = (Option<ConfigType>, String);

/// The interfaces of the present census and of the last. `None` stands for contents that do not parse.
#[derive(Debug, Default)]
pub(crate) struct Interfaces {
    present: HashMap<Source, Option<Arc<Interface>>>,
    last: HashMap<Source, Option<Arc<Interface>>>,
}

impl Interfaces {
    /// Forgets those that the last census did not ask for.
    pub(super) fn begin_census(&mut self) {
        self.last = mem::take(&mut self.present);
    }

    pub(super) fn of(&mut self, pipeline: &RemotePipeline) -> Option<Arc<Interface>> {
        let language = pipeline.known_language();
        let source = (language, pipeline.contents_digest().to_owned());
        let remembered = self.last.remove(&source);
        let parse = || Interface::of_pipeline(language, &pipeline.contents).map(Arc::new);
        self.present.entry(source).or_insert_with(|| remembered.unwrap_or_else(parse)).clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn exporting(name: &str, language: &str) -> RemotePipeline {
        from_value(json!({"contents": format!("export \"{name}\" {{ value = 1 }}"), "configType": language})).unwrap()
    }

    #[test]
    fn contents_are_parsed_once_for_as_long_as_each_census_asks_for_them() {
        let mut interfaces = Interfaces::default();
        let first = interfaces.of(&exporting("a", "CONFIG_TYPE_ALLOY")).unwrap();

        interfaces.begin_census();
        assert!(Arc::ptr_eq(&interfaces.of(&exporting("a", "CONFIG_TYPE_ALLOY")).unwrap(), &first));

        interfaces.begin_census();
        interfaces.begin_census();
        assert_eq!(Arc::strong_count(&first), 1);
    }

    #[test]
    fn other_contents_and_another_language_are_read_anew() {
        let mut interfaces = Interfaces::default();
        let mut exports = |name, language| {
            interfaces.begin_census();
            interfaces.of(&exporting(name, language)).unwrap().exports.keys().cloned().collect::<Vec<_>>()
        };

        assert_eq!(exports("a", "CONFIG_TYPE_ALLOY"), ["a"]);
        assert_eq!(exports("b", "CONFIG_TYPE_ALLOY"), ["b"]);
        assert_eq!(exports("b", "CONFIG_TYPE_OTEL"), [""; 0]);
    }
}
