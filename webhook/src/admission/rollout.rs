//! Checks `spec.rollout`, and the annotations that decide on a rollout.

use fleet_shared::{
    addresses, promql,
    resources::{PipelineSpec, keys},
    rollout::Schedule,
    text::field_path,
};

use super::{Request, annotation};
use crate::findings::Findings;

/// The stable version is kept in a ConfigMap, which holds 1 MiB.
const MAX_BYTES: usize = 900 << 10;

pub(super) fn check(pipeline: &PipelineSpec, findings: &mut Findings<'_>) {
    let Some(rollout) = &pipeline.rollout else { return };
    if let Err((field, why)) = Schedule::parse(rollout) {
        findings.report("rollout", format!("spec.rollout.{field}"), why);
    }
    if pipeline.matchers.is_empty() {
        findings.report(
            "rollout",
            "spec.matchers",
            "a rollout needs a matcher; to reach all, use collector.os=~\".+\"",
        );
    }
    if pipeline.contents.len() > MAX_BYTES {
        findings.report("rollout", "spec.contents", "a rollout takes contents of at most 900 KiB; split the pipeline");
    }
    for (place, check) in rollout.checks.iter().enumerate() {
        let url = addresses::source_url(&check.prometheus.url).ok();
        if let Some(what) = url.as_ref().and_then(addresses::host_restriction) {
            let why = format!("the host is {what}, which an administrator must allow with --source-allow-cidr");
            findings.report("source-address", format!("spec.rollout.checks[{place}].prometheus.url"), why);
        }
        for doubt in promql::doubts(&check.prometheus.query) {
            findings.report("rollout-check", format!("spec.rollout.checks[{place}].prometheus.query"), doubt);
        }
    }
}

/// A decision that names no generation would silently do nothing.
pub(super) fn decisions(request: &Request, findings: &mut Findings<'_>) {
    for key in keys::ROLLOUT_DECISIONS {
        let value = annotation(&request.object, key);
        let Some(value) = value.filter(|_| value != annotation(&request.old_object, key)) else { continue };
        let mut parts = value.trim().split('/').map(str::parse::<i64>);
        let named = parts.next().and_then(Result::ok);
        let has_step = parts.next().is_some_and(|step| step.is_ok());
        let generation = request.object["metadata"]["generation"].as_i64();
        let why = match (named, generation) {
            _ if key == keys::ROLLOUT_APPROVE && !has_step => "it has no effect unless it is GENERATION/STEP".into(),
            (None, _) => "it has no effect unless it starts with metadata.generation".into(),
            (Some(named), Some(generation)) if named != generation => {
                format!("it names generation {named}, and the object is at {generation}")
            }
            _ => continue,
        };
        findings.report("rollout-decision", field_path("metadata.annotations", key), why);
    }
}
