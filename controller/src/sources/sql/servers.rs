//! Connects to the first server of a DSN that answers, at an address that the guard has passed.

use std::{net::IpAddr, time::Duration};

use super::{dsn::Server, errors::describe, fetch::Fetch};
use crate::sources::guard::Peer;

/// How one connection is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Security {
    Clear,
    /// TLS, with whatever certificate the server shows.
    Encrypted,
    /// The certificate has a trusted issuer.
    VerifiedIssuer,
    /// It has the server's name too.
    VerifiedName,
}

/// What a DSN asks for. The drivers cannot say afterwards whether they fell back, so falling back is done here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Only(Security),
    /// Clear text if the server has no TLS.
    Prefer(Security),
    /// This if the server refuses clear text.
    Allow(Security),
}

/// One way to reach one server.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    /// The name for SNI and for the certificate. It is never resolved again.
    pub(super) name: &'a str,
    pub(super) address: IpAddr,
    pub(super) port: u16,
    pub(super) security: Security,
}

/// The servers of a DSN, and how to reach them.
pub(super) struct Servers {
    pub(super) list: Vec<Server>,
    pub(super) mode: Mode,
    /// How long one server may take to answer, if the DSN says.
    pub(super) patience: Option<Duration>,
}

impl Servers {
    /// Tries each address of each server. `open` gives `None` for a server that is not of the wanted kind.
    pub(super) async fn connect<'s, C, Opening>(
        &'s self,
        fetch: Fetch<'_>,
        open: impl Fn(Route<'s>) -> Opening,
    ) -> Result<(C, Security), String>
    where
        Opening: Future<Output = sqlx::Result<Option<C>>>,
    {
        // A dead server must leave time for those after it.
        let patience = self.patience.unwrap_or(fetch.timeout / self.list.len().max(1) as u32);
        let mut failure = String::new();
        for server in &self.list {
            match tokio::time::timeout(patience, self.connect_to(server, fetch, &open)).await {
                Ok(Ok(connected)) => return Ok(connected),
                Ok(Err(why)) => failure = why,
                Err(_) => failure = format!("the database did not answer within {patience:?}"),
            }
        }
        Err(failure)
    }

    async fn connect_to<'s, C, Opening>(
        &self,
        server: &'s Server,
        fetch: Fetch<'_>,
        open: &impl Fn(Route<'s>) -> Opening,
    ) -> Result<(C, Security), String>
    where
        Opening: Future<Output = sqlx::Result<Option<C>>>,
    {
        let host = server.address.as_ref().unwrap_or(&server.name);
        let mut addresses = fetch.guard.resolve(host, server.port, Peer::Database).await?;
        addresses.sort_by_key(|address| address.is_ipv6());
        let mut failure = None;
        for address in addresses {
            let route = |security| Route { name: &server.name, address: address.ip(), port: server.port, security };
            let mut security = self.mode.first();
            let mut outcome = open(route(security)).await;
            if let Some(second) = outcome.as_ref().err().and_then(|error| self.mode.after(error)) {
                security = second;
                outcome = open(route(security)).await;
            }
            match outcome {
                Ok(Some(connection)) => return Ok((connection, security)),
                Ok(None) => return Err("no server is of the kind that target_session_attrs asks for".into()),
                // Another address of the same name would refuse the same login.
                Err(error @ sqlx::Error::Io(_)) => drop(failure.get_or_insert(describe(error))),
                Err(error) => return Err(describe(error)),
            }
        }
        Err(failure.unwrap_or_default())
    }
}

impl Mode {
    fn first(self) -> Security {
        match self {
            Self::Only(security) | Self::Prefer(security) => security,
            Self::Allow(_) => Security::Clear,
        }
    }

    fn after(self, error: &sqlx::Error) -> Option<Security> {
        match (self, error) {
            // Not after a failed handshake, which anyone in between can bring about.
            (Self::Prefer(_), sqlx::Error::Tls(why)) if why.to_string().contains("does not support TLS") => {
                Some(Security::Clear)
            }
            (Self::Allow(security), sqlx::Error::Database(_)) => Some(security),
            _ => None,
        }
    }
}
