//! Annotations, labels and finalizers.

macro_rules! key {
    ($name:literal) => {
        concat!("fleetmanagement.grafana.com/", $name)
    };
}

/// On a Pipeline: `read-only` or `adopt`.
pub const IMPORT_MODE: &str = key!("import-mode");
/// On a Pipeline: the ID of the Fleet pipeline that it mirrors or may adopt.
pub const FLEET_PIPELINE_ID: &str = key!("fleet-pipeline-id");
/// On a Pipeline: the version of Alloy for which admission judges its contents.
pub const ALLOY_VERSION: &str = key!("alloy-version");
/// On a discovered Collector: its Fleet ID.
pub const FLEET_COLLECTOR_ID: &str = key!("fleet-collector-id");
/// A new value asks for a reconcile now.
pub const RECONCILE_REQUESTED_AT: &str = key!("reconcile-requested-at");
/// On any object: `true` exempts it from the label guard.
pub const ALLOW_VOLATILE_LABELS: &str = key!("allow-volatile-labels");
/// Label on a pod: `true` asks for a sidecar.
pub const INJECT: &str = key!("inject");
/// On a Deployment or StatefulSet: the number or name of the port at which its pods serve metrics.
pub const METRICS_PORT: &str = key!("metrics-port");
/// Beside it: their path, if that is not `/metrics`.
pub const METRICS_PATH: &str = key!("metrics-path");
/// Label on what a Mesh has made: its name.
pub const MESH: &str = key!("mesh");
/// Label on a pod that has an identity from SPIRE: its Mesh's name.
pub const IDENTITY: &str = key!("identity");
/// On what a Mesh has made: a hash of what it was made from.
pub const CONFIG_HASH: &str = key!("config-hash");
/// On a Pipeline: `GENERATION/STEP` approves that step of its rollout.
pub const ROLLOUT_APPROVE: &str = key!("rollout-approve");
/// On a Pipeline: its generation, to skip the rest of the steps.
pub const ROLLOUT_PROMOTE: &str = key!("rollout-promote");
/// On a Pipeline: its generation, to roll back.
pub const ROLLOUT_ABORT: &str = key!("rollout-abort");
/// On a Pipeline: its generation, to start again after a rollback.
pub const ROLLOUT_RETRY: &str = key!("rollout-retry");
/// The annotations with which a person decides on a rollout.
pub const ROLLOUT_DECISIONS: [&str; 4] = [ROLLOUT_APPROVE, ROLLOUT_PROMOTE, ROLLOUT_ABORT, ROLLOUT_RETRY];
/// On a Pipeline: `DIGEST/CEILING` lets the spec with that digest take the pipeline from that many collectors.
pub const APPROVE_LOSS: &str = key!("approve-loss");
/// The annotations that change what the controller does to Fleet.
pub const STEERING: [&str; 2] = [IMPORT_MODE, FLEET_PIPELINE_ID];

/// Holds a Pipeline until Fleet has let go of it.
pub const PIPELINE_FINALIZER: &str = "pipeline.fleetmanagement.grafana.com/finalizer";
/// Holds a Collector until its attributes are withdrawn.
pub const COLLECTOR_FINALIZER: &str = "collector.fleetmanagement.grafana.com/finalizer";
/// Holds a cluster-scoped policy or sync until its attributes are withdrawn.
pub const ATTRIBUTES_FINALIZER: &str = "attributes.fleetmanagement.grafana.com/finalizer";

/// How a discovery marks the objects that it creates.
#[derive(Debug)]
pub struct DiscoveryMarks {
    /// Label: the discovery's name.
    pub name: &'static str,
    /// Label: the discovery's namespace.
    pub namespace: &'static str,
    /// Annotation: the discovery's `namespace/name`.
    pub discovered_by: &'static str,
    /// Annotation: the Fleet ID.
    pub fleet_id: &'static str,
    /// Annotation: `true` while Fleet does not list the item.
    pub stale: &'static str,
}

/// The marks on a discovered Collector.
pub const COLLECTOR_MARKS: DiscoveryMarks = DiscoveryMarks {
    name: key!("discovery-name"),
    namespace: key!("discovery-namespace"),
    discovered_by: key!("discovered-by"),
    fleet_id: FLEET_COLLECTOR_ID,
    stale: key!("discovery-stale"),
};

/// The marks on a discovered Pipeline.
pub const PIPELINE_MARKS: DiscoveryMarks = DiscoveryMarks {
    name: key!("pipeline-discovery-name"),
    namespace: key!("pipeline-discovery-namespace"),
    discovered_by: key!("pipeline-discovered-by"),
    fleet_id: FLEET_PIPELINE_ID,
    stale: key!("pipeline-discovery-stale"),
};

/// The labels by which a discovery or a Mesh knows the objects that it may prune.
pub const OWNING_LABELS: [&str; 5] =
    [COLLECTOR_MARKS.name, COLLECTOR_MARKS.namespace, PIPELINE_MARKS.name, PIPELINE_MARKS.namespace, MESH];
/// The annotations by which a discovery knows them.
pub const OWNING_ANNOTATIONS: [&str; 2] = [COLLECTOR_MARKS.discovered_by, PIPELINE_MARKS.discovered_by];
