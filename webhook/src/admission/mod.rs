//! The one function that decides: a request and cluster facts in, findings out.

mod checks;
mod matchers;
mod request;
mod rollout;
mod spec;
mod sync_source;

use std::{collections::BTreeMap, sync::Arc};

use fleet_shared::{
    budget,
    matchers::Matcher,
    mesh::Layout,
    resources::{Kind, keys},
    text::field_path,
};
pub use request::{Change, Operation, Request, User, annotation, is_mirror};
use serde_json::{Value, json};
pub use spec::Spec;

use crate::{
    REVIEW_LIMIT,
    contents::{self, Contents, alloy},
    findings::{Finding, Findings, Severity},
    json,
    rules::{
        catalogue::{self, Overrides},
        cel::{self, Inputs},
        custom::CustomRule,
    },
    tenancy::Tenancy,
};

/// What is known of the cluster, gathered before the decision.
#[derive(Debug)]
pub struct Facts {
    /// The AdmissionRules that judge the request's kind.
    pub rules: Vec<Arc<CustomRule>>,
    /// The TenantPolicies, if they are enforced on the author.
    pub tenancy: Option<Tenancy>,
    /// The labels of the object's namespace, or why they are not known.
    pub namespace_labels: Result<Arc<BTreeMap<String, String>>, String>,
    /// Why the author may not create objects in a discovery's target namespace.
    pub target_refusal: Option<String>,
    /// The Meshes, if the request is about one.
    pub meshes: Vec<Arc<Layout>>,
    /// The Alloy that the fleet runs.
    pub alloy: alloy::Settings,
}

impl Default for Facts {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            tenancy: None,
            namespace_labels: Ok(Arc::default()),
            target_refusal: None,
            meshes: Vec::new(),
            alloy: alloy::Settings::default(),
        }
    }
}

/// Judges a request, within one review's budget. It has no side effects and calls nothing outside.
pub fn decide(request: &Request, facts: &Facts, overrides: &Overrides) -> Vec<Finding> {
    budget::ensure(REVIEW_LIMIT, || judge(request, facts, overrides))
}

fn judge(request: &Request, facts: &Facts, overrides: &Overrides) -> Vec<Finding> {
    let mut findings = Findings::new(overrides);
    let change = request.change();
    if change == Change::Nothing {
        return Vec::new();
    }
    // Tenancy goes first, so that nothing can use up the budget before it.
    if let Some(tenancy) = &facts.tenancy {
        tenancy.judge(request, facts.namespace_labels.as_deref().map_err(String::as_str), &mut findings);
        if let Err(overrun) = budget::check() {
            findings.push(
                "tenancy",
                Severity::Error,
                "spec".into(),
                None,
                &format!("the check ran over its {overrun}"),
            );
        }
    }
    if request.kind == Kind::Pipeline {
        rollout::decisions(request, &mut findings);
    }
    if change == Change::Substance {
        match Spec::of(request.kind, &request.object) {
            Ok(spec) => judge_object(request, &spec, facts, &mut findings),
            Err(why) => {
                findings.report("schema", "spec", why);
                findings.report_overrun();
            }
        }
    }
    findings.finish()
}

fn judge_object(request: &Request, spec: &Spec, facts: &Facts, findings: &mut Findings<'_>) {
    // A mirror writes nothing. It shows what Fleet holds, whatever that is.
    let mirror = is_mirror(request.kind, &request.object);
    if request.keeps(&["contents", "configType"]) {
        findings.spare_stored_contents();
    }
    let (matchers, contents) = match mirror {
        true => parse(request, spec, facts, &mut Findings::new(&Overrides::new())),
        false => parse(request, spec, facts, findings),
    };
    checks::check(request, spec, facts, findings);
    if let (Spec::Pipeline(pipeline), false) = (spec, mirror) {
        rollout::check(pipeline, findings);
    }

    let derive = |name: &str| match (name, &contents) {
        ("request", _) => Some(request.view()),
        ("matchers", _) => Some(
            matchers
                .iter()
                .map(|m| json!({"name": m.name(), "op": m.operator().symbol(), "value": m.value()}))
                .collect(),
        ),
        ("blocks", Contents::Alloy(body)) => alloy::blocks_view(body),
        ("blocks", _) => Some(json!([])),
        (_, Contents::Otel(document)) => json::of_yaml(document),
        _ => Some(Value::Object(Default::default())),
    };
    cel::with_scope(&Inputs { object: &request.object, old_object: &request.old_object, derive: &derive }, |scope| {
        catalogue::evaluate(
            request.kind,
            scope,
            if mirror { &["contents-blank", "matchers-empty"] } else { &[] },
            findings,
        );
        // From here on, a rule that cannot be evaluated says so itself, with its own severity.
        findings.report_overrun();
        for rule in facts.rules.iter().filter(|rule| rule.judges(request.kind)) {
            rule.evaluate(scope, facts.namespace_labels.as_deref().map_err(String::as_str), mirror, findings);
        }
    });
}

fn parse<'a>(
    request: &Request,
    spec: &'a Spec,
    facts: &Facts,
    findings: &mut Findings<'_>,
) -> (Vec<Matcher>, Contents<'a>) {
    let matchers = matchers::check(spec, findings);
    let Spec::Pipeline(pipeline) = spec else { return (matchers, Contents::Unknown) };
    let mut settings = facts.alloy;
    match annotation(&request.object, keys::ALLOY_VERSION).map(str::parse) {
        Some(Ok(version)) => settings.version = Some(version),
        Some(Err(why)) => {
            findings.report("alloy-version", field_path("metadata.annotations", keys::ALLOY_VERSION), why)
        }
        None => {}
    }
    (matchers, contents::check_for(&settings, &pipeline.contents, pipeline.config_type, findings))
}
