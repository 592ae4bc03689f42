use std::time::Instant;

use fleet_controller::{
    attributes::{
        collector::CollectorObject,
        layers::Policy,
        objects::Objects,
        queue::{Job, Queue},
        resolve::resolve,
    },
    fleet::RemoteCollector,
};
use fleet_harness::objects::collector;
use fleet_shared::watch::Key;
use serde_json::{from_value, json};

use crate::row;

pub(crate) fn run() {
    // An equality is looked up in an index. An expression has to be tried on every collector.
    for expressions in [0, 100] {
        for size in [30_000, 100_000, 300_000] {
            let (mut objects, mut remotes) = (Objects::default(), Vec::new());
            for index in 0..1000 {
                let (key, operator) =
                    (Key::new("default", &format!("p{index}")), if index < expressions { "=~" } else { "=" });
                let selector =
                    json!({"matchers": [format!("team{operator}t{index}"), "env=~prod|stage"], "anchored": true});
                let spec = json!({"selector": selector, "attributes": {"a": "1", "b": "2", "c": "3", "d": "4", "owner": format!("t{index}")}});
                objects
                    .layers_mut(&key)
                    .set_policy(&key.name, Some(Policy::new(&key, &from_value(spec).expect("a policy"))));
            }
            for index in 0..size {
                let id = format!("host-{index:06}");
                let local = json!({"env": "prod", "team": format!("t{}", index % 1000), "hostname": id, "a": "", "b": "", "c": "", "d": "", "e": "", "f": "", "g": ""});
                remotes.push(
                    from_value::<RemoteCollector>(json!({"id": id, "localAttributes": local})).expect("a collector"),
                );
                let key = Key::new("default", &id);
                objects
                    .collectors
                    .insert(key.clone(), Box::new(CollectorObject::read(key, &collector(&id)).expect("a Collector")));
            }

            let (began, mut queue) = (Instant::now(), Queue::default());
            for (object, remote) in objects.collectors.values().zip(&remotes) {
                queue.set(
                    &object.id,
                    Some(Job { ops: resolve(&objects, object, remote, &[], false).ops, whole: false, cohort: 0 }),
                );
            }
            let (calls, took) = (queue.calls(), began.elapsed());
            let case = format!("{size} collectors, 1,000 policies, {expressions} without an equality");
            row(&case, format!("{took:.1?}, {calls} batches"), format!("{:.1?} a collector", took / size));
        }
    }
}
