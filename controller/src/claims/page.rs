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
/// A page above this goes without its digests. After a restart, drift on its collectors is then repaired.
const ROOM: usize = 900 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Page {
    claims: Vec<Claim>,
    groups: Vec<Group>,
    /// The digests of the claims: one line for each collector, in the order of the groups.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    written: String,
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
    let mut digests: Vec<Vec<String>> = Vec::new();
    for (id, record) in records {
        let holder = record.holder();
        let holders = holder.map(|holder| Holders {
            namespace: Arc::clone(&holder.key.namespace),
            orphan: holder.orphan,
            gone_since: holder.gone_since,
        });
        let bare = without_digests(record);
        let place = *group_places.entry((bare.claims.clone(), holders.clone())).or_insert_with(|| {
            let mut claims = Vec::new();
            for claim in bare.claims() {
                claims.push(*claim_places.entry(claim.clone()).or_insert_with(|| {
                    page.claims.push(claim.clone());
                    page.claims.len() - 1
                }));
            }
            page.groups.push(Group { claims, holders, collectors: Vec::new() });
            digests.push(Vec::new());
            page.groups.len() - 1
        });
        digests[place].push(digest_line(record));
        let name = holder.map(|holder| Arc::clone(&holder.key.name)).filter(|name| **name != ***id);
        page.groups[place].collectors.push(((*id).clone(), name, holder.and_then(|holder| holder.uid)));
    }
    let mut text = serde_json::to_string(&page).unwrap_or_default();
    page.written = digests.concat().join("\n");
    if !page.written.trim().is_empty() && text.len() + page.written.len() <= ROOM {
        text = serde_json::to_string(&page).unwrap_or_default();
    }
    BTreeMap::from([("version".into(), VERSION.into()), ("page".into(), text)])
}

/// Digests differ from collector to collector, so they are stored apart.
fn without_digests(record: &Record) -> Record {
    if record.claims().iter().all(|claim| claim.written.is_none()) {
        return record.clone();
    }
    Record::new(record.claims().iter().map(|claim| Claim { written: None, ..claim.clone() }).collect(), None)
}

fn digest_line(record: &Record) -> String {
    if record.claims().iter().all(|claim| claim.written.is_none()) {
        return String::new();
    }
    let digest = |claim: &Claim| claim.written.map(|digest| format!("{digest:x}")).unwrap_or_default();
    record.claims().iter().map(digest).collect::<Vec<_>>().join(",")
}

fn with_digests(record: Record, line: &str) -> Record {
    if line.is_empty() {
        return record;
    }
    let mut digests = line.split(',').map(|digest| u32::from_str_radix(digest, 16).ok());
    let claims = record.claims().iter().map(|claim| Claim { written: digests.next().flatten(), ..claim.clone() });
    Record::new(claims.collect(), record.holder().cloned())
}

pub(super) fn decode(data: &BTreeMap<String, String>) -> Result<Vec<(Text, Record)>> {
    ensure!(data.get("version").is_some_and(|version| version == VERSION), "it was written by a newer release");
    let page: Page = serde_json::from_str(data.get("page").context("it has no page")?)?;
    let mut digests = page.written.lines();
    let mut records = Vec::new();
    for Group { claims, holders, collectors } in page.groups {
        let claims = claims.into_iter().map(|place| page.claims.get(place).cloned()).collect::<Option<_>>();
        let shared = Record::new(claims.context("a group names a claim that is not there")?, None);
        for (id, name, uid) in collectors {
            let holder = holders.clone().map(|Holders { namespace, orphan, gone_since }| {
                let key = Key { namespace, name: name.unwrap_or_else(|| Arc::from(&*id)) };
                Holder { key, uid, orphan, gone_since }
            });
            records.push((id, with_digests(shared.held_by(holder), digests.next().unwrap_or_default())));
        }
    }
    Ok(records)
}
