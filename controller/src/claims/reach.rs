//! On how many collectors each cluster-scoped supplier has claims.

use std::collections::{BTreeSet, HashMap};

use fleet_shared::resources::OwnerKind;

use super::Record;
use crate::interned::Text;

#[derive(Debug, Default)]
pub(super) struct Reach(HashMap<(OwnerKind, Text), usize>);

fn suppliers(record: Option<&Record>) -> BTreeSet<(OwnerKind, &Text)> {
    let claims =
        record.into_iter().flat_map(Record::claims).filter(|claim| claim.kind.is_fleet_wide() && !claim.orphaned);
    claims.map(|claim| (claim.kind, &claim.owner)).collect()
}

impl Reach {
    pub(super) fn of(&self, kind: OwnerKind, name: &Text) -> usize {
        self.0.get(&(kind, name.clone())).copied().unwrap_or_default()
    }

    pub(super) fn replace(&mut self, before: Option<&Record>, after: Option<&Record>) {
        for (kind, name) in suppliers(after) {
            *self.0.entry((kind, name.clone())).or_default() += 1;
        }
        for (kind, name) in suppliers(before) {
            self.0.entry((kind, name.clone())).and_modify(|count| *count -= 1);
        }
    }
}
