//! `fleet-controller doctor`: checks what the controller depends on, and says how to mend each.

mod cluster;
mod probes;
mod stack;

use std::fmt::Write;

use clap::Args;

use super::{Output, printable};
use crate::flags::Flags;

/// The arguments of `doctor`.
#[derive(Args, Debug)]
pub struct DoctorOptions {
    /// Check the rights of this ServiceAccount instead of your own
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service_account: Option<String>,
    /// Also try out what Fleet does not document, on one disabled pipeline and one made-up collector that are removed again
    #[arg(long)]
    probe_writes: bool,
}

/// One line for each check.
#[derive(Default)]
struct Findings {
    text: String,
    failed: bool,
}

impl Findings {
    fn line(&mut self, verdict: &str, what: &str, detail: &str) {
        writeln!(self.text, "{verdict:<5} {what}: {}", printable(detail)).expect("a String takes any text");
    }

    /// Records a check. An error is the cause and the way out. Says whether it passed.
    fn check(&mut self, what: &str, outcome: Result<String, String>) -> bool {
        self.line(if outcome.is_ok() { "ok" } else { "FAIL" }, what, outcome.as_ref().unwrap_or_else(|why| why));
        self.failed |= outcome.is_err();
        outcome.is_ok()
    }

    /// Records something that is neither right nor wrong.
    fn note(&mut self, what: &str, detail: &str) {
        self.line("note", what, detail);
    }
}

/// Makes every check that can be made, whichever others fail.
pub(super) async fn run(options: &DoctorOptions, flags: &Flags) -> Output {
    let mut findings = Findings::default();
    cluster::check(flags, options.service_account.as_deref(), &mut findings).await;
    if let Some(stack) = stack::check(flags, &mut findings).await.filter(|_| options.probe_writes) {
        probes::run(&stack, &mut findings).await;
    }
    (findings.text, findings.failed.into())
}
