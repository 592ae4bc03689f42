//! Checks `spec.rollout`, and whether the pipeline can run under a second name, as its canary does.

use fleet_shared::{
    addresses,
    resources::{PipelineSpec, keys},
    rollout::Schedule,
    text::field_path,
};

use super::{Request, annotation};
use crate::{
    contents::{Contents, alloy},
    findings::Findings,
};

/// The stable version is kept in a ConfigMap, which holds 1 MiB.
const MAX_BYTES: usize = 900 << 10;

/// The components that keep their place in a log in their data folder, which has the pipeline's name in it.
const KEEP_POSITIONS: [&str; 8] = [
    "loki.source.file",
    "loki.source.journal",
    "loki.source.docker",
    "loki.source.kubernetes",
    "loki.source.kubernetes_events",
    "loki.source.podlogs",
    "loki.source.cloudflare",
    "loki.source.windowsevent",
];

pub(super) fn check(pipeline: &PipelineSpec, contents: &Contents<'_>, findings: &mut Findings<'_>) {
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
    }
    if let Contents::Alloy(body) = contents {
        second_name(body, findings);
    }
}

fn second_name(body: &[alloy::Statement<'_>], findings: &mut Findings<'_>) {
    if alloy::blocks(body).any(|block| block.name == "export") {
        let why = "other pipelines find exports by this one's name, which a canary does not have; \
                   remove spec.rollout, or move the export blocks to a pipeline of their own";
        findings.report("rollout-export", "spec.rollout", why);
    }
    if let Some(name) = reader_of_logs(body) {
        let why =
            format!("a canary runs under another name, so {name} starts there without positions and reads logs again");
        findings.report("rollout-rereads", "spec.rollout", why);
    }
}

fn reader_of_logs(body: &[alloy::Statement<'_>]) -> Option<&'static str> {
    alloy::blocks(body).find_map(|block| {
        KEEP_POSITIONS.into_iter().find(|name| block.name == *name).or_else(|| reader_of_logs(&block.body))
    })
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
