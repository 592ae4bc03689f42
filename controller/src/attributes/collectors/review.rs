//! Looks again at the collectors that have been touched.

use std::sync::Arc;

use fleet_shared::{resources::Kind, watch::Key};

use super::{Collectors, Surroundings};
use crate::{
    attributes::{
        assess::{Assessment, Case, Finding},
        batches::Intent,
        claiming::{self, Holding},
        coverage,
        history::{Absence, History, Values},
        orphans,
        queue::Job,
        reporting::Due,
    },
    claims::{Claims, Record, Urgency},
    fleet::RemoteCollector,
    interned::Text,
    reason::Reason,
    reconcile::Purpose,
};

/// So many collectors are looked at before others get a turn at the thread and the listing.
const SLICE: usize = 2000;

impl Collectors {
    /// Settles who owns each touched ID and holds its claims, and which of them are being deleted.
    pub(in crate::attributes) fn settle_owners(&mut self, around: &mut Surroundings<'_>) {
        for id in self.agenda.touched() {
            let has_holder = around.claims.ask(id).is_some_and(|record| record.holder().is_some());
            if !has_holder && self.histories.get(id).is_none_or(|history| history.owner().is_none()) {
                if around.claims.is_saved(id) {
                    self.deletions.set(id, None);
                }
                continue;
            }
            let history = self.histories.entry(id.clone()).or_default();
            if around.claims.is_open() {
                history.elect(around.objects, around.claims.ask(id).and_then(Record::holder));
                if !self.ignores_objects {
                    let record = record_for_owner(&around.case(id, history));
                    store(around.claims, id, record);
                }
            }
            let departure = around.case(id, history).departure().filter(|departure| !departure.orphans);
            // The decision on a wave has to last until a crash can no longer bring the claims back.
            if departure.is_some() || around.claims.is_saved(id) {
                self.deletions.set(id, departure.map(|departure| departure.since));
            }
        }
    }

    /// Brings claims, batches, timers and the line for status up to date with all that is due.
    pub(in crate::attributes) fn review(&mut self, around: &mut Surroundings<'_>) {
        let now = around.view.now.instant;
        for key in self.reporter.overdue(now) {
            self.agenda.touch_all(around.objects.collectors.get(&key).map(|object| object.id.clone()));
        }
        if around.is_blind {
            return;
        }
        let mut due = self.agenda.take_due(now);
        if due.len() > SLICE {
            let has_no_object = |id: &Text| self.histories.get(id).is_none_or(|history| history.owner().is_none());
            self.sweep.append(&mut due.extract_if(.., has_no_object).collect());
        }
        if around.can_see() {
            due.extend(std::iter::from_fn(|| self.sweep.pop_first()).take(SLICE));
        }
        for id in due {
            let mut history = self.histories.get_mut(&id).map(std::mem::take).unwrap_or_default();
            self.look_at(&id, &mut history, around);
            if !history.is_blank() || around.claims.ask(&id).is_some() || around.batches.is_calling(&id) {
                self.histories.insert(id, history);
            } else {
                self.histories.remove(&id);
            }
        }
    }

    /// Whether a second assessment, for the cluster-scoped kinds alone, decides what is written.
    fn goes_without_object(&self, case: &Case<'_, '_>, found: &Assessment<'_>) -> bool {
        let has_claims =
            || case.record.is_some_and(|record| record.claims().iter().any(|claim| claim.kind.is_fleet_wide()));
        (self.ignores_objects || found.stands_aside()) && (case.objects.fleet_wide().is_some() || has_claims())
    }

    /// The assessment that decides what is written to a collector.
    pub(in crate::attributes) fn work<'a, 'c>(
        &self,
        id: &'c Text,
        history: &'c History,
        around: &'c Surroundings<'a>,
    ) -> (Case<'a, 'c>, Assessment<'a>) {
        let case = around.case(id, history);
        let found = case.assess();
        if !self.goes_without_object(&case, &found) {
            return (case, found);
        }
        let case = Case { is_fleet_wide: true, ..case };
        (case, case.assess())
    }

    fn holding<'a>(&self, history: &History, found: &Assessment<'a>) -> Holding<'a> {
        match found.owner {
            Some(owner) => Holding::Of(owner),
            None if history.owner().is_some() || self.ignores_objects => Holding::Unchanged,
            None => Holding::Nobodys,
        }
    }

    fn look_at(&mut self, id: &Text, history: &mut History, around: &mut Surroundings<'_>) {
        self.release_orphans(id, history, around);
        history.set_absence(absence(&around.case(id, history)));
        let mut found = around.case(id, history).assess();
        if !self.ignores_objects {
            self.revise_claims(id, history, &found, around);
        }
        if self.goes_without_object(&around.case(id, history), &found) {
            let mut work = Case { is_fleet_wide: true, ..around.case(id, history) }.assess();
            self.revise_claims(id, history, &work, around);
            self.agenda.wake(id, found.wake, around.effects);
            self.arrange(id, history, &mut work, around);
        } else {
            self.arrange(id, history, &mut found, around);
        }

        if let Some(owner) = found.owner.filter(|_| found.is_done && found.resolution().is_some()) {
            history.applied_generation = owner.meta.generation;
        }
        let is_whole = found.resolution().is_none_or(|all| all.skipped.is_empty() && all.drifted.is_empty());
        let is_settled = found.is_done && is_whole;
        if !is_settled || !history.is_settled {
            self.disturbed.extend(history.owner().map(|owner| Arc::clone(&owner.namespace)));
        }
        history.is_settled = is_settled;
        self.line_up(id, history, &found, around);
    }

    /// Orphans the claims of cluster-scoped suppliers that have been let go. That takes no list.
    fn release_orphans(&self, id: &Text, history: &History, around: &mut Surroundings<'_>) {
        let record = around.claims.ask(id);
        let Some(kept) = record.and_then(|record| orphans::after_suppliers(record, around.objects)) else { return };
        let holding =
            if history.owner().is_some() || self.ignores_objects { Holding::Unchanged } else { Holding::Nobodys };
        let record = claiming::with_claims(record, kept, holding, around.view.options);
        store(around.claims, id, record);
    }

    fn revise_claims(&self, id: &Text, history: &History, found: &Assessment<'_>, around: &mut Surroundings<'_>) {
        let record = around.claims.ask(id);
        let options = around.view.options;
        let claims = match (&found.finding, found.outcome()) {
            (_, Some((remote, resolution))) => claiming::revised(record, remote, resolution, options),
            (Finding::Absent, _) => Vec::new(),
            (Finding::Orphaned, _) => orphans::after_collector(record, around.objects),
            _ => return,
        };
        // No status is left to guard once the collector has gone and no object is looked after.
        let is_forgotten = self.ignores_objects && matches!(found.finding, Finding::Absent);
        let holding = if is_forgotten { Holding::Nobodys } else { self.holding(history, found) };
        let record = claiming::with_claims(record, claims, holding, options);
        store(around.claims, id, record);
    }

    /// Brings the waiting write, the timers and what others know of a collector in line with `work`.
    fn arrange(&mut self, id: &Text, history: &mut History, work: &mut Assessment<'_>, around: &mut Surroundings<'_>) {
        let needed = work.outcome().map(|(_, resolution)| &resolution.ops[..]);
        if let Some(needed) = needed.or(work.is_done.then_some(&[])) {
            around.batches.halves.follow(id, needed, around.claims.ask(id).is_some());
        }
        let is_hindered = work.setback.as_ref().is_some_and(|setback| setback.reason != Reason::Frozen);
        around.batches.halves.set_stuck(id, is_hindered || !around.view.listing.items.contains_key(id));

        let case = around.case(id, history);
        let unmet = case.objects.fleet_wide().and_then(|_| coverage::unmet(&case, work));
        let holding = self.holding(history, work);
        let write = work.need.take().map(|(job, purpose)| with_intent(job, purpose, holding, &case, work));
        around.batches.set(id, write);
        self.agenda.wake(id, work.wake, around.effects);

        if unmet != history.unmet
            || unmet.as_ref().is_some_and(|unmet| unmet.iter().any(|(_, is_hindered)| *is_hindered))
        {
            self.disturbed.insert("".into());
        }
        history.unmet = unmet;
        if work.is_done {
            history.rest(around.view);
        }
        if let Some(resolution) = work.resolution().filter(|_| work.is_done) {
            history.written = Some(Values::new(resolution.assignments.clone()));
        }
    }

    fn line_up(&mut self, id: &Text, history: &mut History, found: &Assessment<'_>, around: &mut Surroundings<'_>) {
        let Some(owner) = found.owner.filter(|_| !around.objects.switched_off.contains(&Kind::Collector)) else {
            return;
        };
        // Until the claims are known, there has been no election.
        for rival in history.rivals().iter().filter(|_| around.claims.is_open()) {
            self.reporter.join_line(rival);
        }
        match Due::of_owner(&around.case(id, history), found) {
            // A write without an echo may yet change the status.
            Due::Current if self.reporter.is_fresh(&owner.meta) => {
                history.written = None;
                if let Some(confirmed) = around.claims.ask(id).and_then(claiming::confirmed) {
                    around.claims.record(id, confirmed, Urgency::Later);
                }
            }
            Due::Status(status) if !self.refreshes_copies && status.stays_ready() => {}
            due if due.is_write() && history.is_urgent => {
                history.is_urgent = false;
                self.reporter.jump_line(&owner.meta.key);
            }
            due if due.is_write() => self.reporter.join_line(&owner.meta.key),
            _ => {}
        }
    }

    /// Writes finalizers and statuses, as far as there is room. Each is worked out when its turn comes, not before.
    pub(in crate::attributes) fn report(&mut self, around: &mut Surroundings<'_>) {
        while let Some(key) = self.reporter.next_in_line() {
            self.report_on(&key, around);
        }
    }

    fn report_on(&mut self, key: &Key, around: &mut Surroundings<'_>) {
        let Surroundings { objects, claims, batches, effects, view, .. } = around;
        let Some(object) = objects.collectors.get(key) else { return };
        let Some(history) = self.histories.get(&object.id) else { return };
        let case = Case {
            id: &object.id,
            history,
            record: claims.ask(&object.id),
            is_calling: batches.is_calling(&object.id),
            is_fleet_wide: false,
            objects,
            claims,
            view,
        };
        let Some(owner) = case.owner() else { return };
        let reports = &mut effects.reports;
        if owner.meta.key == *key {
            Due::of_owner(&case, &case.assess()).send(object, &mut self.reporter, reports, view.now.wall);
        } else {
            Due::of_rival(object, owner).send(object, &mut self.reporter, reports, view.now.wall);
        }
    }
}

fn store(claims: &mut Claims, id: &Text, record: Option<Record>) {
    match record {
        Some(record) => claims.record(id, record, Urgency::Now),
        None => claims.release(id),
    }
}

fn record_for_owner(case: &Case<'_, '_>) -> Option<Record> {
    let options = case.view.options;
    match case.owner() {
        Some(owner) if owner.readable => claiming::for_owner(case.record, owner, options),
        Some(_) => case.record.cloned(),
        None => claiming::without_owner(case.record?, options, case.view.now.wall),
    }
}

/// How sure it is by now that the collector has left Fleet; `None` if it is there, or nothing rests on that.
fn absence(case: &Case<'_, '_>) -> Option<Absence> {
    let has_claims = case.record.is_some_and(|record| !record.claims().is_empty());
    let was_registered = case.owner().is_some_and(|owner| owner.recorded.registered);
    if case.view.listing.items.contains_key(case.id) || (!has_claims && !was_registered) {
        return None;
    }
    Absence::after(case.history.trouble().absence, case.view.listing)
}

fn with_intent(
    job: Job,
    purpose: Purpose,
    holding: Holding<'_>,
    case: &Case<'_, '_>,
    found: &Assessment<'_>,
) -> (Job, Intent) {
    let trouble = case.history.trouble();
    let wanted = found.outcome().map_or(&[][..], |(_, resolution)| &resolution.assignments);
    let read_at = trouble.read_at.filter(|_| job.whole && case.view.listing.has_whole(case.id));
    let intent = Intent {
        ours: Values::new(wanted.to_vec()),
        claims: found.outcome().and_then(|(remote, _)| {
            claiming::before_write(case.record, &job.ops, (remote, wanted), holding, case.view.options)
        }),
        purpose,
        breakdowns: trouble.breakdowns,
        replacement: read_at.and_then(|read_at| Some(Box::new((read_at, replacement(&job, found)?)))),
    };
    (job, intent)
}

/// The whole collector as it is to be.
fn replacement(job: &Job, found: &Assessment<'_>) -> Option<RemoteCollector> {
    match (&found.finding, found.owner) {
        (Finding::Live(remote, resolution), Some(owner)) => Some(resolution.applied_to(remote, owner)),
        _ => found.outcome().map(|(remote, _)| remote.after(&job.ops)),
    }
}
