//! Judges each write as it is sent, by what has really happened and not by stamps or claims.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fleet_shared::resources::Kind;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    cluster::{Claims, reason},
    fleet::{Fleet, Stack, formatted},
    lives::{Fate, Lives},
    step::{Name, Spec, THEIRS},
};
use crate::{
    attributes::{self, Batch},
    controls::DECISION,
    fleet::{Op, RemoteCollector, RemotePipeline},
    interned::Text,
    pipelines::{Call, Request},
};

/// Long enough for news to reach the controller, and for what it had begun to end.
pub(super) const NOTICE: Duration = Duration::from_secs(2);
/// The most by which one watch can overtake another.
const OVERTAKING: Duration = Duration::from_millis(250);
/// A collector that is replaced whole loses what others have done to it in this time.
const REPLACE_WINDOW: Duration = Duration::from_secs(13);

/// What is known of one collector ID.
#[derive(Default)]
pub(super) struct Account {
    /// The keys that the controller has set, and is to take off again.
    pub(super) ours: BTreeSet<String>,
    /// The keys that an object may have asked for since the last calm, or since its object was orphaned.
    pub(super) asked: BTreeSet<Name>,
    /// The keys that have had to stay since the last calm, without a break.
    pub(super) steady: BTreeSet<Name>,
    /// The same for the keys of cluster-scoped suppliers, each with its supplier's UID.
    pub(super) steady_wide: BTreeMap<Name, String>,
    /// Whether what is ours may rightly stay without an object, since the last calm.
    pub(super) may_be_orphaned: bool,
    /// Whether an object of it has gone before it had a finalizer, since the last calm.
    pub(super) has_lost_an_object: bool,
    /// Every key and value that a person has set, or an orphan may have left. A policy that goes may bring it back.
    pub(super) foreign: BTreeSet<(String, String)>,
    /// Those of an orphan. They may keep other values out.
    pub(super) orphaned: BTreeSet<(String, String)>,
    /// When someone else last changed it.
    pub(super) touched: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) violation: Option<String>,
    pub(super) lives: Lives,
    pub(super) accounts: BTreeMap<String, Account>,
    /// The UID of the object that has to delete each pipeline, by the pipeline's ID.
    pub(super) owners: BTreeMap<Text, String>,
    /// The IDs of the pipelines that people have made, and that have not been adopted.
    pub(super) foreign: BTreeSet<Text>,
    /// The names of the pipelines that people have changed or removed.
    pub(super) touched: BTreeSet<Name>,
    /// The keys that policies and syncs have had since the last calm.
    pub(super) layer_keys: BTreeSet<Name>,
    /// The same for the cluster-scoped ones, which may write any collector.
    pub(super) wide_keys: BTreeSet<Name>,
    /// When each kind that has a say in attributes was last edited.
    edited: BTreeMap<Kind, Instant>,
    pub(super) frozen_since: Option<Instant>,
    pub(super) held_since: Option<Instant>,
    /// Until when a new deletion may still fall under the last decision.
    pub(super) deciding_until: Option<Instant>,
    pub(super) has_orphaned_a_wave: bool,
    /// Whether anything since the last calm is a reason to write.
    pub(super) has_cause: bool,
    /// Whether anything since the last calm can only be seen in a list.
    pub(super) needs_list: bool,
    /// Whether collectors have started that only a cluster-scoped supplier needs a list for.
    pub(super) has_newcomers: bool,
    /// Counts the writes to Fleet and to the cluster.
    pub(super) writes: usize,
}

impl Ledger {
    pub(super) fn object(&mut self, what: impl Into<String>) {
        self.violation.get_or_insert_with(|| what.into());
    }

    pub(super) fn account(&mut self, id: &str) -> &mut Account {
        self.accounts.entry(id.into()).or_default()
    }

    /// Kinds have no order among each other, so a key that passes from one to another at once may be gone for a moment.
    pub(super) fn see_edit(&mut self, kind: Kind, now: Instant) {
        self.has_cause = true;
        if kind == Kind::Pipeline {
            return;
        }
        self.edited.insert(kind, now);
        if self.edited.iter().any(|(other, at)| *other != kind && now < *at + OVERTAKING) {
            for account in self.accounts.values_mut() {
                account.steady.retain(|key| !self.layer_keys.contains(key));
            }
        }
    }

    pub(super) fn judge_any_write(&mut self, now: Instant) {
        if self.frozen_since.is_some_and(|since| since + NOTICE < now) {
            self.object("Fleet is written during a freeze");
        }
        if !self.has_cause {
            self.object("Fleet is written although nothing calls for it");
        }
    }

    pub(super) fn judge_call(&mut self, call: &Call, fleet: &Fleet, now: Instant) {
        let target = match &call.request {
            Request::Get(_) | Request::Find(_) => return,
            // Fleet refuses it, which is how a list that lacks the name is found out.
            Request::Create(sent) if self.needs_list && fleet.stack().pipelines.contains_key(&sent.name) => return,
            Request::Create(_) => None,
            Request::Update(sent) => fleet.pipeline(&sent.id),
            Request::Delete(id) => fleet.pipeline(id),
        };
        self.judge_any_write(now);
        if let Some(objection) = target.and_then(|target| self.objection_to(call, target)) {
            self.object(format!("the Pipeline {} writes a pipeline that {objection}", call.object.key));
        }
    }

    fn objection_to(&self, call: &Call, target: &RemotePipeline) -> Option<&'static str> {
        let life = &self.lives.0[&*call.object.uid];
        let spec = life.pipelines().nth(call.object.generation as usize - 1).unwrap();
        let is_leaving = call.object.deleted.is_some();
        let is_deletion = matches!(call.request, Request::Delete(_));
        if !life.pipelines().any(|earlier| earlier.name == target.name) {
            return Some("it has never asked for");
        }
        if self.foreign.contains(&target.id) && (is_deletion || !spec.adopts) {
            return Some("someone else has made");
        }
        if self.owners.get(&target.id).is_some_and(|owner| **owner != *call.object.uid) {
            return Some("is another object's");
        }
        if is_deletion && !is_leaving && spec.name == target.name {
            return Some("it still wants");
        }
        if is_leaving && life.must_orphan() {
            return Some("is to be orphaned");
        }
        (is_leaving && life.fate == Fate::Held).then_some("the brake has to hold")
    }

    /// Notes a call that has taken effect.
    pub(super) fn see_call(&mut self, call: &Call, stored: Option<&RemotePipeline>) {
        let (Request::Create(_) | Request::Update(_), Some(stored)) = (&call.request, stored) else { return };
        let owner = call.heir.as_ref().unwrap_or(&call.object);
        let life = &self.lives.0[&*owner.uid];
        self.foreign.remove(&stored.id);
        if !life.is_gone {
            self.owners.insert(stored.id.clone(), owner.uid.to_string());
        } else if life.may_orphan() {
            self.owners.remove(&stored.id);
        } else {
            self.object(format!("the pipeline {} is written for {}, which is gone", stored.name, owner.key));
        }
    }

    pub(super) fn judge_batch(&mut self, batch: &Batch, stack: &Stack, claims: &Claims, now: Instant) {
        if matches!(batch.request, attributes::Request::Get(_)) {
            return;
        }
        self.judge_any_write(now);
        for id in written_ids(batch) {
            for op in &batch.job.ops {
                if let Some(objection) = self.objection_to_operation(id, op, claims) {
                    self.object(format!("{op:?} is sent for {id}, although {objection}"));
                }
            }
        }
        if let attributes::Request::Replace(sent) = &batch.request {
            self.judge_replacement(sent, stack, now);
        }
    }

    fn objection_to_operation(&self, id: &str, op: &Op, claims: &Claims) -> Option<&'static str> {
        if !claims.get(id).is_some_and(|keys| keys.iter().any(|key| **key == **op.key())) {
            return Some("a crash would leave no claim on that key");
        }
        let account = self.accounts.get(id)?;
        if !account.asked.contains(&**op.key()) && !self.wide_keys.contains(&**op.key()) {
            return Some("no object has asked for that key");
        }
        let is_loss = op.value().is_none()
            && (account.steady.contains(&**op.key()) || account.steady_wide.contains_key(&**op.key()));
        is_loss.then_some("that key is wanted, held by the brake, or to be orphaned")
    }

    fn judge_replacement(&mut self, sent: &RemoteCollector, stack: &Stack, now: Instant) {
        let Some(stored) = stack.collectors.get(&*sent.id) else { return };
        let is_recent = self.account(&sent.id).touched.is_some_and(|touched| now < touched + REPLACE_WINDOW);
        if !is_recent && sent.remote_attributes.get(THEIRS) != stored.remote_attributes.get(THEIRS) {
            self.object(format!("replacing {} overwrites someone else's attribute", sent.id));
        }
    }

    /// Notes a batch that has taken effect.
    pub(super) fn see_batch(&mut self, batch: &Batch) {
        for id in written_ids(batch) {
            let Account { ours, foreign, .. } = self.account(id);
            for op in &batch.job.ops {
                match op {
                    Op::Remove(key) => ours.remove(&**key),
                    Op::Replace(key, value) if foreign.contains(&(key.to_string(), value.to_string())) => {
                        ours.remove(&**key)
                    }
                    Op::Add(key, _) | Op::Replace(key, _) => ours.insert(key.to_string()),
                };
            }
        }
    }

    /// Notes a write to an object, which is `stored` now, or gone.
    pub(super) fn see_object(&mut self, uid: &str, stored: Option<&Value>, stack: &Stack) {
        let Some(life) = self.lives.0.get(uid) else { return };
        match (life.spec(), stored) {
            (Spec::Pipeline(spec), Some(stored)) if reason(stored) == "Synced" => {
                let pipeline = stack.pipelines.get(spec.name);
                let is_true = pipeline.is_some_and(|pipeline| *pipeline.contents == formatted(&spec.text()));
                if let Some(pipeline) = pipeline.filter(|pipeline| stored["status"]["id"] == *pipeline.id) {
                    self.owners.insert(pipeline.id.clone(), uid.into());
                }
                if !is_true && !self.touched.contains(spec.name) {
                    self.object(format!("{} is Ready, but Fleet does not have it", stored["metadata"]["name"]));
                }
            }
            (_, Some(_)) => {}
            (_, None) => self.see_release(uid, stack),
        }
    }

    fn see_release(&mut self, uid: &str, stack: &Stack) {
        self.lives.0.get_mut(uid).unwrap().is_gone = true;
        let life = &self.lives.0[uid];
        let mut left = Vec::new();
        for (id, _) in self.owners.extract_if(.., |_, owner| owner == uid) {
            left.extend(stack.pipelines.values().find(|pipeline| pipeline.id == id).map(|stays| stays.name.clone()));
        }
        if let Some(collector) = life.collector() {
            let account = self.accounts.entry(collector.id.into()).or_default();
            account.may_be_orphaned |= life.may_orphan();
            if !life.had_rival && !account.may_be_orphaned && !account.has_lost_an_object {
                left.extend(account.ours.iter().filter(|key| !self.wide_keys.contains(key.as_str())).cloned());
            }
            if life.must_orphan() && !life.had_rival {
                account.asked.clear();
            }
        }
        if life.spec().terms().is_some() {
            let others = self.lives.0.iter().filter(|(other, _)| *other != uid).flat_map(|(_, other)| &other.specs);
            let shared: BTreeSet<Name> = others.filter_map(Spec::key).collect();
            let own: BTreeSet<Name> =
                life.specs.iter().filter_map(Spec::key).filter(|key| !shared.contains(key)).collect();
            for account in self.accounts.values_mut() {
                account.may_be_orphaned |= life.may_orphan();
                left.extend(account.ours.iter().filter(|key| own.contains(key.as_str())).cloned());
            }
        }
        if life.may_orphan() {
            self.see_orphan(uid, stack);
        } else if !left.is_empty() {
            let what = format!("the finalizer of {} comes off, and {left:?} stays in Fleet", life.key);
            self.object(what);
        }
    }

    /// Notes what Fleet may keep of an object that is let go, whatever others ask for.
    pub(super) fn see_orphan(&mut self, uid: &str, stack: &Stack) {
        let life = &self.lives.0[uid];
        let is_its = |id: &str, key: &str| match life.collector() {
            Some(collector) => collector.id == id,
            None => life.specs.iter().any(|spec| spec.terms().is_some() && spec.key() == Some(key)),
        };
        for (id, collector) in &stack.collectors {
            // A write that is under way may still land.
            let asked = life.specs.iter().flat_map(Spec::attributes).map(|(key, value)| (key.into(), value.into()));
            let all = collector.remote_attributes.to_map().into_iter().chain(asked);
            let account = self.accounts.entry(id.clone()).or_default();
            for (key, value) in all.filter(|(key, _)| is_its(id, key)) {
                account.ours.remove(&key);
                account.foreign.insert((key.clone(), value.clone()));
                account.orphaned.insert((key, value));
            }
        }
    }

    /// Notes the controller's write to the wave's ConfigMap.
    pub(super) fn see_wave(&mut self, map: Option<&Value>, now: Instant) {
        let is_annotated = map.is_some_and(|map| map["metadata"]["annotations"][DECISION].is_string());
        if !is_annotated {
            self.deciding_until = self.deciding_until.map(|until| until.min(now + NOTICE));
        }
        let is_held = map.is_some_and(|map| map["data"]["held"] == "true") && !is_annotated;
        self.held_since = is_held.then(|| self.held_since.unwrap_or(now));
    }
}

fn written_ids(batch: &Batch) -> &[Text] {
    match &batch.request {
        attributes::Request::Get(_) => &[],
        attributes::Request::Bulk(ids) => ids,
        attributes::Request::Replace(sent) => std::slice::from_ref(&sent.id),
    }
}
