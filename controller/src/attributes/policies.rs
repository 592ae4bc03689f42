//! Keeps the policies of one kind, and their statuses.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    attributes::objection,
    conditions::{self, Conditions, READY},
    resources::{ClusterAttributePolicySpec, InForce, OwnerKind, RemoteAttributePolicyStatus},
    text::counted,
    watch::Key,
};
use jiff::Timestamp;

use super::{
    holds::SupplierEdits,
    layers::{Layers, Policy, Stage},
    reach::{Reach, STATUS_CAP, Survey, TRUNCATED},
};
use crate::{
    cluster::{Notice, Object, Report, Reporter, Reports, Write},
    reason::Reason,
    setback::{Setback, summarise},
};

const NO_MATCH: &str = "the selector matches no Collector in this namespace";
const NO_MATCH_IN_FLEET: &str = "the selector matches no collector that Fleet lists";

/// A namespaced policy reads as a cluster-scoped one that leaves its own fields out.
pub(super) type PolicyObject = Object<ClusterAttributePolicySpec, RemoteAttributePolicyStatus>;

pub(super) struct Policies {
    kind: OwnerKind,
    objects: BTreeMap<Key, PolicyObject>,
    /// What the last survey found, for those whose stored status says otherwise.
    unwritten: BTreeMap<Key, (RemoteAttributePolicyStatus, Option<Setback>)>,
    pub(super) reporter: Reporter,
}

impl Policies {
    pub(super) fn new(kind: OwnerKind, writers: usize) -> Self {
        let reporter = Reporter::new(kind.kind(), writers);
        Self { kind, objects: BTreeMap::new(), unwritten: BTreeMap::new(), reporter }
    }

    /// Takes a version of an object, or its end, and says whether it asks for something else now.
    pub(super) fn take(&mut self, key: &Key, object: Option<PolicyObject>) -> bool {
        self.reporter.echoed(key);
        self.unwritten.remove(key);
        let spec_of = |object: &PolicyObject| (object.meta.uid.clone(), object.meta.generation);
        let has_changed = object.as_ref().map(spec_of) != self.objects.get(key).map(spec_of);
        match object {
            Some(object) => self.objects.insert(key.clone(), object),
            None => self.objects.remove(key),
        };
        has_changed
    }

    /// Works out the status of each policy of a namespace.
    pub(super) fn take_survey(
        &mut self,
        namespace: &Arc<str>,
        layers: &Layers,
        survey: &mut Survey,
        edits: &SupplierEdits,
        now: Timestamp,
    ) {
        let first = Key { namespace: Arc::clone(namespace), name: "".into() };
        for (key, object) in self.objects.range(first..).take_while(|(key, _)| key.namespace == *namespace) {
            let is_active = |policy: &&Arc<Policy>| layers.stage(self.kind, &policy.owner) == Stage::Active;
            let Some(policy) = layers.policy(&key.name).filter(is_active) else { continue };
            let next = match (edits.wait(self.kind, key), survey.take(self.kind, &policy.owner)) {
                (Some(setback), reach) => {
                    let in_force = layers.version(self.kind, &key.name).cloned();
                    setback
                        .or(reach.err().flatten())
                        .map(|setback| status_without_reach(object, setback, in_force, now))
                }
                (None, Ok(reach)) => Some(status(object, policy, reach, now)),
                // One that Fleet is known to have stays Ready while nobody's attributes are known.
                (None, Err(_)) if conditions::is_ready(&object.status.conditions, object.meta.generation) => None,
                (None, Err(setback)) => setback.map(|setback| status_without_reach(object, setback, None, now)),
            };
            match next.filter(|(status, _)| *status != object.status) {
                Some(next) => self.unwritten.insert(key.clone(), next),
                None => self.unwritten.remove(key),
            };
        }
    }

    /// Writes statuses, as far as there is room.
    pub(super) fn report(&mut self, reports: &mut Reports) {
        while self.reporter.has_room()
            && let Some((key, (status, setback))) = self.unwritten.pop_first()
        {
            let Some(object) = self.objects.get(&key) else { continue };
            let Some(write) = Write::status_if_changed(&object.status, &status) else { continue };
            let outcome = setback.as_ref().map_or(Ok(Reason::Matched), Err);
            self.reporter.report(&object.meta, Report { write, outcome, notices: notices(object, &status) }, reports);
        }
    }
}

type Next = (RemoteAttributePolicyStatus, Option<Setback>);

fn status_without_reach(object: &PolicyObject, setback: Setback, in_force: Option<InForce>, now: Timestamp) -> Next {
    let stored = &object.status;
    let observed_generation = object.meta.generation;
    let conditions = summarise(Conditions::after(&stored.conditions, observed_generation, now), Err(&setback)).build();
    (RemoteAttributePolicyStatus { conditions, observed_generation, in_force, ..stored.clone() }, Some(setback))
}

/// What is wrong with the policy itself.
fn fault(policy: &Policy) -> Option<Setback> {
    if let Err(why) = &policy.selector.matchers {
        return Some(Reason::InvalidSelector.stalled(why));
    }
    let (key, why) = policy.attributes.iter().find_map(|(key, value)| Some((key, objection(key, value)?)))?;
    Some(Reason::ValidationError.stalled(format!("{key} is not set, because {why}")))
}

fn status(object: &PolicyObject, policy: &Policy, reach: Reach, now: Timestamp) -> Next {
    let count = reach.count;
    let blind_spot = reach.blind_spot();
    let is_fleet_wide = object.meta.key.namespace.is_empty();
    // In a large fleet some newcomer is always on its way, so once it is Ready, that does not count.
    let stays_ready = is_fleet_wide && conditions::is_ready(&object.status.conditions, object.meta.generation);
    let shortfall = reach.shortfall.filter(|shortfall| !stays_ready || shortfall.reason != Reason::Applying);
    let setback = fault(policy).or(shortfall);
    let conditions = Conditions::after(&object.status.conditions, object.meta.generation, now);
    let conditions = match &setback {
        Some(setback) => summarise(conditions, Err(setback)),
        None if count == 0 => {
            let reason = Reason::NoMatch.name();
            let message = if is_fleet_wide { NO_MATCH_IN_FLEET } else { NO_MATCH };
            let message = blind_spot.map_or(message.into(), |why| format!("{message}: {why}"));
            summarise(conditions, Ok((reason, &message))).with(READY, false, reason, &message)
        }
        None if is_fleet_wide => {
            summarise(conditions, Ok((Reason::Matched.name(), "Fleet has the attributes that this policy wins")))
        }
        None => {
            let collectors = counted(count, "collector");
            let message = format!(
                "Fleet has the attributes that this policy wins, on {collectors} as far as they are registered"
            );
            summarise(conditions, Ok((Reason::Matched.name(), &message)))
        }
    };
    let is_truncated = count > STATUS_CAP;
    let (reason, note) = if is_truncated {
        (Reason::MatchedIDsTruncated, TRUNCATED)
    } else {
        (Reason::NotTruncated, "every ID is listed")
    };
    let conditions = match is_fleet_wide {
        true => conditions,
        false => conditions.with(Reason::Truncated.name(), is_truncated, reason.name(), note),
    };
    let status = RemoteAttributePolicyStatus {
        matched_collector_ids: reach.ids.iter().take(STATUS_CAP).map(ToString::to_string).collect(),
        matched_count: count as i32,
        observed_generation: object.meta.generation,
        in_force: None,
        conditions: conditions.build(),
    };
    (status, setback)
}

/// One event for each condition whose reason has changed.
fn notices(object: &PolicyObject, status: &RemoteAttributePolicyStatus) -> Vec<Notice> {
    let mut notices = Vec::new();
    for condition in &status.conditions {
        let before = conditions::find(&object.status.conditions, &condition.type_);
        if before.is_some_and(|before| before.reason == condition.reason) {
            continue;
        }
        let note = &condition.message;
        match condition.reason.parse() {
            Ok(Reason::MatchedIDsTruncated) => notices.push(Notice::warning(Reason::Truncated, note)),
            _ if condition.type_ != READY => {}
            Ok(Reason::Matched) => notices.push(Notice::normal(Reason::Synced, note)),
            Ok(Reason::Applying) | Err(_) => {}
            Ok(reason) => notices.push(Notice::warning(reason, note)),
        }
    }
    notices
}
