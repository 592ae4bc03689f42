//! Whom a step is to bring to which stage.

use fleet_shared::rollout::Step;

use crate::fleet::{Audience, MarkValue, RemoteCollector};

#[derive(Clone, Debug)]
pub(crate) struct Target {
    /// The mark of the canaries that the step adds.
    pub(crate) value: MarkValue,
    /// The mark has an effect only on a collector that is in all of these.
    pub(crate) audiences: Vec<Audience>,
    /// Collectors in this are picked only where there are too few others.
    pub(crate) last_choice: Option<Audience>,
    pub(crate) step: Step,
}

impl Target {
    pub(super) fn affects(&self, collector: &RemoteCollector) -> bool {
        self.audiences.iter().all(|audience| audience.includes(collector))
    }

    pub(super) fn is_in_step(&self, collector: &RemoteCollector) -> bool {
        collector.satisfies(&self.step.matchers)
    }
}
