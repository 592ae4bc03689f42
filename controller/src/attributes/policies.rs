//! Keeps the RemoteAttributePolicies, and their statuses.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    attributes::objection,
    conditions::{self, Conditions, READY},
    resources::{Kind, OwnerKind, RemoteAttributePolicySpec, RemoteAttributePolicyStatus},
    text::counted,
    watch::Key,
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    layers::{Layers, Policy},
    reach::{Reach, STATUS_CAP, Survey, TRUNCATED},
};
use crate::{
    cluster::{Notice, Object, Report, Reporter, Reports, Write},
    reason::Reason,
    setback::{Setback, summarise},
};

const NO_MATCH: &str = "the selector matches no Collector in this namespace";

pub(super) type PolicyObject = Object<RemoteAttributePolicySpec, RemoteAttributePolicyStatus>;

pub(super) struct Policies {
    objects: BTreeMap<Key, PolicyObject>,
    /// What the last survey found, for those whose stored status says otherwise.
    unwritten: BTreeMap<Key, (RemoteAttributePolicyStatus, Option<Setback>)>,
    reporter: Reporter,
}

impl Policies {
    pub(super) fn new(writers: usize) -> Self {
        let reporter = Reporter::new(Kind::RemoteAttributePolicy, writers);
        Self { objects: BTreeMap::new(), unwritten: BTreeMap::new(), reporter }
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

    /// The policy `key` as a layer.
    pub(super) fn layer(&self, key: &Key) -> Option<Policy> {
        self.objects.get(key).map(|object| Policy::new(key, &object.spec))
    }

    /// Works out the status of each policy of a namespace.
    pub(super) fn take_survey(&mut self, namespace: &Arc<str>, layers: &Layers, survey: &mut Survey, now: Timestamp) {
        let first = Key { namespace: Arc::clone(namespace), name: "".into() };
        for (key, object) in self.objects.range(first..).take_while(|(key, _)| key.namespace == *namespace) {
            let Some(policy) = layers.policy(&key.name) else { continue };
            let next = match survey.take(OwnerKind::RemoteAttributePolicy, &policy.owner) {
                Ok(reach) => Some(status(object, policy, reach, now)),
                Err(setback) => setback.and_then(|setback| status_without_reach(object, setback, now)),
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

    pub(super) fn written(&mut self, key: &Key, now: Instant) {
        self.reporter.written(key, now);
    }

    /// Takes the policies whose writes have had no echo in time.
    pub(super) fn overdue(&mut self, now: Instant) -> Vec<Key> {
        self.reporter.overdue(now)
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.reporter.wake_at()
    }
}

type Next = (RemoteAttributePolicyStatus, Option<Setback>);

/// A policy that Fleet is known to have stays Ready while nobody's attributes are known.
fn status_without_reach(object: &PolicyObject, setback: Setback, now: Timestamp) -> Option<Next> {
    let stored = &object.status;
    let generation = object.meta.generation;
    if conditions::is_ready(&stored.conditions, generation) {
        return None;
    }
    let conditions = summarise(Conditions::after(&stored.conditions, generation, now), Err(&setback)).build();
    Some((RemoteAttributePolicyStatus { conditions, observed_generation: generation, ..stored.clone() }, Some(setback)))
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
    let count = reach.ids.len();
    let setback = fault(policy).or(reach.shortfall);
    let conditions = Conditions::after(&object.status.conditions, object.meta.generation, now);
    let conditions = match &setback {
        Some(setback) => summarise(conditions, Err(setback)),
        None if count == 0 => {
            let reason = Reason::NoMatch.name();
            summarise(conditions, Ok((reason, NO_MATCH))).with(READY, false, reason, NO_MATCH)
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
    let status = RemoteAttributePolicyStatus {
        matched_collector_ids: reach.ids.iter().take(STATUS_CAP).map(ToString::to_string).collect(),
        matched_count: count as i32,
        observed_generation: object.meta.generation,
        conditions: conditions.with(Reason::Truncated.name(), is_truncated, reason.name(), note).build(),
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
