use std::time::{Duration, Instant};

use fleet_harness::{
    objects::{Vary, object, pipeline, policy},
    world::{ATTRIBUTES, Setup},
};
use serde_json::json;

use crate::{
    attributes::{SYNCED, register, report_health},
    pipelines::edit_time,
    row,
};

pub(crate) async fn run(size: usize) {
    let world = Setup::production().with_attributes().set("leaderElection.enabled", false).start().await;
    register(&world, size);
    report_health(&world);
    let attributes =
        json!({"tier": "silver", "owner": "platform", "cost-centre": "4711", "sampling": "0.1", "retention": "30d"});
    let defaults = world.api.apply(policy("defaults", attributes)).await;
    world.api.ready(pipeline("edited")).await;
    world.api.ready(pipeline("silver").with("spec.matchers", json!(["tier=silver"]))).await;

    let (began, mut edits) = (Instant::now(), Vec::new());
    let discovery = world.api.apply(object("CollectorDiscovery", "all", json!({"pollInterval": "1h"}))).await;
    while world.controller().metric(SYNCED).await < size as f64 {
        edits.push(edit_time(&world, "edited").await);
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    assert_eq!(world.api.until_ready(&discovery).await["status"]["collectorsManaged"], size);
    let writes = world.fleet.stack().count("BulkUpdateCollectors");
    row(
        &format!("Discovering {size} collectors, until all are Ready"),
        format!("{:.0?}, {writes} writes to Fleet", began.elapsed()),
        "",
    );
    edits.sort();
    let measured =
        format!("median {:.0?}, worst {:.2?} of {}", edits[edits.len() / 2], edits[edits.len() - 1], edits.len());
    row("Pipeline edits meanwhile", measured, "at most 2 s");

    let began = Instant::now();
    world.api.annotate(&discovery, "reconcile-requested-at", "again").await;
    world.api.until(&discovery, |found| found["status"]["lastHandledReconcileAt"] == "again").await;
    row("A later poll", format!("{:.1?}", began.elapsed()), "");
    row("Peak memory", format!("{:.0} MiB", world.controller().process.peak_mib()), "at most 128 MiB");

    let (began, edited) = (Instant::now(), defaults.with("spec.attributes.tier", "gold"));
    let planned = world.cli(&format!("plan {ATTRIBUTES} -f -"), &edited.to_string()).await;
    assert!(planned.stdout.contains(&format!("{size} lose it")), "{planned:?}");
    row(
        "`plan` of a policy edit",
        format!("{:.1?}, {} lines of progress", began.elapsed(), planned.stderr.lines().count()),
        "seconds",
    );
}
