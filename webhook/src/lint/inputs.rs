//! Judges an object as the server would, in a cluster that holds only the inputs.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{manifests, mesh::Layout, resources::Kind, yaml::Node};
use serde_json::Value;

use super::{File, metadata, spec_of};
use crate::{
    admission::{self, Facts, Request, Spec, User},
    contents::alloy,
    findings::{Finding, Findings, Severity},
    rules::{catalogue::Overrides, custom::CustomRule},
    tenancy::{Policy, Tenancy},
};

/// What stands in for the cluster: the AdmissionRules, TenantPolicies, Namespaces and Meshes among the inputs.
#[derive(Default)]
pub(super) struct Inputs {
    alloy: alloy::Settings,
    rules: BTreeMap<String, Arc<CustomRule>>,
    namespaces: BTreeMap<String, BTreeMap<String, String>>,
    meshes: Vec<Arc<Layout>>,
    policies: BTreeMap<String, Arc<Policy>>,
    /// Without one, tenancy is not applied.
    author: Option<User>,
}

impl Inputs {
    pub(super) fn of(files: &[File], alloy: alloy::Settings, author: Option<User>) -> Self {
        let mut inputs = Self { alloy, author, ..Self::default() };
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
            }
            match spec_of(object, &[Kind::Mesh, Kind::TenantPolicy, Kind::AdmissionRule]) {
                Some(Spec::Mesh(spec)) => {
                    inputs.meshes.push(Arc::new(Layout {
                        name: name.into(),
                        created: Default::default(),
                        spec: *spec,
                    }));
                }
                Some(Spec::TenantPolicy(spec)) => {
                    inputs.policies.insert(name.into(), Arc::new(Policy::new(name, &spec)));
                }
                // A rule that the server would refuse never comes into force.
                Some(Spec::AdmissionRule(spec)) if !is_refused(object) => {
                    inputs.rules.insert(name.into(), Arc::new(CustomRule::new(name, &spec)));
                }
                _ => {}
            }
        }
        inputs
    }

    /// The author's name, if there is one and no policy names them. Every object would then pass for in scope.
    pub(super) fn unbound_author(&self) -> Option<&str> {
        let is_unbound = |author: &&User| self.policies.values().all(|policy| !policy.binds(author));
        Some(&self.author.as_ref().filter(is_unbound)?.username)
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
            tenancy: self.author.as_ref().map(|_| Tenancy(self.policies.values().cloned().collect())),
            ..Facts::default()
        };
        let mut request = Request::create(kind, namespace, json);
        if let Some(author) = &self.author {
            request.user = author.clone();
        }
        let mut verdict = admission::decide(&request, &facts, overrides);
        for finding in verdict.iter_mut().filter(|finding| finding.rule == "tenancy" && finding.field == "spec.id") {
            finding.severity = Severity::Warning;
            finding.message += "; only the cluster knows whether it has this Collector already";
        }
        found.extend(
            verdict.into_iter().filter(|finding| violations.iter().all(|violation| violation.field != finding.field)),
        );
        Some(found)
    }
}

fn is_refused(object: &Node) -> bool {
    let findings = Inputs::default().judge(object, &Overrides::new());
    findings.iter().flatten().any(|found| found.severity == Severity::Error)
}
