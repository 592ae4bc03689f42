//! How a collector's claims follow its objects and Fleet. Each function gives a new record, and stores nothing.

use fleet_shared::resources::OwnerKind;
use jiff::Timestamp;

use super::{
    collector::{Assignment, CollectorObject, UNKNOWN_VALUE},
    resolve::Resolution,
};
use crate::{
    claims::{Claim, Holder, Record},
    fleet::{Op, RemoteCollector},
    interned::Text,
    settings::Options,
};

fn claim(ours: &Assignment, provisional: bool) -> Claim {
    let owner = if ours.kind == OwnerKind::Collector { Text::default() } else { ours.owner.clone() };
    Claim::new(ours.key.clone(), ours.kind, owner, provisional && !ours.kind.is_fleet_wide())
}

/// The claim that takes the place of `before`.
fn claim_after(before: Option<&Claim>, ours: &Assignment, provisional: bool) -> Claim {
    Claim { replaced: before.and_then(|before| before.replaced.clone()), ..claim(ours, provisional) }
}

fn claims(record: Option<&Record>) -> &[Claim] {
    record.map_or(&[], Record::claims)
}

fn holder(owner: &CollectorObject, options: &Options) -> Holder {
    Holder::new(&owner.meta, options.orphans(owner.deletion_policy))
}

/// What is still ours when the holder is no longer there.
fn bequest(record: &Record) -> Vec<Claim> {
    let Some(holder) = record.holder() else { return record.claims().to_vec() };
    record
        .claims()
        .iter()
        .filter(|claim| claim.kind.is_fleet_wide() || (claim.provisional && !holder.orphan))
        .cloned()
        .collect()
}

/// The claims of the cluster-scoped suppliers, which do not depend on any Collector.
pub(super) fn fleet_wide(record: Option<&Record>) -> Vec<Claim> {
    claims(record).iter().filter(|claim| claim.kind.is_fleet_wide()).cloned().collect()
}

/// The record of a collector that no object has. It needs a holder only for what the namespaced kinds have left.
fn left_over(claims: Vec<Claim>, holder: Option<Holder>) -> Option<Record> {
    let holder = holder.filter(|_| claims.iter().any(|claim| !claim.kind.is_fleet_wide()));
    (!claims.is_empty()).then(|| Record::new(claims, holder))
}

/// The record once `owner` has the ID; `None` if there is nothing to record.
pub(super) fn for_owner(record: Option<&Record>, owner: &CollectorObject, options: &Options) -> Option<Record> {
    let before = record.and_then(Record::holder);
    let mut kept = match (record, before) {
        (Some(record), Some(before)) if before.is(&owner.meta) => {
            if before.uid.is_some() {
                return Some(record.held_by(Some(holder(owner, options))));
            }
            record.claims().to_vec()
        }
        (_, Some(before)) if !options.sees(&before.key.namespace) => fleet_wide(record),
        _ => record.map(bequest).unwrap_or_default(),
    };
    // Earlier releases, and the Go operator, kept their claims in status.
    if !owner.recorded.in_conflict {
        let stored = owner.stored_owners().iter().filter(|ours| !ours.kind.is_fleet_wide());
        kept.extend(stored.map(|ours| claim(ours, false)));
    }
    let is_needed = !kept.is_empty() || !owner.stored_owners().is_empty();
    is_needed.then(|| Record::new(kept, Some(holder(owner, options))))
}

/// The record with its holder's present deletion policy, if `object` is that holder and the policy is another.
pub(super) fn with_policy(record: &Record, object: &CollectorObject, options: &Options) -> Option<Record> {
    let orphan = options.orphans(object.deletion_policy);
    let before =
        record.holder().filter(|holder| holder.orphan != orphan && object.readable && holder.is(&object.meta))?;
    Some(record.held_by(Some(Holder { orphan, ..before.clone() })))
}

/// The record once no object has the ID; `None` if nothing is left to withdraw.
pub(super) fn without_owner(record: &Record, options: &Options, now: Timestamp) -> Option<Record> {
    // Out of sight is not gone.
    let Some(before) = record.holder().filter(|holder| options.sees(&holder.key.namespace)) else {
        return Some(record.clone());
    };
    let kept = bequest(record);
    let holder = Holder { gone_since: before.gone_since.or(Some(now)), ..before.clone() };
    left_over(kept, Some(holder))
}

/// The claims that still stand, given what Fleet has and what is wanted there.
///
/// A key that Fleet has with the wanted value is ours without a write. One that is not wanted is no longer
/// ours once it is gone, or has the value that a policy had replaced.
pub(super) fn revised(
    record: Option<&Record>,
    remote: &RemoteCollector,
    resolution: &Resolution,
    options: &Options,
) -> Vec<Claim> {
    let known = claims(record);
    let wanted = &resolution.assignments;
    let mut standing = Vec::with_capacity(wanted.len());
    for ours in wanted.iter().filter(|ours| !resolution.held.contains(&ours.key)) {
        let before = known.iter().find(|claim| claim.key == ours.key);
        // Drift that is left in place passes to the new supplier, or the old one could never go.
        let is_inherited = options.report_drift
            && resolution.drifted.contains(&ours.key)
            && before.is_some_and(|before| before.kind.is_fleet_wide() || ours.kind.is_fleet_wide());
        if remote.remote_attributes.get(&ours.key) == Some(&ours.value) || is_inherited {
            let provisional = before.is_none_or(|before| before.provisional || before.kind.is_fleet_wide());
            let has_digest = options.report_drift && ours.kind.is_fleet_wide();
            let digest = has_digest.then(|| Claim::digest_of(&ours.value, remote.created_at));
            standing.push(Claim { digest, ..claim_after(before, ours, provisional) });
        }
    }
    let stands = |claim: &&Claim| {
        let in_fleet = remote.remote_attributes.get(&claim.key);
        in_fleet.is_some_and(|value| claim.replaced.as_ref() != Some(value))
            || wanted.iter().any(|ours| ours.key == claim.key)
            || resolution.held.contains(&claim.key)
    };
    standing.extend(known.iter().filter(|claim| !claim.orphaned).filter(stands).cloned());
    standing.extend_from_slice(&resolution.orphans);
    standing
}

/// Whose a record is to be.
#[derive(Clone, Copy)]
pub(super) enum Holding<'a> {
    Of(&'a CollectorObject),
    /// An object has the ID or may have it, but has no say now.
    Unchanged,
    Nobodys,
}

/// The record with these claims; `None` if there is nothing to record.
pub(super) fn with_claims(
    record: Option<&Record>,
    claims: Vec<Claim>,
    holding: Holding<'_>,
    options: &Options,
) -> Option<Record> {
    let before = record.and_then(Record::holder).cloned();
    match holding {
        _ if record.is_none() && claims.is_empty() => None,
        Holding::Of(owner) => Some(Record::new(claims, Some(holder(owner, options)))),
        Holding::Unchanged if before.is_some() => Some(Record::new(claims, before)),
        _ => left_over(claims, before),
    }
}

/// The record that has to be saved before `ops` may be sent, if that is another than the present one.
pub(super) fn before_write(
    record: Option<&Record>,
    ops: &[Op],
    (remote, wanted): (&RemoteCollector, &[Assignment]),
    holding: Holding<'_>,
    options: &Options,
) -> Option<Record> {
    let known = claims(record);
    let mut added = Vec::new();
    for key in ops.iter().map(Op::key) {
        let ours = wanted.iter().find(|ours| ours.key == *key);
        match (known.iter().find(|claim| claim.key == *key), ours) {
            (None, _) => added.extend(ours.map(|ours| first_claim(ours, remote))),
            // The old supplier could be orphaned before the next look, and would take the claim along.
            (Some(old), Some(ours)) if changes_hands(old, ours) => added.push(claim_after(Some(old), ours, true)),
            // After a crash, this write would look like drift, and where that is only reported it would stay.
            (Some(old), _) if old.digest.is_some() => added.push(Claim { digest: None, ..old.clone() }),
            (Some(old), _) if options.report_drift && !old.provisional && !old.kind.is_fleet_wide() => {
                added.push(Claim { provisional: true, ..old.clone() });
            }
            _ => {}
        }
    }
    if added.is_empty() {
        return None;
    }
    added.extend_from_slice(known);
    with_claims(record, added, holding, options).map(|next| next.sharing_with(record))
}

/// A policy is laid over what people have set, so its claim remembers that. Other suppliers take a key over for good.
fn first_claim(ours: &Assignment, remote: &RemoteCollector) -> Claim {
    let is_policy = matches!(ours.kind, OwnerKind::RemoteAttributePolicy | OwnerKind::ClusterAttributePolicy);
    let replaced = remote.remote_attributes.get(&ours.key).filter(|_| is_policy);
    Claim { replaced: replaced.cloned(), ..claim(ours, true) }
}

/// Whether a key goes to a cluster-scoped supplier from another.
fn changes_hands(old: &Claim, new: &Assignment) -> bool {
    new.kind.is_fleet_wide() && (old.kind, &old.owner) != (new.kind, &new.owner)
}

/// The record once status and finalizer have caught up with it, if that is another than the present one.
pub(super) fn confirmed(record: &Record) -> Option<Record> {
    if !record.claims().iter().any(|claim| claim.provisional) {
        return None;
    }
    let claims = record.claims().iter().map(|claim| Claim { provisional: false, ..claim.clone() });
    Some(Record::new(claims.collect(), record.holder().cloned()))
}

/// Every key that is ours, with the value that we last gave it if that is known from `written` or else from status.
pub(super) fn owned(
    record: Option<&Record>,
    written: Option<&[Assignment]>,
    owner: Option<&CollectorObject>,
) -> Vec<Assignment> {
    let assignment = |claim: &Claim| {
        let in_status = owner.filter(|_| !claim.provisional).map(CollectorObject::stored_owners);
        let known = written.or(in_status).unwrap_or_default().iter().find(|ours| ours.key == claim.key);
        let value = known.map_or_else(|| UNKNOWN_VALUE.into(), |ours| ours.value.clone());
        let supplier = match owner.filter(|_| claim.kind == OwnerKind::Collector) {
            Some(owner) => owner.meta.key.to_string().as_str().into(),
            None => claim.owner.clone(),
        };
        Assignment { key: claim.key.clone(), value, kind: claim.kind, owner: supplier }
    };
    claims(record).iter().filter(|claim| !claim.orphaned).map(assignment).collect()
}
