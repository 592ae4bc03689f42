//! The command line.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand, ValueEnum};
use fleet_shared::startup::flags::{CompletionOptions, ControllerSwitches, ServerFlags};

use crate::{
    contents::alloy,
    labels::{Guard, strip::StripOptions},
    lint::LintOptions,
    rules::catalogue::{self, Action, Overrides},
};

/// Admission for Fleet Management resources. Without a command, it serves.
#[derive(Debug, Parser)]
#[command(name = "fleet-webhook", version)]
#[allow(missing_docs, reason = "a flattened field's comment would replace the help text")]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Change what a built-in rule does; repeatable
    #[arg(long = "rule", global = true, value_name = "ID=deny|warn|off", value_parser = rule)]
    rules: Vec<(&'static str, Action)>,
    /// The port on which to serve admission
    #[arg(long, default_value_t = 9443, value_name = "PORT")]
    pub webhook_port: u16,
    /// An address to serve on, with or without a port [default: every interface]
    #[arg(long, value_name = "ADDRESS")]
    pub webhook_bind_address: Option<String>,
    /// The folder of the certificate [default: k8s-webhook-server/serving-certs in the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    webhook_cert_path: Option<String>,
    /// The certificate's file in that folder
    #[arg(long, default_value = "tls.crt", value_name = "FILE")]
    webhook_cert_name: String,
    /// The key's file in that folder
    #[arg(long, default_value = "tls.key", value_name = "FILE")]
    webhook_cert_key: String,
    /// How long to go on serving after SIGTERM, while the Service forgets this pod [default: none]
    #[arg(long, value_name = "DURATION", value_parser = fleet_shared::duration::parse)]
    pub shutdown_delay: Option<Duration>,
    /// The controller's user name, which tenancy does not bind
    #[arg(long, value_name = "USER")]
    pub controller_user: Option<String>,
    #[command(flatten)]
    pub alloy: alloy::Settings,
    #[command(flatten)]
    pub labels: Guard,
    #[command(flatten)]
    pub controllers: ControllerSwitches,
    #[command(flatten)]
    pub server: ServerFlags,
}

/// A job other than serving.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Apply the same rules to files, with no cluster
    Lint(LintOptions),
    /// Copy manifests to standard output without their volatile labels
    StripLabels(StripOptions),
    /// Print a script that completes this command in a shell
    Completion(CompletionOptions),
}

/// Users' values may still name these, and a webhook that did not start would block every change.
const RETIRED_RULES: [&str; 2] = ["rollout-export", "rollout-rereads"];

fn rule(text: &str) -> Result<(&'static str, Action), String> {
    let (id, action) = text.split_once('=').ok_or("write it as ID=deny, ID=warn or ID=off")?;
    let action = Action::from_str(action, true).map_err(|_| "the action is deny, warn or off")?;
    if let Some(retired) = RETIRED_RULES.into_iter().find(|retired| *retired == id) {
        return Ok((retired, action));
    }
    let rule = catalogue::find(id).ok_or_else(|| {
        let ids: Vec<_> = catalogue::all().iter().map(|rule| rule.id.as_str()).collect();
        format!("there is no rule {id}; the rules are {}", ids.join(", "))
    })?;
    Ok((&rule.id, action))
}

impl Flags {
    /// What `--rule` changes.
    pub fn overrides(&self) -> Overrides {
        self.rules.iter().copied().collect()
    }

    /// The files of the certificate and its key.
    pub fn certificate_files(&self) -> [PathBuf; 2] {
        match self.webhook_cert_path.as_deref().filter(|folder| !folder.is_empty()) {
            Some(folder) => {
                [&self.webhook_cert_name, &self.webhook_cert_key].map(|file| PathBuf::from(folder).join(file))
            }
            None => ["tls.crt", "tls.key"]
                .map(|file| std::env::temp_dir().join("k8s-webhook-server/serving-certs").join(file)),
        }
    }

    /// The address on which to serve admission.
    pub fn address(&self) -> String {
        let host = self.webhook_bind_address.as_deref().unwrap_or_default();
        match host.parse::<std::net::IpAddr>() {
            Ok(ip) => std::net::SocketAddr::new(ip, self.webhook_port).to_string(),
            Err(_) if host.contains(':') => host.into(),
            Err(_) => format!("{host}:{}", self.webhook_port),
        }
    }
}
