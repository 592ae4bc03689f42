//! Checks a sync's schedule and source with the parsers that the controller runs them through.

use fleet_shared::{
    addresses,
    resources::{ExternalAttributeSyncSpec, HttpSource, Paging, SourceFormat, SourceKind, SqlSource},
    schedule::Schedule,
    sql::{self, Driver},
};

use super::Request;
use crate::findings::Findings;

pub(super) fn check(sync: &ExternalAttributeSyncSpec, request: &Request, findings: &mut Findings<'_>) {
    let namespace = request.namespace.as_str();
    if let Err(why) = sync.schedule.parse::<Schedule>() {
        findings.report("sync-schedule", "spec.schedule", why);
    }
    let source = &sync.source;
    match &source.secret_ref {
        Some(secret) if secret.name.trim().is_empty() => {
            findings.report("sync-secret", "spec.source.secretRef", "secretRef needs a name")
        }
        Some(secret) if !secret.namespace.is_empty() && request.kind.is_fleet_wide() => {
            let why = "the Secret of a cluster-scoped sync is always in the controller's namespace; leave this out";
            findings.report("sync-secret", "spec.source.secretRef.namespace", why);
        }
        // A manifest that lint reads may leave its own namespace to kubectl.
        Some(secret) if !secret.namespace.is_empty() && !namespace.is_empty() && secret.namespace != namespace => {
            findings.report(
                "sync-secret",
                "spec.source.secretRef.namespace",
                "the Secret must be in the sync's own namespace",
            );
        }
        None if source.kind == SourceKind::Sql => findings.report(
            "sync-secret",
            "spec.source",
            "an SQL source needs a secretRef to a Secret with the key dsn",
        ),
        _ => {}
    }
    match (source.kind, &source.http, &source.sql) {
        (SourceKind::Http, Some(http), None) => endpoint(http, source.secret_ref.is_some(), findings),
        (SourceKind::Sql, None, Some(sql)) => database(sql, findings),
        (SourceKind::Http, ..) => findings.report("sync-source", "spec.source", "kind HTTP needs http and no sql"),
        (SourceKind::Sql, ..) => findings.report("sync-source", "spec.source", "kind SQL needs sql and no http"),
    }
}

fn endpoint(http: &HttpSource, has_secret: bool, findings: &mut Findings<'_>) {
    let field = "spec.source.http.url";
    match addresses::source_url(&http.url) {
        Err(why) => findings.report("sync-source", field, why),
        Ok(url) => {
            if has_secret && url.scheme() != "https" {
                findings.report("sync-source", field, "a source with a secretRef needs https");
            }
            if let Some(what) = addresses::host_restriction(&url) {
                findings.report(
                    "source-address",
                    field,
                    format!("the host is {what}, which an administrator must allow with --source-allow-cidr"),
                );
            }
        }
    }
    let path = http.records_path.trim();
    if !path.is_empty() && path.split('.').any(str::is_empty) {
        findings.report("sync-source", "spec.source.http.recordsPath", "the path has an empty step");
    }
    answer(http, findings);
}

/// A field that would have no effect is refused, because its author expects one.
fn answer(http: &HttpSource, findings: &mut Findings<'_>) {
    let format = http.format.unwrap_or_default();
    let is_json = format == SourceFormat::Json;
    let pages_by_body = http.paging == Some(Paging::Body);
    let is_separator = |letter: char| letter.is_ascii() && !letter.is_alphanumeric() && !"\"\r\n".contains(letter);
    for (is_wrong, field, why) in [
        (!is_json && !http.records_path.trim().is_empty(), "recordsPath", "only the format JSON has a path"),
        (!is_json && pages_by_body, "paging", "only the format JSON can name the next page in its body"),
        (!pages_by_body && !http.next_field.is_empty(), "nextField", "it needs paging: Body"),
        (format != SourceFormat::Csv && !http.delimiter.is_empty(), "delimiter", "it needs format: CSV"),
        (
            !http.delimiter.chars().all(is_separator),
            "delimiter",
            "it must be a tab or an ASCII sign other than a quote",
        ),
    ] {
        if is_wrong {
            findings.report("sync-source", format!("spec.source.http.{field}"), why);
        }
    }
}

fn database(sql: &SqlSource, findings: &mut Findings<'_>) {
    match sql.driver.parse::<Driver>().map(|driver| sql::single_read(driver, &sql.query)) {
        Err(why) => findings.report("sync-source", "spec.source.sql.driver", why),
        Ok(Err(why)) => findings.report("sql-read-only", "spec.source.sql.query", why),
        Ok(Ok(_)) => {}
    }
}
