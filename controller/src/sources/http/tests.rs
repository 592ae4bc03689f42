use fleet_shared::watch::Key;
use reqwest::header::LINK;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{
    attributes::{
        layers::{Lookup, Sync},
        selector::Subject,
    },
    sources::{
        Harvest,
        budget::{Budget, Size},
        mapping::Field,
    },
};

const LIMIT: Size = Size { cells: 100, bytes: 1 << 20 };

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
    let mut mapper = Mapper::new(&mapping, Budget::new(LIMIT).share(&Key::new("", "racks")));
    let next = take_page(&source, reply, &mut mapper)?;
    Ok((mapper.finish()?, next.map(String::from)))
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
        {"id": "no-site", "a.b": "x"}, {"id": "", "a.b": "x", "site": 1}, null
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
        (json!({"format": "CSV"}), "id,rack\n   \na,\"Zürich, 1\"\nb,2\n \t\n"),
        (json!({"format": "CSV"}), "id,rack,note\na,\"Zürich, 1\",\"x, y,\nz\"\nb,2,"),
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
        (b"id,rack\na,\"secret\nb,2\nc,\"3\nd,4", csv(), "a quoted cell in row 2 of the table holds whole rows"),
        (b"id,rack,x\r\na,\"secret,1\r\nc,3\",1", csv(), "holds whole rows"),
        (b"[[\"a\", \"secret\"]]", json!({}), "record 1 of the source's answer is not a JSON object"),
        (b"[{}, \"\"]", json!({}), "record 2 of the source's answer is not"),
        (
            b"{\"id\": 1}\n{\"exception\": \"secret\"}",
            json!({"format": "NDJSON"}),
            "\"exception\" says that the source has failed",
        ),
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

#[test]
fn an_answer_which_says_that_it_has_failed_or_is_partial_is_a_failure() {
    let outcome = |beside: Value| {
        let mut body = json!({"data": {"hosts": [{"id": "a", "rack": 1, "error": "of the host"}]}});
        json_patch::merge(&mut body, &beside);
        mapped(body.to_string(), json!({"recordsPath": "data.hosts"})).map(|(seen, _)| seen)
    };
    for (beside, cause) in [
        (json!({"error": {"message": "secret"}}), "\"error\" says that the source has failed"),
        (json!({"errors": [{"message": "secret"}]}), "\"errors\" says that the source has failed"),
        (json!({"status": "Failure"}), "\"status\" says"),
        (json!({"success": false}), "\"success\" says"),
        (json!({"timed_out": true}), "\"timed_out\" says"),
        (json!({"count": 2}), "there are 2 records, and the source has sent 1"),
        (json!({"data": {"totalCount": "1400"}}), "there are 1400 records"),
        (json!({"nextPageToken": "secret"}), "\"nextPageToken\" says that more pages follow"),
        (json!({"has_more": true}), "\"has_more\" says that more"),
        (json!({"data": {"pageInfo": {"hasNextPage": true}}}), "\"pageInfo.hasNextPage\" says that more"),
        (json!({"next": "secret"}), "names the next by no URL"),
    ] {
        let why = outcome(beside).unwrap_err();
        assert!(why.contains(cause) && !why.contains("secret"), "{why}");
    }
    for beside in [
        json!({"error": "", "errors": [], "status": "ok", "success": true, "timed_out": false}),
        json!({"error": {"code": 0, "message": "fine"}}),
        json!({"count": 1, "has_more": false, "nextPageToken": ""}),
        json!({"data": {"total": 2, "switches": [{"id": "b"}]}}),
    ] {
        assert_eq!(outcome(beside.clone()), Ok(1), "{beside}");
    }
    let mut counted = reply("[]");
    counted.headers.insert("x-total-count", 5.into());
    assert!(take(&counted, json!({}), json!({})).unwrap_err().contains("there are 5 records"));
}

#[test]
fn a_next_page_at_an_inner_address_is_asked_for_at_the_outer_one() {
    let page: url::Url = "https://example.com/netbox/api/hosts/?limit=2".parse().unwrap();
    let outer = |next: &str| paging::at_same_origin(&page, next.parse().unwrap()).map(String::from);

    assert_eq!(
        outer("http://netbox:8080/api/hosts/?offset=2").unwrap(),
        "https://example.com/netbox/api/hosts/?offset=2"
    );
    assert_eq!(outer("https://example.com/other?page=2").unwrap(), "https://example.com/other?page=2");
    assert_eq!(outer("https://elsewhere.example.com/other?page=2"), None);
}

#[test]
fn an_empty_value_gives_no_attribute_and_one_with_a_control_character_is_skipped() {
    let body = r#"[{"id": "a", "rack": ""}, {"id": "b", "rack": "1\u0001"}, {"id": "c", "rack": "1"}]"#;

    let (harvest, _) = take(&reply(body), json!({}), json!({})).unwrap();

    assert_eq!(lines(&harvest), ["c=1"]);
    assert_eq!(harvest.skipped, [("b".into(), "k".into(), "the value has a line break or another control character")]);
}

#[test]
fn under_a_join_an_exact_name_wins_and_an_ambiguous_one_gives_nothing() {
    let table =
        "id,rack\ndb1.prod,1\ndb1.staging,2\ndb1.old,\nweb.a,3\nweb.b,3\nMail,4\nmail,5\nsolo.prod,6\nsolo.prod,7";
    let join = json!({"attribute": "collector.id", "ignoreCase": true, "ignoreDomain": true});
    let mapping = json!({"collectorIDField": "id", "attributeFields": {"k": "rack"}, "join": join});
    let (harvest, _) = take(&reply(table), json!({"format": "CSV"}), mapping.clone()).unwrap();
    let spec =
        from_value(json!({"schedule": "1h", "selector": {}, "source": {"kind": "HTTP"}, "mapping": mapping})).unwrap();
    let mut sync = Sync::new(&Key::new("", "racks"), &spec, &Default::default());
    sync.take_records(harvest.records.into());

    for (id, expected) in [
        ("db1.prod", "1"),
        ("DB1.Staging", "2"),
        ("db1.old", "none"),
        ("db1", "ambiguous"),
        ("web", "3"),
        ("Mail", "4"),
        ("MAIL", "ambiguous"),
        ("solo", "7"),
    ] {
        let collector = from_value(json!({"id": id})).unwrap();
        let found = match sync.look_up(Subject::of(&collector)) {
            Lookup::Found(_, record) => record.attributes.get("k").unwrap(),
            Lookup::Ambiguous(_) => "ambiguous",
            Lookup::Missing => "none",
        };
        assert_eq!(found, expected, "{id}");
    }
}

#[test]
fn distinct_values_use_the_budget_up_long_before_equal_ones_and_before_the_answer_ends() {
    let rows_mapped = |value: fn(usize) -> String| {
        let mapping = from_value(json!({"collectorIDField": "id", "attributeFields": {"k": "rack"}})).unwrap();
        let budget = Budget::new(Size { cells: usize::MAX, ..LIMIT });
        let mut mapper = Mapper::new(&mapping, budget.share(&Key::new("", "racks")));
        let field = |row: usize, name: &str| if name == "id" { row.to_string() } else { value(row) };
        let why = (0..).find_map(|row| mapper.add(|name| Field::Value(field(row, name).into())).err()).unwrap();
        assert!(why.contains("more than the 1 MiB that other syncs leave of --source-max-mib"), "{why}");
        mapper.seen()
    };

    let distinct = rows_mapped(|row| format!("{row:0100}"));
    let equal = rows_mapped(|_| format!("{:0100}", 1));

    assert!(distinct * 2 < equal && equal < 10_000, "{distinct} and {equal}");
}
