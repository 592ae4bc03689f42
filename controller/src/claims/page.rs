//! The stored form of some thousands of records. Collectors with the same claims are listed together.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use fleet_shared::watch::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Claim, Holder, Record};
use crate::interned::Text;

/// It follows on from the journal's.
const VERSION: &str = "2";
const PREFIX: &str = "fleet-claims-";

#[derive(Default, Serialize, Deserialize)]
struct Page {
    claims: Vec<Claim>,
    groups: Vec<Group>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    /// Places in the page's claims.
    claims: Vec<usize>,
    /// `None` for collectors that have no object.
    holders: Option<Holders>,
    /// Each as its ID, its holder's name where that is another, and the digest of its holder's UID.
    collectors: Vec<(Text, Option<Arc<str>>, Option<u32>)>,
}

/// What the holders of a group have in common.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Holders {
    namespace: Arc<str>,
    orphan: bool,
    gone_since: Option<Timestamp>,
}

pub(super) fn name(number: u16) -> String {
    format!("{PREFIX}{number}")
}

pub(super) fn number(name: &str) -> Option<u16> {
    name.strip_prefix(PREFIX)?.parse().ok()
}

pub(super) fn encode(records: &[(&Text, &Record)]) -> BTreeMap<String, String> {
    let mut page = Page::default();
    let mut claim_places = HashMap::new();
    let mut group_places = HashMap::new();
    for (id, record) in records {
        let holder = record.holder();
        let holders = holder.map(|holder| Holders {
            namespace: Arc::clone(&holder.key.namespace),
            orphan: holder.orphan,
            gone_since: holder.gone_since,
        });
        let place = *group_places.entry((&record.claims, holders.clone())).or_insert_with(|| {
            let mut claims = Vec::new();
            for claim in record.claims() {
                claims.push(*claim_places.entry(claim).or_insert_with(|| {
                    page.claims.push(claim.clone());
                    page.claims.len() - 1
                }));
            }
            page.groups.push(Group { claims, holders, collectors: Vec::new() });
            page.groups.len() - 1
        });
        let name = holder.map(|holder| Arc::clone(&holder.key.name)).filter(|name| **name != ***id);
        page.groups[place].collectors.push(((*id).clone(), name, holder.and_then(|holder| holder.uid)));
    }
    let text = serde_json::to_string(&page).unwrap_or_default();
    BTreeMap::from([("version".into(), VERSION.into()), ("page".into(), text)])
}

pub(super) fn decode(data: &BTreeMap<String, String>) -> Result<Vec<(Text, Record)>> {
    ensure!(data.get("version").is_some_and(|version| version == VERSION), "it was written by a newer release");
    let page: Page = serde_json::from_str(data.get("page").context("it has no page")?)?;
    let mut records = Vec::new();
    for Group { claims, holders, collectors } in page.groups {
        let claims = claims.into_iter().map(|place| page.claims.get(place).cloned()).collect::<Option<_>>();
        let shared = Record::new(claims.context("a group names a claim that is not there")?, None);
        for (id, name, uid) in collectors {
            let holder = holders.clone().map(|Holders { namespace, orphan, gone_since }| {
                let key = Key { namespace, name: name.unwrap_or_else(|| Arc::from(&*id)) };
                Holder { key, uid, orphan, gone_since }
            });
            records.push((id, shared.held_by(holder)));
        }
    }
    Ok(records)
}
