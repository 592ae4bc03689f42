//! The connection to the API server.

use std::{
    path::Path,
    task::{Context, Poll},
    time::Duration,
};

use anyhow::{Context as _, Result};
use axum::http::{Request, Response};
use futures::{FutureExt, future::BoxFuture};
use kube::{
    Client, Config,
    client::ClientBuilder,
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::Service;

use super::metrics::{Counters, Metrics};

/// Connects through `kubeconfig`, else `KUBECONFIG`, else the pod's account.
pub async fn connect(kubeconfig: Option<&Path>, metrics: &Metrics) -> Result<Client> {
    let mut config = match kubeconfig.filter(|path| !path.as_os_str().is_empty()) {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
        }
        None => Config::infer().await.context("cannot find a cluster; set KUBECONFIG or --kubeconfig")?,
    };
    // Callers decide when to try again. The built-in retry can sleep for a quarter of an hour.
    config.default_retry = false;
    // The API server ends a watch after 290 s, so a longer silence is a dead connection.
    config.read_timeout = Some(Duration::from_secs(300));
    let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
    let requests = metrics.counters("rest_client_requests", "Requests to the API server", ["code", "method", "host"]);
    let count = tower::layer::layer_fn(|inner| Counted { inner, host: host.clone(), requests: requests.clone() });
    Ok(ClientBuilder::try_from(config)?.with_layer(&count).build())
}

struct Counted<S> {
    inner: S,
    host: String,
    requests: Counters<3>,
}

impl<S, In, Out> Service<Request<In>> for Counted<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (method, host, requests) = (request.method().clone(), self.host.clone(), self.requests.clone());
        let count = move |answer: &Result<S::Response, S::Error>| {
            let status = answer.as_ref().ok().map(Response::status);
            requests.with([status.as_ref().map_or("<error>", |status| status.as_str()), method.as_str(), &host]).inc();
        };
        self.inner.call(request).inspect(count).boxed()
    }
}
