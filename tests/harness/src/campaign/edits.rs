//! What users do in the cluster, and what others do in Fleet.

use serde_json::{Value, json};

use super::{
    Campaign,
    model::{FOREIGN, FOREIGN_KEY, Objects, STEADY},
};
use crate::{
    objects::{Vary, collector, http, pipeline, policy, sync},
    wait::until_ok,
};

const HOSTS: u8 = 4;

impl Campaign {
    fn pick(&mut self, stem: &str, count: u8) -> String {
        format!("{stem}{}", self.random.u8(..count))
    }

    fn attributes(&mut self) -> Value {
        (0..self.random.u8(1..3)).map(|_| (self.pick("k", 4), self.pick("v", 3))).collect()
    }

    fn selector(&mut self) -> Value {
        json!([self.pick("env=e", 2)])
    }

    /// Few names, so that objects often want the same one.
    pub(super) fn some_pipeline(&mut self) -> Value {
        let name = if self.random.u8(..8) == 0 { FOREIGN.into() } else { self.pick("n", 6) };
        let contents = format!("prometheus.exporter.self \"{}\" {{ }}\n", self.pick("v", 200));
        pipeline(&self.pick("p", 4))
            .with("spec.name", name)
            .with("spec.contents", contents)
            .with("spec.enabled", self.random.bool())
    }

    /// There are more objects than hosts, so some IDs have two.
    pub(super) fn some_collector(&mut self) -> Value {
        let index = self.random.u8(..HOSTS + 2);
        let object = collector(&format!("h{}", index % HOSTS)).with("metadata.name", format!("c{index}"));
        let object = object.with("spec.remoteAttributes", self.attributes());
        if self.random.u8(..4) == 0 { object.with("spec.name", self.pick("name", 3)) } else { object }
    }

    fn some_object(&mut self) -> Value {
        match self.random.u8(..10) {
            0..4 => self.some_pipeline(),
            4..7 => self.some_collector(),
            7..9 => policy(&self.pick("q", 3), self.attributes())
                .with("spec.selector.matchers", self.selector())
                .with("spec.priority", self.random.u8(..3)),
            _ => sync("racks", http(&self.source.url))
                .with("spec.selector.matchers", self.selector())
                .with("spec.schedule", "1h"),
        }
    }

    pub(super) async fn apply(&mut self, object: Value) {
        self.note("apply", format!("{} {} {}", object["kind"], object["metadata"]["name"], object["spec"]));
        until_ok("the API server", async || self.world.api.try_apply(&object).await).await;
    }

    pub(super) async fn delete(&mut self, object: &Value) {
        self.note("delete", format!("{} {}", object["kind"], object["metadata"]["name"]));
        until_ok("the API server", async || match self.world.api.try_delete(object).await {
            Err(why) if !why.contains("not found") => Err(why),
            _ => Ok(()),
        })
        .await;
    }

    pub(super) async fn populate(&mut self) {
        for host in 0..HOSTS {
            self.register(&format!("h{host}"));
        }
        for _ in 0..8 {
            let object = self.some_object();
            self.apply(object).await;
        }
    }

    pub(super) async fn edit(&mut self) {
        let object = self.some_object();
        match self.random.u8(..10) {
            0..6 => self.apply(object).await,
            6..9 => self.delete(&object).await,
            _ => {
                let (host, rack) = (self.pick("h", HOSTS), Some(self.pick("r", 4)).filter(|rack| rack != "r0"));
                self.note("the source changes", format!("{host} {rack:?}"));
                self.source.set_rack(&host, rack);
                self.refetch().await;
            }
        }
    }

    /// Asks every sync to fetch now.
    pub(super) async fn refetch(&mut self) {
        for name in [STEADY, "racks"] {
            let request = json!({"fleetmanagement.grafana.com/reconcile-requested-at": fastrand::u64(..).to_string()});
            drop(
                self.world.api.try_patch(&sync(name, Value::Null), json!({"metadata": {"annotations": request}})).await,
            );
        }
    }

    fn register(&mut self, host: &str) {
        let env = self.pick("e", 2);
        self.note("a host registers", format!("{host} {env}"));
        self.world.fleet.stack().register(host, &[("env", &env)]);
    }

    pub(super) fn edit_fleet(&mut self) {
        let (host, name, key, value) =
            (self.pick("h", HOSTS), self.pick("n", 6), self.pick("k", 4), self.pick("theirs", 200));
        let choice = self.random.u8(..6);
        if choice == 0 {
            return self.register(&host);
        }
        let mut stack = self.world.fleet.stack();
        let what = match choice {
            1 => {
                stack.collectors.remove(&host);
                self.model.foreign_keys.remove(&host);
                stack.register(&host, &[("env", "e0")]);
                format!("drops {host}, which comes back as e0")
            }
            2 => {
                let attributes = &mut stack.collectors.entry(host.clone()).or_default().remote_attributes;
                attributes.entry(key.clone()).and_modify(|found| *found = value);
                format!("changes {key} of {host}")
            }
            3 => {
                // The key that a replacement of the whole collector could overwrite is set only while none can be under way.
                if stack.calls.last().is_none_or(|call| call.method != "GetCollector") {
                    stack
                        .collectors
                        .entry(host.clone())
                        .or_default()
                        .remote_attributes
                        .insert(FOREIGN_KEY.into(), value.clone());
                    self.model.foreign_keys.insert(host.clone(), value);
                }
                format!("sets a key of its own on {host}")
            }
            4 if stack.pipeline(&name).is_some() => {
                stack.edit_pipeline(&name, |found| found.contents = format!("// {value}\n"));
                format!("edits {name}")
            }
            _ => {
                stack.remove_pipeline(&name);
                format!("deletes {name}")
            }
        };
        drop(stack);
        self.note("someone in Fleet", what);
    }

    pub(super) async fn delete_all(&mut self) {
        let Objects { pipelines, collectors, policies, syncs } = Objects::read(&self.world.api).await;
        for object in [pipelines, collectors, policies, syncs]
            .concat()
            .iter()
            .filter(|object| object["metadata"]["name"] != STEADY)
        {
            self.delete(object).await;
        }
    }
}
