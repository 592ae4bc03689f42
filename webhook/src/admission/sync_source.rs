//! Checks a sync's schedule and source with the parsers that the controller runs them through.

use fleet_shared::{
    addresses,
    resources::{ExternalAttributeSyncSpec, HttpSource, SourceKind, SqlSource},
    schedule::Schedule,
    sql::{self, Driver},
};

use crate::findings::Findings;

pub(super) fn check(sync: &ExternalAttributeSyncSpec, namespace: &str, findings: &mut Findings<'_>) {
    if let Err(why) = sync.schedule.parse::<Schedule>() {
        findings.report("sync-schedule", "spec.schedule", why);
    }
    let source = &sync.source;
    match &source.secret_ref {
        Some(secret) if secret.name.trim().is_empty() => {
            findings.report("sync-secret", "spec.source.secretRef", "secretRef needs a name")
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
}

fn database(sql: &SqlSource, findings: &mut Findings<'_>) {
    match sql.driver.parse::<Driver>().map(|driver| sql::single_read(driver, &sql.query)) {
        Err(why) => findings.report("sync-source", "spec.source.sql.driver", why),
        Ok(Err(why)) => findings.report("sql-read-only", "spec.source.sql.query", why),
        Ok(Ok(_)) => {}
    }
}
