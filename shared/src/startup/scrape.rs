//! `/metrics`, in the open or behind the cluster's own authentication.

use std::{net::TcpListener, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    http::{HeaderMap, StatusCode, header},
    routing::get,
};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client};

use super::{flags::ServerFlags, metrics::Metrics, serving};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn serve(listener: TcpListener, flags: &ServerFlags, metrics: Metrics, client: Client) -> Result<()> {
    let secure = flags.metrics_secure;
    let scrape = move |headers: HeaderMap| async move {
        if secure {
            let verdict = tokio::time::timeout(Duration::from_secs(10), authorize(&client, &headers)).await;
            verdict.map_err(|_| StatusCode::GATEWAY_TIMEOUT)??;
        }
        let text = metrics.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
    };
    let routes = Router::new().route("/metrics", get(scrape)).into_make_service();
    if secure {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let tls = serving::tls_config(
            own.cert.pem().as_bytes(),
            own.signing_key.serialize_pem().as_bytes(),
            flags.enable_http2,
        )?;
        tokio::spawn(serving::tls_server(listener, RustlsConfig::from_config(tls), flags.enable_http2)?.serve(routes));
    } else {
        tokio::spawn(axum_server::from_tcp(listener)?.serve(routes));
    }
    Ok(())
}

async fn authorize(client: &Client, headers: &HeaderMap) -> Result<(), StatusCode> {
    let failed = |error: kube::Error| {
        tracing::warn!(%error, "cannot check who asks for metrics");
        StatusCode::INTERNAL_SERVER_ERROR
    };
    let token = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let spec = TokenReviewSpec { token: Some(token.ok_or(StatusCode::UNAUTHORIZED)?.into()), audiences: None };
    let review = TokenReview { spec, ..Default::default() };
    let status = Api::all(client.clone()).create(&Default::default(), &review).await.map_err(failed)?.status;
    let user = status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
    let user = user.ok_or(StatusCode::UNAUTHORIZED)?;

    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some("/metrics".into()),
            verb: Some("get".into()),
        }),
        resource_attributes: None,
    };
    let review = SubjectAccessReview { spec, ..Default::default() };
    let status = Api::all(client.clone()).create(&Default::default(), &review).await.map_err(failed)?.status;
    if status.is_some_and(|status| status.allowed) { Ok(()) } else { Err(StatusCode::FORBIDDEN) }
}
