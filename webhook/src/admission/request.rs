//! What is asked of admission.

use std::collections::BTreeMap;

use fleet_shared::resources::{Kind, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What is done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    /// It is made.
    Create,
    /// It is changed.
    Update,
    /// It is deleted.
    Delete,
    /// Not used by our kinds.
    Connect,
}

/// Who asks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    /// The user's name.
    pub username: String,
    /// The user's ID.
    pub uid: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// What else the authenticator knows.
    pub extra: BTreeMap<String, Vec<String>>,
}

/// One operation on one object.
#[derive(Clone, Debug)]
pub struct Request {
    /// The object's kind.
    pub kind: Kind,
    /// What is done to it.
    pub operation: Operation,
    /// Its namespace; empty if it has none.
    pub namespace: String,
    /// Who asks.
    pub user: User,
    /// Whether nothing will be stored.
    pub dry_run: bool,
    /// The object as it will be; null for a deletion.
    pub object: Value,
    /// The object as it is; null for a creation.
    pub old_object: Value,
}

/// How much a request changes, which decides how much of it is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Neither the spec nor a steering annotation, so a finalizer can always come off.
    Nothing,
    /// A deletion, a change of who may delete the object, a decision on a rollout, or only `paused`, `deletionPolicy` or `enabled: false`. Tenancy alone has a say.
    Lifecycle,
    /// Anything else.
    Substance,
}

/// The value of an annotation.
pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Whether the object is a read-only Pipeline.
pub fn is_mirror(kind: Kind, object: &Value) -> bool {
    kind == Kind::Pipeline
        && (annotation(object, keys::IMPORT_MODE) == Some("read-only") || object["spec"]["source"]["type"] == "Grafana")
}

impl Request {
    /// The creation of `object` by nobody in particular.
    pub fn create(kind: Kind, namespace: &str, object: Value) -> Self {
        let (namespace, user) = (namespace.into(), User::default());
        Self { kind, operation: Operation::Create, namespace, user, dry_run: false, object, old_object: Value::Null }
    }

    /// How much this request changes.
    pub fn change(&self) -> Change {
        let (old, new) = (&self.old_object["spec"], &self.object["spec"]);
        match self.operation {
            Operation::Create => Change::Substance,
            Operation::Delete => Change::Lifecycle,
            Operation::Connect => Change::Nothing,
            Operation::Update if !old.is_object() || !new.is_object() => Change::Substance,
            Operation::Update
                if keys::STEERING
                    .iter()
                    .any(|key| annotation(&self.object, key) != annotation(&self.old_object, key)) =>
            {
                Change::Substance
            }
            Operation::Update if old == new && (self.may_lead_to_deletion() || self.makes_a_decision()) => {
                Change::Lifecycle
            }
            Operation::Update if old == new => Change::Nothing,
            Operation::Update => {
                let mut fields = [old, new].into_iter().filter_map(Value::as_object).flat_map(|spec| spec.keys());
                let only_lifecycle = fields.all(|field| match field.as_str() {
                    "paused" | "deletionPolicy" => true,
                    // No rule may stand between an operator and the kill switch.
                    "enabled" if new[field] == false => true,
                    _ => old[field] == new[field],
                });
                if only_lifecycle { Change::Lifecycle } else { Change::Substance }
            }
        }
    }

    /// Whether the update can make the garbage collector, a discovery or a Mesh delete the object.
    /// The chart's match condition says the same, in CEL.
    fn may_lead_to_deletion(&self) -> bool {
        let (old, new) = (&self.old_object["metadata"], &self.object["metadata"]);
        // Losing a live owner leaves the object to those that are gone. Losing all leaves it to nobody.
        let has_owners = new["ownerReferences"].as_array().is_some_and(|owners| !owners.is_empty());
        let differs = |field: &str, key: &str| old[field][key] != new[field][key];
        (has_owners && old["ownerReferences"] != new["ownerReferences"])
            || keys::OWNING_LABELS.iter().any(|key| differs("labels", key))
            || keys::OWNING_ANNOTATIONS.iter().any(|key| differs("annotations", key))
    }

    fn makes_a_decision(&self) -> bool {
        let mut decisions = keys::ROLLOUT_DECISIONS.into_iter().chain([keys::APPROVE_LOSS]);
        decisions.any(|key| annotation(&self.object, key) != annotation(&self.old_object, key))
    }

    /// Whether this is a discovery that deletes the objects of what has left Fleet.
    pub(crate) fn prunes(&self) -> bool {
        let policy = &self.object["spec"]["policy"];
        policy["onCollectorRemoved"] == "Delete" || policy["onPipelineRemoved"] == "Delete"
    }

    /// Whether this is an update that leaves these fields of the spec as they are.
    pub(super) fn keeps(&self, fields: &[&str]) -> bool {
        let is_kept = |field: &&str| self.old_object["spec"][field] == self.object["spec"][field];
        self.operation == Operation::Update && fields.iter().all(is_kept)
    }

    /// The namespace that a discovery creates objects in, if that is not its own.
    pub fn foreign_target(&self) -> Option<&str> {
        let target = self.object["spec"]["targetNamespace"].as_str()?.trim();
        (!target.is_empty() && target != self.namespace).then_some(target)
    }

    /// The `request` variable of CEL rules.
    pub(super) fn view(&self) -> Value {
        json!({
            "operation": self.operation,
            "kind": {"group": fleet_shared::resources::GROUP, "version": "v1alpha1", "kind": self.kind},
            "namespace": self.namespace,
            "name": self.object["metadata"]["name"].as_str().unwrap_or_default(),
            "userInfo": self.user,
            "dryRun": self.dry_run,
        })
    }
}
