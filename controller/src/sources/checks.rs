//! Asks Prometheus the questions that decide on a step of a rollout.

use std::{fmt::Write, time::Duration};

use fleet_shared::{
    addresses::source_url,
    resources::{PrometheusCheck, RolloutCheck},
};
use k8s_openapi::api::core::v1;
use kube::Api;
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    guard::Guard,
    request::{self, Request},
    secret::Secret,
};
use crate::{cluster::has_code, interned::Text};

/// What the checks of a step have come to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Checked {
    Passed,
    /// The check of this name had no result.
    Failed(String),
    /// Why one could not be asked.
    Unknown(String),
}

/// Runs checks through the guard of the sources.
#[derive(Clone)]
pub(crate) struct Checker {
    pub(super) client: kube::Client,
    pub(super) guard: Guard,
    pub(super) timeout: Duration,
}

#[derive(Deserialize)]
struct Answer {
    status: String,
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Vec<IgnoredAny>,
}

impl Checker {
    /// One that may ask public addresses only.
    pub(crate) fn strict(client: &kube::Client) -> Self {
        Self { client: client.clone(), guard: Guard([].into()), timeout: Duration::from_secs(30) }
    }

    /// One check that fails decides, even if another cannot be asked.
    pub(crate) async fn run(&self, namespace: &str, checks: &[RolloutCheck], canaries: &[Text]) -> Checked {
        let mut outcome = Checked::Passed;
        for check in checks {
            let asked = tokio::time::timeout(self.timeout, self.has_result(namespace, &check.prometheus, canaries));
            match asked.await.unwrap_or_else(|_| Err(format!("no answer came within {:?}", self.timeout))) {
                Ok(true) => {}
                Ok(false) => return Checked::Failed(check.name.clone()),
                Err(why) => outcome = Checked::Unknown(format!("the check {} cannot be asked: {why}", check.name)),
            }
        }
        outcome
    }

    async fn has_result(&self, namespace: &str, check: &PrometheusCheck, canaries: &[Text]) -> Result<bool, String> {
        let secret = match &check.secret_ref {
            Some(reference) => self.secret(namespace, &reference.name).await?,
            None => Secret::default(),
        };
        let mut url = source_url(&check.url)?;
        url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
        let query = check.query.replace("$canaries", &alternatives(canaries));
        // Thousands of IDs would not fit in a URL.
        let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("query", &query).finish();

        let request = Request {
            url: &url,
            method: &Method::POST,
            accept: "application/json",
            form: Some(&form),
            secret: &secret,
            guard: &self.guard,
        };
        let body = request::fetch(request).await?.body;
        let answer = serde_json::from_slice::<Answer>(&body).ok().filter(|answer| answer.status == "success");
        let data = answer.ok_or("the answer is not that of Prometheus")?.data;
        if !["vector", "matrix"].contains(&data.result_type.as_str()) {
            return Err("the query gives no series, so it could never fail".into());
        }
        Ok(!data.result.is_empty())
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Secret, String> {
        match Api::<v1::Secret>::namespaced(self.client.clone(), namespace).get(name).await {
            Ok(secret) => Ok(Secret::from(secret)),
            Err(error) if has_code(&error, 404) => Err(format!("there is no Secret {name} in this namespace")),
            Err(error) if has_code(&error, 403) => {
                Err(format!("the controller may not get the Secret {name}; see rollouts.readSecrets in the chart"))
            }
            Err(_) => Err(format!("the Secret {name} cannot be read")),
        }
    }
}

/// A regular expression for exactly these IDs, as it is written between PromQL's quotes. It has no quote of any kind.
fn alternatives(ids: &[Text]) -> String {
    let escaped = |id: &Text| {
        let mut text = String::new();
        for letter in id.chars() {
            match letter {
                'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' => text.push(letter),
                _ => _ = write!(text, r"\\x{{{:x}}}", u32::from(letter)),
            }
        }
        text
    };
    format!("(?:{})", ids.iter().map(escaped).collect::<Vec<_>>().join("|"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_id_can_end_neither_the_string_nor_its_alternative() {
        let ids = ["a.b-1".into(), "\"}|.*`é".into()];

        assert_eq!(super::alternatives(&ids), r"(?:a\\x{2e}b-1|\\x{22}\\x{7d}\\x{7c}\\x{2e}\\x{2a}\\x{60}\\x{e9})");
    }
}
