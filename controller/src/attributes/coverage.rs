//! Whom each cluster-scoped policy and sync reaches, and whether Fleet has its values there.
//!
//! A fleet is too large to assess at each survey. So whom they reach is counted once for each list or edit, and each look
//! at a collector leaves a note of the suppliers that still wait for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleet_shared::resources::OwnerKind;

use super::{
    assess::{Assessment, Case, View, is_list_doubtful, unreadable_claims},
    collector::Assignment,
    collectors::{Collectors, Surroundings},
    history::Unmet,
    layers::{Layers, Supplier},
    reach::{Reach, Survey, drifted, note_remote_keys, pending, skipped},
    resolve::{Horizon, Offer, Resolution, Say, offers_for},
    selector::Subject,
    usage::Usage,
};
use crate::{claims::Record, reason::Reason, setback::Setback};

/// The most IDs in the status of a cluster-scoped kind.
pub(super) const SAMPLE: usize = 10;

#[derive(Debug, Default)]
pub(super) struct Coverage {
    /// `None` if it has to be counted again.
    reaches: Option<HashMap<Supplier, Reach>>,
    /// Why a supplier's keys were not as they should be at the last survey.
    shortfalls: BTreeMap<Supplier, Setback>,
}

impl Coverage {
    pub(super) fn outdate(&mut self) {
        self.reaches = None;
    }

    pub(super) fn outdate_sync(&mut self, name: &str) {
        if let Some(reaches) = &mut self.reaches {
            reaches.remove(&(OwnerKind::ClusterAttributeSync, name.into()));
        }
    }

    /// Newcomers are counted at the next list, unless they may be a supplier's first.
    pub(super) fn note_newcomers(&mut self) {
        self.reaches.take_if(|reaches| reaches.values().any(|reach| reach.count == 0));
    }

    pub(super) fn shortfall(&self, supplier: &Supplier) -> Option<&Setback> {
        self.shortfalls.get(supplier)
    }

    pub(super) fn survey(&mut self, collectors: &Collectors, around: &Surroundings<'_>) -> Survey {
        let listing = around.view.listing;
        if !around.claims.is_open() {
            return Survey::Incomplete(around.claims.obstacle().map(unreadable_claims));
        }
        let is_doubtful = is_list_doubtful(around.view, around.claims);
        let layers = around.objects.fleet_wide().filter(|_| collectors.is_reviewed(around) && !is_doubtful);
        let Some(layers) = layers else {
            return Survey::Incomplete(listing.error.as_ref().map(|error| Reason::ListFailed.failed(error)));
        };
        self.shortfalls = shortfalls(collectors, around);
        let reaches = self.reaches.get_or_insert_with(|| count_policies(layers, around.view));
        count_syncs(reaches, layers, around.view);
        let mut reaches = reaches.clone();
        for (supplier, reach) in &mut reaches {
            reach.shortfall = self.shortfalls.get(supplier).cloned();
        }
        Survey::Complete(reaches)
    }
}

fn count_policies(layers: &Layers, view: &View<'_>) -> HashMap<Supplier, Reach> {
    let all = layers.suppliers(OwnerKind::ClusterAttributePolicy, OwnerKind::ClusterAttributeSync);
    let policies: Vec<_> = all.filter(|((kind, _), _)| *kind == OwnerKind::ClusterAttributePolicy).collect();
    let mut reaches: HashMap<_, _> = policies.iter().map(|(policy, _)| (policy.clone(), Reach::default())).collect();
    for subject in view.listing.items.values().map(|remote| Subject::of(remote)) {
        for (policy, _) in layers.policies_for(subject).into_iter().filter(|(_, is_certain)| *is_certain) {
            let reach = reaches.entry((OwnerKind::ClusterAttributePolicy, policy.owner.clone())).or_default();
            reach.count += 1;
            if reach.ids.len() < SAMPLE {
                reach.ids.push(subject.id.into());
            }
        }
    }
    note_remote_keys(&mut reaches, policies.into_iter(), view.listing.items.values().map(|remote| &**remote));
    reaches
}

/// Counts the syncs that `reaches` lacks.
fn count_syncs(reaches: &mut HashMap<Supplier, Reach>, layers: &Layers, view: &View<'_>) {
    let listed = || view.listing.items.values().map(|remote| &**remote);
    let mut counted = Vec::new();
    for sync in layers.syncs.values() {
        let supplier = (OwnerKind::ClusterAttributeSync, sync.owner.clone());
        if reaches.contains_key(&supplier) {
            continue;
        }
        let selected = listed().map(Subject::of).filter(|subject| sync.selector.selects(*subject) == Some(true));
        let usage = Usage::of(sync, selected, SAMPLE);
        reaches.insert(supplier.clone(), Reach { count: usage.collectors, usage, ..Reach::default() });
        counted.push((supplier, &sync.selector));
    }
    note_remote_keys(reaches, counted.into_iter(), listed());
}

/// One collector is assessed for each supplier that waits: the first that is hindered, or else the first.
fn shortfalls(collectors: &Collectors, around: &Surroundings<'_>) -> BTreeMap<Supplier, Setback> {
    let mut witnesses = BTreeMap::new();
    let mut last = None;
    for (id, history) in collectors.histories() {
        let Some(unmet) = history.unmet.as_ref().filter(|unmet| last != Some(*unmet)) else { continue };
        last = Some(unmet);
        for (supplier, is_hindered) in unmet.iter() {
            let witness = witnesses.entry(supplier).or_insert((*is_hindered, id, history));
            if *is_hindered && !witness.0 {
                *witness = (true, id, history);
            }
        }
    }
    let explain = |(supplier, (_, id, history))| {
        let (case, found) = collectors.work(id, history, around);
        let setback = unmet_by(&case, &found).remove(supplier).unwrap_or_else(|| pending(id, &found));
        (Supplier::clone(supplier), setback)
    };
    witnesses.into_iter().map(explain).collect()
}

/// The note for `History::unmet`.
pub(super) fn unmet(case: &Case<'_, '_>, found: &Assessment<'_>) -> Option<Unmet> {
    let is_hindered = |(supplier, setback): (Supplier, Setback)| (supplier, setback.reason != Reason::Applying);
    let unmet: Vec<_> = unmet_by(case, found).into_iter().map(is_hindered).collect();
    (!unmet.is_empty()).then(|| Unmet::new(unmet))
}

/// The cluster-scoped suppliers that do not have their way on one collector, and why.
fn unmet_by(case: &Case<'_, '_>, found: &Assessment<'_>) -> BTreeMap<Supplier, Setback> {
    let supplier = |ours: &Assignment| (ours.kind, ours.owner.clone());
    let mut unmet = BTreeMap::new();
    let mut waiting = BTreeSet::new();
    match (found.outcome(), case.view.listing.items.get(case.id)) {
        (Some((_, resolution)), _) => {
            for ours in resolution.assignments.iter().filter(|ours| resolution.drifted.contains(&ours.key)) {
                unmet.insert(supplier(ours), drifted(case.id, &ours.key));
            }
            for (ours, why) in &resolution.skipped {
                unmet.insert(supplier(ours), skipped(case.id, ours, why));
            }
            unmet.extend(held_back(case, resolution));
            let is_changing = |key| resolution.ops.iter().any(|op| op.key() == key);
            waiting.extend(resolution.assignments.iter().filter(|ours| is_changing(&ours.key)).map(supplier));
            let claims = case.record.into_iter().flat_map(Record::claims);
            waiting
                .extend(claims.filter(|claim| is_changing(&claim.key)).map(|claim| (claim.kind, claim.owner.clone())));
        }
        (None, Some(remote)) if !found.is_done => {
            for offer in offers_for(case.objects, Say::Silent, remote, &[], Horizon::Now) {
                if let Offer::Value(wanted) = offer {
                    waiting.insert(supplier(&wanted));
                }
            }
            let claims = case.record.into_iter().flat_map(Record::claims);
            waiting.extend(claims.map(|claim| (claim.kind, claim.owner.clone())));
        }
        _ => {}
    }
    unmet.extend(waiting.into_iter().map(|supplier| (supplier, pending(case.id, found))));
    unmet.retain(|(kind, _), _| kind.is_fleet_wide());
    unmet
}

/// The suppliers whose values wait behind a key that is held. One that a sync has won is no other's to wait for.
fn held_back(case: &Case<'_, '_>, resolution: &Resolution) -> Vec<(Supplier, Setback)> {
    let mut waiting = Vec::new();
    let (Some(layers), Some(remote)) = (case.objects.fleet_wide(), case.view.listing.items.get(case.id)) else {
        return waiting;
    };
    if resolution.held.is_empty() {
        return waiting;
    }
    let offers = offers_for(case.objects, Say::Silent, remote, &[], Horizon::Now);
    for ours in resolution.assignments.iter().filter(|ours| resolution.held.contains(&ours.key)) {
        let wanted = offers.iter().find_map(|offer| match offer {
            Offer::Value(wanted) if wanted.key == ours.key && !layers.keeps(wanted.kind, &wanted.owner) => Some(wanted),
            _ => None,
        });
        let Some(wanted) = wanted.filter(|wanted| wanted.value != ours.value) else { continue };
        let why = if layers.keeps(ours.kind, &ours.owner) {
            format!("the change of {} is decided", ours.owner)
        } else if (wanted.kind, &wanted.owner) == (ours.kind, &ours.owner) {
            "every sync that maps it has an answer".into()
        } else {
            continue;
        };
        let message = format!("{} keeps its value on {} until {why}", ours.key, case.id);
        waiting.push(((wanted.kind, wanted.owner.clone()), Reason::Applying.waiting(message)));
    }
    waiting
}
