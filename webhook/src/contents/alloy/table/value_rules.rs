//! The hand-kept rules of `value_rules.yaml`. Alloy has them as code, so no generator can derive them.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

/// What a string must look like.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    Duration,
    Size,
    Regex,
    /// An expression that Alloy puts into a group before it compiles it.
    GroupedRegex,
    OneOf(Vec<String>),
    OneOfAnyCase(Vec<String>),
}

/// One rule of a block.
#[derive(Debug, Deserialize)]
pub(crate) struct Rule {
    #[serde(flatten)]
    pub(crate) demand: Demand,
    pub(crate) when: Option<Condition>,
    pub(super) since: Option<String>,
    pub(super) until: Option<String>,
}

/// A member is set if it is a block, or an argument that is not null, empty, zero or false.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Demand {
    /// The argument, or each string in it, has this form.
    Text { argument: String, form: Form },
    /// One of these is set.
    NeedsOne(Vec<String>),
    /// Each is set, if it is written at all.
    NotZero(Vec<String>),
    /// No two of these are set.
    AtMostOne(Vec<String>),
    /// None of these is set.
    Forbids(Vec<String>),
    /// No two blocks of this name are the same, unless they have one of these members.
    Distinct { block: String, unless: Vec<String> },
    /// One number or duration is no more than another. A limit of zero is none.
    AtMost { argument: String, default: String, limit: String, limit_default: String },
}

/// Narrows a rule to some values of an argument.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Condition {
    pub(crate) argument: String,
    pub(crate) is: Vec<String>,
    #[serde(default)]
    pub(crate) or_absent: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    texts: BTreeMap<String, Form>,
    blocks: BTreeMap<String, Vec<Rule>>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let data: serde_json::Value = serde_saphyr::from_str(include_str!("value_rules.yaml")).expect("the rules are YAML");
    Rules::deserialize(data).expect("the rules have their documented shape")
});

/// What the Go type of this name can parse, if that is known.
pub(super) fn form_of(text_type: &str) -> Option<&'static Form> {
    RULES.texts.get(text_type)
}

/// The rules of the table's body of this name.
pub(super) fn rules_of(body: &str) -> &'static [Rule] {
    let go_type = body.split_once('#').map_or(body, |(go_type, _)| go_type);
    RULES.blocks.get(go_type).map(Vec::as_slice).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::{super::format::File, *};

    /// A rule whose type was renamed in Alloy would otherwise stop applying, unnoticed.
    #[test]
    fn every_rule_names_what_the_table_has() {
        let text = include_str!("components.json");
        let table: File = serde_json::from_str(text).unwrap();
        for name in RULES.texts.keys() {
            assert!(text.contains(&format!("text:{name}")), "{name}");
        }
        for (block, rules) in &RULES.blocks {
            let members = table.bodies.get(block).unwrap_or_else(|| panic!("no body is named {block}"));
            for rule in rules {
                let mut named: Vec<&String> = match &rule.demand {
                    Demand::Text { argument, .. } | Demand::Distinct { block: argument, .. } => vec![argument],
                    Demand::AtMost { argument, limit, .. } => vec![argument, limit],
                    Demand::NeedsOne(names) | Demand::NotZero(names) => names.iter().collect(),
                    Demand::AtMostOne(names) | Demand::Forbids(names) => names.iter().collect(),
                };
                named.extend(rule.when.iter().map(|condition| &condition.argument));
                for name in named {
                    assert!(members.contains_key(name), "{block} has no {name}");
                }
            }
        }
    }
}
