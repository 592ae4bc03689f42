//! `fleet-controller`: the reconciler and its command-line tools.

use std::process::ExitCode;

use fleet_controller::{flags::Flags, run};
use fleet_shared::startup;

/// Each list is built on one thread and freed on another, which leaves glibc's arenas full of holes.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<ExitCode> {
    // A list or a backlog frees megabytes at once, which would otherwise count against the limit for seconds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    startup::install_crypto();
    let flags = Flags::of_process();
    // Two threads are enough, and each further one would keep pages of its own.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let code = match &flags.command {
        Some(command) => runtime.block_on(command.run(&flags)),
        None => runtime.block_on(serve(&flags)),
    };
    // A call that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(code)
}

async fn serve(flags: &Flags) -> ExitCode {
    flags.server.logs.install();
    match run::run(flags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
