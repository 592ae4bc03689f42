//! What goes wrong.

use std::time::{Duration, Instant};

use fleet_simulator::{Effect, Fault};
use serde_json::Value;

use super::Campaign;
use crate::{api::condition, objects::Vary, process::Signal, wait::until};

const MOMENT: Duration = Duration::from_secs(3);

/// Each write to Fleet, and what a crash before and after it is counted as.
const WRITES: [(&str, [&str; 2]); 5] = [
    ("CreatePipeline", ["kill -9 before CreatePipeline", "kill -9 after CreatePipeline"]),
    ("UpdatePipeline", ["kill -9 before UpdatePipeline", "kill -9 after UpdatePipeline"]),
    ("DeletePipeline", ["kill -9 before DeletePipeline", "kill -9 after DeletePipeline"]),
    ("BulkUpdateCollectors", ["kill -9 before BulkUpdateCollectors", "kill -9 after BulkUpdateCollectors"]),
    ("UpdateCollector", ["kill -9 before UpdateCollector", "kill -9 after UpdateCollector"]),
];

/// Says whether `happened` came true within a moment. An edit need not lead to the write that is waited for.
async fn soon(happened: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !happened() && began.elapsed() < MOMENT {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    happened()
}

impl Campaign {
    pub(super) async fn fault(&mut self) -> Result<(), String> {
        match self.random.u8(..40) {
            0..10 => self.crash_at_a_fleet_write().await,
            10..14 => self.crash_at_a_cluster_write().await,
            14..17 if self.elected => return self.freeze_the_leader().await,
            17..19 => self.restart_the_api_server().await,
            19..23 => {
                let is_down = self.random.u8(..3) > 0;
                self.note(if is_down { "the source is down" } else { "the source is up" }, "");
                self.source.set_down(is_down);
                self.refetch().await;
            }
            _ => self.upset_fleet(),
        }
        Ok(())
    }

    fn upset_fleet(&mut self) {
        let effects = [
            ("Fleet answers 401", Effect::Refuse("unauthenticated", "invalid token")),
            ("Fleet answers 429", Effect::Refuse("resource_exhausted", "rate limit exceeded")),
            ("Fleet answers 500", Effect::Refuse("internal", "the database is away")),
            ("Fleet answers 502", Effect::Page(502, "<h1>Bad Gateway</h1>")),
            ("Fleet hangs", Effect::Hang),
            ("Fleet applies and hangs", Effect::HangAfterApplying),
            ("Fleet applies and answers 503", Effect::FailAfterApplying),
        ];
        let (kind, effect) = effects[self.random.usize(..effects.len())].clone();
        let (method, times) =
            (["List", "Pipeline", "Update", "Create", "Delete"][self.random.usize(..5)], self.random.usize(1..4));
        self.note(kind, format!("to {times} of {method}"));
        self.world.fleet.stack().faults.push(Fault::on(method, effect).times(times));
    }

    /// The write is left hanging, so the crash comes before the controller can record anything of it.
    async fn crash_at_a_fleet_write(&mut self) {
        let ((method, kinds), after) = (WRITES[self.random.usize(..WRITES.len())], self.random.bool());
        let (mut object, fresh) = (self.settled_object(method).await, self.random.u32(..));
        let (first, effect) =
            (self.world.fleet.stack().calls.len(), if after { Effect::HangAfterApplying } else { Effect::Hang });
        self.world.fleet.stack().faults.insert(0, Fault::on(method, effect).times(1));
        match method {
            "UpdatePipeline" => {
                object["spec"]["contents"] = format!("prometheus.exporter.self \"v{fresh}\" {{ }}\n").into()
            }
            "BulkUpdateCollectors" => object["spec"]["remoteAttributes"][format!("k{fresh}")] = "new".into(),
            // A rename creates and then deletes, and a display name takes the whole collector.
            _ => object["spec"]["name"] = format!("n{fresh}").into(),
        }
        self.apply(object.clone()).await;
        let struck = soon(|| {
            self.world.fleet.stack().calls[first..].iter().any(|call| call.method == method && call.status == 0)
        })
        .await;
        self.world.controller = None;
        self.world.fleet.stack().faults.remove(0);
        self.note(if struck { kinds[usize::from(after)] } else { "kill -9 at any moment" }, "");
        // With its object gone, only a stamp or a claim can say whose the write was.
        if self.random.bool() { self.delete(&object).await } else { self.edit().await }
    }

    /// An object that Fleet has just got, so that the next edit of it leads to a write of a known kind.
    async fn settled_object(&mut self, method: &str) -> Value {
        let object = match method.contains("Pipeline") {
            true => self.some_pipeline().with("spec.name", format!("n{}", self.random.u32(..))),
            false => self.some_collector(),
        };
        self.apply(object.clone()).await;
        let began = Instant::now();
        while began.elapsed() < 2 * MOMENT {
            self.keep_running().await;
            let found = self.world.api.get(&object).await.unwrap_or_default();
            if condition(&found, "Ready")["observedGeneration"] == found["metadata"]["generation"] {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        object
    }

    /// A finalizer, a claim, a status or an event. A crash after one is a crash before the next.
    async fn crash_at_a_cluster_write(&mut self) {
        // An entry of the audit log is about a kilobyte, so this is one of the next few.
        let wanted = self.world.cluster.audit_bytes() + self.random.u64(1..3000);
        self.edit().await;
        let struck = soon(|| self.world.cluster.audit_bytes() >= wanted).await;
        self.world.controller = None;
        self.note(if struck { "kill -9 after a write to the cluster" } else { "kill -9 at any moment" }, "");
        self.edit().await;
    }

    async fn freeze_the_leader(&mut self) -> Result<(), String> {
        self.until_leading().await;
        let mut old = self.world.controller.take().expect("it leads");
        self.edit().await;
        old.process.signal(Signal::STOP);
        self.note("the leader is frozen past its Lease", "");
        self.until_leading().await;
        self.edit().await;
        old.process.signal(Signal::CONT);
        match old.process.exit().await.code() {
            Some(1) => Ok(()),
            other => Err(format!("a leader that lost its Lease ended with {other:?}")),
        }
    }

    async fn until_leading(&mut self) {
        until("a leader", async || {
            self.keep_running().await;
            self.world.controller().process.log().contains("reconciling").then_some(())
        })
        .await;
    }

    /// A new API server knows no version from before its start, so the watches that missed an edit expire.
    async fn restart_the_api_server(&mut self) {
        let misses_an_edit = self.random.bool();
        self.note(if misses_an_edit { "the watches expire" } else { "the API server restarts" }, "");
        if misses_an_edit {
            self.world.controller().process.signal(Signal::STOP);
            self.edit().await;
            self.edit().await;
        }
        self.world.cluster.restart_server().await;
        self.world.controller().process.signal(Signal::CONT);
    }
}
