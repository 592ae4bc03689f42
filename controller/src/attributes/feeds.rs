//! Runs each sync's fetches, guards its last good result, and writes its status.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    conditions::{self, Conditions, READY, STALLED, stored_time},
    resources::{ExternalAttributeSyncSpec, ExternalAttributeSyncStatus, Kind, OwnedKeys, OwnerKind},
    schedule::Schedule,
    startup::metrics::Gauges,
    text::counted,
    watch::{Key, Stored},
};
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::{
    engine::Engine,
    layers::Sync,
    overview::{Reach, STATUS_CAP, TRUNCATED},
    selector::Subject,
};
use crate::{
    cluster::{Events, Object, Outbox, Write},
    context::Context,
    setback::{Setback, summarise},
    sources::{Fetched, Harvest, Poller, Record, Records, Resume, Sources},
    tally::Tally,
};

const KIND: Kind = Kind::ExternalAttributeSync;

type SyncObject = Object<ExternalAttributeSyncSpec, ExternalAttributeSyncStatus>;

pub(super) struct Feeds {
    pub(super) all: BTreeMap<Key, Feed>,
    pub(super) results: mpsc::Receiver<Fetched>,
    pub(super) voice: Voice,
    sender: mpsc::Sender<Fetched>,
    sources: Sources,
}

/// Where a sync's outcomes are told, apart from its status.
pub(super) struct Voice {
    events: Events,
    tally: Tally,
    owned: Gauges<2>,
}

pub(super) struct Feed {
    object: SyncObject,
    poller: Option<Poller>,
    /// The status as far as fetches decide it.
    fetched: ExternalAttributeSyncStatus,
    /// How the last fetch of this spec went, with a note on what it skipped; `None` before the first.
    outcome: Option<Result<String, Setback>>,
    /// Whether the records are the source's whole answer, and not just the part that status held.
    live: bool,
    selected_at_start: Option<usize>,
}

impl Feeds {
    pub(super) fn new(context: &Context, sources: Sources) -> Self {
        let owned = context.metrics.gauges(
            "fleet_external_sync_owned_keys",
            "Collectors with attributes from a sync",
            ["namespace", "name"],
        );
        let (voice, (sender, results)) = (
            Voice { events: Events::new(&context.cluster, KIND), tally: context.tally.clone(), owned },
            mpsc::channel(1),
        );
        Self { all: BTreeMap::new(), results, voice, sender, sources }
    }
}

const SYNCED: &str = "Fleet has the attributes of the last fetch";

impl Engine {
    /// Says whether the object could be read.
    pub(super) fn take_sync(&mut self, key: &Key, stored: Option<&Stored>) -> bool {
        let read = stored.map(|stored| SyncObject::read(key.clone(), stored)).transpose();
        let (readable, object) = (read.is_ok(), read.ok().flatten());
        let steering =
            |object: &SyncObject| (object.meta.uid.clone(), object.meta.generation, object.meta.request.clone());
        if let Some((feed, object)) = self
            .feeds
            .all
            .get_mut(key)
            .zip(object.as_ref())
            .filter(|(feed, object)| steering(&feed.object) == steering(object))
        {
            feed.object = object.clone();
            return true;
        }
        self.context.tally.changed(KIND);
        let (before, old) = (self.feeds.all.remove(key), self.estate.layers_mut(key).syncs.remove(&key.name));
        let Some(object) = object else {
            self.feeds.voice.owned.remove([&key.namespace, &key.name]);
            self.touch_selected(key, &[old.as_ref().map(|old| &old.selector)]);
            return readable;
        };

        let mut sync = Sync::new(key, &object.spec, &object.status);
        let mut feed = Feed {
            fetched: object.status.clone(),
            object,
            poller: None,
            outcome: None,
            live: false,
            selected_at_start: None,
        };
        if let Some((before, old)) =
            before.zip(old.as_ref()).filter(|(before, _)| before.object.meta.uid == feed.object.meta.uid)
        {
            (sync.records, feed.fetched, feed.live) = (old.records.clone(), before.fetched, before.live);
        }
        let SyncObject { meta, spec, status, .. } = &feed.object;
        let at_rest = conditions::is_ready(&status.conditions, meta.generation)
            && *meta.request == status.last_handled_reconcile_at;
        let resume = status
            .last_sync_time
            .as_ref()
            .filter(|_| at_rest)
            .map(|last| Resume { last: last.0, secret_version: status.secret_version.clone() });
        let note = conditions::find(&status.conditions, READY)
            .and_then(|ready| ready.message.strip_prefix(SYNCED))
            .unwrap_or_default();
        feed.outcome = (resume.is_some() && sync.records.is_some()).then(|| Ok(note.into()));
        match (spec.schedule.parse::<Schedule>(), &sync.selector.matchers) {
            (Err(why), _) => feed.outcome = Some(Err(Setback::stalled("InvalidSchedule", why))),
            (_, Err(why)) => feed.outcome = Some(Err(Setback::stalled("InvalidSelector", why))),
            (Ok(schedule), _) => {
                let poller =
                    feed.poller.insert(self.feeds.sources.poll(key, spec, schedule, resume, self.feeds.sender.clone()));
                if sync.records.is_none() {
                    poller.recall();
                }
            }
        }
        self.touch_selected(key, &[Some(&sync.selector), old.as_ref().map(|old| &old.selector)]);
        self.estate.layers_mut(key).syncs.insert(key.name.clone(), sync);
        self.feeds.all.insert(key.clone(), feed);
        true
    }

    pub(super) fn take_result(&mut self, Fetched { key, poller, at, scheduled, secret_version, harvest }: Fetched) {
        let Some(sync) = self.estate.layers.get(&key.namespace).and_then(|layers| layers.syncs.get(&key.name)) else {
            return;
        };
        let Some(feed) =
            self.feeds.all.get(&key).filter(|feed| feed.poller.as_ref().is_some_and(|current| current.id == poller))
        else {
            return;
        };
        let seen = harvest.as_ref().ok().map(|harvest| harvest.seen);
        let clear_text = harvest.as_ref().ok().map(|harvest| harvest.clear_text);
        let verdict = harvest
            .map_err(|why| Setback::failed("SourceFailed", why))
            .and_then(|harvest| self.guard(feed, sync, harvest));

        let (selector, Some(feed)) = (sync.selector.clone(), self.feeds.all.get_mut(&key)) else { return };
        if scheduled || verdict.is_err() {
            feed.fetched.last_sync_time = Some(stored_time(at));
        }
        feed.fetched.records_seen = seen.map_or(feed.fetched.records_seen, |seen| seen as i32);
        feed.fetched.clear_text = clear_text.unwrap_or(feed.fetched.clear_text);
        feed.fetched.secret_version = secret_version;
        self.overview.disturb();
        feed.outcome = Some(verdict.as_ref().map(|(_, note)| note.clone()).map_err(Setback::clone));
        let Ok((records, _)) = verdict else { return };
        self.context.tally.replaced(KIND, feed.fetched.last_success_time.as_ref().map(|time| time.0));
        (feed.fetched.last_success_time, feed.live) = (feed.fetched.last_sync_time.clone(), true);
        self.estate
            .layers_mut(&key)
            .syncs
            .entry(key.name.clone())
            .and_modify(|sync| sync.records = Some(Arc::new(records)));
        self.touch_selected(&key, &[Some(&selector)]);
    }

    /// Refuses a result that would withdraw everything, and keeps the last good value for a bad one.
    fn guard(
        &self,
        feed: &Feed,
        sync: &Sync,
        Harvest { mut records, seen, skipped, clear_text }: Harvest,
    ) -> Result<(Records, String), Setback> {
        let (listing, key) = (self.listing.borrow(), &feed.object.meta.key);
        let reaches_anyone = |records: &Records| {
            self.estate.collectors_in(&key.namespace).filter(|collector| records.contains_key(&collector.id)).any(
                |collector| {
                    let local = listing.items.get(&collector.id).map(|remote| &remote.local_attributes);
                    local.is_none() || sync.selector.selects(Subject { id: &collector.id, local }) == Some(true)
                },
            )
        };
        let had_any = sync
            .records
            .as_ref()
            .map_or(feed.fetched.last_success_time.is_some() || feed.fetched.records_applied > 0, |old| {
                !old.is_empty()
            });
        let emptied = if records.is_empty() {
            seen > 0 || had_any
        } else {
            !reaches_anyone(&records) && sync.records.as_deref().is_some_and(reaches_anyone)
        };
        if emptied && !feed.object.spec.allow_empty_results {
            let why = format!(
                "the source gave {}, and none with the ID of a selected collector and a mapped field",
                counted(seen, "record")
            );
            return Err(Setback::stalled(
                "Stalled",
                format!("{why}; the last good attributes stay, unless allowEmptyResults is set"),
            ));
        }
        for (id, attribute, _) in &skipped {
            let stored = self
                .slots
                .get(id)
                .and_then(|slot| self.estate.collectors.get(slot.owner.as_ref()?))
                .into_iter()
                .flat_map(|owner| &owner.owners);
            let recorded = stored
                .filter(|ours| ours.kind == OwnerKind::ExternalAttributeSync && ours.key == *attribute)
                .map(|ours| &ours.value)
                .next();
            if let Some(good) = sync.records.as_ref().map_or(recorded, |old| old.get(id)?.attributes.get(attribute)) {
                let record = records.entry(id.clone()).or_insert_with(Record::default);
                record.attributes =
                    record.attributes.iter().cloned().chain([(attribute.clone(), good.clone())]).collect();
            }
        }
        let note = |(id, attribute, why): &(_, _, _)| {
            format!(
                ", but for {} that Fleet would refuse, such as {attribute} of {id}: {why}",
                counted(skipped.len(), "value")
            )
        };
        let warning = if clear_text { "; the connection to the database is in clear text" } else { "" };
        Ok((records, skipped.first().map(note).unwrap_or_default() + warning))
    }
}

impl Feed {
    pub(super) fn report(
        &mut self,
        sync: &Sync,
        reach: Reach<'_>,
        unlisted: Option<&Option<Setback>>,
        voice: &Voice,
        outbox: &mut Outbox,
    ) {
        let SyncObject { meta, status: stored, .. } = &self.object;
        let outcome = match (&self.outcome, unlisted) {
            (Some(Err(setback)), _) => Err(setback.clone()),
            (Some(Ok(note)), None) => reach.shortfall.map_or_else(|| Ok(format!("{SYNCED}{note}")), Err),
            (Some(Ok(_)), Some(Some(failure))) if self.live => Err(failure.clone()),
            _ => return,
        };
        let mut status = ExternalAttributeSyncStatus {
            observed_generation: meta.generation,
            last_handled_reconcile_at: meta.request.to_string(),
            ..self.fetched.clone()
        };
        let mut truncated = sync.records.is_none()
            && conditions::find(&stored.conditions, "Truncated").is_some_and(|truncated| truncated.status == "True");
        if let Some(records) = sync.records.as_ref().filter(|_| unlisted.is_none() && sync.selector.matchers.is_ok()) {
            let covered: Vec<_> = reach.ids.iter().filter_map(|id| Some((id, records.get(*id)?))).collect();
            if self.live || covered.len() != stored.owned_keys.len() {
                status.records_applied = covered.iter().map(|(_, record)| record.count as i32).sum();
            }
            (status.owned_count, truncated) = (covered.len() as i32, covered.len() > STATUS_CAP);
            let listed = covered
                .iter()
                .take(STATUS_CAP)
                .map(|(id, record)| OwnedKeys { collector_id: id.to_string(), attributes: record.attributes.to_map() });
            // etcd would refuse a status with a thousand large sets.
            let mut room = 600_000usize;
            status.owned_keys = listed
                .take_while(|owned| {
                    room.checked_sub(serde_json::json!(owned).to_string().len()).map(|left| room = left).is_some()
                })
                .collect();
            truncated |= status.owned_keys.len() < covered.len();
            self.fetched = status.clone();
            voice.owned.with([&meta.key.namespace, &meta.key.name]).set(covered.len() as i64);

            // Status holds only the records that were in use, so a newcomer needs the source again.
            let grew = reach.ids.len() > *self.selected_at_start.get_or_insert(reach.ids.len());
            let newcomer =
                reach.youngest_uncovered.is_some_and(|at| grew || Some(stored_time(at)) > status.last_success_time);
            self.poller.iter_mut().filter(|_| newcomer && !self.live).for_each(Poller::recall);
        } else if sync.records.is_some() {
            truncated = status.owned_count as usize > status.owned_keys.len();
        }

        let conditions = Conditions::after(&stored.conditions, meta.generation, Timestamp::now()).with(
            STALLED,
            false,
            "Synced",
            "the sync is running",
        );
        let conditions = summarise(conditions, outcome.as_ref().map(|message| ("Synced", message.as_str())));
        let (reason, note) =
            if truncated { ("OwnedKeysExceeded", TRUNCATED) } else { ("NotTruncated", "every collector is listed") };
        status.conditions = conditions.with("Truncated", truncated, reason, note).build();
        if Write::status_if_changed(stored, &status).is_some_and(|write| outbox.send(meta, write)) {
            voice.tally.outcome(KIND, outcome.as_ref().map(|_| "Synced"));
            let said = |status: &ExternalAttributeSyncStatus| {
                conditions::find(&status.conditions, READY).map(|ready| ready.message.clone())
            };
            match &outcome {
                _ if said(stored) == said(&status) => {}
                Ok(message) if message == SYNCED => voice.events.normal(meta, "Synced", message),
                Ok(message) => voice.events.warning(meta, "ValuesSkipped", message),
                Err(setback) if setback.reason == "Applying" => {}
                Err(setback) => voice.events.warning(meta, setback.reason, &setback.message),
            }
        }
    }
}
