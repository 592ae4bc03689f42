//! A short run of the fault campaign. `cargo benchmark campaign` is the long one.

use fleet_harness::campaign::Campaign;

#[tokio::test]
async fn the_invariants_hold_under_random_edits_and_faults() {
    let mut campaign = Campaign::start().await;
    for seed in 0..2 {
        campaign.run(seed).await.unwrap_or_else(|violation| panic!("{violation}"));
    }
    assert!(campaign.tally.keys().any(|kind| kind.starts_with("kill -9")), "{:?}", campaign.tally);
}
