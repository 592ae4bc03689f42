//! Objects, with only the metadata that we use.

use std::collections::BTreeMap;

use fleet_shared::{
    resources::keys,
    watch::{Key, Stored},
};
use jiff::Timestamp;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use crate::interned::Text;

/// What every object has.
#[derive(Clone, Debug)]
pub struct Meta {
    /// Its namespace and name.
    pub key: Key,
    /// Tells it from an earlier object of that name.
    pub uid: Box<str>,
    /// Its resource version.
    pub version: Box<str>,
    /// Counts changes to the spec.
    pub generation: i64,
    /// When it was created.
    pub created: Timestamp,
    /// When its deletion began.
    pub deleted: Option<Timestamp>,
    /// What holds its deletion up.
    pub finalizers: Box<[Text]>,
    /// The value of the reconcile-requested-at annotation.
    pub request: Text,
}

impl Meta {
    /// Whether the object has this finalizer.
    pub fn has(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| **held == *finalizer)
    }

    /// Whether `other` is the same object, with the same spec and the same request to reconcile.
    pub(crate) fn asks_the_same_as(&self, other: &Self) -> bool {
        self.uid == other.uid && self.generation == other.generation && self.request == other.request
    }
}

/// An object with its spec and status.
#[derive(Clone, Debug)]
pub struct Object<Spec, Status> {
    /// Its identity.
    pub meta: Meta,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations of our group.
    pub annotations: BTreeMap<String, String>,
    /// What it asks for.
    pub spec: Spec,
    /// What was last reported.
    pub status: Status,
}

/// An object that does not have the shape of its kind.
#[derive(Clone, Debug)]
pub struct Unreadable(pub Value);

/// JSON that holds an object: from the cluster, or from a file.
pub trait Document {
    /// Parses it.
    fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T>;
}

impl Document for Stored {
    fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        self.parse()
    }
}

impl Document for Value {
    fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        T::deserialize(self)
    }
}

#[derive(Deserialize)]
struct Wire<Spec, Status> {
    metadata: Metadata,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: Box<str>,
    resource_version: Box<str>,
    generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    finalizers: Box<[Text]>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl<Spec: DeserializeOwned, Status: DeserializeOwned + Default> Object<Spec, Status> {
    /// Reads the object `key`. One that cannot be read is logged.
    pub fn read(key: Key, document: &impl Document) -> Result<Self, Unreadable> {
        let Wire::<Spec, Status> { mut metadata, spec, status } = document.read().map_err(|error| {
            // serde's message can quote the object's contents, so only the place is given.
            tracing::error!(%key, column = error.column(), "cannot read this object; what it owns in Fleet is left alone");
            Unreadable(document.read().unwrap_or_default())
        })?;
        metadata.annotations.retain(|name, _| name.starts_with(fleet_shared::resources::GROUP));
        let meta = Meta {
            key,
            uid: metadata.uid,
            version: metadata.resource_version,
            generation: metadata.generation,
            // An object that is only in a file yet is younger than any in the cluster.
            created: metadata.creation_timestamp.unwrap_or(Timestamp::MAX),
            deleted: metadata.deletion_timestamp,
            finalizers: metadata.finalizers,
            request: metadata.annotations.get(keys::RECONCILE_REQUESTED_AT).map_or("", String::as_str).into(),
        };
        Ok(Self {
            meta,
            labels: metadata.labels,
            annotations: metadata.annotations,
            spec,
            status: status.unwrap_or_default(),
        })
    }
}

impl Unreadable {
    /// The metadata, which the API server vouches for.
    pub fn meta(&self, key: Key) -> Option<Meta> {
        Object::<Option<IgnoredAny>, IgnoredAny>::read(key, &self.0).ok().map(|object| object.meta)
    }
}
