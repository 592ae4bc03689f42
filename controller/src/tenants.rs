//! Reports on each TenantPolicy whether the webhook can enforce it.

use std::collections::BTreeMap;

use fleet_shared::{
    conditions::{Conditions, READY, STALLED},
    matchers::{Matcher, Reading},
    resources::{Kind, TenantPolicySpec, TenantPolicyStatus, namespace_selector},
    watch::Change,
};
use futures::StreamExt;
use jiff::Timestamp;

use crate::{
    cluster::{Cluster, Object, Outbox, Write},
    reason::Reason,
};

type Policy = Object<TenantPolicySpec, TenantPolicyStatus>;

/// Keeps the status of every TenantPolicy current for as long as it is polled.
pub async fn run(cluster: Cluster) {
    let mut changes = cluster.watch(Kind::TenantPolicy);
    let mut outbox = Outbox::new(&cluster, Kind::TenantPolicy, 2);
    let mut policies = BTreeMap::new();
    loop {
        tokio::select! {
            Some(batch) = changes.next() => for change in batch {
                match change {
                    Change::Applied(key, stored) => drop(policies.insert(key.clone(), Policy::read(key, &stored))),
                    Change::Removed(key) => drop(policies.remove(&key)),
                    Change::Warm => {}
                }
            },
            _ = outbox.next() => {}
        }
        for policy in policies.values().flatten() {
            if let Some(write) = Write::status_if_changed(&policy.status, &status(policy)) {
                outbox.send(&policy.meta, write);
            }
        }
    }
}

fn status(policy: &Policy) -> TenantPolicyStatus {
    let fault = fault(&policy.spec).err();
    let (reason, message) = match &fault {
        Some(why) => (Reason::ParseError.name(), why.as_str()),
        None => (Reason::Valid.name(), "the policy can be enforced"),
    };
    let conditions = Conditions::after(&policy.status.conditions, policy.meta.generation, Timestamp::now());
    let conditions =
        conditions.with(READY, fault.is_none(), reason, message).with("Valid", fault.is_none(), reason, message);
    TenantPolicyStatus {
        bound_subject_count: policy.spec.subjects.len() as i32,
        observed_generation: policy.meta.generation,
        conditions: if fault.is_some() { conditions.with(STALLED, true, reason, message) } else { conditions }.build(),
    }
}

fn fault(spec: &TenantPolicySpec) -> Result<(), String> {
    if spec.subjects.is_empty() || spec.required_matchers.is_empty() {
        return Err("subjects and requiredMatchers must not be empty".into());
    }
    Matcher::parse_all(&spec.required_matchers, Reading::Fleet)?;
    namespace_selector(spec.namespace_selector.as_ref()).map(drop).map_err(|why| format!("namespaceSelector: {why}"))
}
