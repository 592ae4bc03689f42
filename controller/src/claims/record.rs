//! What is claimed on one collector, and for whom.

use std::{ops::Not, sync::Arc};

use fleet_shared::{resources::OwnerKind, watch::Key};
use internment::ArcIntern;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{cluster::Meta, interned::Text};

/// One key that is ours.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) key: Text,
    /// The kind of the object that supplies it.
    pub(crate) kind: OwnerKind,
    /// That object's `namespace/name`. It is empty for the collector's own Collector, so that collectors can share claims.
    pub(crate) owner: Text,
    /// Whether the Collector's status or finalizer is behind it. The value in status then proves nothing, and the key is
    /// withdrawn if the object vanishes. Otherwise only a person can have let the object go, who meant Fleet to stay.
    pub(crate) provisional: bool,
    /// Whether its supplier has been let go. The key is then no longer ours, and the claim only keeps out the value that
    /// the supplier had overridden.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) orphaned: bool,
    /// A digest of the value that Fleet was last known to have from a cluster-scoped supplier. Such a collector may have no
    /// status to tell drift by. It is kept only where drift is left in place. In an orphaned claim, it is the digest of
    /// what is kept out.
    #[serde(skip)]
    pub(crate) digest: Option<u32>,
    /// The value that Fleet had before a policy replaced it. It comes back when nothing asks for the key any longer.
    #[serde(skip)]
    pub(crate) replaced: Option<Text>,
}

impl Claim {
    pub(crate) fn new(key: Text, kind: OwnerKind, owner: Text, provisional: bool) -> Self {
        Self { key, kind, owner, provisional, orphaned: false, digest: None, replaced: None }
    }

    /// The digest of a value. A record that Fleet has made anew for an ID has had no value.
    pub(crate) fn digest_of(value: &str, created: Option<Timestamp>) -> u32 {
        short(&format!("{:?} {value}", created.map(Timestamp::as_second)))
    }
}

/// The Collector object that a collector's claims were made for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Holder {
    pub(crate) key: Key,
    /// A digest of its UID; `None` in a claim from a journal, which has none.
    pub(crate) uid: Option<u32>,
    /// Whether the keys stay in Fleet when it goes.
    pub(crate) orphan: bool,
    /// When it was found to be gone.
    pub(crate) gone_since: Option<Timestamp>,
}

impl Holder {
    pub(crate) fn new(object: &Meta, orphan: bool) -> Self {
        Self { key: object.key.clone(), uid: Some(short(&object.uid)), orphan, gone_since: None }
    }

    pub(crate) fn is(&self, object: &Meta) -> bool {
        self.key == object.key && self.uid.is_none_or(|uid| uid == short(&object.uid))
    }
}

fn short(text: &str) -> u32 {
    let digest = Sha256::digest(text);
    u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
}

/// All claims on one collector. With none, it says that what its holder's status may still list is not ours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(super) claims: ArcIntern<Vec<Claim>>,
    holder: Option<Arc<Holder>>,
}

impl Record {
    /// Of two claims on one key, the first stays. A collector that has no object has no holder.
    pub(crate) fn new(mut claims: Vec<Claim>, holder: Option<Holder>) -> Self {
        claims.sort_by(|a, b| a.key.cmp(&b.key));
        claims.dedup_by(|a, b| a.key == b.key);
        Self { claims: ArcIntern::new(claims), holder: holder.map(Arc::new) }
    }

    /// The same claims for another holder.
    pub(crate) fn held_by(&self, holder: Option<Holder>) -> Self {
        Self { claims: self.claims.clone(), holder: holder.map(Arc::new) }
    }

    /// The same record, with the holder of `other` if that is equal, so that a backlog of writes does not double them.
    pub(crate) fn sharing_with(self, other: Option<&Self>) -> Self {
        match other.filter(|other| other.holder == self.holder) {
            Some(other) => Self { holder: other.holder.clone(), ..self },
            None => self,
        }
    }

    /// Sorted by key.
    pub(crate) fn claims(&self) -> &[Claim] {
        &self.claims
    }

    pub(crate) fn holder(&self) -> Option<&Holder> {
        self.holder.as_deref()
    }
}
