//! Which keys each policy and sync has claimed, and on how many collectors.

use std::collections::HashMap;

use fleet_shared::resources::OwnerKind;

use super::Record;
use crate::interned::Text;

#[derive(Debug, Default)]
pub(super) struct Reach(HashMap<(OwnerKind, Text), Claimed>);

#[derive(Debug, Default)]
struct Claimed {
    collectors: usize,
    by_key: HashMap<Text, usize>,
}

impl Reach {
    pub(super) fn of(&self, kind: OwnerKind, name: &Text) -> usize {
        self.0.get(&(kind, name.clone())).map_or(0, |claimed| claimed.collectors)
    }

    pub(super) fn keys_of<'a>(&'a self, kind: OwnerKind, name: &Text) -> impl Iterator<Item = &'a Text> + use<'a> {
        self.0.get(&(kind, name.clone())).into_iter().flat_map(|claimed| claimed.by_key.keys())
    }

    pub(super) fn suppliers(&self) -> impl Iterator<Item = &(OwnerKind, Text)> {
        self.0.keys()
    }

    pub(super) fn replace(&mut self, before: Option<&Record>, after: Option<&Record>) {
        if before.map(|record| &record.claims) == after.map(|record| &record.claims) {
            return;
        }
        for (supplier, keys) in by_supplier(after) {
            let claimed = self.0.entry(supplier).or_default();
            claimed.collectors += 1;
            for key in keys {
                *claimed.by_key.entry(key.clone()).or_default() += 1;
            }
        }
        for (supplier, keys) in by_supplier(before) {
            let Some(claimed) = self.0.get_mut(&supplier) else { continue };
            claimed.collectors -= 1;
            for key in keys {
                claimed.by_key.entry(key.clone()).and_modify(|count| *count -= 1);
            }
            claimed.by_key.retain(|_, count| *count > 0);
            if claimed.collectors == 0 {
                self.0.remove(&supplier);
            }
        }
    }
}

fn by_supplier(record: Option<&Record>) -> HashMap<(OwnerKind, Text), Vec<&Text>> {
    let mut keys = HashMap::<_, Vec<_>>::new();
    for claim in record.into_iter().flat_map(Record::claims) {
        if claim.kind != OwnerKind::Collector && !claim.orphaned {
            keys.entry((claim.kind, claim.owner.clone())).or_default().push(&claim.key);
        }
    }
    keys
}
