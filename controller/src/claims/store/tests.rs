use fleet_shared::{resources::OwnerKind, watch::Key};

use super::*;
use crate::claims::{Claim, Holder};

fn claim(key: &str) -> Claim {
    Claim::new(key.into(), OwnerKind::RemoteAttributePolicy, "default/p".into(), false)
}

fn stored(name: &str, data: &[(&str, &str)]) -> Stored {
    let data = data.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Stored { name: name.into(), version: "1".into(), data }
}

fn opened(pages: Vec<Stored>, journal: Vec<Stored>) -> Claims {
    let mut claims = Claims::new(false);
    assert!(matches!(claims.next_errand(Instant::now(), false), Some(Errand::Load)));
    claims.finish(Outcome::Loaded { pages, journal }, Instant::now());
    claims
}

/// Carries the next save out, and gives the ConfigMaps that it leaves.
fn save(claims: &mut Claims, failure: Option<&str>) -> Vec<Stored> {
    let later = Instant::now() + LONGEST_BACKOFF;
    let Some(Errand::Save(writes)) = claims.next_errand(later, false) else { panic!("nothing is to be saved") };
    let written =
        |write: &MapWrite| Written { name: write.name.clone(), version: None, failure: failure.map(Into::into) };
    claims.finish(Outcome::Saved(writes.iter().map(written).collect()), Instant::now());
    let kept = |write: MapWrite| Some(Stored { name: write.name, version: "1".into(), data: write.data? });
    writes.into_iter().filter_map(kept).collect()
}

#[test]
fn three_hundred_thousand_collectors_without_objects_fit_a_hundred_configmaps() {
    let mut claims = opened(Vec::new(), Vec::new());
    let id = |number: usize| {
        Text::from(format!("{number:06}-as-long-as-the-name-of-a-pod-can-be-0123456789-012345678").as_str())
    };
    let sets: Vec<_> = (0..50).map(|set| Record::new(vec![claim("tier"), claim(&format!("k{set}"))], None)).collect();
    for number in 0..300_000 {
        claims.record(&id(number), sets[number % 50].clone(), Urgency::Later);
    }

    let pages = save(&mut claims, None);

    assert_eq!(pages.len(), 75);
    assert!(pages.iter().all(|page| size(&page.data) < PAGE_BYTES));
    assert_eq!(opened(pages[74..].to_vec(), Vec::new()).ask(&id(299_999)), Some(&sets[49]));
}

#[test]
fn a_change_counts_as_saved_only_once_its_page_is_written() {
    let mut claims = opened(Vec::new(), Vec::new());
    claims.record(&"a".into(), Record::new(vec![claim("tier")], None), Urgency::Now);

    save(&mut claims, Some("etcd is full"));
    assert_eq!(
        (claims.is_saved("a"), claims.failure("a").unwrap()),
        (false, "cannot record the claims: etcd is full".into())
    );
    assert_eq!(save(&mut claims, None).len(), 1);
    assert!(claims.is_saved("a"));

    claims.release(&"a".into());
    assert_eq!((save(&mut claims, None).len(), claims.ids().count()), (0, 0), "an empty page is deleted");
}

#[test]
fn version_2_opens_and_is_written_the_same() {
    let page = r#"{"claims":[{"key":"tier","kind":"RemoteAttributePolicy","owner":"default/p","provisional":false}],"groups":[{"claims":[0],"holders":{"namespace":"default","orphan":true,"goneSince":null},"collectors":[["Host-1","host",7],["host-2",null,8]]}]}"#;
    let page = stored("fleet-claims-3", &[("version", "2"), ("page", page)]);

    let records = page::decode(&page.data).unwrap();

    let holder = Holder { key: Key::new("default", "host-2"), uid: Some(8), orphan: true, gone_since: None };
    assert_eq!(records[1], ("host-2".into(), Record::new(vec![claim("tier")], Some(holder))));
    assert_eq!(page::encode(&records.iter().map(|(id, record)| (id, record)).collect::<Vec<_>>()), page.data);
}

#[test]
fn a_journal_is_moved_to_pages_and_dropped_before_the_store_opens() {
    let entry =
        r#"[{"keys":{"tier":"RemoteAttributePolicy"},"orphan":false,"collectors":[["host-1","default","host"]]}]"#;
    let mut claims = opened(Vec::new(), vec![stored("fleet-journal-0", &[("version", "1"), ("claims", entry)])]);

    let pages = save(&mut claims, None);
    assert!(!claims.is_open());
    assert!(
        matches!(claims.next_errand(Instant::now(), false), Some(Errand::DropJournal(names)) if names == ["fleet-journal-0"])
    );
    claims.finish(Outcome::JournalDropped, Instant::now());

    assert!(claims.is_open());
    let reopened = opened(pages, Vec::new());
    assert_eq!(
        reopened.ask("host-1").unwrap().claims(),
        [Claim { owner: "".into(), provisional: true, ..claim("tier") }]
    );
}

#[test]
fn a_newer_version_keeps_the_store_shut() {
    let newer = |name| vec![stored(name, &[("version", "3")])];
    for (name, claims) in [
        ("fleet-claims-0", opened(newer("fleet-claims-0"), vec![])),
        ("fleet-journal-0", opened(vec![], newer("fleet-journal-0"))),
    ] {
        assert_eq!(claims.obstacle().unwrap(), format!("the ConfigMap {name}: it was written by a newer release"));
    }
}

#[test]
fn replaced_values_that_differ_on_each_collector_all_outlast_a_restart() {
    let mut claims = opened(Vec::new(), Vec::new());
    let id = |number: usize| Text::from(format!("host-{number}").as_str());
    let record = |number: usize| {
        let replaced = |key| Claim { replaced: Some(format!("{number:0150}").as_str().into()), ..claim(key) };
        Record::new(vec![replaced("rack"), replaced("row"), claim(["tier", "zone"][number % 2])], None)
    };
    for number in 0..4000 {
        claims.record(&id(number), record(number), Urgency::Now);
    }

    let reopened = opened(save(&mut claims, None), Vec::new());

    assert!((0..4000).all(|number| reopened.ask(&id(number)) == Some(&record(number))));
}
