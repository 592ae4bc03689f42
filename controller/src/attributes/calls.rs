//! Sends a batch, and learns from how it went.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::resources::{Kind, keys::COLLECTOR_FINALIZER};
use tokio::time::Instant;

use super::{
    assess::{View, call_failure, has_odd_key},
    collector::Assignment,
    engine::{Engine, with_view},
    journal::Claim,
    queue::Job,
};
use crate::{
    fleet::{
        Fault, Fleet, FleetError, RemoteCollector,
        budget::{Lane, Turn},
    },
    interned::Text,
    setback::backoff,
};

/// A batch whose call has ended.
pub(super) struct Done {
    job: Arc<Job>,
    members: Vec<Member>,
    /// The journal entry that was stored for it.
    entry: Option<(Text, Vec<Claim>)>,
    /// After a whole replacement, the collector as it was written.
    answer: Result<Option<RemoteCollector>, FleetError>,
}

struct Member {
    id: Text,
    /// What is ours once the batch is in.
    ours: Box<[Assignment]>,
    repair: bool,
}

impl Engine {
    pub(super) fn start(&mut self, turn: Turn) {
        let Some((job, ids)) = self.queue.take() else { return };
        let (mut members, mut claims, mut profile) = (Vec::new(), Vec::<Claim>::new(), (None, None));
        with_view!(self, view => for id in &ids {
            let slot = self.slots.entry(id.clone()).or_default();
            let found = view.assess(id, slot);
            let resolution = found.resolution.unwrap_or_default();
            if let Some(owner) = found.owner.filter(|owner| owner.meta.deleted.is_none()) {
                profile = (owner.name.clone(), owner.wanted_switch());
                let stored = owner.owners.iter().filter(|_| owner.meta.has(COLLECTOR_FINALIZER));
                let recorded = stored.chain(slot.journaled.iter().flat_map(|journaled| &journaled.keys));
                let is_new = |ours: &&Assignment| job.ops.iter().any(|op| *op.key() == ours.key) && recorded.clone().all(|known| known.key != ours.key);
                let keys: BTreeMap<_, _> = resolution.assignments.iter().filter(is_new).map(|ours| (ours.key.clone(), ours.kind)).collect();
                let (orphan, member) = (view.orphans(owner), (id.clone(), owner.meta.key.namespace.clone(), owner.meta.key.name.clone()));
                match claims.iter_mut().find(|claim| claim.keys == keys && claim.orphan == orphan) {
                    Some(claim) => claim.collectors.push(member),
                    None => claims.extend((!keys.is_empty()).then(|| Claim { keys, orphan, collectors: vec![member] })),
                }
            }
            slot.calling = true;
            members.push(Member { id: id.clone(), repair: resolution.is_repair(), ours: resolution.assignments.into() });
        });

        let entry = (!claims.is_empty()).then(|| self.journal.write(&claims));
        let fleet = self.context.fleet.clone();
        self.calls.spawn(async move {
            let entry = match entry {
                None => None,
                Some((name, write)) => match write.await {
                    Ok(()) => Some((name, claims)),
                    Err(why) => {
                        let error = FleetError {
                            fault: Fault::Barred,
                            code: "canceled",
                            message: format!("cannot record the claim in the journal: {why}"),
                        };
                        return Done { job, members, entry: None, answer: Err(error) };
                    }
                },
            };
            let answer = if job.whole {
                replace(&fleet, turn, &ids[0], &job, profile).await.map(Some)
            } else {
                fleet.bulk_update(turn, &ids, &job.ops).await.map(|()| None)
            };
            Done { job, members, entry, answer }
        });
    }

    pub(super) fn finish(&mut self, Done { job, members, entry, answer }: Done) {
        if let Some((name, claims)) = entry {
            for claim in claims {
                claim.collectors.iter().for_each(|(id, ..)| self.claim(id, &name, &claim.keys, claim.orphan));
            }
        }
        for member in &members {
            self.slots.entry(member.id.clone()).or_default().calling = false;
            self.dirty.insert(member.id.clone());
        }
        let mut replaced = match answer {
            Ok(replaced) => replaced,
            Err(error) => return self.fail(&job, &members, &error),
        };
        tracing::info!(collectors = members.len(), operations = job.ops.len(), "wrote attributes");
        self.largest_accepted = self.largest_accepted.max(members.len());
        self.snapshot.amend(|listing| {
            for Member { id, .. } in &members {
                if let Some(now) =
                    replaced.take().or_else(|| listing.items.get(id).map(|before| before.after(&job.ops)))
                {
                    listing.learn(id, Some(now));
                }
            }
        });
        self.context.tally.repaired(Kind::Collector, members.iter().filter(|member| member.repair).count());
        // One event for each of thousands would cost the API server more than the statuses do.
        let few = members.len() <= 10;
        for Member { id, ours, repair } in members {
            let slot = self.slots.entry(id).or_default();
            slot.written = slot.owner.is_some().then_some(ours);
            slot.forgive();
            if repair {
                slot.rare_mut().repairs.record(self.context.resync);
            }
            if let Some(owner) = slot.owner.as_ref().and_then(|key| self.estate.collectors.get(key)).filter(|_| few) {
                self.events.normal(
                    &owner.meta,
                    "AttributesUpdated",
                    &format!("changed {}", fleet_shared::text::counted(job.ops.len(), "attribute")),
                );
            }
        }
    }

    /// Lists again, then halves the batch, so that one collector cannot hold back the rest.
    fn fail(&mut self, job: &Job, members: &[Member], error: &FleetError) {
        let (size, fault) = (members.len(), error.fault);
        tracing::warn!(collectors = size, %error, "a batch failed");
        if fault == Fault::OverLimit && size > self.largest_accepted.max(1) {
            self.queue.limit = (size / 2).max(self.largest_accepted).min(self.queue.limit);
            return;
        }
        let everyones = matches!(fault, Fault::RateLimited | Fault::Barred) || error.code == "unavailable";
        let needs_list = match fault {
            Fault::Unknown => Some(self.snapshot.refresh_settled()),
            _ if !everyones && (job.cohort == 0 || size == 1 || fault == Fault::NotFound) => {
                Some(self.snapshot.refresh())
            }
            _ => None,
        };
        // The list may explain a first failure, so only a second one splits the batch.
        let splits = !everyones && job.cohort != 0 && size > 1;
        let (cohort, longest) = (fastrand::u64(1..u64::MAX), self.context.longest_backoff());
        let failures =
            1 + self.slots.get(&members[0].id).and_then(|slot| slot.rare.as_ref()).map_or(0, |rare| rare.failures);
        let again = Instant::now() + backoff(failures, longest);
        for (index, Member { id, .. }) in members.iter().enumerate() {
            let slot = self.slots.entry(id.clone()).or_default();
            let owner = slot.owner.as_ref().and_then(|key| self.estate.collectors.get(key));
            let rare = slot.rare_mut();
            rare.needs_list = rare.needs_list.max(needs_list);
            if !everyones {
                rare.cohort = cohort + u64::from(splits && index >= size / 2);
            }
            if everyones || (size == 1 && job.cohort != 0) {
                (rare.failures, rare.again) = (failures, Some(again));
                rare.whole |= fault == Fault::Invalid && has_odd_key(&job.ops);
                // A single hiccup of a large batch is not worth a thousand status writes.
                if size <= 10 || failures > 2 {
                    rare.failure = Some(call_failure(error, owner.is_none_or(|owner| owner.meta.deleted.is_some())));
                }
            }
            if let Some(owner) = owner.filter(|_| size == 1 && fault == Fault::RateLimited) {
                self.events.warning(&owner.meta, "RateLimited", &error.message);
            }
        }
        self.context.tally.outcome(Kind::Collector, Err(&call_failure(error, false)));
    }
}

/// `UpdateCollector` replaces every attribute, so it starts from a read that is as fresh as can be.
async fn replace(
    fleet: &Fleet,
    turn: Turn,
    id: &str,
    job: &Job,
    (name, enabled): (Option<Text>, Option<bool>),
) -> Result<RemoteCollector, FleetError> {
    let gone = || FleetError {
        fault: Fault::NotFound,
        code: "not_found",
        message: "Fleet no longer has this collector".into(),
    };
    let fresh = fleet.get_collector(turn, id).await?.ok_or_else(gone)?.after(&job.ops);
    let wanted =
        RemoteCollector { name: name.unwrap_or(fresh.name.clone()), enabled: enabled.or(fresh.enabled), ..fresh };
    fleet.update_collector(fleet.budget.turn(Lane::Edit).await, &wanted).await.map(|()| wanted)
}
