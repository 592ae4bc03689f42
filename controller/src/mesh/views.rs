//! Watches that start when a pass first asks for them, and end when a pass no longer does.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use fleet_shared::{
    resources::keys,
    watch::{self, Change, Key},
};
use futures::StreamExt;
use kube::{Client, runtime::watcher};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch as signal};
use tokio_util::task::AbortOnDropHandle;

use super::kinds::Of;
use crate::{reason::Reason, setback::Setback};

/// How long a pass waits for a new watch. One that is still cold then holds up no later pass.
const FIRST_LIST: Duration = Duration::from_secs(10);

/// Objects by their names.
pub(super) type Objects = Arc<BTreeMap<Key, Arc<Value>>>;

/// Which objects to follow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Query {
    kind: Of,
    namespace: Option<String>,
    name: Option<String>,
    labels: Option<String>,
    outline: bool,
}

impl Query {
    pub(super) fn all(kind: Of) -> Self {
        Self { kind, namespace: None, name: None, labels: None, outline: false }
    }

    /// What any mesh has made.
    pub(super) fn ours(kind: Of) -> Self {
        Self::all(kind).labelled(keys::MESH)
    }

    pub(super) fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub(super) fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(super) fn labelled(self, selector: &str) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    /// Keeps only what identifies an object and steers its Pipeline, so that its status wakes nobody.
    pub(super) fn outline(self) -> Self {
        Self { outline: true, ..self }
    }
}

struct View {
    objects: Arc<Mutex<Objects>>,
    warm: signal::Receiver<bool>,
    asked: bool,
    _task: AbortOnDropHandle<()>,
}

/// The reconciler's caches.
pub(super) struct Views {
    client: Client,
    open: BTreeMap<Query, View>,
    news: Arc<Notify>,
}

impl Views {
    pub(super) fn new(client: Client) -> Self {
        Self { client, open: BTreeMap::new(), news: Arc::default() }
    }

    /// The objects, unless they are unknown.
    pub(super) async fn get(&mut self, query: Query) -> Result<Objects, Setback> {
        let (kind, is_new) = (query.kind, !self.open.contains_key(&query));
        let view = self.open.entry(query).or_insert_with_key(|query| View::follow(&self.client, query, &self.news));
        view.asked = true;
        if is_new {
            drop(tokio::time::timeout(FIRST_LIST, view.warm.wait_for(|warm| *warm)).await);
        }
        if !*view.warm.borrow() {
            let why = format!("cannot list {}; the controller's log says why", kind.resource().plural);
            return Err(Reason::ListFailed.waiting(why));
        }
        Ok(Arc::clone(&view.objects.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The object of a query that names one.
    pub(super) async fn one(&mut self, query: Query) -> Result<Option<Arc<Value>>, Setback> {
        Ok(self.get(query).await?.values().next().cloned())
    }

    /// Ends the watches that nothing has asked for since the last call.
    pub(super) fn close_unused(&mut self) {
        self.open.retain(|_, view| std::mem::take(&mut view.asked));
    }

    /// Waits until something has changed since the last call.
    pub(super) async fn changed(&self) {
        self.news.notified().await;
    }
}

impl View {
    fn follow(client: &Client, query: &Query, news: &Arc<Notify>) -> Self {
        let config = watcher::Config {
            label_selector: query.labels.clone(),
            field_selector: query.name.as_ref().map(|name| format!("metadata.name={name}")),
            ..Default::default()
        };
        let mut changes = watch::changes(client, &query.kind.resource(), query.namespace.as_slice(), config);
        let ((warmed, warm), objects) = (signal::channel(false), Arc::<Mutex<Objects>>::default());
        let (filled, news, is_outline) = (Arc::clone(&objects), Arc::clone(news), query.outline);
        let task = tokio::spawn(async move {
            while let Some(change) = changes.next().await {
                let mut objects = filled.lock().unwrap_or_else(PoisonError::into_inner);
                match change {
                    Change::Applied(key, stored) => {
                        let object = trim(stored.parse().unwrap_or_default(), is_outline);
                        if objects.get(&key).is_some_and(|known| **known == object) {
                            continue;
                        }
                        Arc::make_mut(&mut objects).insert(key, Arc::new(object));
                    }
                    Change::Removed(key) => drop(Arc::make_mut(&mut objects).remove(&key)),
                    Change::Warm => drop(warmed.send(true)),
                }
                news.notify_one();
            }
        });
        Self { objects, warm, asked: true, _task: AbortOnDropHandle::new(task) }
    }
}

fn trim(mut object: Value, is_outline: bool) -> Value {
    if !is_outline {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        return object;
    }
    let metadata = &object["metadata"];
    let mut outline = json!({"uid": metadata["uid"], "deleted": !metadata["deletionTimestamp"].is_null()});
    if let Some(port) = metadata["annotations"].get(keys::METRICS_PORT) {
        outline["port"] = port.clone();
        outline["path"] = metadata["annotations"][keys::METRICS_PATH].clone();
        outline["selector"] = object["spec"]["selector"].clone();
    }
    outline
}
