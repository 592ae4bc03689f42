//! Where a page says that the next one is.

use fleet_shared::{
    addresses::source_url,
    resources::{HttpSource, Paging},
};
use nom_rfc8288::complete::{LinkParam, link_lenient};
use reqwest::{StatusCode, header::LINK};
use serde_json::value::RawValue;
use url::Url;

use super::json::{Object, field, nested};
use crate::sources::{mapping::Field, request::Reply};

const NEXT: &str = "next";
/// Where NetBox, OData, Azure, JSON:API and HAL put it.
const USUAL_FIELDS: [&str; 7] =
    [NEXT, "next.href", "@odata.nextLink", "nextLink", "links.next", "links.next.href", "_links.next.href"];

/// `None` after the last page. To take one page for the whole would withdraw the attributes of all the others.
pub(super) fn next(source: &HttpSource, reply: &Reply, envelope: Option<&Object<'_>>) -> Result<Option<Url>, String> {
    let in_body = |name: &str| match field(nested(envelope?, name)) {
        Field::Value(text) if !text.is_empty() && text != "false" => Some(text.into_owned()),
        _ => None,
    };
    let next_field = if source.next_field.is_empty() { NEXT } else { &source.next_field };
    let is_compound = |value: &RawValue| value.get().starts_with(['{', '[']) && value.get().contains('"');
    let named = match source.paging {
        Some(Paging::Link) => in_link(reply)?,
        Some(Paging::Body) if envelope.and_then(|fields| nested(fields, next_field)).is_some_and(is_compound) => {
            return Err(format!("the answer's {next_field:?} is an object or a list; let nextField lead to its URL"));
        }
        Some(Paging::Body) => in_body(next_field),
        None => None,
    };
    if let Some(named) = named {
        // A cursor or a number would pass for a relative path.
        let url = reply.url.join(&named).ok().filter(|_| source.paging == Some(Paging::Link) || is_url(&named));
        let url = url.ok_or("what the answer names as its next page is no URL")?;
        return source_url(url.as_str()).map(Some).map_err(|why| format!("the next page's URL is bad: {why}"));
    }

    let more = "the source's answer has more pages";
    if in_link(reply).is_ok_and(|link| link.is_some()) {
        return Err(format!("{more}; set paging: Link"));
    }
    let beside_records = source.records_path.trim().rsplit_once('.').map(|(parent, _)| format!("{parent}.{NEXT}"));
    let mut places = USUAL_FIELDS.into_iter().chain(beside_records.as_deref());
    if let Some(name) = places.find(|name| in_body(name).is_some_and(|text| is_url(&text))) {
        return Err(format!("{more}; set paging: Body and nextField: {name:?}"));
    }
    if source.paging.is_none() && in_body(NEXT).is_some_and(|cursor| cursor != "0") {
        return Err(format!("{more}, and names the next by no URL; ask for all records at once"));
    }
    if reply.status == StatusCode::PARTIAL_CONTENT && source.paging.is_none() {
        return Err("the source answered HTTP 206, so it has sent only a part".into());
    }
    Ok(None)
}

/// Where to ask for `next`, which never leads away from the origin of `page`.
///
/// Behind a proxy, a source names its pages by an inner address, and perhaps without the proxy's prefix.
pub(super) fn at_same_origin(page: &Url, next: Url) -> Option<Url> {
    if next.origin() == page.origin() {
        return Some(next);
    }
    let mut outer = page.clone();
    outer.set_query(next.query());
    page.path().ends_with(next.path()).then_some(outer)
}

fn is_url(text: &str) -> bool {
    text.contains(['/', '?'])
}

fn in_link(reply: &Reply) -> Result<Option<String>, String> {
    let is_next = |parameter: &LinkParam<'_>| {
        let mut relations = parameter.val.iter().flat_map(|value| value.split_whitespace());
        parameter.key.eq_ignore_ascii_case("rel") && relations.any(|relation| relation.eq_ignore_ascii_case(NEXT))
    };
    for header in reply.headers.get_all(LINK) {
        let links = header.to_str().ok().and_then(|text| link_lenient(text).ok());
        let links = links.ok_or("the answer's Link header cannot be read")?;
        if let Some(link) = links.into_iter().flatten().find(|link| link.params.iter().any(is_next)) {
            return Ok(Some(link.url.into()));
        }
    }
    Ok(None)
}
