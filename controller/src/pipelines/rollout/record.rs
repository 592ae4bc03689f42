//! What has to outlast a crash. It is a ConfigMap in the controller's namespace, where no tenant can alter it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use fleet_shared::watch::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::version::Version;
use crate::{
    fleet::{Mark, RemotePipeline, digest},
    interned::Text,
    pipelines::{object::PipelineObject, wish::Decisions},
};

const FORMAT: &str = "1";

/// Why an object that has no record needs one.
#[derive(Clone, Debug)]
pub(in crate::pipelines) enum Start {
    /// Its spec differs from this pipeline, which collectors run, or it has none yet.
    Change(Option<Arc<RemotePipeline>>),
    /// Fleet has parts of a rollout with this mark, whose record is lost.
    Remains(Mark, Option<Arc<RemotePipeline>>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) namespace: Arc<str>,
    pub(super) name: Arc<str>,
    pub(super) uid: Box<str>,
    /// The stable pipeline's name. A rename waits until the rollout is over.
    pub(super) pipeline: String,
    /// Its ID at the start, which shows that it is ours if the stamp is lost.
    pub(super) id: Option<Text>,
    /// What unmarked collectors get; `None` for a Pipeline that has never been promoted.
    pub(super) stable: Option<Version>,
    /// The digest of the spec that is rolled out.
    pub(super) attempt: String,
    pub(super) mark: Mark,
    /// Whether Fleet may have the exclusion, the canary or marks. It is saved before any of them is written.
    pub(super) has_begun: bool,
    pub(super) phase: Phase,
    /// The annotations that have had their effect.
    pub(super) spent: Decisions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Phase {
    /// In the step at this place, whose canaries all had their marks at `moved_at`.
    Step {
        place: usize,
        moved_at: Option<Timestamp>,
    },
    /// What is temporary is being removed.
    Ending(Outcome),
    RolledBack(Cause),
}

impl Phase {
    pub(super) fn step(place: usize) -> Self {
        Self::Step { place, moved_at: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Outcome {
    Promoted,
    /// The object has changed or gone.
    Superseded,
    RolledBack(Cause),
}

/// Why a rollout was undone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cause {
    /// Counted from 1; 0 outside a step.
    pub(super) step: usize,
    /// With counts and IDs only.
    pub(super) why: String,
    /// The collectors' commonest error, which can quote any pipeline.
    pub(super) error: String,
}

impl Record {
    pub(super) fn new(object: &PipelineObject, start: Start) -> Self {
        let (remains, basis) = match start {
            Start::Change(basis) => (None, basis),
            Start::Remains(mark, basis) => (Some(mark), basis),
        };
        Self {
            namespace: Arc::clone(&object.meta.key.namespace),
            name: Arc::clone(&object.meta.key.name),
            uid: object.meta.uid.clone(),
            pipeline: basis.as_ref().map_or(&object.wanted.name, |basis| &basis.name).clone(),
            id: basis.as_ref().map(|basis| basis.id.clone()),
            stable: basis.map(|basis| Version::of(&basis).or_of_type(object.wanted.config_type.as_ref())),
            attempt: object.attempt().into(),
            has_begun: remains.is_some(),
            phase: if remains.is_some() { Phase::Ending(Outcome::Superseded) } else { Phase::step(0) },
            mark: remains.unwrap_or_else(Mark::random),
            spent: Decisions::default(),
        }
    }

    pub(super) fn key(&self) -> Key {
        Key { namespace: Arc::clone(&self.namespace), name: Arc::clone(&self.name) }
    }

    /// Whether a restart from this record would be right after any write that `present` calls for.
    ///
    /// Taking a rollout back needs no more than its mark, so that goes on while the API server is down.
    pub(super) fn covers(&self, present: &Self) -> bool {
        let is_retreat = matches!(present.phase, Phase::Ending(Outcome::Superseded | Outcome::RolledBack(_)));
        self == present || (is_retreat && self.mark == present.mark)
    }

    pub(super) fn canary_name(&self) -> String {
        self.mark.canary_name(&self.pipeline)
    }

    pub(super) fn map_name(&self) -> String {
        format!("fleet-rollout-{}", digest(&self.key().to_string()))
    }

    pub(super) fn encode(&self) -> BTreeMap<String, String> {
        let contents = self.stable.as_ref().map(|stable| stable.contents.to_string());
        BTreeMap::from([
            ("version".into(), FORMAT.into()),
            ("record".into(), serde_json::to_string(self).unwrap_or_default()),
            ("contents".into(), contents.unwrap_or_default()),
        ])
    }

    pub(super) fn decode(data: &BTreeMap<String, String>) -> Result<Self> {
        ensure!(data.get("version").is_some_and(|version| version == FORMAT), "it was written by a newer release");
        // serde's message could quote a collector's error.
        let record = data.get("record").and_then(|text| serde_json::from_str(text).ok());
        let mut record: Self = record.context("its record cannot be read")?;
        if let Some(stable) = &mut record.stable {
            stable.contents = data.get("contents").context("it has no contents")?.as_str().into();
        }
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Later releases have to read this very text.
    const STORED: &str = r#"{"namespace":"default","name":"a","uid":"u","pipeline":"a","id":"7","stable":{"matchers":["env=prod"],"enabled":true,"configType":"CONFIG_TYPE_ALLOY","source":null,"generation":3},"attempt":"d","mark":"fleet_rollout_0123456789ab","hasBegun":true,"phase":PHASE,"spent":{"approve":"","promote":"","abort":"4","retry":""}}"#;

    fn stored(version: &str, phase: &str) -> BTreeMap<String, String> {
        let record = STORED.replace("PHASE", phase);
        [("version", version), ("record", &record), ("contents", "a { }\n")]
            .map(|(key, value)| (key.into(), value.into()))
            .into()
    }

    #[test]
    fn the_first_stored_form_reads_back_whole_and_a_newer_one_is_refused() {
        for phase in [
            r#"{"step":{"place":1,"movedAt":"2026-01-01T00:00:00Z"}}"#,
            r#"{"ending":"promoted"}"#,
            r#"{"ending":"superseded"}"#,
            r#"{"ending":{"rolledBack":{"step":1,"why":"w","error":"e"}}}"#,
            r#"{"rolledBack":{"step":1,"why":"w","error":"e"}}"#,
        ] {
            assert_eq!(Record::decode(&stored("1", phase)).unwrap().encode(), stored("1", phase));
        }
        assert!(Record::decode(&stored("2", "")).unwrap_err().to_string().contains("a newer release"));
    }
}
