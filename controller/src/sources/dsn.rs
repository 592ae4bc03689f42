//! Reads a DSN in any of the forms that Go's drivers take.

use std::collections::BTreeMap;

use fleet_shared::sql::Driver;
use percent_encoding::percent_decode_str;
use url::Url;

/// Settings by libpq's names: `host`, `port`, `user`, `password`, `dbname` and the rest.
pub(super) type Dsn = BTreeMap<String, String>;

pub(super) fn parse(driver: Driver, text: &str) -> Result<Dsn, String> {
    let text = text.trim();
    let is_url = ["postgres://", "postgresql://", "mysql://"].iter().any(|scheme| text.starts_with(scheme));
    let (parsed, form) = match driver {
        _ if is_url => (url(text), "a URL, with special characters in the password percent-encoded"),
        Driver::Postgres => (pairs(text), "a postgres:// URL or key=value pairs"),
        Driver::MySql => (go_mysql(text), "user:password@tcp(host:port)/database or a mysql:// URL"),
    };
    let mut dsn = parsed.ok_or_else(|| format!("dsn in the Secret must be {form}"))?;
    dsn.retain(|_, value| !value.is_empty());
    // Whoever writes the Secret must not get at the controller's own files and sockets.
    if dsn.get("host").is_none_or(|host| host.starts_with(['/', '@'])) {
        return Err("dsn in the Secret must name a host that is reached over TCP".into());
    }
    match ["sslrootcert", "sslcert", "sslkey", "passfile", "ssl-ca", "ssl-cert", "ssl-key"]
        .iter()
        .find(|key| dsn.contains_key(**key))
    {
        Some(key) => {
            Err(format!("{key} in the dsn names a file; put ca.crt, tls.crt and tls.key in the Secret instead"))
        }
        None => Ok(dsn),
    }
}

fn url(text: &str) -> Option<Dsn> {
    let url = Url::parse(text).ok()?;
    let port = url.port().map(|port| port.to_string()).unwrap_or_default();
    let parts = [
        ("host", url.host_str().unwrap_or_default().trim_matches(['[', ']'])),
        ("port", &port),
        ("user", url.username()),
        ("password", url.password().unwrap_or_default()),
        ("dbname", url.path().trim_start_matches('/')),
    ];
    let decoded =
        parts.into_iter().map(|(key, value)| Some((key.into(), percent_decode_str(value).decode_utf8().ok()?.into())));
    decoded.chain(url.query_pairs().into_owned().map(Some)).collect()
}

/// `host=db password='a \' b'`
fn pairs(mut text: &str) -> Option<Dsn> {
    let mut dsn = Dsn::new();
    while !text.is_empty() {
        let (key, rest) = text.split_once('=').filter(|(key, _)| !key.trim().contains(char::is_whitespace))?;
        let (rest, mut value) = (rest.trim_start(), String::new());
        let quoted = rest.starts_with('\'');
        let mut chars = rest[usize::from(quoted)..].chars();
        loop {
            match chars.next() {
                Some('\\') => value.push(chars.next()?),
                Some('\'') if quoted => break,
                None if quoted => return None,
                Some(c) if quoted || !c.is_whitespace() => value.push(c),
                _ => break,
            }
        }
        dsn.insert(key.trim().into(), value);
        text = chars.as_str().trim_start();
    }
    Some(dsn)
}

/// `user:password@tcp(host:port)/database?options`. The password may hold anything, unescaped.
fn go_mysql(text: &str) -> Option<Dsn> {
    let (server, tail) = text.rsplit_once('/')?;
    let (login, network) = server.rsplit_once('@').unwrap_or(("", server));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let address =
        if matches!(network, "" | "tcp") { "127.0.0.1" } else { network.strip_prefix("tcp(")?.strip_suffix(')')? };
    let mut dsn = url(&format!("mysql://{address}/{tail}"))?;
    dsn.extend([("user".into(), user.into()), ("password".into(), password.into())]);
    Some(dsn)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_the_same_settings() {
        let expected =
            [("dbname", "cmdb"), ("host", "::1"), ("password", "a' b@/:"), ("port", "1"), ("user", "me"), ("x", "y")];
        for (driver, text) in [
            (Driver::Postgres, "postgres://me:a'%20b%40%2F%3A@[::1]:1/cmdb?x=y\n"),
            (Driver::Postgres, r"host=::1 port = 1 user=me password='a\' b@/:' dbname=cmdb x=y"),
            (Driver::MySql, "me:a' b@/:@tcp([::1]:1)/cmdb?x=y"),
        ] {
            assert_eq!(
                parse(driver, text),
                Ok(expected.map(|(key, value)| (key.into(), value.into())).into()),
                "{text}"
            );
        }
    }

    #[test]
    fn files_sockets_and_nonsense_are_refused_without_being_quoted() {
        for (driver, text, reason) in [
            (Driver::Postgres, "host=/run/postgresql password=hunter2", "over TCP"),
            (Driver::Postgres, "postgres://db/x?sslkey=/var/run/token", "names a file"),
            (Driver::Postgres, "password='hunter2", "key=value pairs"),
            (Driver::MySql, "me:hunter2@unix(/tmp/mysql.sock)/cmdb", "@tcp(host:port)"),
        ] {
            let error = parse(driver, text).unwrap_err();
            assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
        }
    }
}
