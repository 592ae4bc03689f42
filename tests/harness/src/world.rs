//! A cluster with the chart installed, both binaries running, and a Fleet to talk to.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_simulator::{Answers, Settings, Simulator};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    api::{Api, collection},
    cluster::Cluster,
    objects::{self, Vary, core},
    pod::Pod,
    process::{Ran, free_port, run},
    tools::{binary, tool},
    wait::{until, until_ok},
};

/// The release's namespace.
pub const NAMESPACE: &str = "fleet-system";
/// The release's name, which is also the controller's Deployment.
pub const RELEASE: &str = "fleet-management-operator";
/// The webhook's Deployment and Service.
pub const WEBHOOK: &str = "fleet-management-operator-webhook";

/// The flags with which `plan` covers attributes too.
pub const ATTRIBUTES: &str =
    "--enable-collector-controller --enable-policy-controller --enable-external-sync-controller";

/// How to build a world.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The chart's values.
    pub values: Value,
    /// How Fleet behaves.
    pub fleet: Settings,
    /// Whether etcd waits for the disk.
    pub durable: bool,
}

impl Setup {
    /// The chart's defaults, and Fleet's real rate limit.
    pub fn production() -> Self {
        Self {
            values: json!({"fleetManagement": {"apiRateBurst": 3}}),
            fleet: Settings { burst: 3, ..Settings::default() },
            durable: false,
        }
    }

    /// Short intervals and a generous Fleet, so that tests are quick.
    pub fn quick() -> Self {
        let values = json!({
            "resyncInterval": "1s",
            "clusterId": "test",
            "leaderElection": {"enabled": false},
            "fleetManagement": {"apiRatePerSecond": 50, "apiRateBurst": 10},
        });
        Self { values, fleet: Settings { rate: 100.0, burst: 50, ..Settings::default() }, durable: false }
    }

    /// Sets one value.
    #[must_use]
    pub fn set(self, path: &str, value: impl Into<Value>) -> Self {
        Self { values: self.values.with(path, value), ..self }
    }

    /// Turns on everything that concerns attributes, with sources allowed on loopback.
    #[must_use]
    pub fn with_attributes(self) -> Self {
        let on = ["collector", "remoteAttributePolicy", "externalAttributeSync", "collectorDiscovery"];
        let setup = on.iter().fold(self, |setup, name| setup.set(&format!("controllers.{name}.enabled"), true));
        setup.set("controllers.externalAttributeSync.allowCIDRs", json!(["127.0.0.1/32"]))
    }

    /// Turns on the cluster-scoped policies and syncs, with sources allowed on loopback.
    #[must_use]
    pub fn with_cluster_attributes(self) -> Self {
        let setup = self.set("controllers.clusterAttributes.enabled", true);
        setup.set("controllers.externalAttributeSync.allowCIDRs", json!(["127.0.0.1/32"]))
    }

    /// Turns on all that the tutorial and the guides use.
    #[must_use]
    pub fn as_in_the_demo(self) -> Self {
        self.with_attributes().with_cluster_attributes().set("controllers.tenantPolicy.enabled", true)
    }

    /// Installs the chart and starts both binaries.
    pub async fn start(self) -> World {
        let mut world = self.start_without_controller().await;
        world.start_controller(&[]).await;
        world
    }

    /// Installs the chart and starts the webhook.
    pub async fn start_without_controller(self) -> World {
        let mut world = self.prepare().await;
        world.install("").await.ok();
        world.start_webhook(&[]).await;
        world
    }

    /// Starts the cluster and Fleet, and installs nothing of ours.
    pub async fn prepare(mut self) -> World {
        binary("fleet-webhook");
        if std::env::var_os("FLEET_TEST_OTHER_ANSWERS").is_some() {
            self.fleet.answers = Answers::OTHER;
        }
        let (cluster, fleet) =
            (Cluster::start(self.durable).await, Simulator::start(0, self.fleet.clone()).await.expect("a port"));
        let webhook_port = free_port();
        if self.values["fleetManagement"]["baseUrl"].is_null() {
            self = self.set("fleetManagement.baseUrl", fleet.url());
            let Settings { username, password, .. } = self.fleet.clone();
            self = self.set("fleetManagement.username", username).set("fleetManagement.password", password);
        }
        let values = self.set("webhook.port", webhook_port).set("webhook.servicePort", webhook_port).values;
        let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        cluster.api.apply(core("Namespace", "", NAMESPACE).with("metadata.labels", restricted)).await;
        let world =
            World { api: cluster.api.clone(), controller: None, webhook: None, webhook_port, values, fleet, cluster };
        world.define("cert-manager.io", &["Issuer", "Certificate"]).await;
        world
    }
}

/// Everything that a test needs. Dropping it stops it all.
#[derive(Debug)]
pub struct World {
    /// The API, as an administrator.
    pub api: Api,
    /// The controller, while it runs. Dropping it is `kill -9`.
    pub controller: Option<Pod>,
    /// The webhook, while it runs.
    pub webhook: Option<Pod>,
    /// Where the API server looks for the webhook.
    pub webhook_port: u16,
    /// The chart's values.
    pub values: Value,
    /// Fleet.
    pub fleet: Simulator,
    /// The cluster.
    pub cluster: Cluster,
}

impl World {
    /// The quick setup, running.
    pub async fn start() -> Self {
        Setup::quick().start().await
    }

    /// Defines kinds of someone else's, with no schema.
    pub async fn define(&self, group: &str, kinds: &[&str]) {
        self.define_as(&format!("{group}/v1"), "Namespaced", kinds).await;
    }

    /// The same with any version and scope.
    pub async fn define_as(&self, api_version: &str, scope: &str, kinds: &[&str]) {
        let (group, version) = api_version.split_once('/').expect("a group and a version");
        for kind in kinds {
            let plural = format!("{}s", kind.to_lowercase());
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let version = json!({"name": version, "served": true, "storage": true, "schema": schema});
            let spec = json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]});
            let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")}});
            self.api.apply(crd.with("spec", spec)).await;
            until_ok(kind, async || self.api.fetch(&format!("/apis/{api_version}/{plural}")).await).await;
        }
    }

    /// Installs or upgrades the release with `values`, and then does what cert-manager and a network would.
    pub async fn install(&self, extra: &str) -> Ran {
        self.release(&format!("upgrade --install {RELEASE} deploy/chart --values - {extra}")).await
    }

    /// The same for any command of Helm's that changes the release. `values` are its standard input.
    pub async fn release(&self, command: &str) -> Ran {
        // An ExternalName Service is not what the chart rendered, so an upgrade must not find it.
        drop(self.api.try_delete(&core("Service", NAMESPACE, WEBHOOK)).await);
        let ran = self.cluster.helm(&format!("{command} --namespace {NAMESPACE}"), &self.values.to_string()).await;
        if ran.code == 0 {
            self.connect_webhook().await;
        }
        ran
    }

    /// Points the webhook's Service at loopback, and does what cert-manager would.
    pub async fn connect_webhook(&self) {
        let local = json!({"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null});
        self.api.edit(&core("Service", NAMESPACE, WEBHOOK), local).await;
        let mut has_cert_manager = false;
        for registration in self.registrations().await {
            let Some(source) = registration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].as_str()
            else {
                continue;
            };
            let path = format!("/apis/cert-manager.io/v1/namespaces/{}", source.replace('/', "/certificates/"));
            self.api.fetch(&path).await.expect("the CA's Certificate exists");
            self.inject_authority(registration).await;
            has_cert_manager = true;
        }
        if has_cert_manager {
            self.issue_certificate().await;
        }
    }

    /// As cert-manager's injector does it: by an apply of its own, which then keeps each entry from being dropped.
    async fn inject_authority(&self, registration: Value) {
        let bundle = BASE64_STANDARD.encode(self.cluster.authority.pem());
        let entry = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}});
        let entries: Vec<Value> = registration["webhooks"].as_array().into_iter().flatten().map(entry).collect();
        let name = registration["metadata"]["name"].as_str().unwrap_or_default();
        let applied = json!({
            "apiVersion": registration["apiVersion"],
            "kind": registration["kind"],
            "metadata": {"name": name},
            "webhooks": entries,
        });
        let path = format!("{}/{name}?fieldManager=cert-manager-cainjector&force=true", collection(&registration));
        self.api.send(Method::PATCH, &path, "apply-patch+yaml", &applied).await.expect("the CA is injected");
    }

    /// Every webhook configuration of the cluster.
    pub async fn registrations(&self) -> Vec<Value> {
        let mut all = Vec::new();
        for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
            let like = Self::webhook_configuration().with("kind", kind);
            let listed = self.api.list(&like).await.into_iter();
            all.extend(listed.map(|item| item.with("kind", kind).with("apiVersion", like["apiVersion"].clone())));
        }
        all
    }

    /// Names the ValidatingWebhookConfiguration of our kinds.
    pub fn webhook_configuration() -> Value {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": format!("{RELEASE}-resources")}})
    }

    /// Fills the Secret of the webhook's Certificate with a new pair.
    pub async fn issue_certificate(&self) {
        let wanted = self
            .api
            .fetch(&format!("/apis/cert-manager.io/v1/namespaces/{NAMESPACE}/certificates/{WEBHOOK}"))
            .await
            .expect("the Certificate exists");
        let names: Vec<_> =
            wanted["spec"]["dnsNames"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let (pair, secret) =
            (self.cluster.authority.issue(&names), wanted["spec"]["secretName"].as_str().unwrap_or_default());
        self.api
            .apply(
                core("Secret", NAMESPACE, secret)
                    .with("stringData", json!({"tls.crt": pair.certificate, "tls.key": pair.key})),
            )
            .await;
    }

    /// Starts the webhook, and waits until the API server asks it.
    pub async fn start_webhook(&mut self, extra: &[&str]) {
        self.webhook = None;
        let arguments = [&["--webhook-bind-address=127.0.0.1"], extra].concat();
        self.webhook = Some(Pod::start(&self.cluster, NAMESPACE, WEBHOOK, &arguments).await.until_ready().await);
        self.until_gated().await;
    }

    /// Waits until the webhook's refusals come through the API server.
    pub async fn until_gated(&self) {
        let bad = objects::rule("probe", "1 +");
        until_ok("admission", async || {
            Some(self.api.dry_run(&bad).await)
                .filter(|answer| !answer.as_ref().is_err_and(|why| why.contains("[rule-expression]")))
                .map_or(Ok(()), Err)
        })
        .await;
    }

    /// Stores objects that the webhook would refuse, as an older operator may have.
    pub async fn store_unchecked(&self, objects: &[Value]) {
        let mut configuration = self.api.get(&Self::webhook_configuration()).await.expect("the webhook is registered");
        self.api.delete(&configuration).await;
        for object in objects {
            until_ok("admission to be off", async || self.api.try_apply(object).await).await;
        }
        configuration["metadata"]["resourceVersion"].take();
        self.api.create(&configuration).await.expect("the webhook is registered again");
        self.until_gated().await;
    }

    /// Starts the controller, after killing one that runs.
    pub async fn start_controller(&mut self, extra: &[&str]) {
        self.controller = None;
        self.controller = Some(Pod::start(&self.cluster, NAMESPACE, RELEASE, extra).await.until_ready().await);
    }

    /// The running controller.
    pub fn controller(&self) -> &Pod {
        self.controller.as_ref().expect("the controller runs")
    }

    /// The running webhook.
    pub fn webhook(&self) -> &Pod {
        self.webhook.as_ref().expect("the webhook runs")
    }

    /// Waits for three more lists, by when the controller has done whatever it was going to do.
    pub async fn settle(&self, method: &str) {
        let before = self.fleet.stack().count(method);
        until(method, async || (self.fleet.stack().count(method) >= before + 3).then_some(())).await;
    }

    /// Waits out the lag of Fleet's lists, for a step that rests on a single list.
    pub async fn until_lists_are_current(&self) {
        until("lists to catch up", async || self.fleet.stack().lists_are_current().then_some(())).await;
    }

    /// A command of `fleet-controller` against this world, as the user with this token.
    pub fn command_of(&self, token: &str, arguments: &str) -> std::process::Command {
        let mut command = self.cluster.command(binary("fleet-controller"));
        command
            .args(arguments.split_whitespace())
            .args(self.values["clusterId"].as_str().map(|id| format!("--cluster-id={id}")));
        command.envs(self.variables(token));
        command
    }

    /// The environment in which kubectl, Helm and our commands work on this world, as the user with this token.
    pub fn variables(&self, token: &str) -> Vec<(&'static str, String)> {
        let Settings { username, password, .. } = self.fleet.stack().settings.clone();
        let kubeconfig = self.cluster.kubeconfig(&token[token.len().saturating_sub(40)..], token);
        let folders = [binary("fleet-controller"), tool("kubectl")];
        let folders = folders.iter().filter_map(|program| program.parent()).map(|folder| folder.display().to_string());
        let path: Vec<String> = folders.chain(std::env::var("PATH")).collect();
        vec![
            ("KUBECONFIG", kubeconfig.display().to_string()),
            ("FLEET_MANAGEMENT_BASE_URL", self.fleet.url()),
            ("FLEET_MANAGEMENT_USERNAME", username),
            ("FLEET_MANAGEMENT_PASSWORD", password),
            ("NO_PROXY", "127.0.0.1".into()),
            ("PATH", path.join(":")),
        ]
    }

    /// Runs such a command.
    pub async fn cli_as(&self, token: &str, arguments: &str, input: &str) -> Ran {
        self.until_lists_are_current().await;
        run(self.command_of(token, arguments), input).await
    }

    /// The same as an administrator.
    pub async fn cli(&self, arguments: &str, input: &str) -> Ran {
        self.cli_as("admin", arguments, input).await
    }
}
