//! Forty collectors, one supplier of each kind, and a pipeline that depends on each supplier.

use std::{sync::LazyLock, time::Duration};

use fleet_shared::{
    resources::{Kind, keys::APPROVE_LOSS},
    watch::Key,
};
use serde_json::{Value, json};

use crate::{
    controls::WAVE,
    fleet::RemotePipeline,
    simulation::{
        cluster::{items, reason},
        step::{Collector, Name, Pipeline, Policy, Spec, Terms},
        world::World,
    },
};

pub(super) const HOSTS: usize = 40;
/// The first so many have a Collector of the red team, and the next two one of the blue.
pub(super) const RED: usize = 20;
const WITH_OBJECT: usize = RED + 2;
const FIRM: Terms = Terms { overridable: false, orphans: false };
/// Longer than any back-off.
const PATIENCE: Duration = Duration::from_secs(1200);

/// For collectors that the inventory does not have yet.
pub(super) const UNRACKED: Name = "unracked";
/// Each pipeline's name, and the key and the value that it matches. Only the first has an object.
pub(super) const PIPELINES: [(Name, Name, Name); 6] = [
    ("gold", "tier", "gold"),
    ("red", "team", "red"),
    ("blue", "team", "blue"),
    ("north", "zone", "north"),
    ("racked", "rack", "first"),
    (UNRACKED, "rack", ""),
];

pub(super) fn host(number: usize) -> Name {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..2 * HOSTS).map(|number| format!("h{number:02}")).collect());
    &NAMES[number]
}

/// One object of the estate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) enum Part {
    Pipeline,
    ClusterPolicy,
    Policy,
    Sync,
    Collector(usize),
}

impl Part {
    fn all() -> impl Iterator<Item = Self> {
        [Self::Pipeline, Self::ClusterPolicy, Self::Policy, Self::Sync]
            .into_iter()
            .chain((0..WITH_OBJECT).map(Self::Collector))
    }

    fn spec(self) -> Spec {
        let policy = |key, value| Policy { env: "prod", key, value, priority: 0 };
        match self {
            Self::Pipeline => Spec::Pipeline(Pipeline { adopts: true, ..Pipeline::named("gold") }),
            Self::ClusterPolicy => Spec::ClusterPolicy(policy("tier", "gold"), FIRM),
            Self::Policy => Spec::Policy(policy("zone", "north")),
            Self::Sync => Spec::ClusterSync(FIRM),
            Self::Collector(number) => {
                let team = if number < RED { "red" } else { "blue" };
                Spec::Collector(Collector { team: Some(team), ..Collector::of(host(number)) })
            }
        }
    }

    pub(super) fn id(self) -> (Kind, Key) {
        let kind = self.spec().kind();
        let name = if let Self::Collector(number) = self { host(number) } else { "it" };
        (kind, Key::new(if kind.is_fleet_wide() { "" } else { "default" }, name))
    }

    fn json(self) -> Value {
        let mut spec = self.spec().to_json();
        match self {
            Self::Pipeline => spec["matchers"] = json!(["tier=gold"]),
            Self::Sync => spec["allowEmptyResults"] = json!(false),
            _ => {}
        }
        spec
    }
}

impl World {
    /// Collectors that have some of their values already, and pipelines that people have made.
    pub(super) fn lay_out_fleet(&mut self) {
        for number in 0..HOSTS {
            self.register(host(number), "prod");
            self.source.racks.insert(host(number), "first");
            self.set_attribute(host(number), "rack", Some("first"));
        }
        for (name, key, value) in PIPELINES {
            let matchers = vec![format!("{key}=\"{value}\"")];
            self.make_by_hand(RemotePipeline { name: name.into(), matchers, enabled: true, ..Default::default() });
        }
    }

    /// Applies a part with `change` merged into its right spec, unless it is being deleted.
    pub(super) fn apply_part(&mut self, part: Part, change: &Value) {
        let (kind, key) = part.id();
        let mut spec = part.json();
        json_patch::merge(&mut spec, change);
        let stored = self.cluster.get(kind, &key);
        if stored.is_some_and(|stored| stored["spec"] == spec || stored["metadata"]["deletionTimestamp"].is_string()) {
            return;
        }
        let uid = format!("uid-{}", self.trace.len());
        self.cluster.apply_json(kind, &key, &uid, [part.spec().annotations(), spec], self.now.wall);
    }

    /// The messages that have a command which approves a change.
    pub(super) fn holds(&self) -> Vec<(Option<(Kind, Key)>, String)> {
        let mut holds = Vec::new();
        for (id, object) in self.cluster.objects.iter().filter(|(_, object)| reason(object) == "ChangeHeld") {
            let ready = items(&object["status"]["conditions"]).find(|condition| condition["type"] == "Ready").unwrap();
            holds.push((Some(id.clone()), ready["message"].as_str().unwrap().into()));
        }
        let changes = self.cluster.maps.get(WAVE).and_then(|map| map["data"]["changes"].as_str());
        holds.extend(changes.unwrap_or_default().lines().map(|line| (None, line.into())));
        holds
    }

    /// Runs the command that a message ends in, and gives the ceiling that it approves.
    pub(super) fn run_command(&mut self, object: Option<(Kind, Key)>, message: &str) -> usize {
        self.note(format!("a person approves: {message}"));
        self.ledger.has_cause = true;
        let (name, value) = message.rsplit(' ').next().unwrap().split_once('=').unwrap();
        let patch = json!({"metadata": {"annotations": {name: value}}});
        match object.filter(|_| !message.contains(WAVE)) {
            Some((kind, key)) => {
                let mut object = self.cluster.get(kind, &key).unwrap().clone();
                json_patch::merge(&mut object, &patch);
                self.cluster.store(kind, &key, object);
            }
            None if self.cluster.maps.contains_key(WAVE) => self.cluster.patch_map(WAVE, &patch),
            None => {}
        }
        value.rsplit('/').next().unwrap().parse().unwrap()
    }

    pub(in crate::simulation) fn approve_all_changes(&mut self) {
        for (object, message) in self.holds() {
            self.run_command(object, &message);
        }
    }

    /// Undoes every mistake and ends every fault. All has to come right with no approval of what was reverted.
    pub(super) fn restore_estate(&mut self) {
        self.end_faults();
        // A revert takes the approval along, which would cover the same mistake again.
        for (kind, key) in Part::all().map(Part::id) {
            let Some(mut object) = self.cluster.get(kind, &key).cloned() else { continue };
            json_patch::merge(&mut object, &json!({"metadata": {"annotations": {APPROVE_LOSS: null}}}));
            self.cluster.store(kind, &key, object);
        }
        for number in 0..HOSTS {
            if !self.fleet.stack().collectors.contains_key(host(number)) {
                self.register(host(number), "prod");
            }
        }
        let listed = (0..2 * HOSTS).map(host).filter(|id| self.fleet.stack().collectors.contains_key(*id));
        self.source.racks = listed.map(|id| (id, "first")).collect();
        let deadline = self.now.instant + PATIENCE;
        let mut right_in_a_row = 0;
        while self.violation().is_none() && right_in_a_row < 2 {
            for part in Part::all() {
                self.apply_part(part, &json!({}));
            }
            self.ask_source();
            self.resync();
            self.pass(Duration::from_secs(8));
            self.decide("orphan");
            // Those that had lost their rack have gained a pipeline by it, and lose that now.
            for (object, message) in self.holds().into_iter().filter(|(_, message)| message.contains(UNRACKED)) {
                self.run_command(object, &message);
            }
            match self.what_is_wrong() {
                None => right_in_a_row += 1,
                Some(why) if self.now.instant > deadline => self.ledger.object(format!("it never comes right: {why}")),
                Some(_) => right_in_a_row = 0,
            }
        }
    }

    pub(super) fn ask_source(&mut self) {
        self.source.due = self.now.wall;
        self.fetch(Part::Sync.id().1, true);
    }

    fn what_is_wrong(&self) -> Option<String> {
        for part in Part::all() {
            let (kind, key) = part.id();
            let reason = self.cluster.get(kind, &key).map_or("gone", reason);
            if !["Synced", "Matched"].contains(&reason) {
                return Some(format!("{part:?} says {reason}"));
            }
        }
        for number in 0..HOSTS {
            let mut wanted = vec![("rack", "first"), ("tier", "gold")];
            if number < WITH_OBJECT {
                wanted.extend([("team", if number < RED { "red" } else { "blue" }), ("zone", "north")]);
            }
            let has = &self.fleet.stack().collectors[host(number)].remote_attributes;
            if !wanted.iter().all(|(key, value)| has.get(key).is_some_and(|has| **has == **value)) {
                return Some(format!("{} has {has:?}", host(number)));
            }
        }
        self.cluster.maps.contains_key(WAVE).then(|| "the brake's ConfigMap stays".into())
    }
}
