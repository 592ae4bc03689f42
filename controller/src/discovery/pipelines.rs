//! What is particular to a PipelineDiscovery.

use fleet_shared::{
    resources::{DiscoveryImportMode, Kind, PipelineDiscoverySpec, PipelineSpec, SourceType, keys},
    watch::{Key, Stored},
};
use serde_json::{Value, json};

use super::{Claim, Discoverable, Selection, Settings, Vocabulary};
use crate::{
    fleet::RemotePipeline,
    pipelines::object::{Mode, PipelineObject},
    reason::Reason,
    settings::Options,
};

/// The spec that asks for exactly this pipeline.
pub fn spec_of(pipeline: &RemotePipeline) -> PipelineSpec {
    let plain = pipeline.without_mark();
    PipelineSpec {
        name: pipeline.name.clone(),
        contents: plain.contents.to_string(),
        config_type: pipeline.language(),
        matchers: plain.matchers,
        enabled: pipeline.enabled,
        paused: false,
        source: pipeline.known_source(),
        deletion_policy: None,
        rollout: None,
    }
}

/// Whether one of Grafana's own features writes the pipeline.
pub fn is_grafanas(pipeline: &RemotePipeline) -> bool {
    pipeline.known_source().is_some_and(|source| source.kind == Some(SourceType::Grafana))
}

/// The fields that a mirror follows, as a merge patch that also clears what is gone.
fn mirrored(pipeline: &RemotePipeline) -> Value {
    let PipelineSpec { name, contents, config_type, matchers, enabled, source, .. } = spec_of(pipeline);
    let source = source.map(|source| json!({"type": source.kind, "namespace": source.namespace}));
    json!({
        "name": name, "contents": contents, "configType": config_type,
        "matchers": matchers, "enabled": enabled, "source": source,
    })
}

impl Discoverable for RemotePipeline {
    type Spec = PipelineDiscoverySpec;

    const WORDS: Vocabulary = Vocabulary {
        discovery: Kind::PipelineDiscovery,
        imports: Kind::Pipeline,
        marks: keys::PIPELINE_MARKS,
        fields: ["pipelinesObserved", "pipelinesManaged", "stalePipelines", "pipelineID"],
        list_failed: Reason::ListPipelinesFailed,
        prune_failed: Reason::StaleProcessingFailed,
        truncated: Reason::ConflictListTruncated,
        events: [Reason::PipelineDiscovered, Reason::PipelinePruned, Reason::PipelineConflict, Reason::SyncFailed],
    };

    fn settings(spec: &Self::Spec) -> Settings<'_> {
        Settings {
            poll_interval: &spec.poll_interval,
            target_namespace: &spec.target_namespace,
            on_removed: spec.policy.on_pipeline_removed,
        }
    }

    fn selection(spec: &Self::Spec) -> Result<Selection<'_, Self>, String> {
        Ok(Box::new(|pipeline| {
            !pipeline.name.trim().is_empty()
                && !pipeline.is_temporary()
                && pipeline.known_language().is_some()
                && spec.selector.config_type.is_none_or(|language| language == pipeline.language())
                && spec.selector.enabled.is_none_or(|enabled| enabled == pipeline.enabled)
        }))
    }

    fn label(&self) -> &str {
        &self.name
    }

    fn owner(&self, options: &Options) -> Option<Key> {
        self.original_stamp().filter(|stamp| stamp.cluster == options.cluster_id).map(|stamp| stamp.key())
    }

    fn claim(key: &Key, stored: &Stored) -> Option<Claim> {
        let object = PipelineObject::read(key.clone(), stored)?;
        let is_mirror = object.mode == Mode::ReadOnly;
        // A managed pipeline that had to be made again has a newer ID than the annotation's.
        let named = object.named_id.as_deref().filter(|_| is_mirror || object.status.id.is_empty());
        Some(Claim {
            id: named.unwrap_or(&object.status.id).into(),
            label: object.wanted.name.as_str().into(),
            by_label: !is_mirror,
            mirror: is_mirror.then(|| Box::new(mirrored(&object.wanted))),
        })
    }

    fn import(&self, spec: &Self::Spec, options: &Options) -> Value {
        let managed_elsewhere =
            self.stamp().is_some_and(|stamp| stamp.cluster != options.cluster_id || !options.sees(stamp.namespace));
        let mut object = json!({"spec": spec_of(self)});
        if spec.import_mode == DiscoveryImportMode::ReadOnly || is_grafanas(self) || managed_elsewhere {
            object["metadata"]["annotations"][keys::IMPORT_MODE] = "read-only".into();
        }
        object
    }

    fn mirror(&self) -> Option<Value> {
        Some(mirrored(self))
    }
}
