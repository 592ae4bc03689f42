//! `fleet-controller doctor`: checks what the controller depends on, and says how to mend each.

mod cluster;
mod findings;
mod probes;
mod stack;

use self::findings::Findings;
use super::{controller::Controller, terminal::Output};
use crate::flags::{DoctorOptions, Flags};

/// Makes every check that can be made, whichever others fail.
pub(super) async fn run(options: &DoctorOptions, flags: &Flags) -> Output {
    let mut findings = Findings::default();
    let controller = Controller::find(flags).await;
    match &controller {
        Ok(controller) => cluster::check(controller, options.service_account.as_deref(), &mut findings).await,
        Err(error) => _ = findings.check("cluster", Err(format!("{error:#}; check KUBECONFIG"))),
    }
    let stack = stack::check(flags, controller.as_ref().ok(), &mut findings).await;
    if let Some(stack) = stack.filter(|_| options.probe_writes) {
        probes::run(&stack, &mut findings).await;
    }
    (findings.text, findings.failed.into())
}
