//! Looks again at the collectors that have been touched.

use std::sync::Arc;

use fleet_shared::{resources::Kind, watch::Key};

use super::{Collectors, Surroundings};
use crate::{
    attributes::{
        assess::{Assessment, Case, Finding},
        batches::Intent,
        claiming,
        history::{Absence, History, Values},
        queue::Job,
        reporting::Due,
    },
    claims::{Claims, Record, Urgency},
    fleet::RemoteCollector,
    interned::Text,
    reconcile::Purpose,
};

impl Collectors {
    /// Settles who owns each touched ID and holds its claims, and which of them are being deleted.
    pub(in crate::attributes) fn settle_owners(&mut self, around: &mut Surroundings<'_>) {
        for id in self.agenda.touched() {
            let history = self.histories.entry(id.clone()).or_default();
            if around.claims.is_open() {
                history.elect(around.objects, around.claims.ask(id).and_then(Record::holder));
                let record = record_for_owner(&around.case(id, history));
                store(around.claims, id, record);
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
        for id in self.agenda.take_due(now) {
            let Some(mut history) = self.histories.remove(&id) else { continue };
            self.look_at(&id, &mut history, around);
            let has_claims = around.claims.ask(&id).is_some_and(|record| record.holder().is_some());
            if history.owner().is_some() || has_claims || around.batches.is_calling(&id) {
                self.histories.insert(id, history);
            }
        }
    }

    fn look_at(&mut self, id: &Text, history: &mut History, around: &mut Surroundings<'_>) {
        history.set_absence(absence(&around.case(id, history)));
        let mut found = around.case(id, history).assess();
        if !matches!(found.finding, Finding::Unknown) {
            let record = revised_record(&around.case(id, history), &found);
            store(around.claims, id, record);
        }
        let write =
            found.need.take().map(|(job, purpose)| with_intent(job, purpose, &around.case(id, history), &found));
        around.batches.set(id, write);
        self.agenda.wake(id, found.wake, around.effects);

        if found.is_done {
            history.rest(around.view);
        }
        if let (true, Some(owner), Some(resolution)) = (found.is_done, found.owner, found.resolution()) {
            history.applied_generation = owner.meta.generation;
            history.written = Some(Values::new(resolution.assignments.clone()));
        }
        let is_whole = found.resolution().is_none_or(|all| all.skipped.is_empty() && all.drifted.is_empty());
        let is_settled = found.is_done && is_whole;
        if !is_settled || !history.is_settled {
            self.disturbed.extend(history.owner().map(|owner| Arc::clone(&owner.namespace)));
        }
        history.is_settled = is_settled;
        self.line_up(id, history, &found, around);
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
        let Surroundings { objects, claims, batches, effects, view } = around;
        let Some(object) = objects.collectors.get(key) else { return };
        let Some(history) = self.histories.get(&object.id) else { return };
        let case = Case { id: &object.id, history, is_calling: batches.is_calling(&object.id), objects, claims, view };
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
        Some(owner) if owner.readable => claiming::for_owner(case.record(), owner, options),
        Some(_) => case.record().cloned(),
        None => claiming::without_owner(case.record()?, options, case.view.now.wall),
    }
}

/// How sure it is by now that the collector has left Fleet; `None` if it is there, or nothing rests on that.
fn absence(case: &Case<'_, '_>) -> Option<Absence> {
    let has_claims = case.record().is_some_and(|record| !record.claims().is_empty());
    let was_registered = case.owner().is_some_and(|owner| owner.recorded.registered);
    if case.view.listing.items.contains_key(case.id) || (!has_claims && !was_registered) {
        return None;
    }
    Absence::after(case.history.trouble().absence, case.view.listing)
}

fn revised_record(case: &Case<'_, '_>, found: &Assessment<'_>) -> Option<Record> {
    let record = case.record();
    let claims = match &found.finding {
        Finding::Live(remote, resolution) => claiming::revised(record, remote, &resolution.assignments),
        Finding::Withdrawal(remote) => claiming::revised(record, remote, &[]),
        Finding::Absent | Finding::Orphaned => Vec::new(),
        Finding::Unknown => return record.cloned(),
    };
    claiming::with_claims(record, claims, found.owner, case.view.options)
}

fn with_intent(job: Job, purpose: Purpose, case: &Case<'_, '_>, found: &Assessment<'_>) -> (Job, Intent) {
    let trouble = case.history.trouble();
    let wanted = found.resolution().map_or(&[][..], |resolution| &resolution.assignments);
    let owner = found.owner.filter(|_| found.resolution().is_some());
    let read_at = trouble.read_at.filter(|_| job.whole);
    let intent = Intent {
        ours: Values::new(wanted.to_vec()),
        claims: owner
            .and_then(|owner| claiming::before_write(case.record(), &job.ops, wanted, owner, case.view.options)),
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
        (Finding::Withdrawal(remote), _) => Some(remote.after(&job.ops)),
        _ => None,
    }
}
