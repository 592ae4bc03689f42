//! Decides when one sync fetches: when it is due, when its Secret changes, and after a failure.

use std::{sync::Arc, time::Duration};

use fleet_shared::{
    resources::ExternalAttributeSyncSpec,
    schedule::Schedule,
    watch::{self, Change, Key},
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::{api::ApiResource, runtime::watcher};
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::{Harvest, Sources, secret::Secret};
use crate::clock::backoff;

/// Where an earlier process left a healthy sync.
#[derive(Debug)]
pub struct Resume {
    /// When it last fetched.
    pub last: Timestamp,
    /// The version of the Secret that it used.
    pub secret_version: String,
}

/// The outcome of one fetch.
#[derive(Debug)]
pub struct Fetched {
    /// The sync.
    pub key: Key,
    /// The poller that made it.
    pub poller: u64,
    /// When it began.
    pub at: Timestamp,
    /// False if it only recalled records that a restart had lost.
    pub scheduled: bool,
    /// The version of the Secret that it used.
    pub secret_version: String,
    /// The records, or why there are none.
    pub harvest: Result<Harvest, String>,
}

/// Fetches for one version of one sync's spec, until it is dropped.
#[derive(Debug)]
pub struct Poller {
    /// Tells its results from those of an earlier poller.
    pub id: u64,
    recall: Option<Arc<Notify>>,
    _task: AbortOnDropHandle<()>,
}

impl Poller {
    /// Asks, once, for a fetch ahead of the schedule, unless one has been made already.
    pub fn recall(&mut self) {
        self.recall.take().inspect(|recall| recall.notify_one());
    }
}

impl Sources {
    /// Starts fetching for the sync `key`. Without `resume`, the first fetch is at once.
    pub fn poll(
        &self,
        key: &Key,
        spec: &ExternalAttributeSyncSpec,
        schedule: Schedule,
        resume: Option<Resume>,
        results: mpsc::Sender<Fetched>,
    ) -> Poller {
        let (id, recall) = (fastrand::u64(..), Arc::new(Notify::new()));
        let (sources, key, spec, recalled) = (self.clone(), key.clone(), spec.clone(), Arc::clone(&recall));
        let task = tokio::spawn(async move {
            let mut secret = SecretWatch::start(&sources.client, sources.namespace_of_secret(&key), &spec).await;
            let resume = resume.filter(|resume| resume.secret_version == secret.version);
            let (mut due, mut failures, mut has_fetched) =
                (resume.map_or(Some(Timestamp::now()), |resume| schedule.next_after(resume.last)), 0, false);
            loop {
                let wait = due
                    .map_or(Duration::MAX, |due| due.duration_since(Timestamp::now()).try_into().unwrap_or_default());
                let scheduled = tokio::select! {
                    biased;
                    () = tokio::time::sleep(wait), if !wait.is_zero() => true,
                    () = std::future::ready(()), if wait.is_zero() => true,
                    () = secret.changed() => true,
                    () = recalled.notified(), if !has_fetched => false,
                };
                let at = Timestamp::now();
                let harvest = match &secret.data {
                    Ok(data) => sources.fetch(&key, &spec, data).await,
                    Err(why) => Err(why.clone()),
                };
                (has_fetched, failures) = (true, if harvest.is_ok() { 0 } else { failures + 1 });
                if scheduled || failures > 0 {
                    // A schedule that is shorter than the fetch must not turn into a busy loop.
                    let (now, next) = (Timestamp::now(), schedule.next_after(at));
                    let retry = (failures > 0).then(|| now + backoff(failures + 2, Duration::from_secs(300)));
                    due = retry.or(next.map(|next| next.max(now + Duration::from_millis(500))));
                }
                let fetched = Fetched {
                    key: key.clone(),
                    poller: id,
                    at,
                    scheduled,
                    secret_version: secret.version.clone(),
                    harvest,
                };
                if results.send(fetched).await.is_err() {
                    return;
                }
            }
        });
        Poller { id, recall: Some(recall), _task: AbortOnDropHandle::new(task) }
    }
}

/// Follows the one Secret that a sync names, so that memory does not depend on the others.
struct SecretWatch {
    changes: BoxStream<'static, Change>,
    data: Result<Secret, String>,
    version: String,
    missing: String,
}

impl SecretWatch {
    async fn start(client: &kube::Client, namespace: &str, spec: &ExternalAttributeSyncSpec) -> Self {
        let mut watch = Self {
            changes: stream::pending().boxed(),
            data: Ok(Secret::default()),
            version: String::new(),
            missing: String::new(),
        };
        let Some(reference) = &spec.source.secret_ref else { return watch };
        let name = reference.name.trim();
        watch.missing =
            format!("there is no Secret {name} in the namespace {namespace}, or the controller may not read it");
        watch.data = Err(watch.missing.clone());
        let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        if is_name && ["", namespace].contains(&reference.namespace.as_str()) {
            let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
            watch.changes = watch::changes(client, &ApiResource::erase::<v1::Secret>(&()), &[namespace.into()], only);
            let fill = async {
                while let Some(change) = watch.changes.next().await.filter(|change| !matches!(change, Change::Warm)) {
                    watch.take(change);
                }
            };
            drop(tokio::time::timeout(Duration::from_secs(30), fill).await);
        }
        watch
    }

    /// Says whether the data has changed.
    fn take(&mut self, change: Change) -> bool {
        let stored = match change {
            Change::Applied(_, stored) => stored.parse::<v1::Secret>().ok(),
            Change::Removed(_) => None,
            Change::Warm => return false,
        };
        self.version = stored.as_ref().and_then(|secret| secret.metadata.resource_version.clone()).unwrap_or_default();
        let data = stored.map(Secret::from);
        std::mem::replace(&mut self.data, data.ok_or_else(|| self.missing.clone())) != self.data
    }

    async fn changed(&mut self) {
        while let Some(change) = self.changes.next().await {
            if self.take(change) {
                return;
            }
        }
    }
}
