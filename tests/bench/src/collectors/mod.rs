//! Judges rollouts by what real Alloy processes deliver.

mod dropping;
mod host;
mod records;
mod script;
mod sinks;
mod workloads;

use std::path::Path;

use fleet_harness::world::Setup;
use futures::future::{OptionFuture, join_all};
use serde_json::json;

use self::{records::Harm, script::Outcome, workloads::Workload};
use crate::row;

/// Says whether no rollout has done harm.
pub(crate) async fn run(alloy: &Path, only: &str) -> bool {
    // Collectors poll six times as often as by default, and six groups share the stack, so the rest is quicker too.
    let setup = Setup::quick().set("resyncInterval", "3s").set("rollouts.allowCIDRs", json!(["127.0.0.1/32"]));
    let world = setup.start().await;
    let workloads: Vec<Workload> = Workload::ALL.into_iter().filter(|one| one.name().contains(only)).collect();
    let scripts = join_all(workloads.iter().map(|workload| script::run(&world, alloy, *workload)));
    let dropping = OptionFuture::from(dropping::NAME.contains(only).then(|| dropping::run(&world, alloy)));
    let (outcomes, dropping_faults) = tokio::join!(scripts, dropping);

    println!("\n| Workload | Rolled out | In place |\n|---|---|---|");
    let mut faults = Vec::new();
    for (workload, outcome) in workloads.iter().zip(&outcomes) {
        row(&workload.name(), summary(&outcome.rolled_out), summary(&outcome.in_place));
        faults.extend(faults_of(outcome).into_iter().map(|fault| format!("{}: {fault}", workload.name())));
    }
    if let Some(found) = dropping_faults {
        row("A version that drops everything", if found.is_empty() { "undone in step 1" } else { "see below" }, "");
        faults.extend(found);
    }
    for fault in &faults {
        println!("FAULT {fault}");
    }
    faults.is_empty()
}

fn worst(harms: &[Harm], count: fn(&Harm) -> usize) -> usize {
    harms.iter().map(count).max().unwrap_or_default()
}

fn summary(harms: &[Harm]) -> String {
    let total = |count: fn(&Harm) -> usize| harms.iter().map(count).sum::<usize>();
    let with_worst = |count: fn(&Harm) -> usize| format!("{} (at most {} in one)", total(count), worst(harms, count));
    format!(
        "{} loads, {} items: {} repeated, {} lost, {} refused",
        harms.len(),
        total(|harm| harm.sent),
        total(|harm| harm.repeated),
        with_worst(|harm| harm.lost),
        with_worst(|harm| harm.refused),
    )
}

fn faults_of(Outcome { in_place, rolled_out, faults }: &Outcome) -> Vec<String> {
    let is_worse = |count: fn(&Harm) -> usize| worst(rolled_out, count) > worst(in_place, count);
    let verdicts = [
        (worst(rolled_out, |harm| harm.repeated) > 0, "data was sent twice"),
        (is_worse(|harm| harm.lost), "a load has lost more than any edit in place"),
        (is_worse(|harm| harm.refused), "a load has refused more pushes than any edit in place"),
    ];
    let of_data = verdicts.into_iter().filter(|(is_fault, _)| *is_fault).map(|(_, words)| words.to_owned());
    of_data.chain(faults.iter().cloned()).collect()
}
