//! Runs the simulator alone, on loopback.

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
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Flags { port, rate, burst, collectors } = Flags::parse();
    let settings = Settings { rate, burst, ..Settings::default() };
    let fleet = Simulator::start(port, settings.clone()).await?;
    for index in 0..collectors {
        fleet
            .stack()
            .register(&format!("host-{index}"), &[("collector.os", "linux"), ("env", ["prod", "dev"][index % 2])]);
    }
    println!("export FLEET_MANAGEMENT_BASE_URL={}", fleet.url());
    println!("export FLEET_MANAGEMENT_USERNAME={}", settings.username);
    println!("export FLEET_MANAGEMENT_PASSWORD={}", settings.password);
    Ok(tokio::signal::ctrl_c().await?)
}
