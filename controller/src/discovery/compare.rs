//! Compares what a discovery selects with the objects that exist. It does nothing itself.

use std::collections::{HashMap, HashSet};

use fleet_shared::{
    resources::ConflictReason,
    watch::{Key, Stored},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Claim, Discoverable, names};
use crate::{cluster::Object, interned::Text, settings::Options};

/// Which discovery made an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Maker {
    This,
    Another,
    Nobody,
}

/// An object of the kind that is imported.
#[derive(Debug)]
pub(super) struct Existing {
    pub(super) key: Key,
    pub(super) uid: Box<str>,
    pub(super) version: Box<str>,
    pub(super) maker: Maker,
    pub(super) marked_stale: bool,
    pub(super) leaving: bool,
    pub(super) claim: Claim,
}

impl Existing {
    pub(super) fn read<T: Discoverable>(stored: &Stored, discovery: &Key) -> Option<Self> {
        let Object { meta, labels, annotations, .. } =
            Object::<Option<IgnoredAny>, IgnoredAny>::read(stored.key(), stored).ok()?;
        let marks = &T::WORDS.marks;
        // The Go operator's first releases set no namespace label.
        let same_namespace = labels.get(marks.namespace).map_or_else(
            || annotations.get(marks.discovered_by) == Some(&discovery.to_string()),
            |namespace| **namespace == *discovery.namespace,
        );
        Some(Self {
            maker: match labels.get(marks.name) {
                None => Maker::Nobody,
                Some(name) if **name == *discovery.name && same_namespace => Maker::This,
                Some(_) => Maker::Another,
            },
            claim: T::claim(&meta.key, stored)?,
            marked_stale: annotations.contains_key(marks.stale),
            leaving: meta.deleted.is_some(),
            key: meta.key,
            uid: meta.uid,
            version: meta.version,
        })
    }
}

/// An item that is not imported.
#[derive(Debug)]
pub(super) struct Conflict {
    pub(super) label: Text,
    pub(super) object: Key,
    pub(super) reason: ConflictReason,
    pub(super) refusal: String,
}

/// What a poll has to do.
#[derive(Debug, Default)]
pub(super) struct Difference<'a> {
    pub(super) observed: usize,
    /// The IDs to import, and their objects' names.
    pub(super) missing: Vec<(Text, String)>,
    /// The discovery's objects whose item is selected.
    pub(super) current: Vec<&'a Existing>,
    /// Those of them that are mirrors and out of date, with the patch that they need.
    pub(super) outdated: Vec<(&'a Existing, Value)>,
    /// Its objects whose item is not.
    pub(super) stale: Vec<&'a Existing>,
    pub(super) conflicts: Vec<Conflict>,
}

pub(super) fn compare<'a, 'b, T: Discoverable>(
    selected: impl Iterator<Item = &'b T>,
    existing: &'a [Existing],
    target: &str,
    options: &Options,
) -> Difference<'a> {
    let by_key: HashMap<&Key, &Existing> = existing.iter().map(|object| (&object.key, object)).collect();
    let (mut by_id, mut by_label) = (HashMap::new(), HashMap::new());
    let mut ranked: Vec<_> = existing.iter().collect();
    ranked.sort_by_key(|object| object.maker);
    for object in ranked {
        by_id.entry(&*object.claim.id).or_insert(object);
        if object.claim.by_label {
            by_label.entry(&*object.claim.label).or_insert(object);
        }
    }

    let (mut found, mut in_use, mut new_names) = (Difference::default(), HashSet::new(), HashSet::new());
    for item in selected {
        found.observed += 1;
        let stands_for_it = (by_id.get(&**item.id()))
            .or_else(|| by_key.get(&item.owner(options)?))
            .or_else(|| by_label.get(item.label()));
        let blocker = match stands_for_it {
            Some(&ours) if ours.maker == Maker::This => {
                // Only as it was read: it may have been adopted since.
                let patch = |spec| json!({"metadata": {"resourceVersion": ours.version}, "spec": spec});
                let fresh = ours.claim.mirror.as_ref().and_then(|old| item.mirror().filter(|new| *new != **old));
                found.outdated.extend(fresh.filter(|_| !ours.leaving).map(|spec| (ours, patch(spec))));
                in_use.insert(&ours.key);
                continue;
            }
            Some(&other) => (other.key.clone(), other.maker),
            None => {
                let holder = |name: &str| {
                    let key = Key::new(target, name);
                    let maker = by_key.get(&key).map(|object| object.maker);
                    Some((key, maker.or(new_names.contains(name).then_some(Maker::This))?))
                };
                let [usual, longer] = names::candidates(item.label());
                let name = if matches!(holder(&usual), Some((_, Maker::This))) { longer } else { usual };
                let Some(blocker) = holder(&name) else {
                    new_names.insert(name.clone());
                    found.missing.push((item.id().clone(), name));
                    continue;
                };
                blocker
            }
        };
        let reason = match blocker.1 {
            Maker::This => ConflictReason::NameSanitizationFailed,
            Maker::Another => ConflictReason::OwnedByOtherDiscovery,
            Maker::Nobody => ConflictReason::NotOwnedByDiscovery,
        };
        found.conflicts.push(Conflict {
            label: item.label().into(),
            object: blocker.0,
            reason,
            refusal: String::new(),
        });
    }
    let ours = existing.iter().filter(|object| object.maker == Maker::This && !object.leaving);
    (found.current, found.stale) = ours.partition(|object| in_use.contains(&object.key));
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::RemoteCollector;

    #[test]
    fn names_that_collide_are_all_imported() {
        let hosts: Vec<_> = (0..5000)
            .map(|n| RemoteCollector { id: (*format!("{}{n}", "h".repeat(60))).into(), ..Default::default() })
            .collect();
        let usual: HashSet<_> = hosts.iter().map(|host| names::candidates(&host.id)[0].clone()).collect();
        assert!(usual.len() < hosts.len(), "five digits are too few for these");

        let found = compare(hosts.iter(), &[], "default", &Options::default());

        assert_eq!(found.missing.iter().map(|(_, name)| name).collect::<HashSet<_>>().len(), hosts.len());
    }
}
