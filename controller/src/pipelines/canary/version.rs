//! One version of a pipeline, whichever of the two in Fleet is to have it.

use fleet_shared::resources::ConfigType;
use serde::{Deserialize, Serialize};

use crate::{
    fleet::{RemotePipeline, RemoteSource, digest},
    interned::Text,
    pipelines::{compare, contents::meaning},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Version {
    /// It is stored beside the rest, because escaping could take it past what a ConfigMap holds.
    #[serde(skip)]
    pub(super) contents: Text,
    pub(super) matchers: Vec<String>,
    pub(super) enabled: bool,
    config_type: Option<String>,
    source: Option<RemoteSource>,
    /// The generation that had it; 0 if that is not known.
    pub(super) generation: i64,
}

impl Version {
    pub(super) fn of(pipeline: &RemotePipeline) -> Self {
        let generation = pipeline.provenance().map_or(0, |provenance| provenance.generation);
        let RemotePipeline { contents, matchers, enabled, config_type, source, .. } = pipeline.without_mark();
        Self { contents, matchers, enabled, config_type, source, generation }
    }

    pub(super) fn language(&self) -> ConfigType {
        self.named("").language()
    }

    pub(super) fn has_matchers_of(&self, other: &Self) -> bool {
        compare::parsed(&self.matchers) == compare::parsed(&other.matchers)
    }

    /// The same for versions that are alike. Fleet's metadata has it, so its input must stay the same in every release.
    pub(super) fn digest(&self) -> String {
        let contents = meaning(self.language(), &self.contents).unwrap_or_else(|| digest(&self.contents));
        digest(&serde_json::json!([contents, compare::parsed(&self.matchers)]).to_string())
    }

    /// Fleet can leave the type out of an answer, and takes a pipeline without one for Alloy's.
    pub(super) fn or_of_type(self, config_type: Option<&String>) -> Self {
        Self { config_type: self.config_type.or(config_type.cloned()), ..self }
    }

    pub(super) fn config_type(&self) -> Option<&String> {
        self.config_type.as_ref()
    }

    pub(super) fn named(&self, name: &str) -> RemotePipeline {
        let Self { contents, matchers, enabled, config_type, source, .. } = self.clone();
        RemotePipeline { name: name.into(), contents, matchers, enabled, config_type, source, ..Default::default() }
    }

    /// Whether going from one to the other needs no rollout.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let ours = self.named("");
        let theirs = other.named("");
        !compare::call_for_rollout(&compare::fields(&ours, &theirs, compare::same_contents(&ours, &theirs)))
    }
}
