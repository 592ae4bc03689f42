//! A seeded campaign: random edits with faults in between, and then a check of the invariants.
//!
//! A seed fixes the steps. It does not fix the timing, so a failure may take a few runs to come back.

mod edits;
mod faults;
mod model;
mod source;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fastrand::Rng;
use fleet_simulator::Answers;
use serde_json::json;

use self::{model::Model, source::Source};
use crate::{
    World,
    objects::{Vary, collector, core, http, pipeline, sync},
    pod::Pod,
    world::{NAMESPACE, RELEASE, Setup},
};

const STEPS: usize = 30;
/// Longer than a watch backs off after the API server was away, and than repairs pause.
const PATIENCE: Duration = Duration::from_secs(100);

/// How often each kind of step was taken.
pub type Tally = BTreeMap<&'static str, usize>;

/// One world, in which seeds run one after the other. Each ends by deleting all that it made.
pub struct Campaign {
    world: World,
    source: Source,
    model: Model,
    random: Rng,
    elected: bool,
    steps: Vec<String>,
    /// What has been done so far.
    pub tally: Tally,
}

impl Campaign {
    /// Starts a world that has someone else's pipeline, and objects that no step ever edits.
    pub async fn start() -> Self {
        let lease = json!({"enabled": false, "leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "250ms"});
        let setup = Setup::quick().with_attributes().set("resyncInterval", "500ms").set("leaderElection", lease);
        let (world, source) =
            (setup.set("extraArgs", json!(["--fleet-api-timeout=1s"])).start().await, Source::start().await);
        world.fleet.stack().register(model::STEADY, &[("env", model::STEADY)]);
        world.api.ready(collector(model::STEADY)).await;
        world.api.ready(pipeline(model::STEADY)).await;
        world
            .api
            .ready(
                sync(model::STEADY, http(&source.url))
                    .with("spec.selector.matchers", json!(["env=steady"]))
                    .with("spec.schedule", "1h"),
            )
            .await;
        let model = Model::new(&mut world.fleet.stack());
        Self { world, source, model, random: Rng::with_seed(0), elected: false, steps: Vec::new(), tally: Tally::new() }
    }

    /// Runs one seed. A violation comes with the seed and its steps, and leaves the world unfit for another.
    pub async fn run(&mut self, seed: u64) -> Result<(), String> {
        (self.random, self.elected) = (Rng::with_seed(seed), seed.is_multiple_of(3));
        self.steps.clear();
        self.world.fleet.stack().settings.answers =
            if seed.is_multiple_of(2) { Answers::default() } else { Answers::OTHER };
        self.story().await.map_err(|violation| format!("seed {seed}: {violation}\n  {}", self.steps.join("\n  ")))
    }

    async fn story(&mut self) -> Result<(), String> {
        self.restart().await;
        self.populate().await;
        for _ in 0..STEPS {
            match self.random.u8(..10) {
                0..6 => self.edit().await,
                6 => self.edit_fleet(),
                _ => self.fault().await?,
            }
            tokio::time::sleep(Duration::from_millis(self.random.u64(..250))).await;
            self.keep_running().await;
            self.model.check_always(&self.world.fleet.stack())?;
        }

        self.world.fleet.stack().faults.clear();
        self.source.set_down(false);
        self.note("the faults end", "");
        self.refetch().await;
        self.converge().await?;
        self.rest().await?;
        self.delete_all().await;
        self.converge().await
    }

    fn note(&mut self, kind: &'static str, detail: impl std::fmt::Display) {
        self.steps.push(format!("{kind} {detail}"));
        *self.tally.entry(kind).or_default() += 1;
    }

    async fn replica(&self) -> Pod {
        Pod::start(&self.world.cluster, NAMESPACE, RELEASE, &[&format!("--leader-elect={}", self.elected)]).await
    }

    async fn restart(&mut self) {
        self.world.controller = None;
        self.world.controller = Some(self.replica().await);
    }

    /// As the kubelet would, when a leader has lost its Lease or could not reach the API server.
    async fn keep_running(&mut self) {
        if self.world.controller.as_mut().is_none_or(|pod| pod.process.has_exited()) {
            self.restart().await;
        }
    }

    /// Invariants 1 to 4 and 6 to 8: everything comes to be as the model says.
    async fn converge(&mut self) -> Result<(), String> {
        let began = Instant::now();
        loop {
            self.keep_running().await;
            let objects = model::Objects::read(&self.world.api).await;
            let maps = self.world.api.list(&core("ConfigMap", NAMESPACE, "")).await;
            self.model.check_always(&self.world.fleet.stack())?;
            let verdict = self.model.check_settled(&objects, &self.source.racks(), &self.world.fleet.stack());
            match verdict.and_then(|()| model::check_claims(&objects, &maps)) {
                Err(_) if began.elapsed() < PATIENCE => tokio::time::sleep(Duration::from_millis(200)).await,
                verdict => return verdict,
            }
        }
    }

    /// Invariant 5. The last writes may still be on their way, so one quiet stretch is waited for.
    async fn rest(&mut self) -> Result<(), String> {
        let writes = |world: &World| (world.fleet.stack().writes(), world.cluster.audit_bytes());
        for _ in 0..10 {
            let (before, lists) = (writes(&self.world), self.world.fleet.stack().count("ListCollectors"));
            while self.world.fleet.stack().count("ListCollectors") < lists + 4 {
                self.keep_running().await;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            if writes(&self.world) == before {
                return self.converge().await;
            }
        }
        Err(format!(
            "the controller does not rest; its last write was {:?}",
            self.world.cluster.operator_writes().last()
        ))
    }
}
