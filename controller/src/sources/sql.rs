//! Records from one read-only statement.

use std::time::Duration;

use fleet_shared::{
    resources::SqlSource,
    sql::{Driver, single_read},
    text::clip,
};
use futures::{Stream, TryStreamExt};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, Executor, Row, SqlSafeStr, TypeInfo,
    mysql::{MySqlConnectOptions, MySqlDatabaseError, MySqlRow, MySqlSslMode},
    postgres::{PgConnectOptions, PgRow, PgSslMode},
};

use super::{
    Secret,
    dsn::{self, Dsn},
    guard::{Guard, Peer},
    mapping::{Field, Mapper},
};

const MAX_ROWS: usize = 500_000;
const MAX_BYTES: usize = 64 << 20;

pub(super) async fn read(
    source: &SqlSource,
    secret: &Secret,
    guard: &Guard,
    timeout: Duration,
    mapper: &mut Mapper<'_>,
) -> Result<(), String> {
    let driver: Driver = source.driver.parse()?;
    let query = single_read(driver, &source.query)?;
    let dsn = dsn::parse(driver, secret.text("dsn")?.ok_or("an SQL source needs a Secret with the key dsn")?)?;
    let default_port = if driver == Driver::Postgres { 5432 } else { 3306 };
    let port = dsn
        .get("port")
        .map_or(Ok(default_port), |port| port.parse())
        .map_err(|_| "the port in the dsn is not a number")?;
    let addresses = guard.resolve(&dsn["host"], port, Peer::Database).await?;
    let address = addresses.iter().find(|address| address.is_ipv4()).unwrap_or(&addresses[0]).ip().to_string();
    let target = Target { dsn: &dsn, secret, address, port, query, milliseconds: timeout.as_millis() };
    match driver {
        Driver::Postgres => target.postgres(mapper).await,
        Driver::MySql => target.mysql(mapper).await,
    }
}

struct Target<'a> {
    dsn: &'a Dsn,
    secret: &'a Secret,
    /// The address that the guard has passed.
    address: String,
    port: u16,
    query: &'a str,
    milliseconds: u128,
}

/// Applies each setting that is there to a builder.
macro_rules! configure {
    ($options:ident, $($method:ident($value:expr)),* $(,)?) => {
        $(let $options = match $value { Some(value) => $options.$method(value), None => $options };)*
    };
}

impl Target<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.dsn.get(key).map(String::as_str)
    }

    fn pem(&self, key: &str) -> Option<Vec<u8>> {
        self.secret.bytes(key).map(<[u8]>::to_vec)
    }

    /// TLS needs the name. Without it, the name could resolve anew to an address that was not checked.
    fn host(&self, needs_tls: bool) -> &str {
        if needs_tls { &self.dsn["host"] } else { &self.address }
    }

    async fn postgres(&self, mapper: &mut Mapper<'_>) -> Result<(), String> {
        let mode: PgSslMode =
            self.get("sslmode").unwrap_or("prefer").parse().map_err(|_| "sslmode in the dsn is not known")?;
        let needs_tls = matches!(mode, PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull);
        let options = PgConnectOptions::new_without_pgpass()
            .host(self.host(needs_tls))
            .port(self.port)
            .ssl_mode(mode)
            .application_name("fleet-controller");
        let options =
            options.username(self.get("user").unwrap_or("postgres")).password(self.get("password").unwrap_or_default());
        configure!(
            options,
            database(self.get("dbname").or(self.get("database"))),
            options(self.get("search_path").map(|path| [("search_path", path.replace(' ', ""))])),
            ssl_root_cert_from_pem(self.pem("ca.crt")),
            ssl_client_cert_from_pem(self.pem("tls.crt")),
            ssl_client_key_from_pem(self.pem("tls.key")),
        );
        let mut connection = options.disable_statement_logging().connect().await.map_err(describe)?;
        let begin = format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", self.milliseconds);
        connection.execute(sqlx::raw_sql(AssertSqlSafe(begin))).await.map_err(describe)?;
        // Text with several statements could end the transaction. It cannot be prepared.
        connection.prepare(AssertSqlSafe(self.query).into_sql_str()).await.map_err(describe)?;
        map_rows(sqlx::raw_sql(AssertSqlSafe(self.query)).fetch(&mut connection), postgres_text, mapper).await?;
        drop(connection.close().await);
        Ok(())
    }

    async fn mysql(&self, mapper: &mut Mapper<'_>) -> Result<(), String> {
        let mode = match self.get("tls").or(self.get("ssl-mode")).or(self.get("sslmode")).unwrap_or("preferred") {
            "true" => MySqlSslMode::VerifyIdentity,
            "skip-verify" => MySqlSslMode::Required,
            "false" => MySqlSslMode::Disabled,
            other => other.parse().map_err(|_| "tls in the dsn must be true, false, skip-verify or preferred")?,
        };
        let needs_tls = !matches!(mode, MySqlSslMode::Disabled | MySqlSslMode::Preferred);
        let options = MySqlConnectOptions::new()
            .host(self.host(needs_tls))
            .port(self.port)
            .ssl_mode(mode)
            .pipes_as_concat(false)
            .timezone(None);
        configure!(
            options,
            username(self.get("user")),
            password(self.get("password")),
            database(self.get("dbname")),
            ssl_ca_from_pem(self.pem("ca.crt")),
            ssl_client_cert_from_pem(self.pem("tls.crt")),
            ssl_client_key_from_pem(self.pem("tls.key")),
        );
        let mut connection = options.disable_statement_logging().connect().await.map_err(describe)?;
        // MariaDB has no such variable. There, our own time-out ends the fetch.
        drop(
            connection
                .execute(sqlx::raw_sql(AssertSqlSafe(format!("SET max_execution_time = {}", self.milliseconds))))
                .await,
        );
        connection.execute("START TRANSACTION READ ONLY").await.map_err(describe)?;
        connection.prepare(AssertSqlSafe(self.query).into_sql_str()).await.map_err(describe)?;
        let parses_time = self.get("parseTime").is_some_and(|value| value.eq_ignore_ascii_case("true") || value == "1");
        let text = |row: &MySqlRow, index| {
            let text = row.try_get_unchecked::<Option<String>, _>(index).ok()??;
            let is_time = matches!(row.column(index).type_info().name(), "DATE" | "DATETIME" | "TIMESTAMP");
            Some(if parses_time && is_time { go_time(text) } else { text })
        };
        map_rows(sqlx::raw_sql(AssertSqlSafe(self.query)).fetch(&mut connection), text, mapper).await?;
        drop(connection.close().await);
        Ok(())
    }
}

async fn map_rows<R: Row>(
    mut rows: impl Stream<Item = sqlx::Result<R>> + Unpin,
    text: impl Fn(&R, usize) -> Option<String>,
    mapper: &mut Mapper<'_>,
) -> Result<(), String> {
    let (mut count, mut bytes) = (0, 0);
    while let Some(row) = rows.try_next().await.map_err(describe)? {
        let values: Vec<_> = (0..row.len()).map(|index| text(&row, index)).collect();
        (count, bytes) = (count + 1, bytes + values.iter().flatten().map(String::len).sum::<usize>());
        if count > MAX_ROWS || bytes > MAX_BYTES {
            return Err("the result is over the limit of 500,000 rows or 64 MiB".into());
        }
        let column = |name: &str| row.columns().iter().rposition(|column| column.name() == name);
        mapper.add(|name| {
            column(name)
                .and_then(|index| values[index].as_deref())
                .map_or(Field::Absent, |value| Field::Value(value.into()))
        });
    }
    Ok(())
}

/// As Go's driver renders it, so that taking over from the Go operator changes no value.
fn postgres_text(row: &PgRow, index: usize) -> Option<String> {
    let text = || row.try_get_unchecked::<Option<String>, _>(index).ok()?;
    match row.column(index).type_info().name() {
        "BOOL" => text().map(|text| (text == "t").to_string()),
        "BYTEA" => String::from_utf8(row.try_get::<Option<Vec<u8>>, _>(index).ok()??).ok(),
        "DATE" | "TIMESTAMP" | "TIMESTAMPTZ" => text().map(go_time),
        _ => text(),
    }
}

fn go_time(text: String) -> String {
    text.trim_end_matches("+00")
        .parse::<jiff::civil::DateTime>()
        .map_or(text, |time| time.strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string())
}

/// A database's message can quote a row or the login, so only those about the query's text are passed on.
fn describe(error: sqlx::Error) -> String {
    match &error {
        sqlx::Error::Database(refusal) => {
            let (state, number) = (
                refusal.code().unwrap_or_default(),
                refusal.try_downcast_ref::<MySqlDatabaseError>().map(MySqlDatabaseError::number),
            );
            match (&*state, number) {
                ("28000" | "28P01" | "3D000", _) | (_, Some(1044 | 1049)) => {
                    "the database refused the login; check the user, password and database in the dsn".into()
                }
                ("25006", _) => "the query tries to write, and runs in a read-only transaction".into(),
                ("57014", _) | (_, Some(3024)) => "the query ran into its time limit".into(),
                (_, Some(1142 | 1143 | 1370)) => "the database user may not read what the query names".into(),
                (state, _) if state.starts_with("42") => {
                    format!("the database refused the query: {}", clip(refusal.message(), 300))
                }
                (state, _) => format!("the query failed with SQLSTATE {}", clip(state, 5)),
            }
        }
        sqlx::Error::Io(cause) => format!("cannot reach the database: {}", cause.kind()),
        sqlx::Error::Tls(_) => {
            "TLS with the database failed; check the mode in the dsn, and ca.crt in the Secret".into()
        }
        _ => "the database's answer could not be read".into(),
    }
}
