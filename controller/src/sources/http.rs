//! Records from JSON over HTTP.

use std::collections::HashMap;

use fleet_shared::{
    addresses::source_url,
    resources::{HttpMethod, HttpSource},
};
use reqwest::{Certificate, Client, Method, Response, StatusCode, header, redirect};
use serde_json::value::RawValue;
use url::Url;

use super::{
    guard::{Guard, Peer},
    mapping::{Field, Mapper},
    secret::Secret,
};

const MAX_BYTES: usize = 10 << 20;
const MAX_REDIRECTS: usize = 10;

pub(super) async fn read(
    source: &HttpSource,
    secret: &Secret,
    guard: &Guard,
    mapper: &mut Mapper<'_>,
) -> Result<(), String> {
    let method = if source.method == HttpMethod::Post { Method::POST } else { Method::GET };
    let body = fetch(source_url(&source.url)?, method, None, secret, guard).await?;
    map_records(&body, source.records_path.trim(), mapper)
}

/// The body of a good answer. A `form` is sent as the body of a POST.
pub(super) async fn fetch(
    url: Url,
    method: Method,
    form: Option<&str>,
    secret: &Secret,
    guard: &Guard,
) -> Result<Vec<u8>, String> {
    let mut response = follow(url, method, form, secret, guard).await?;
    if !response.status().is_success() {
        return Err(format!("the source answered HTTP {}", response.status().as_u16()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|_| "the source's answer was cut short")? {
        if body.len() + chunk.len() > MAX_BYTES {
            return Err("the source's answer is over the limit of 10 MiB".into());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Redirects are followed here, so that each hop is checked, and credentials stay with their origin.
async fn follow(
    first: Url,
    mut method: Method,
    form: Option<&str>,
    secret: &Secret,
    guard: &Guard,
) -> Result<Response, String> {
    let basic = secret.text("username")?.zip(secret.text("password")?);
    // A header cannot hold the line break that a token file ends with.
    let token = secret.text("bearer-token")?.map(str::trim);
    if first.scheme() != "https" && (token.is_some() || basic.is_some()) {
        return Err("credentials need https".into());
    }
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        let request = client(&url, secret, guard)
            .await?
            .request(method.clone(), url.clone())
            .header(header::ACCEPT, "application/json");
        let request = match form.filter(|_| method == Method::POST) {
            Some(form) => {
                request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.to_owned())
            }
            None => request,
        };
        let request = match (token, basic) {
            _ if url.origin() != first.origin() => request,
            (Some(token), _) => request.bearer_auth(token),
            (_, Some((username, password))) => request.basic_auth(username, Some(password)),
            _ => request,
        };
        let response = request.send().await.map_err(|error| {
            format!("cannot reach the source: {}", anyhow::Error::from(error.without_url()).root_cause())
        })?;
        let Some(location) = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection())
        else {
            return Ok(response);
        };
        let next = location
            .to_str()
            .ok()
            .and_then(|location| url.join(location).ok())
            .ok_or("the source redirects to something that is no URL")?;
        url = source_url(next.as_str()).map_err(|why| format!("the source redirects badly: {why}"))?;
        if first.scheme() == "https" && url.scheme() != "https" {
            return Err("the source redirects from https to http".into());
        }
        if ![StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&response.status()) {
            method = Method::GET;
        }
    }
    Err(format!("the source redirects more than {MAX_REDIRECTS} times"))
}

/// A client that can connect only to the checked addresses. A proxy would hide them, so it uses none.
async fn client(url: &Url, secret: &Secret, guard: &Guard) -> Result<Client, String> {
    let host = url.host_str().unwrap_or_default();
    let addresses = guard.resolve(host, url.port_or_known_default().unwrap_or_default(), Peer::Http).await?;
    let bad_ca = |_| "ca.crt in the Secret is not a PEM certificate";
    let roots =
        secret.bytes("ca.crt").map(Certificate::from_pem_bundle).transpose().map_err(bad_ca)?.unwrap_or_default();
    let builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).resolve_to_addrs(host, &addresses);
    Ok(builder.user_agent("fleet-controller").tls_certs_merge(roots).build().map_err(bad_ca)?)
}

/// Values stay as their text, so that numbers keep their digits.
fn map_records(body: &[u8], path: &str, mapper: &mut Mapper<'_>) -> Result<(), String> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut node: &RawValue = serde_json::from_slice(body).map_err(|error| {
        format!("the source's answer is not JSON (line {}, column {})", error.line(), error.column())
    })?;
    let fields = |node| serde_json::from_str::<HashMap<String, &RawValue>>(RawValue::get(node)).ok();
    for step in path.split('.').filter(|_| !path.is_empty()) {
        node = fields(node)
            .and_then(|fields| fields.get(step).copied())
            .ok_or_else(|| format!("the source's answer has no {step:?} on the recordsPath"))?;
    }
    let items: Vec<&RawValue> =
        serde_json::from_str(node.get()).map_err(|_| "recordsPath does not lead to an array in the source's answer")?;
    for record in items.into_iter().filter_map(fields) {
        mapper.add(|name| match record.get(name).map(|value| value.get()) {
            None => Field::Absent,
            Some(text) if text.starts_with(['n', '[', '{']) => Field::Unusable,
            Some(text) if text.starts_with('"') => {
                serde_json::from_str::<String>(text).map_or(Field::Unusable, |text| Field::Value(text.into()))
            }
            Some(text) => Field::Value(text.into()),
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use fleet_shared::resources::AttributeMapping;

    use super::*;

    fn mapped(body: &str, path: &str) -> Result<Vec<String>, String> {
        let mapping = AttributeMapping {
            collector_id_field: "id".into(),
            attribute_fields: [("k".into(), "a.b".into())].into(),
            required_keys: vec!["site".into()],
        };
        let mut mapper = Mapper::new(&mapping);
        map_records(body.as_bytes(), path, &mut mapper)?;
        let mut lines: Vec<_> = mapper
            .finish()
            .records
            .iter()
            .map(|(id, record)| format!("{id}={}", record.attributes.get("k").unwrap()))
            .collect();
        lines.sort();
        Ok(lines)
    }

    #[test]
    fn numbers_keep_their_digits_and_unusable_records_are_skipped() {
        let body = "\u{feff}".to_owned()
            + r#"{"data": {"hosts": [
            {"id": 1234567, "a.b": 90071992547409931.10, "site": null},
            {"id": "b", "a.b": "old", "site": 1}, {"id": "b", "a.b": true, "site": 1}, {"id": "b", "a.b": [], "site": 1},
            {"id": "no-site", "a.b": "x"}, {"id": "", "a.b": "x", "site": 1}, 7
        ]}}"#;

        assert_eq!(mapped(&body, "data.hosts").unwrap(), ["1234567=90071992547409931.10", "b=true"]);
    }

    #[test]
    fn an_answer_of_the_wrong_shape_is_named_and_not_quoted() {
        assert_eq!(mapped("<html>secret", "").unwrap_err(), "the source's answer is not JSON (line 1, column 1)");
        assert!(mapped(r#"{"a": null}"#, "a").unwrap_err().contains("does not lead to an array"));
        assert!(mapped(r#"{"a": []}"#, "b").unwrap_err().contains("has no \"b\""));
    }
}
