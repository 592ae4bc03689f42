//! What a Collector's finalizer, status and events should be.

use fleet_shared::resources::{Kind, OwnerKind, keys::COLLECTOR_FINALIZER};
use jiff::Timestamp;

use super::{
    assess::{Assessment, Case, Finding},
    collector::CollectorObject,
    holds::setback_of_collector,
    resolve::Resolution,
    status::{SYNCED, Status},
};
use crate::{
    cluster::{Notice, Report, Reporter, Reports, Write},
    metrics::Count,
    reason::Reason,
    setback::Setback,
};

/// With more objects than this in line, an event for each success would cost the API server as much as its status.
const QUIET_BACKLOG: usize = 100;

/// What an object needs written.
pub(super) enum Due<'a> {
    /// Nothing: its finalizer is on, and its status says all there is to say.
    Current,
    /// Nothing yet.
    Nothing,
    Hold,
    Release {
        has_left_fleet: bool,
    },
    Status(Status<'a>),
}

impl<'a> Due<'a> {
    /// For the object that owns its ID.
    pub(super) fn of_owner(case: &Case<'_, '_>, found: &'a Assessment<'a>) -> Self {
        let Some(collector) = found.owner.filter(|owner| owner.readable) else { return Self::Nothing };
        let is_deleted = collector.meta.deleted.is_some();
        let has_finalizer = collector.meta.has(COLLECTOR_FINALIZER);
        if !is_deleted && !has_finalizer {
            return Self::Hold;
        }
        let sets_profile = collector.name.is_some() || collector.enabled.is_some();
        let status = |setback, registered, facts| {
            let applied_generation = if sets_profile { case.applied_generation() } else { 0 };
            Status { collector, setback, registered, applied_generation, facts }
        };

        // Status is a copy of the claims, and the finalizer guards them, so neither may get ahead of them.
        let edit_waits = !is_deleted && !collector.judgement.is_accepted();
        if edit_waits || !found.is_done || !case.claims.is_saved(case.id) {
            let unsaved = || Some(Setback::of_call(&case.claims.failure(case.id)?, is_deleted));
            let of_edit = setback_of_collector(collector).filter(|_| edit_waits);
            let Some(setback) = of_edit.or_else(|| found.setback.clone()).or_else(unsaved) else {
                return Self::Nothing;
            };
            let registered = collector.recorded.registered || case.view.listing.items.contains_key(case.id);
            return Self::unless_stored(status(Some(setback), registered, None), Self::Nothing);
        }
        match &found.finding {
            finding if is_deleted && has_finalizer => {
                Self::Release { has_left_fleet: matches!(finding, Finding::Absent) }
            }
            Finding::Live(remote, resolution) => {
                let facts = Some((*remote, &resolution.assignments[..]));
                Self::unless_stored(status(shortfall(resolution), true, facts), Self::Current)
            }
            Finding::Absent if !is_deleted => {
                let why = "Fleet does not list this ID; the attributes follow when the collector registers";
                Self::unless_stored(status(Some(Reason::NotRegistered.waiting(why)), false, None), Self::Nothing)
            }
            _ => Self::Nothing,
        }
    }

    /// For an object whose ID belongs to another.
    pub(super) fn of_rival(collector: &'a CollectorObject, owner: &CollectorObject) -> Self {
        match (collector.meta.deleted.is_some(), collector.meta.has(COLLECTOR_FINALIZER)) {
            _ if !collector.readable => Self::Nothing,
            (true, false) => Self::Nothing,
            (true, true) => Self::Release { has_left_fleet: false },
            (false, false) => Self::Hold,
            (false, true) => {
                let why = format!("the ID {} belongs to the Collector {}", collector.id, owner.meta.key);
                let setback = Some(Reason::Conflict.waiting(why));
                let registered = collector.recorded.registered;
                Self::unless_stored(
                    Status { collector, setback, registered, applied_generation: 0, facts: None },
                    Self::Nothing,
                )
            }
        }
    }

    fn unless_stored(status: Status<'a>, otherwise: Self) -> Self {
        if status.is_stored() { otherwise } else { Self::Status(status) }
    }

    pub(super) fn is_write(&self) -> bool {
        !matches!(self, Self::Current | Self::Nothing)
    }

    pub(super) fn send(
        self,
        collector: &CollectorObject,
        reporter: &mut Reporter,
        reports: &mut Reports,
        now: Timestamp,
    ) {
        let meta = &collector.meta;
        let is_quiet = reporter.backlog() > QUIET_BACKLOG;
        let success = |reason, note| (!is_quiet).then(|| Notice::normal(reason, note));
        match self {
            Self::Current | Self::Nothing => {}
            Self::Hold => _ = reporter.write(meta, Write::Hold(COLLECTOR_FINALIZER), reports),
            Self::Release { has_left_fleet } => {
                let notice = success(Reason::Deleted, "Fleet no longer has this collector").filter(|_| has_left_fleet);
                let write = Write::Release(COLLECTOR_FINALIZER);
                reporter.report(
                    meta,
                    Report { write, outcome: Ok(Reason::Deleted), notices: Vec::from_iter(notice) },
                    reports,
                );
            }
            Self::Status(status) => {
                let outcome = status.setback.as_ref().map_or(Ok(Reason::Synced), Err);
                let notice = outcome.map_or_else(Notice::of, |reason| success(reason, SYNCED));
                let report = Report { write: status.write(now), outcome, notices: Vec::from_iter(notice) };
                if reporter.report(meta, report, reports) && outcome.is_ok() {
                    reports.count(Count::Replaced(Kind::Collector, collector.recorded.last_ping));
                }
            }
        }
    }
}

/// Why the collector is not as its object says, although nothing is left to write.
fn shortfall(resolution: &Resolution) -> Option<Setback> {
    if let Some((skipped, why)) = resolution.skipped.iter().find(|(skipped, _)| skipped.kind == OwnerKind::Collector) {
        return Some(Reason::ValidationError.stalled(format!("{} is not set, because {why}", skipped.key)));
    }
    let key = resolution.drifted.first()?;
    Some(Reason::Drifted.waiting(format!("{key} was changed in Fleet, and --drift=report leaves it so")))
}
