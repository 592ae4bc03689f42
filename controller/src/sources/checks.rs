//! Asks Prometheus the questions that decide on a step of a rollout.

use std::time::Duration;

use fleet_shared::{
    addresses::source_url,
    promql::{self, Test},
    resources::{PrometheusCheck, RolloutCheck},
    text::clip,
};
use k8s_openapi::api::core::v1;
use kube::Api;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    guard::Guard,
    request::{self, Request},
    secret::Secret,
};
use crate::{cluster::has_code, interned::Text};

const LONGEST_ERROR: usize = 200;

/// What a query's variables stand for.
#[derive(Clone, Debug)]
pub(crate) struct CheckVariables {
    pub(crate) canaries: Vec<Text>,
    pub(crate) pipeline: String,
}

/// What the checks of a step have come to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Checked {
    Passed,
    /// Which one has failed, and how.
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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    status: String,
    data: Data,
    error: String,
    warnings: Vec<String>,
    /// VictoriaMetrics says so here, where Thanos and Mimir warn.
    is_partial: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Vec<Item>,
}

/// A series, or a part of a scalar.
#[derive(Deserialize)]
#[serde(untagged)]
enum Item {
    Instant { value: (IgnoredAny, String) },
    Range { values: Vec<(IgnoredAny, String)> },
    Other(IgnoredAny),
}

impl Item {
    fn last_value(&self) -> Option<f64> {
        let (_, text) = match self {
            Self::Instant { value } => value,
            Self::Range { values } => values.last()?,
            Self::Other(_) => return None,
        };
        text.parse().ok()
    }
}

/// How a check has failed, if it has. The error says why that is not known.
fn judge(status: StatusCode, body: &[u8], test: Test) -> Result<Option<&'static str>, String> {
    let answer: Answer = serde_json::from_slice(body).unwrap_or_default();
    match answer.status.as_str() {
        "success" if status.is_success() => {}
        "error" => {
            return Err(format!(
                "Prometheus answered HTTP {}: {}",
                status.as_u16(),
                clip(&answer.error, LONGEST_ERROR)
            ));
        }
        _ if status.is_success() => return Err("the answer is not that of Prometheus".into()),
        _ => return Err(format!("the server answered HTTP {}", status.as_u16())),
    }
    // PromQL's own notes are about the query, and not about missing data.
    if let Some(warning) = answer.warnings.iter().find(|warning| !warning.starts_with("PromQL ")) {
        return Err(format!("the answer may be partial: {}", clip(warning, LONGEST_ERROR)));
    }
    if answer.is_partial {
        return Err("the answer is partial".into());
    }
    if !["vector", "matrix"].contains(&answer.data.result_type.as_str()) {
        return Err("the query gives no series, so it could never fail".into());
    }
    let mut values = answer.data.result.iter().filter_map(Item::last_value);
    Ok(match test {
        _ if answer.data.result.is_empty() => Some("had no result"),
        _ if values.clone().any(f64::is_nan) => Some("gave NaN"),
        Test::Truth if values.any(|value| value == 0.0) => Some("gave 0 for a comparison with bool"),
        _ => None,
    })
}

impl Checker {
    /// One that may ask public addresses only.
    pub(crate) fn strict(client: &kube::Client) -> Self {
        Self { client: client.clone(), guard: Guard([].into()), timeout: Duration::from_secs(30) }
    }

    /// One check that fails decides, even if another cannot be asked.
    pub(crate) async fn run(&self, namespace: &str, checks: &[RolloutCheck], variables: &CheckVariables) -> Checked {
        let mut outcome = Checked::Passed;
        for check in checks {
            let asked = tokio::time::timeout(self.timeout, self.ask(namespace, &check.prometheus, variables));
            match asked.await.unwrap_or_else(|_| Err(format!("no answer came within {:?}", self.timeout))) {
                Ok(None) => {}
                Ok(Some(how)) => return Checked::Failed(format!("the check {} {how}", check.name)),
                Err(why) => outcome = Checked::Unknown(format!("the check {} cannot be asked: {why}", check.name)),
            }
        }
        outcome
    }

    async fn ask(
        &self,
        namespace: &str,
        check: &PrometheusCheck,
        variables: &CheckVariables,
    ) -> Result<Option<&'static str>, String> {
        let secret = match &check.secret_ref {
            Some(reference) => self.secret(namespace, &reference.name).await?,
            None => Secret::default(),
        };
        let mut url = source_url(&check.url)?;
        url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
        let query = promql::fill_in(&check.query, variables.canaries.iter().map(|id| &**id), &variables.pipeline);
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
        let reply = request::fetch_any(request).await?;
        judge(reply.status, &reply.body, promql::test_of(&check.query))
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn answer(values: &[&str], beside: Value) -> Value {
        let series: Vec<Value> = values.iter().map(|value| json!({"metric": {}, "value": [1, value]})).collect();
        let mut answer = json!({"status": "success", "data": {"resultType": "vector", "result": series}});
        json_patch::merge(&mut answer, &beside);
        answer
    }

    #[test]
    fn a_check_passes_only_on_a_whole_answer_with_a_true_value() {
        let plain = |values| answer(values, json!({}));
        let warned = |warning: &str| json!({"warnings": [warning]});
        let range = json!({"data": {"resultType": "matrix", "result": [{"values": [[1, "1"], [2, "NaN"]]}]}});
        let cases = [
            (200, plain(&["0"]), Test::Filter, "Ok(None)"),
            (200, plain(&[]), Test::Filter, "Ok(Some(\"had no result"),
            (200, plain(&["1", "NaN"]), Test::None, "Ok(Some(\"gave NaN"),
            (200, answer(&[], range), Test::Filter, "Ok(Some(\"gave NaN"),
            (200, plain(&["1"]), Test::Truth, "Ok(None)"),
            (200, plain(&["1", "0"]), Test::Truth, "Ok(Some(\"gave 0"),
            (200, answer(&["0"], warned("store 2: refused")), Test::Filter, "Err(\"the answer may be partial: store 2"),
            (200, answer(&[], json!({"isPartial": true})), Test::Filter, "Err(\"the answer is partial"),
            (200, answer(&["1"], warned("PromQL info: metric might not be a counter")), Test::Filter, "Ok(None)"),
            (
                200,
                answer(&[], json!({"data": {"resultType": "scalar", "result": [1, "1"]}})),
                Test::None,
                "Err(\"the query",
            ),
            (
                400,
                json!({"status": "error", "error": "1:4: parse"}),
                Test::None,
                "Err(\"Prometheus answered HTTP 400: 1:4",
            ),
            (403, json!({"error": "not for us to show"}), Test::None, "Err(\"the server answered HTTP 403\")"),
        ];
        for (status, body, test, expected) in cases {
            let verdict = judge(StatusCode::from_u16(status).unwrap(), body.to_string().as_bytes(), test);

            assert!(format!("{verdict:?}").starts_with(expected), "{body}: {verdict:?}");
        }
    }
}
