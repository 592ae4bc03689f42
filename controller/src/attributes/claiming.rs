//! How a collector's claims follow its objects and Fleet. Each function gives a new record, and stores nothing.

use fleet_shared::resources::OwnerKind;
use jiff::Timestamp;

use super::collector::{Assignment, CollectorObject};
use crate::{
    claims::{Claim, Holder, Record},
    fleet::{Op, RemoteCollector},
    interned::Text,
    settings::Options,
};

/// No value equals this one, so a claim whose write may not have landed cannot pass for drift.
const UNKNOWN_VALUE: &str = "\0";

fn claim(ours: &Assignment, provisional: bool) -> Claim {
    let owner = if ours.kind == OwnerKind::Collector { Text::default() } else { ours.owner.clone() };
    Claim { key: ours.key.clone(), kind: ours.kind, owner, provisional }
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
    record.claims().iter().filter(|claim| claim.provisional && !holder.orphan).cloned().collect()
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
        (_, Some(before)) if !options.sees(&before.key.namespace) => Vec::new(),
        _ => record.map(bequest).unwrap_or_default(),
    };
    // Earlier releases, and the Go operator, kept their claims in status.
    if !owner.recorded.in_conflict {
        kept.extend(owner.stored_owners().iter().map(|ours| claim(ours, false)));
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
    (!kept.is_empty()).then(|| Record::new(kept, Some(holder)))
}

/// The claims that still stand, given what Fleet has and what is `wanted` there.
///
/// A key that Fleet has with the wanted value is ours without a write. One that is neither there nor wanted is not.
pub(super) fn revised(record: Option<&Record>, remote: &RemoteCollector, wanted: &[Assignment]) -> Vec<Claim> {
    let known = claims(record);
    let mut standing = Vec::with_capacity(wanted.len());
    for ours in wanted.iter().filter(|ours| remote.remote_attributes.get(&ours.key) == Some(&ours.value)) {
        let provisional = known.iter().find(|claim| claim.key == ours.key).is_none_or(|claim| claim.provisional);
        standing.push(claim(ours, provisional));
    }
    let stands = |claim: &&Claim| {
        remote.remote_attributes.get(&claim.key).is_some() || wanted.iter().any(|ours| ours.key == claim.key)
    };
    standing.extend(known.iter().filter(stands).cloned());
    standing
}

/// The record with these claims; `None` if there is nothing to record.
pub(super) fn with_claims(
    record: Option<&Record>,
    claims: Vec<Claim>,
    owner: Option<&CollectorObject>,
    options: &Options,
) -> Option<Record> {
    match (record, owner) {
        (None, _) | (_, None) if claims.is_empty() => None,
        (_, Some(owner)) => Some(Record::new(claims, Some(holder(owner, options)))),
        (record, None) => Some(Record::new(claims, record.and_then(Record::holder).cloned())),
    }
}

/// The record that has to be saved before `ops` may be sent, if that is another than the present one.
pub(super) fn before_write(
    record: Option<&Record>,
    ops: &[Op],
    wanted: &[Assignment],
    owner: &CollectorObject,
    options: &Options,
) -> Option<Record> {
    let known = claims(record);
    let mut added = Vec::new();
    for key in ops.iter().map(Op::key) {
        match known.iter().find(|claim| claim.key == *key) {
            None => added.extend(wanted.iter().find(|ours| ours.key == *key).map(|ours| claim(ours, true))),
            // After a crash, this write would look like drift, and where that is only reported it would stay.
            Some(claim) if options.report_drift && !claim.provisional => {
                added.push(Claim { provisional: true, ..claim.clone() });
            }
            Some(_) => {}
        }
    }
    if added.is_empty() {
        return None;
    }
    added.extend_from_slice(known);
    Some(Record::new(added, Some(holder(owner, options))).sharing_with(record))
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
    claims(record).iter().map(assignment).collect()
}
