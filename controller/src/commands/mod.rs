//! The commands besides reconciling: `plan`, `export`, `explain`, `preview`, `status` and `doctor`.

mod controller;
mod doctor;
mod explain;
mod export;
mod inventory;
mod listing;
mod overlay;
mod plan;
mod preview;
mod rollouts;
mod spelling;
mod status;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use fleet_shared::startup::{self, metrics::Metrics};

use self::terminal::{Output, tell};
pub use crate::flags::Command;
use crate::{flags::Flags, fleet::Fleet};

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
            Self::Explain { collector_id } => {
                explain::run(collector_id, flags.explain_format.0, flags, &fleet()?).await
            }
            Self::Preview(options) => preview::run(options, flags, &fleet()?).await,
            Self::Status(options) => status::run(options, flags, &fleet()?).await,
            Self::Doctor(options) => Ok(doctor::run(options, flags).await),
            Self::Completion(options) => Ok((options.script::<Flags>(), 0)),
        }
    }
}
