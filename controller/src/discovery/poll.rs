//! One discovery: when it polls, and the writes that a poll makes.

use std::{collections::HashSet, sync::Arc, time::Duration};

use fleet_shared::{
    conditions, duration, manifests,
    resources::{API_VERSION, ConflictReason, DeletionPolicy, Kind, OnRemoved},
    startup::metrics::Gauges,
    watch::{Key, Stored},
};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::{DeleteParams, DynamicObject, Patch, Preconditions};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, Semaphore},
    time::Instant,
};

use super::{
    Discoverable,
    compare::{Conflict, Difference, Existing, compare},
    status::{self, Past, Summary},
};
use crate::{
    cluster::{Object, Reports, Writer, has_code, in_time, words},
    context::Context,
    fleet::{digest, snapshot::Snapshot},
    interned::Text,
    metrics::Count,
    reason::Reason,
    setback::{Setback, backoff, until},
};

/// Writes under way at once. More would crowd people's own requests out of the API server.
const WIDTH: usize = 4;

/// What all discoveries of one kind have in common.
pub(super) struct Shared<T> {
    pub(super) context: Context,
    pub(super) snapshot: Arc<Snapshot<T>>,
    pub(super) writer: Mutex<Writer>,
    pub(super) sizes: Option<Gauges<2>>,
    pub(super) at_once: Semaphore,
}

/// Polls for one version of one discovery, until it is aborted.
pub(super) async fn keep_polling<T: Discoverable>(shared: Arc<Shared<T>>, object: Object<T::Spec, Past>) {
    let (Object { meta, spec, status: mut past, .. }, context) = (object, &shared.context);
    let (discovery, kind) = (Discovery::new(&shared, &meta.key, &spec), T::WORDS.discovery);
    let settled =
        conditions::is_ready(&past.conditions, meta.generation) && *meta.request == past.last_handled_reconcile_at;
    let mut wait = match (&discovery, &past.last_sync_time) {
        (Ok(discovery), Some(last)) if settled => {
            discovery.interval.saturating_sub(Timestamp::now().duration_since(last.0).try_into().unwrap_or_default())
        }
        _ => Duration::ZERO,
    };
    // Someone is waiting for an edited discovery, and may just have made what it is to find.
    let (mut since, mut failures) = ((!settled).then(|| shared.snapshot.refresh()), 0);
    loop {
        let outcome = match &discovery {
            Ok(discovery) => {
                drop(tokio::time::timeout(wait, discovery.follow_mirrors()).await);
                let (_place, began) = (shared.at_once.acquire().await, Instant::now());
                let outcome = discovery.poll(since).await;
                context.work().took(kind, began.elapsed());
                outcome
            }
            Err(setback) if past.says(setback, meta.generation) => return,
            Err(setback) => {
                tokio::time::sleep(wait).await;
                Err(setback.clone())
            }
        };
        let mut reports = Reports::default();
        reports.outcome(kind, outcome.as_ref().map(|_| Reason::Synced));
        let replaced = past.last_success_time.as_ref().filter(|_| outcome.is_ok());
        reports.count(Count::Replaced(kind, replaced.map(|time| time.0)));
        let status = status::patch(&T::WORDS, &meta, &past, outcome.as_ref(), Timestamp::now());
        let patch = Patch::Merge(json!({"metadata": {"uid": meta.uid}, "status": status}));
        let api = context.cluster.api(kind, &meta.key.namespace);
        let written = in_time(api.patch_status(&meta.key.name, &Default::default(), &patch)).await;
        match &written {
            Ok(stored) => {
                for notice in status::notices(&T::WORDS, &past, outcome.as_ref()) {
                    reports.announce(kind, &meta, notice);
                }
                past = Object::<T::Spec, Past>::read(meta.key.clone(), stored).map_or(past, |object| object.status);
            }
            Err(error) => tracing::warn!(key = %meta.key, error = words(error), "cannot write a discovery's status"),
        }
        shared.writer.lock().await.send(reports);
        failures = if written.is_ok() && outcome.is_ok() { 0 } else { failures + 1 };
        (wait, since) = match &discovery {
            Ok(discovery) if failures == 0 => (discovery.interval, None),
            _ => (backoff(failures + 1, context.longest_backoff()), since),
        };
    }
}

/// A discovery whose spec is valid.
struct Discovery<'a, T: Discoverable> {
    shared: &'a Shared<T>,
    key: &'a Key,
    spec: &'a T::Spec,
    selects: Box<dyn Fn(&T) -> bool + Send + Sync + 'a>,
    interval: Duration,
    target: &'a str,
}

/// Whether the API server objects to this very object, and would take others.
fn is_refusal(error: &kube::Error) -> bool {
    [400, 413, 422].iter().any(|code| has_code(error, *code))
        || (has_code(error, 403) && words(error).contains("denied"))
}

impl<'a, T: Discoverable> Discovery<'a, T> {
    fn new(shared: &'a Shared<T>, key: &'a Key, spec: &'a T::Spec) -> Result<Self, Setback> {
        let (settings, invalid) = (T::settings(spec), |why: String| Reason::InvalidConfig.stalled(why));
        let target = Some(settings.target_namespace.trim()).filter(|name| !name.is_empty()).unwrap_or(&key.namespace);
        if !manifests::is_namespace_name(target) || !shared.context.cluster.covers(target) {
            return Err(invalid("targetNamespace is not a namespace that the controller watches".into()));
        }
        if key.name.len() > 63 {
            return Err(invalid("the name goes into a label, so it can have at most 63 characters".into()));
        }
        let interval =
            duration::poll_interval(settings.poll_interval).map_err(|why| invalid(format!("pollInterval: {why}")))?;
        Ok(Self { shared, key, spec, selects: T::selection(spec).map_err(invalid)?, interval, target })
    }

    /// Waits for a good list that began at `since` or later.
    async fn listed(&self, since: Option<Instant>) -> Result<(), Setback> {
        let mut listing = self.shared.snapshot.subscribe();
        let is_good = |listed_at: Option<Instant>| listed_at.is_some() && listed_at >= since;
        let found = listing.wait_for(|listing| listing.error.is_some() || is_good(listing.listed_at)).await;
        found
            .ok()
            .and_then(|listing| listing.error.clone())
            .map_or(Ok(()), |error| Err(T::WORDS.list_failed.failed(error)))
    }

    /// Every object of the imported kind, in any namespace, since any may already stand for an item.
    async fn existing(&self) -> Result<Vec<Existing>, Setback> {
        let mut all = Vec::new();
        let read = |stored: Stored| all.extend(Existing::read::<T>(&stored, self.key));
        let listed = self.shared.context.cluster.each(T::WORDS.imports, read).await;
        listed.map(|()| all).map_err(|error| Reason::UpsertFailed.failed(error))
    }

    /// The difference, and how many items Fleet lists in all.
    fn difference<'e>(&self, existing: &'e [Existing]) -> (Difference<'e>, usize) {
        let listing = self.shared.snapshot.subscribe();
        let items = &listing.borrow().items;
        let selected = items.values().map(Arc::as_ref).filter(|item| (self.selects)(item));
        (compare(selected, existing, self.target, &self.shared.context.options), items.len())
    }

    async fn poll(&self, since: Option<Instant>) -> Result<Summary, Setback> {
        self.listed(since).await?;
        let known: HashSet<Text> = self.shared.snapshot.subscribe().borrow().items.keys().cloned().collect();
        let existing = self.existing().await?;
        let (mut found, mut size) = self.difference(&existing);
        let prunes = T::settings(self.spec).on_removed == OnRemoved::Delete;
        // Admission checked the author's rights in the present target only, so an earlier one keeps its objects.
        let in_target = found.stale.iter().map(|old| &old.key).filter(|key| *key.namespace == *self.target);
        let doubtful: HashSet<&Key> = in_target.filter(|_| prunes && size > 0).collect();
        // An object is made or deleted only on the word of two lists, one on each side of reading the objects.
        if !found.missing.is_empty() || !doubtful.is_empty() {
            let snapshot = &self.shared.snapshot;
            self.listed(Some(if doubtful.is_empty() { snapshot.refresh() } else { snapshot.refresh_settled() }))
                .await?;
            (found, size) = self.difference(&existing);
        }
        if let Some(sizes) = &self.shared.sizes {
            sizes.with([&self.key.namespace, &self.key.name]).set(size as i64);
        }
        let Difference { observed, mut missing, current, outdated, stale, mut conflicts } = found;
        missing.retain(|(id, _)| known.contains(id));
        drop(known);
        let (gone, kept): (Vec<_>, Vec<_>) = stale.into_iter().partition(|old| size > 0 && doubtful.contains(&old.key));

        let (wanted, blocked) = (missing.len(), conflicts.len());
        let imports = stream::iter(missing).map(|(id, name)| self.import(id, name)).buffer_unordered(WIDTH);
        let refused: Vec<_> = imports.try_filter_map(|refused| std::future::ready(Ok(refused))).try_collect().await?;
        conflicts.extend(refused);
        let imported = wanted - (conflicts.len() - blocked);

        let mark = |stale: Value| json!({"metadata": {"annotations": {T::WORDS.marks.stale: stale}}});
        let mut edits = outdated;
        edits.extend(current.iter().filter(|back| back.marked_stale).map(|back| (*back, mark(Value::Null))));
        edits.extend(kept.iter().filter(|old| !old.marked_stale).map(|old| (*old, mark("true".into()))));
        for (object, edit) in edits {
            self.edit(object, edit).await.map_err(|error| Reason::UpsertFailed.failed(words(&error)))?;
        }
        for object in &gone {
            self.prune(object).await.map_err(|error| T::WORDS.prune_failed.failed(words(&error)))?;
        }

        let mut stale: Vec<_> = kept.iter().map(|old| old.claim.label.clone()).collect();
        stale.sort();
        conflicts.sort_by(|a, b| a.label.cmp(&b.label));
        let (managed, held_back) = (current.len() + kept.len() + imported, prunes && size == 0 && !kept.is_empty());
        Ok(Summary { observed, managed, imported, pruned: gone.len(), held_back, stale, conflicts })
    }

    /// Creates the object of one item, or says why that one cannot be.
    async fn import(&self, id: Text, name: String) -> Result<Option<Conflict>, Setback> {
        let Some(item) = self.shared.snapshot.subscribe().borrow().items.get(&id).cloned() else { return Ok(None) };
        let (Context { cluster, options, .. }, marks) = (&self.shared.context, &T::WORDS.marks);
        let mut object = item.import(self.spec, options);
        (object["apiVersion"], object["kind"]) = (API_VERSION.into(), json!(T::WORDS.imports));
        let metadata = &mut object["metadata"];
        metadata["name"] = json!(name);
        metadata["labels"] = json!({marks.name: self.key.name, marks.namespace: self.key.namespace});
        metadata["annotations"][marks.discovered_by] = self.key.to_string().into();
        metadata["annotations"][marks.fleet_id] = json!(id);

        let failed = |why: String| Reason::UpsertFailed.failed(format!("cannot create {name}: {why}"));
        let object: DynamicObject = serde_json::from_value(object).map_err(|error| failed(error.to_string()))?;
        let api = kube::Api::namespaced_with(cluster.client.clone(), self.target, &T::WORDS.imports.resource());
        match in_time(api.create(&Default::default(), &object)).await {
            Ok(_) => Ok(None),
            Err(error) if is_refusal(&error) => Ok(Some(Conflict {
                label: item.label().into(),
                object: Key::new(self.target, &name),
                reason: ConflictReason::Refused,
                refusal: words(&error),
            })),
            Err(error) => Err(failed(words(&error))),
        }
    }

    /// Says whether the edit was made. It is not if the object is gone or has moved on, or if admission refuses.
    async fn edit(&self, object: &Existing, mut edit: Value) -> kube::Result<bool> {
        edit["metadata"]["uid"] = json!(object.uid);
        let api = self.shared.context.cluster.api(T::WORDS.imports, &object.key.namespace);
        match in_time(api.patch(&object.key.name, &Default::default(), &Patch::Merge(edit))).await {
            Err(error) if has_code(&error, 404) || has_code(&error, 409) => Ok(false),
            Err(error) if is_refusal(&error) => {
                tracing::warn!(key = %object.key, "admission refuses an update of this imported object");
                Ok(false)
            }
            other => other.map(|_| true),
        }
    }

    /// Orphans the object first, or its finalizer would carry the deletion into Fleet.
    async fn prune(&self, object: &Existing) -> kube::Result<()> {
        if self.edit(object, json!({"spec": {"deletionPolicy": DeletionPolicy::Orphan}})).await? {
            let same = Preconditions { uid: Some(object.uid.to_string()), resource_version: None };
            let api = self.shared.context.cluster.api(T::WORDS.imports, &object.key.namespace);
            in_time(api.delete(&object.key.name, &DeleteParams::default().preconditions(same))).await?;
        }
        Ok(())
    }

    /// Between polls, keeps mirrors current. One that is adopted must not bring old contents back.
    async fn follow_mirrors(&self) {
        if T::WORDS.imports != Kind::Pipeline {
            return until(None).await;
        }
        let (mut listing, mut handled) = (self.shared.snapshot.subscribe(), None);
        while listing.changed().await.is_ok() {
            let specs: Value = listing.borrow().items.values().map(|item| json!([item.id(), item.mirror()])).collect();
            let state = Some(digest(&specs.to_string()));
            drop(specs);
            if state != handled
                && let Ok(existing) = self.existing().await
            {
                handled = state;
                for (object, edit) in self.difference(&existing).0.outdated {
                    if !matches!(self.edit(object, edit).await, Ok(true)) {
                        handled = None;
                    }
                }
            }
        }
    }
}
