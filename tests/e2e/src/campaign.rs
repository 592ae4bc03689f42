//! A short run of the fault campaign. `cargo benchmark campaign` is the long one.

use fleet_harness::{campaign::Campaign, simulator::Answers};

use crate::prelude::*;

#[tokio::test]
async fn the_invariants_hold_under_random_edits_and_faults() {
    let mut campaign = Campaign::start().await;
    // This seed has leader election, and lists that lag.
    campaign.run(3).await.unwrap_or_else(|violation| panic!("{violation}"));
    assert!(campaign.tally.keys().any(|kind| kind.starts_with("kill -9")), "{:?}", campaign.tally);
}

#[tokio::test]
async fn a_new_leader_does_not_believe_a_list_that_lacks_the_last_ones_write() {
    let mut world = Setup::quick().with_attributes().start().await;
    world.fleet.stack().settings.answers = Answers::OTHER;
    hosts(&world, &["a"]).await;
    world.api.until_ready(&collector("a")).await;
    world.settle("ListCollectors").await;
    world.fleet.stack().faults =
        ["Create", "Bulk"].map(|method| Fault::on(method, Effect::HangAfterApplying).times(1)).into();
    let objects = [pipeline("p"), collector("a").with("spec.remoteAttributes.tier", "gold")];
    for object in &objects {
        world.api.apply(object.clone()).await;
    }
    until_eq(|| world.fleet.stack().writes(), 2).await;

    world.controller = None;
    for object in &objects {
        world.api.try_delete(object).await.unwrap();
    }
    world.start_controller(&[]).await;

    for object in &objects {
        world.api.until_gone(object).await;
    }
    let stack = world.fleet.stack();
    assert_eq!((stack.pipeline_names(), stack.remote("a")), (Vec::new(), String::new()));
}
