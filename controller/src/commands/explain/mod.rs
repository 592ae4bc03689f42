//! `fleet-controller explain`: why one collector has its attributes and its pipelines.

mod explanation;
mod finding;
mod sight;
mod text;

use anyhow::Result;
use fleet_shared::{resources::Kind, watch::Stored};

use self::{
    explanation::{Explanation, Health},
    finding::Found,
    sight::Sight,
};
use super::{
    controller::Controller,
    listing::{list, patiently},
    terminal::{Output, tell},
};
use crate::{
    attributes::collector::CollectorObject,
    flags::{Flags, Format},
    fleet::{Filter, Fleet, RemotePipeline},
    rehearsal::{FleetCopy, NO_BRAKE, Rehearsal, Scene, without_rollouts},
    settings::Options,
};

pub(super) async fn run(wanted: &str, format: Format, typed: &Flags, fleet: &Fleet) -> Result<Output> {
    let controller = Controller::find(typed).await?;
    let mut sight = Sight::take(&controller).await?;
    let remote = match finding::find(wanted, &sight.objects, fleet).await? {
        Found::One(remote) => remote,
        Found::None(why) => {
            tell(&why);
            return Ok((String::new(), 1));
        }
    };
    let pipelines = list::<RemotePipeline>(fleet).await?;

    let is_its =
        |stored: &Stored| CollectorObject::read(stored.key(), stored).is_some_and(|object| object.id == remote.id);
    sight.objects.retain(|kind, stored| kind != Kind::Collector || is_its(stored));
    let before = FleetCopy {
        pipelines: without_rollouts(pipelines.clone()),
        collectors: [(remote.id.clone(), remote.clone())].into(),
        calls: 0,
    };
    // What is pending can be told only with the controller's own settings, and with all its objects in sight.
    let can_forecast = sight.is_whole && controller.why_unknown().is_none();
    let options = match can_forecast {
        true => controller.flags().options(&controller.cluster).await?,
        false => Options { namespaces: sight.namespaces, ..Options::default() },
    };
    let mut rehearsal = Rehearsal::start(Scene {
        options,
        kinds: sight.kinds,
        // A copy of one collector cannot show what the brake would hold.
        brake: NO_BRAKE,
        namespace: String::new(),
        cluster: sight.objects,
        claims: controller.claims().await.unwrap_or_default(),
        fleet: before.clone(),
    });

    let account = rehearsal.account(&remote);
    let mut explanation =
        Explanation::of(&remote, &account, &pipelines, sight.is_whole, health(&remote.id, fleet).await);
    if can_forecast {
        while rehearsal.run() && !rehearsal.take_fetches().is_empty() {}
        explanation.add_pending(&before, &rehearsal.fleet);
    }
    explanation.notes = sight.notes;
    explanation.notes.extend(controller.other_stack(fleet));
    explanation.notes.extend(controller.freeze().await);
    let text = match format {
        Format::Text => text::render(&explanation),
        Format::Json => serde_json::to_string_pretty(&explanation)? + "\n",
    };
    Ok((text, 0))
}

/// The collector's last check-in, and what it said of its configuration.
async fn health(id: &str, fleet: &Fleet) -> Health {
    let filter = Filter::Id(id.into());
    let mut token = String::new();
    loop {
        let page = match patiently(fleet, |turn| fleet.list_health(turn, &filter, &token)).await {
            Ok(page) => page,
            Err(error) => return Health::unknown(&error.why_health_is_unknown()),
        };
        let found = page.collectors.into_iter().find(|health| *health.collector.id == *id);
        match page.next.filter(|_| found.is_none()) {
            Some(next) => token = next,
            None => return Health::of(found.unwrap_or_default()),
        }
    }
}
