//! What is done to the collectors of one workload: some edits in place, and then the same edits as rollouts.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use fleet_harness::{
    World,
    api::{condition, message},
    objects::{Vary, pipeline},
    simulator::Report,
};
use serde_json::{Value, json};

use super::{
    host::Host,
    records::Harm,
    workloads::{Version, Workload},
};

const HOSTS: usize = 4;
/// Several times what a rollout takes. A collector that has not taken an edit by then is stuck.
const PATIENCE: Duration = Duration::from_secs(600);
/// For what is on its way at the end, and for the polls that follow an edit.
const GRACE: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Good,
    Broken,
    /// It is undone once a canary has sent data with it.
    Aborted,
}

/// Each edit, with its number of extra rules. Where that differs from the stable version's, a switch has a copy.
const EDITS: [(Fate, usize); 8] = [
    (Fate::Good, 1),
    (Fate::Broken, 1),
    (Fate::Aborted, 2),
    (Fate::Aborted, 1),
    (Fate::Broken, 0),
    (Fate::Good, 1),
    (Fate::Good, 3),
    (Fate::Good, 0),
];

/// What one workload has shown.
pub(super) struct Outcome {
    pub(super) in_place: Vec<Harm>,
    pub(super) rolled_out: Vec<Harm>,
    /// What went wrong beside data.
    pub(super) faults: Vec<String>,
}

struct Script<'a> {
    world: &'a World,
    workload: Workload,
    hosts: Vec<Host>,
    stable: Version,
    last_number: u32,
    faults: Vec<String>,
}

pub(super) async fn run(world: &World, program: &Path, workload: Workload) -> Outcome {
    let stable = Version { number: 0, extra_rules: 0, is_broken: false };
    let mut script = Script { world, workload, hosts: Vec::new(), stable, last_number: 0, faults: Vec::new() };
    script.start(program).await;

    let start = Instant::now();
    for (fate, extra_rules) in EDITS.into_iter().chain([(Fate::Good, 0)]) {
        script.edit_in_place(fate, extra_rules).await;
    }
    tokio::time::sleep(GRACE).await;
    let middle = Instant::now();
    for (fate, extra_rules) in EDITS {
        script.roll_out(fate, extra_rules).await;
    }
    tokio::time::sleep(GRACE).await;
    let end = Instant::now();
    script.edit_in_place(Fate::Good, 0).await;
    tokio::time::sleep(GRACE).await;

    for host in &script.hosts {
        let label_sets = &host.records.lock().label_sets;
        if label_sets.len() != 1 {
            script.faults.push(format!("the labels of {} have changed: {label_sets:?}", host.id));
        }
    }
    Outcome { in_place: script.harm(start, middle), rolled_out: script.harm(middle, end), faults: script.faults }
}

impl Script<'_> {
    async fn start(&mut self, program: &Path) {
        let name = self.workload.name();
        self.world.api.ready(self.object(self.stable)).await;
        if let Some(reader) = self.workload.reader() {
            let object = self.object(self.stable).with("metadata.name", "reader");
            self.world.api.ready(object.with("spec.contents", reader)).await;
        }
        for number in 0..HOSTS {
            let mut host = Host::start(self.world, program, &name, number).await;
            host.feed(self.workload);
            self.hosts.push(host);
        }
        self.until_all_run_the_stable_version().await;
    }

    fn object(&self, version: Version) -> Value {
        let name = self.workload.name();
        let object = pipeline(&name).with("spec.matchers", json!([format!("group={name}")]));
        object.with("spec.contents", self.workload.contents(version))
    }

    fn next_version(&mut self, fate: Fate, extra_rules: usize) -> Version {
        self.last_number += 1;
        Version { number: self.last_number, extra_rules, is_broken: fate == Fate::Broken }
    }

    async fn edit_in_place(&mut self, fate: Fate, extra_rules: usize) {
        let before = self.stable;
        let version = self.next_version(fate, extra_rules);
        self.world.api.ready(self.object(version)).await;
        if fate == Fate::Broken {
            let has_failed = |script: &Self, host: &Host| matches!(script.report(host), Some(Report::Failed(_)));
            self.wait("a failure", |script| script.hosts.iter().all(|host| has_failed(script, host))).await;
        } else {
            self.stable = version;
            self.until_all_run_the_stable_version().await;
        }
        if fate != Fate::Good {
            self.stable = before;
            self.world.api.ready(self.object(before)).await;
            self.until_all_run_the_stable_version().await;
        }
    }

    async fn roll_out(&mut self, fate: Fate, extra_rules: usize) {
        let version = self.next_version(fate, extra_rules);
        let steps = json!([{"percent": 25, "approval": fate == Fate::Aborted}, {"percent": 50}]);
        let object = self.object(version).with("spec.rollout.steps", steps);
        let mut spared: Vec<&Host> = self.hosts.iter().filter(|_| fate == Fate::Good).collect();
        let mut found = roll_out(self.world, &object, |found| self.refuse_polls(&mut spared, found)).await;

        let number = version.number.to_string();
        let reached = self.hosts.iter().filter(|host| host.records.lock().versions.contains(&number)).count();
        let expected = match fate {
            Fate::Good => ("Synced", HOSTS),
            Fate::Broken => ("RolledBack", 0),
            Fate::Aborted => ("AwaitingApproval", 1),
        };
        if (reason(&found), reached) != expected {
            self.faults.push(format!("{fate:?} {number} has reached {reached} collectors: {}", message(&found)));
        }
        if reason(&found) == "AwaitingApproval" {
            self.world.api.annotate(&object, "rollout-abort", found["metadata"]["generation"].to_string()).await;
            found = self.world.api.until_unready(&object, "RolledBack").await;
        }
        if reason(&found) == "Synced" {
            self.stable = version;
        }
        eprintln!("{} {number}, {fate:?}: {}", self.workload.name(), message(&found));
        self.until_all_run_the_stable_version().await;
    }

    /// Has Fleet refuse one poll of each collector that is marked, once some canary has loaded.
    fn refuse_polls(&self, spared: &mut Vec<&Host>, found: &Value) {
        if found["status"]["rollout"]["loaded"].as_u64() > Some(0) {
            let mut stack = self.world.fleet.stack();
            let marked: Vec<&Host> = spared.extract_if(.., |host| !stack.remote(&host.id).is_empty()).collect();
            for host in marked {
                stack.agent(&host.id).refused_polls = 1;
            }
        }
    }

    fn report(&self, host: &Host) -> Option<Report> {
        self.world.fleet.stack().agent(&host.id).report.clone()
    }

    async fn until_all_run_the_stable_version(&mut self) {
        let number = self.stable.number.to_string();
        let runs_it = |script: &Self, host: &Host| {
            host.records.lock().latest_version == number && script.report(host) == Some(Report::Applied)
        };
        self.wait(&format!("version {number}"), |script| script.hosts.iter().all(|host| runs_it(script, host))).await;
    }

    async fn wait(&mut self, what: &str, has_come: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !has_come(self) {
            if began.elapsed() > 4 * GRACE {
                let reports: Vec<_> = self.hosts.iter().map(|host| self.report(host)).collect();
                return self.faults.push(format!("not every collector has come to {what}: {reports:?}"));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn harm(&self, start: Instant, end: Instant) -> Vec<Harm> {
        let of_host = |host: &Host| {
            let loads = self.world.fleet.stack().agent(&host.id).loads.clone();
            host.records.lock().harm(&loads, start, end)
        };
        self.hosts.iter().flat_map(of_host).collect()
    }
}

/// Applies an object, and shows each state of it to `meanwhile` until its rollout has ended or needs a person.
pub(super) async fn roll_out(world: &World, object: &Value, mut meanwhile: impl FnMut(&Value)) -> Value {
    world.api.apply(object.clone()).await;
    let began = Instant::now();
    loop {
        let found = world.api.get(object).await.expect("the Pipeline exists");
        let is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"];
        if (is_current && reason(&found) != "RollingOut") || began.elapsed() > PATIENCE {
            return found;
        }
        meanwhile(&found);
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn reason(object: &Value) -> &str {
    condition(object, "Ready")["reason"].as_str().unwrap_or_default()
}
