//! The checks of each kind that need a parser, which CEL does not have.

use fleet_shared::{
    attributes, duration,
    manifests::is_namespace_name,
    mesh::Layout,
    resources::{ConfigType, MeshSpec, PipelineSpec, namespace_selector},
    text::{clip, field_path},
};

use super::{Facts, Request, Spec, is_mirror, sync_source};
use crate::{contents::alloy, findings::Findings, rules::custom::CustomRule};

/// Fleet makes a block of each pipeline's name, and Alloy gives blocks of these names another meaning.
const RESERVED_NAMES: [&str; 6] = ["declare", "logging", "tracing", "argument", "export", "foreach"];

pub(super) fn check(request: &Request, spec: &Spec, facts: &Facts, findings: &mut Findings<'_>) {
    if let Some((field, entries)) = spec.attributes() {
        for (key, value) in entries {
            // A sync's map holds field names. Its values are checked when they are fetched.
            if let Some(why) = attributes::objection(key, if matches!(spec, Spec::Sync(_)) { "" } else { value }) {
                findings.report(
                    "attribute-limits",
                    field_path(field, key),
                    if attributes::is_mark(key) {
                        why.into()
                    } else {
                        format!("Fleet would refuse this attribute: {why}")
                    },
                );
            }
        }
    }
    match spec {
        Spec::Pipeline(pipeline) if !is_mirror(request.kind, &request.object) => {
            pipeline_name(request, pipeline, findings)
        }
        Spec::Sync(sync) => sync_source::check(sync, request, findings),
        Spec::CollectorDiscovery(discovery) => {
            polling(&discovery.poll_interval, &discovery.target_namespace, facts, findings)
        }
        Spec::PipelineDiscovery(discovery) => {
            polling(&discovery.poll_interval, &discovery.target_namespace, facts, findings)
        }
        Spec::TenantPolicy(policy) => {
            if let Err(why) = namespace_selector(policy.namespace_selector.as_ref()) {
                findings.report("namespace-selector", "spec.namespaceSelector", why);
            }
        }
        Spec::AdmissionRule(rule) if rule.validations.len() > 64 => {
            findings.report("schema", "spec.validations", "must have at most 64 items")
        }
        Spec::AdmissionRule(rule) => CustomRule::new("", rule).report_faults(findings),
        Spec::Mesh(spec) => mesh(request, spec, facts, findings),
        Spec::Pipeline(_) | Spec::Collector(_) | Spec::Policy(_) => {}
    }
}

fn pipeline_name(request: &Request, pipeline: &PipelineSpec, findings: &mut Findings<'_>) {
    let (field, name) = match pipeline.name.as_str() {
        "" => ("metadata.name", request.object["metadata"]["name"].as_str().unwrap_or_default()),
        name => ("spec.name", name),
    };
    let is_alloy = pipeline.config_type == ConfigType::Alloy;
    if is_alloy && RESERVED_NAMES.contains(&name) {
        let is_stored = request.keeps(&["name", "contents", "configType"]);
        let message = format!("Alloy would read this pipeline as its own {name} block; set spec.name: {name}_pipeline");
        findings.report_or_warn("alloy-reserved-name", is_stored, field.into(), &message);
    } else if is_alloy && alloy::NAMESPACES.contains(&name) {
        findings.report(
            "pipeline-name",
            field,
            format!("{name} is one of Alloy's own names; set spec.name: {name}_pipeline"),
        );
    } else if !name.is_empty() && !alloy::is_identifier(name) {
        let name = clip(name, 100);
        let lead = if name.starts_with(char::is_numeric) { "_" } else { "" };
        let fixed = name.replace(|c: char| !c.is_alphanumeric(), "_");
        findings.report(
            "pipeline-name",
            field,
            format!("{name} is no Alloy identifier, and Fleet may refuse it; set spec.name: {lead}{fixed}"),
        );
    }
}

fn polling(interval: &str, target: &str, facts: &Facts, findings: &mut Findings<'_>) {
    if let Err(why) = duration::poll_interval(interval) {
        findings.report("poll-interval", "spec.pollInterval", why);
    }
    if !target.trim().is_empty() && !is_namespace_name(target.trim()) {
        findings.report(
            "target-namespace",
            "spec.targetNamespace",
            "a namespace is lower-case letters, digits and -, and at most 63 of them",
        );
    } else if let Some(why) = &facts.target_refusal {
        findings.report("target-namespace", "spec.targetNamespace", why);
    }
}

fn mesh(request: &Request, spec: &MeshSpec, facts: &Facts, findings: &mut Findings<'_>) {
    let name = request.object["metadata"]["name"].as_str().unwrap_or_default().into();
    let mesh = Layout { name, created: Default::default(), spec: spec.clone() };
    for (field, why) in mesh.faults() {
        findings.report("mesh-names", field, why);
    }
    for other in &facts.meshes {
        if let Some(namespace) = mesh.shared_with(other) {
            let field =
                if namespace == spec.install_namespace { "spec.installNamespace" } else { "spec.watchNamespaces" };
            let why =
                format!("the Mesh {} uses {} too, and a namespace belongs to one", other.name, clip(namespace, 63));
            findings.report("mesh-overlap", field, why);
        }
    }
}
