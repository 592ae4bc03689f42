//! MySQL, with a DSN read as Go's go-sql-driver/mysql reads it.

use fleet_shared::duration;
use jiff::tz::TimeZone;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, Executor, Row, SqlSafeStr, TypeInfo,
    mysql::{MySqlConnectOptions, MySqlRow, MySqlSslMode},
};

use super::{
    dsn::Dsn,
    errors::{describe, describe_setting},
    fetch::{Cell, Fetch, go_time, map_rows},
    servers::{Mode, Route, Security, Servers},
};
use crate::sources::mapping::Mapper;

/// Parameters that change nothing about one read with no arguments.
const WITHOUT_EFFECT: [&str; 13] = [
    "allowAllFiles",
    "allowOldPasswords",
    "checkConnLiveness",
    "clientFoundRows",
    "compress",
    "connectionAttributes",
    "interpolateParams",
    "maxAllowedPacket",
    "multiStatements",
    "readTimeout",
    "rejectReadOnly",
    "timeTruncate",
    "writeTimeout",
];

/// Switches that cannot be changed here, each with the value that it has.
const FIXED: [(&str, bool); 3] =
    [("allowNativePasswords", true), ("columnsWithAlias", false), ("tinyInt1IsBool", false)];

pub(super) struct Settings {
    servers: Servers,
    user: Option<String>,
    password: Option<String>,
    database: Option<String>,
    charset: Option<String>,
    collation: Option<String>,
    allows_cleartext_password: bool,
    /// With `parseTime`, the zone that times are taken to be in.
    time_zone: Option<TimeZone>,
    /// What is left of the DSN, as `name = value`.
    variables: Vec<String>,
}

impl Settings {
    pub(super) fn of(mut dsn: Dsn) -> Result<Self, String> {
        let written = [dsn.take("tls"), dsn.take("ssl-mode"), dsn.take("sslmode")].into_iter().flatten().next();
        let mode = match written.map(|mode| mode.to_lowercase()).as_deref() {
            Some("preferred") | None => Mode::Prefer(Security::Encrypted),
            Some("false" | "0" | "disabled") => Mode::Only(Security::Clear),
            Some("skip-verify" | "required") => Mode::Only(Security::Encrypted),
            Some("verify_ca") => Mode::Only(Security::VerifiedIssuer),
            Some("true" | "1" | "verify_identity") => Mode::Only(Security::VerifiedName),
            Some(_) => return Err("tls in the dsn must be true, false, skip-verify or preferred".into()),
        };
        let mode = match (mode, switch(&mut dsn, "allowFallbackToPlaintext")?) {
            (Mode::Only(security), Some(true)) => Mode::Prefer(security),
            _ => mode,
        };
        for (name, value) in FIXED {
            if switch(&mut dsn, name)? == Some(!value) {
                return Err(format!("{name} in the dsn is not supported with this value"));
            }
        }
        let patience = dsn.take("timeout").filter(|text| !["0", "0s"].contains(&text.as_str()));
        let patience =
            patience.map(|text| duration::parse(&text)).transpose().map_err(|_| "timeout in the dsn is no duration")?;
        let zone = match dsn.take("loc").as_deref() {
            None => TimeZone::UTC,
            Some("Local") => TimeZone::system(),
            Some(name) => TimeZone::get(name).map_err(|_| "loc in the dsn must be a name such as Europe/Berlin")?,
        };
        let collation = dsn.take("collation");
        let charsets = dsn.take("charset").or(collation.as_ref().and_then(|name| Some(name.split_once('_')?.0.into())));
        let charset = charsets.map(|list| utf8_among(&list)).transpose()?;
        if collation.as_ref().is_some_and(|name| !is_word(name)) {
            return Err("collation in the dsn is no name of one".into());
        }
        Ok(Self {
            user: dsn.take("user"),
            password: dsn.take("password"),
            database: dsn.take("dbname"),
            allows_cleartext_password: switch(&mut dsn, "allowCleartextPasswords")? == Some(true),
            time_zone: (switch(&mut dsn, "parseTime")? == Some(true)).then_some(zone),
            variables: variables(&dsn)?,
            servers: Servers { list: dsn.servers, mode, patience },
            charset,
            collation,
        })
    }

    pub(super) async fn read(&self, fetch: Fetch<'_>, mapper: &mut Mapper<'_>) -> Result<Security, String> {
        let open = |route| async move { self.options(route, fetch).connect().await.map(Some) };
        let (mut connection, security) = self.servers.connect(fetch, open).await?;
        let set = |assignment: &str| sqlx::raw_sql(AssertSqlSafe(format!("SET SESSION {assignment}")));
        for assignment in &self.variables {
            connection.execute(set(assignment)).await.map_err(describe_setting)?;
        }
        // MariaDB has no such variable. There, our own time-out ends the fetch.
        drop(connection.execute(set(&format!("max_execution_time = {}", fetch.timeout.as_millis()))).await);
        connection.execute("START TRANSACTION READ ONLY").await.map_err(describe)?;
        connection.prepare(AssertSqlSafe(fetch.query).into_sql_str()).await.map_err(describe)?;
        let rows = sqlx::raw_sql(AssertSqlSafe(fetch.query)).fetch(&mut connection);
        map_rows(rows, |row, index| self.cell(row, index), mapper).await?;
        drop(connection.close().await);
        Ok(security)
    }

    fn options(&self, route: Route<'_>, fetch: Fetch<'_>) -> MySqlConnectOptions {
        let mode = match route.security {
            Security::Clear => MySqlSslMode::Disabled,
            Security::Encrypted => MySqlSslMode::Required,
            Security::VerifiedIssuer => MySqlSslMode::VerifyCa,
            Security::VerifiedName => MySqlSslMode::VerifyIdentity,
        };
        let mut options = MySqlConnectOptions::new().host(&route.address.to_string()).port(route.port);
        options = options.tls_sni_servername(route.name).ssl_mode(mode).pipes_as_concat(false).timezone(None);
        options = options.enable_cleartext_plugin(self.allows_cleartext_password);
        type Setter = fn(MySqlConnectOptions, &str) -> MySqlConnectOptions;
        let texts: [(Setter, _); 5] = [
            (MySqlConnectOptions::username, &self.user),
            (MySqlConnectOptions::password, &self.password),
            (MySqlConnectOptions::database, &self.database),
            (MySqlConnectOptions::charset, &self.charset),
            (MySqlConnectOptions::collation, &self.collation),
        ];
        for (set, value) in texts {
            if let Some(value) = value {
                options = set(options, value);
            }
        }
        if let Some(pem) = fetch.pem("ca.crt") {
            options = options.ssl_ca_from_pem(pem);
        }
        if let Some(pem) = fetch.pem("tls.crt") {
            options = options.ssl_client_cert_from_pem(pem);
        }
        if let Some(pem) = fetch.pem("tls.key") {
            options = options.ssl_client_key_from_pem(pem);
        }
        options.disable_statement_logging()
    }

    fn cell(&self, row: &MySqlRow, index: usize) -> Cell {
        let kind = row.column(index).type_info().name();
        if kind.ends_with("BINARY") || kind.ends_with("BLOB") || ["BIT", "GEOMETRY"].contains(&kind) {
            return Cell::of_bytes(row.try_get_unchecked(index).ok().flatten());
        }
        let Ok(Some(text)) = row.try_get_unchecked::<Option<String>, _>(index) else { return Cell::Null };
        let is_time = matches!(kind, "DATE" | "DATETIME" | "TIMESTAMP");
        Cell::Text(match self.time_zone.as_ref().filter(|_| is_time) {
            Some(zone) => go_time(text, zone),
            None => text,
        })
    }
}

fn switch(dsn: &mut Dsn, name: &str) -> Result<Option<bool>, String> {
    match dsn.take(name).map(|value| value.to_lowercase()).as_deref() {
        None => Ok(None),
        Some("true" | "1") => Ok(Some(true)),
        Some("false" | "0") => Ok(Some(false)),
        Some(_) => Err(format!("{name} in the dsn must be true or false")),
    }
}

fn utf8_among(charsets: &str) -> Result<String, &'static str> {
    let found = charsets.split(',').find(|name| ["utf8mb4", "utf8mb3", "utf8"].contains(&name.to_lowercase().as_str()));
    found.map(String::from).ok_or("charset and collation in the dsn must be of utf8mb4 or utf8")
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Go's driver pastes the other parameters into `SET` as they are. Here they may only be words and plain strings.
fn variables(dsn: &Dsn) -> Result<Vec<String>, &'static str> {
    let mut assignments = Vec::new();
    for (name, value) in dsn.parameters.iter().filter(|(name, _)| !WITHOUT_EFFECT.contains(&name.as_str())) {
        let quoted = value.strip_prefix('\'').and_then(|inner| inner.strip_suffix('\''));
        let is_plain =
            quoted.map_or(is_word(value) || value.parse::<f64>().is_ok(), |inner| !inner.contains(['\'', '\\']));
        if !is_word(name) || !is_plain {
            return Err("a parameter of the dsn is no system variable with a word, a number or a plain string");
        }
        let (lower_name, lower_value) = (name.to_lowercase(), value.to_lowercase());
        // The server would read the query in another way than its check did. A number stands for modes too.
        let changes_quoting = lower_value.contains("no_backslash_escapes") || value.parse::<f64>().is_ok();
        if lower_name.starts_with("character_set_") || (lower_name == "sql_mode" && changes_quoting) {
            return Err("the dsn may not change the character set, or how strings are quoted");
        }
        assignments.push(format!("{name} = {value}"));
    }
    Ok(assignments)
}

#[cfg(test)]
mod tests {
    use fleet_shared::sql::Driver;

    use super::{super::dsn, *};

    fn settings(query: &str) -> Result<Settings, String> {
        Settings::of(dsn::parse(Driver::MySql, &format!("me@tcp(db)/cmdb?{query}"))?)
    }

    #[test]
    fn every_parameter_is_honoured_known_to_be_harmless_or_refused() {
        let read =
            settings("time_zone='%2B01:00'&readTimeout=1s&collation=utf8mb4_bin&tls=1&allowFallbackToPlaintext=1")
                .unwrap();
        assert_eq!((read.variables, read.charset), (vec!["time_zone = '+01:00'".into()], Some("utf8mb4".into())));
        assert_eq!(read.servers.mode, Mode::Prefer(Security::VerifiedName));

        for (query, reason) in [
            ("a=1;DROP+TABLE+hosts", "a word, a number or a plain string"),
            ("a='hunter2',b='c'", "a word, a number or a plain string"),
            ("sql_mode=NO_BACKSLASH_ESCAPES", "how strings are quoted"),
            ("charset=latin1", "of utf8mb4 or utf8"),
            ("columnsWithAlias=true", "columnsWithAlias in the dsn is not supported"),
        ] {
            let error = settings(query).err().unwrap();
            assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
        }
    }
}
