//! Drives the real cores against a cluster and a Fleet in memory, on a simulated clock.
//!
//! A seed gives a `story` of steps, which `people` and `hands` take. `driving` and `performing` stand in for the driver.
//! The `ledger` judges each write as it is sent, and `calm` what comes of it all. `rollouts`, `fleet_wide` and
//! `losses` have their parts.

mod calm;
mod cluster;
mod driving;
mod faults;
mod fleet;
mod fleet_wide;
mod foresight;
mod hands;
mod ledger;
mod lives;
mod losses;
mod people;
mod performing;
mod process;
mod released;
mod rollouts;
mod step;
mod story;
mod world;

use std::{env, num::NonZero, thread};

use story::Story;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

/// The shortest story that a failing seed shrinks to, with all that happens in it.
fn explain(seed: u64, story: Story) -> String {
    let story = if setting("FLEET_SIMULATION_SHRINK", 1) > 0 { story.shrunk() } else { story };
    let world = story.play();
    format!("seed {seed}: {}\n{:?}\n{}", world.violation().unwrap(), story.setup, world.trace.join("\n"))
}

#[test]
fn every_seed_keeps_the_invariants() {
    play_seeds(Story::of, 200);
}

#[test]
fn every_seed_loses_no_more_than_the_limit_without_an_approval_and_holds_no_ordinary_work() {
    play_seeds(losses::story, 40);
}

fn play_seeds(story: fn(u64) -> Story, usual_count: u64) {
    let first = setting("FLEET_SIMULATION_FIRST", 0);
    let seeds = first..first + setting("FLEET_SIMULATION_SEEDS", usual_count);
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let play_share = |share| {
        let own = seeds.clone().skip(share).step_by(threads);
        own.filter_map(|seed| Some((seed, story(seed).play().ledger.violation?))).collect::<Vec<_>>()
    };

    let mut failed: Vec<(u64, String)> = thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|share| scope.spawn(move || play_share(share))).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });

    failed.sort_unstable();
    for (seed, violation) in &failed {
        println!("{seed}: {violation}");
    }
    if let Some((seed, _)) = failed.first() {
        panic!("{} seeds fail\n{}", failed.len(), explain(*seed, story(*seed)));
    }
}

#[test]
fn the_seeds_beyond_the_usual_ones_that_have_found_a_fault_keep_the_invariants() {
    // A record that is lost after a promotion was undone, and two objects that write one pipeline at once.
    // Then drift that a start hid, and an approved deletion that the next wave held again.
    for seed in [4227, 6809, 286, 1196, 4580] {
        assert_eq!(Story::of(seed).play().violation(), None, "seed {seed}");
    }
}

#[test]
fn the_seeds_beyond_the_usual_ones_that_have_found_a_loss_lose_no_more_than_the_limit() {
    // An empty first list that a read made look filled, and an approval of many edits that named only the first's loss.
    for seed in [612, 4081, 3710] {
        assert_eq!(losses::story(seed).play().violation(), None, "seed {seed}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(Story::of(seed).play().trace, Story::of(seed).play().trace);
    }
}
