//! The calls that wait for a turn, and those that are under way.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::watch::Key;
use tokio::time::Instant;

use super::{
    assess::Need,
    compare::{fields, same_contents},
    history::History,
    object::{Objects, PipelineObject},
    plan::{self, Step},
    request::{Call, Request},
};
use crate::{
    fleet::{RemotePipeline, budget::Lane},
    reconcile::{FRESH, Purpose, View},
};

/// Calls that hang must leave room for others. The edit lane has as many again.
const MAX_CALLS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Calls {
    waiting: BTreeMap<Key, Waiting>,
    /// The objects that each call under way is about.
    running: Vec<(Key, Option<Key>)>,
}

#[derive(Debug)]
struct Waiting {
    need: Need,
    edited: Option<Instant>,
    /// When its last call began, if that failed.
    failed: Option<Instant>,
}

impl Calls {
    /// Sets what an object waits for, or takes it out.
    pub(super) fn set(&mut self, key: &Key, need: Option<Need>, history: &History) {
        let failed = history.attempts.failure().and(history.last_call);
        match need {
            Some(need) => self.waiting.insert(key.clone(), Waiting { need, edited: history.edited, failed }),
            None => self.waiting.remove(key),
        };
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.waiting.remove(key);
    }

    pub(super) fn backlog(&self) -> usize {
        self.waiting.len()
    }

    /// Whether a call under way can change what this object has.
    pub(super) fn is_calling(&self, key: &Key) -> bool {
        self.running.iter().any(|(object, heir)| object == key || heir.as_ref() == Some(key))
    }

    pub(super) fn lanes(&self) -> Vec<Lane> {
        let has_edit = self.waiting.values().any(|waiting| waiting.edited.is_some());
        let mut lanes = Vec::new();
        if has_edit && self.running.len() < 2 * MAX_CALLS {
            lanes.push(Lane::Edit);
        }
        if self.waiting.len() > usize::from(has_edit) && self.running.len() < MAX_CALLS {
            lanes.push(Lane::Bulk);
        }
        lanes
    }

    /// Uses a turn: the edit lane for the latest edit, the bulk lane for what has waited longest.
    pub(super) fn start(&mut self, lane: Lane, objects: &Objects, view: &View<'_, RemotePipeline>) -> Option<Call> {
        let (key, _) = match lane {
            Lane::Edit => self.waiting.iter().max_by_key(|(_, waiting)| waiting.edited)?,
            Lane::Bulk => self.waiting.iter().min_by_key(|(_, waiting)| (waiting.failed, waiting.edited))?,
        };
        let (key, waiting) = self.waiting.remove_entry(&key.clone())?;
        let call = call(waiting.need, objects.get(&key)?, objects, view)?;
        let heir = call.heir.as_ref().map(|heir| heir.key.clone());
        if let Some(heir) = &heir {
            self.waiting.remove(heir);
        }
        self.running.push((key, heir));
        Some(call)
    }

    pub(super) fn finish(&mut self, call: &Call) {
        if let Some(place) = self.running.iter().position(|(key, _)| *key == call.object.key) {
            self.running.remove(place);
        }
    }
}

fn call(need: Need, object: &PipelineObject, objects: &Objects, view: &View<'_, RemotePipeline>) -> Option<Call> {
    let plain = |request, purpose| Call {
        request,
        object: object.meta.clone(),
        digest: object.digest.clone(),
        lacks_contents: false,
        fields: Vec::new(),
        heir: None,
        restores: false,
        purpose,
    };
    let is_stale = |basis: &&Arc<RemotePipeline>| view.listing.age_at(&basis.id, view.now.instant) > FRESH;
    if let Some(stale) = need.basis().filter(is_stale) {
        return Some(plain(Request::Get(stale.id.clone()), Purpose::Read));
    }
    let (step, purpose) = match need {
        Need::Confirm(id) => return Some(plain(Request::Get(id), Purpose::Read)),
        Need::Find => return Some(plain(Request::Find(object.wanted.name.clone()), Purpose::Read)),
        Need::Write(step, purpose) => (step, purpose),
        Need::Restore(kept, stored) => {
            let fields = stored.as_ref().map(|stored| fields(&kept, stored, same_contents(&kept, stored)));
            let request = restoration(&kept, stored.as_deref());
            return Some(Call {
                restores: true,
                fields: fields.unwrap_or_default(),
                ..plain(request, Purpose::Repair)
            });
        }
        Need::Rollout(_) => return None,
    };

    let lacks_contents = object.fingerprint.is_some();
    Some(match step {
        Step::Create(basis) => {
            let pipeline = plan::outgoing(object, basis.as_deref(), view.options);
            Call { lacks_contents, ..plain(Request::Create(pipeline), purpose) }
        }
        Step::Update(basis, fields) => {
            let pipeline =
                RemotePipeline { id: basis.id.clone(), ..plan::outgoing(object, Some(&basis), view.options) };
            Call { lacks_contents, fields, ..plain(Request::Update(pipeline), purpose) }
        }
        Step::Delete(pipeline) => plain(Request::Delete(pipeline.id.clone()), purpose),
        Step::HandOver(basis, heir) => {
            let heir = objects.get(&heir)?;
            let pipeline = plan::handed_over(&basis, object, heir, view.options);
            Call { heir: Some(heir.meta.clone()), ..plain(Request::Update(pipeline), purpose) }
        }
    })
}

fn restoration(kept: &RemotePipeline, stored: Option<&RemotePipeline>) -> Request {
    let Some(stored) = stored else { return Request::Create(RemotePipeline { id: "".into(), ..kept.clone() }) };
    let metadata = stored.metadata.clone().or_else(|| kept.metadata.clone());
    Request::Update(RemotePipeline { id: stored.id.clone(), metadata, ..kept.clone() })
}
