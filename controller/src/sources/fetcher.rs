//! Makes one fetch, within the limits that all syncs share.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use clap::Args;
use fleet_shared::resources::{ExternalAttributeSyncSpec, SourceKind};
use governor::{DefaultKeyedRateLimiter, Quota};
use ipnet::IpNet;
use tokio::sync::Semaphore;

use super::{Checker, Harvest, guard, http, mapping, secret::Secret, sql};

/// How sources are fetched.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Sources")]
pub struct SourceFlags {
    /// A loopback, link-local or private range that sources and the checks of rollouts may use; repeatable, or with commas
    #[arg(long, value_delimiter = ',', value_name = "CIDR")]
    source_allow_cidr: Vec<IpNet>,
    /// How long one fetch may take
    #[arg(long, default_value = "30s", value_parser = fleet_shared::duration::parse, value_name = "DURATION")]
    source_timeout: Duration,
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
    guard: guard::Guard,
    timeout: Duration,
    at_once: Arc<Semaphore>,
    per_target: Option<Arc<DefaultKeyedRateLimiter<String>>>,
}

impl Sources {
    /// Sources of which at most `at_once` are fetched at a time.
    pub fn new(client: &kube::Client, flags: &SourceFlags, at_once: usize) -> Self {
        let burst = u32::try_from(flags.controller_sync_target_burst)
            .ok()
            .and_then(NonZeroU32::new)
            .unwrap_or(NonZeroU32::MIN.saturating_add(3));
        let quota =
            Duration::try_from_secs_f64(flags.controller_sync_target_rate.recip()).ok().and_then(Quota::with_period);
        Self {
            client: client.clone(),
            guard: guard::Guard(flags.source_allow_cidr.as_slice().into()),
            timeout: flags.source_timeout,
            at_once: Arc::new(Semaphore::new(at_once)),
            per_target: quota.map(|quota| Arc::new(DefaultKeyedRateLimiter::keyed(quota.allow_burst(burst)))),
        }
    }

    pub(crate) fn checker(&self) -> Checker {
        Checker { client: self.client.clone(), guard: self.guard.clone(), timeout: self.timeout }
    }

    pub(super) async fn fetch(
        &self,
        namespace: &str,
        spec: &ExternalAttributeSyncSpec,
        secret: &Secret,
    ) -> Result<Harvest, String> {
        let source = &spec.source;
        if let Some(limiter) = &self.per_target {
            let origin = source
                .http
                .as_ref()
                .and_then(|http| fleet_shared::addresses::source_url(&http.url).ok())
                .map(|url| url.origin().ascii_serialization());
            limiter
                .until_key_ready(&origin.unwrap_or_else(|| {
                    format!("{namespace}/{}", source.secret_ref.as_ref().map_or("", |secret| &secret.name))
                }))
                .await;
            limiter.retain_recent();
        }
        let _place = self.at_once.acquire().await;
        let mut mapper = mapping::Mapper::new(&spec.mapping);
        let read = async {
            match (source.kind, &source.http, &source.sql) {
                (SourceKind::Http, Some(endpoint), _) => {
                    http::read(endpoint, secret, &self.guard, &mut mapper).await.map(|()| false)
                }
                (SourceKind::Sql, _, Some(database)) => {
                    sql::read(database, secret, &self.guard, self.timeout, &mut mapper).await
                }
                _ => Err("the source has no block for its kind".into()),
            }
        };
        let clear_text = tokio::time::timeout(self.timeout, read)
            .await
            .map_err(|_| format!("the source did not answer within {:?}", self.timeout))??;
        Ok(Harvest { clear_text, ..mapper.finish() })
    }
}
