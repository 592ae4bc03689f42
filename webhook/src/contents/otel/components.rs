//! Finds component types that were removed, or are a slip away from a known one.
//!
//! People build their own Collectors and run old ones, so a type that is merely unknown gets no finding.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use fleet_shared::{text::is_one_slip, yaml::Node};
use serde::Deserialize;

use crate::findings::Findings;

/// In a shorter name, one letter is the difference between two products.
const SHORTEST_SLIP: usize = 4;

/// Each map is by section.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Types {
    known: BTreeMap<String, BTreeSet<String>>,
    /// Each with what to do instead.
    removed: BTreeMap<String, BTreeMap<String, String>>,
}

static TYPES: LazyLock<Types> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("components.yaml")).expect("the list of types is valid"));

pub(super) fn check(document: &Node, findings: &mut Findings<'_>) {
    for (section, known) in &TYPES.known {
        for entry in document.get(section).map(Node::entries).unwrap_or_default() {
            let name = entry.key.split('/').next().unwrap_or_default().trim();
            if known.contains(name) {
                continue;
            }
            let message = if let Some(advice) = TYPES.removed.get(section).and_then(|removed| removed.get(name)) {
                format!("{name} was removed from the Collector's {section}; {advice}")
            } else if let Some(meant) = known.iter().find(|known| is_near_miss(name, known)) {
                format!("the Collector has no {name} among its {section}; did you mean {meant}?")
            } else {
                continue;
            };
            findings.in_contents("otel-component", false, || (entry.at, message));
        }
    }
}

fn is_near_miss(name: &str, known: &str) -> bool {
    name.eq_ignore_ascii_case(known) || (known.len() >= SHORTEST_SLIP && is_one_slip(name, known))
}
