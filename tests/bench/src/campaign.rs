use std::{cell::RefCell, ops::Range};

use fleet_harness::campaign::{Campaign, Tally};

/// Runs the seeds in several worlds at once, since each mostly waits. Says whether all passed.
pub(crate) async fn run(seeds: Range<u64>, worlds: usize) -> bool {
    let (count, left, mut total, mut violations) = (seeds.end - seeds.start, RefCell::new(seeds), Tally::new(), 0);
    let next = || left.borrow_mut().next();
    let worker = async |_| {
        let (mut tallies, mut violations, mut campaign) = (Vec::new(), 0, Campaign::start().await);
        while let Some(seed) = next() {
            match campaign.run(seed).await {
                Ok(()) => eprintln!("seed {seed} holds"),
                Err(violation) => {
                    println!("{violation}");
                    violations += 1;
                    tallies.push(std::mem::replace(&mut campaign, Campaign::start().await).tally);
                }
            }
        }
        tallies.push(campaign.tally);
        (tallies, violations)
    };
    for (tallies, found) in futures::future::join_all((0..worlds).map(worker)).await {
        tallies.into_iter().flatten().for_each(|(kind, times)| *total.entry(kind).or_default() += times);
        violations += found;
    }
    total.iter().for_each(|(kind, times)| println!("| {kind} | {times} |"));
    println!("{count} seeds, {violations} violations");
    violations == 0
}
