//! The command line.

mod commands;
mod explain;
mod sharing;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Parser, ValueEnum};
use fleet_shared::{
    duration,
    resources::DeletionPolicy,
    startup::{
        self,
        flags::{ControllerSwitches, ServerFlags},
        metrics::Metrics,
    },
};

pub use self::commands::{Command, DoctorOptions, ExportOptions, PlanOptions, PreviewOptions, StatusOptions};
pub(crate) use self::commands::{Format, PlanFormat};
use crate::{
    cluster::Cluster, controls::BrakeFlags, fleet::FleetFlags, leader::LeaderFlags, settings::Options,
    sources::SourceFlags,
};

/// Makes Grafana Fleet Management match the cluster. Without a command, it reconciles.
#[derive(Debug, Parser)]
#[command(name = "fleet-controller", version, mut_subcommands(explain::add_format))]
#[allow(missing_docs, reason = "a flattened field's comment would replace the help text")]
pub struct Flags {
    // It comes first, because reading `command` takes the command's flags out of the matches.
    #[command(flatten)]
    pub(crate) explain_format: explain::ExplainFormat,
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The time between lists of Fleet, which is how long drift can go unnoticed
    #[arg(long, global = true, default_value = "60s", value_parser = duration::parse, value_name = "DURATION")]
    pub resync_interval: Duration,
    /// What to do about a change made in Fleet
    #[arg(long, global = true, default_value = "repair")]
    drift: Drift,
    /// Report in each Pipeline's status how many collectors get it, and how many of those fail to load
    #[arg(long, default_value_t = true)]
    pub(crate) delivery_status: bool,
    /// This cluster's name in the stamps on pipelines [default: the UID of kube-system]
    #[arg(long, global = true, value_name = "ID")]
    cluster_id: Option<String>,
    /// Let any Pipeline take over a namesake that no other cluster has stamped
    #[arg(long, global = true)]
    adopt_existing: bool,
    /// What deleting an object does if it sets no deletionPolicy: Delete or Orphan
    #[arg(long, global = true, default_value = "Delete", value_parser = deletion_policy, value_name = "POLICY")]
    default_deletion_policy: DeletionPolicy,
    /// The controller's own namespace, for the Lease and the claims; for plan, preview and status, that of objects with none [default: the kubeconfig's]
    #[arg(long, global = true, env = "POD_NAMESPACE", hide_env_values = true)]
    namespace: Option<String>,
    /// For a command: the namespace of the controller whose settings it takes [default: that of the only one]
    #[arg(long, global = true, value_name = "NAMESPACE")]
    pub(crate) controller_namespace: Option<String>,
    /// Look after these namespaces only; repeatable, or with commas
    #[arg(long, global = true, value_delimiter = ',', value_name = "NAMESPACE")]
    watch_namespace: Vec<String>,
    #[command(flatten)]
    pub controllers: ControllerSwitches,
    #[command(flatten)]
    pub workers: Workers,
    #[command(flatten)]
    pub fleet: FleetFlags,
    #[command(flatten)]
    pub sources: SourceFlags,
    #[command(flatten)]
    pub brake: BrakeFlags,
    #[command(flatten)]
    pub leader: LeaderFlags,
    #[command(flatten)]
    pub server: ServerFlags,
    #[arg(skip)]
    command_line: Option<sharing::CommandLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Drift {
    Repair,
    Report,
}

/// How much is done at once. Zero or less means 1.
#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Concurrency")]
pub struct Workers {
    /// Policy statuses that are written at once
    #[arg(long, default_value = "4", value_parser = workers, allow_negative_numbers = true, value_name = "COUNT")]
    pub controller_policy_max_concurrent: usize,
    /// Requests or queries that syncs send to one host or database at once
    #[arg(long, default_value = "4", value_parser = workers, allow_negative_numbers = true, value_name = "COUNT")]
    pub controller_sync_max_concurrent: usize,
    /// CollectorDiscoveries that poll at once
    #[arg(long, default_value = "1", value_parser = workers, allow_negative_numbers = true, value_name = "COUNT")]
    pub controller_discovery_max_concurrent: usize,
    /// PipelineDiscoveries that poll at once
    #[arg(long, default_value = "1", value_parser = workers, allow_negative_numbers = true, value_name = "COUNT")]
    pub controller_pipeline_discovery_max_concurrent: usize,
}

fn workers(text: &str) -> Result<usize, std::num::ParseIntError> {
    text.parse::<i32>().map(|count| count.max(1) as usize)
}

fn deletion_policy(text: &str) -> Result<DeletionPolicy, &'static str> {
    match text.to_lowercase().as_str() {
        "delete" => Ok(DeletionPolicy::Delete),
        "orphan" => Ok(DeletionPolicy::Orphan),
        _ => Err("use Delete or Orphan"),
    }
}

impl Flags {
    /// Refuses switches that make no sense together.
    pub fn check(&self) -> Result<()> {
        let on = &self.controllers;
        let attributes = on.enable_collector_controller
            || on.enable_policy_controller
            || on.enable_external_sync_controller
            || on.enable_cluster_attributes;
        let discoveries = on.enable_collector_discovery_controller || on.enable_pipeline_discovery_controller;
        ensure!(
            on.enable_pipeline_controller || attributes || discoveries || on.enable_mesh_controller,
            "every controller is off; turn one on with an --enable-* flag"
        );
        ensure!(
            on.enable_collector_controller || !on.enable_collector_discovery_controller,
            "--enable-collector-discovery-controller needs --enable-collector-controller"
        );
        ensure!(
            !(self.adopt_existing && on.enable_tenant_policy_enforcement),
            "--adopt-existing would let a tenant take over any pipeline, so it cannot go with --enable-tenant-policy-enforcement"
        );
        ensure!(
            !on.enable_mesh_controller || self.namespaces().is_empty(),
            "a Mesh spans the cluster, so --enable-mesh-controller cannot go with --watch-namespace"
        );
        ensure!(
            !on.enable_cluster_attributes || self.namespaces().is_empty(),
            "--enable-cluster-attributes reaches the whole fleet, so it cannot go with --watch-namespace"
        );
        Ok(())
    }

    pub(crate) fn namespaces(&self) -> Vec<String> {
        let names = self.watch_namespace.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// Connects to the cluster.
    pub async fn cluster(&self, metrics: &Metrics) -> Result<Cluster> {
        let client = startup::cluster::connect(self.server.kubeconfig.as_deref(), metrics).await?;
        Ok(Cluster { client, namespaces: self.namespaces() })
    }

    /// The controller's own namespace.
    pub fn own_namespace(&self, cluster: &Cluster) -> String {
        self.namespace_or(cluster.client.default_namespace())
    }

    /// What `--namespace` says, or else `default`.
    pub fn namespace_or(&self, default: &str) -> String {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(default).into()
    }

    /// The settings that plans depend on.
    pub async fn options(&self, cluster: &Cluster) -> Result<Options> {
        let cluster_id = match self.cluster_id.clone().filter(|id| !id.is_empty()) {
            Some(id) => id,
            None => cluster.id().await?,
        };
        Ok(Options {
            cluster_id,
            adopt_existing: self.adopt_existing,
            deletion_policy: self.default_deletion_policy,
            report_drift: self.drift == Drift::Report,
            namespaces: self.namespaces(),
        })
    }
}

#[cfg(test)]
mod tests {
    use fleet_shared::{generated, startup};

    #[test]
    fn the_flag_reference_is_current() {
        let page = generated::help_page(startup::flags::command::<super::Flags>());
        generated::assert_current("docs/fleet-controller.md", &page);
    }
}
