//! What has to outlast a crash. It is a ConfigMap in the controller's namespace, where no tenant can alter it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, bail};
use fleet_shared::watch::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{method::Method, version::Version};
use crate::{
    fleet::{Mark, RemotePipeline, digest},
    interned::Text,
    pipelines::{object::PipelineObject, plan, rollout_config::Decisions},
    rollout::{Baseline, StepState},
    settings::Options,
};

const FORMAT: &str = "2";

/// Why an object that has no record needs one.
#[derive(Clone, Debug)]
pub(in crate::pipelines) enum Start {
    /// Its spec differs from this pipeline, which collectors run, or it has none yet.
    Change(Option<Arc<RemotePipeline>>),
    /// Fleet has parts of a rollout whose record is lost, and perhaps a stable pipeline.
    Remains(Remains, Option<Arc<RemotePipeline>>),
}

/// What it takes to clear a lost rollout away.
#[derive(Clone, Debug)]
pub(in crate::pipelines) struct Remains {
    pub(super) mark: Mark,
    pub(super) method: Method,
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
    /// What a rollback returns to; `None` for a Pipeline that has never been promoted.
    pub(super) stable: Option<Version>,
    /// The digest of the spec that is rolled out.
    pub(super) attempt: String,
    /// The first generation with that digest. A pause makes another generation of the same attempt.
    pub(super) first_generation: i64,
    pub(super) method: Method,
    pub(super) mark: Mark,
    /// Whether Fleet may have marks, or pipelines that depend on them. It is saved before any of them is written.
    pub(super) has_begun: bool,
    pub(super) phase: Phase,
    /// The annotations that have had their effect.
    pub(super) spent: Decisions,
}

/// In their usual order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Phase {
    /// Its method is yet to be chosen.
    Pending,
    /// The canaries of this step load the trial.
    Trial {
        step_index: usize,
    },
    /// The failures are counted that the trial is not to be blamed for.
    BeforeTrialOnAll(Reach),
    TrialOnAll(Reach, Baseline),
    /// Every collector loads the switch. A wire that turned in the same load could lead to a copy that never runs.
    Building(Baseline),
    /// The canaries of this step run the new version.
    Step {
        step_index: usize,
        state: StepState,
    },
    BeforePromotion,
    /// Every collector gets the new version, and had loaded it at `loaded_at`.
    Watching {
        baseline: Baseline,
        loaded_at: Option<Timestamp>,
    },
    /// What is temporary is being removed.
    Ending(Outcome),
    /// It needs a switch, and Fleet does not inject the mark.
    NotInjected,
    RolledBack(Cause),
}

/// Whose matchers the trial has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Reach {
    New,
    /// Those that are to lose the pipeline build its switch too.
    Stable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Outcome {
    Promoted,
    /// The object has changed or gone.
    Superseded,
    /// The same after the promotion had begun, so what Fleet has is the stable version now.
    Overtaken,
    /// The first trial has not found its mark.
    NotInjected,
    /// Most collectors cannot load what they have.
    Outage,
    RolledBack(Cause),
}

/// Why a rollout was undone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cause {
    /// Counted from 1; 0 outside a step.
    pub(super) step: usize,
    /// When it was, in words that follow "rolled back".
    pub(super) when: String,
    /// With counts and IDs only.
    pub(super) why: String,
    /// The collectors' commonest error, which can quote any pipeline.
    pub(super) error: String,
}

impl Record {
    pub(super) fn new(object: &PipelineObject, start: Start) -> Self {
        let (remains, basis) = match start {
            Start::Change(basis) => (None, basis),
            Start::Remains(remains, basis) => (Some(remains), basis),
        };
        let record = Self {
            namespace: Arc::clone(&object.meta.key.namespace),
            name: Arc::clone(&object.meta.key.name),
            uid: object.meta.uid.clone(),
            pipeline: basis.as_ref().map_or(&object.wanted.name, |basis| &basis.name).clone(),
            id: basis.as_ref().map(|basis| basis.id.clone()),
            stable: basis.map(|basis| Version::of(&basis).or_of_type(object.wanted.config_type.as_ref())),
            attempt: object.attempt().into(),
            first_generation: object.meta.generation,
            method: Method::Trials,
            mark: Mark::random(),
            has_begun: false,
            phase: Phase::Pending,
            spent: Decisions::default(),
        };
        match remains {
            Some(remains) => record.clearing(remains),
            None => record,
        }
    }

    /// A record for the end of a lost rollout of the same object.
    pub(super) fn clearing(&self, Remains { mark, method }: Remains) -> Self {
        Self { mark, method, has_begun: true, phase: Phase::Ending(Outcome::Superseded), ..self.clone() }
    }

    /// The version that an object asks for.
    pub(super) fn new_version(&self, object: &PipelineObject, options: &Options) -> Version {
        let stable = self.stable.as_ref().map(|stable| stable.named(&self.pipeline));
        Version::of(&plan::outgoing(object, stable.as_ref(), options))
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

    /// The name of the canary pipeline, or of the trial.
    pub(super) fn companion_name(&self) -> String {
        self.mark.companion_name(&self.pipeline, self.method.companion_role())
    }

    /// Whether the pipeline that has the stable one's name is the object's.
    pub(super) fn owns(&self, pipeline: &RemotePipeline, cluster: &str) -> bool {
        let is_anothers =
            pipeline.original_stamp().is_some() || pipeline.stamp().is_some_and(|stamp| stamp.cluster != cluster);
        pipeline.is_stamped_for(cluster, &self.key()) || (!is_anothers && self.id.as_ref() == Some(&pipeline.id))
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
        // serde's message could quote a collector's error.
        let fields = data.get("record").and_then(|text| serde_json::from_str(text).ok()).filter(Value::is_object);
        let fields = match data.get("version").map(String::as_str) {
            Some("1") => fields.map(from_format_1),
            Some(FORMAT) => fields,
            _ => bail!("it was written by a newer release"),
        };
        let record = fields.and_then(|fields| serde_json::from_value(fields).ok());
        let mut record: Self = record.context("its record cannot be read")?;
        if let Some(stable) = &mut record.stable {
            stable.contents = data.get("contents").context("it has no contents")?.as_str().into();
        }
        Ok(record)
    }
}

/// Format 1 gave every canary a second name. A rollout that was in a step ends, and then starts again.
fn from_format_1(mut fields: Value) -> Value {
    fields["method"] = json!(Method::SecondName);
    fields["firstGeneration"] = json!(fields["stable"]["generation"].as_i64().unwrap_or_default() + 1);
    if fields["phase"].get("step").is_some() {
        fields["phase"] = json!(Phase::Ending(Outcome::Superseded));
    }
    for path in ["/phase/rolledBack", "/phase/ending/rolledBack"] {
        if let Some(Value::Object(cause)) = fields.pointer_mut(path) {
            let step = cause.get("step").and_then(Value::as_u64).filter(|step| *step > 0);
            cause.insert("when".into(), json!(step.map(|step| format!("in step {step}")).unwrap_or_default()));
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Later releases have to read these very texts.
    const FIRST: &str = r#"{"namespace":"default","name":"a","uid":"u","pipeline":"a","id":"7","stable":{"matchers":["env=prod"],"enabled":true,"configType":"CONFIG_TYPE_ALLOY","source":null,"generation":3},"attempt":"d","mark":"fleet_rollout_0123456789ab","hasBegun":true,"phase":PHASE,"spent":{"approve":"","promote":"","abort":"4","retry":""}}"#;
    const SECOND: &str = r#"{"namespace":"default","name":"a","uid":"u","pipeline":"a","id":"7","stable":{"matchers":["env=prod"],"enabled":true,"configType":"CONFIG_TYPE_ALLOY","source":null,"generation":3},"attempt":"d","firstGeneration":4,"method":"secondName","mark":"fleet_rollout_0123456789ab","hasBegun":true,"phase":PHASE,"spent":{"approve":"","promote":"","abort":"4","retry":""}}"#;

    fn stored(version: &str, record: &str, phase: &str) -> BTreeMap<String, String> {
        let record = record.replace("PHASE", phase);
        [("version", version), ("record", &record), ("contents", "a { }\n")]
            .map(|(key, value)| (key.into(), value.into()))
            .into()
    }

    #[test]
    fn a_record_of_the_first_format_opens_whole_and_one_in_a_step_is_ended() {
        let cause = r#"{"step":1,"when":"in step 1","why":"w","error":"e"}"#;
        for (phase, expected) in [
            (r#"{"step":{"place":1,"movedAt":"2026-01-01T00:00:00Z"}}"#, r#"{"ending":"superseded"}"#),
            (r#"{"ending":"promoted"}"#, r#"{"ending":"promoted"}"#),
            (r#"{"ending":"superseded"}"#, r#"{"ending":"superseded"}"#),
            (r#"{"ending":{"rolledBack":{"step":1,"why":"w","error":"e"}}}"#, r#"{"ending":{"rolledBack":CAUSE}}"#),
            (r#"{"rolledBack":{"step":1,"why":"w","error":"e"}}"#, r#"{"rolledBack":CAUSE}"#),
        ] {
            let record = Record::decode(&stored("1", FIRST, phase)).unwrap();
            assert_eq!(record.encode(), stored("2", SECOND, &expected.replace("CAUSE", cause)));
        }
    }

    #[test]
    fn a_record_of_the_second_format_reads_back_whole_and_a_newer_one_is_refused() {
        let baseline = r#"{"failing":1,"failingInOtherRollouts":0,"unsure":0,"isOutage":false}"#;
        for phase in [
            r#""pending""#,
            r#"{"trial":{"stepIndex":1}}"#,
            r#"{"beforeTrialOnAll":"new"}"#,
            r#"{"trialOnAll":["stable",BASELINE]}"#,
            r#"{"building":BASELINE}"#,
            r#"{"step":{"stepIndex":0,"state":"loading"}}"#,
            r#"{"step":{"stepIndex":0,"state":{"holding":{"canaries":3,"since":"2026-01-01T00:00:00Z"}}}}"#,
            r#"{"step":{"stepIndex":0,"state":{"held":{"canaries":3}}}}"#,
            r#""beforePromotion""#,
            r#"{"watching":{"baseline":BASELINE,"loadedAt":null}}"#,
            r#"{"ending":"overtaken"}"#,
            r#"{"ending":"notInjected"}"#,
            r#"{"ending":"outage"}"#,
            r#""notInjected""#,
        ] {
            let data = stored("2", SECOND, &phase.replace("BASELINE", baseline));
            assert_eq!(Record::decode(&data).unwrap().encode(), data);
        }
        assert!(Record::decode(&stored("3", SECOND, "")).unwrap_err().to_string().contains("a newer release"));
    }
}
