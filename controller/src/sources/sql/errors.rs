//! Words for a database's errors. Its own message can quote a row or the login, so only those about the query are passed on.

use fleet_shared::text::clip;
use sqlx::mysql::MySqlDatabaseError;

const TLS_FAILED: &str = "TLS with the database failed; check the mode in the dsn, and ca.crt in the Secret";

pub(super) fn describe(error: sqlx::Error) -> String {
    match &error {
        sqlx::Error::Database(refusal) => {
            let state = refusal.code().unwrap_or_default();
            let number = refusal.try_downcast_ref::<MySqlDatabaseError>().map(MySqlDatabaseError::number);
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
        // That is how a failed handshake arrives.
        sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => TLS_FAILED.into(),
        sqlx::Error::Io(cause) => format!("cannot reach the database: {}", cause.kind()),
        sqlx::Error::Tls(_) => TLS_FAILED.into(),
        _ => "the database's answer could not be read".into(),
    }
}

/// The same for a session setting from the DSN. A DSN that lacks a quote can have part of a password for a name.
pub(super) fn describe_setting(error: sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(_) => "the database refused a parameter of the dsn as a session setting".into(),
        other => describe(other),
    }
}
