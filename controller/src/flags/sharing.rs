//! The flags that the controller publishes, and how a command takes them over.

use std::{collections::BTreeSet, ffi::OsString};

use anyhow::{Result, anyhow};
use clap::{FromArgMatches, parser::ValueSource};
use fleet_shared::startup;

use super::{Drift, Flags};
use crate::published::Settings;

/// What a person typed.
#[derive(Clone, Debug)]
pub(super) struct CommandLine {
    arguments: Vec<OsString>,
    /// The flags that it mentions, which a default cannot be told from afterwards.
    mentioned: BTreeSet<String>,
}

impl Flags {
    /// Parses the process's arguments, or exits with a usage message.
    pub fn of_process() -> Self {
        Self::of_arguments(std::env::args_os().collect()).unwrap_or_else(|error| error.exit())
    }

    pub(crate) fn of_arguments(arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        let matches = startup::flags::command::<Self>().try_get_matches_from(&arguments)?;
        let typed = matches.ids().filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine));
        let mentioned = typed.map(|id| id.as_str().replace('_', "-")).collect();
        Ok(Self { command_line: Some(CommandLine { arguments, mentioned }), ..Self::from_arg_matches(&matches)? })
    }

    /// The flags that a command's answer depends on. None holds a secret, or says where to find or send one.
    pub(crate) fn settings(&self) -> Settings {
        let on = &self.controllers;
        let settings = [
            ("cluster-id", self.cluster_id.clone().unwrap_or_default()),
            ("watch-namespace", self.namespaces().join(",")),
            ("adopt-existing", self.adopt_existing.to_string()),
            ("default-deletion-policy", format!("{:?}", self.default_deletion_policy)),
            ("drift", if self.drift == Drift::Report { "report" } else { "repair" }.into()),
            ("fleet-api-rps", self.fleet.rate().to_string()),
            ("max-pipeline-deletions", self.brake.max_pipeline_deletions.to_string()),
            ("max-collector-deletions", self.brake.max_collector_deletions.to_string()),
            ("max-loss-percent", self.brake.loss.max_loss_percent.to_string()),
            ("max-loss-collectors", self.brake.loss.max_loss_collectors.to_string()),
            ("leader-elect", self.leader.leader_elect.to_string()),
            ("enable-pipeline-controller", on.enable_pipeline_controller.to_string()),
            ("enable-collector-controller", on.enable_collector_controller.to_string()),
            ("enable-policy-controller", on.enable_policy_controller.to_string()),
            ("enable-external-sync-controller", on.enable_external_sync_controller.to_string()),
            ("enable-cluster-attributes", on.enable_cluster_attributes.to_string()),
            ("enable-collector-discovery-controller", on.enable_collector_discovery_controller.to_string()),
            ("enable-pipeline-discovery-controller", on.enable_pipeline_discovery_controller.to_string()),
            ("enable-mesh-controller", on.enable_mesh_controller.to_string()),
            ("enable-tenant-policy-enforcement", on.enable_tenant_policy_enforcement.to_string()),
        ];
        settings.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    /// Whether a person typed this flag. Flags that a program has put together all count as typed.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.command_line.as_ref().is_none_or(|typed| typed.mentioned.contains(name))
    }

    /// These flags, with the controller's for those that were not typed; `None` if there is no command line to add to.
    pub(crate) fn completed_by(&self, published: &Settings) -> Result<Option<Self>> {
        let Some(typed) = &self.command_line else { return Ok(None) };
        let mut arguments = typed.arguments.clone();
        for name in self.settings().keys().filter(|name| !self.mentions(name)) {
            if let Some(value) = published.get(name) {
                arguments.insert(1, format!("--{name}={value}").into());
            }
        }
        let completed = Self::of_arguments(arguments).map_err(|error| {
            anyhow!(
                "the controller's settings cannot be used: {}",
                error.to_string().lines().next().unwrap_or_default()
            )
        })?;
        Ok(Some(Self { command_line: Some(typed.clone()), ..completed }))
    }

    /// A warning for each typed flag that the controller has otherwise.
    pub(crate) fn differences(&self, published: &Settings) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, ours) in self.settings().iter().filter(|(name, _)| self.mentions(name)) {
            if let Some(theirs) = published.get(name).filter(|theirs| *theirs != ours) {
                warnings.push(format!("--{name}={ours} is used, but the controller runs with --{name}={theirs}"));
            }
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Flags {
        Flags::of_arguments(line.split(' ').map(OsString::from).collect()).unwrap()
    }

    #[test]
    fn a_command_takes_every_published_flag_that_was_not_typed() {
        let switches = flags("x").settings().into_iter().filter(|(_, value)| value == "false");
        let switches: String = switches.map(|(name, _)| format!(" --{name}")).collect();
        let others = "--cluster-id=prod --watch-namespace=a,b --default-deletion-policy=orphan --drift=report \
            --fleet-api-rps=2.5 --max-pipeline-deletions=1 --max-collector-deletions=2 \
            --max-loss-percent=3 --max-loss-collectors=4 --enable-pipeline-controller=false";
        let published = flags(&format!("x {others}{switches}")).settings();
        assert!(flags("x").settings().iter().all(|(name, default)| published[name] != *default));

        assert_eq!(flags("x plan").completed_by(&published).unwrap().unwrap().settings(), published);
    }

    #[test]
    fn a_typed_flag_wins_with_a_warning_even_if_it_is_the_default() {
        let published = flags("x --drift=report --watch-namespace=a --cluster-id=prod").settings();
        let typed = flags("x --cluster-id prod plan --drift=repair --watch-namespace b");

        let used = typed.completed_by(&published).unwrap().unwrap().settings();

        assert_eq!([&used["drift"], &used["watch-namespace"]], ["repair", "b"]);
        assert_eq!(
            typed.differences(&published),
            [
                "--drift=repair is used, but the controller runs with --drift=report",
                "--watch-namespace=b is used, but the controller runs with --watch-namespace=a",
            ]
        );
    }

    #[test]
    fn the_config_map_cannot_set_any_other_flag() {
        let published = [("kubeconfig", "/elsewhere"), ("cluster-id", "a --kubeconfig=/elsewhere")];
        let published = published.into_iter().map(|(name, value)| (name.into(), value.into())).collect();

        let used = flags("x plan").completed_by(&published).unwrap().unwrap();

        assert_eq!((used.server.kubeconfig, used.cluster_id.as_deref()), (None, Some("a --kubeconfig=/elsewhere")));
    }
}
