//! The admission server.

mod caches;
mod certificate;
mod foreign;
mod lanes;
mod review;
mod routes;
mod waiting;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    ServiceExt,
    extract::Request,
    http::{HeaderValue, header::CONNECTION},
    response::Response,
};
use fleet_shared::startup::{self, cluster, metrics::Metrics, probes, serving};
use tower::util::MapResponse;

use crate::{contents::alloy::Table, flags::Flags, rules::catalogue};

/// The API server gives up on a review after 5 s, so none is worth waiting longer for.
const DRAIN: Duration = Duration::from_secs(6);

/// Serves until SIGTERM, then drains.
pub async fn run(flags: Flags) -> Result<()> {
    let shutdown = startup::shutdown_signal()?;
    let metrics = Metrics::default();
    let tls = certificate::follow(flags.certificate_files(), flags.server.enable_http2, &metrics)?;
    let client = cluster::connect(flags.server.kubeconfig.as_deref(), &metrics).await?;
    let listener = serving::listen("--webhook-port", &flags.address())?.context("--webhook-bind-address is empty")?;
    let table = flags.alloy.table.unwrap_or_else(Table::built_in);
    tracing::info!(address = %listener.local_addr()?, rules = catalogue::all().len(), ?table, "serving admission");

    let caches = caches::Caches::follow(&client, &flags);
    let (warm, stopping) = (Arc::clone(&caches), shutdown.clone());
    probes::serve(&flags.server, &metrics, &client, move || match (stopping.is_cancelled(), warm.are_warm()) {
        (true, _) => Err("shutting down"),
        (_, false) => Err("still reading rules and policies from the cluster"),
        _ => Ok(()),
    })?;

    let handle = axum_server::Handle::new();
    let server = serving::tls_server(listener, tls, flags.server.enable_http2)?.handle(handle.clone());
    // The API server does not send a review again if an idle connection closes under it. So once we
    // are stopping, each answer ends its connection, and the next one goes to another replica.
    let stopping = shutdown.clone();
    let hang_up = move |mut response: Response| {
        response.headers_mut().extend(stopping.is_cancelled().then(|| (CONNECTION, HeaderValue::from_static("close"))));
        response
    };
    // This builds each route once, and not for each review. A layer inside the router would box each answer again.
    let routes = routes::routes(caches, flags.overrides(), flags.labels.clone(), &metrics).with_state(());
    let routes = MapResponse::new(routes, hang_up);
    tokio::spawn(async move {
        shutdown.cancelled().await;
        tokio::time::sleep(flags.shutdown_delay.unwrap_or_default()).await;
        handle.graceful_shutdown(Some(DRAIN));
    });
    Ok(server.serve(ServiceExt::<Request>::into_make_service(routes)).await?)
}
