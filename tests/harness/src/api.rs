//! The Kubernetes API as plain JSON, so that tests see what users see and share no types with the operator.

use futures::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use crate::wait::until_ok;

/// A connection as one user.
#[derive(Clone, Debug)]
pub struct Api {
    /// The API server's URL.
    pub url: String,
    http: reqwest::Client,
    token: String,
}

/// What the API server gave for a request that it took.
#[derive(Debug)]
pub struct Accepted {
    /// The object.
    pub object: Value,
    /// The warnings that kubectl would print.
    pub warnings: Vec<String>,
}

/// The answer, or the message of a refusal.
pub type Outcome = Result<Accepted, String>;

/// The path of the collection that an object belongs to.
pub fn collection(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (version, kind, namespace) =
        (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase(), text(&object["metadata"]["namespace"]));
    let plural = kind
        .strip_suffix('y')
        .filter(|stem| !stem.ends_with('e'))
        .map_or(format!("{kind}{}", if kind.ends_with("sh") { "es" } else { "s" }), |stem| format!("{stem}ies"));
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{}/{version}{scope}/{plural}", if version == "v1" { "api" } else { "apis" })
}

fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap_or_default())
}

/// The condition of this type; null if there is none.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object["status"]["conditions"]
        .as_array()
        .and_then(|all| all.iter().find(|found| found["type"] == kind))
        .unwrap_or(&Value::Null)
}

/// The message of the `Ready` condition.
pub fn message(object: &Value) -> &str {
    condition(object, "Ready")["message"].as_str().unwrap_or_default()
}

impl Api {
    pub(crate) fn new(http: reqwest::Client, url: String) -> Self {
        Self { url, http, token: "admin".into() }
    }

    /// The same API as `alice` (group `team-a`), `bob` (`team-b`) or the holder of another token.
    pub fn as_user(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// Sends one request.
    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Outcome {
        let mut request = self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token);
        if !body.is_null() {
            request = request.header("Content-Type", format!("application/{content_type}")).body(body.to_string());
        }
        let response = request.send().await.map_err(|error| error.to_string())?;
        let headers = response.headers().get_all("Warning").iter();
        let warnings = headers.map(|line| String::from_utf8_lossy(line.as_bytes()).replace("\\\"", "\"")).collect();
        let (accepted, object) = (response.status().is_success(), response.json::<Value>().await.unwrap_or_default());
        if accepted {
            Ok(Accepted { object, warnings })
        } else {
            Err(object["message"].as_str().unwrap_or_default().into())
        }
    }

    /// Reads a path.
    pub async fn fetch(&self, path: &str) -> Result<Value, String> {
        Ok(self.send(Method::GET, path, "", &Value::Null).await?.object)
    }

    /// The stored version of an object.
    pub async fn get(&self, object: &Value) -> Result<Value, String> {
        self.fetch(&path(object)).await
    }

    /// Every object of the same kind and namespace as `like`.
    pub async fn list(&self, like: &Value) -> Vec<Value> {
        serde_json::from_value(self.fetch(&collection(like)).await.expect("the list works")["items"].take())
            .expect("a list has items")
    }

    /// Creates an object.
    pub async fn create(&self, object: &Value) -> Outcome {
        self.send(Method::POST, &collection(object), "json", object).await
    }

    /// Asks whether an object would be created, and stores nothing.
    pub async fn dry_run(&self, object: &Value) -> Outcome {
        self.send(Method::POST, &format!("{}?dryRun=All&fieldValidation=Strict", collection(object)), "json", object)
            .await
    }

    /// Creates many objects, several at a time.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        stream::iter(objects)
            .for_each_concurrent(16, async |object| drop(self.create(&object).await.expect("the object is created")))
            .await;
    }

    /// Applies an object on the server's side.
    pub async fn try_apply(&self, object: &Value) -> Outcome {
        self.send(Method::PATCH, &format!("{}?fieldManager=test&force=true", path(object)), "apply-patch+yaml", object)
            .await
    }

    /// Applies an object that must be admitted, and gives it back as it was sent.
    pub async fn apply(&self, object: Value) -> Value {
        self.try_apply(&object).await.expect("the object is admitted");
        object
    }

    /// Merges `patch` into an object.
    pub async fn try_patch(&self, object: &Value, patch: Value) -> Outcome {
        self.send(Method::PATCH, &path(object), "merge-patch+json", &patch).await
    }

    /// Merges `fields` into an object's spec, which must be admitted.
    pub async fn edit(&self, object: &Value, fields: Value) {
        self.try_patch(object, json!({"spec": fields})).await.expect("the edit is admitted");
    }

    /// Sets or, with null, removes one of our annotations.
    pub async fn annotate(&self, object: &Value, name: &str, value: impl Into<Value>) {
        let annotations = json!({format!("fleetmanagement.grafana.com/{name}"): value.into()});
        self.try_patch(object, json!({"metadata": {"annotations": annotations}}))
            .await
            .expect("the annotation is admitted");
    }

    /// Merges `status` into an object's status, as another controller would.
    pub async fn try_set_status(&self, object: &Value, status: Value) -> Outcome {
        self.send(Method::PATCH, &format!("{}/status", path(object)), "merge-patch+json", &json!({"status": status}))
            .await
    }

    /// The same, for a status that must be taken.
    pub async fn set_status(&self, object: &Value, status: Value) {
        self.try_set_status(object, status).await.expect("the status is valid");
    }

    /// Asks for an object's deletion.
    pub async fn try_delete(&self, object: &Value) -> Outcome {
        self.send(Method::DELETE, &path(object), "", &Value::Null).await
    }

    /// Deletes an object, and waits until it is gone.
    pub async fn delete(&self, object: &Value) {
        self.try_delete(object).await.expect("the deletion is admitted");
        self.until_gone(object).await;
    }

    /// Waits until an object no longer exists.
    pub async fn until_gone(&self, object: &Value) {
        until_ok("the object to go", async || match self.get(object).await {
            Err(why) if why.contains("not found") => Ok(()),
            other => Err(other),
        })
        .await;
    }

    /// Waits until the stored object passes `test`, and gives it.
    pub async fn until(&self, object: &Value, test: impl Fn(&Value) -> bool) -> Value {
        until_ok(&path(object), async || {
            self.get(object)
                .await
                .and_then(|found| if test(&found) { Ok(found) } else { Err(found["status"].to_string()) })
        })
        .await
    }

    /// Waits until `Ready` has this status and reason at the current generation.
    async fn until_condition(&self, object: &Value, test: impl Fn(&Value) -> bool) -> Value {
        self.until(object, |found| {
            condition(found, "Ready")["observedGeneration"] == found["metadata"]["generation"]
                && test(condition(found, "Ready"))
        })
        .await
    }

    /// Waits until the object is Ready at its current generation.
    pub async fn until_ready(&self, object: &Value) -> Value {
        self.until_condition(object, |ready| ready["status"] == "True").await
    }

    /// Waits until the object is not Ready at its current generation, for this reason.
    pub async fn until_unready(&self, object: &Value, reason: &str) -> Value {
        self.until_condition(object, |ready| ready["status"] == "False" && ready["reason"] == reason).await
    }

    /// Applies an object and waits until it is Ready.
    pub async fn ready(&self, object: Value) -> Value {
        self.until_ready(&self.apply(object).await).await
    }

    /// Waits until there are `count` objects like this one, and all are Ready.
    pub async fn until_all_ready(&self, like: &Value, count: usize) {
        let unready = |object: &&Value| {
            condition(object, "Ready")["status"] != "True"
                || object["status"]["observedGeneration"] != object["metadata"]["generation"]
        };
        until_ok("all to be Ready", async || {
            let all = self.list(like).await;
            let left = all.iter().filter(unready).count() + count.abs_diff(all.len());
            // A long list is dear, and would take the API server's time from what is being waited for.
            tokio::time::sleep(std::time::Duration::from_millis(left as u64 * 2)).await;
            if left == 0 { Ok(()) } else { Err(left) }
        })
        .await;
    }

    /// Waits for an event about an object with this reason, and gives its note.
    pub async fn until_event(&self, object: &Value, reason: &str) -> String {
        until_ok(reason, async || {
            let events = self.list(&json!({"apiVersion": "events.k8s.io/v1", "kind": "Event"})).await;
            let about: Vec<_> =
                events.iter().filter(|event| event["regarding"]["name"] == object["metadata"]["name"]).collect();
            let found = about.iter().find(|event| event["reason"] == reason).and_then(|event| event["note"].as_str());
            found
                .map(String::from)
                .ok_or_else(|| about.iter().map(|event| event["reason"].to_string()).collect::<Vec<_>>())
        })
        .await
    }
}
