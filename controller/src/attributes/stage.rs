//! The life of a cluster-scoped policy or sync: its finalizer, and its deletion under the brake.
//!
//! It writes nothing until it has a finalizer and a status. So a claim in the name of one that is gone or new was left by
//! a predecessor that was let go, and is released without a write.

use std::collections::BTreeMap;

use fleet_shared::{
    conditions::Conditions,
    resources::{DeletionPolicy, OwnerKind, keys::ATTRIBUTES_FINALIZER},
    watch::Key,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::json;
use tokio::time::Instant;

use super::{
    assess::{View, unreadable_claims},
    holds::DeletionWait,
    layers::{Stage, Supplier},
};
use crate::{
    claims::Claims,
    clock::earliest,
    cluster::{Meta, Notice, Report, Reporter, Reports, Write},
    interned::Text,
    reason::Reason,
    reconcile::{Attempts, Purpose},
    setback::{Setback, summarise},
};

/// What its life depends on.
#[derive(Debug)]
pub(super) struct Life {
    pub(super) meta: Meta,
    pub(super) deletion_policy: Option<DeletionPolicy>,
    pub(super) observed_generation: i64,
    pub(super) conditions: Vec<Condition>,
}

/// A deletion that is to withdraw a supplier's keys from so many collectors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SupplierDeletion {
    pub(super) supplier: Supplier,
    pub(super) since: Timestamp,
    pub(super) collectors: usize,
}

/// The objects of one kind.
#[derive(Debug)]
pub(super) struct Lives {
    kind: OwnerKind,
    all: BTreeMap<Text, Life>,
}

impl Life {
    fn is_held(&self) -> bool {
        self.meta.has(ATTRIBUTES_FINALIZER)
    }

    fn is_orphaned(&self, since: Timestamp, view: &View<'_>) -> bool {
        view.options.orphans(self.deletion_policy) || view.is_orphaned(since)
    }

    fn stage(&self, wait: &DeletionWait, view: &View<'_>) -> Stage {
        match self.meta.deleted {
            Some(_) if !self.is_held() => Stage::Gone,
            _ if self.observed_generation <= 0 => Stage::New,
            None => Stage::Active,
            Some(since) if self.is_orphaned(since, view) => Stage::Held,
            Some(since) if wait.gate(since, &Attempts::default(), view).is_err() => Stage::Doomed,
            Some(_) => Stage::Withdrawing,
        }
    }

    /// Has `Ready` say this, unless it does.
    fn tell(&self, setback: &Setback, reporter: &mut Reporter, reports: &mut Reports, now: Timestamp) {
        let generation = self.meta.generation;
        let conditions = summarise(Conditions::after(&self.conditions, generation, now), Err(setback)).build();
        if conditions != self.conditions {
            let mut fields = json!({"conditions": conditions, "observedGeneration": generation});
            // A first status must not pass for the brake's consent.
            if self.observed_generation <= 0 {
                fields["inForce"] = json!({});
            }
            let write = Write::StatusFields(fields);
            let notices = Vec::from_iter(Notice::of(setback));
            reporter.report(&self.meta, Report { write, outcome: Err(setback), notices }, reports);
        }
    }

    fn release(&self, notices: Vec<Notice>, reporter: &mut Reporter, reports: &mut Reports) {
        let write = Write::Release(ATTRIBUTES_FINALIZER);
        reporter.report(&self.meta, Report { write, outcome: Ok(Reason::Deleted), notices }, reports);
    }
}

/// What reports on lives read.
pub(super) struct Circumstances<'a> {
    pub(super) claims: &'a Claims,
    /// Whether every collector has been looked at since the stages last changed.
    pub(super) is_reviewed: bool,
    pub(super) deletion_wait: &'a DeletionWait,
    pub(super) view: &'a View<'a>,
}

impl Lives {
    pub(super) fn new(kind: OwnerKind) -> Self {
        Self { kind, all: BTreeMap::new() }
    }

    pub(super) fn take(&mut self, key: &Key, life: Option<Life>) {
        let name = Text::from(&*key.name);
        match life {
            Some(life) => self.all.insert(name, life),
            None => self.all.remove(&name),
        };
    }

    pub(super) fn stages<'a>(
        &'a self,
        wait: &'a DeletionWait,
        view: &'a View<'_>,
    ) -> impl Iterator<Item = (OwnerKind, Text, Stage)> {
        self.all.iter().map(|(name, life)| (self.kind, name.clone(), life.stage(wait, view)))
    }

    /// Since when each that is to be withdrawn has been, and from how many collectors.
    pub(super) fn deletions(&self, claims: &Claims, view: &View<'_>) -> Vec<SupplierDeletion> {
        let mut deletions = Vec::new();
        for (name, life) in &self.all {
            let withdraws =
                life.is_held() && life.observed_generation > 0 && !view.options.orphans(life.deletion_policy);
            deletions.extend(life.meta.deleted.filter(|_| withdraws).map(|since| SupplierDeletion {
                supplier: (self.kind, name.clone()),
                since,
                collectors: claims.count(self.kind, name),
            }));
        }
        deletions
    }

    /// When a stage changes by itself.
    pub(super) fn wake_at(&self, view: &View<'_>) -> Option<Instant> {
        let deleted = self.all.values().filter_map(|life| life.meta.deleted);
        earliest(deleted.map(|since| view.gate(Purpose::Deletion(since), &Attempts::default()).err()?.until))
    }

    /// Writes finalizers, and the statuses of those that are not active. `hindrance` says why one's keys are stuck.
    pub(super) fn report(
        &self,
        Circumstances { claims, is_reviewed, deletion_wait, view }: &Circumstances<'_>,
        hindrance: impl Fn(&Text) -> Option<Setback>,
        reporter: &mut Reporter,
        reports: &mut Reports,
    ) {
        let now = view.now.wall;
        for (name, life) in &self.all {
            let count = claims.count(self.kind, name);
            let has_no_claim = *is_reviewed && claims.is_open() && claims.are_all_saved() && count == 0;
            match (life.stage(deletion_wait, view), life.meta.deleted) {
                (Stage::Gone, _) => {}
                (Stage::New, Some(_)) => life.release(Vec::new(), reporter, reports),
                (_, Some(since)) if life.is_orphaned(since, view) => {
                    let notice = Notice::normal(Reason::Orphaned, "its attributes stay in Fleet");
                    life.release(vec![notice], reporter, reports);
                }
                (_, Some(_)) if has_no_claim => life.release(Vec::new(), reporter, reports),
                (_, Some(since)) => {
                    let setback = match deletion_wait.gate(since, &Attempts::default(), view) {
                        Err(closed) => closed.setback,
                        Ok(()) => Some(withdrawal(hindrance(name), claims, view)),
                    };
                    if let Some(setback) = setback {
                        life.tell(&setback, reporter, reports, now);
                    }
                }
                (_, None) if !life.is_held() => {
                    reporter.write(&life.meta, Write::Hold(ATTRIBUTES_FINALIZER), reports);
                }
                // With claims that cannot be read, it writes nothing either way, and has to be able to say so.
                (Stage::New, None) if claims.obstacle().is_some() || (count == 0 && claims.are_all_saved()) => {
                    life.tell(
                        &Reason::Applying.waiting("the attributes are on their way to Fleet"),
                        reporter,
                        reports,
                        now,
                    );
                }
                _ => {}
            }
        }
    }
}

fn withdrawal(hindrance: Option<Setback>, claims: &Claims, view: &View<'_>) -> Setback {
    let unlisted = view.listing.error.as_ref().map(Setback::deletion_failed);
    let obstacle = claims.obstacle().map(unreadable_claims).or(unlisted).or(hindrance);
    obstacle.unwrap_or_else(|| Reason::Applying.waiting("its attributes are being withdrawn from Fleet"))
}
