//! Collectors and steps for the tables of cases.

use fleet_shared::rollout::{Schedule, Step};
use serde_json::{Value, from_value, json};

use super::{canaries::Sighting, target::Target};
use crate::fleet::{Health, Mark, MarkValue, Stage};

const KEY: &str = "fleet_rollout_0123456789ab";
pub(super) const CANARY: MarkValue = MarkValue { stage: Stage::Canary, step_index: 0 };

#[derive(Clone, Copy, Debug)]
pub(super) enum Said {
    Applied,
    Failed,
    Nothing,
}

pub(super) fn mark() -> Mark {
    Mark::of_key(KEY).unwrap()
}

/// A collector with this mark, or with none if that is empty. What precedes a dash in its ID is its `os`.
pub(super) fn host(id: &str, mark: &str, second: i64, said: Said) -> Health {
    let status = match said {
        Said::Applied => json!({"status": "RemoteConfigStatuses_APPLIED"}),
        Said::Failed => json!({"status": "RemoteConfigStatuses_FAILED", "errorMessage": "7:3: no"}),
        Said::Nothing => Value::Null,
    };
    from_value(json!({
        "id": id,
        "localAttributes": {"os": id.split('-').next()},
        "remoteAttributes": if mark.is_empty() { json!({}) } else { json!({KEY: mark}) },
        "state": {"lastSeen": jiff::Timestamp::from_second(second).unwrap(), "remoteConfigStatus": status},
    }))
    .unwrap()
}

pub(super) fn sightings(hosts: &[Health], target: &Target) -> Vec<Sighting> {
    hosts.iter().filter_map(|health| Sighting::of(health, &mark(), Some(target))).collect()
}

pub(super) fn schedule(max_failed_percent: usize) -> Schedule {
    let spec = json!({"steps": [{"percent": 1}], "maxFailedPercent": max_failed_percent, "deadline": "60s"});
    Schedule::parse(&from_value(spec).unwrap()).unwrap()
}

/// A step that gives canaries the new version.
pub(super) fn target(step_index: usize, percent: usize, matchers: &[&str]) -> Target {
    let matchers = matchers.iter().map(|text| text.parse().unwrap()).collect();
    let step = Step { percent, matchers, ..schedule(0).steps.remove(0) };
    Target { value: MarkValue { step_index, ..CANARY }, audiences: Vec::new(), last_choice: None, step }
}
