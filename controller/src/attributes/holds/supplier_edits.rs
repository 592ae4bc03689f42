//! The edits of policies and of syncs' selectors, and the deletions of namespaced ones, that are not in force yet.
//!
//! While an edit waits, the object's status has the version that is in force. Where no status has it, as after an edit
//! while the controller was down, that version is unknown, and the keys that the object has claimed stay as they are.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    resources::{InForce, OwnerKind, keys::APPROVE_LOSS},
    watch::Key,
};

use super::{Change, Counter, Inputs, Judged, Losses, Round, Uncounted};
use crate::{
    attributes::{
        layers::{Layers, Moved},
        objects::Objects,
        selector::Selector,
    },
    claims::Claims,
    cluster::{Meta, Notice, Object, Reports},
    controls::{self, Approval, Cause, HeldChange},
    interned::Text,
    setback::Setback,
    settings::Options,
};

/// What a policy or a sync asks for, and what its status says is in force.
pub(in crate::attributes) struct Asked {
    meta: Meta,
    version: InForce,
    approval: Option<Approval>,
    observed_generation: i64,
    in_force: Option<InForce>,
}

impl Asked {
    pub(in crate::attributes) fn of<Spec, Status>(
        object: &Object<Spec, Status>,
        version: InForce,
        observed_generation: i64,
        in_force: Option<InForce>,
    ) -> Self {
        let approval = object.annotations.get(APPROVE_LOSS).and_then(|text| Approval::parse(text));
        Self { meta: object.meta.clone(), version, approval, observed_generation, in_force }
    }

    /// The version that the last process had in force.
    fn stored_version(&self) -> InForce {
        // A deletion takes a generation too.
        let generation = self.meta.generation - i64::from(self.meta.deleted.is_some());
        match &self.in_force {
            Some(in_force) if self.observed_generation >= generation - 1 => in_force.clone(),
            None if self.observed_generation >= generation => self.version.clone(),
            _ => InForce::default(),
        }
    }
}

#[derive(Debug)]
enum Verdict {
    Uncounted(Uncounted),
    Held(HeldChange),
}

#[derive(Debug)]
struct Edit {
    /// `None` for a deletion.
    version: Option<InForce>,
    approval: Option<Approval>,
    /// Whether its status says that it waits. An empty list must not end that.
    was_waiting: bool,
    verdict: Option<Verdict>,
    is_due: bool,
}

#[derive(Debug, Default)]
pub(in crate::attributes) struct SupplierEdits {
    waiting: BTreeMap<(OwnerKind, Key), Edit>,
    /// The last version of each namespaced object, for the event if its deletion is held.
    metas: BTreeMap<(OwnerKind, Key), Meta>,
}

impl SupplierEdits {
    /// Takes a version of an object, and gives the version that is in force.
    pub(in crate::attributes) fn handle_object(&mut self, kind: OwnerKind, asked: Asked, layers: &Layers) -> InForce {
        let id = (kind, asked.meta.key.clone());
        let in_force = layers.version(kind, &id.1.name).cloned().unwrap_or_else(|| asked.stored_version());
        let before = self.waiting.remove(&id).filter(|before| before.version.as_ref() == Some(&asked.version));
        let is_leaving = kind.is_fleet_wide() && asked.meta.deleted.is_some();
        if in_force != asked.version && !is_leaving {
            let is_due = before.as_ref().is_none_or(|before| before.is_due || before.approval != asked.approval);
            let verdict = before.and_then(|before| before.verdict);
            let was_waiting = asked.in_force.as_ref().is_some_and(|kept| kept.selector.is_some());
            let edit = Edit { version: Some(asked.version), approval: asked.approval, was_waiting, verdict, is_due };
            self.waiting.insert(id.clone(), edit);
        }
        if !kind.is_fleet_wide() {
            self.metas.insert(id, asked.meta);
        }
        in_force
    }

    /// Takes the deletion of a namespaced object, which has no finalizer to wait with.
    pub(in crate::attributes) fn handle_deletion(&mut self, kind: OwnerKind, key: &Key) {
        let deletion = Edit { version: None, approval: None, was_waiting: false, verdict: None, is_due: true };
        self.waiting.insert((kind, key.clone()), deletion);
    }

    pub(in crate::attributes) fn forget(&mut self, kind: OwnerKind, key: &Key) {
        self.waiting.remove(&(kind, key.clone()));
        self.metas.remove(&(kind, key.clone()));
    }

    /// Finds the namespaced suppliers that have claims and no object. They were deleted while nobody watched.
    pub(in crate::attributes) fn find_vanished(&mut self, objects: &mut Objects, claims: &Claims, options: &Options) {
        for (kind, owner) in claims.suppliers().filter(|(kind, _)| !kind.is_fleet_wide()) {
            let Some((namespace, name)) = owner.split_once('/') else { continue };
            let key = Key::new(namespace, name);
            let layers = objects.layers.get(namespace);
            let is_there = layers.is_some_and(|layers| layers.version(*kind, name).is_some());
            if !is_there && options.sees(namespace) && objects.knows(*kind, layers) {
                objects.layers_mut(&key).set_version(*kind, &key, Some(&InForce::default()));
                self.handle_deletion(*kind, &key);
            }
        }
    }

    /// `None` unless the object's edit waits; then why, if that is worth a write to status.
    pub(in crate::attributes) fn wait(&self, kind: OwnerKind, key: &Key) -> Option<Option<Setback>> {
        Some(match &self.waiting.get(&(kind, key.clone()))?.verdict {
            Some(Verdict::Held(held)) => Some(held.setback()),
            Some(Verdict::Uncounted(uncounted)) => uncounted.setback(kind.kind()),
            None => None,
        })
    }

    /// The local attributes that the cluster-scoped selectors which wait read.
    pub(in crate::attributes) fn local_keys(&self) -> Vec<Text> {
        let mut keys = Vec::new();
        for ((_, key), edit) in self.waiting.iter().filter(|((kind, _), _)| kind.is_fleet_wide()) {
            if let Some(selector) = edit.version.as_ref().and_then(|version| version.selector.as_ref()) {
                keys.extend(Selector::of(key, selector).keys().map(Text::from));
            }
        }
        keys
    }

    pub(in crate::attributes) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn held(&self) -> impl Iterator<Item = &HeldChange> {
        self.waiting.values().filter_map(Edit::held)
    }

    pub(super) fn have_deletions_been_counted(&self) -> bool {
        self.waiting.values().all(|edit| edit.version.is_some() || edit.held().is_some())
    }

    /// Deletions go last, as another object may have come to take over their keys.
    pub(super) fn judge(
        &mut self,
        round: Round,
        counter: &mut Counter,
        objects: &mut Objects,
        inputs: &Inputs<'_>,
        reports: &mut Reports,
        judged: &mut Judged,
    ) {
        let due = self.waiting.iter().filter(|(_, edit)| edit.is_due_in(round, inputs.view.controls));
        let mut due: Vec<_> = due.map(|(id, edit)| (edit.version.is_none(), id.clone())).collect();
        due.sort();
        for (is_deletion, id) in due {
            let Some(edit) = self.waiting.get_mut(&id) else { continue };
            let (kind, key) = &id;
            let was_held = edit.held().is_some();
            judged.namespaces.push(Arc::clone(&key.namespace));
            if edit.judge(*kind, key, counter, objects, inputs) {
                let layers = objects.layers_mut(key);
                let before = layers.selector(*kind, &key.name).cloned();
                layers.set_version(*kind, key, edit.version.as_ref());
                judged.suppliers.push(Moved { kind: *kind, key: key.clone(), before });
                self.waiting.remove(&id);
                if is_deletion {
                    self.metas.remove(&id);
                }
            } else if let Some(held) = edit.held().filter(|_| is_deletion && !was_held) {
                let setback = held.setback();
                tracing::warn!("{}", setback.message);
                if let Some((meta, notice)) = self.metas.get(&id).zip(Notice::of(&setback)) {
                    reports.announce(kind.kind(), meta, notice);
                }
            }
        }
    }
}

impl Edit {
    fn held(&self) -> Option<&HeldChange> {
        if let Some(Verdict::Held(held)) = &self.verdict { Some(held) } else { None }
    }

    fn is_due_in(&self, round: Round, controls: &controls::State) -> bool {
        match &self.verdict {
            _ if self.is_due => true,
            Some(Verdict::Held(held)) => {
                round.recounts_held || (round.retries_uncounted && controls.has_approval(held))
            }
            _ => round.retries_uncounted,
        }
    }

    /// Says whether it passes.
    fn judge(
        &mut self,
        kind: OwnerKind,
        key: &Key,
        counter: &mut Counter,
        objects: &mut Objects,
        inputs: &Inputs<'_>,
    ) -> bool {
        let view = inputs.view;
        self.is_due = false;
        let losses = match counter.count(Change::Version(kind, key, self.version.as_ref()), objects, inputs) {
            Ok(losses) => losses,
            Err(_) if self.held().is_some() => return false,
            Err(uncounted) => {
                self.verdict = Some(Verdict::Uncounted(uncounted));
                return false;
            }
        };

        let (cause, change) = match &self.version {
            Some(version) => (Cause::Edit, serde_json::json!(version).to_string()),
            None => (Cause::Deletion, format!("{kind:?} {key}")),
        };
        let lost = losses.worst();
        let is_approved = match cause {
            Cause::Edit => self.approval.as_ref().is_some_and(|approval| approval.covers(&change, lost)),
            _ => view.controls.approves(&change, lost),
        };
        let has_waited = self.was_waiting || self.held().is_some();
        let is_doubtful = has_waited && view.listing.was_empty() && view.controls.loss_limit().is_on();
        if is_approved || (lost == 0 && !is_doubtful) {
            counter.accept(losses, is_approved, view);
            return true;
        }
        if lost > 0 {
            let held = view.controls.hold(kind.kind(), key, cause, why(cause, kind, key, &losses), (&change, lost));
            self.verdict = Some(Verdict::Held(held));
        } else {
            self.verdict.get_or_insert(Verdict::Uncounted(Uncounted(None)));
        }
        false
    }
}

fn why(cause: Cause, kind: OwnerKind, key: &Key, losses: &Losses) -> String {
    let takings = losses.describe().join("; ");
    match cause {
        Cause::Deletion => format!("the deletion of the {} {key} would take {takings}", kind.kind()),
        _ => format!("the edit would take {takings}"),
    }
}
