//! Starts from what the first release left behind.
//!
//! `released.json` is a dump of a real API server and of the simulator, after the controller of commit 0fe4824 was killed.
//! It had just created `new` in a rename of the Pipeline `b`, and set `tier` for the policy `a`, with neither in a status
//! yet. The deletions of the Pipelines `c`, `d` and `e` were held.

use fleet_shared::{resources::Kind, watch::Key};
use serde::Deserialize;
use serde_json::Value;

use super::{
    cluster::{items, text},
    lives::{Fate, Life},
    step::{Collector, NAMES, Pipeline, Policy, Spec, Step::*, THEIRS},
    world::{Setup, World},
};
use crate::fleet::{RemoteCollector, RemotePipeline};

/// The story's own words for a recorded object, one for each generation.
fn specs(kind: Kind, object: &Value) -> Vec<Spec> {
    let name = NAMES.into_iter().find(|name| object["metadata"]["name"] == *name).unwrap();
    let first = match kind {
        Kind::Pipeline => Spec::Pipeline(Pipeline::named(name)),
        Kind::Collector => Spec::Collector(Collector::of(name)),
        Kind::ExternalAttributeSync => Spec::Sync,
        _ => Spec::Policy(Policy { env: "prod", key: "tier", value: "green", priority: 0 }),
    };
    let mut specs = vec![first; object["metadata"]["generation"].as_u64().unwrap() as usize];
    if object["spec"]["name"] == "new" {
        specs[1] = Spec::Pipeline(Pipeline::named("new"));
    }
    specs
}

impl World {
    fn restore_object(&mut self, object: &Value) {
        let kind = Kind::deserialize(&object["kind"]).unwrap();
        let metadata = &object["metadata"];
        let key = Key::new(&text(&metadata["namespace"]), &text(&metadata["name"]));
        let deleted = metadata["deletionTimestamp"].is_string().then_some(self.now.instant);
        let fate = if deleted.is_some() { Fate::Held } else { Fate::Open };
        let life = Life { specs: specs(kind, object), deleted, fate, ..Life::new(&key) };
        self.ledger.lives.0.insert(text(&metadata["uid"]), life);
        self.cluster.store(kind, &key, object.clone());
    }

    fn restore_pipeline(&mut self, pipeline: RemotePipeline) {
        match pipeline.stamp().and_then(|stamp| self.cluster.get(Kind::Pipeline, &stamp.key())) {
            Some(owner) => _ = self.ledger.owners.insert(pipeline.id.clone(), text(&owner["metadata"]["uid"])),
            None => _ = self.ledger.foreign.insert(pipeline.id.clone()),
        }
        self.fleet.change(self.now).pipelines.insert(pipeline.name.clone(), pipeline);
    }

    fn restore_collector(&mut self, collector: RemoteCollector) {
        let account = self.ledger.account(&collector.id);
        account.ours = collector.remote_attributes.to_map().into_keys().filter(|key| key != THEIRS).collect();
        account.steady = ["team", "rack", "tier"].into();
        self.fleet.change(self.now).collectors.insert(collector.id.to_string(), collector);
    }
}

/// The controller is not started yet.
fn restored() -> World {
    let dump: Value = serde_json::from_str(include_str!("released.json")).unwrap();
    let mut world = World::empty(Setup::default(), text(&dump["at"]).parse().unwrap());
    for object in items(&dump["objects"]) {
        world.restore_object(object);
    }
    for map in items(&dump["configMaps"]) {
        world.cluster.patch_map(&text(&map["metadata"]["name"]), map);
    }
    for pipeline in items(&dump["pipelines"]) {
        world.restore_pipeline(RemotePipeline::deserialize(pipeline).unwrap());
    }
    for collector in items(&dump["collectors"]) {
        world.restore_collector(RemoteCollector::deserialize(collector).unwrap());
    }
    world.source.racks = NAMES.map(|id| (id, "first")).into();
    world.ledger.has_cause = true;
    world.ledger.held_since = Some(world.now.instant);
    world.follow_wishes();
    world
}

#[test]
fn an_upgrade_finishes_what_was_begun_and_writes_nothing_else() {
    let mut world = restored();
    let ids = ["a", "new"].map(|name| world.id_of(name));
    let collectors = world.fleet.stack().collectors.clone();

    world.start();
    world.play(&[Wait(60_000)]);
    assert_eq!(["c", "d", "e"].map(|name| world.says(Kind::Pipeline, name)), ["DeletionHeld"; 3]);
    world.play(&[Decide("orphan"), Rest]);

    assert_eq!(world.pipeline_names(), ["a", "c", "d", "e", "new", THEIRS]);
    assert_eq!((["a", "new"].map(|name| world.id_of(name)), world.count(&["Fleet: "])), (ids, 1));
    assert_eq!(world.fleet.stack().collectors, collectors);
    assert_eq!(world.cluster.claims()["a"], ["rack", "team", "tier"]);
}

#[test]
fn what_only_the_journal_or_a_status_knew_of_is_withdrawn() {
    let mut world = restored();
    world.play(&[Delete(Kind::RemoteAttributePolicy, "a"), Delete(Kind::Collector, "b")]);

    world.start();
    world.play(&[Wait(10_000), Decide("approve"), Settle]);

    let keys = |id: &str| world.fleet.stack().collectors[id].remote_attributes.to_map().into_keys().collect::<Vec<_>>();
    assert_eq!([keys("a"), keys("b")], [vec!["rack", "team", THEIRS], vec![THEIRS]]);
    assert_eq!(world.pipeline_names(), ["a", "new", THEIRS]);
}
