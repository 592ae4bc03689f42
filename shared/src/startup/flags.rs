//! Flags that both binaries take, and Go's way of writing switches.

use std::{any::TypeId, path::PathBuf};

use clap::{Arg, ArgAction, Args, Command, Parser, builder::BoolishValueParser};

use super::logs::LogFlags;
use crate::resources::Kind;

/// Flags of both servers.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Serving")]
pub struct ServerFlags {
    /// Where to serve /metrics, as in :8080; 0 turns it off
    #[arg(long, default_value = "0", value_name = "ADDRESS")]
    pub metrics_bind_address: String,
    /// Serve metrics over HTTPS, to callers that may get /metrics in the cluster
    #[arg(long, default_value_t = true)]
    pub metrics_secure: bool,
    /// Where to serve /healthz and /readyz; 0 turns them off
    #[arg(long, default_value = ":8081", value_name = "ADDRESS")]
    pub health_probe_bind_address: String,
    /// Offer HTTP/2 on the TLS ports
    #[arg(long)]
    pub enable_http2: bool,
    /// A kubeconfig file; else KUBECONFIG, else the pod's account
    #[arg(long, global = true, value_name = "PATH", value_parser = |path: &str| Ok::<_, String>(PathBuf::from(path)))]
    pub kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    #[allow(missing_docs, reason = "clap would print it as the heading")]
    pub logs: LogFlags,
}

/// Which controllers run.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Controllers")]
pub struct ControllerSwitches {
    /// Reconcile Pipelines
    #[arg(long, global = true, default_value_t = true)]
    pub enable_pipeline_controller: bool,
    /// Reconcile Collectors. This is what writes the namespaced kinds' attributes to Fleet
    #[arg(long, global = true)]
    pub enable_collector_controller: bool,
    /// Apply RemoteAttributePolicies
    #[arg(long, global = true)]
    pub enable_policy_controller: bool,
    /// Run ExternalAttributeSyncs
    #[arg(long, global = true)]
    pub enable_external_sync_controller: bool,
    /// Apply ClusterAttributePolicies and ClusterAttributeSyncs, which need no Collector objects
    #[arg(long, global = true)]
    pub enable_cluster_attributes: bool,
    /// Run CollectorDiscoveries
    #[arg(long, global = true)]
    pub enable_collector_discovery_controller: bool,
    /// Run PipelineDiscoveries
    #[arg(long, global = true)]
    pub enable_pipeline_discovery_controller: bool,
    /// Install Meshes, and inject their sidecars
    #[arg(long, global = true)]
    pub enable_mesh_controller: bool,
    /// Enforce TenantPolicies at admission
    #[arg(long, global = true)]
    pub enable_tenant_policy_enforcement: bool,
}

impl ControllerSwitches {
    /// Whether objects of this kind are acted on.
    pub fn is_on(&self, kind: Kind) -> bool {
        match kind {
            Kind::Pipeline => self.enable_pipeline_controller,
            Kind::Collector => self.enable_collector_controller,
            Kind::RemoteAttributePolicy => self.enable_policy_controller,
            Kind::ExternalAttributeSync => self.enable_external_sync_controller,
            Kind::ClusterAttributePolicy | Kind::ClusterAttributeSync => self.enable_cluster_attributes,
            Kind::CollectorDiscovery => self.enable_collector_discovery_controller,
            Kind::PipelineDiscovery => self.enable_pipeline_discovery_controller,
            Kind::Mesh => self.enable_mesh_controller,
            Kind::TenantPolicy => self.enable_tenant_policy_enforcement,
            Kind::AdmissionRule => true,
        }
    }
}

/// The parser of `T`, in which a switch is bare or has `=true` or `=false`, and the last mention wins.
pub fn command<T: Parser>() -> Command {
    T::command().args_override_self(true).mut_args(go_switch).mut_subcommands(|command| command.mut_args(go_switch))
}

/// Parses the process's arguments, or exits with a usage message.
pub fn parse<T: Parser>() -> T {
    T::from_arg_matches(&command::<T>().get_matches()).unwrap_or_else(|error| error.exit())
}

/// The arguments of `completion`.
#[derive(Args, Debug)]
pub struct CompletionOptions {
    /// The shell
    shell: clap_complete::Shell,
}

impl CompletionOptions {
    /// The script that completes the command line of `T`.
    pub fn script<T: Parser>(&self) -> String {
        let mut command = command::<T>();
        let name = command.get_name().to_owned();
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        String::from_utf8_lossy(&script).into()
    }
}

fn go_switch(flag: Arg) -> Arg {
    if flag.get_value_parser().type_id() != TypeId::of::<bool>() {
        return flag;
    }
    let flag = if flag.get_default_values().is_empty() { flag.default_value("false") } else { flag };
    let flag = flag.action(ArgAction::Set).value_parser(BoolishValueParser::new()).hide_possible_values(true);
    flag.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL")
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        server: ServerFlags,
    }

    #[test]
    fn switches_are_written_as_in_go() {
        let parse = |line: &str| {
            let flags = Flags::from_arg_matches(&command::<Flags>().get_matches_from(line.split(' '))).unwrap();
            (flags.server.metrics_secure, flags.server.enable_http2)
        };
        assert_eq!(parse("x"), (true, false));
        assert_eq!(parse("x --metrics-secure=f --enable-http2 --kubeconfig="), (false, true));
        assert_eq!(parse("x --enable-http2=1 --enable-http2=false"), (true, false));
    }
}
