//! `fleet-controller explain`: why one collector has its attributes and its pipelines.

use std::collections::BTreeSet;

use anyhow::Result;
use fleet_shared::{attributes::is_mark, matchers::Matcher, startup::metrics::Metrics};
use kube::api::ListParams;

use super::{
    forecast,
    inventory::{ATTRIBUTE_KINDS, Inventory},
    listing::{list, patiently},
    overlay::Overlay,
    rollouts,
    terminal::{Output, printable, tell},
};
use crate::{
    attributes::{
        collector::Assignment,
        resolve::{Offer, Say, offers_for},
    },
    cluster::{Cluster, in_time},
    flags::Flags,
    fleet::{Audience, Exclusion, Filter, Fleet, Load, RemoteCollector, RemotePipeline},
    interned::Text,
    settings::Options,
};

pub(super) async fn run(id: &str, flags: &Flags, fleet: &Fleet) -> Result<Output> {
    let Some(remote) = patiently(fleet, |turn| fleet.get_collector(turn, id)).await? else {
        tell(&format!("Fleet has no collector with the ID {id}"));
        return Ok((String::new(), 1));
    };
    let cluster = flags.cluster(&Metrics::default()).await?;
    let (inventory, pipelines) = tokio::try_join!(read_objects(&cluster), list::<RemotePipeline>(fleet))?;
    let owner = forecast::claimants(&inventory.attributes).get(&remote.id).map(|line| line[0]);
    let recorded = &inventory.owned(owner, &remote, &Options::default());
    let offers = offers_for(&inventory.attributes, owner.map_or(Say::Silent, Say::Of), &remote, recorded);

    let object = owner.map_or("no Collector object".into(), |owner| format!("the Collector {}", owner.meta.key));
    let mut lines = vec![format!("{id} ({:?}) has {object}.", remote.program())];
    lines.extend([health(id, fleet).await, String::new(), "Attributes".into()]);
    let in_fleet = remote.local_attributes.iter().chain(remote.remote_attributes.iter()).map(|(key, _)| key);
    for key in in_fleet.chain(offers.iter().map(Offer::key)).collect::<BTreeSet<_>>() {
        lines.extend(attribute(key, &remote, &offers, recorded));
    }
    lines.extend([String::new(), "Pipelines".into()]);
    let mut verdicts: Vec<_> = pipelines.values().map(|pipeline| delivery(pipeline, &remote)).collect();
    verdicts.sort();
    lines.extend(verdicts);
    let rollouts = rollouts::of_collector(&remote, &pipelines);
    if !rollouts.is_empty() {
        lines.extend([String::new(), "Rollouts".into()].into_iter().chain(rollouts));
    }
    Ok((lines.iter().map(|line| printable(line) + "\n").collect(), 0))
}

/// A tenant may not be allowed to list the cluster-scoped kinds, and is told all the rest.
async fn read_objects(cluster: &Cluster) -> Result<Inventory> {
    let mut kinds = Vec::new();
    for kind in ATTRIBUTE_KINDS {
        let is_listable =
            async || in_time(cluster.api(kind, "").list_metadata(&ListParams::default().limit(1))).await.is_ok();
        if !kind.is_fleet_wide() || is_listable().await {
            kinds.push(kind);
        } else {
            tell(&format!("cannot list the {}; what they set may be shown as someone else's", kind.plural()));
        }
    }
    Inventory::read(cluster, &kinds, &mut Overlay::default()).await
}

/// The collector's last check-in, and what it said of its configuration.
async fn health(id: &str, fleet: &Fleet) -> String {
    let filter = Filter::Id(id.into());
    let mut token = String::new();
    let found = loop {
        let page = match patiently(fleet, |turn| fleet.list_health(turn, &filter, &token)).await {
            Ok(page) => page,
            Err(error) => return format!("Its last check-in is not known: {}.", error.why_health_is_unknown()),
        };
        let found = page.collectors.into_iter().find(|health| *health.collector.id == *id);
        match page.next.filter(|_| found.is_none()) {
            Some(next) => token = next,
            None => break found.unwrap_or_default(),
        }
    };
    let Some(last_seen) = found.last_seen else { return "It has never checked in.".into() };
    match found.load {
        Load::Applied => format!("It last checked in at {last_seen:.0}, and has loaded its configuration."),
        Load::Failed(error) => {
            format!("It last checked in at {last_seen:.0}, and cannot load its configuration: {error}")
        }
        Load::Unknown => {
            format!("It last checked in at {last_seen:.0}, and has not said that it has loaded its configuration.")
        }
    }
}

/// Every value that a key has somewhere, the strongest first.
fn attribute(key: &Text, remote: &RemoteCollector, offers: &[Offer], recorded: &[Assignment]) -> Vec<String> {
    let (in_fleet, ours) = (remote.remote_attributes.get(key), recorded.iter().find(|ours| ours.key == *key));
    let from = |ours: &Assignment| format!("from the {:?} {}", ours.kind, ours.owner);
    let describe = |offer: &'_ Offer| match offer {
        Offer::Value(wanted) => Some((wanted.value.clone(), from(wanted))),
        Offer::Hold(_) => {
            let supplier = ours.map_or("kept".into(), from);
            Some((in_fleet?.clone(), format!("{supplier}, whose present value is not known here")))
        }
    };
    let mut values: Vec<_> = offers.iter().filter(|offer| offer.key() == key).filter_map(describe).collect();
    match (values.first_mut(), in_fleet) {
        (Some((wanted, note)), Some(value)) if wanted != value => *note += &format!("; Fleet still has {value:?}"),
        (Some((_, note)), None) => *note += "; not in Fleet yet",
        (None, Some(value)) => {
            let other = if is_mark(key) { "the mark of a rollout" } else { "set in Fleet by someone else" };
            let origin = ours.map_or(other.into(), |ours| from(ours) + ", to be withdrawn");
            values.push((value.clone(), origin));
        }
        _ => {}
    }
    values.extend(remote.local_attributes.get(key).map(|value| (value.clone(), "reported by the collector".into())));
    let line = |(rank, (value, origin))| match rank {
        0 => format!("  {key} = {value:?}, {origin}"),
        _ => format!("      overrides {value:?}, {origin}"),
    };
    values.into_iter().enumerate().map(line).collect()
}

fn delivery(pipeline: &RemotePipeline, collector: &RemoteCollector) -> String {
    let (audience, name) = (Audience::of(pipeline), &pipeline.name);
    match audience.excludes(collector) {
        Some(Exclusion::Other(why)) => format!("  - {name}: {why}"),
        Some(Exclusion::Matcher(test)) => {
            format!("  - {name}: kept out by {test}, as {} is {:?}", test.name(), collector.effective(test.name()))
        }
        None => {
            let matchers: Vec<_> = audience.matchers.iter().flatten().map(Matcher::to_string).collect();
            format!("  + {name}: let in by {}", matchers.join(", "))
        }
    }
}
