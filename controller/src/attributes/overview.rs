//! The status of policies and syncs: whom each reaches, and whether Fleet has its values there.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use fleet_shared::{
    attributes::objection,
    conditions::{Conditions, READY},
    resources::{Kind, OwnerKind, RemoteAttributePolicySpec, RemoteAttributePolicyStatus},
    text::counted,
    watch::Key,
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    assess::{Assessment, View},
    engine::{Engine, with_view},
    layers::Policy,
    selector::Subject,
};
use crate::{
    cluster::{Events, Object, Outbox, Write},
    context::Context,
    fleet::Op,
    interned::Text,
    setback::{Setback, summarise},
};

/// The most IDs in a status.
pub(super) const STATUS_CAP: usize = 1000;

pub(super) type PolicyObject = Object<RemoteAttributePolicySpec, RemoteAttributePolicyStatus>;

pub(super) struct Overview {
    pub(super) policies: BTreeMap<Key, PolicyObject>,
    pub(super) sync_outbox: Outbox,
    policy_outbox: Outbox,
    events: Events,
    stale: bool,
    /// A survey reads every collector, so there is a pause after each that grows with its cost.
    not_before: Instant,
    /// Writes that found no room in the outbox.
    waiting: Vec<(crate::cluster::Meta, Write)>,
}

/// What one policy or sync reaches.
#[derive(Debug, Default)]
pub(super) struct Reach<'a> {
    /// The selected IDs, sorted.
    pub(super) ids: Vec<&'a Text>,
    /// When the youngest of those collectors that a sync has no record for appeared.
    pub(super) youngest_uncovered: Option<Timestamp>,
    /// Why Fleet lacks one of its winning values.
    pub(super) shortfall: Option<Setback>,
}

impl Overview {
    pub(super) fn new(context: &Context, writers: usize) -> Self {
        Self {
            policies: BTreeMap::new(),
            sync_outbox: Outbox::new(&context.cluster, Kind::ExternalAttributeSync, usize::MAX),
            policy_outbox: Outbox::new(&context.cluster, Kind::RemoteAttributePolicy, writers),
            events: Events::new(&context.cluster, Kind::RemoteAttributePolicy),
            stale: true,
            not_before: Instant::now(),
            waiting: Vec::new(),
        }
    }

    pub(super) fn disturb(&mut self) {
        self.stale = true;
    }

    /// Waits until a write has ended, or is to be tried again.
    pub(super) async fn written(&mut self) {
        let again = tokio::select! {
            again = self.policy_outbox.next() => again,
            again = self.sync_outbox.next() => again,
        };
        self.stale |= again.is_some();
        self.flush();
    }

    fn flush(&mut self) {
        while self.policy_outbox.has_room()
            && let Some((meta, write)) = self.waiting.pop()
        {
            self.policy_outbox.send(&meta, write);
        }
    }
}

impl<'a> Reach<'a> {
    fn add(&mut self, id: &'a Text, supplier: (OwnerKind, &Text), unsettled: Option<&Assessment<'_>>) {
        self.ids.push(id);
        let Some(found) = unsettled.filter(|_| self.shortfall.as_ref().is_none_or(|known| known.reason == "Applying"))
        else {
            return;
        };
        let is_ours = |kind, owner: &Text| (kind, owner) == supplier;
        let waits = found.resolution.as_ref().is_none_or(|resolution| {
            let wins = |key: &Text| {
                resolution.assignments.iter().any(|ours| ours.key == *key && is_ours(ours.kind, &ours.owner))
            };
            if let Some((skipped, why)) =
                resolution.skipped.iter().find(|(skipped, _)| is_ours(skipped.kind, &skipped.owner))
            {
                self.shortfall = Some(Setback::waiting(
                    "ValidationError",
                    format!("{} is not set on {id}, because {why}", skipped.key),
                ));
            } else if let Some(key) = resolution.drifted.iter().find(|key| found.done && wins(key)) {
                self.shortfall = Some(Setback::waiting(
                    "Drifted",
                    format!("{key} was changed on {id} in Fleet, and --drift=report leaves it so"),
                ));
            }
            // A removal may be of a key that this object has just dropped.
            resolution.ops.iter().any(|op| wins(op.key()) || (matches!(op, Op::Remove(_)) && found.setback.is_none()))
        });
        if waits && !found.done {
            self.shortfall = Some(match &found.setback {
                Some(setback) => Setback::waiting(setback.reason, format!("on {id}: {}", setback.message)),
                None => Setback::waiting("Applying", "the attributes are on their way to Fleet"),
            });
        }
    }
}

impl Engine {
    /// Brings the statuses of policies and syncs up to date, or says when it will.
    pub(super) fn survey(&mut self) -> Option<Instant> {
        let began = Instant::now();
        if !self.overview.stale || began < self.overview.not_before {
            return self.overview.stale.then_some(self.overview.not_before);
        }
        self.overview.stale = false;
        self.context.tally.backlog(Kind::Collector, self.queue.calls());
        self.context.tally.conflicts(Kind::Collector, self.slots.values().map(|slot| slot.rivals().len()).sum());
        with_view!(self, view => {
            let mut reaches: HashMap<(OwnerKind, &Text), Reach<'_>> = HashMap::new();
            for (namespace, layers) in &self.estate.layers {
                for collector in self.estate.collectors_in(namespace).filter(|collector| view.controls.doomed_since(&collector.meta).is_none()) {
                    let (id, remote) = (&collector.id, view.listing.items.get(&collector.id));
                    let Some(slot) = self.slots.get(id).filter(|slot| collector.readable && slot.owner.as_ref() == Some(&collector.meta.key)) else { continue };
                    let subject = Subject { id, local: remote.map(|remote| &remote.local_attributes) };
                    let unsettled = (!slot.settled).then(|| view.assess(id, slot));
                    for (policy, _) in layers.policies_for(subject).into_iter().filter(|(_, certain)| *certain) {
                        let supplier = (OwnerKind::RemoteAttributePolicy, &policy.owner);
                        reaches.entry(supplier).or_default().add(id, supplier, unsettled.as_ref());
                    }
                    for sync in layers.syncs.values().filter(|sync| sync.selector.selects(subject) == Some(true)) {
                        let supplier = (OwnerKind::ExternalAttributeSync, &sync.owner);
                        let reach = reaches.entry(supplier).or_default();
                        reach.add(id, supplier, unsettled.as_ref());
                        if sync.records.as_ref().is_some_and(|records| !records.contains_key(id)) {
                            reach.youngest_uncovered = reach.youngest_uncovered.max(Some(collector.meta.created)).max(remote.and_then(|remote| remote.created_at));
                        }
                    }
                }
            }
            reaches.values_mut().for_each(|reach| reach.ids.sort_unstable());

            // Before the first list nobody's attributes are known, so only a failure can be reported.
            let unlisted = view.listing.listed_at.is_none().then(|| view.listing.error.as_ref().map(|error| Setback::failed("ListFailed", error)));
            self.overview.waiting.clear();
            for (key, object) in &self.overview.policies {
                let Some(policy) = self.estate.layers.get(&key.namespace).and_then(|layers| layers.policy(&key.name)) else { continue };
                let reach = reaches.remove(&(OwnerKind::RemoteAttributePolicy, &policy.owner)).unwrap_or_default();
                let Some((status, setback)) = policy_status(object, policy, reach, unlisted.as_ref()) else { continue };
                if let Some(write) = Write::status_if_changed(&object.status, &status).filter(|_| self.overview.policy_outbox.is_fresh(&object.meta)) {
                    self.overview.waiting.push((object.meta.clone(), write));
                    self.context.tally.outcome(Kind::RemoteAttributePolicy, setback.as_ref().map_or(Ok("Matched"), Err));
                    announce(&self.overview.events, object, &status);
                }
            }
            for (key, feed) in &mut self.feeds.all {
                let Some(sync) = self.estate.layers.get(&key.namespace).and_then(|layers| layers.syncs.get(&key.name)) else { continue };
                let reach = reaches.remove(&(OwnerKind::ExternalAttributeSync, &sync.owner)).unwrap_or_default();
                feed.report(sync, reach, unlisted.as_ref(), &self.feeds.voice, &mut self.overview.sync_outbox);
            }
        });
        self.overview.flush();
        self.overview.not_before = Instant::now() + (began.elapsed() * 10).max(Duration::from_millis(200));
        None
    }
}

fn policy_status(
    object: &PolicyObject,
    policy: &Policy,
    reach: Reach<'_>,
    unlisted: Option<&Option<Setback>>,
) -> Option<(RemoteAttributePolicyStatus, Option<Setback>)> {
    let (generation, count) = (object.meta.generation, reach.ids.len());
    let conditions = Conditions::after(&object.status.conditions, generation, Timestamp::now());
    if let Some(failure) = unlisted {
        let failure =
            failure.clone().filter(|_| !fleet_shared::conditions::is_ready(&object.status.conditions, generation))?;
        let conditions = summarise(conditions, Err(&failure)).build();
        return Some((
            RemoteAttributePolicyStatus { conditions, observed_generation: generation, ..object.status.clone() },
            Some(failure),
        ));
    }
    let refused = policy
        .attributes
        .iter()
        .find_map(|(key, value)| Some(format!("{key} is not set, because {}", objection(key, value)?)));
    let setback = match &policy.selector.matchers {
        Err(why) => Some(Setback::stalled("InvalidSelector", why)),
        Ok(_) => refused.map(|why| Setback::stalled("ValidationError", why)).or(reach.shortfall),
    };
    let matched = format!(
        "Fleet has the attributes that this policy wins, on {} as far as they are registered",
        counted(count, "collector")
    );
    let conditions = match &setback {
        None if count == 0 => summarise(conditions, Ok(("NoMatch", NO_MATCH))).with(READY, false, "NoMatch", NO_MATCH),
        _ => summarise(conditions, setback.as_ref().map_or(Ok(("Matched", &matched)), Err)),
    };
    let (reason, note) =
        if count > STATUS_CAP { ("MatchedIDsTruncated", TRUNCATED) } else { ("NotTruncated", "every ID is listed") };
    let status = RemoteAttributePolicyStatus {
        matched_collector_ids: reach.ids.iter().take(STATUS_CAP).map(ToString::to_string).collect(),
        matched_count: count as i32,
        observed_generation: generation,
        conditions: conditions.with("Truncated", count > STATUS_CAP, reason, note).build(),
    };
    Some((status, setback))
}

const NO_MATCH: &str = "the selector matches no Collector in this namespace";
pub(super) const TRUNCATED: &str = "only the first 1,000 are listed here; all of them get the attributes";

/// One event for each condition whose reason has changed.
fn announce(events: &Events, object: &PolicyObject, status: &RemoteAttributePolicyStatus) {
    let is_news =
        |kind: &str, reason: &str| object.status.conditions.iter().all(|old| old.type_ != kind || old.reason != reason);
    for condition in status.conditions.iter().filter(|new| is_news(&new.type_, &new.reason)) {
        match (condition.type_.as_str(), condition.reason.as_str()) {
            (READY, "Matched") => events.normal(&object.meta, "Synced", &condition.message),
            (READY, "Applying") => {}
            (READY, reason) => events.warning(&object.meta, reason, &condition.message),
            (_, "MatchedIDsTruncated") => events.warning(&object.meta, "Truncated", &condition.message),
            _ => {}
        }
    }
}
