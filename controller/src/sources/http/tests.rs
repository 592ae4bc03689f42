use reqwest::header::LINK;
use serde_json::{Value, from_value, json};

use super::*;
use crate::sources::Harvest;

fn reply(body: impl Into<Vec<u8>>) -> Reply {
    let url = "https://cmdb.example.com/api/hosts".parse().unwrap();
    Reply { url, status: reqwest::StatusCode::OK, headers: Default::default(), body: body.into() }
}

/// Reads a page, with these fields laid over a source and a mapping from `id` and `rack`.
fn take(reply: &Reply, source: Value, mapping: Value) -> Result<(Harvest, Option<String>), String> {
    let mut spec = json!([{"url": reply.url.as_str()}, {"collectorIDField": "id", "attributeFields": {"k": "rack"}}]);
    json_patch::merge(&mut spec[0], &source);
    json_patch::merge(&mut spec[1], &mapping);
    let (source, mapping) = from_value(spec).unwrap();
    let mut mapper = Mapper::new(&mapping, 100);
    let next = take_page(&source, reply, &mut mapper)?;
    Ok((mapper.finish(), next.map(String::from)))
}

fn lines(harvest: &Harvest) -> Vec<String> {
    let line = |(id, record): (_, &crate::sources::Record)| format!("{id}={}", record.attributes.get("k").unwrap());
    let mut lines: Vec<_> = harvest.records.iter().map(line).collect();
    lines.sort();
    lines
}

fn mapped(body: impl Into<Vec<u8>>, source: Value) -> Result<(usize, Vec<String>), String> {
    take(&reply(body), source, json!({})).map(|(harvest, _)| (harvest.seen, lines(&harvest)))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn numbers_keep_their_digits_and_unusable_records_are_skipped() {
    let body = r#"{"data": {"hosts": [
        {"id": 1234567, "a.b": 90071992547409931.10, "site": null},
        {"id": "b", "a.b": "old", "site": 1}, {"id": "b", "a.b": true, "site": 1}, {"id": "b", "a.b": [], "site": 1},
        {"id": "no-site", "a.b": "x"}, {"id": "", "a.b": "x", "site": 1}, 7
    ]}}"#;
    let mapping = json!({"attributeFields": {"k": "a.b"}, "requiredKeys": ["site"]});

    let (harvest, _) = take(&reply(body), json!({"recordsPath": "data.hosts"}), mapping).unwrap();

    assert_eq!(lines(&harvest), ["1234567=90071992547409931.10", "b=true"]);
}

#[test]
fn files_as_windows_and_spreadsheets_save_them_give_the_clean_result() {
    let clean = Ok((2, vec!["a=Zürich, 1".to_owned(), "b=2".to_owned()]));
    for (source, text) in [
        (json!({}), "[\n{\"id\": \"a\", \"rack\": \"Zürich, 1\"},\n{\"id\": \"b\", \"rack\": 2}\n]\n"),
        (json!({"format": "NDJSON"}), "{\"id\": \"a\", \"rack\": \"Zürich, 1\"}\n\n{\"id\": \"b\", \"rack\": 2}"),
        (json!({"format": "CSV"}), "id,rack\na,\"Zürich, 1\"\nb,2"),
        (json!({"format": "CSV"}), "\"id\", rack ,,\n\"a\",\"Zürich, 1\",,\n\nb,2,,\n,,,\n"),
        (json!({"format": "CSV", "delimiter": ";"}), "id;rack\na;Zürich, 1\nb;2\n"),
        (json!({"format": "CSV", "delimiter": ";"}), "id; rack\na ; Zürich, 1\nb; 2 \n"),
        (json!({"format": "CSV", "delimiter": "\t"}), "id\track\na\tZürich, 1\nb\t2\n"),
    ] {
        let windows = text.replace('\n', "\r\n");
        for body in [text.into(), windows.clone().into(), format!("\u{feff}{windows}").into(), utf16(&windows)] {
            assert_eq!(mapped(body, source.clone()), clean, "{text}");
        }
    }
    assert_eq!(mapped("id,rack\ra,\"Zürich, 1\"\rb,2\r", json!({"format": "CSV"})), clean);
}

#[test]
fn an_answer_that_cannot_be_used_has_its_cause_named_and_is_not_quoted() {
    let csv = || json!({"format": "CSV"});
    for (body, source, cause) in [
        (&b"<html>secret"[..], json!({}), "as a login page would be"),
        (b"<html>secret", csv(), "as a login page would be"),
        (b"", json!({}), "HTTP 200 with no body"),
        (b"secret", json!({}), "not JSON (line 1, column 1)"),
        (b"id,secret\na,1", json!({}), "set format: CSV"),
        (b"{\"secret\": 1}\n{}", json!({}), "set format: NDJSON"),
        (b"{}\n{\"secret", json!({"format": "NDJSON"}), "line 2 of the source's answer"),
        (b"{\"a\": null}", json!({"recordsPath": "a"}), "does not lead to an array"),
        (b"{\"a\": []}", json!({"recordsPath": "b"}), "has no \"b\""),
        (b"id,rack\na,Z\xfcrich", csv(), "neither UTF-8"),
        (b"id;rack\na;secret", csv(), "check delimiter"),
        (b"sep=;\nid;rack\na;secret", csv(), "Excel's sep= line"),
        (b"#TYPE secret\nid,rack\n", csv(), "-NoTypeInformation"),
        (b"id,rack,rack\na,1,secret", csv(), "two columns named \"rack\""),
        (b"id,rack\na,1\nsecret", csv(), "row 3 of the table has 1 cells"),
        (b"id,rack\na,\"secret\nb,2", csv(), "never closed"),
    ] {
        let why = mapped(body, source).unwrap_err();
        assert!(why.contains(cause) && !why.contains("secret"), "{why}");
    }
}

#[test]
fn nested_fields_are_read_only_when_asked_for() {
    let body = r#"[
        {"id": "netbox", "site": {"slug": "ams"}, "tags": [{"name": "gold"}]},
        {"id": "servicenow", "site.slug": {"display_value": "fra"}, "site": null}
    ]"#;
    let read = |field: &str, is_nested: bool| {
        let mapping = json!({"attributeFields": {"k": field}, "nestedFields": is_nested});
        let (harvest, _) = take(&reply(body), json!({}), mapping).unwrap();
        (lines(&harvest).join(" "), harvest.missing_fields.join(" "))
    };

    assert_eq!(read("site.slug", true), ("netbox=ams".into(), "".into()));
    assert_eq!(read("site.slug.display_value", true), ("servicenow=fra".into(), "".into()));
    assert_eq!(read("tags.0.name", true), ("netbox=gold".into(), "".into()));
    assert_eq!(read("tags.0.name", false), ("".into(), "tags.0.name".into()));
}

#[test]
fn the_next_page_is_followed_if_asked_for_and_else_is_a_failure() {
    let next = |reply: &Reply, mut source: Value| {
        source["recordsPath"] = json!("value");
        take(reply, source, json!({})).map(|(_, next)| next.unwrap_or_default())
    };
    let second = Ok("https://cmdb.example.com/api/hosts?fields=a,b&page=2".to_owned());
    let mut linked = reply(r#"{"value": []}"#);
    let header = r#"<?page=1>;rel="first", <?fields=a,b&page=2>; title="a, b"; REL="last next""#;
    linked.headers.insert(LINK, header.parse().unwrap());
    let odata = reply(r#"{"value": [], "@odata.nextLink": "/api/hosts?fields=a,b&page=2"}"#);
    let wrapped = reply(r#"{"value": [], "next": {"href": "?page=2"}}"#);
    let partial = Reply { status: reqwest::StatusCode::PARTIAL_CONTENT, ..reply(r#"{"value": []}"#) };

    assert_eq!(next(&linked, json!({"paging": "Link"})), second);
    assert_eq!(next(&odata, json!({"paging": "Body", "nextField": "@odata.nextLink"})), second);
    assert_eq!(next(&reply(r#"{"value": [], "next": null}"#), json!({"paging": "Body"})), Ok("".into()));
    for (reply, source, cause) in [
        (&linked, json!({}), "set paging: Link"),
        (&linked, json!({"paging": "Body"}), "set paging: Link"),
        (&odata, json!({}), "nextField: \"@odata.nextLink\""),
        (&odata, json!({"paging": "Body"}), "nextField: \"@odata.nextLink\""),
        (&partial, json!({}), "HTTP 206"),
        (&wrapped, json!({}), "nextField: \"next.href\""),
        (&wrapped, json!({"paging": "Body"}), "is an object or a list"),
        (&reply(r#"{"value": [], "next": "abc123"}"#), json!({"paging": "Body"}), "is no URL"),
    ] {
        assert!(next(reply, source).unwrap_err().contains(cause), "{cause}");
    }
    let inner = mapped(r#"{"data": {"items": [], "next": "?page=2"}}"#, json!({"recordsPath": "data.items"}));
    assert!(inner.unwrap_err().contains("nextField: \"data.next\""));
}

#[test]
fn mapping_stops_at_the_budget_of_cells() {
    let table = |rows: usize| (0..rows).fold("id,rack\n".to_owned(), |table, id| format!("{table}{id},1\n"));

    assert_eq!(mapped(table(50), json!({"format": "CSV"})).unwrap().0, 50, "IDs count too");
    assert!(mapped(table(51), json!({"format": "CSV"})).unwrap_err().contains("--source-max-cells"));
}
