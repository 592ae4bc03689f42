//! Stands in for the kubelet: runs a Deployment's container as a local process.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    api::collection,
    cluster::Cluster,
    objects::core,
    process::{Process, free_port},
    tools::binary,
    wait::until,
};

/// One replica, with the arguments, variables, volumes and account of its Deployment.
#[derive(Debug)]
pub struct Pod {
    /// The container's process.
    pub process: Process,
    /// The port of its probes.
    pub health_port: u16,
    /// The port of its metrics.
    pub metrics_port: u16,
    volumes: Volumes,
    http: reqwest::Client,
}

#[derive(Debug)]
struct Volumes {
    namespace: String,
    declared: Vec<Value>,
    folder: PathBuf,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Volumes {
    /// As the kubelet does it: each file is a link through `..data`, which is swapped in one step.
    async fn project(&self, cluster: &Cluster) {
        for volume in &self.declared {
            let secret = cluster
                .api
                .get(&core("Secret", &self.namespace, text(&volume["secret"]["secretName"])))
                .await
                .expect("the Secret exists");
            let (root, version) = (self.folder.join(text(&volume["name"])), format!("..{}", fastrand::u64(..)));
            fs::create_dir_all(root.join(&version)).expect("the folder is writable");
            let mut files: Vec<_> = items(&volume["secret"]["items"])
                .iter()
                .map(|item| (text(&item["key"]), text(&item["path"])))
                .collect();
            if files.is_empty() {
                files.extend(
                    secret["data"].as_object().into_iter().flatten().map(|(key, _)| (key.as_str(), key.as_str())),
                );
            }
            for (key, file) in files {
                let data = BASE64_STANDARD
                    .decode(secret["data"][key].as_str().expect("the Secret has the key"))
                    .expect("base64");
                fs::write(root.join(&version).join(file), data).expect("the folder is writable");
                drop(symlink(format!("..data/{file}"), root.join(file)));
            }
            symlink(&version, root.join("..next"))
                .and_then(|()| fs::rename(root.join("..next"), root.join("..data")))
                .expect("the link is swapped");
        }
    }
}

impl Pod {
    /// Starts a replica of a stored Deployment. `extra` goes after its arguments, and so wins.
    pub async fn start(cluster: &Cluster, namespace: &str, deployment: &str, extra: &[&str]) -> Self {
        let stored = cluster
            .api
            .fetch(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}"))
            .await
            .expect("the Deployment exists");
        let (spec, [health_port, metrics_port]) = (&stored["spec"]["template"]["spec"], [(); 2].map(|()| free_port()));
        let (container, program) =
            (&spec["containers"][0], text(&spec["containers"][0]["command"][0]).trim_start_matches('/'));
        let name = format!("{program}-{health_port}");
        let volumes = Volumes {
            namespace: namespace.into(),
            declared: items(&spec["volumes"]).into(),
            folder: cluster.path(&name),
        };
        volumes.project(cluster).await;

        let path = cluster.binaries.as_ref().map_or_else(|| binary(program), |folder| folder.join(program));
        let mut command = Command::new(path);
        let rebase = |argument: String, mount: &Value| {
            argument.replace(text(&mount["mountPath"]), &volumes.folder.join(text(&mount["name"])).to_string_lossy())
        };
        command.args(
            items(&container["args"])
                .iter()
                .map(|argument| items(&container["volumeMounts"]).iter().fold(text(argument).to_owned(), rebase)),
        );
        // Pods have addresses of their own. Here they share loopback, so the ports must differ.
        command
            .arg(format!("--health-probe-bind-address=127.0.0.1:{health_port}"))
            .arg(format!("--metrics-bind-address=127.0.0.1:{metrics_port}"));
        command.args(extra).env_clear();
        for variable in items(&container["env"]) {
            let from_namespace = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
            assert!(from_namespace || variable["valueFrom"].is_null(), "the harness knows no such variable");
            command.env(text(&variable["name"]), if from_namespace { namespace } else { text(&variable["value"]) });
        }
        // An image has CA certificates; these may be where this machine keeps them.
        command.envs(std::env::vars().filter(|(name, _)| name.starts_with("SSL_CERT_")));
        let token = account_token(cluster, namespace, text(&spec["serviceAccountName"])).await;
        command.env("KUBECONFIG", cluster.kubeconfig(&name, &token));

        let process = Process::start(&mut command, &cluster.path(&format!("{name}.log")));
        Self {
            process,
            health_port,
            metrics_port,
            volumes,
            http: cluster.authority.client().build().expect("a client"),
        }
    }

    /// Whether `/readyz` succeeds; `None` if nothing answers.
    pub async fn readiness(&self) -> Option<bool> {
        self.http
            .get(format!("http://127.0.0.1:{}/readyz", self.health_port))
            .send()
            .await
            .ok()
            .map(|answer| answer.status().is_success())
    }

    /// Waits until `/readyz` succeeds.
    pub async fn until_ready(mut self) -> Self {
        until("the pod to be ready", async || {
            self.process.assert_running();
            self.readiness().await.filter(|ready| *ready)
        })
        .await;
        self
    }

    /// Brings the pod's volumes up to date with their Secrets.
    pub async fn refresh_volumes(&self, cluster: &Cluster) {
        self.volumes.project(cluster).await;
    }

    /// Its page of metrics.
    pub async fn metrics(&self) -> String {
        let answer = self
            .http
            .get(format!("http://127.0.0.1:{}/metrics", self.metrics_port))
            .send()
            .await
            .expect("metrics are served");
        answer.text().await.expect("metrics are text")
    }

    /// The sum of the samples whose line starts with `series`.
    pub async fn metric(&self, series: &str) -> f64 {
        self.metrics()
            .await
            .lines()
            .filter(|line| line.starts_with(series))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    /// Waits until that sum is at least `value`.
    pub async fn until_metric(&self, series: &str, value: f64) {
        until(series, async || (self.metric(series).await >= value).then_some(())).await;
    }
}

/// A token of a ServiceAccount.
pub async fn account_token(cluster: &Cluster, namespace: &str, account: &str) -> String {
    let path = format!("{}/{account}/token", collection(&core("ServiceAccount", namespace, account)));
    let granted = cluster.api.send(Method::POST, &path, "json", &json!({"spec": {"expirationSeconds": 864_000}})).await;
    text(&granted.expect("the ServiceAccount exists").object["status"]["token"]).into()
}
