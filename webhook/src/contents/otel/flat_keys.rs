//! Turns `service::pipelines::traces: ...` into nested mappings, as the Collector does.

use std::collections::{HashMap, HashSet};

use fleet_shared::{
    budget,
    yaml::{Entry, MAX_DEPTH, Node, Shape},
};

/// About what a mapping of one entry costs.
const MAPPING_BYTES: usize = 512;

/// A flat key keeps its siblings, and replaces what a nested key has at the same path.
pub(super) fn expand(node: &mut Node, depth: usize) {
    let Shape::Map(entries) = &mut node.shape else { return };
    if depth == MAX_DEPTH {
        return;
    }
    if entries.iter().any(|entry| entry.key.contains("::")) {
        *entries = nest(std::mem::take(entries));
    }
    for entry in entries {
        expand(&mut entry.value, depth + 1);
    }
}

/// Takes the first part off each flat key.
fn nest(entries: Vec<Entry>) -> Vec<Entry> {
    let (flat, mut nested): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.key.contains("::"));
    let mut additions: HashMap<String, Vec<Entry>> = HashMap::new();
    for entry in flat {
        let Some((first, rest)) = entry.key.split_once("::") else { continue };
        if budget::spend(MAPPING_BYTES + entry.key.len()).is_ok() {
            additions.entry(first.into()).or_default().push(Entry { key: rest.into(), ..entry });
        }
    }
    for parent in &mut nested {
        if let Some(added) = additions.remove(&parent.key) {
            add(&mut parent.value, added);
        }
    }
    for (key, added) in additions {
        let Entry { at, start, .. } = added[0];
        nested.push(Entry { key, at, start, value: Node { at, end: start, shape: Shape::Map(added) } });
    }
    nested.sort_by_key(|entry| entry.start);
    nested
}

fn add(parent: &mut Node, added: Vec<Entry>) {
    let Shape::Map(entries) = &mut parent.shape else {
        parent.shape = Shape::Map(added);
        return;
    };
    let replaced: HashSet<&str> = added.iter().map(|entry| entry.key.as_str()).collect();
    entries.retain(|entry| !replaced.contains(entry.key.as_str()));
    entries.extend(added);
}
