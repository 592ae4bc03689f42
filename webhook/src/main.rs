//! `fleet-webhook`: the admission server and its command-line tools.

use std::process::ExitCode;

use fleet_shared::startup;
use fleet_webhook::{
    STACK_BYTES,
    flags::{Command, Flags},
    labels, lint, server,
};

/// A review is hundreds of small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<ExitCode> {
    startup::install_crypto();
    let flags: Flags = startup::flags::parse();
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let code = runtime.block_on(runtime.spawn(run(flags)))?;
    runtime.shutdown_background();
    Ok(code)
}

async fn run(flags: Flags) -> ExitCode {
    match &flags.command {
        Some(Command::Lint(options)) => lint::run_for(&flags.alloy, options, &flags.overrides(), &flags.labels),
        Some(Command::StripLabels(options)) => labels::strip::run(options, &flags.labels),
        Some(Command::Completion(options)) => match startup::print(&options.script::<Flags>()) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("fleet-webhook: cannot write the script: {error}");
                ExitCode::from(2)
            }
        },
        None => {
            flags.server.logs.install();
            server::run(flags).await.map_or_else(
                |error| {
                    tracing::error!("{error:#}");
                    ExitCode::FAILURE
                },
                |()| ExitCode::SUCCESS,
            )
        }
    }
}
