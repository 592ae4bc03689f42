//! Keeps Fleet as it is when an object is let go: a value that it had overridden does not take its place.
//!
//! Its claim is marked as orphaned, and notes the offer that it keeps out. It ends when anything else is offered.

use fleet_shared::resources::OwnerKind;

use super::{collector::Assignment, layers::Stage, objects::Objects, offers::Offer};
use crate::{
    claims::{Claim, Record},
    fleet::RemoteCollector,
    interned::Text,
};

fn orphan(claim: &Claim) -> Claim {
    Claim { orphaned: true, ..Claim::new(claim.key.clone(), claim.kind, claim.owner.clone(), false) }
}

/// The claims once those of the cluster-scoped suppliers that have been let go are orphaned, if there are any such.
pub(super) fn after_suppliers(record: &Record, objects: &Objects) -> Option<Vec<Claim>> {
    let is_let_go = |claim: &Claim| {
        let is_live = claim.kind.is_fleet_wide() && !claim.orphaned;
        is_live && matches!(objects.stage(claim.kind, &claim.owner), Some(Stage::New | Stage::Gone))
    };
    let all = record.claims();
    let follow = |claim: &Claim| if is_let_go(claim) { orphan(claim) } else { claim.clone() };
    all.iter().any(is_let_go).then(|| all.iter().map(follow).collect())
}

/// The claims once the collector's own object is let go. Only a cluster-scoped supplier can have been overridden.
pub(super) fn after_collector(record: Option<&Record>, objects: &Objects) -> Vec<Claim> {
    let mut kept = Vec::new();
    for claim in record.into_iter().flat_map(Record::claims) {
        if claim.kind.is_fleet_wide() {
            kept.push(claim.clone());
        } else if objects.fleet_wide().is_some() {
            // It has to outlast the holder, as the claims of this kind do. No policy has the empty name.
            kept.push(Claim { kind: OwnerKind::ClusterAttributePolicy, owner: Text::default(), ..orphan(claim) });
        }
    }
    kept
}

/// The orphaned claim as it is to be, if it still keeps one of `offers` out.
pub(super) fn standing(claim: &Claim, offers: &[Offer], remote: &RemoteCollector) -> Option<Claim> {
    let in_fleet = remote.remote_attributes.get(&claim.key)?;
    let mut offered = offers.iter().filter(|offer| *offer.key() == claim.key);
    let wanted = match claim.digest {
        None => offered.find_map(Offer::value).filter(|wanted| !is_successor(wanted, claim))?,
        Some(_) => match offered.next()? {
            Offer::Value(wanted) => wanted,
            Offer::Hold(_) => return Some(claim.clone()),
        },
    };
    let offer = format!("{:?} {} {}", wanted.kind, wanted.owner, wanted.value);
    let digest = Claim::digest_of(&offer, remote.created_at);
    let keeps_it_out = wanted.value != *in_fleet && claim.digest.is_none_or(|noted| noted == digest);
    keeps_it_out.then(|| Claim { digest: Some(digest), ..claim.clone() })
}

/// Whether an offer comes from the orphan's manifest, applied again before anyone had looked at the collector.
fn is_successor(wanted: &Assignment, claim: &Claim) -> bool {
    if claim.owner.is_empty() {
        return !wanted.kind.is_fleet_wide();
    }
    (wanted.kind, &wanted.owner) == (claim.kind, &claim.owner)
}
