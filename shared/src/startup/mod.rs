//! What both binaries do before and around their work: flags, logs, the cluster connection,
//! probes, metrics and shutdown.

pub mod cluster;
pub mod flags;
pub mod logs;
pub mod metrics;
pub mod probes;
mod scrape;
pub mod serving;

use std::io::{self, Write};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Chooses the TLS implementation. Call it first in `main`.
pub fn install_crypto() {
    // It fails only if one is installed already.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
}

/// A token that is cancelled by SIGTERM or SIGINT.
pub fn shutdown_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let token = CancellationToken::new();
    let trigger = token.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        trigger.cancel();
    });
    Ok(token)
}

/// Writes a report to standard output, with its colours only on a terminal.
pub fn print(text: &str) -> io::Result<()> {
    write(anstream::stdout().lock(), text)
}

/// Writes data to standard output, byte for byte.
pub fn print_exactly(text: &str) -> io::Result<()> {
    write(io::stdout().lock(), text)
}

/// A reader that has left, as `head` does, is no error.
fn write(mut out: impl Write, text: &str) -> io::Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
