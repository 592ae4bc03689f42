//! `fleet-controller status`: a Pipeline's rollout, who has which version, and who fails with what.

mod picture;
mod text;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use fleet_shared::{
    resources::{Kind, PipelineSpec, PipelineStatus},
    startup,
    watch::Key,
};

use self::picture::{Picture, PipelineResource};
use super::{controller::Controller, terminal::Output};
use crate::{
    cluster::{Cluster, Object, in_time, words},
    flags::{Flags, Format, StatusOptions},
    fleet::Fleet,
};

/// Each picture costs calls that the controller could use, so one is made only this often, or when the status changes.
const REFRESH: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) async fn run(options: &StatusOptions, flags: &Flags, fleet: &Fleet) -> Result<Output> {
    let controller = Controller::find(flags).await?;
    let cluster = &controller.cluster;
    let key = match options.pipeline.split_once('/') {
        Some((namespace, name)) => Key::new(namespace, name),
        None => Key::new(&flags.own_namespace(cluster), &options.pipeline),
    };
    loop {
        let object = read(cluster, &key).await?;
        let mut picture = Picture::take(&object, fleet).await?;
        picture.notes.extend(neglect(&controller, &key));
        picture.notes.extend(controller.other_stack(fleet));
        picture.notes.extend(controller.freeze().await);
        let text = match options.format {
            Format::Text => picture.to_string(),
            Format::Json if options.watch => serde_json::to_string(&picture)? + "\n",
            Format::Json => serde_json::to_string_pretty(&picture)? + "\n",
        };
        if !options.watch || picture.is_ready || picture.is_stalled {
            return Ok((text, picture.needs_a_person().into()));
        }
        let gap = if matches!(options.format, Format::Text) { "\n" } else { "" };
        startup::print(&(text + gap))?;
        if let Ok(changed) = tokio::time::timeout(REFRESH, until_changed(cluster, &object)).await {
            changed?;
        }
    }
}

/// Why the controller does not look at this Pipeline, if it does not.
fn neglect(controller: &Controller<'_>, key: &Key) -> Option<String> {
    if controller.has_off(Kind::Pipeline) {
        return Some("the controller runs without --enable-pipeline-controller".into());
    }
    let is_outside = controller.is_seen_whole() && !controller.cluster.covers(&key.namespace);
    is_outside.then(|| format!("the namespace {} is outside the controller's --watch-namespace", key.namespace))
}

async fn read(cluster: &Cluster, key: &Key) -> Result<PipelineResource> {
    let stored = in_time(cluster.api(Kind::Pipeline, &key.namespace).get(&key.name)).await;
    let stored = stored.map_err(|error| anyhow!("cannot read the Pipeline {key}: {}", words(&error)))?;
    let object = Object::<PipelineSpec, PipelineStatus>::read(key.clone(), &stored).ok();
    object.with_context(|| format!("the Pipeline {key} does not have the shape of its kind"))
}

async fn until_changed(cluster: &Cluster, before: &PipelineResource) -> Result<()> {
    while read(cluster, &before.meta.key).await?.meta.version == before.meta.version {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(())
}
