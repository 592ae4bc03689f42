//! `cargo demo`: the operator on a real API server, driven with real kubectl.

mod rollout;
mod story;

use std::path::PathBuf;

use clap::Parser;
use fleet_harness::{World, scenarios, world::Setup};
use serde_json::json;

/// Starts etcd, kube-apiserver, the chart, both binaries and a simulated Fleet, and shows them at work.
#[derive(Parser)]
struct Flags {
    /// Stay up afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Use the stack that the three FLEET_MANAGEMENT_* variables name, apply nothing, and stay up
    #[arg(long)]
    real_fleet: bool,
    /// Roll a change out to real collectors, with this Alloy program
    #[arg(long, value_name = "PATH", conflicts_with = "real_fleet")]
    alloy: Option<PathBuf>,
}

fn setup(real_fleet: bool) -> Result<Setup, String> {
    let setup = Setup::production().as_in_the_demo().set("clusterId", "demo");
    if !real_fleet {
        return Ok(setup.set("resyncInterval", "3s"));
    }
    let variable = |name: &str| {
        std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or(format!("--real-fleet needs {name}"))
    };
    let proxies = ["HTTPS_PROXY", "https_proxy"]
        .into_iter()
        .filter_map(|name| Some(json!({"name": name, "value": variable(name).ok()?})));
    let direct = json!({"name": "NO_PROXY", "value": "127.0.0.1,localhost"});
    // Without a fixed ID, this cluster is nobody's, and so owns nothing in the stack yet.
    Ok(setup
        .set("clusterId", "")
        .set("extraEnv", proxies.chain([direct]).collect::<Vec<_>>())
        .set("fleetManagement.baseUrl", variable("FLEET_MANAGEMENT_BASE_URL")?)
        .set("fleetManagement.username", variable("FLEET_MANAGEMENT_USERNAME")?)
        .set("fleetManagement.password", variable("FLEET_MANAGEMENT_PASSWORD")?))
}

async fn stay(world: &World, real_fleet: bool) {
    println!("\nThe cluster stays up until Ctrl-C. In another shell:\n");
    for (name, value) in world.variables("admin") {
        // A real token is not for the screen, and whoever has given it has it.
        if !real_fleet || !name.starts_with("FLEET_MANAGEMENT_") {
            println!("  export {name}='{}'", value.replace('\'', r"'\''"));
        }
    }
    if real_fleet {
        println!("\nSet your three FLEET_MANAGEMENT_* variables there too.");
        println!("What you apply reaches your real collectors. Delete it before Ctrl-C, or it stays in Fleet.");
    } else {
        println!("\nThen follow docs/tutorial.md.");
    }
    std::future::pending().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Flags { keep, real_fleet, alloy } = Flags::parse();
    let (setup, interrupted) = (setup(real_fleet)?, fleet_shared::startup::shutdown_signal()?);
    let show = async {
        println!("Building both binaries, then starting etcd, kube-apiserver and the chart.");
        let mut world = setup.start().await;
        if !real_fleet {
            story::tell(&mut world).await;
            rollout::tell(&world, alloy.as_deref()).await;
        }
        if keep && !real_fleet {
            scenarios::stage_the_tutorial(&mut world).await;
        }
        if keep || real_fleet {
            stay(&world, real_fleet).await;
        }
    };
    interrupted.run_until_cancelled(show).await;
    println!("\nEverything is stopped and cleaned up.");
    Ok(())
}
