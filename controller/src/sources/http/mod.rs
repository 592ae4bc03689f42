//! Records over HTTP, page by page. A fetch is whole, or it has failed.

mod completeness;
mod json;
mod paging;
mod table;

use std::{collections::HashSet, time::Duration};

use fleet_shared::{
    addresses::source_url,
    resources::{HttpMethod, HttpSource, SourceFormat},
};
use reqwest::Method;
use tokio::time::Instant;

use super::{
    guard::Guard,
    mapping::Mapper,
    permits::Permits,
    request::{Reply, Request, fetch_page},
    secret::Secret,
};

const MAX_PAGES: usize = 1000;
const LONGEST_FETCH: Duration = Duration::from_secs(600);

pub(super) async fn read(
    source: &HttpSource,
    secret: &Secret,
    guard: &Guard,
    timeout: Duration,
    permits: &Permits,
    mapper: &mut Mapper<'_>,
) -> Result<(), String> {
    let method = if source.method == HttpMethod::Post { Method::POST } else { Method::GET };
    let accept = match source.format.unwrap_or_default() {
        SourceFormat::Json => "application/json",
        SourceFormat::Ndjson => "application/x-ndjson, */*;q=0.1",
        SourceFormat::Csv => "text/csv, */*;q=0.1",
    };
    let first = source_url(&source.url)?;
    let began = Instant::now();
    let mut url = first.clone();
    let mut visited = HashSet::new();
    loop {
        let request = Request { url: &url, method: &method, accept, form: None, secret, guard };
        let read = async {
            let (reply, _permit) = fetch_page(request, timeout, permits).await?;
            take_page(source, &reply, mapper)
        };
        let page = visited.len() + 1;
        let next = read.await.map_err(|why| if page > 1 { format!("on page {page}, {why}") } else { why })?;
        let Some(next) = next else { return Ok(()) };
        let next = paging::at_same_origin(&url, next)
            .ok_or_else(|| format!("page {page} names a next page of another scheme, host or port, and path"))?;
        visited.insert(url);
        if visited.contains(&next) {
            return Err(format!("page {page} names a next page that has been read already"));
        }
        if page == MAX_PAGES || began.elapsed() > LONGEST_FETCH {
            return Err("the source has more than 1,000 pages, or they take more than 10 minutes".into());
        }
        url = next;
    }
}

/// Maps the records of one page, and gives the next.
fn take_page(source: &HttpSource, reply: &Reply, mapper: &mut Mapper<'_>) -> Result<Option<url::Url>, String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&reply.body);
    if is_damaged {
        return Err("the source's answer is neither UTF-8, nor UTF-16 with a byte order mark".into());
    }
    let format = source.format.unwrap_or_default();
    // An export of no records has no lines in this format alone.
    if text.trim().is_empty() && (format != SourceFormat::Ndjson || reply.status.as_u16() == 204) {
        return Err(format!("the source answered HTTP {} with no body", reply.status.as_u16()));
    }
    if text.trim_start().starts_with('<') {
        return Err("the source's answer is HTML or XML, as a login page would be; check the URL and the Secret".into());
    }
    let mut envelope = json::Envelope::default();
    match format {
        SourceFormat::Json => envelope = json::map_document(&text, source.records_path.trim(), mapper)?,
        SourceFormat::Ndjson => json::map_lines(&text, mapper)?,
        SourceFormat::Csv => table::map(&text, source.delimiter.bytes().next().unwrap_or(b','), mapper)?,
    }
    let next = paging::next(source, reply, envelope.levels.first())?;
    if next.is_none() {
        completeness::check_last_page(&envelope, mapper.seen())?;
    }
    if source.paging.is_none() {
        completeness::check_headers(&reply.headers, mapper.seen())?;
    }
    Ok(next)
}

#[cfg(test)]
mod tests;
