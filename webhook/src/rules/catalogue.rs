//! The built-in rules.

use std::{collections::HashMap, sync::LazyLock};

use clap::ValueEnum;
use fleet_shared::{budget, resources::Kind};
use serde::{Deserialize, Deserializer, de::Error};

use super::cel::{Program, Scope};
use crate::findings::Findings;

/// What a built-in rule does when it finds something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Refuse the object.
    Deny,
    /// Admit it with a warning.
    Warn,
    /// Say nothing.
    Off,
}

/// Actions that replace the defaults, by rule ID.
pub type Overrides = HashMap<&'static str, Action>;

/// A built-in rule.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The name in findings and in `--rule`.
    pub id: String,
    /// The kinds that it judges.
    pub kinds: Vec<Kind>,
    /// What it does by default.
    pub action: Action,
    /// What it finds.
    pub about: String,
    /// Whether it only warns on an update that leaves the contents as they are.
    #[serde(default)]
    pub spares_stored: bool,
    /// The path of a field without which there is nothing to find. Looking it up costs far less than starting CEL.
    #[serde(default)]
    given: Vec<String>,
    #[serde(default, deserialize_with = "compile")]
    expression: Option<Program>,
    #[serde(default)]
    field: String,
    #[serde(default)]
    message: String,
}

fn compile<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Program>, D::Error> {
    Program::compile(&String::deserialize(source)?).map(Some).map_err(D::Error::custom)
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    budget::unlimited(|| serde_saphyr::from_str(include_str!("catalogue.yaml"))).expect("the built-in rules compile")
});

/// Every built-in rule. The first call compiles them.
pub fn all() -> &'static [Rule] {
    &RULES
}

/// The rule with this ID.
pub fn find(id: &str) -> Option<&'static Rule> {
    all().iter().find(|rule| rule.id == id)
}

/// Evaluates the CEL rules of `kind`, except those named in `skipped`.
pub fn evaluate(kind: Kind, scope: &Scope<'_>, skipped: &[&str], findings: &mut Findings<'_>) {
    for rule in all().iter().filter(|rule| rule.kinds.contains(&kind) && !skipped.contains(&rule.id.as_str())) {
        let Some(program) = rule.expression.as_ref().filter(|_| scope.object_has(&rule.given)) else { continue };
        match program.holds(scope) {
            Ok(true) => {}
            Ok(false) => findings.report(&rule.id, &rule.field, &rule.message),
            Err(why) => findings.report(&rule.id, &rule.field, format!("cannot be checked: {why}")),
        }
    }
}
