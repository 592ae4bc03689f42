//! Administrators' own rules, from AdmissionRule objects.

use std::collections::BTreeMap;

use fleet_shared::resources::{AdmissionRuleSpec, Kind, RuleAction, Validation, namespace_selector};
use kube::core::{Selector, SelectorExt};

use super::cel::{self, Program, Scope};
use crate::findings::{Findings, Severity};

/// An AdmissionRule, compiled. A part that does not compile fails every object that it would judge.
#[derive(Debug)]
pub struct CustomRule {
    name: String,
    kinds: Vec<Kind>,
    action: RuleAction,
    namespaces: Result<Selector, String>,
    tests: Vec<Test>,
}

#[derive(Debug)]
struct Test {
    expression: Result<Program, String>,
    message: String,
    message_expression: Option<Result<Program, String>>,
}

impl From<&Validation> for Test {
    fn from(validation: &Validation) -> Self {
        let Validation { expression, message, message_expression } = validation;
        Self {
            expression: Program::compile(expression),
            message: if message.is_empty() {
                format!("this must hold: {}", expression.trim())
            } else {
                message.clone()
            },
            message_expression: (!message_expression.is_empty()).then(|| Program::compile(message_expression)),
        }
    }
}

impl CustomRule {
    /// Compiles the rule `name`.
    pub fn new(name: &str, spec: &AdmissionRuleSpec) -> Self {
        Self {
            name: name.into(),
            kinds: spec.kinds.iter().copied().filter(|kind| *kind != Kind::AdmissionRule).collect(),
            action: spec.action,
            namespaces: namespace_selector(spec.namespace_selector.as_ref()),
            tests: spec.validations.iter().map(Test::from).collect(),
        }
    }

    /// Reports the parts that do not compile.
    pub fn report_faults(&self, findings: &mut Findings<'_>) {
        if let Err(why) = &self.namespaces {
            findings.report("namespace-selector", "spec.namespaceSelector", why);
        }
        for (index, test) in self.tests.iter().enumerate() {
            for (field, program) in
                [("expression", Some(&test.expression)), ("messageExpression", test.message_expression.as_ref())]
            {
                if let Some(Err(why)) = program {
                    findings.report("rule-expression", format!("spec.validations[{index}].{field}"), why);
                }
            }
        }
    }

    /// Whether the rule judges this kind.
    pub fn judges(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    /// Whether the rule applies in some namespaces only.
    pub fn reads_namespace(&self) -> bool {
        self.namespaces.as_ref().is_ok_and(|selector| !selector.selects_all())
    }

    /// Judges an object in a namespace with these labels. With `lenient`, a refusal is only a warning.
    pub fn evaluate(
        &self,
        scope: &Scope<'_>,
        labels: Result<&BTreeMap<String, String>, &str>,
        lenient: bool,
        findings: &mut Findings<'_>,
    ) {
        let severity = match self.action {
            RuleAction::Deny if !lenient => Severity::Error,
            RuleAction::Deny | RuleAction::Warn => Severity::Warning,
            RuleAction::Audit => Severity::Audit,
        };
        let mut report = |message: &str| findings.push(&self.name, severity, "spec".into(), None, message);
        let broken = |why: &str| format!("AdmissionRule {} could not be evaluated: {why}", self.name);
        match (&self.namespaces, labels) {
            (Err(why), _) => return report(&broken(why)),
            _ if !self.reads_namespace() => {}
            (_, Err(why)) => return report(&broken(why)),
            (Ok(selector), Ok(labels)) if !selector.matches(labels) => return,
            _ => {}
        }
        cel::with_budget(|| {
            for (index, test) in self.tests.iter().enumerate() {
                match test.expression.as_ref().map_err(String::clone).and_then(|program| program.holds(scope)) {
                    Ok(true) => {}
                    Ok(false) => {
                        let computed = test.message_expression.iter().flatten().find_map(|program| program.text(scope));
                        report(computed.as_ref().filter(|text| !text.trim().is_empty()).unwrap_or(&test.message));
                    }
                    Err(why) => return report(&format!("{}, in spec.validations[{index}]", broken(&why))),
                }
            }
        });
    }
}
