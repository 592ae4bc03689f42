//! A change of attributes that is not in force yet: which keys and collectors it bears on, and how to try it out.

use std::{collections::BTreeSet, sync::Arc};

use fleet_shared::{
    resources::{InForce, OwnerKind},
    watch::Key,
};

use super::{Inputs, Judgement};
use crate::{
    attributes::{
        layers::{Stage, Supplier, owner_name},
        objects::Objects,
        selector::{Selector, Subject},
    },
    claims::Record,
    fleet::RemoteCollector,
    interned::Text,
    sources::Records,
};

/// A deletion that a finalizer holds up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::attributes) enum Deletion {
    /// Of the object of the collector with this ID.
    Collector(Text),
    Supplier(Supplier),
}

#[derive(Clone, Copy)]
pub(in crate::attributes) enum Change<'a> {
    /// Another version of a policy or a sync, or the end of a namespaced one.
    Version(OwnerKind, &'a Key, Option<&'a InForce>),
    Answer(OwnerKind, &'a Key, &'a Arc<Records>),
    CollectorEdits(&'a [Key]),
    Deletions(&'a BTreeSet<Deletion>),
}

impl Change<'_> {
    /// Whether it is how newcomers get their first attributes, and so leave the pipelines for those that have none.
    pub(super) fn may_be_onboarding(self) -> bool {
        matches!(self, Self::Answer(..) | Self::CollectorEdits(_))
    }

    pub(super) fn withdraws_object_of(self, id: &Text) -> bool {
        matches!(self, Self::Deletions(deletions) if deletions.contains(&Deletion::Collector(id.clone())))
    }

    /// The keys whose values it could change.
    pub(super) fn keys(self, objects: &Objects, inputs: &Inputs<'_>) -> BTreeSet<Text> {
        let claimed_on = |id: &Text| inputs.claims.ask(id).into_iter().flat_map(Record::claims);
        let mut keys = BTreeSet::new();
        match self {
            Self::Version(kind, key, version) => {
                keys.extend(keys_of_supplier(kind, key, objects, inputs));
                keys.extend(version.iter().flat_map(|next| next.attributes.keys()).map(|key| key.as_str().into()));
            }
            Self::Answer(kind, key, _) => keys.extend(keys_of_supplier(kind, key, objects, inputs)),
            Self::CollectorEdits(edited) => {
                for object in edited.iter().filter_map(|key| objects.collectors.get(key)) {
                    let own = claimed_on(&object.id).filter(|claim| claim.kind == OwnerKind::Collector);
                    keys.extend(own.map(|claim| claim.key.clone()));
                    keys.extend(object.attributes.iter().map(|(key, _)| key.clone()));
                }
            }
            Self::Deletions(deletions) => {
                for deletion in deletions {
                    match deletion {
                        Deletion::Collector(id) => keys.extend(claimed_on(id).map(|claim| claim.key.clone())),
                        Deletion::Supplier((kind, name)) => keys.extend(inputs.claims.keys_of(*kind, name).cloned()),
                    }
                }
            }
        }
        keys
    }

    /// The listed collectors whose attributes it could change, in the order of their IDs.
    pub(super) fn collectors<'a>(self, objects: &Objects, inputs: &Inputs<'a>) -> Vec<&'a RemoteCollector> {
        let listed = &inputs.view.listing.items;
        let mut found: Vec<&RemoteCollector> = Vec::new();
        match self {
            Self::Version(kind, key, version) => {
                let next = version.and_then(|next| next.selector.as_ref()).map(|next| Selector::of(key, next));
                found = reached(kind, key, next.as_ref(), objects, inputs);
            }
            Self::Answer(kind, key, records) => {
                found = reached(kind, key, None, objects, inputs);
                if let Some(sync) = objects.layers.get(&key.namespace).and_then(|layers| layers.syncs.get(&key.name)) {
                    let may_have_lost_it =
                        |id: &Text| !sync.is_whole_answer && has_claim(id, (kind, &sync.owner), inputs);
                    found.retain(|remote| {
                        sync.differs_for(Subject::of(remote), records) || may_have_lost_it(&remote.id)
                    });
                }
            }
            Self::CollectorEdits(edited) => {
                let edited = edited.iter().filter_map(|key| objects.collectors.get(key));
                found.extend(edited.filter_map(|object| listed.get(&object.id)).map(Arc::as_ref));
            }
            Self::Deletions(deletions) => {
                for deletion in deletions {
                    match deletion {
                        Deletion::Collector(id) => found.extend(listed.get(id).map(Arc::as_ref)),
                        Deletion::Supplier((kind, name)) => {
                            found.extend(reached(*kind, &Key::new("", name), None, objects, inputs));
                        }
                    }
                }
            }
        }
        found.retain(|remote| remote.marked_inactive_at.is_none());
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        found
    }

    /// Shows `read` the objects as they would be with the change, and leaves them as they are.
    pub(super) fn try_out<R>(self, objects: &mut Objects, read: impl FnOnce(&Objects) -> R) -> R {
        let namespace = match self {
            Self::Version(_, key, _) | Self::Answer(_, key, _) => Arc::clone(&key.namespace),
            Self::Deletions(_) => "".into(),
            Self::CollectorEdits(edited) => return try_collector_edits(edited, objects, read),
        };
        let layers = objects.layers.entry(Arc::clone(&namespace)).or_default();
        let in_force = layers.clone();
        match self {
            Self::Version(kind, key, version) => {
                layers.set_version(kind, key, version);
                layers.set_stage((kind, owner_name(key)), Stage::Active);
            }
            Self::Answer(kind, key, records) => {
                layers.syncs.entry(Arc::clone(&key.name)).and_modify(|sync| sync.take_records(Arc::clone(records)));
                // A new one is about to be active, and its answer is not counted again then.
                if layers.stage(kind, &owner_name(key)) == Stage::New {
                    layers.set_stage((kind, owner_name(key)), Stage::Active);
                }
            }
            Self::Deletions(deletions) => {
                for deletion in deletions {
                    if let Deletion::Supplier(supplier) = deletion {
                        layers.set_stage(supplier.clone(), Stage::Withdrawing);
                    }
                }
            }
            Self::CollectorEdits(_) => {}
        }
        let result = read(objects);
        objects.layers.insert(namespace, in_force);
        result
    }
}

fn try_collector_edits<R>(edited: &[Key], objects: &mut Objects, read: impl FnOnce(&Objects) -> R) -> R {
    let before: Vec<_> = edited.iter().map(|key| objects.set_judgement(key, Judgement::Accepted)).collect();
    let result = read(objects);
    for (key, judgement) in edited.iter().zip(before) {
        objects.set_judgement(key, judgement);
    }
    result
}

/// The keys that a supplier asks for now, or has claimed.
fn keys_of_supplier(kind: OwnerKind, key: &Key, objects: &Objects, inputs: &Inputs<'_>) -> Vec<Text> {
    let mut keys = objects.layers.get(&key.namespace).map(|layers| layers.keys(kind, &key.name)).unwrap_or_default();
    keys.extend(inputs.claims.keys_of(kind, &owner_name(key)).cloned());
    keys
}

fn has_claim(id: &Text, (kind, owner): (OwnerKind, &Text), inputs: &Inputs<'_>) -> bool {
    let mut claims = inputs.claims.ask(id).into_iter().flat_map(Record::claims);
    claims.any(|claim| claim.kind == kind && claim.owner == *owner)
}

/// The listed collectors that a supplier selects, that it would with the selector `next`, or that have its keys.
fn reached<'a>(
    kind: OwnerKind,
    key: &Key,
    next: Option<&Selector>,
    objects: &Objects,
    inputs: &Inputs<'a>,
) -> Vec<&'a RemoteCollector> {
    let in_force = objects.layers.get(&key.namespace).and_then(|layers| layers.selector(kind, &key.name));
    let owner = owner_name(key);
    let has_claims = inputs.claims.keys_of(kind, &owner).next().is_some();
    let is_reached = |remote: &&RemoteCollector| {
        let mut selectors = in_force.into_iter().chain(next);

        selectors.any(|selector| selector.selects(Subject::of(remote)) != Some(false))
            || (has_claims && has_claim(&remote.id, (kind, &owner), inputs))
    };
    let listed = &inputs.view.listing.items;
    if kind.is_fleet_wide() {
        return listed.values().map(Arc::as_ref).filter(is_reached).collect();
    }
    let with_object = objects.collectors_in(&key.namespace).filter_map(|object| listed.get(&object.id));
    with_object.map(Arc::as_ref).filter(is_reached).collect()
}
