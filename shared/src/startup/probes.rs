//! The probe and metrics ports.

use anyhow::Result;
use axum::{Router, http::StatusCode, routing::get};
use kube::Client;

use super::{flags::ServerFlags, metrics::Metrics, scrape, serving};

/// Serves `/healthz`, `/readyz` and `/metrics` in the background. `ready` says what is missing.
pub fn serve<Ready>(flags: &ServerFlags, metrics: &Metrics, client: &Client, ready: Ready) -> Result<()>
where
    Ready: Fn() -> Result<(), &'static str> + Clone + Send + Sync + 'static,
{
    // Bound first, so that whoever sees the process ready can scrape it.
    let metrics_listener = serving::listen("--metrics-bind-address", &flags.metrics_bind_address)?;
    if let Some(listener) = serving::listen("--health-probe-bind-address", &flags.health_probe_bind_address)? {
        let readyz =
            move || std::future::ready(ready().map(|()| "ok").map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why)));
        let routes = Router::new().route("/healthz", get("ok")).route("/readyz", get(readyz));
        // On a thread of their own, probes are answered however busy the others are.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let server = async move { axum_server::from_tcp(listener)?.serve(routes.into_make_service()).await };
        std::thread::Builder::new().name("probes".into()).spawn(move || runtime.block_on(server))?;
    }
    match metrics_listener {
        Some(listener) => scrape::serve(listener, flags, metrics.clone(), client.clone()),
        None => Ok(()),
    }
}
