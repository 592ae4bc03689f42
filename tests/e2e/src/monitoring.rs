//! Metrics in a real Prometheus, and traces.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Arc, Mutex},
};

use axum::{body::Bytes, http::Uri};
use fleet_harness::{pod::account_token, prometheus::Prometheus, tools::workspace};

use crate::prelude::*;

/// The names of metrics in a query or a page.
fn metrics_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(|word| {
            ["fleet_", "controller_runtime_", "workqueue_", "process_", "rest_client_"]
                .iter()
                .any(|start| word.starts_with(start))
        })
        .collect()
}

#[tokio::test]
async fn prometheus_scrapes_both_securely_loads_the_rules_and_has_every_metric_that_is_named() {
    let setup = Setup::quick()
        .with_attributes()
        .set("metrics.secure", true)
        .set("metrics.service.serviceMonitor.enabled", true);
    let mut world = setup.set("alerts.enabled", true).set("grafana.dashboards.enabled", true).prepare().await;
    world.define("monitoring.coreos.com", &["ServiceMonitor", "PrometheusRule"]).await;
    world.install("").await.ok();
    world.start_webhook(&[]).await;
    world.fleet.stack().faults.push(Fault::on("CreatePipeline", Effect::Refuse("aborted", "once")).times(1));
    world.start_controller(&[]).await;
    world.api.ready(pipeline("a-b")).await;
    world.api.until(&pipeline("a-b"), |found| found["status"]["delivery"].is_object()).await;
    world
        .cluster
        .kubectl(&format!("create clusterrolebinding scrape --user=bob --clusterrole={RELEASE}-metrics-reader"), "")
        .await
        .ok();

    let (web, pods) = (
        reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap(),
        [world.controller(), world.webhook()],
    );
    let stranger = account_token(&world.cluster, NAMESPACE, RELEASE).await;
    for (token, code) in [("nobody", 401), (&stranger, 403)] {
        let url = format!("https://127.0.0.1:{}/metrics", pods[1].metrics_port);
        assert_eq!(web.get(url).bearer_auth(token).send().await.unwrap().status(), code);
    }
    let installed =
        async |path: &str| world.api.fetch(&path.replace('*', &format!("namespaces/{NAMESPACE}"))).await.unwrap();
    let rules = installed(&format!("/apis/monitoring.coreos.com/v1/*/prometheusrules/{RELEASE}")).await["spec"].take();
    let monitor =
        installed(&format!("/apis/monitoring.coreos.com/v1/*/servicemonitors/{RELEASE}-metrics-monitor")).await;
    let dashboard =
        installed(&format!("/api/v1/*/configmaps/{RELEASE}-dashboard")).await["data"]["fleet-management-operator.json"]
            .take();
    let job = |(name, pod): (&str, &fleet_harness::pod::Pod)| {
        let targets = [json!({"targets": [format!("127.0.0.1:{}", pod.metrics_port)]})];
        let scheme = &monitor["spec"]["endpoints"][0]["scheme"];
        json!({"job_name": format!("{RELEASE}-{name}"), "scheme": scheme, "bearer_token": "bob", "tls_config": {"insecure_skip_verify": true}, "static_configs": targets})
    };
    let jobs: Vec<_> = ["metrics", "webhook-metrics"].into_iter().zip(pods).map(job).collect();
    let config = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yml"], "scrape_configs": jobs});
    fs::write(world.cluster.path("rules.yml"), rules.to_string()).unwrap();
    let mut prometheus = Prometheus::start(&world.cluster, &config);

    until("both targets", async || {
        prometheus.process.assert_running();
        prometheus.ask("query", "sum(up)").await.filter(|data| data["result"][0]["value"][1] == "2")
    })
    .await;
    let alerts = rules["groups"][0]["rules"].as_array().unwrap();
    until_ok("every rule to be evaluated, and none to fire", async || {
        let loaded = prometheus.ask("rules", "").await.unwrap()["groups"][0]["rules"].take();
        let quiet = |rule: &&Value| {
            rule["health"] == "ok" && (rule["state"] == "inactive" || rule["labels"]["severity"] == "warning")
        };
        if loaded.as_array().unwrap().iter().filter(quiet).count() == alerts.len() { Ok(()) } else { Err(loaded) }
    })
    .await;
    let dashboard: Value = serde_json::from_str(dashboard.as_str().unwrap()).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        until(&query, async || prometheus.ask("query", &query).await.filter(|data| data["result"][0].is_object()))
            .await;
    }
    let served = prometheus.ask("label/__name__/values", "").await.unwrap().to_string();
    let (served, named) = (metrics_in(&served), format!("{rules} {dashboard}"));
    assert_eq!(metrics_in(&named).difference(&served).collect::<Vec<_>>(), [&""; 0]);

    let [runbooks, reference] =
        ["runbooks", "metrics"].map(|page| fs::read_to_string(workspace().join(format!("docs/{page}.md"))).unwrap());
    for alert in alerts {
        let name = alert["alert"].as_str().unwrap();
        assert_eq!(alert["annotations"]["runbook_url"], format!("docs/runbooks.md#{}", name.to_lowercase()));
        assert_has(&runbooks, &format!("### {name}\n"));
    }
    for metric in served {
        assert_has(
            &reference,
            &format!(
                "`{}`",
                ["_bucket", "_sum", "_count"].iter().fold(metric, |name, part| name.trim_end_matches(part))
            ),
        );
    }
}

#[tokio::test]
async fn a_call_to_fleet_is_a_span_over_grpc_and_over_http() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let (inbox, listener) = (Arc::clone(&received), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let receive = async move |uri: Uri, body: Bytes| {
        inbox.lock().unwrap().push((uri.path().to_owned(), String::from_utf8_lossy(&body).into_owned()));
        [("content-type", "application/grpc"), ("grpc-status", "0")]
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    let mut world = Setup::quick().prepare().await;
    world.fleet.stack().faults.push(Fault::on("", Effect::Refuse("permission_denied", "no")));

    for (protocol, path) in
        [("", "/opentelemetry.proto.collector.trace.v1.TraceService/Export"), ("http/protobuf", "/v1/traces")]
    {
        let variables = [
            ("EXPORTER_OTLP_ENDPOINT", endpoint.as_str()),
            ("EXPORTER_OTLP_PROTOCOL", protocol),
            ("BSP_SCHEDULE_DELAY", "100"),
        ];
        world.values["extraEnv"] =
            variables.iter().map(|(name, value)| json!({"name": format!("OTEL_{name}"), "value": value})).collect();
        world.install("--force-conflicts").await.ok();
        world.start_controller(&[]).await;

        let (_, spans) =
            until(path, async || received.lock().unwrap().iter().find(|(at, _)| at == path).cloned()).await;
        for part in [
            "/pipeline.v1.PipelineService/ListPipelines",
            "fleet-management-operator",
            "rpc.connect_rpc.error_code",
            "permission_denied",
        ] {
            assert_has(&spans, part);
        }
        assert!(!spans.contains("simulated-token"));
    }
}
