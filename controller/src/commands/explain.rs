//! `fleet-controller explain`: why one collector has its attributes and its pipelines.

use std::collections::BTreeSet;

use anyhow::Result;
use fleet_shared::{matchers::Matcher, startup::metrics::Metrics};

use super::{
    forecast,
    inventory::{ATTRIBUTE_KINDS, Inventory},
    listing::list,
    overlay::Overlay,
    reach::{Audience, Exclusion},
    terminal::{Output, printable, tell},
};
use crate::{
    attributes::{
        collector::Assignment,
        resolve::{Offer, offers},
    },
    flags::Flags,
    fleet::{Fleet, RemoteCollector, RemotePipeline, budget::Lane},
    interned::Text,
};

pub(super) async fn run(id: &str, flags: &Flags, fleet: &Fleet) -> Result<Output> {
    let Some(remote) = fleet.get_collector(fleet.budget.turn(Lane::Edit).await, id).await? else {
        tell(&format!("Fleet has no collector with the ID {id}"));
        return Ok((String::new(), 1));
    };
    let (cluster, mut no_files) = (flags.cluster(&Metrics::default()).await?, Overlay::default());
    let (Inventory { attributes, .. }, pipelines) =
        tokio::try_join!(Inventory::read(&cluster, &ATTRIBUTE_KINDS, &mut no_files), list::<RemotePipeline>(fleet))?;
    let owner = forecast::claimants(&attributes).get(&remote.id).map(|line| line[0]);
    let offers = owner.map(|owner| offers(&attributes, owner, &remote, &owner.owners)).unwrap_or_default();
    let recorded = owner.map_or(&[][..], |owner| &owner.owners);

    let object = owner.map_or("no Collector object".into(), |owner| format!("the Collector {}", owner.meta.key));
    let mut lines = vec![format!("{id} ({:?}) has {object}.", remote.program()), String::new(), "Attributes".into()];
    let in_fleet = remote.local_attributes.iter().chain(remote.remote_attributes.iter()).map(|(key, _)| key);
    for key in in_fleet.chain(offers.iter().map(Offer::key)).collect::<BTreeSet<_>>() {
        lines.extend(attribute(key, &remote, &offers, recorded));
    }
    lines.extend([String::new(), "Pipelines".into()]);
    let mut verdicts: Vec<_> = pipelines.values().map(|pipeline| delivery(pipeline, &remote)).collect();
    verdicts.sort();
    lines.extend(verdicts);
    Ok((lines.iter().map(|line| printable(line) + "\n").collect(), 0))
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
            let origin = ours.map_or("set in Fleet by someone else".into(), |ours| from(ours) + ", to be withdrawn");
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
