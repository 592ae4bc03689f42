//! What a Pipeline's status says of its delivery, and when that changes.

use std::time::Duration;

use fleet_shared::{
    conditions::{self, Conditions, DELIVERED, DEPENDENCIES_MET},
    resources::{DeliveryStatus, PipelineStatus},
};
use tokio::time::Instant;

use super::{Figures, Unmet, confirmation::Confirmed};
use crate::reason::Reason;

/// Collectors come and go all the time, so counts alone are written no more often than this.
const COUNTS_EVERY: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Verdict {
    NoFailure,
    Failing,
    Unknown(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Shown {
    figures: Option<DeliveryStatus>,
    verdict: Verdict,
    /// What the collectors have said of the last generation that they have all checked in after.
    confirmed: Option<Confirmed>,
    /// The reason and the message of `DependenciesMet`, if the pipeline reads anything.
    dependencies: Option<(Reason, String)>,
    since: Instant,
}

impl Shown {
    /// What a stored status has, if anything.
    pub(crate) fn stored(status: &PipelineStatus, now: Instant) -> Option<Self> {
        let condition = conditions::find(&status.conditions, DELIVERED)?;
        let reason = condition.reason.parse().ok();
        let verdict = match reason {
            Some(Reason::LoadFailed) => Verdict::Failing,
            Some(Reason::HealthUnknown) => Verdict::Unknown(condition.message.clone()),
            _ => Verdict::NoFailure,
        };
        let unknown = status.delivery.as_ref().map_or(0, |figures| figures.unknown as usize);
        let is_loaded = reason == Some(Reason::Loaded);
        let generation = condition.observed_generation.filter(|_| is_loaded || unknown > 0);
        let confirmed = generation.map(|generation| Confirmed { generation, is_loaded, unknown });
        let figures = status.delivery.clone().map(|figures| DeliveryStatus { unknown: 0, ..figures });
        let met = conditions::find(&status.conditions, DEPENDENCIES_MET);
        let dependencies = met.and_then(|met| Some((met.reason.parse().ok()?, met.message.clone())));
        Some(Self { figures, verdict, confirmed, dependencies, since: now })
    }

    pub(crate) fn counted(figures: &Figures, before: Option<&Self>, blind_spot: Option<&str>, now: Instant) -> Self {
        let verdict = match blind_spot {
            _ if figures.failing > 0 => Verdict::Failing,
            Some(why) => Verdict::Unknown(why.into()),
            None => Verdict::NoFailure,
        };
        let dependencies = figures.unmet.as_deref().map(dependencies);
        let failing = (!matches!(verdict, Verdict::Unknown(_))).then_some(figures.failing as i32);
        let figures =
            DeliveryStatus { reach: figures.reach as i32, failing, unknown: 0, errors: figures.commonest_errors() };
        let confirmed = before.and_then(|before| before.confirmed);
        Self { figures: Some(figures), verdict, confirmed, dependencies, since: now }
    }

    /// Nothing could be counted. The last reach stays.
    pub(crate) fn uncounted(before: Option<&Self>, why: &str, now: Instant) -> Self {
        let reach = before.and_then(Self::figures).map(|figures| figures.reach);
        let figures = reach.map(|reach| DeliveryStatus { reach, ..DeliveryStatus::default() });
        let dependencies = before.and_then(|before| before.dependencies.clone());
        let confirmed = before.and_then(|before| before.confirmed);
        Self { figures, verdict: Verdict::Unknown(why.into()), confirmed, dependencies, since: now }
    }

    /// The same with counts and IDs only.
    pub(crate) fn without_texts(mut self) -> Self {
        for error in self.figures.iter_mut().flat_map(|figures| &mut figures.errors) {
            error.message.clear();
        }
        self
    }

    /// Whether this is worth a write where the status says `before`.
    pub(crate) fn replaces(&self, before: &Self) -> bool {
        let reaches_anyone = |shown: &Self| shown.figures.as_ref().map(|figures| figures.reach > 0);
        let need = |shown: &Self| shown.dependencies.as_ref().map(|(reason, _)| *reason);
        let is_news = self.verdict != before.verdict
            || reaches_anyone(self) != reaches_anyone(before)
            || need(self) != need(before);
        let have_counts_moved = self.figures != before.figures || self.dependencies != before.dependencies;
        is_news || (have_counts_moved && self.since >= before.since + COUNTS_EVERY)
    }

    pub(crate) fn figures(&self) -> Option<&DeliveryStatus> {
        self.figures.as_ref()
    }

    /// The figures for the status of this generation.
    pub(crate) fn status(&self, generation: i64) -> Option<DeliveryStatus> {
        let unknown = self.confirmed_for(generation).map_or(0, |confirmed| confirmed.unknown as i32);
        self.figures.clone().map(|figures| DeliveryStatus { unknown, ..figures })
    }

    fn confirmed_for(&self, generation: i64) -> Option<Confirmed> {
        self.confirmed.filter(|confirmed| confirmed.generation == generation)
    }

    /// Whether nothing but the collectors' reports keeps this generation from being delivered.
    pub(crate) fn awaits_reports(&self, generation: i64) -> bool {
        let is_loaded = self.confirmed_for(generation).is_some_and(|confirmed| confirmed.is_loaded);
        self.verdict == Verdict::NoFailure
            && self.figures.as_ref().is_some_and(|figures| figures.reach > 0)
            && !is_loaded
    }

    pub(crate) fn confirm(&mut self, confirmed: Confirmed) {
        self.confirmed = Some(confirmed);
    }

    /// Sets `Delivered` and `DependenciesMet`. `stored` is the object's generation, if Fleet has that.
    pub(crate) fn add_to<'a>(&self, conditions: Conditions<'a>, stored: Option<i64>) -> Conditions<'a> {
        let DeliveryStatus { reach, failing, .. } = self.figures.clone().unwrap_or_default();
        let awaiting = |why: &str| ("Unknown", Reason::AwaitingCollectors, why.to_owned());
        let (status, reason, message) = match &self.verdict {
            Verdict::NoFailure if stored.is_none() => awaiting("this generation is not yet Ready"),
            Verdict::NoFailure if reach == 0 => {
                ("False", Reason::NoMatch, "no active collector gets this pipeline".into())
            }
            Verdict::NoFailure => match stored.and_then(|generation| self.confirmed_for(generation)) {
                None => awaiting("its collectors have yet to report on this generation"),
                Some(Confirmed { is_loaded: false, .. }) => {
                    awaiting("its collectors check in, but none says whether it has loaded; Alloy does from 1.12 on")
                }
                Some(_) => {
                    ("True", Reason::Loaded, "its collectors have checked in since, and none reports a failure".into())
                }
            },
            Verdict::Failing => {
                let failing = failing.unwrap_or_default();
                let count = format!("{failing} of the {reach} collectors that get this pipeline");
                let message =
                    format!("{count} cannot load their configuration; any of their pipelines may be the cause");
                ("False", Reason::LoadFailed, message)
            }
            Verdict::Unknown(why) => ("Unknown", Reason::HealthUnknown, why.clone()),
        };
        let conditions = conditions.with_status(DELIVERED, status, reason.name(), &message);
        match &self.dependencies {
            Some((reason, message)) => {
                conditions.with(DEPENDENCIES_MET, *reason == Reason::Resolved, reason.name(), message)
            }
            None => conditions,
        }
    }
}

fn dependencies(unmet: &[Unmet]) -> (Reason, String) {
    let Some(worst) = unmet.iter().find(|unmet| unmet.is_fatal()).or(unmet.first()) else {
        return (Reason::Resolved, "its collectors have every export and attribute that it reads".into());
    };
    let more = if unmet.len() > 1 { format!(" (and {} more)", unmet.len() - 1) } else { String::new() };
    (worst.reason, format!("this pipeline {}{more}", worst.message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(reach: usize, failing: usize) -> Figures {
        let mut figures = Figures::default();
        figures.reach = reach;
        for _ in 0..failing {
            figures.add_failure(&"a".into(), &"password = 1".into());
        }
        figures
    }

    #[test]
    fn a_new_verdict_is_written_at_once_and_counts_alone_after_five_minutes() {
        let start = Instant::now();
        let at = |seconds, reach, failing, blind_spot| {
            Shown::counted(&figures(reach, failing), None, blind_spot, start + Duration::from_secs(seconds))
        };
        let first = at(0, 100, 0, None);

        assert!(at(1, 100, 1, None).replaces(&first));
        assert!(at(1, 100, 0, Some("no v2")).replaces(&first));
        assert!(at(1, 0, 0, None).replaces(&first));
        assert!(!at(299, 101, 0, None).replaces(&first));
        assert!(at(300, 101, 0, None).replaces(&first));
        assert!(!at(300, 100, 0, None).replaces(&first));
    }

    #[test]
    fn a_new_reason_of_dependencies_is_written_at_once_and_outlasts_a_restart_and_a_failed_census() {
        let now = Instant::now();
        let with = |reasons: &[Reason]| {
            let unmet = |reason: &Reason| Unmet { reason: *reason, needed: "sink".into(), message: "lacks".into() };
            let mut figures = figures(5, 0);
            figures.unmet = Some(reasons.iter().map(unmet).collect());
            Shown::counted(&figures, None, None, now)
        };
        let broken = with(&[Reason::AttributeMissing, Reason::ExportMissing]);
        let conditions = broken.add_to(Conditions::after(&[], 1, Default::default()), Some(1)).build();
        let status = PipelineStatus { conditions, delivery: broken.figures.clone(), ..Default::default() };

        assert!(broken.replaces(&with(&[])));
        assert_eq!(broken.dependencies, Some((Reason::ExportMissing, "this pipeline lacks (and 1 more)".into())));
        assert_eq!(Shown::stored(&status, now).unwrap().dependencies, broken.dependencies);
        assert_eq!(Shown::uncounted(Some(&broken), "down", now).dependencies, broken.dependencies);
    }

    #[test]
    fn delivered_is_true_only_once_collectors_have_reported_on_the_generation_that_fleet_has() {
        let confirmed = |generation, is_loaded| Some(Confirmed { generation, is_loaded, unknown: 2 });
        let cases = [
            (5, None, Some(2), ("Unknown", "AwaitingCollectors", true)),
            (5, confirmed(1, true), Some(2), ("Unknown", "AwaitingCollectors", true)),
            (5, confirmed(2, false), Some(2), ("Unknown", "AwaitingCollectors", true)),
            (5, confirmed(2, true), None, ("Unknown", "AwaitingCollectors", true)),
            (5, confirmed(2, true), Some(2), ("True", "Loaded", false)),
            (0, None, Some(2), ("False", "NoMatch", false)),
        ];
        for (reach, confirmed, stored, expected) in cases {
            let now = Instant::now();
            let shown = Shown { confirmed, ..Shown::counted(&figures(reach, 0), None, None, now) };
            let conditions = shown.add_to(Conditions::after(&[], 2, Default::default()), stored).build();
            let status = PipelineStatus { conditions, delivery: shown.status(2), ..Default::default() };

            let after_a_restart = Shown::stored(&status, now).unwrap();
            let delivered = &status.conditions[0];
            assert_eq!((&*delivered.status, &*delivered.reason, after_a_restart.awaits_reports(2)), expected);
            assert_eq!(after_a_restart.status(2), status.delivery);
        }
    }

    #[test]
    fn a_blind_spot_is_never_healthy_but_hides_no_failure() {
        let shown = |failing| Shown::counted(&figures(5, failing), None, Some("too many"), Instant::now());

        assert_eq!(shown(0).verdict, Verdict::Unknown("too many".into()));
        assert_eq!(shown(0).figures.unwrap().failing, None);
        assert_eq!(shown(1).verdict, Verdict::Failing);
    }
}
