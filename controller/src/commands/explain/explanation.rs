//! What there is to say of one collector. This is the command's JSON.

use std::collections::BTreeSet;

use fleet_shared::{attributes::is_mark, matchers::Matcher, resources::CollectorType};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    attributes::{Account, collector::Assignment, resolve::Offer},
    commands::rollouts,
    delivery::Census,
    fleet::{self, Audience, Exclusion, Load, RemoteCollector, RemotePipeline, Scan, snapshot::Items},
    interned::Text,
    rehearsal::FleetCopy,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    pub(super) id: Text,
    pub(super) name: Text,
    #[serde(rename = "type")]
    pub(super) program: CollectorType,
    /// Its Collector, if it has one in sight.
    pub(super) object: Option<String>,
    /// Whether every object that the controller acts on is in sight.
    #[serde(rename = "complete")]
    pub(super) is_complete: bool,
    pub(super) health: Health,
    pub(super) attributes: Vec<Attribute>,
    pub(super) pipelines: Vec<Delivery>,
    pub(super) dependencies: Vec<String>,
    pub(super) rollouts: Vec<String>,
    /// What the controller has yet to do for it.
    pub(super) pending: Vec<String>,
    pub(super) notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Health {
    last_seen: Option<Timestamp>,
    /// `loaded`, `failed` or `unknown`.
    state: &'static str,
    pub(super) message: String,
}

#[derive(Debug, Serialize)]
pub(super) struct Attribute {
    pub(super) key: Text,
    /// The strongest first.
    pub(super) values: Vec<Candidate>,
}

#[derive(Debug, Serialize)]
pub(super) struct Candidate {
    pub(super) value: Text,
    pub(super) origin: String,
}

#[derive(Debug, Serialize)]
pub(super) struct Delivery {
    pub(super) name: String,
    pub(super) gets: bool,
    pub(super) why: String,
}

impl Health {
    pub(super) fn unknown(why: &str) -> Self {
        Self { last_seen: None, state: "unknown", message: format!("Its last check-in is not known: {why}.") }
    }

    pub(super) fn of(fleet::Health { last_seen, load, .. }: fleet::Health) -> Self {
        let (state, words) = match load {
            Load::Applied => ("loaded", "has loaded its configuration.".into()),
            Load::Failed(error) => ("failed", format!("cannot load its configuration: {error}")),
            Load::PollFailed => ("unknown", "has only said that its last poll has failed.".into()),
            Load::Unknown => ("unknown", "has not said that it has loaded its configuration.".into()),
        };
        let message = match last_seen {
            Some(last_seen) => format!("It last checked in at {last_seen:.0}, and {words}"),
            None => "It has never checked in.".into(),
        };
        Self { last_seen, state, message }
    }
}

impl Explanation {
    pub(super) fn of(
        remote: &RemoteCollector,
        account: &Account,
        pipelines: &Items<RemotePipeline>,
        is_complete: bool,
        health: Health,
    ) -> Self {
        let in_fleet = remote.local_attributes.iter().chain(remote.remote_attributes.iter()).map(|(key, _)| key);
        let keys: BTreeSet<&Text> = in_fleet.chain(account.offers.iter().map(Offer::key)).collect();
        let attributes = keys.into_iter().map(|key| attribute(key, remote, account, is_complete));
        let mut deliveries: Vec<_> = pipelines.values().map(|pipeline| delivery(pipeline, remote)).collect();
        deliveries.sort_by(|a, b| (!a.gets, &a.name).cmp(&(!b.gets, &b.name)));
        Self {
            id: remote.id.clone(),
            name: remote.name.clone(),
            program: remote.program(),
            object: account.object.as_ref().map(ToString::to_string),
            is_complete,
            health,
            attributes: attributes.filter(|attribute| !attribute.values.is_empty()).collect(),
            pipelines: deliveries,
            dependencies: dependencies(remote, pipelines),
            rollouts: rollouts::of_collector(remote, pipelines),
            pending: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Notes what a rehearsal has changed of this collector's configuration. Attributes say that themselves.
    pub(super) fn add_pending(&mut self, before: &FleetCopy, after: &FleetCopy) {
        let served = |fleet: &FleetCopy| {
            let Some(collector) = fleet.collectors.get(&self.id) else { return Vec::new() };
            fleet.pipelines.values().filter(|pipeline| Audience::of(pipeline).includes(collector)).cloned().collect()
        };
        let had = served(before);
        let has = served(after);
        for new in &has {
            match had.iter().find(|old| old.name == new.name) {
                None => self.pending.push(format!("+ {}: it is to get this pipeline", new.name)),
                Some(old) if old.contents != new.contents => {
                    self.pending.push(format!("~ {}: it is to get new contents", new.name));
                }
                Some(_) => {}
            }
        }
        for old in had.iter().filter(|old| has.iter().all(|new| new.name != old.name)) {
            self.pending.push(format!("- {}: it is to lose this pipeline", old.name));
        }
    }
}

/// Every value that a key has somewhere, the strongest first.
fn attribute(key: &Text, remote: &RemoteCollector, account: &Account, is_complete: bool) -> Attribute {
    let in_fleet = remote.remote_attributes.get(key);
    let ours = account.owned.iter().find(|ours| ours.key == *key);
    let from = |ours: &Assignment| format!("from the {:?} {}", ours.kind, ours.owner);
    let describe = |offer: &Offer| match offer {
        Offer::Value(wanted) => Some(Candidate { value: wanted.value.clone(), origin: from(wanted) }),
        Offer::Hold(_) => {
            let supplier = ours.map_or("kept".into(), from);
            let doubt =
                if is_complete { "whose present value is not known here" } else { "which is not visible to you" };
            Some(Candidate { value: in_fleet?.clone(), origin: format!("{supplier}, {doubt}") })
        }
    };
    let mut values: Vec<_> = account.offers.iter().filter(|offer| offer.key() == key).filter_map(describe).collect();
    match (values.first_mut(), in_fleet) {
        (Some(first), Some(value)) if first.value != *value => first.origin += &format!("; Fleet still has {value:?}"),
        (Some(first), None) => first.origin += "; not in Fleet yet",
        (None, Some(value)) => {
            let origin = match ours {
                Some(ours) => from(ours) + ", to be withdrawn",
                None if is_mark(key) => "the mark of a rollout".into(),
                None if is_complete => "set in Fleet by someone else".into(),
                None => "set in Fleet, or by an object that is not visible to you".into(),
            };
            values.push(Candidate { value: value.clone(), origin });
        }
        _ => {}
    }
    let local = remote.local_attributes.get(key);
    values.extend(local.map(|value| Candidate { value: value.clone(), origin: "reported by the collector".into() }));
    Attribute { key: key.clone(), values }
}

fn delivery(pipeline: &RemotePipeline, collector: &RemoteCollector) -> Delivery {
    let audience = Audience::of(pipeline);
    let exclusion = audience.excludes(collector);
    let why = match &exclusion {
        Some(Exclusion::Other(why)) => (*why).into(),
        Some(Exclusion::Matcher(test)) => {
            format!("kept out by {test}, as {} is {:?}", test.name(), collector.effective(test.name()))
        }
        None => {
            let matchers: Vec<_> = audience.matchers.iter().flatten().map(Matcher::to_string).collect();
            format!("let in by {}", matchers.join(", "))
        }
    };
    Delivery { name: pipeline.name.clone(), gets: exclusion.is_none(), why }
}

/// What the collector's pipelines read and do not find on it.
fn dependencies(collector: &RemoteCollector, pipelines: &Items<RemotePipeline>) -> Vec<String> {
    let mut census = Census::of(pipelines.values().map(|pipeline| &**pipeline));
    census.see(collector);
    let mut lines = Vec::new();
    for reader in pipelines.values().filter(|pipeline| Audience::of(pipeline).includes(collector)) {
        for unmet in census.unmet(&reader.id) {
            let mark = if unmet.is_fatal() { '!' } else { '~' };
            lines.push(format!("{mark} {} {}", reader.name, unmet.about_one()));
        }
    }
    lines.sort();
    lines
}
