//! What `plan` foresees in a frozen world is what the controller does after the thaw.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fleet_shared::{resources::Kind, watch::Key};

use super::{cluster::reason, fleet::formatted, losses, step::Step, story::Story, world::World};
use crate::{
    fleet::{
        RemoteCollector, RemotePipeline,
        snapshot::{Item, Items},
    },
    rehearsal::{ClusterCopy, FleetCopy, Rehearsal, Scene, Standing},
};

/// Each pipeline and collector by its name, and each object, with all that a plan says of it.
type Picture = BTreeMap<String, String>;

fn picture<'a>(
    pipelines: impl Iterator<Item = &'a RemotePipeline>,
    collectors: impl Iterator<Item = &'a RemoteCollector>,
    reasons: impl Iterator<Item = (Kind, &'a Key, String)>,
) -> Picture {
    let mut picture = Picture::new();
    for pipeline in pipelines {
        let RemotePipeline { name, matchers, enabled, contents, .. } = pipeline;
        let owner = pipeline.stamp().map(|stamp| stamp.key());
        picture.insert(
            format!("pipeline {name}"),
            format!("{matchers:?} {enabled} {owner:?} {}", formatted(contents).trim()),
        );
    }
    for RemoteCollector { id, name, enabled, remote_attributes, .. } in collectors {
        picture.insert(format!("collector {id}"), format!("{name} {enabled:?} {:?}", remote_attributes.to_map()));
    }
    let shown = reasons.filter(|(.., reason)| ["Conflict", "ChangeHeld"].contains(&reason.as_str()));
    picture.extend(shown.map(|(kind, key, reason)| (format!("{kind} {key}"), reason)));
    picture
}

fn copy<'a, T: Item + Clone>(items: impl Iterator<Item = &'a T>) -> Items<T> {
    items.map(|item| (item.id().clone(), Arc::new(item.clone()))).collect()
}

impl World {
    fn picture(&self) -> Picture {
        let stack = self.fleet.stack();
        let reasons = self.cluster.objects.iter().map(|((kind, key), object)| (*kind, key, reason(object).into()));
        picture(stack.pipelines.values(), stack.collectors.values(), reasons)
    }

    /// What comes of itself, and what once all that is held has been approved.
    fn foresee(&self) -> [Picture; 2] {
        let mut cluster = ClusterCopy::default();
        for ((kind, key), object) in &self.cluster.objects {
            cluster.put(*kind, key, object.clone());
        }
        let stack = self.fleet.stack();
        let mut rehearsal = Rehearsal::start(Scene {
            options: self.options(),
            kinds: Kind::WITH_ATTRIBUTES.into_iter().chain([Kind::Pipeline]).collect(),
            brake: self.setup.limits,
            namespace: "system".into(),
            cluster,
            claims: self.cluster.maps_named("fleet-claims-"),
            fleet: FleetCopy {
                pipelines: copy(stack.pipelines.values()),
                collectors: copy(stack.collectors.values()),
                calls: 0,
            },
        });
        let held = self.rehearse(&mut rehearsal);
        rehearsal.release_brake();
        [held, self.rehearse(&mut rehearsal)]
    }

    fn rehearse(&self, rehearsal: &mut Rehearsal) -> Picture {
        loop {
            assert!(rehearsal.run(), "the rehearsal does not come to rest");
            let fetches = rehearsal.take_fetches();
            if fetches.is_empty() {
                break;
            }
            for (key, _) in fetches {
                rehearsal.take_harvest(key, self.harvest());
            }
        }
        let Rehearsal { cluster, fleet, .. } = &*rehearsal;
        let reason = |key, stored| match Standing::of(key, stored) {
            Standing::Unready(reason, _) => reason,
            _ => String::new(),
        };
        picture(
            fleet.pipelines.values().map(Arc::as_ref),
            fleet.collectors.values().map(Arc::as_ref),
            cluster.all().map(|(kind, key, stored)| (kind, key, reason(key, stored))),
        )
    }
}

#[test]
fn what_plan_foresees_is_what_the_controller_then_does() {
    let mut changes = 0;
    for seed in 0..super::setting("FLEET_FORESIGHT_SEEDS", 60) {
        let [past, edits] = Story::of_edits(seed);
        let mut world = past.play();
        // Once it has had its finalizers and statuses, the order of the edits no longer matters.
        for step in [Step::Freeze, Step::Wait(3000)].into_iter().chain(edits.steps).chain([Step::Wait(15_000)]) {
            world.take(step);
        }
        let before = world.picture();

        let [_, foreseen] = world.foresee();
        world.take(Step::Settle);

        assert_eq!(world.violation(), None, "seed {seed}");
        assert_eq!(foreseen, world.picture(), "seed {seed}\n{}", world.trace.join("\n"));
        changes += foreseen.iter().filter(|(name, state)| before.get(*name) != Some(state)).count();
    }
    assert!(changes > 100, "the seeds changed only {changes} things");
}

#[test]
fn what_plan_foresees_to_be_held_is_what_the_controller_then_holds() {
    let mut holds = 0;
    for seed in 0..super::setting("FLEET_FORESIGHT_SEEDS", 20) {
        let [past, mistakes] = losses::story_of_mistakes(seed);
        let mut world = past.play();
        // A plan sees all changes at once, and so does a controller that starts.
        world.crash(Duration::from_secs(1));
        for step in mistakes.steps {
            world.begin(step);
        }

        let [foreseen, _] = world.foresee();
        world.take(Step::Wait(120_000));

        assert_eq!(world.violation(), None, "seed {seed}");
        assert_eq!(foreseen, world.picture(), "seed {seed}\n{}", world.trace.join("\n"));
        holds += usize::from(foreseen.values().any(|state| state == "ChangeHeld"));
    }
    assert!(holds >= 5, "only {holds} seeds have a hold");
}
