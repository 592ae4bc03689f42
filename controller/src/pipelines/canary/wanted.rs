//! The pipelines that Fleet is to have in each phase.

use fleet_shared::alloy::rewrite;

use super::{
    method::{Method, Rewrites},
    record::{Phase, Reach, Record},
    version::Version,
};
use crate::fleet::{Provenance, RemotePipeline, Role, Stage};

/// One of a rollout's two pipelines, but for its name and its stamp.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    pub(super) version: Version,
    role: Role,
    /// The matcher on the mark that it has beside its own.
    matcher: Option<String>,
}

impl Draft {
    /// For all collectors that its own matchers select.
    pub(super) fn plain(version: &Version) -> Self {
        Self { version: version.clone(), role: Role::Stable, matcher: None }
    }

    /// The same, but for the canaries if they have a pipeline of their own.
    pub(super) fn beside(version: &Version, has_canary_pipeline: bool, record: &Record) -> Self {
        Self { matcher: has_canary_pipeline.then(|| record.mark.exclusion()), ..Self::plain(version) }
    }

    /// For the canaries alone.
    pub(super) fn canary(version: &Version, record: &Record) -> Self {
        Self { version: version.clone(), role: Role::Canary, matcher: Some(record.mark.selection(Stage::Canary)) }
    }

    /// Keeps the copies of a switch standing, with no wire to them.
    pub(super) fn with_copies_of(mut self, switch: &str) -> Self {
        let copies = rewrite::copies(switch);
        if !copies.is_empty() {
            self.version.contents = format!("{}{copies}", self.version.contents).as_str().into();
        }
        self
    }

    pub(super) fn into_pipeline(self, name: &str, record: &Record, cluster: &str) -> RemotePipeline {
        let mut pipeline = self.version.named(name);
        // Without matchers it reaches nobody, and with the exclusion alone it would reach nearly everyone.
        if !pipeline.matchers.is_empty() {
            pipeline.matchers.extend(self.matcher);
        }
        let provenance =
            Provenance { uid: &record.uid, generation: self.version.generation, pipeline: name, role: self.role };
        pipeline.set_full_stamp(cluster, &record.key(), provenance);
        pipeline
    }
}

/// The pipeline with the object's own name, in any phase but an ending.
pub(super) fn own_pipeline(record: &Record, new: &Version, rewrites: Option<&Rewrites>) -> Option<Draft> {
    let switch = rewrites.and_then(|rewrites| rewrites.switch.as_ref()).filter(|_| record.method == Method::Switch);
    let has_canary_pipeline = record.has_begun && record.method == Method::SecondName;
    let is_live =
        record.has_begun && matches!(record.phase, Phase::Building(_) | Phase::Step { .. } | Phase::BeforePromotion);
    if matches!(record.phase, Phase::Watching { .. }) {
        let promoted = Draft::beside(new, has_canary_pipeline, record);
        return Some(promoted.with_copies_of(switch.map_or("", |switch| switch)));
    }
    if is_live && record.method == Method::OwnName {
        return Some(Draft::canary(new, record));
    }
    let mut stable = Draft::beside(record.stable.as_ref()?, has_canary_pipeline, record);
    if let Some(switch) = switch.filter(|_| is_live) {
        stable.version.contents = switch.clone();
    }
    Some(stable)
}

/// The trial or the canary pipeline, in any phase but an ending.
pub(super) fn companion(record: &Record, new: &Version, rewrites: Option<&Rewrites>) -> Option<Draft> {
    if !record.has_begun {
        return None;
    }
    if record.method == Method::SecondName {
        return Some(Draft::canary(new, record));
    }
    let [for_canaries, for_all] = rewrites?.trials.as_ref()?.as_ref().ok()?;
    let mut trial = Draft { role: Role::Trial, ..Draft::plain(new) };
    trial.version.contents = for_all.clone();
    match record.phase {
        Phase::Trial { .. } | Phase::BeforeTrialOnAll(Reach::New) => {
            trial.version.contents = for_canaries.clone();
            trial.matcher = Some(record.mark.selection(Stage::Trial));
        }
        Phase::TrialOnAll(Reach::New, _) | Phase::BeforeTrialOnAll(Reach::Stable) => {}
        Phase::TrialOnAll(Reach::Stable, _) => trial.version.matchers.clone_from(&record.stable.as_ref()?.matchers),
        _ => return None,
    }
    Some(trial)
}
