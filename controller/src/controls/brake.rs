//! Decides whether deletions are a wave, and what has been said about it.

use std::{collections::BTreeMap, time::Duration};

use clap::Args;
use fleet_shared::resources::Kind;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::setback::Setback;

/// The ConfigMap that exists while a wave is held or being carried out.
pub(super) const WAVE: &str = "fleet-deletion-wave";
/// The annotation on it that decides the wave.
pub(super) const DECISION: &str = "fleetmanagement.grafana.com/decision";
/// A deletion waits this long for company, so that the first of a wave do not slip through.
const QUIET: Duration = Duration::from_secs(1);

/// How many deletions at once make a wave.
#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Safety")]
pub struct BrakeFlags {
    /// Hold deletions when more Pipelines than this are being deleted at once; 0 turns that off
    #[arg(long, default_value_t = 20, value_name = "COUNT")]
    pub max_pipeline_deletions: usize,
    /// The same for Collectors
    #[arg(long, default_value_t = 500, value_name = "COUNT")]
    pub max_collector_deletions: usize,
}

/// What may happen to a deletion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clearance {
    /// Carry it out in Fleet.
    Proceed,
    /// Release the object and leave Fleet alone.
    Orphan,
    /// Wait a moment, to see whether more follow.
    Settling,
    /// Wait for a person.
    Held(Setback),
}

/// What the ConfigMap says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wave {
    Held,
    /// It covers the deletions that began up to `at`. Later ones are judged afresh.
    Decided {
        orphan: bool,
        at: Timestamp,
    },
}

#[derive(Debug)]
pub(super) struct Brake {
    limits: BrakeFlags,
    pub(super) wave: Option<Wave>,
    /// For each kind that is reconciled, its pending deletions; `None` until it has said.
    pending: BTreeMap<Kind, Option<Vec<Timestamp>>>,
    stirred: Option<Instant>,
}

impl Brake {
    pub(super) fn new(limits: BrakeFlags, kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self { limits, wave: None, pending: kinds.into_iter().map(|kind| (kind, None)).collect(), stirred: None }
    }

    pub(super) fn is_on(&self) -> bool {
        self.limits.max_pipeline_deletions + self.limits.max_collector_deletions > 0
    }

    fn is_decided(&self, since: Timestamp) -> bool {
        matches!(self.wave, Some(Wave::Decided { at, .. }) if since <= at)
    }

    pub(super) fn undecided(&self, kind: Kind) -> usize {
        self.pending.get(&kind).into_iter().flatten().flatten().filter(|since| !self.is_decided(**since)).count()
    }

    pub(super) fn is_tripped(&self) -> bool {
        let over = |kind, limit| limit > 0 && self.undecided(kind) > limit;
        over(Kind::Pipeline, self.limits.max_pipeline_deletions)
            || over(Kind::Collector, self.limits.max_collector_deletions)
    }

    pub(super) fn is_holding(&self) -> bool {
        self.is_on() && (self.wave == Some(Wave::Held) || self.is_tripped())
    }

    /// Whether nothing is left of the wave that the ConfigMap is about.
    pub(super) fn is_over(&self) -> bool {
        let belongs = |since: &Timestamp| self.wave == Some(Wave::Held) || self.is_decided(*since);
        self.pending.values().all(|pending| pending.as_ref().is_some_and(|pending| !pending.iter().any(belongs)))
    }

    /// Says whether anyone needs to look again.
    pub(super) fn report(&mut self, kind: Kind, deletions: Vec<Timestamp>) -> bool {
        let before = (self.is_holding(), self.is_over(), self.pending.values().all(Option::is_some));
        let grew = deletions.len() > self.pending.get(&kind).into_iter().flatten().map(Vec::len).sum();
        self.pending.insert(kind, Some(deletions));
        if grew {
            self.stir();
        }
        before != (self.is_holding(), self.is_over(), self.pending.values().all(Option::is_some))
    }

    pub(super) fn stir(&mut self) {
        self.stirred = self.is_on().then(Instant::now);
    }

    pub(super) fn settling_until(&self) -> Option<Instant> {
        self.stirred.map(|last| last + QUIET).filter(|until| *until > Instant::now())
    }

    pub(super) fn clearance(&self, since: Timestamp, namespace: &str) -> Clearance {
        match self.wave {
            Some(Wave::Decided { orphan, at }) if since <= at => {
                if orphan {
                    Clearance::Orphan
                } else {
                    Clearance::Proceed
                }
            }
            _ if self.is_holding() => Clearance::Held(Setback::waiting("DeletionHeld", instructions(namespace))),
            _ if self.is_on() && (self.settling_until().is_some() || self.pending.values().any(Option::is_none)) => {
                Clearance::Settling
            }
            _ => Clearance::Proceed,
        }
    }
}

pub(super) fn instructions(namespace: &str) -> String {
    let command = format!("kubectl -n {namespace} annotate --overwrite configmap {WAVE} {DECISION}");
    format!(
        "many objects are being deleted at once, so Fleet is left as it is. To carry the deletions out: {command}=approve. To let the objects go and keep Fleet as it is: {command}=orphan"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_does_not_cover_a_later_wave() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut brake =
            Brake::new(BrakeFlags { max_pipeline_deletions: 2, max_collector_deletions: 0 }, [Kind::Pipeline]);
        brake.wave = Some(Wave::Decided { orphan: false, at: at(10) });

        brake.report(Kind::Pipeline, [9, 9, 9, 11, 11, 11].map(at).into());

        assert_eq!(brake.clearance(at(9), "ops"), Clearance::Proceed);
        assert!(matches!(brake.clearance(at(11), "ops"), Clearance::Held(held) if held.reason == "DeletionHeld"));
    }
}
