//! Which addresses an HTTP source may have.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// Fleet's pages show its URL with one of these at the end, and people paste it so.
pub const FLEET_SERVICES: [&str; 3] =
    ["/pipeline.v1.PipelineService", "/collector.v1.CollectorService", "/tenant.v1.TenantService"];

/// Parses a source's URL. The error never quotes it, because it may hold a password.
pub fn source_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).map_err(|why| format!("not a URL: {why}"))?;
    match url.scheme() {
        "http" if !url.username().is_empty() || url.password().is_some() => {
            Err("credentials in the URL need https".into())
        }
        "http" | "https" => Ok(url),
        _ => Err("the URL must start with https:// or http://".into()),
    }
}

/// What kind of address this is, unless it is a public one.
pub fn restriction(address: IpAddr) -> Option<&'static str> {
    match address.to_canonical() {
        IpAddr::V4(address) => match address.octets() {
            [127, ..] => Some("a loopback address"),
            [169, 254, ..] => Some("a link-local address"),
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Some("a private address"),
            [0, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..] => Some("a reserved address"),
            _ => None,
        },
        IpAddr::V6(address) => restriction_v6(address),
    }
}

fn restriction_v6(address: Ipv6Addr) -> Option<&'static str> {
    let carried = |high: u16, low: u16| restriction(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        _ if address.is_loopback() => Some("a loopback address"),
        _ if address.is_unicast_link_local() => Some("a link-local address"),
        _ if address.is_unique_local() => Some("a private address"),
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        [0x2000..=0x3fff, ..] => None,
        _ => Some("a reserved address"),
    }
}

/// What a URL's text alone shows about a host that is not public.
pub fn host_restriction(url: &Url) -> Option<&'static str> {
    match url.host()? {
        Host::Ipv4(address) => restriction(address.into()),
        Host::Ipv6(address) => restriction(address.into()),
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(name);
            let internal =
                name == "localhost" || [".localhost", ".local", ".svc"].iter().any(|end| name.ends_with(end));
            internal.then_some("a name inside the cluster or the pod")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_inside_host_is_recognised() {
        for (host, kind) in [
            ("127.0.0.1", "loopback"),
            ("2130706433", "loopback"),
            ("[::ffff:127.0.0.1]", "loopback"),
            ("[64:ff9b::a00:1]", "private"),
            ("169.254.1.1", "link-local"),
            ("[fe80::1]", "link-local"),
            ("172.31.0.1", "private"),
            ("[fd00::1]", "private"),
            ("0.0.0.0", "reserved"),
            ("[::]", "reserved"),
            ("LocalHost.", "inside"),
            ("cmdb.ops.svc.cluster.local", "inside"),
        ] {
            let found = host_restriction(&source_url(&format!("https://{host}/")).unwrap());
            assert!(found.is_some_and(|found| found.contains(kind)), "{host}: {found:?}");
        }
    }

    #[test]
    fn public_hosts_are_not_restricted() {
        for host in ["cmdb.example.com", "172.32.0.1", "[2001:db8::1]"] {
            assert_eq!(host_restriction(&source_url(&format!("http://{host}/")).unwrap()), None);
        }
    }
}
