//! Keeps the served certificate in step with its files.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;
use fleet_shared::startup::{metrics::Metrics, serving::tls_config};
use prometheus_client::metrics::gauge::Gauge;

/// Loads the pair, then reads the files each second. That works however they are replaced; the
/// kubelet swaps a symlink above them, which file notifications are apt to miss.
pub(super) fn follow(files: [PathBuf; 2], http2: bool, metrics: &Metrics) -> Result<RustlsConfig> {
    let read = move || -> Result<_> {
        let [chain, key] = files.each_ref().map(|file| {
            fs::read(file).with_context(|| format!("cannot read {} (--webhook-cert-path)", file.display()))
        });
        Ok((chain?, key?))
    };
    let first = read()?;
    let served = RustlsConfig::from_config(
        tls_config(&first.0, &first.1, http2).context("cannot use the webhook's certificate")?,
    );
    let reloads =
        metrics.counters("fleet_webhook_certificate_reloads", "Changes of the certificate's files", ["result"]);

    let help = "When the served certificate expires";
    let expiry = metrics.add("fleet_webhook_certificate_expiry_timestamp_seconds", help, <Gauge>::default());
    expiry.set(expiry_of(&first.0));

    let (live, mut last) = (served.clone(), Some(first));
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = read();
            if now.as_ref().ok() == last.as_ref() {
                continue;
            }
            last = now.as_ref().ok().cloned();
            match now.and_then(|(chain, key)| Ok((tls_config(&chain, &key, http2)?, expiry_of(&chain)))) {
                Ok((config, expires)) => {
                    expiry.set(expires);
                    live.reload_from_config(config);
                    reloads.with(["success"]).inc();
                    tracing::info!("serving a new certificate");
                }
                Err(error) => {
                    reloads.with(["error"]).inc();
                    tracing::error!("keeping the last good certificate: {error:#}");
                }
            }
        }
    });
    Ok(served)
}

fn expiry_of(chain: &[u8]) -> i64 {
    let leaf = x509_parser::pem::parse_x509_pem(chain).ok().map(|(_, pem)| pem);
    leaf.and_then(|pem| Some(pem.parse_x509().ok()?.validity().not_after.timestamp())).unwrap_or_default()
}
