//! Owns a leader's tasks. One that dies ends them all, or the leader would keep its Lease and do nothing.

use std::{
    panic,
    sync::{LazyLock, Once},
};

use anyhow::anyhow;
use tokio::{sync::watch, task::JoinSet};

/// Where the latest panic was. Tokio keeps a task's panic for whoever joins it, and nobody joins a fetch or a poll.
static PANICS: LazyLock<watch::Sender<String>> = LazyLock::new(watch::Sender::default);

/// Dropping it stops its tasks.
pub(crate) struct Supervisor {
    tasks: JoinSet<&'static str>,
    panics: watch::Receiver<String>,
}

impl Supervisor {
    pub(crate) fn new() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let print = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                print(panic);
                PANICS.send_replace(panic.location().map(ToString::to_string).unwrap_or_default());
            }));
        });
        Self { tasks: JoinSet::new(), panics: PANICS.subscribe() }
    }

    /// Starts a task that is to run for ever.
    pub(crate) fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(async move {
            task.await;
            name
        });
    }

    /// Waits until one of its tasks has ended, or any task of the process has panicked.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            biased;
            Some(Ok(name)) = self.tasks.join_next() => anyhow!("{name} has stopped"),
            _ = self.panics.changed() => anyhow!("a task has panicked at {}", *self.panics.borrow()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_and_a_panic_in_any_task_are_failures() {
        let mut supervisor = Supervisor::new();
        supervisor.spawn("the brief task", async {});
        assert_eq!(supervisor.failure().await.to_string(), "the brief task has stopped");

        supervisor.spawn("the patient task", async {
            tokio::spawn(async { panic!("nobody joins this task") });
            std::future::pending().await
        });
        let failure = supervisor.failure().await.to_string();
        assert!(failure.starts_with("a task has panicked at "), "{failure}");
    }
}
