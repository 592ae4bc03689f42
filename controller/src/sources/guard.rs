//! Checks the address of every connection, after its name is resolved.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use fleet_shared::addresses::restriction;
use ipnet::IpNet;

/// What is at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Peer {
    Http,
    /// Databases are seldom public, and are often behind a proxy in the same pod.
    Database,
}

/// The ranges that an administrator has allowed.
#[derive(Clone, Debug)]
pub(super) struct Guard(pub(super) Arc<[IpNet]>);

impl Guard {
    fn check(&self, address: IpAddr, peer: Peer) -> Result<(), String> {
        match restriction(address) {
            _ if self.0.iter().any(|range| range.contains(&address.to_canonical())) => Ok(()),
            Some("a private address" | "a loopback address") if peer == Peer::Database => Ok(()),
            Some(what) => {
                Err(format!("the host has {what}, which an administrator must allow with --source-allow-cidr"))
            }
            None => Ok(()),
        }
    }

    /// The addresses of `host` that may be used. The caller must connect to these and not resolve again.
    pub(super) async fn resolve(&self, host: &str, port: u16, peer: Peer) -> Result<Vec<SocketAddr>, String> {
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port))
            .await
            .map_err(|_| "the host's name does not resolve")?;
        let (allowed, refused): (Vec<_>, Vec<_>) = found.partition(|address| self.check(address.ip(), peer).is_ok());
        match refused.first() {
            _ if !allowed.is_empty() => Ok(allowed),
            Some(address) => self.check(address.ip(), peer).map(|()| allowed),
            None => Err("the host's name does not resolve".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn http_needs_an_allowance_where_a_database_does_not() {
        let guard = Guard(["10.1.0.0/16".parse().unwrap()].into());
        let check = |address: &str, peer| guard.check(address.parse().unwrap(), peer);

        assert_eq!((check("10.1.2.3", Peer::Http), check("::ffff:10.1.2.3", Peer::Http)), (Ok(()), Ok(())));
        assert!(check("10.2.0.1", Peer::Http).unwrap_err().contains("a private address"));
        assert_eq!((check("10.2.0.1", Peer::Database), check("::1", Peer::Database)), (Ok(()), Ok(())));
        assert!(check("169.254.1.1", Peer::Database).unwrap_err().contains("a link-local address"));
    }
}
