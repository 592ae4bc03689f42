//! Judges an object as the server would, in a cluster that holds only the inputs.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{manifests, mesh::Layout, resources::Kind, yaml::Node};
use serde_json::Value;

use super::{File, metadata};
use crate::{
    admission::{self, Facts, Request, Spec},
    contents::alloy,
    findings::{Finding, Findings, Severity},
    rules::{catalogue::Overrides, custom::CustomRule},
};

/// What stands in for the cluster: the AdmissionRules, Namespaces and Meshes among the inputs.
#[derive(Default)]
pub(super) struct Inputs {
    alloy: alloy::Settings,
    rules: BTreeMap<String, Arc<CustomRule>>,
    namespaces: BTreeMap<String, BTreeMap<String, String>>,
    meshes: Vec<Arc<Layout>>,
}

impl Inputs {
    pub(super) fn of(files: &[File], alloy: alloy::Settings) -> Self {
        let mut inputs = Self { alloy, ..Self::default() };
        for object in files.iter().flat_map(|file| &file.objects) {
            let name = metadata(object, "name");
            if object.get("kind").and_then(Node::as_str) == Some("Namespace") {
                let labels = object
                    .get("metadata")
                    .and_then(|metadata| metadata.get("labels"))
                    .map(Node::entries)
                    .unwrap_or_default();
                inputs.namespaces.insert(
                    name.into(),
                    labels.iter().filter_map(|label| Some((label.key.clone(), label.value.as_str()?.into()))).collect(),
                );
            } else if manifests::kind_of(object) == Ok(Some(Kind::Mesh)) {
                let mut json = object.to_json();
                manifests::conform(Kind::Mesh, &mut json);
                if let Ok(Spec::Mesh(spec)) = Spec::of(Kind::Mesh, &json) {
                    inputs.meshes.push(Arc::new(Layout {
                        name: name.into(),
                        created: Default::default(),
                        spec: *spec,
                    }));
                }
            } else if manifests::kind_of(object) == Ok(Some(Kind::AdmissionRule)) {
                // A rule that the server would refuse never comes into force.
                let refused = Self::default()
                    .judge(object, &Overrides::new())
                    .iter()
                    .flatten()
                    .any(|found| found.severity == Severity::Error);
                let mut json = object.to_json();
                manifests::conform(Kind::AdmissionRule, &mut json);
                if let (false, Ok(Spec::AdmissionRule(spec))) = (refused, Spec::of(Kind::AdmissionRule, &json)) {
                    inputs.rules.insert(name.into(), Arc::new(CustomRule::new(name, &spec)));
                }
            }
        }
        inputs
    }

    /// `None` for an object that is not ours.
    pub(super) fn judge(&self, object: &Node, overrides: &Overrides) -> Option<Vec<Finding>> {
        let mut findings = Findings::new(overrides);
        let kind = match manifests::kind_of(object) {
            Ok(kind) => kind?,
            Err(why) => {
                findings.report("schema", if why.starts_with("apiVersion") { "apiVersion" } else { "kind" }, why);
                return Some(findings.finish());
            }
        };
        let mut json = object.to_json();
        let violations = manifests::conform(kind, &mut json);
        for violation in &violations {
            findings.report("schema", &violation.field, &violation.message);
        }
        let mut found = findings.finish();
        if Spec::of(kind, &json).is_err() || !json["metadata"].is_object() {
            return Some(found);
        }

        let namespace = if kind.is_namespaced() { metadata(object, "namespace") } else { "" };
        let assumed = if namespace.is_empty() { "default" } else { namespace };
        let mut labels = self.namespaces.get(assumed).cloned().unwrap_or_default();
        if kind.is_namespaced() {
            labels.insert("kubernetes.io/metadata.name".into(), assumed.into());
            json["metadata"]["namespace"] = Value::from(assumed);
        }
        let facts = Facts {
            rules: self.rules.values().cloned().collect(),
            namespace_labels: Ok(Arc::new(labels)),
            meshes: self.meshes.clone(),
            alloy: self.alloy,
            ..Facts::default()
        };
        let verdict = admission::decide(&Request::create(kind, namespace, json), &facts, overrides);
        found.extend(
            verdict.into_iter().filter(|finding| violations.iter().all(|violation| violation.field != finding.field)),
        );
        Some(found)
    }
}
