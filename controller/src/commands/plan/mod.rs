//! `fleet-controller plan`: the controller's own cores, rehearsed against a copy of Fleet.
//!
//! `inputs` gathers what they start from, `forecast` runs them, and `report` is the result, as `text` or `markdown`.

mod changes;
mod forecast;
mod holds;
mod inputs;
mod markdown;
mod reach;
mod report;
mod sections;
#[cfg(test)]
mod tests;
mod text;
mod verdicts;

use anyhow::{Result, ensure};

use self::inputs::Inputs;
use super::{controller::Controller, terminal::Output};
use crate::{
    flags::{Flags, PlanFormat, PlanOptions},
    fleet::Fleet,
    sources::Sources,
};

/// The exit code of a check that fails. 1 and 2 have other meanings without `--check`.
const CHECK_FAILS: u8 = 3;

pub(super) async fn run(arguments: &PlanOptions, typed: &Flags, fleet: &Fleet) -> Result<Output> {
    ensure!(!arguments.prune || !arguments.files.is_empty(), "--prune needs -f");
    let controller = Controller::find(typed).await?;
    let inputs = Inputs::gather(arguments, &controller, fleet).await?;
    let own_namespace = typed.own_namespace(&controller.cluster);
    let sources = arguments.fetch.then(|| {
        let sources = Sources::new(&controller.cluster.client, &typed.sources, 1);
        sources.in_namespace(controller.namespace().unwrap_or(&own_namespace))
    });

    let mut report = forecast::report(inputs, sources.as_ref()).await?;
    report.check = arguments.check.then(|| report.checked(arguments.max_lose));
    let text = match arguments.format {
        PlanFormat::Text => text::render(&report),
        PlanFormat::Json => serde_json::to_string_pretty(&report)? + "\n",
        PlanFormat::Markdown => markdown::render(&report),
    };
    let code = match &report.check {
        Some(check) if check.passed => 0,
        Some(_) => CHECK_FAILS,
        None => report.changes.into(),
    };
    Ok((text, code))
}
