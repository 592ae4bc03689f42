//! A Collector object, reduced to what we use. There can be tens of thousands.

use std::mem;

use fleet_shared::{
    resources::{
        AttributeOwner, CollectorSpec, CollectorStatus, DeletionPolicy, Disabling, OwnerKind, keys::APPROVE_LOSS,
    },
    watch::Key,
};
use internment::ArcIntern;

use super::{holds::Judgement, recorded::Recorded};
use crate::{
    cluster::{Document, Meta, Object},
    controls::Approval,
    interned::{Attributes, Text},
};

/// No value equals this one, so a claim whose write may not have landed cannot pass for drift.
pub(super) const UNKNOWN_VALUE: &str = "\0";

/// One attribute, and the object that supplies it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    /// The key.
    pub key: Text,
    /// The value.
    pub value: Text,
    /// The kind of the supplier.
    pub kind: OwnerKind,
    /// Its `namespace/name`.
    pub owner: Text,
}

impl From<&AttributeOwner> for Assignment {
    fn from(stored: &AttributeOwner) -> Self {
        let [key, value, owner] = [&stored.key, &stored.value, &stored.owner_name].map(|text| text.as_str().into());
        Self { key, value, kind: stored.owner_kind, owner }
    }
}

/// A Collector object.
#[derive(Clone, Debug)]
pub struct CollectorObject {
    /// Its identity.
    pub meta: Meta,
    /// The collector's ID.
    pub id: Text,
    /// The display name to set.
    pub name: Option<Text>,
    /// `spec.enabled`.
    pub enabled: Option<bool>,
    /// What becomes of `enabled: false`.
    pub disabling: Option<Disabling>,
    /// Its own attributes.
    pub attributes: Attributes,
    /// Its own deletion policy.
    pub deletion_policy: Option<DeletionPolicy>,
    /// The attributes that its stored status says are ours, sorted by key.
    pub owners: Box<[Assignment]>,
    /// False if the object does not have the shape of its kind. It then only keeps its ID from others.
    pub readable: bool,
    pub(super) recorded: Recorded,
    pub(super) judgement: Judgement,
    pub(super) approval: Option<Box<Approval>>,
    /// Takes the place of `owners` in an object that is kept for long.
    shared_owners: Option<ArcIntern<Vec<Assignment>>>,
}

impl CollectorObject {
    /// Reads the object `key`.
    pub fn read(key: Key, document: &impl Document) -> Option<Self> {
        match Object::read(key.clone(), document) {
            Ok(Object { meta, spec, status, annotations, .. }) => {
                let approval = annotations.get(APPROVE_LOSS).and_then(|text| Approval::parse(text));
                Some(Self { approval: approval.map(Box::new), ..Self::new(meta, &spec, &status) })
            }
            Err(unreadable) => {
                let id = unreadable.0["spec"]["id"].as_str()?.into();
                let spec = CollectorSpec {
                    id,
                    name: String::new(),
                    enabled: None,
                    remote_attributes: Default::default(),
                    deletion_policy: None,
                };
                Some(Self { readable: false, ..Self::new(unreadable.meta(key)?, &spec, &CollectorStatus::default()) })
            }
        }
    }

    fn new(meta: Meta, spec: &CollectorSpec, status: &CollectorStatus) -> Self {
        // Our status always says what became of a false. One that does not, for this very spec, is the Go operator's.
        let inherited = status.observed_generation == meta.generation
            && !status.conditions.is_empty()
            && status.enabled != Some(false);
        let disabling = status.disabling.unwrap_or(if inherited { Disabling::Held } else { Disabling::Enforced });
        let mut owners: Box<[Assignment]> = status.attribute_owners.iter().map(Assignment::from).collect();
        owners.sort_by(|a, b| a.key.cmp(&b.key));
        let recorded = Recorded::of(spec, status);
        let own = owners.iter().filter(|ours| ours.kind == OwnerKind::Collector);
        let written = own.map(|ours| (&*ours.key, &*ours.value));
        let is_written = written.eq(spec.remote_attributes.iter().map(|(key, value)| (&**key, &**value)));
        let is_accepted = is_written || recorded.accepted_generation == meta.generation;
        Self {
            judgement: if is_accepted { Judgement::Accepted } else { Judgement::due() },
            approval: None,
            meta,
            id: spec.id.as_str().into(),
            name: (!spec.name.is_empty()).then(|| spec.name.as_str().into()),
            enabled: spec.enabled,
            disabling: (spec.enabled == Some(false)).then_some(disabling),
            attributes: spec.remote_attributes.iter().collect(),
            deletion_policy: spec.deletion_policy,
            owners,
            readable: true,
            recorded,
            shared_owners: None,
        }
    }

    /// The same object with `owners` stored once for all that have the same. Only `stored_owners` gives them then.
    pub(super) fn compacted(mut self) -> Self {
        self.shared_owners = Some(ArcIntern::new(mem::take(&mut self.owners).into_vec()));
        self
    }

    pub(super) fn stored_owners(&self) -> &[Assignment] {
        self.shared_owners.as_ref().map_or(&self.owners, |shared| shared)
    }

    /// The switch position to enforce in Fleet, if any.
    pub fn wanted_switch(&self) -> Option<bool> {
        self.enabled.filter(|_| self.disabling != Some(Disabling::Held))
    }
}
