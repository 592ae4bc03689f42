//! One request through the address guard, with a source's credentials.

use std::time::Duration;

use fleet_shared::addresses::source_url;
use reqwest::{
    Certificate, Client, Method, Response, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use tokio::{
    sync::SemaphorePermit,
    time::{Instant, timeout, timeout_at},
};
use url::Url;

use super::{
    guard::{Guard, Peer},
    permits::Permits,
    secret::Secret,
};

const MAX_BYTES: usize = 10 << 20;
/// A hundred syncs can each hold this much at once.
const SMALL_PAGE_BYTES: usize = 128 << 10;
const MAX_REDIRECTS: usize = 10;
/// A Secret's key with this in front is a header. So no spec can have any other key sent.
const HEADER_PREFIX: &str = "header-";
/// These would change where the request goes, or where it ends.
const OWN_HEADERS: [HeaderName; 4] =
    [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION];

/// What to ask, and how.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) url: &'a Url,
    pub(super) method: &'a Method,
    /// The media type to ask for.
    pub(super) accept: &'static str,
    /// The body of a POST.
    pub(super) form: Option<&'a str>,
    pub(super) secret: &'a Secret,
    pub(super) guard: &'a Guard,
}

/// An answer.
pub(super) struct Reply {
    /// Where it came from, after any redirects.
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

/// The outcome of `work`, unless that takes longer than `limit`.
pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(limit, work).await.map_err(|_| too_slow(limit))?
}

fn too_slow(limit: Duration) -> String {
    format!("the source did not answer within {limit:?}")
}

/// Fetches one page of records. A large one comes with a permit, to be kept as long as the page.
pub(super) async fn fetch_page<'a>(
    request: Request<'_>,
    limit: Duration,
    permits: &'a Permits,
) -> Result<(Reply, Option<SemaphorePermit<'a>>), String> {
    let _request = permits.requests.acquire().await;
    let began = Instant::now();
    let mut response = within(limit, follow(request)).await?;
    if !response.status().is_success() {
        return Err(format!("the source answered HTTP {}", response.status().as_u16()));
    }
    let mut body = Vec::new();
    let start = timeout_at(began + limit, read_up_to(SMALL_PAGE_BYTES, &mut response, &mut body)).await;
    if start.map_err(|_| too_slow(limit))?? {
        return Ok((reply(&response, body), None));
    }

    // The wait for a permit is not the source's fault.
    let time_left = limit.saturating_sub(began.elapsed());
    let permit = permits.large_pages.acquire().await.ok();
    let whole = timeout(time_left, read_rest(response, body)).await;
    Ok((whole.map_err(|_| too_slow(limit))??, permit))
}

/// Fetches an answer of any status.
pub(super) async fn fetch_any(request: Request<'_>) -> Result<Reply, String> {
    read_rest(follow(request).await?, Vec::new()).await
}

/// Says whether the body has ended within `most` bytes.
async fn read_up_to(most: usize, response: &mut Response, body: &mut Vec<u8>) -> Result<bool, String> {
    while body.len() <= most {
        match response.chunk().await.map_err(|_| "the source's answer was cut short")? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(true),
        }
    }
    Ok(false)
}

async fn read_rest(mut response: Response, mut body: Vec<u8>) -> Result<Reply, String> {
    if !read_up_to(MAX_BYTES, &mut response, &mut body).await? {
        return Err("the source's answer is over the limit of 10 MiB".into());
    }
    Ok(reply(&response, body))
}

fn reply(response: &Response, body: Vec<u8>) -> Reply {
    Reply { url: response.url().clone(), status: response.status(), headers: response.headers().clone(), body }
}

fn extra_headers(secret: &Secret) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (key, value) in &secret.0 {
        let Some(name) = key.strip_prefix(HEADER_PREFIX) else { continue };
        let name = HeaderName::try_from(name).ok().filter(|name| !OWN_HEADERS.contains(name));
        let name = name.ok_or_else(|| format!("{key} in the Secret names no header that can be set"))?;
        let value = HeaderValue::from_bytes(value.trim_ascii());
        headers.insert(name, value.map_err(|_| format!("{key} in the Secret is not one line of text"))?);
    }
    Ok(headers)
}

/// Redirects are followed here, so that each hop is checked, and credentials stay with their origin.
async fn follow(Request { url: first, method, accept, form, secret, guard }: Request<'_>) -> Result<Response, String> {
    let mut method = method.clone();
    let extra = extra_headers(secret)?;
    let basic = secret.text("username")?.zip(secret.text("password")?);
    // A header cannot hold the line break that a token file ends with.
    let token = secret.text("bearer-token")?.map(str::trim);
    if first.scheme() != "https" && (token.is_some() || basic.is_some() || !extra.is_empty()) {
        return Err("credentials need https".into());
    }
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        let request =
            client(&url, secret, guard).await?.request(method.clone(), url.clone()).header(header::ACCEPT, accept);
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
        let request = if url.origin() == first.origin() { request.headers(extra.clone()) } else { request };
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

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(key: &str, value: &str) -> Result<HeaderMap, String> {
        extra_headers(&Secret([(key.into(), value.into()), ("password".into(), "other".into())].into()))
    }

    #[test]
    fn only_keys_that_say_so_are_headers_and_a_fault_does_not_quote_the_value() {
        let found = headers("header-X-Api-Key", "k\r\n").unwrap();
        assert_eq!((found.len(), found["x-api-key"].as_bytes()), (1, &b"k"[..]));

        assert_eq!(headers("header-A", "k\nB: c").unwrap_err(), "header-A in the Secret is not one line of text");
        assert!(headers("header-Host", "elsewhere").unwrap_err().contains("no header that can be set"));
    }
}
