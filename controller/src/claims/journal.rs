//! Reads the journal of the first release, which held only the claims that status did not have yet.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fleet_shared::{resources::OwnerKind, watch::Key};
use serde::Deserialize;

use super::{Claim, Holder, Record};
use crate::interned::Text;

/// Collectors that claim the same keys.
#[derive(Deserialize)]
struct Group {
    keys: BTreeMap<Text, OwnerKind>,
    orphan: bool,
    /// Each as its ID and its object's namespace and name.
    collectors: Vec<(Text, String, String)>,
}

pub(super) fn decode(data: &BTreeMap<String, String>) -> Result<Vec<(Text, Record)>> {
    ensure!(data.get("version").is_some_and(|version| version == "1"), "it was written by a newer release");
    let groups: Vec<Group> = serde_json::from_str(data.get("claims").context("it has no claims")?)?;
    let mut records = Vec::new();
    for Group { keys, orphan, collectors } in groups {
        let claims = keys.into_iter().map(|(key, kind)| Claim::new(key, kind, Text::default(), true));
        let shared = Record::new(claims.collect(), None);
        for (id, namespace, name) in collectors {
            let holder = Holder { key: Key::new(&namespace, &name), uid: None, orphan, gone_since: None };
            records.push((id, shared.held_by(Some(holder))));
        }
    }
    Ok(records)
}
