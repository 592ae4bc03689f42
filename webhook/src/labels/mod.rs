//! Keeps a label that a deploy tool changes out of selectors, where a change would match no pod.

mod check;
mod steady;
pub mod strip;

use std::{str::FromStr, sync::LazyLock};

use clap::Args;
use fleet_shared::resources::keys;
use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

/// The rule's ID.
pub const RULE: &str = "volatile-label";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Known {
    labels: Vec<Volatile>,
    selector_labels: Vec<String>,
    operators: Vec<Operator>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Volatile {
    key: String,
    /// With this, only a value that it matches is volatile.
    #[serde(default, deserialize_with = "pattern")]
    value: Option<Regex>,
    changes: String,
}

fn pattern<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Regex>, D::Error> {
    Regex::new(&String::deserialize(source)?).map(Some).map_err(D::Error::custom)
}

/// An operator that copies the labels of its resources into selectors.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Operator {
    group: String,
    kinds: Vec<String>,
    /// The maps that it copies.
    copies: Vec<String>,
    /// The keys that it sets itself, whatever the resource says.
    overrides: Vec<String>,
    effect: String,
}

impl Default for Operator {
    fn default() -> Self {
        let (copies, effect) = (vec!["metadata.labels".into()], "its selectors match no running pod".into());
        Self { group: String::new(), kinds: Vec::new(), copies, overrides: Vec::new(), effect }
    }
}

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("known.yaml")).expect("the built-in list parses"));
static ANY_OPERATOR: LazyLock<Operator> = LazyLock::new(Operator::default);

/// A kind with its group, written `GROUP/KIND`. The core group is empty, and `*` is every kind of a group.
#[derive(Clone, Debug)]
pub struct GroupKind(String, String);

impl FromStr for GroupKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/').filter(|(_, kind)| !kind.is_empty() && !kind.contains('/'));
        let (group, kind) = parts.ok_or("write it as GROUP/KIND, such as hyperspike.io/Valkey, or /Service")?;
        Ok(Self(group.into(), kind.into()))
    }
}

impl GroupKind {
    fn covers(&self, object: &Value) -> bool {
        let (group, kind) = group_kind(object);
        self.0 == group && (self.1 == "*" || self.1.eq_ignore_ascii_case(kind))
    }
}

fn group_kind(object: &Value) -> (&str, &str) {
    let group =
        object["apiVersion"].as_str().and_then(|version| version.split_once('/')).map_or("", |(group, _)| group);
    (group, object["kind"].as_str().unwrap_or_default())
}

/// Kubernetes keeps the groups without a dot, and those directly under k8s.io but for a few add-ons, for itself.
fn is_custom(object: &Value) -> bool {
    let (group, _) = group_kind(object);
    let is_add_on = ["gateway.networking.k8s.io", "snapshot.storage.k8s.io", "autoscaling.k8s.io"].contains(&group);
    group.contains('.') && (is_add_on || !group.ends_with(".k8s.io"))
}

fn is_exempt(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::ALLOW_VOLATILE_LABELS] == "true"
}

/// The values at a path such as `spec.*.labels`, each with the steps that lead to it.
fn at<'a>(object: &'a Value, path: &str) -> Vec<(Vec<String>, &'a Value)> {
    path.split('.').fold(vec![(Vec::new(), object)], |found, step| {
        let descend = |(steps, value): (Vec<String>, &'a Value)| {
            let fields = value.as_object().into_iter().flatten().map(|(name, field)| (name.clone(), field));
            let items = value.as_array().into_iter().flatten().enumerate().map(|(n, item)| (n.to_string(), item));
            let chosen = fields.chain(items).filter(|(name, _)| step == "*" || name == step);
            chosen.map(|(name, inner)| ([&steps[..], &[name]].concat(), inner)).collect::<Vec<_>>()
        };
        found.into_iter().flat_map(descend).collect()
    })
}

/// The value that `steps` lead to; null if there is none.
fn follow<'a>(object: &'a Value, steps: &[String]) -> &'a Value {
    steps.iter().fold(object, |value, step| match step.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[step],
    })
}

/// What the guard knows beyond its built-in lists.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Label guard")]
pub struct Guard {
    /// Another label that changes from deploy to deploy; a final * matches any ending; repeatable
    #[arg(long, global = true, value_name = "KEY")]
    volatile_label: Vec<String>,
    /// Another kind whose operator copies its labels into selectors; repeatable
    #[arg(long, global = true, value_name = "GROUP/KIND")]
    label_copying_kind: Vec<GroupKind>,
    /// Take every custom resource for one whose operator may copy volatile labels
    #[arg(long, global = true)]
    custom_resources: bool,
}

impl Guard {
    /// When the label changes, if it is volatile.
    fn volatility(&self, key: &str, value: &Value) -> Option<&'static str> {
        let text = value.as_str().unwrap_or_default();
        let known =
            KNOWN.labels.iter().find(|of| of.key == key && of.value.as_ref().is_none_or(|only| only.is_match(text)));
        let names = |named: &String| named.strip_suffix('*').map_or(named == key, |start| key.starts_with(start));
        let named = self.volatile_label.iter().any(names) && !KNOWN.selector_labels.iter().any(|kept| kept == key);
        known.map(|label| label.changes.as_str()).or(named.then_some("from deploy to deploy"))
    }

    /// The operator that is known, or said, to copy this object's labels.
    fn operator(&self, object: &Value) -> Option<&'static Operator> {
        let (group, kind) = group_kind(object);
        let known = KNOWN.operators.iter().find(|of| of.group == group && of.kinds.iter().any(|known| known == kind));
        known.or_else(|| self.label_copying_kind.iter().any(|named| named.covers(object)).then(|| &*ANY_OPERATOR))
    }
}

impl Operator {
    /// Whether a change to this label moves the operator's selectors.
    fn passes_on(&self, key: &str) -> bool {
        !self.overrides.iter().chain(&KNOWN.selector_labels).any(|other| other == key)
    }
}
