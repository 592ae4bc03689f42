//! One watch, and the checks that keep it true.
//!
//! A watch resumes from the last resource version that it saw. After etcd is restored from a backup, that version lies in
//! the future, and the watch falls silent without an error. So a watch that the API server has turned away starts over,
//! and every few minutes a list of names and versions is compared with what the watch has said.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
    runtime::watcher::{self, DefaultBackoff, Event},
};

use super::{Change, Key, Stored};

const PAGE_SIZE: u32 = 250;

/// When a watch is compared with a list.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) interval: Duration,
    /// How long after the list the watch may take to say the same.
    pub(super) lag: Duration,
}

impl Timing {
    /// With the list and a new start, nothing stays wrong for five minutes.
    pub(super) const USUAL: Self = Self { interval: Duration::from_secs(210), lag: Duration::from_secs(5) };
}

/// A digest of each object's resource version and UID, by a digest of its key. Whole keys would take four times the room.
type Versions = HashMap<u64, u64>;

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn version(meta: &ObjectMeta) -> u64 {
    digest((&meta.uid, &meta.resource_version))
}

enum Check {
    Due,
    /// `None` if the list failed.
    Listed(Option<Versions>),
}

pub(super) struct Follower {
    api: Api<Stored>,
    kind: String,
    config: watcher::Config,
    timing: Timing,
    events: BoxStream<'static, watcher::Result<Event<Stored>>>,
    backoff: DefaultBackoff,
    /// The watch is not asked again before this, after a failure.
    resume_at: tokio::time::Instant,
    check: BoxFuture<'static, Check>,
    known: Known,
}

impl Follower {
    pub(super) fn new(api: Api<Stored>, kind: &str, config: watcher::Config, timing: Timing) -> Self {
        let page_size = config.page_size.unwrap_or(PAGE_SIZE).min(PAGE_SIZE);
        let config = config.page_size(page_size);
        Self {
            events: watcher::watcher(api.clone(), config.clone()).boxed(),
            backoff: DefaultBackoff::default(),
            resume_at: tokio::time::Instant::now(),
            check: due_in(timing.interval),
            known: Known::default(),
            kind: kind.into(),
            api,
            config,
            timing,
        }
    }

    /// What the next event means, which may be nothing.
    pub(super) async fn next(&mut self) -> Vec<Change> {
        if self.resume_at > tokio::time::Instant::now() {
            tokio::time::sleep_until(self.resume_at).await;
        }
        // Events go first: a reader that is behind must not be taken for a watch that is wrong.
        tokio::select! {
            biased;
            Some(event) = self.events.next() => match event {
                Ok(event) => return self.known.translate(event),
                Err(error) => self.fail(&error),
            },
            check = &mut self.check => self.advance(check),
        }
        Vec::new()
    }

    fn fail(&mut self, error: &watcher::Error) {
        tracing::warn!(kind = self.kind, %error, "cannot watch; trying again");
        self.resume_at = tokio::time::Instant::now() + self.backoff.next().unwrap_or_default();
        // A connection that breaks in mid-stream is mostly a proxy's doing, and no reason to list.
        if !matches!(error, watcher::Error::WatchFailed(_)) {
            self.start_over();
        }
    }

    fn start_over(&mut self) {
        self.events = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
        self.known.changed = None;
        self.check = due_in(self.timing.interval);
    }

    fn advance(&mut self, check: Check) {
        match check {
            Check::Due if self.known.is_listing => self.check = due_in(self.timing.lag),
            Check::Due => {
                self.known.changed = Some(HashSet::new());
                self.check = list(self.api.clone(), self.config.clone(), self.timing).map(Check::Listed).boxed();
            }
            Check::Listed(None) => {
                self.known.changed = None;
                self.check = due_in(self.timing.lag);
            }
            Check::Listed(Some(listed)) if self.known.agrees_with(&listed) => self.check = due_in(self.timing.interval),
            Check::Listed(Some(_)) => {
                tracing::warn!(kind = self.kind, "the watch has missed a change; listing again");
                self.start_over();
            }
        }
    }
}

fn due_in(wait: Duration) -> BoxFuture<'static, Check> {
    tokio::time::sleep(wait).map(|()| Check::Due).boxed()
}

async fn list(api: Api<Stored>, config: watcher::Config, timing: Timing) -> Option<Versions> {
    let mut page = ListParams::default().limit(PAGE_SIZE);
    page.label_selector = config.label_selector;
    page.field_selector = config.field_selector;
    let mut versions = Versions::new();
    loop {
        let listed = api.list_metadata(&page).await.ok()?;
        versions.extend(listed.items.iter().map(|item| (digest(Key::of(&item.metadata)), version(&item.metadata))));
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            tokio::time::sleep(timing.lag).await;
            return Some(versions);
        }
    }
}

/// What the watch has reported.
#[derive(Default)]
struct Known {
    /// The number of the watch's own list that last had each object, and its version.
    objects: HashMap<Key, (u32, u64)>,
    lists: u32,
    is_listing: bool,
    is_warm: bool,
    /// During a check, the objects that the watch has spoken of since it began.
    changed: Option<HashSet<Key>>,
    /// That of the last object. A list is in the order of namespaces, so thousands of keys share one.
    namespace: Arc<str>,
}

impl Known {
    fn translate(&mut self, event: Event<Stored>) -> Vec<Change> {
        match event {
            Event::Init => {
                self.lists += 1;
                self.is_listing = true;
                Vec::new()
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let key = self.with_shared_namespace(object.key());
                let entry = self.objects.entry(key);
                let key = entry.key().clone();
                entry.insert_entry((self.lists, version(&object.identity)));
                self.note(&key);
                vec![Change::Applied(key, object)]
            }
            Event::Delete(object) => {
                let key = object.key();
                self.objects.remove(&key);
                self.note(&key);
                vec![Change::Removed(key)]
            }
            Event::InitDone => {
                // What a new list does not have went while the watch was broken.
                let gone = self.objects.extract_if(|_, (list, _)| *list != self.lists);
                let mut changes: Vec<_> = gone.map(|(key, _)| Change::Removed(key)).collect();
                changes.extend((!self.is_warm).then_some(Change::Warm));
                self.is_listing = false;
                self.is_warm = true;
                changes
            }
        }
    }

    fn with_shared_namespace(&mut self, key: Key) -> Key {
        if self.namespace != key.namespace {
            self.namespace = key.namespace;
        }
        Key { namespace: Arc::clone(&self.namespace), name: key.name }
    }

    fn note(&mut self, key: &Key) {
        if let Some(changed) = &mut self.changed {
            changed.insert(key.clone());
        }
    }

    /// Ends a check. An object that changed meanwhile may be in the list in either state.
    fn agrees_with(&mut self, listed: &Versions) -> bool {
        let changed = self.changed.take().unwrap_or_default();
        let mut steady = 0;
        for (key, (_, version)) in self.objects.iter().filter(|(key, _)| !changed.contains(*key)) {
            if listed.get(&digest(key)) != Some(version) {
                return false;
            }
            steady += 1;
        }
        let unsteady = changed.iter().filter(|key| listed.contains_key(&digest(key))).count();
        steady + unsteady == listed.len()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::{Json, Router, body::Body, http::Uri, response::IntoResponse};
    use k8s_openapi::api::core::v1::Namespace;
    use kube::{Client, api::ApiResource};
    use serde_json::json;

    use super::*;

    /// An API server that lists `names`, and whose watches never say anything.
    fn silent_server(names: Arc<Mutex<Vec<&'static str>>>) -> Api<Stored> {
        let answer = move |uri: Uri| {
            let item = |name| json!({"metadata": {"name": name, "uid": name, "resourceVersion": "1"}});
            let items: Vec<_> = names.lock().unwrap().iter().map(item).collect();
            std::future::ready(match uri.to_string().contains("watch=true") {
                true => Body::from_stream(futures::stream::pending::<std::io::Result<Vec<u8>>>()).into_response(),
                false => Json(json!({"metadata": {"resourceVersion": "1"}, "items": items})).into_response(),
            })
        };
        Api::all_with(Client::new(Router::new().fallback(answer), "default"), &ApiResource::erase::<Namespace>(&()))
    }

    async fn until(follower: &mut Follower, count: usize) -> Vec<String> {
        let mut seen = Vec::new();
        while seen.len() < count {
            let changes = tokio::time::timeout(Duration::from_secs(30), follower.next()).await.expect("a change");
            seen.extend(changes.iter().map(|change| match change {
                Change::Applied(key, _) => format!("+{key}"),
                Change::Removed(key) => format!("-{key}"),
                Change::Warm => "warm".into(),
            }));
        }
        seen
    }

    #[tokio::test]
    async fn a_watch_that_has_fallen_silent_is_found_out_and_one_that_is_right_goes_on() {
        let names = Arc::new(Mutex::new(vec!["old"]));
        let timing = Timing { interval: Duration::from_millis(5), lag: Duration::from_millis(1) };
        let mut follower = Follower::new(silent_server(Arc::clone(&names)), "Namespace", Default::default(), timing);
        assert_eq!(until(&mut follower, 2).await, ["+old", "warm"]);

        for _ in 0..6 {
            assert!(follower.next().await.is_empty());
        }
        *names.lock().unwrap() = vec!["new"];

        assert_eq!(until(&mut follower, 2).await, ["+new", "-old"]);
    }
}
