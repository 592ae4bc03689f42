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
/// A page above this goes without its digests, and if that is not enough, without the replaced values of some keys.
const ROOM: usize = 900 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Page {
    claims: Vec<Claim>,
    groups: Vec<Group>,
    /// The digests of the claims: one line for each collector, in the order of the groups.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    written: String,
    /// By key and replaced value, the places of the collectors in that same order.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    replaced: BTreeMap<Text, BTreeMap<Text, Vec<usize>>>,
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
    let mut grouped: Vec<Vec<&Record>> = Vec::new();
    for (id, record) in records {
        let holder = record.holder();
        let holders = holder.map(|holder| Holders {
            namespace: Arc::clone(&holder.key.namespace),
            orphan: holder.orphan,
            gone_since: holder.gone_since,
        });
        let bare = shared_part(record);
        let place = *group_places.entry((bare.claims.clone(), holders.clone())).or_insert_with(|| {
            let mut claims = Vec::new();
            for claim in bare.claims() {
                claims.push(*claim_places.entry(claim.clone()).or_insert_with(|| {
                    page.claims.push(claim.clone());
                    page.claims.len() - 1
                }));
            }
            page.groups.push(Group { claims, holders, collectors: Vec::new() });
            grouped.push(Vec::new());
            page.groups.len() - 1
        });
        grouped[place].push(record);
        let name = holder.map(|holder| Arc::clone(&holder.key.name)).filter(|name| **name != ***id);
        page.groups[place].collectors.push(((*id).clone(), name, holder.and_then(|holder| holder.uid)));
    }
    let in_order = grouped.concat();
    for (place, record) in in_order.iter().enumerate() {
        for claim in record.claims() {
            let Some(value) = &claim.replaced else { continue };
            page.replaced.entry(claim.key.clone()).or_default().entry(value.clone()).or_default().push(place);
        }
    }
    let digests = in_order.into_iter().map(digest_line).collect::<Vec<_>>().join("\n");
    if !digests.trim().is_empty() {
        page.written = digests;
    }
    BTreeMap::from([("version".into(), VERSION.into()), ("page".into(), fitted(page))])
}

/// The page as text, without what it has no room for. To lose the claims themselves would be worse.
fn fitted(mut page: Page) -> String {
    loop {
        let text = serde_json::to_string(&page).unwrap_or_default();
        if text.len() <= ROOM {
            return text;
        }
        if !page.written.is_empty() {
            page.written.clear();
            continue;
        }
        let most_varied = page.replaced.iter().max_by_key(|(_, values)| values.len());
        let Some(key) = most_varied.map(|(key, _)| key.clone()) else { return text };
        tracing::warn!(%key, "a page of claims has no room for the values that a policy has replaced");
        page.replaced.remove(&key);
    }
}

/// Digests and replaced values differ from collector to collector, so they are stored apart.
fn shared_part(record: &Record) -> Record {
    if record.claims().iter().all(|claim| claim.digest.is_none() && claim.replaced.is_none()) {
        return record.clone();
    }
    let shared = record.claims().iter().map(|claim| Claim { digest: None, replaced: None, ..claim.clone() });
    Record::new(shared.collect(), None)
}

fn with_replaced(record: &Record, key: &Text, value: &Text) -> Record {
    let mut claims = record.claims().to_vec();
    for claim in claims.iter_mut().filter(|claim| claim.key == *key) {
        claim.replaced = Some(value.clone());
    }
    Record::new(claims, record.holder().cloned())
}

fn digest_line(record: &Record) -> String {
    if record.claims().iter().all(|claim| claim.digest.is_none()) {
        return String::new();
    }
    let digest = |claim: &Claim| claim.digest.map(|digest| format!("{digest:x}")).unwrap_or_default();
    record.claims().iter().map(digest).collect::<Vec<_>>().join(",")
}

fn with_digests(record: Record, line: &str) -> Record {
    if line.is_empty() {
        return record;
    }
    let mut digests = line.split(',').map(|digest| u32::from_str_radix(digest, 16).ok());
    let claims = record.claims().iter().map(|claim| Claim { digest: digests.next().flatten(), ..claim.clone() });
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
    for (key, values) in &page.replaced {
        for (value, places) in values {
            for place in places {
                let (_, record) = records.get_mut(*place).context("a replaced value names no collector")?;
                *record = with_replaced(record, key, value);
            }
        }
    }
    Ok(records)
}
