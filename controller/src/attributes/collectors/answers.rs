//! Takes in how a batch has gone.

use fleet_shared::resources::Kind;

use super::{Collectors, Surroundings};
use crate::{
    attributes::{
        batch::{Answer, Batch, Member, Request},
        batches::FEW,
        claiming,
        history::{Absence, Values},
        retry::Retry,
    },
    cluster::Notice,
    fleet::{Fault, FleetError, Op, snapshot::LAG},
    interned::Text,
    metrics::Count,
    reason::Reason,
    reconcile::Purpose,
    setback::Setback,
};

impl Collectors {
    pub(in crate::attributes) fn take_answer(&mut self, batch: &Batch, answer: &Answer, around: &mut Surroundings<'_>) {
        let is_too_large = around.batches.finish(batch, answer.as_ref().err());
        self.agenda.touch_all(batch.ids().cloned());
        match (&batch.request, answer) {
            (_, Err(_)) if is_too_large => {}
            (_, Err(error)) => self.take_failure(batch, error, around),
            (Request::Get(id), Ok(found)) => {
                let history = self.histories.entry(id.clone()).or_default();
                // What the read has shown may change whom policies select.
                history.is_settled = false;
                history.set_absence(found.is_none().then_some(Absence::Confirmed));
                history.trouble_mut().read_at = Some(around.view.now.instant);
            }
            (_, Ok(_)) => self.take_success(batch, around),
        }
    }

    fn take_success(&mut self, batch: &Batch, around: &mut Surroundings<'_>) {
        let view = around.view;
        tracing::info!(collectors = batch.members.len(), operations = batch.job.ops.len(), "wrote attributes");
        let repairs = batch.members.iter().filter(|member| member.purpose == Purpose::Repair);
        around.effects.reports.count(Count::Repaired(Kind::Collector, repairs.count()));
        for Member { id, ours, purpose } in &batch.members {
            let history = self.histories.entry(id.clone()).or_default();
            history.written = Some(ours.clone());
            history.forgive();
            if *purpose == Purpose::Repair {
                history.trouble_mut().attempts.note_repair(view);
            }
            // The listing had no collector to note the write on, so only a list that has seen it can be believed.
            if !view.listing.items.contains_key(id) {
                history.trouble_mut().attempts.doubt(around.effects.list_at(view.now.instant + LAG));
            }
            // One event for each of thousands would cost the API server more than the statuses do.
            if batch.members.len() <= FEW {
                self.announce(id, Notice::normal(Reason::AttributesUpdated, summary(&batch.job.ops)), around);
            }
        }
        // Fleet works, so the rest of the cohort is tried together again.
        for id in &batch.parked {
            let trouble = self.histories.entry(id.clone()).or_default().trouble_mut();
            trouble.attempts.forgive();
            trouble.breakdowns = 1;
        }
    }

    fn take_failure(&mut self, batch: &Batch, error: &FleetError, around: &mut Surroundings<'_>) {
        tracing::warn!(collectors = batch.members.len(), %error, "a batch failed");
        around.effects.reports.outcome(Kind::Collector, Err(&Setback::of_call(error, false)));
        let Some(first) = batch.members.first() else { return };
        let retry =
            Retry::new(batch, error, self.histories.entry(first.id.clone()).or_default().trouble(), around.view);
        if let Some(moment) = retry.needs_list {
            around.effects.list_at(moment);
        }
        for (place, id) in batch.ids().enumerate() {
            let history = self.histories.entry(id.clone()).or_default();
            let is_deleting = around.case(id, history).departure().is_some();
            retry.apply(history.trouble_mut(), place, is_deleting);
        }
        if error.fault == Fault::Unknown {
            for member in &batch.members {
                self.doubt_values(member, around);
            }
        }
        if error.fault == Fault::RateLimited && batch.members.len() == 1 {
            self.announce(&first.id, Notice::warning(Reason::RateLimited, &error.message), around);
        }
    }

    /// Forgets the values that a write of unknown outcome may have changed, so that it cannot pass for drift.
    fn doubt_values(&mut self, member: &Member, around: &Surroundings<'_>) {
        let history = self.histories.entry(member.id.clone()).or_default();
        let case = around.case(&member.id, history);
        let mut values =
            claiming::owned(case.record, history.written.as_ref().map(|values| values.as_slice()), case.owner());
        values.retain(|known| member.ours.iter().any(|sent| sent.key == known.key && sent.value == known.value));
        history.written = Some(Values::new(values));
    }

    fn announce(&self, id: &Text, notice: Notice, around: &mut Surroundings<'_>) {
        let owner = self.histories.get(id).and_then(|history| around.objects.collectors.get(history.owner()?));
        if let Some(owner) = owner {
            around.effects.reports.announce(Kind::Collector, &owner.meta, notice);
        }
    }
}

/// It names keys only, because a value may be a source's answer.
fn summary(ops: &[Op]) -> String {
    let describe = |op: &Op| match op {
        Op::Add(key, _) => format!("added {key}"),
        Op::Replace(key, _) => format!("changed {key}"),
        Op::Remove(key) => format!("removed {key}"),
    };
    match ops {
        [] => "changed the display name or the switch".into(),
        _ => ops.iter().map(describe).collect::<Vec<_>>().join(", "),
    }
}
