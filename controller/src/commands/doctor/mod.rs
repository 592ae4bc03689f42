//! `fleet-controller doctor`: checks what the controller depends on, and says how to mend each.

mod cluster;
mod findings;
mod probes;
mod stack;

use self::findings::Findings;
use super::terminal::Output;
use crate::flags::{DoctorOptions, Flags};

/// Makes every check that can be made, whichever others fail.
pub(super) async fn run(options: &DoctorOptions, flags: &Flags) -> Output {
    let mut findings = Findings::default();
    cluster::check(flags, options.service_account.as_deref(), &mut findings).await;
    if let Some(stack) = stack::check(flags, &mut findings).await.filter(|_| options.probe_writes) {
        probes::run(&stack, &mut findings).await;
    }
    (findings.text, findings.failed.into())
}
