//! `cargo benchmark`: the figures in docs/performance.md.

mod attributes;
mod brake;
mod campaign;
mod collectors;
mod discovery;
mod fleet_wide;
mod flood;
mod losses;
mod many_pipelines;
mod many_rollouts;
mod pipelines;
mod planning;
mod rewrites;
mod rollout;
mod sources;
mod webhook;

use std::{path::PathBuf, time::Duration};

use clap::Parser;

/// Measures release builds against a real API server and the simulator at 3 calls a second.
#[derive(Parser)]
enum Benchmark {
    /// Throughput, memory and latency of admission
    Webhook {
        /// A folder with another build of fleet-webhook, whose throughput to compare with
        #[arg(long, value_name = "FOLDER")]
        against: Option<PathBuf>,
    },
    /// The costliest inputs that we can construct, each sent 200 at once
    Flood {
        /// Only the cases whose names have this in them
        #[arg(default_value = "")]
        only: String,
    },
    /// A restart and an edit with 1,000 Pipelines, and memory with 200 large ones
    Pipelines,
    /// A version that cannot load and a good one, in steps of 1% and 10%
    Rollout {
        /// The size of the fleet
        #[arg(long, default_value_t = 30_000)]
        collectors: usize,
        /// How often each collector polls
        #[arg(long, default_value = "60s", value_parser = fleet_shared::duration::parse)]
        poll: Duration,
    },
    /// Rollouts that begin at the same moment, until each has its first canaries
    ManyRollouts {
        /// The size of the fleet
        #[arg(long, default_value_t = 200_000)]
        collectors: usize,
        /// How many Pipelines are edited
        #[arg(long, default_value_t = 30)]
        rollouts: usize,
    },
    /// Rollouts and edits in place on real Alloy processes under traffic, and what arrives. Exits 1 on any harm
    Collectors {
        /// The Alloy program
        #[arg(long, value_name = "PATH")]
        alloy: PathBuf,
        /// Only the workloads whose names have this in them
        #[arg(default_value = "")]
        only: String,
    },
    /// Whether real Alloy loads the trial and the switch of each case. It needs a network namespace with only loopback
    Rewrites {
        /// The Alloy program
        #[arg(long, value_name = "PATH")]
        alloy: PathBuf,
        /// Files with one JSON object a line, which has a name and contents. NAME/CHANGE is a change of NAME
        #[arg(required = true)]
        cases: Vec<PathBuf>,
    },
    /// Policies, syncs, rest and memory
    Attributes {
        /// The sizes of fleet to run
        #[arg(long, value_delimiter = ',', default_value = "3000,30000")]
        collectors: Vec<usize>,
        /// How long to watch the controller at rest
        #[arg(long, default_value = "10m", value_parser = fleet_shared::duration::parse)]
        rest: Duration,
    },
    /// The cluster-scoped kinds, with no Collector objects
    FleetWide {
        /// The sizes of fleet to run
        #[arg(long, value_delimiter = ',', default_value = "30000,300000")]
        collectors: Vec<usize>,
    },
    /// Discovering a fleet, and `plan` at its size
    Discovery {
        /// The size of the fleet
        #[arg(long, default_value_t = 30_000)]
        collectors: usize,
    },
    /// Deleting a namespace of 300 Pipelines and 3,000 Collectors
    Brake,
    /// Counting what a policy's edit would take from 200 pipelines
    Losses {
        /// The size of the fleet
        #[arg(long, default_value_t = 300_000)]
        collectors: usize,
    },
    /// The memory of the largest answers that the default limits take
    Answers,
    /// The CPU time of 25 syncs and of 100
    ManySyncs,
    /// `plan` of many Pipelines over 30,000 collectors
    ManyPipelines {
        /// How many
        #[arg(long, default_value_t = 10_000)]
        pipelines: usize,
    },
    /// Planning alone, in memory
    Planning,
    /// Random edits and faults, and then the invariants. Exits 1 on a violation
    Campaign {
        /// The first seed
        #[arg(long, default_value_t = 0)]
        first: u64,
        /// How many seeds
        #[arg(long, default_value_t = 200)]
        seeds: u64,
        /// How many clusters run at once
        #[arg(long, default_value_t = 6)]
        worlds: usize,
    },
}

/// Prints one figure beside what it is compared with.
fn row(case: &str, measured: impl std::fmt::Display, reference: impl std::fmt::Display) {
    println!("| {case} | {measured} | {reference} |");
}

fn exit_unless(has_passed: bool) {
    if !has_passed {
        std::process::exit(1);
    }
}

#[tokio::main]
async fn main() {
    match Benchmark::parse() {
        Benchmark::Webhook { against } => webhook::run(against).await,
        Benchmark::Flood { only } => flood::run(&only).await,
        Benchmark::Pipelines => pipelines::run().await,
        Benchmark::Discovery { collectors } => discovery::run(collectors).await,
        Benchmark::Rollout { collectors, poll } => rollout::run(collectors, poll).await,
        Benchmark::ManyRollouts { collectors, rollouts } => many_rollouts::run(collectors, rollouts).await,
        Benchmark::Brake => brake::run().await,
        Benchmark::Campaign { first, seeds, worlds } => exit_unless(campaign::run(first..first + seeds, worlds).await),
        Benchmark::Collectors { alloy, only } => exit_unless(collectors::run(&alloy, &only).await),
        Benchmark::Rewrites { alloy, cases } => exit_unless(rewrites::run(&alloy, &cases).await),
        Benchmark::FleetWide { collectors } => {
            for size in collectors {
                fleet_wide::run(size).await;
            }
        }
        Benchmark::Losses { collectors } => losses::run(collectors).await,
        Benchmark::Answers => sources::run_answers().await,
        Benchmark::ManySyncs => sources::run_many_syncs().await,
        Benchmark::ManyPipelines { pipelines } => many_pipelines::run(pipelines).await,
        Benchmark::Planning => planning::run(),
        Benchmark::Attributes { collectors, rest } => {
            for size in collectors {
                attributes::run(size, rest).await;
            }
        }
    }
}
