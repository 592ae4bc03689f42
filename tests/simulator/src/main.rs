//! Runs the simulator alone, on loopback.

use std::time::Duration;

use clap::Parser;
use fleet_simulator::{Settings, Simulator};

/// A stand-in for Grafana Fleet Management, to try the operator against.
#[derive(Parser)]
struct Flags {
    /// The port; 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Calls a second
    #[arg(long, default_value_t = 3.0)]
    rate: f64,
    /// Calls at once
    #[arg(long, default_value_t = 1)]
    burst: u32,
    /// How many collectors are registered at the start, as host-0, host-1 and so on
    #[arg(long, default_value_t = 0)]
    collectors: usize,
    /// The seconds between two polls of a collector
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    poll: u64,
    /// Collectors cannot load a pipeline that has this text
    #[arg(long, value_name = "TEXT")]
    fails_on: Option<String>,
    /// In each such time, one collector shuts down and another takes its place
    #[arg(long)]
    churn: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Flags { port, rate, burst, collectors, poll, fails_on, churn } = Flags::parse();
    let settings = Settings { rate, burst, fails_on, ..Settings::default() };
    let mut fleet = Simulator::start(port, settings.clone()).await?;
    for index in 0..collectors {
        fleet
            .stack()
            .register(&format!("host-{index}"), &[("collector.os", "linux"), ("env", ["prod", "dev"][index % 2])]);
    }
    println!("export FLEET_MANAGEMENT_BASE_URL={}", fleet.url());
    println!("export FLEET_MANAGEMENT_USERNAME={}", settings.username);
    println!("export FLEET_MANAGEMENT_PASSWORD={}", settings.password);
    let period = Duration::from_secs(poll);
    fleet.poll_every(period);
    let replace_in_turn = async {
        for index in 0.. {
            tokio::time::sleep(period).await;
            fleet.stack().replace_collector(&format!("host-{index}"), &format!("host-{}", index + collectors));
        }
    };
    tokio::select! {
        () = replace_in_turn, if churn => Ok(()),
        ended = tokio::signal::ctrl_c() => Ok(ended?),
    }
}
