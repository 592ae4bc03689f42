//! An object's spec, in its own type.

use fleet_shared::{matchers::Reading, resources::*};
use serde::Deserialize;
use serde_json::Value;

/// The spec of any of our kinds.
#[allow(missing_docs, reason = "each variant is named after the type it holds")]
#[derive(Debug)]
pub enum Spec {
    Pipeline(PipelineSpec),
    Collector(CollectorSpec),
    Policy(RemoteAttributePolicySpec),
    Sync(Box<ExternalAttributeSyncSpec>),
    CollectorDiscovery(CollectorDiscoverySpec),
    PipelineDiscovery(PipelineDiscoverySpec),
    TenantPolicy(TenantPolicySpec),
    AdmissionRule(AdmissionRuleSpec),
    Mesh(Box<MeshSpec>),
}

impl Spec {
    /// Reads the spec of `object`.
    pub fn of(kind: Kind, object: &Value) -> Result<Self, String> {
        let spec = &object["spec"];
        let read = match kind {
            Kind::Pipeline => Deserialize::deserialize(spec).map(Self::Pipeline),
            Kind::Collector => Deserialize::deserialize(spec).map(Self::Collector),
            Kind::RemoteAttributePolicy => Deserialize::deserialize(spec).map(Self::Policy),
            Kind::ExternalAttributeSync => Deserialize::deserialize(spec).map(Self::Sync),
            Kind::ClusterAttributePolicy => Deserialize::deserialize(spec).map(Self::Policy).map(Self::anchored),
            Kind::ClusterAttributeSync => Deserialize::deserialize(spec).map(Self::Sync).map(Self::anchored),
            Kind::CollectorDiscovery => Deserialize::deserialize(spec).map(Self::CollectorDiscovery),
            Kind::PipelineDiscovery => Deserialize::deserialize(spec).map(Self::PipelineDiscovery),
            Kind::TenantPolicy => Deserialize::deserialize(spec).map(Self::TenantPolicy),
            Kind::AdmissionRule => Deserialize::deserialize(spec).map(Self::AdmissionRule),
            Kind::Mesh => Deserialize::deserialize(spec).map(Self::Mesh),
        };
        // serde's message would quote the value, and the schema's does not.
        read.map_err(|_| {
            let violations = fleet_shared::manifests::conform(kind, &mut object.clone());
            let first = violations.iter().find(|violation| violation.field.starts_with("spec"));
            first.map_or(format!("this is not the spec of a {kind}"), |first| {
                format!("{}: {}", first.field, first.message)
            })
        })
    }

    /// The cluster-scoped kinds are judged as their namespaced kin, but always read matchers as Fleet does.
    fn anchored(mut self) -> Self {
        match &mut self {
            Self::Policy(policy) => policy.selector.anchored = true,
            Self::Sync(sync) => sync.selector.anchored = true,
            _ => {}
        }
        self
    }

    /// The field that holds the matchers, their text, and how they will be read.
    pub fn matchers(&self) -> (&'static str, &[String], Reading) {
        match (self, self.selector()) {
            (_, Some(selector)) => {
                ("spec.selector.matchers", &selector.matchers, Reading::of_selector(selector.anchored))
            }
            (Self::Pipeline(pipeline), _) => ("spec.matchers", &pipeline.matchers, Reading::Fleet),
            (Self::CollectorDiscovery(discovery), _) => {
                ("spec.selector.matchers", &discovery.selector.matchers, Reading::Fleet)
            }
            (Self::TenantPolicy(policy), _) => ("spec.requiredMatchers", &policy.required_matchers, Reading::Fleet),
            _ => ("spec", &[], Reading::Fleet),
        }
    }

    /// The selector of a policy or a sync.
    pub fn selector(&self) -> Option<&CollectorSelector> {
        match self {
            Self::Policy(policy) => Some(&policy.selector),
            Self::Sync(sync) => Some(&sync.selector),
            _ => None,
        }
    }

    /// The field whose keys are the attributes that the object sets, and its entries.
    pub fn attributes(&self) -> Option<(&'static str, &std::collections::BTreeMap<String, String>)> {
        match self {
            Self::Collector(collector) => Some(("spec.remoteAttributes", &collector.remote_attributes)),
            Self::Policy(policy) => Some(("spec.attributes", &policy.attributes)),
            Self::Mesh(mesh) => Some(("spec.attributes", &mesh.attributes)),
            Self::Sync(sync) => Some(("spec.mapping.attributeFields", &sync.mapping.attribute_fields)),
            _ => None,
        }
    }
}
