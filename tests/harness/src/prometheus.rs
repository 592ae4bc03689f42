//! A real Prometheus on loopback.

use std::{fs, process::Command};

use serde_json::Value;

use crate::{
    cluster::Cluster,
    process::{Process, free_port},
    tools::tool,
};

/// It stops when it is dropped.
#[derive(Debug)]
pub struct Prometheus {
    /// Its base URL.
    pub url: String,
    /// Its process.
    pub process: Process,
    http: reqwest::Client,
}

impl Prometheus {
    /// Starts it in the cluster's folder, where `config` can name other files.
    pub fn start(cluster: &Cluster, config: &Value) -> Self {
        fs::write(cluster.path("prometheus.yml"), config.to_string()).expect("the folder is writable");
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(tool("prometheus"));
        command.current_dir(cluster.path("")).arg(format!("--web.listen-address={address}"));
        command.arg("--web.enable-remote-write-receiver");
        Self {
            url: format!("http://{address}"),
            process: Process::start(&mut command, &cluster.path("prometheus.log")),
            http: reqwest::Client::builder().no_proxy().build().expect("a client"),
        }
    }

    /// The data of the answer at a path below `/api/v1`; `None` until it is up.
    pub async fn ask(&self, path: &str, query: &str) -> Option<Value> {
        let url = reqwest::Url::parse_with_params(&format!("{}/api/v1/{path}", self.url), [("query", query)]).ok()?;
        let mut answer: Value = self.http.get(url).send().await.ok()?.json().await.ok()?;
        Some(answer["data"].take())
    }
}
