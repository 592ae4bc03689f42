//! Makes one fetch, within the limits that all syncs share.

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc, time::Duration};

use clap::Args;
use fleet_shared::{
    addresses::source_url,
    resources::{ExternalAttributeSyncSpec, ExternalSource, SourceKind},
    watch::Key,
};
use governor::{DefaultKeyedRateLimiter, Quota};
use ipnet::IpNet;
use k8s_openapi::api::core::v1;
use kube::Api;

use super::{
    Checker, Harvest,
    budget::{Budget, Size},
    guard, http, mapping,
    permits::Targets,
    request,
    secret::Secret,
    sql,
};
use crate::cluster::{in_time, words};

/// How sources are fetched.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Sources")]
pub struct SourceFlags {
    /// A loopback, link-local or private range that sources and the checks of rollouts may use; repeatable, or with commas
    #[arg(long, global = true, value_delimiter = ',', value_name = "CIDR")]
    source_allow_cidr: Vec<IpNet>,
    /// How long one fetch, or one page of it, may take
    #[arg(long, global = true, default_value = "30s", value_parser = fleet_shared::duration::parse, value_name = "DURATION")]
    source_timeout: Duration,
    /// The most IDs and values that all syncs together may map
    #[arg(long, global = true, default_value_t = 2_000_000, value_name = "COUNT")]
    source_max_cells: usize,
    /// The most memory that the records of all syncs together may take, with those of fetches under way
    #[arg(long, global = true, default_value_t = 64, value_name = "MIB")]
    source_max_mib: usize,
    /// Fetches a second from one host or database; 0 is unlimited
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true, value_name = "RATE")]
    controller_sync_target_rate: f64,
    /// Fetches at once from one; zero or less means the default
    #[arg(long, default_value_t = 4, allow_negative_numbers = true, value_name = "COUNT")]
    controller_sync_target_burst: i32,
}

/// What all syncs share: the guard, and the limits on fetches.
#[derive(Clone)]
pub struct Sources {
    pub(super) client: kube::Client,
    /// Where the Secrets of cluster-scoped syncs are.
    own_namespace: Arc<str>,
    budget: Budget,
    guard: guard::Guard,
    timeout: Duration,
    targets: Targets,
    per_target: Option<Arc<DefaultKeyedRateLimiter<String>>>,
}

impl Sources {
    /// Sources that send each host or database at most `at_once` requests at a time.
    pub fn new(client: &kube::Client, flags: &SourceFlags, at_once: usize) -> Self {
        let burst = u32::try_from(flags.controller_sync_target_burst)
            .ok()
            .and_then(NonZeroU32::new)
            .unwrap_or(NonZeroU32::MIN.saturating_add(3));
        let quota =
            Duration::try_from_secs_f64(flags.controller_sync_target_rate.recip()).ok().and_then(Quota::with_period);
        Self {
            client: client.clone(),
            own_namespace: client.default_namespace().into(),
            budget: Budget::new(Size {
                cells: flags.source_max_cells,
                bytes: flags.source_max_mib.saturating_mul(1 << 20),
            }),
            guard: guard::Guard(flags.source_allow_cidr.as_slice().into()),
            timeout: flags.source_timeout,
            targets: Targets::new(at_once),
            per_target: quota.map(|quota| Arc::new(DefaultKeyedRateLimiter::keyed(quota.allow_burst(burst)))),
        }
    }

    pub(crate) fn in_namespace(self, own_namespace: &str) -> Self {
        Self { own_namespace: own_namespace.into(), ..self }
    }

    pub(super) fn namespace_of_secret<'a>(&'a self, sync: &'a Key) -> &'a str {
        if sync.namespace.is_empty() { &self.own_namespace } else { &sync.namespace }
    }

    /// Fetches once. The Secret's data is `given`, or else read from the cluster.
    pub(crate) async fn fetch_once(
        &self,
        sync: &Key,
        spec: &ExternalAttributeSyncSpec,
        given: Option<BTreeMap<String, Vec<u8>>>,
    ) -> Result<Harvest, String> {
        let secret = match (given, &spec.source.secret_ref) {
            (Some(data), _) => Secret(data),
            (None, Some(reference)) => {
                let namespace = self.namespace_of_secret(sync);
                let name = reference.name.trim();
                let found = in_time(Api::<v1::Secret>::namespaced(self.client.clone(), namespace).get(name)).await;
                found.map_err(|error| format!("cannot read the Secret {namespace}/{name}: {}", words(&error)))?.into()
            }
            (None, None) => Secret::default(),
        };
        self.fetch(sync, spec, &secret).await
    }

    pub(crate) fn checker(&self) -> Checker {
        Checker { client: self.client.clone(), guard: self.guard.clone(), timeout: self.timeout }
    }

    pub(super) async fn fetch(
        &self,
        sync: &Key,
        spec: &ExternalAttributeSyncSpec,
        secret: &Secret,
    ) -> Result<Harvest, String> {
        let source = &spec.source;
        let target = self.target(sync, source);
        if let Some(limiter) = &self.per_target {
            limiter.until_key_ready(&target).await;
            limiter.retain_recent();
        }
        let permits = self.targets.permits(&target);
        let mut mapper = mapping::Mapper::new(&spec.mapping, self.budget.share(sync));
        let clear_text = match (source.kind, &source.http, &source.sql) {
            (SourceKind::Http, Some(endpoint), _) => {
                http::read(endpoint, secret, &self.guard, self.timeout, &permits, &mut mapper).await?;
                false
            }
            (SourceKind::Sql, _, Some(database)) => {
                let _permit = permits.requests.acquire().await;
                let read = sql::read(database, secret, &self.guard, self.timeout, &mut mapper);
                request::within(self.timeout, read).await?
            }
            _ => return Err("the source has no block for its kind".into()),
        };
        Ok(Harvest { clear_text, ..mapper.finish()? })
    }

    /// The origin of an HTTP source. A database goes by the Secret that names it.
    fn target(&self, sync: &Key, source: &ExternalSource) -> String {
        if let Some(url) = source.http.as_ref().and_then(|http| source_url(&http.url).ok()) {
            return url.origin().ascii_serialization();
        }
        let secret = source.secret_ref.as_ref().map_or("", |secret| &secret.name);
        format!("{}/{secret}", self.namespace_of_secret(sync))
    }
}
