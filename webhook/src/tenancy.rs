//! Keeps a tenant's changes to the collectors that its TenantPolicies give it.

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    matchers::{Matcher, Reading},
    resources::{Kind, Subject, TenantPolicySpec, keys, namespace_selector},
    text::field_path,
};
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use crate::{
    admission::{Operation, Request, Spec, User, annotation, is_mirror},
    findings::Findings,
};

/// The control plane's own users, which empty a namespace that is being deleted.
pub const CONTROL_PLANE: [&str; 3] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
];

/// Where a Collector's status has attributes, in the order in which they count in Fleet.
const KNOWN_ATTRIBUTES: [&str; 3] = ["foreignRemoteAttributes", "effectiveRemoteAttributes", "localAttributes"];

/// A TenantPolicy, parsed. A way in with a matcher that does not parse gives no scope, but the policy still binds.
#[derive(Debug)]
pub struct Policy {
    name: String,
    subjects: Vec<Subject>,
    namespaces: Result<Selector, String>,
    required: Vec<Matcher>,
    /// Whether the matchers count only together.
    requires_all: bool,
    has_broken_matcher: bool,
}

/// Matchers that together put a collector in a tenant's scope.
type Way<'a> = &'a [Matcher];

impl Policy {
    /// Parses the policy `name`.
    pub fn new(name: &str, spec: &TenantPolicySpec) -> Self {
        let required: Vec<Matcher> = spec.required_matchers.iter().filter_map(|text| text.parse().ok()).collect();
        Self {
            name: name.into(),
            subjects: spec.subjects.clone(),
            namespaces: namespace_selector(spec.namespace_selector.as_ref()),
            requires_all: spec.require_all,
            has_broken_matcher: required.len() < spec.required_matchers.len(),
            required,
        }
    }

    fn ways(&self) -> Vec<Way<'_>> {
        match self.requires_all {
            true if self.has_broken_matcher || self.required.is_empty() => Vec::new(),
            true => vec![&self.required],
            false => self.required.chunks(1).collect(),
        }
    }

    /// Whether the policy names this user.
    pub fn binds(&self, user: &User) -> bool {
        self.subjects.iter().any(|subject| match subject.kind.as_str() {
            "User" => subject.name == user.username,
            "Group" => user.groups.contains(&subject.name),
            "ServiceAccount" => {
                user.username == format!("system:serviceaccount:{}:{}", subject.namespace, subject.name)
            }
            _ => false,
        })
    }

    /// Whether the policy applies in some namespaces only.
    pub fn reads_namespace(&self) -> bool {
        self.namespaces.as_ref().is_ok_and(|selector| !selector.selects_all())
    }
}

/// Every TenantPolicy of the cluster.
#[derive(Debug)]
pub struct Tenancy(pub Vec<Arc<Policy>>);

/// A field, and why it is out of scope.
type Breach = (String, String);

impl Tenancy {
    /// Reports each way in which the request leaves its author's scope.
    pub fn judge(
        &self,
        request: &Request,
        labels: Result<&BTreeMap<String, String>, &str>,
        findings: &mut Findings<'_>,
    ) {
        if request.kind.is_fleet_wide()
            && let Some(policy) = self.0.iter().find(|policy| policy.binds(&request.user))
        {
            let why = format!("a {} reaches every tenant's collectors, so it is for administrators", request.kind);
            findings.report("tenancy", "kind", format!("{why} (TenantPolicy {})", policy.name));
        }
        if !request.kind.is_namespaced() {
            return;
        }
        let mut binding = Vec::new();
        for policy in self.0.iter().filter(|policy| policy.binds(&request.user)) {
            match (policy.namespaces.as_ref().map_err(String::as_str), labels) {
                (Ok(selector), _) if selector.selects_all() => binding.push(policy),
                (Ok(selector), Ok(labels)) => binding.extend(selector.matches(labels).then_some(policy)),
                (Err(why), _) | (_, Err(why)) => {
                    return findings.report(
                        "tenancy",
                        "metadata.namespace",
                        format!("cannot tell whether TenantPolicy {} applies: {why}", policy.name),
                    );
                }
            }
        }
        if binding.is_empty() {
            return;
        }
        let scope = Scope { ways: binding.iter().flat_map(|policy| policy.ways()).collect(), all: self, request };
        let names = binding.iter().map(|policy| policy.name.as_str()).collect::<Vec<_>>().join(", ");
        let mut report = |lead: &str, breaches: Vec<Breach>| {
            for (field, why) in breaches {
                findings.report("tenancy", field, format!("{lead}{why} (TenantPolicy {names})"));
            }
        };
        if request.operation != Operation::Create {
            report("the stored object is outside your scope: ", scope.breaches(&request.old_object));
        }
        if request.operation != Operation::Delete {
            report("", scope.breaches(&request.object));
            report("", import_breach(request).into_iter().collect());
        }
    }
}

struct Scope<'a> {
    ways: Vec<Way<'a>>,
    all: &'a Tenancy,
    request: &'a Request,
}

impl Scope<'_> {
    fn choices(&self) -> String {
        let together = |way: &Way<'_>| way.iter().map(ToString::to_string).collect::<Vec<_>>().join(" together with ");
        self.ways.iter().map(together).collect::<Vec<_>>().join(", ")
    }

    fn breaches(&self, object: &Value) -> Vec<Breach> {
        let spec = match Spec::of(self.request.kind, object) {
            Ok(spec) => spec,
            Err(why) => return vec![("spec".into(), why)],
        };
        let mut breaches = Vec::new();
        let mut breach = |field: &str, why: &str| breaches.push((field.to_owned(), why.to_owned()));
        match &spec {
            Spec::PipelineDiscovery(_) => {
                breach("spec", "a PipelineDiscovery imports every tenant's pipelines, so it is for administrators")
            }
            Spec::Collector(collector) if !self.holds_collector(&collector.id) => {
                breach(
                    "spec.id",
                    &format!(
                        "this collector is not known to satisfy one of {}; a CollectorDiscovery can import yours",
                        self.choices()
                    ),
                );
            }
            Spec::Collector(_) => {}
            _ => self.matcher_breach(&spec).into_iter().for_each(|why| breach(spec.matchers().0, &why)),
        }
        if spec.selector().is_some_and(|selector| !selector.collector_ids.is_empty()) {
            breach(
                "spec.selector.collectorIDs",
                "listed IDs are selected whatever the matchers say, so a tenant may not use them",
            );
        }
        if let Spec::CollectorDiscovery(discovery) = &spec
            && !["", &self.request.namespace].contains(&discovery.target_namespace.trim())
        {
            breach("spec.targetNamespace", "a tenant's discovery creates objects in its own namespace only");
        }
        // Any policy's, not just the author's: such a key moves a collector from tenant to tenant.
        let decides_scope = |key: &&String| {
            self.all.0.iter().flat_map(|policy| &policy.required).any(|required| required.name() == *key)
        };
        if let Some((field, attributes)) = spec.attributes() {
            for key in attributes.keys().filter(decides_scope) {
                breach(
                    &field_path(field, key),
                    &format!("{key} decides which tenant a collector belongs to, so a tenant may not set it"),
                );
            }
        }
        breaches
    }

    /// Judges the matchers as they will run.
    fn matcher_breach(&self, spec: &Spec) -> Option<String> {
        let (_, texts, reading) = spec.matchers();
        let parsed: Vec<_> = texts.iter().take(100).filter_map(|text| Matcher::parse(text, reading).ok()).collect();
        let mut why = format!("one of these matchers is required: {}", self.choices());
        for way in self.ways.iter().filter(|way| way.iter().all(|required| parsed.contains(required))) {
            let mut written = parsed.iter().filter(|matcher| way.contains(matcher));
            match written.find_map(|matcher| loophole(matcher, spec)) {
                Some(loophole) => why = loophole,
                None => return None,
            }
        }
        Some(why)
    }

    /// The webhook never asks Fleet. It knows a collector by its ID and by the stored object's status.
    fn holds_collector(&self, id: &str) -> bool {
        let status = &self.request.old_object["status"];
        let holds = |required: &Matcher| {
            let name = required.name();
            let known = KNOWN_ATTRIBUTES.iter().find_map(|field| status[field][name].as_str());
            let value = if name == "collector.ID" { id } else { known.unwrap_or_default() };
            !value.is_empty() && required.accepts(value)
        };
        self.ways.iter().any(|way| way.iter().all(holds))
    }
}

/// Why a required matcher would not confine the object that has it.
fn loophole(matcher: &Matcher, spec: &Spec) -> Option<String> {
    let (_, _, reading) = spec.matchers();
    if reading == Reading::Unanchored && matcher.operator().takes_pattern() {
        return Some(format!(
            "{matcher} gives scope only with anchored: true, because it matches anywhere in a value without"
        ));
    }
    (spec.selector().is_some() && matcher.accepts("")).then(|| {
        format!("{matcher} gives no scope in a selector, because it also holds where the attribute is not local")
    })
}

/// The import annotations reach pipelines by name or ID, which no matcher confines.
fn import_breach(request: &Request) -> Option<Breach> {
    if request.kind != Kind::Pipeline {
        return None;
    }
    let (old, new) = (&request.old_object, &request.object);
    let present = |object| keys::STEERING.into_iter().filter(move |key| annotation(object, key).is_some());
    if let Some(key) = present(new).find(|key| annotation(new, key) != annotation(old, key)) {
        return Some((
            field_path("metadata.annotations", key),
            "this can reach any pipeline in the stack, so a tenant may not set it".into(),
        ));
    }
    if is_mirror(Kind::Pipeline, old) && !is_mirror(Kind::Pipeline, new) {
        return Some((
            "metadata.annotations".into(),
            "a tenant may not turn a read-only Pipeline into a managed one".into(),
        ));
    }
    let renamed = old["spec"]["name"] != new["spec"]["name"] && present(new).next().is_some();
    renamed.then(|| {
        (
            "spec.name".into(),
            "remove the import annotations first; with them, a new name could adopt another pipeline".into(),
        )
    })
}
