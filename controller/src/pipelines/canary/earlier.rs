//! The versions that a pipeline had lately. Its metadata has them, so they are written with the promotion itself.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::version::Version;
use crate::fleet::RemotePipeline;

const KEY: &str = "fleetmanagement.grafana.com/earlier-versions";
/// After longer, hosts and backends may have changed too much for an old version to be trusted.
const LATELY: SignedDuration = SignedDuration::from_hours(24);
const MOST: usize = 5;

#[derive(Serialize, Deserialize)]
struct Earlier {
    digest: String,
    /// When it was replaced.
    until: Timestamp,
}

fn recent(pipeline: &RemotePipeline, now: Timestamp) -> Vec<Earlier> {
    let stored = pipeline.metadata.as_ref().and_then(|metadata| metadata.get(KEY));
    let mut all: Vec<Earlier> = stored.and_then(|stored| Vec::deserialize(stored).ok()).unwrap_or_default();
    all.retain(|earlier| now.duration_since(earlier.until) < LATELY);
    all
}

/// Whether `version` was this pipeline's stable version lately.
pub(super) fn has(pipeline: &RemotePipeline, version: &Version, now: Timestamp) -> bool {
    let all = recent(pipeline, now);
    !all.is_empty() && all.iter().any(|earlier| earlier.digest == version.digest())
}

/// Notes in `promoted` that it replaces the version which `found` has.
pub(super) fn add(found: &RemotePipeline, promoted: &mut RemotePipeline, now: Timestamp) {
    let mut all = recent(found, now);
    all.insert(0, Earlier { digest: Version::of(found).digest(), until: now });
    all.truncate(MOST);
    promoted.metadata.get_or_insert_default().insert(KEY.into(), json!(all));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_version_is_known_for_a_day_in_any_layout_and_with_its_matchers_only() {
        let pipeline = |contents: &str, matcher: &str| RemotePipeline {
            contents: contents.into(),
            matchers: vec![matcher.into()],
            ..Default::default()
        };
        let start = Timestamp::UNIX_EPOCH;
        let mut promoted = pipeline("b { }", "env=prod");
        add(&pipeline("a {\n}\n", "env=\"prod\""), &mut promoted, start);
        let has = |contents, matcher, hours| {
            has(&promoted, &Version::of(&pipeline(contents, matcher)), start + SignedDuration::from_hours(hours))
        };

        assert!(has("a { }", "env=prod", 23));
        assert!(!has("a { }", "env=prod", 24) && !has("a { }", "env=dev", 1) && !has("c { }", "env=prod", 1));
    }
}
