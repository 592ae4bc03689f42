//! Reads a DSN in any of the forms that Go's drivers take.

use std::collections::BTreeMap;

use fleet_shared::sql::Driver;
use percent_encoding::percent_decode_str;
use url::Url;

const MAX_SERVERS: usize = 16;
const FILES: [&str; 8] = ["sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile", "ssl-ca", "ssl-cert", "ssl-key"];

/// Settings by libpq's names, such as `host`, `user` and `dbname`.
type Parameters = BTreeMap<String, String>;

/// A DSN. It has no `Debug`, so that it cannot be logged.
pub(super) struct Dsn {
    /// At least one.
    pub(super) servers: Vec<Server>,
    /// All but the servers. A driver's settings take out what they know, and must account for the rest.
    pub(super) parameters: Parameters,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Server {
    pub(super) name: String,
    /// `hostaddr`: where to connect instead of the name's address.
    pub(super) address: Option<String>,
    pub(super) port: u16,
}

impl Dsn {
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.parameters.remove(name)
    }
}

pub(super) fn parse(driver: Driver, text: &str) -> Result<Dsn, String> {
    let text = text.trim();
    let is_url = ["postgres://", "postgresql://", "mysql://"].iter().any(|scheme| text.starts_with(scheme));
    let (parsed, form) = match driver {
        _ if is_url => (url(text), "a URL, with special characters in the password percent-encoded"),
        Driver::Postgres => (pairs(text), "a postgres:// URL or key=value pairs"),
        Driver::MySql => (go_mysql(text), "user:password@tcp(host:port)/database or a mysql:// URL"),
    };
    let mut parameters = parsed.ok_or_else(|| format!("dsn in the Secret must be {form}"))?;
    // To libpq, an empty value is one that is not given.
    parameters.retain(|_, value| !value.is_empty());
    // Whoever writes the Secret must not get at the controller's own files and sockets.
    let servers = servers(&mut parameters, if driver == Driver::Postgres { 5432 } else { 3306 })?;
    match FILES.iter().find(|key| parameters.contains_key(**key)) {
        Some(key) => {
            Err(format!("{key} in the dsn names a file; put ca.crt, tls.crt and tls.key in the Secret instead"))
        }
        None => Ok(Dsn { servers, parameters }),
    }
}

/// Takes `host`, `hostaddr` and `port` out, each of which may be a list.
fn servers(parameters: &mut Parameters, default_port: u16) -> Result<Vec<Server>, &'static str> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|key| parameters.remove(key));
    let list = |text: &'_ Option<String>| -> Vec<String> {
        text.iter().flat_map(|text| text.split(',')).take(MAX_SERVERS + 1).map(|item| item.trim().into()).collect()
    };
    let (names, addresses, ports) = (list(&names.or(addresses.clone())), list(&addresses), list(&ports));
    if names.is_empty() || names.iter().any(|name| name.is_empty() || name.starts_with(['/', '@'])) {
        return Err("dsn in the Secret must name a host that is reached over TCP");
    }
    if names.len() > MAX_SERVERS {
        return Err("dsn in the Secret may name at most 16 hosts");
    }
    if ![0, 1, names.len()].contains(&ports.len()) || ![0, names.len()].contains(&addresses.len()) {
        return Err("the hosts, addresses and ports in the dsn do not pair up");
    }
    let mut servers = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty());
        let port =
            port.map_or(Ok(default_port), |port| port.parse()).map_err(|_| "the port in the dsn is not a number")?;
        servers.push(Server {
            name,
            address: addresses.get(index).filter(|address| !address.is_empty()).cloned(),
            port,
        });
    }
    Ok(servers)
}

fn url(text: &str) -> Option<Parameters> {
    // A list of hosts is no host of a URL, so it is cut out first.
    let start = text.find("://")? + 3;
    let end = text[start..].find(['/', '?', '#']).map_or(text.len(), |length| start + length);
    let start = text[start..end].rfind('@').map_or(start, |login| start + login + 1);
    let url = Url::parse(&format!("{}host{}", &text[..start], &text[end..])).ok()?;
    let (hosts, ports) = hosts_and_ports(&text[start..end]);
    let parts = [
        ("host", hosts.as_str()),
        ("port", &ports),
        ("user", url.username()),
        ("password", url.password().unwrap_or_default()),
        ("dbname", url.path().trim_start_matches('/')),
    ];
    let decoded = |(key, value): (&str, &str)| Some((key.into(), percent_decode_str(value).decode_utf8().ok()?.into()));
    parts.into_iter().map(decoded).chain(url.query_pairs().into_owned().map(Some)).collect()
}

/// Splits `a:1,[::1]:2` into `a,::1` and `1,2`. As in lib/pq, a port on the last host alone is that of all.
fn hosts_and_ports(authority: &str) -> (String, String) {
    let split = |server| str::rsplit_once(server, ':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((server, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(split).unzip();
    let hosts: Vec<_> = hosts.iter().map(|host| host.trim_matches(['[', ']'])).collect();
    match ports.split_last() {
        Some((last, others)) if others.iter().all(|port| port.is_empty()) => (hosts.join(","), last.to_string()),
        _ => (hosts.join(","), ports.join(",")),
    }
}

/// `host=db password='a \' b'`
fn pairs(mut text: &str) -> Option<Parameters> {
    let mut dsn = Parameters::new();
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
fn go_mysql(text: &str) -> Option<Parameters> {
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
        let expected = [("dbname", "cmdb"), ("password", "a' b@/:"), ("user", "me"), ("x", "y")];
        for (driver, text) in [
            (Driver::Postgres, "postgres://me:a'%20b%40%2F%3A@[::1]:1/cmdb?x=y\n"),
            (Driver::Postgres, r"host=::1 port = 1 user=me password='a\' b@/:' dbname=cmdb x=y"),
            (Driver::MySql, "me:a' b@/:@tcp([::1]:1)/cmdb?x=y"),
        ] {
            let dsn = parse(driver, text).unwrap();
            assert_eq!(dsn.servers, [Server { name: "::1".into(), address: None, port: 1 }], "{text}");
            assert_eq!(dsn.parameters, expected.map(|(key, value)| (key.into(), value.into())).into(), "{text}");
        }
    }

    #[test]
    fn several_hosts_pair_up_with_their_ports() {
        for (text, expected) in [
            ("postgres://me@a:1,[::1]:2/db", "a:1 ::1:2"),
            ("postgres://a,b:7", "a:7 b:7"),
            ("postgres://a:1,b?x=y", "a:1 b:5432"),
            ("postgres:///db?host=a,b&port=1,2", "a:1 b:2"),
            ("host=a,b port=7", "a:7 b:7"),
        ] {
            let servers = parse(Driver::Postgres, text).unwrap().servers;
            let found: Vec<_> = servers.iter().map(|server| format!("{}:{}", server.name, server.port)).collect();
            assert_eq!(found.join(" "), expected);
        }
    }

    #[test]
    fn files_sockets_and_nonsense_are_refused_without_being_quoted() {
        for (driver, text, reason) in [
            (Driver::Postgres, "host=/run/postgresql password=hunter2", "over TCP"),
            (Driver::Postgres, "host=db,/run/postgresql", "over TCP"),
            (Driver::Postgres, "host=a,b,c port=1,2", "do not pair up"),
            (Driver::Postgres, "postgres://db/x?sslkey=/var/run/token", "names a file"),
            (Driver::Postgres, "password='hunter2", "key=value pairs"),
            (Driver::MySql, "me:hunter2@unix(/tmp/mysql.sock)/cmdb", "@tcp(host:port)"),
        ] {
            let error = parse(driver, text).err().unwrap();
            assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
        }
    }
}
