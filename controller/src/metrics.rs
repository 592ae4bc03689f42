//! The metrics that every reconciler has.

use std::time::Duration;

use fleet_shared::{
    resources::{DeliveryStatus, Kind},
    startup::metrics::{Counters, Gauges, Histograms, Metrics},
    watch::Key,
};
use jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;

use crate::{
    reason::Reason,
    setback::{Next, Setback},
};

/// Something to count, as deciding code says it.
#[derive(Debug)]
pub(crate) enum Count {
    Outcome(Kind, Result<Reason, Setback>),
    /// A success has replaced a state from this time.
    Replaced(Kind, Option<Timestamp>),
    Changed(Kind),
    Repaired(Kind, usize),
    Conflicts(Kind, usize),
    Backlog(Kind, usize),
    PipelinesWithoutObject(usize),
    /// How many collectors have attributes from a sync; `None` when it is gone.
    SyncReach(Key, Option<usize>),
    /// What becomes of a Pipeline on the collectors; `None` when there is nothing to say of it any more.
    Delivery(Key, Option<DeliveryStatus>),
    /// How many rollouts are under way, and how many stand rolled back.
    Rollouts {
        running: usize,
        rolled_back: usize,
    },
    /// A rollout has been promoted or rolled back.
    RolloutDecided(Reason),
}

/// Counts the work of all reconcilers.
#[derive(Clone, Debug)]
pub struct WorkMetrics {
    synced: Counters<2>,
    reconciles: Counters<2>,
    errors: Counters<1>,
    time: Histograms<1>,
    age: Histograms<1>,
    depth: Gauges<2>,
    adds: Counters<2>,
    work: Histograms<2>,
    repairs: Counters<1>,
    conflicts: Gauges<1>,
    without_object: Gauge,
    sync_reach: Gauges<2>,
    reach: Gauges<2>,
    failing: Gauges<2>,
    running_rollouts: Gauge,
    rolled_back: Gauge,
    decided_rollouts: Counters<1>,
}

impl WorkMetrics {
    /// Registers the metrics.
    pub fn new(metrics: &Metrics) -> Self {
        let times = &[0.005, 0.025, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0];
        let ages = &[0.0, 60.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0];
        let queue = ["name", "controller"];
        Self {
            synced: metrics.counters("fleet_resource_synced", "Outcomes by kind and reason", ["kind", "reason"]),
            reconciles: metrics.counters(
                "controller_runtime_reconcile",
                "Outcomes by result",
                ["controller", "result"],
            ),
            errors: metrics.counters(
                "controller_runtime_reconcile_errors",
                "Outcomes that are retried",
                ["controller"],
            ),
            time: metrics.histograms(
                "controller_runtime_reconcile_time_seconds",
                "Time of one piece of work",
                ["controller"],
                times,
            ),
            age: metrics.histograms(
                "fleet_resource_sync_age_seconds",
                "Age of what a success replaces",
                ["kind"],
                ages,
            ),
            depth: metrics.gauges("workqueue_depth", "Fleet calls that are waiting", queue),
            adds: metrics.counters("workqueue_adds", "Changes seen in the cluster", queue),
            work: metrics.histograms("workqueue_work_duration_seconds", "Time of one piece of work", queue, times),
            repairs: metrics.counters("fleet_drift_repairs", "Changes made in Fleet that were undone", ["kind"]),
            conflicts: metrics.gauges("fleet_conflicts", "Objects whose name or ID another one owns", ["kind"]),
            without_object: metrics.add(
                "fleet_pipelines_without_object",
                "Pipelines with this cluster's stamp and no object",
                Gauge::default(),
            ),
            sync_reach: metrics.gauges(
                "fleet_external_sync_owned_keys",
                "Collectors with attributes from a sync",
                ["namespace", "name"],
            ),
            reach: metrics.gauges(
                "fleet_pipeline_reach",
                "Active collectors that get a Pipeline",
                ["namespace", "name"],
            ),
            failing: metrics.gauges(
                "fleet_pipeline_failing_collectors",
                "Those of them whose configuration failed to load",
                ["namespace", "name"],
            ),
            running_rollouts: metrics.add("fleet_rollouts_running", "Rollouts that are under way", Gauge::default()),
            rolled_back: metrics.add(
                "fleet_rollouts_rolled_back",
                "Pipelines that stand rolled back",
                Gauge::default(),
            ),
            decided_rollouts: metrics.counters("fleet_rollouts_decided", "Rollouts by how they ended", ["outcome"]),
        }
    }

    pub(crate) fn count(&self, count: Count) {
        match count {
            Count::Outcome(kind, outcome) => self.outcome(kind, outcome.as_ref().map(|reason| reason.name())),
            Count::Replaced(kind, earlier) => self.replaced(kind, earlier),
            Count::Changed(kind) => self.changed(kind),
            Count::Repaired(kind, count) => self.repaired(kind, count),
            Count::Conflicts(kind, count) => self.conflicts(kind, count),
            Count::Backlog(kind, depth) => self.backlog(kind, depth),
            Count::PipelinesWithoutObject(count) => {
                self.without_object.set(count as i64);
            }
            Count::SyncReach(key, count) => set_or_remove(&self.sync_reach, &key, count.map(|count| count as i32)),
            Count::Delivery(key, delivery) => {
                set_or_remove(&self.reach, &key, delivery.as_ref().map(|delivery| delivery.reach));
                set_or_remove(&self.failing, &key, delivery.and_then(|delivery| delivery.failing));
            }
            Count::Rollouts { running, rolled_back } => {
                self.running_rollouts.set(running as i64);
                self.rolled_back.set(rolled_back as i64);
            }
            Count::RolloutDecided(outcome) => _ = self.decided_rollouts.with([outcome.name()]).inc(),
        }
    }

    /// Counts one outcome.
    pub fn outcome(&self, kind: Kind, outcome: Result<&str, &Setback>) {
        let result = match outcome {
            Ok(_) => "success",
            Err(setback) if setback.next == Next::Wait => "requeue_after",
            Err(_) => "error",
        };
        self.synced.with([kind.name(), outcome.unwrap_or_else(|setback| setback.reason)]).inc();
        self.reconciles.with([&kind.singular(), result]).inc();
        self.errors.with([&kind.singular()]).inc_by(u64::from(result == "error"));
    }

    /// Notes how long a piece of work took.
    pub fn took(&self, kind: Kind, time: Duration) {
        let name = kind.singular();
        self.time.with([&name]).observe(time.as_secs_f64());
        self.work.with([&name, &name]).observe(time.as_secs_f64());
    }

    /// Notes how old the state was that a success replaces.
    pub fn replaced(&self, kind: Kind, earlier: Option<Timestamp>) {
        if let Some(earlier) = earlier {
            self.age.with([kind.name()]).observe(Timestamp::now().duration_since(earlier).as_secs_f64().max(0.0));
        }
    }

    /// Notes a change in the cluster.
    pub fn changed(&self, kind: Kind) {
        self.adds.with([&kind.singular(), &kind.singular()]).inc();
    }

    /// Counts changes made in Fleet that were undone.
    pub fn repaired(&self, kind: Kind, count: usize) {
        self.repairs.with([kind.name()]).inc_by(count as u64);
    }

    /// Sets how many objects are in conflict.
    pub fn conflicts(&self, kind: Kind, count: usize) {
        self.conflicts.with([kind.name()]).set(count as i64);
    }

    /// Sets how much work is waiting.
    pub fn backlog(&self, kind: Kind, depth: usize) {
        self.depth.with([&kind.singular(), &kind.singular()]).set(depth as i64);
    }
}

fn set_or_remove(gauges: &Gauges<2>, key: &Key, value: Option<i32>) {
    match value {
        Some(value) => _ = gauges.with([&key.namespace, &key.name]).set(value.into()),
        None => gauges.remove([&key.namespace, &key.name]),
    }
}
