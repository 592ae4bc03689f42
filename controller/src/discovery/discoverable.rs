//! What a kind has to say about itself to be imported.

use fleet_shared::{
    resources::{Kind, OnRemoved, keys::DiscoveryMarks},
    watch::{Key, Stored},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{fleet::snapshot::Item, interned::Text, reason::Reason, settings::Options};

/// Says whether a discovery wants an item.
pub type Selection<'a, T> = Box<dyn Fn(&T) -> bool + Send + Sync + 'a>;

/// Something in Fleet that a discovery can import.
pub trait Discoverable: Item {
    /// The spec of its discovery.
    type Spec: DeserializeOwned + Send + Sync + 'static;
    /// What its kinds, fields, reasons and events are called.
    const WORDS: Vocabulary;

    /// The settings that both kinds of discovery have.
    fn settings(spec: &Self::Spec) -> Settings<'_>;
    /// The test for the items that a discovery wants, or why its selector does not parse.
    fn selection(spec: &Self::Spec) -> Result<Selection<'_, Self>, String>;
    /// What status calls the item, and what its object is named after.
    fn label(&self) -> &str;
    /// The object that the item itself names as its owner.
    fn owner(&self, options: &Options) -> Option<Key>;
    /// What a stored object stands for.
    fn claim(key: &Key, stored: &Stored) -> Option<Claim>;
    /// The spec and metadata of a new object.
    fn import(&self, spec: &Self::Spec, options: &Options) -> Value;
    /// The spec of an up-to-date mirror, for a kind that has mirrors.
    fn mirror(&self) -> Option<Value>;
}

/// The names that the two kinds of discovery use for the same things.
#[derive(Debug)]
pub struct Vocabulary {
    pub(super) discovery: Kind,
    pub(super) imports: Kind,
    pub(super) marks: DiscoveryMarks,
    /// In status: the two counts, the stale list, and a conflict's key.
    pub(super) fields: [&'static str; 4],
    pub(super) list_failed: Reason,
    pub(super) prune_failed: Reason,
    pub(super) truncated: Reason,
    /// The events for an import, a prune, a conflict and a failure.
    pub(super) events: [Reason; 4],
}

/// The settings that both kinds of discovery have.
#[derive(Debug)]
pub struct Settings<'a> {
    pub(super) poll_interval: &'a str,
    pub(super) target_namespace: &'a str,
    pub(super) on_removed: OnRemoved,
}

/// Which item an object stands for.
#[derive(Debug)]
pub struct Claim {
    pub(super) id: Text,
    pub(super) label: Text,
    /// Whether it would also write another item with this label.
    pub(super) by_label: bool,
    /// Its spec, if it is a read-only mirror.
    pub(super) mirror: Option<Box<Value>>,
}
