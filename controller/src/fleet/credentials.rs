//! Where Fleet is, and who we are there.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail, ensure};
use url::{Host, Url};

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Credentials {
    /// Without a trailing slash or a service name.
    pub(super) base: String,
    pub(super) username: String,
    pub(super) password: String,
}

impl Credentials {
    /// Takes each value from its file in `folder` if that exists, else from its variable.
    pub(super) fn load(folder: Option<&Path>) -> Result<Self> {
        let value = |file: &str, variable: &str| {
            let text = match folder.map(|folder| (fs::read_to_string(folder.join(file)), folder.join(file))) {
                Some((Ok(text), _)) => text,
                Some((Err(error), path)) if error.kind() != ErrorKind::NotFound => {
                    bail!("cannot read {}: {error}", path.display())
                }
                _ => std::env::var(variable).unwrap_or_default(),
            };
            let text = text.trim_start_matches('\u{feff}').trim();
            ensure!(!text.is_empty(), "set {variable}, or put the file {file} in --fleet-credentials-dir");
            Ok(text.to_owned())
        };
        Ok(Self {
            base: base_url(&value("base-url", "FLEET_MANAGEMENT_BASE_URL")?)
                .context("FLEET_MANAGEMENT_BASE_URL (or base-url) is not valid")?,
            username: value("username", "FLEET_MANAGEMENT_USERNAME")?,
            password: value("password", "FLEET_MANAGEMENT_PASSWORD")?,
        })
    }
}

fn base_url(text: &str) -> Result<String> {
    let url = Url::parse(text)?;
    let loopback = match url.host().context("it has no host")? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    ensure!(url.scheme() == "https" || (url.scheme() == "http" && loopback), "it must be https, or http on loopback");
    ensure!(url.username().is_empty() && url.password().is_none(), "it must not hold credentials");
    ensure!(url.query().is_none() && url.fragment().is_none(), "it must not have a query or a fragment");
    let base = url.as_str().trim_end_matches('/');
    Ok(fleet_shared::addresses::FLEET_SERVICES
        .iter()
        .find_map(|service| base.strip_suffix(service))
        .unwrap_or(base)
        .to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_pasted_forms_of_the_url_work() {
        for pasted in ["https://f.example/", "https://f.example/pipeline.v1.PipelineService//"] {
            assert_eq!(base_url(pasted).unwrap(), "https://f.example");
        }
    }

    #[test]
    fn plain_http_is_for_loopback_only() {
        assert_eq!(base_url("http://127.0.0.1:1").unwrap(), "http://127.0.0.1:1");
        assert_eq!(base_url("http://f.example").unwrap_err().to_string(), "it must be https, or http on loopback");
        assert_eq!(base_url("https://a:b@f.example").unwrap_err().to_string(), "it must not hold credentials");
    }
}
