//! The commands besides reconciling: `plan`, `export`, `explain` and `doctor`.

mod doctor;
mod explain;
mod export;
mod forecast;
mod inventory;
mod overlay;
mod plan;
mod reach;
mod report;

use std::{borrow::Cow, process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::Subcommand;
use fleet_shared::startup::{self, metrics::Metrics};

use crate::{
    flags::Flags,
    fleet::{
        Fault, Fleet,
        budget::Lane,
        snapshot::{Item, Items},
    },
};

/// A job other than reconciling.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what would change in Fleet, and whom it reaches. Exits 0 for nothing, 1 for something, 2 on failure
    Plan(plan::PlanOptions),
    /// Print Fleet's pipelines as manifests that adopt them
    Export(export::ExportOptions),
    /// Show where each attribute of a collector comes from, and which pipelines it gets. Exits 1 for an unknown ID
    Explain {
        /// The ID that the collector has in Fleet
        collector_id: String,
    },
    /// Check the CRDs, the webhook, RBAC, Fleet's URL and the token. Exits 1 if a check fails
    Doctor(doctor::DoctorOptions),
}

/// What a command prints, and its exit code.
type Output = (String, u8);

impl Command {
    /// Prints the result, or one line that says why there is none.
    pub async fn run(&self, flags: &Flags) -> ExitCode {
        let printed = self.output(flags).await.and_then(|(text, code)| Ok(startup::print(&text).map(|()| code)?));
        ExitCode::from(printed.unwrap_or_else(|error| {
            tell(&format!("{error:#}"));
            2
        }))
    }

    async fn output(&self, flags: &Flags) -> Result<Output> {
        let fleet = || Fleet::new(&flags.fleet, &Metrics::default());
        match self {
            Self::Plan(options) => plan::run(options, flags, &fleet()?).await,
            Self::Export(options) => export::run(options, &fleet()?).await,
            Self::Explain { collector_id } => explain::run(collector_id, flags, &fleet()?).await,
            Self::Doctor(options) => Ok(doctor::run(options, flags).await),
        }
    }
}

/// Writes one line to standard error, which may be closed.
fn tell(message: &str) {
    use std::io::Write;
    drop(writeln!(std::io::stderr(), "fleet-controller: {}", printable(message)));
}

/// Others' text, unable to move a terminal's cursor or to pass for a line of ours.
fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\t';
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().collect() } else { String::from(c) }).collect()
}

/// Lists one service. The controller may be using up the stack's rate limit, so a 429 is waited out.
async fn list<T: Item>(fleet: &Fleet) -> Result<Items<T>> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match T::list(fleet, fleet.budget.turn(Lane::Edit).await).await {
            Err(error) if error.fault == Fault::RateLimited && attempts < 10 => {}
            listed => return Ok(listed?.into_iter().map(|item| (item.id().clone(), Arc::new(item))).collect()),
        }
    }
}
