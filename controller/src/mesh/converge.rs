//! Makes one object what it should be, by server-side apply, and only if it is not so already.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    resources::keys,
    watch::{self, Key, Stored},
};
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::Value;

use super::{
    kinds::{Of, text},
    stage::Wanted,
    views::{Query, Views},
};
use crate::{
    cluster::{has_code, in_time, words},
    reason::Reason,
    setback::Setback,
};

/// The cluster, as the mesh reconciler reads and writes it.
pub(super) struct Converger {
    client: Client,
    pub(super) views: Views,
}

impl Converger {
    pub(super) fn new(client: Client) -> Self {
        Self { views: Views::new(client.clone()), client }
    }

    fn api(&self, kind: Of, key: &Key) -> Api<Stored> {
        let namespace = (!key.namespace.is_empty()).then(|| key.namespace.to_string());
        watch::apis(&self.client, &kind.resource(), namespace.as_slice()).remove(0)
    }

    /// Whether the cluster has the kind with which a SPIRE of its own registers pods.
    pub(super) async fn has_spire(&mut self) -> Result<bool, Setback> {
        let definition = Query::all(Of::DEFINITION).named("clusterspiffeids.spire.spiffe.io").outline();
        Ok(self.views.one(definition).await?.is_some())
    }

    /// Every object that any mesh has made.
    pub(super) async fn made(&mut self) -> Result<BTreeMap<(Of, Key), Arc<Value>>, Setback> {
        let mut made = BTreeMap::new();
        for kind in Of::WRITTEN.into_iter().chain(self.has_spire().await?.then_some(Of::SPIFFE_ID)) {
            let objects = self.views.get(Query::ours(kind)).await?;
            made.extend(objects.iter().map(|(key, object)| ((kind, key.clone()), Arc::clone(object))));
        }
        Ok(made)
    }

    /// The object of this name. The cache lacks those that are new, or someone else's, so then the API server is asked.
    pub(super) async fn find(&mut self, kind: Of, key: &Key) -> Result<Option<Arc<Value>>, Setback> {
        if let Some(cached) = self.views.get(Query::ours(kind)).await?.get(key) {
            return Ok(Some(Arc::clone(cached)));
        }
        let found = in_time(self.api(kind, key).get_opt(&key.name)).await;
        Ok(found.map_err(|error| failed("read", kind, key, &error))?.map(parsed))
    }

    /// Creates, changes or repairs an object, and gives it as it is stored.
    pub(super) async fn apply(&mut self, wanted: &Wanted) -> Result<Arc<Value>, Setback> {
        let (Wanted { kind, key, .. }, mut object) = (wanted, wanted.object.clone());
        if let Some(stored) = self.find(*kind, key).await? {
            if owner(&stored)["uid"] != owner(&object)["uid"] {
                let why = format!("{} exists and is not this Mesh's; delete or rename it", wanted.title());
                return Err(Reason::Conflict.failed(why));
            }
            if covers(&stored, &object) {
                return Ok(stored);
            }
            // If it has been replaced since it was read, the write fails.
            object["metadata"]["uid"] = stored["metadata"]["uid"].clone();
        }
        let options = PatchParams::apply("fleet-controller").force();
        let stored = in_time(self.api(*kind, key).patch(&key.name, &options, &Patch::Apply(object))).await;
        let stored = stored.map_err(|error| failed("apply", *kind, key, &error))?;
        tracing::info!(kind = kind.name, %key, "applied");
        Ok(parsed(stored))
    }

    /// Repairs an object if it has been installed as it is wanted now. Anything new has to wait.
    pub(super) async fn repair(&mut self, wanted: &Wanted) -> Result<(), Setback> {
        let hash = |object: &Value| object["metadata"]["annotations"][keys::CONFIG_HASH].clone();
        let installed = self.views.get(Query::ours(wanted.kind)).await?;
        if installed.get(&wanted.key).is_some_and(|stored| hash(stored) == hash(&wanted.object)) {
            self.apply(wanted).await?;
        }
        Ok(())
    }

    /// Deletes exactly this object, and no later one of its name.
    pub(super) async fn delete(&self, kind: Of, key: &Key, stored: &Value) -> Result<(), Setback> {
        let this = Preconditions { uid: Some(text(&stored["metadata"]["uid"]).into()), resource_version: None };
        match in_time(self.api(kind, key).delete(&key.name, &DeleteParams::background().preconditions(this))).await {
            Err(error) if !has_code(&error, 404) && !has_code(&error, 409) => Err(failed("delete", kind, key, &error)),
            _ => {
                tracing::info!(kind = kind.name, %key, "pruned");
                Ok(())
            }
        }
    }
}

fn parsed(stored: Stored) -> Arc<Value> {
    Arc::new(stored.parse().unwrap_or_default())
}

fn failed(verb: &str, kind: Of, key: &Key, error: &kube::Error) -> Setback {
    Reason::ApplyFailed.failed(format!("cannot {verb} {} {key}: {}", kind.name, words(error)))
}

/// The reference to an object's controller; null if it has none.
pub(super) fn owner(object: &Value) -> &Value {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.find(|owner| owner["controller"] == true).unwrap_or(&Value::Null)
}

/// Whether `stored` has all that `wanted` says. The API server adds defaults, drops what is empty, and rewrites quantities.
fn covers(stored: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, field)| match (name.as_str(), field) {
            ("requests" | "limits", Value::Object(amounts)) => {
                amounts.iter().all(|(resource, amount)| quantity(&stored[name][resource]) == quantity(amount))
            }
            // The items of a list do not say what they are.
            ("apiVersion" | "kind", _) if stored[name].is_null() => true,
            // A selector is replaced whole, so an entry too many is drift as well.
            ("selector", _) => stored[name] == *field,
            _ => covers(&stored[name], field),
        }),
        Value::Array(items) => {
            let theirs = stored.as_array().map_or(&[][..], Vec::as_slice);
            theirs.len() == items.len() && theirs.iter().zip(items).all(|(stored, wanted)| covers(stored, wanted))
        }
        _ => stored == wanted || (stored.is_null() && *wanted == ""),
    }
}

/// A quantity in thousandths, so that 0.5 equals 500m.
fn quantity(value: &Value) -> Option<u128> {
    let written = value.as_str().map_or_else(|| value.to_string(), String::from);
    let number = written.trim_end_matches(char::is_alphabetic);
    let factor = match &written[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        suffix => {
            let base: f64 = if suffix.ends_with('i') { 1024.0 } else { 1000.0 };
            base.powi("KMGTPE".find(suffix.chars().next()?.to_ascii_uppercase())? as i32 + 1)
        }
    };
    Some((number.parse::<f64>().ok()? * factor * 1000.0).round() as u128)
}

/// What a workload still lacks; nothing for one that is ready, or for any other kind.
pub(super) fn lacking(kind: Of, stored: &Value) -> Option<String> {
    let (status, count) = (&stored["status"], |value: &Value| value.as_u64().unwrap_or_default());
    let (wanted, updated, available) = match kind {
        Of::DAEMON_SET => {
            (&status["desiredNumberScheduled"], &status["updatedNumberScheduled"], &status["numberAvailable"])
        }
        Of::DEPLOYMENT | Of::STATEFUL_SET => {
            (&stored["spec"]["replicas"], &status["updatedReplicas"], &status["availableReplicas"])
        }
        _ => return None,
    };
    if count(&status["observedGeneration"]) < count(&stored["metadata"]["generation"]) {
        return Some("its pods are not scheduled yet".into());
    }
    // In a large cluster some node is always down, so a tenth of a DaemonSet may be missing.
    let (wanted, spare) = (count(wanted), if kind == Of::DAEMON_SET { count(wanted) / 10 } else { 0 });
    let outdated = count(&status["replicas"]).saturating_sub(count(updated));
    let ready = count(updated).min(count(available).saturating_sub(outdated));
    (ready + spare < wanted).then(|| format!("{ready} of {wanted} pods are up to date and ready"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quantity_that_the_api_server_rewrote_is_no_drift() {
        let limits = |cpu: Value, memory: &str| json!({"limits": {"cpu": cpu, "memory": memory}});
        assert!(covers(&limits("500m".into(), "1Gi"), &limits("0.5".into(), "1024Mi")));
        assert!(covers(&limits("2".into(), "1k"), &limits(2.into(), "1e3")));
        assert!(!covers(&limits("2".into(), "1G"), &limits(2.into(), "1Gi")));
    }

    #[test]
    fn old_pods_do_not_count_as_ready_and_a_tenth_of_the_nodes_may_be_down() {
        let rolling =
            json!({"spec": {"replicas": 1}, "status": {"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}});
        assert_eq!(lacking(Of::DEPLOYMENT, &rolling).unwrap(), "0 of 1 pods are up to date and ready");
        let nodes =
            |up| json!({"status": {"desiredNumberScheduled": 50, "updatedNumberScheduled": 50, "numberAvailable": up}});
        assert_eq!([45, 44].map(|up| lacking(Of::DAEMON_SET, &nodes(up)).is_none()), [true, false]);
    }
}
