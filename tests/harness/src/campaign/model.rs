//! What Fleet and the statuses must be, worked out from the specs alone. It shares no code with the controller.

use std::collections::BTreeMap;

use fleet_simulator::{Pipeline, Stack};
use serde_json::Value;

use super::source::Racks;
use crate::{
    api::{Api, condition},
    objects::object,
};

/// The name of the pipeline, host and sync that no step edits.
pub(super) const STEADY: &str = "steady";
/// The name of someone else's pipeline.
pub(super) const FOREIGN: &str = "made_in_the_ui";
/// An attribute that no object asks for.
pub(super) const FOREIGN_KEY: &str = "theirs";

type Attributes = BTreeMap<String, String>;

pub(super) struct Objects {
    pub(super) pipelines: Vec<Value>,
    pub(super) collectors: Vec<Value>,
    pub(super) policies: Vec<Value>,
    pub(super) syncs: Vec<Value>,
}

impl Objects {
    pub(super) async fn read(api: &Api) -> Self {
        let list = async |kind| api.list(&object(kind, "", Value::Null)).await;
        Self {
            pipelines: list("Pipeline").await,
            collectors: list("Collector").await,
            policies: list("RemoteAttributePolicy").await,
            syncs: list("ExternalAttributeSync").await,
        }
    }
}

pub(super) struct Model {
    /// The foreign pipeline and the steady one.
    untouched: Vec<Pipeline>,
    /// The value of the foreign key, by host.
    pub(super) foreign_keys: Attributes,
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn reason(object: &Value) -> &str {
    condition(object, "Ready")["reason"].as_str().unwrap_or_default()
}

fn stamped_by(pipeline: &Pipeline) -> Option<&str> {
    pipeline.metadata.get("fleetmanagement.grafana.com/owner")?["name"].as_str()
}

fn strings(map: &Value) -> Attributes {
    serde_json::from_value(map.clone()).unwrap_or_default()
}

/// No claim may outlive its Collector.
pub(super) fn check_claims(objects: &Objects, maps: &[Value]) -> Result<(), String> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    for page in maps.iter().filter_map(|map| map["data"]["page"].as_str()) {
        let page: Value = serde_json::from_str(page).map_err(|error| error.to_string())?;
        for entry in items(&page["groups"]).iter().flat_map(|group| items(&group["collectors"])) {
            let has_object = objects.collectors.iter().any(|object| object["spec"]["id"] == entry[0]);
            require(has_object, || format!("{} has claims and no Collector", entry[0]))?;
        }
    }
    Ok(())
}

impl Model {
    pub(super) fn new(stack: &mut Stack) -> Self {
        stack.add_pipeline(FOREIGN);
        Self { untouched: stack.pipelines.values().cloned().collect(), foreign_keys: Attributes::new() }
    }

    /// Invariants 1 and 3, which hold at every moment.
    pub(super) fn check_always(&self, stack: &Stack) -> Result<(), String> {
        for before in &self.untouched {
            let now = stack.pipeline(&before.name);
            require(now.as_ref() == Some(before), || {
                format!("the pipeline {} was not to be touched, and is now {now:?}", before.name)
            })?;
        }
        require(stack.remote(STEADY) == "rack=steady", || format!("the steady host has {:?}", stack.remote(STEADY)))?;
        self.foreign_keys.iter().try_for_each(|(host, value)| {
            let found = stack.collectors[host].remote_attributes.get(FOREIGN_KEY);
            require(found == Some(value), || format!("someone else's key on {host} is {found:?}, not {value}"))
        })
    }

    /// What holds once the faults have ended.
    pub(super) fn check_settled(&self, objects: &Objects, racks: &Racks, stack: &Stack) -> Result<(), String> {
        let Objects { pipelines, collectors, policies, syncs } = objects;
        for object in [pipelines, collectors, policies, syncs].into_iter().flatten() {
            let is_current = condition(object, "Ready")["observedGeneration"] == object["metadata"]["generation"];
            let is_final = ["Synced", "Matched", "NoMatch", "Conflict"].contains(&reason(object));
            let is_live = object["metadata"]["deletionTimestamp"].is_null();
            require(is_current && is_final && is_live, || format!("{} has not settled: {object}", name(object)))?;
        }
        check_pipelines(pipelines, stack)?;
        stack.collectors.keys().try_for_each(|host| self.check_host(host, objects, racks, stack))
    }

    fn check_host(&self, host: &str, objects: &Objects, racks: &Racks, stack: &Stack) -> Result<(), String> {
        let (remote, mut wanted) = (&stack.collectors[host], Attributes::new());
        let claimants: Vec<_> = objects.collectors.iter().filter(|object| object["spec"]["id"] == host).collect();
        let owners: Vec<_> = claimants.iter().filter(|object| reason(object) != "Conflict").collect();
        require(owners.len() == claimants.len().min(1), || format!("{host} has {} owners", owners.len()))?;
        if let Some(owner) = owners.first() {
            let selects = |object: &&Value| {
                object["spec"]["selector"]["matchers"][0] == format!("env={}", remote.local_attributes["env"])
            };
            let mut policies: Vec<_> = objects.policies.iter().filter(selects).collect();
            policies.sort_by_key(|policy| {
                (policy["spec"]["priority"].as_i64().unwrap_or_default(), std::cmp::Reverse(name(policy)))
            });
            wanted.extend(policies.iter().flat_map(|policy| strings(&policy["spec"]["attributes"])));
            wanted.extend(strings(&owner["spec"]["remoteAttributes"]));
            wanted.extend(
                objects.syncs.iter().find(selects).and(racks.get(host)).map(|rack| ("rack".into(), rack.clone())),
            );

            let recorded = owner["status"]["attributeOwners"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|entry| entry["key"].as_str());
            require(recorded.eq(wanted.keys()), || {
                format!("{host} should have {wanted:?}, and its status is {}", owner["status"])
            })?;
            let display = owner["spec"]["name"].as_str();
            require(display.is_none_or(|name| name == remote.name), || format!("{host} is named {}", remote.name))?;
        }
        wanted.extend(self.foreign_keys.get(host).map(|value| (FOREIGN_KEY.into(), value.clone())));
        require(remote.remote_attributes == wanted, || {
            format!("{host} has {:?}, not {wanted:?}", remote.remote_attributes)
        })
    }
}

fn check_pipelines(objects: &[Value], stack: &Stack) -> Result<(), String> {
    for pipeline in stack.pipelines.values().filter(|pipeline| pipeline.name != FOREIGN) {
        let has_object = objects.iter().any(|object| Some(name(object)) == stamped_by(pipeline));
        require(has_object, || format!("the pipeline {} is left over", pipeline.name))?;
    }
    for object in objects.iter().filter(|object| name(object) != STEADY) {
        let spec = &object["spec"];
        let found =
            stack.pipeline(spec["name"].as_str().unwrap_or_default()).ok_or(format!("Fleet lacks {}", spec["name"]))?;
        let is_its = stamped_by(&found) == Some(name(object));
        require(is_its != (reason(object) == "Conflict"), || {
            format!("{} is {} while Fleet has {found:?}", name(object), reason(object))
        })?;
        let words = |text: &str| text.split_whitespace().collect::<String>();
        let is_same = words(&found.contents) == words(spec["contents"].as_str().unwrap_or_default())
            && found.enabled == spec["enabled"].as_bool()
            && object["status"]["id"] == found.id;
        let count = stack.pipelines.values().filter(|pipeline| stamped_by(pipeline) == Some(name(object))).count();
        require(!is_its || (is_same && count == 1), || {
            format!("{object} is Ready with {count} pipelines, one being {found:?}")
        })?;
    }
    Ok(())
}
