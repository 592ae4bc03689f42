//! The connection to the API server, and the part of the cluster that it looks after.

use std::time::Duration;

use anyhow::{Context, Result};
use fleet_shared::{
    resources::Kind,
    watch::{self, Change, Stored},
};
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, api::ListParams, runtime::watcher};

/// The part of the cluster that this controller looks after.
#[derive(Clone)]
pub struct Cluster {
    /// The connection.
    pub client: Client,
    /// The watched namespaces; none means all.
    pub namespaces: Vec<String>,
}

/// Gives up on a call that hangs; the client itself would wait for minutes.
pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(Duration::from_secs(30), call)
        .await
        .unwrap_or_else(|late| Err(kube::Error::Service(late.into())))
}

/// Whether the API server answered with this HTTP status.
pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// The API server's own words, without the client's dump of the whole answer.
pub fn words(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { status.message.clone() } else { error.to_string() }
}

/// How many objects are held as text at a time. A Pipeline or a sync can be a thousand times the size of a Collector.
fn at_once(kind: Kind) -> u32 {
    if kind == Kind::Collector { 500 } else { 10 }
}

impl Cluster {
    fn scope(&self, kind: Kind) -> &[String] {
        if kind.is_namespaced() { &self.namespaces } else { &[] }
    }

    /// Whether objects in this namespace are ours to look after.
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|watched| watched == namespace)
    }

    /// Follows every object of a kind, in batches of whatever has arrived.
    pub fn watch(&self, kind: Kind) -> BoxStream<'static, Vec<Change>> {
        let config = watcher::Config::default().page_size(at_once(kind));
        let changes = watch::changes(&self.client, &kind.resource(), self.scope(kind), config);
        changes.ready_chunks(at_once(kind) as usize).boxed()
    }

    /// Shows every object of a kind to `visit`, a page at a time.
    pub async fn each(&self, kind: Kind, mut visit: impl FnMut(Stored)) -> Result<()> {
        for api in watch::apis(&self.client, &kind.resource(), self.scope(kind)) {
            let ask_for = |continue_token: Option<String>| {
                let api = api.clone();
                let page = ListParams { continue_token, ..ListParams::default().limit(at_once(kind)) };
                tokio::spawn(async move { in_time(api.list(&page)).await })
            };
            let mut asked = Some(ask_for(None));
            while let Some(answer) = asked {
                let list = answer
                    .await?
                    .map_err(|error| anyhow::anyhow!("cannot list {}: {}", kind.plural(), words(&error)))?;
                // The API server works on the next page while this one is visited.
                asked = list.metadata.continue_.filter(|token| !token.is_empty()).map(|token| ask_for(Some(token)));
                list.items.into_iter().for_each(&mut visit);
            }
        }
        Ok(())
    }

    /// Whether there is any object of a kind.
    pub(crate) async fn has_any(&self, kind: Kind) -> kube::Result<bool> {
        for api in watch::apis(&self.client, &kind.resource(), self.scope(kind)) {
            if !in_time(api.list_metadata(&ListParams::default().limit(1))).await?.items.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The objects of a kind in one namespace, or the cluster-scoped ones for an empty name.
    pub fn api(&self, kind: Kind, namespace: &str) -> Api<Stored> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &kind.resource()),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &kind.resource()),
        }
    }

    /// The cluster's default ID: the UID of `kube-system`.
    pub async fn id(&self) -> Result<String> {
        let found = in_time(Api::<Namespace>::all(self.client.clone()).get("kube-system")).await;
        let found = found.map_err(|error| {
            anyhow::anyhow!("cannot read kube-system, whose UID is the default --cluster-id: {}", words(&error))
        })?;
        found.metadata.uid.context("kube-system has no UID")
    }
}
