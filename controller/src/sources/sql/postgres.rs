//! PostgreSQL, with a DSN read as Go's lib/pq reads it.

use std::{collections::BTreeMap, time::Duration};

use jiff::tz::TimeZone;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, Executor, PgConnection, Row, SqlSafeStr, TypeInfo,
    postgres::{PgConnectOptions, PgRow, PgSslMode},
};

use super::{
    dsn::Dsn,
    errors::{describe, describe_setting},
    fetch::{Cell, Fetch, go_time, map_rows},
    servers::{Mode, Route, Security, Servers},
};
use crate::sources::mapping::Mapper;

/// Parameters that change nothing about one read whose rows come as text.
const WITHOUT_EFFECT: [&str; 11] = [
    "binary_parameters",
    "disable_prepared_binary_result",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "max_protocol_version",
    "tcp_user_timeout",
    "tz",
];

/// Parameters that cannot be changed here, each with the values that ask for no change.
const FIXED: [(&str, &[&str]); 17] = [
    ("channel_binding", &["disable", "prefer"]),
    ("client_encoding", &["utf8", "utf-8", "unicode"]),
    ("datestyle", &["iso", "iso, mdy", "iso,mdy"]),
    ("gssencmode", &["disable", "prefer"]),
    ("krbspn", &[]),
    ("krbsrvname", &[]),
    ("min_protocol_version", &["3.0"]),
    ("replication", &["0", "false", "off", "no"]),
    ("require_auth", &[]),
    ("service", &[]),
    ("ssl_max_protocol_version", &["tlsv1.3"]),
    ("ssl_min_protocol_version", &["tlsv1", "tlsv1.0", "tlsv1.1", "tlsv1.2"]),
    ("sslinline", &["false"]),
    ("sslnegotiation", &["postgres"]),
    ("sslpassword", &[]),
    ("sslsni", &["1", "true", "on", "yes"]),
    // The server would split the query in another way than its check did.
    ("standard_conforming_strings", &["on"]),
];

/// A value of `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wanted {
    Any,
    Writable(bool),
    Standby(bool),
    StandbyFirst,
}

pub(super) struct Settings {
    servers: Servers,
    wanted: Wanted,
    user: String,
    password: String,
    database: Option<String>,
    application: String,
    /// The zone in which the server prints times.
    zone: TimeZone,
    /// What is left of the DSN, which the server takes or refuses.
    session: BTreeMap<String, String>,
}

impl Settings {
    pub(super) fn of(mut dsn: Dsn) -> Result<Self, String> {
        let mode = match dsn.take("sslmode").map(|mode| mode.to_lowercase()).as_deref() {
            Some("disable") => Mode::Only(Security::Clear),
            Some("allow") => Mode::Allow(Security::Encrypted),
            Some("prefer") | None => Mode::Prefer(Security::Encrypted),
            Some("require") => Mode::Only(Security::Encrypted),
            Some("verify-ca") => Mode::Only(Security::VerifiedIssuer),
            Some("verify-full") => Mode::Only(Security::VerifiedName),
            Some(_) => return Err("sslmode in the dsn is not known".into()),
        };
        let wanted = match dsn.take("target_session_attrs").as_deref() {
            Some("any") | None => Wanted::Any,
            Some("read-write") => Wanted::Writable(true),
            Some("read-only") => Wanted::Writable(false),
            Some("primary") => Wanted::Standby(false),
            Some("standby") => Wanted::Standby(true),
            Some("prefer-standby") => Wanted::StandbyFirst,
            Some(_) => return Err("target_session_attrs in the dsn is not known".into()),
        };
        let seconds = dsn.take("connect_timeout").map(|seconds| seconds.parse::<u32>()).transpose();
        let seconds = seconds.map_err(|_| "connect_timeout in the dsn is not a number")?;
        let patience = seconds.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds.into()));
        let user = dsn.take("user").unwrap_or("postgres".into());
        let password = dsn.take("password").unwrap_or_default();
        let database = dsn.take("dbname").or(dsn.take("database"));
        let application = dsn.take("application_name").unwrap_or("fleet-controller".into());

        let mut session = switches(&dsn.take("options").unwrap_or_default())?;
        session.extend(dsn.parameters.into_iter().map(|(name, value)| (name.to_lowercase(), value)));
        session.retain(|name, _| !WITHOUT_EFFECT.contains(&name.as_str()));
        for (name, harmless) in FIXED {
            if session.remove(name).is_some_and(|value| !harmless.contains(&value.to_lowercase().as_str())) {
                return Err(format!("{name} in the dsn is not supported with this value"));
            }
        }
        let zone = session.get("timezone").map_or(Ok(TimeZone::UTC), |name| TimeZone::get(name));
        let zone = zone.map_err(|_| "timezone in the dsn must be a name such as Europe/Berlin")?;
        let servers = Servers { list: dsn.servers, mode, patience };
        Ok(Self { servers, wanted, user, password, database, application, zone, session })
    }

    pub(super) async fn read(&self, fetch: Fetch<'_>, mapper: &mut Mapper<'_>) -> Result<Security, String> {
        let connect = |wanted| self.servers.connect(fetch, move |route| self.open(route, wanted, fetch));
        let mut connected = connect(self.wanted).await;
        if connected.is_err() && self.wanted == Wanted::StandbyFirst {
            connected = connect(Wanted::Any).await;
        }
        let (mut connection, security) = connected?;

        // Settings go inside the transaction, as a pooler refuses them at the start and shares the session afterwards.
        let begin = format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", fetch.timeout.as_millis());
        connection.execute(sqlx::raw_sql(AssertSqlSafe(begin))).await.map_err(describe)?;
        for (name, value) in &self.session {
            let set = sqlx::query("SELECT set_config($1, $2, true)").bind(name).bind(value).persistent(false);
            connection.execute(set).await.map_err(describe_setting)?;
        }
        // Text with several statements could end the transaction. It cannot be prepared.
        connection.prepare(AssertSqlSafe(fetch.query).into_sql_str()).await.map_err(describe)?;
        let rows = sqlx::raw_sql(AssertSqlSafe(fetch.query)).fetch(&mut connection);
        map_rows(rows, |row, index| self.cell(row, index), mapper).await?;
        // A pooler throws away a connection that is closed inside a transaction.
        drop(connection.execute("ROLLBACK").await);
        drop(connection.close().await);
        Ok(security)
    }

    async fn open(&self, route: Route<'_>, wanted: Wanted, fetch: Fetch<'_>) -> sqlx::Result<Option<PgConnection>> {
        let mut connection = self.options(route, fetch).connect().await?;
        if wanted == Wanted::Any {
            return Ok(Some(connection));
        }
        let question = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'";
        let answer = connection.fetch_one(sqlx::raw_sql(question)).await?;
        let (is_standby, is_read_only): (bool, bool) = (answer.try_get(0)?, answer.try_get(1)?);
        let fits = match wanted {
            Wanted::Any => true,
            Wanted::Writable(writable) => writable != (is_standby || is_read_only),
            Wanted::Standby(standby) => standby == is_standby,
            Wanted::StandbyFirst => is_standby,
        };
        Ok(fits.then_some(connection))
    }

    fn options(&self, route: Route<'_>, fetch: Fetch<'_>) -> PgConnectOptions {
        let authority = fetch.pem("ca.crt");
        let mode = match route.security {
            Security::Clear => PgSslMode::Disable,
            Security::Encrypted if authority.is_none() => PgSslMode::Require,
            Security::Encrypted | Security::VerifiedIssuer => PgSslMode::VerifyCa,
            Security::VerifiedName => PgSslMode::VerifyFull,
        };
        let mut options =
            PgConnectOptions::new_without_pgpass().host(route.name).hostaddr(route.address).port(route.port);
        options =
            options.ssl_mode(mode).username(&self.user).password(&self.password).application_name(&self.application);
        // PgBouncer refuses the first, and a named statement would outlive the fetch on its shared session.
        options = options.extra_float_digits(None).statement_cache_capacity(0);
        if let Some(database) = &self.database {
            options = options.database(database);
        }
        if let Some(pem) = authority {
            options = options.ssl_root_cert_from_pem(pem);
        }
        if let Some(pem) = fetch.pem("tls.crt") {
            options = options.ssl_client_cert_from_pem(pem);
        }
        if let Some(pem) = fetch.pem("tls.key") {
            options = options.ssl_client_key_from_pem(pem);
        }
        options.disable_statement_logging()
    }

    /// As Go's driver renders it, so that taking over from the Go operator changes no value.
    fn cell(&self, row: &PgRow, index: usize) -> Cell {
        let kind = row.column(index).type_info().name();
        if kind == "BYTEA" {
            return Cell::of_bytes(row.try_get(index).ok().flatten());
        }
        let Ok(Some(text)) = row.try_get_unchecked::<Option<String>, _>(index) else { return Cell::Null };
        Cell::Text(match kind {
            "BOOL" => (text == "t").to_string(),
            "DATE" | "TIMESTAMP" => go_time(text, &TimeZone::UTC),
            "TIMESTAMPTZ" => go_time(text, &self.zone),
            _ => text,
        })
    }
}

/// The settings in `options`, which is a command line: `-c name=value`, `-cname=value` or `--name=value`.
fn switches(options: &str) -> Result<BTreeMap<String, String>, &'static str> {
    let mut words = vec![String::new()];
    let mut chars = options.chars();
    while let Some(c) = chars.next() {
        let last = words.len() - 1;
        match c {
            '\\' => words[last].extend(chars.next()),
            _ if c.is_whitespace() => words.push(String::new()),
            _ => words[last].push(c),
        }
    }
    let mut words = words.iter().map(String::as_str).filter(|word| !word.is_empty());
    let mut settings = BTreeMap::new();
    while let Some(word) = words.next() {
        let setting = if word == "-c" { words.next() } else { word.strip_prefix("-c").or(word.strip_prefix("--")) };
        let (name, value) = setting
            .and_then(|setting| setting.split_once('='))
            .ok_or("options in the dsn may only hold -c name=value")?;
        settings.insert(name.to_lowercase().replace('-', "_"), value.into());
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use fleet_shared::sql::Driver;

    use super::{super::dsn, *};

    fn settings(more: &str) -> Result<Settings, String> {
        Settings::of(dsn::parse(Driver::Postgres, &format!("host=db.example.com {more}"))?)
    }

    #[test]
    fn every_parameter_is_honoured_known_to_be_harmless_or_refused() {
        let session = settings(r"options='-c search_path=a\\ b --Work-Mem=1MB -crole=x' role=y keepalives=1 sslsni=1")
            .unwrap()
            .session;
        let expected = [("role", "y"), ("search_path", "a b"), ("work_mem", "1MB")];
        assert_eq!(session, expected.map(|(name, value)| (name.into(), value.into())).into());

        for (more, reason) in [
            ("options=-e", "only hold -c name=value"),
            ("options='-c standard_conforming_strings=off'", "standard_conforming_strings in the dsn is not supported"),
            ("channel_binding=require", "channel_binding in the dsn is not supported"),
            ("timezone=hunter2", "a name such as Europe/Berlin"),
        ] {
            let error = settings(more).err().unwrap();
            assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
        }
    }
}
