//! Our stamp in a pipeline's `metadata`.
//!
//! Its first form has only the cluster, the namespace and the name. The second adds the provenance, and is read as the
//! first by releases that know no other.

use fleet_shared::watch::Key;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::RemotePipeline;

const STAMP: &str = "fleetmanagement.grafana.com/owner";

/// Says which object of which cluster a pipeline belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp<'a> {
    /// The cluster's ID.
    pub cluster: &'a str,
    /// The object's namespace.
    pub namespace: &'a str,
    /// The object's name.
    pub name: &'a str,
}

impl Stamp<'_> {
    /// The object that the stamp names.
    pub fn key(&self) -> Key {
        Key::new(self.namespace, self.name)
    }
}

/// What a pipeline is to its object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    /// The new version, while it is rolled out.
    Canary,
    /// The inert copy of the new version.
    Trial,
    /// The one that has its name.
    #[default]
    #[serde(other)]
    Stable,
}

/// Which write a stamp comes from. A namespace and a name alone are also those of a copy, and of a later object.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Provenance<'a> {
    pub(crate) uid: &'a str,
    /// The generation that was written; 0 if the pipeline was only handed over.
    #[serde(deserialize_with = "whole_number")]
    pub(crate) generation: i64,
    /// The name that the pipeline had. Names are unique, so a copy has another.
    pub(crate) pipeline: &'a str,
    #[serde(default)]
    pub(crate) role: Role,
}

/// Protobuf keeps every number in free-form metadata as a double, which may come back as `3.0`.
fn whole_number<'de, D: Deserializer<'de>>(field: D) -> Result<i64, D::Error> {
    f64::deserialize(field).map(|number| number as i64)
}

impl RemotePipeline {
    fn stamp_fields(&self) -> Option<&Value> {
        self.metadata.as_ref()?.get(STAMP)
    }

    /// The stamp, if there is one. One that cannot be read is another cluster's.
    pub fn stamp(&self) -> Option<Stamp<'_>> {
        let fields = self.stamp_fields()?;
        let text = |name: &str| fields[name].as_str().unwrap_or_default();
        Some(Stamp { cluster: text("cluster"), namespace: text("namespace"), name: text("name") })
    }

    /// `None` for a stamp of the first form.
    pub(crate) fn provenance(&self) -> Option<Provenance<'_>> {
        Provenance::deserialize(self.stamp_fields()?).ok()
    }

    /// The stamp, unless it was written on a pipeline of another name.
    pub(crate) fn original_stamp(&self) -> Option<Stamp<'_>> {
        let is_copied = self.provenance().is_some_and(|provenance| provenance.pipeline != self.name);
        self.stamp().filter(|_| !is_copied)
    }

    pub(crate) fn is_stamped_for(&self, cluster: &str, owner: &Key) -> bool {
        self.original_stamp().is_some_and(|stamp| stamp.cluster == cluster && stamp.key() == *owner)
    }

    /// Sets a stamp of the first form, and leaves the rest of the metadata.
    pub fn set_stamp(&mut self, cluster: &str, owner: &Key) {
        self.insert_stamp(json!({}), cluster, owner);
    }

    pub(crate) fn set_full_stamp(&mut self, cluster: &str, owner: &Key, provenance: Provenance<'_>) {
        self.insert_stamp(json!(provenance), cluster, owner);
    }

    fn insert_stamp(&mut self, mut fields: Value, cluster: &str, owner: &Key) {
        fields["cluster"] = json!(cluster);
        fields["namespace"] = json!(owner.namespace);
        fields["name"] = json!(owner.name);
        self.metadata.get_or_insert_default().insert(STAMP.into(), fields);
    }
}
