//! The webhook as a server: bad bodies, certificates and shutdown.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use fleet_harness::{
    pod::Pod,
    process::{Signal, free_port},
};
use tokio::net::{TcpListener, TcpStream};

use crate::prelude::*;

#[tokio::test]
async fn malformed_reviews_get_well_formed_refusals_and_the_largest_update_works() {
    let world = Setup::quick().start_without_controller().await;
    let url =
        format!("https://localhost:{}/validate-fleetmanagement-grafana-com-v1alpha1-pipeline", world.webhook_port);
    let review = |object: &str| format!(r#"{{"request":{{"uid":"u","operation":"CREATE","object":{object}}}}}"#);
    for (body, uid, reason) in [
        (String::new(), "", "not an AdmissionReview"),
        (r#"{"request":{"uid":"u","operation":7}}"#.into(), "u", "not an AdmissionReview"),
        (review("null"), "u", "object is missing"),
        (review("{}"), "u", "spec: this field is required"),
        (review(r#"{"spec":{"contents":7}}"#), "u", "must be a string"),
        (review(&format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000))), "u", "nested too deeply"),
        (" ".repeat((16 << 20) + 1), "", "limit of 16 MiB"),
    ] {
        let answer: Value = world
            .cluster
            .authority
            .client()
            .build()
            .unwrap()
            .post(&url)
            .body(body)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();

        assert_eq!(
            json!([answer["kind"], answer["response"]["uid"], answer["response"]["allowed"]]),
            json!(["AdmissionReview", uid, false])
        );
        assert_has(answer["response"]["status"]["message"].as_str().unwrap(), reason);
    }

    let large = pipeline("large")
        .with("spec.contents", format!("{CONTENTS}{}", "// padding padding padding padding\n".repeat(42_000)));
    world.api.create(&large).await.unwrap();
    world.api.edit(&large, json!({"enabled": false})).await;
    assert_refused(world.api.try_patch(&large, json!({"spec": {"matchers": ["x"]}})).await, &["[matcher-syntax]"]);
}

#[tokio::test]
async fn a_broken_certificate_leaves_the_last_good_one_in_use() {
    let world = Setup::quick().start_without_controller().await;
    let (authority, reloads) = (&world.cluster.authority, "fleet_webhook_certificate_reloads_total");
    let served = async || {
        let answer = authority
            .client()
            .tls_info(true)
            .build()
            .unwrap()
            .get(format!("https://localhost:{}", world.webhook_port))
            .send()
            .await
            .unwrap();
        answer.extensions().get::<reqwest::tls::TlsInfo>().unwrap().peer_certificate().unwrap().to_vec()
    };
    let first = served().await;

    let mismatched = json!({"tls.crt": authority.issue(&[]).certificate, "tls.key": authority.issue(&[]).key});
    world.api.apply(secret(&format!("{WEBHOOK}-certs"), mismatched).with("metadata.namespace", NAMESPACE)).await;
    world.webhook().refresh_volumes(&world.cluster).await;
    world.webhook().until_metric(&format!("{reloads}{{result=\"error\"}}"), 1.0).await;
    assert_eq!(served().await, first);

    world.issue_certificate().await;
    world.webhook().refresh_volumes(&world.cluster).await;
    world.webhook().until_metric(&format!("{reloads}{{result=\"success\"}}"), 1.0).await;
    assert_ne!(served().await, first);
}

#[tokio::test]
async fn the_webhook_is_not_ready_and_admits_nothing_until_its_caches_are_warm() {
    let mut world = Setup::quick().start_without_controller().await;
    world.webhook = None;
    let mut binding = world
        .api
        .fetch(&format!("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{WEBHOOK}-rolebinding"))
        .await
        .unwrap();
    world.api.delete(&binding).await;

    let pod = Pod::start(&world.cluster, NAMESPACE, WEBHOOK, &["--webhook-bind-address=127.0.0.1"]).await;

    assert!(!until("an answer", async || pod.readiness().await).await);
    assert_refused(world.api.create(&pipeline("a")).await, &["still reading rules"]);
    binding["metadata"]["resourceVersion"].take();
    world.api.create(&binding).await.unwrap();
    let _ready = pod.until_ready().await;
    world.api.create(&pipeline("a")).await.unwrap();
}

/// Stands in for kube-proxy: new connections go to the port in `backend`.
async fn balance(port: u16, backend: Arc<AtomicU16>) {
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let port = backend.load(Ordering::SeqCst);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
            });
        }
    });
}

#[tokio::test]
async fn rotating_the_certificate_and_restarting_a_replica_fails_no_request() {
    let world = Setup::quick().prepare().await;
    world.install("").await.ok();
    let replica = async |port: u16| {
        Pod::start(&world.cluster, NAMESPACE, WEBHOOK, &[&format!("--webhook-bind-address=127.0.0.1:{port}")])
            .await
            .until_ready()
            .await
    };
    let ports = [free_port(), free_port()];
    let (mut first, second, backend) =
        (replica(ports[0]).await, replica(ports[1]).await, Arc::new(AtomicU16::new(ports[0])));
    balance(world.webhook_port, Arc::clone(&backend)).await;
    world.until_gated().await;

    let apply_for_ever = async || loop {
        world.api.dry_run(&pipeline("a")).await.expect("no request fails");
    };
    let operate = async {
        world.issue_certificate().await;
        for pod in [&first, &second] {
            pod.refresh_volumes(&world.cluster).await;
            pod.until_metric("fleet_webhook_certificate_reloads_total{result=\"success\"}", 1.0).await;
        }
        first.process.signal(Signal::TERM);
        until("the replica to be unready", async || first.readiness().await.filter(|ready| !ready)).await;
        backend.store(ports[1], Ordering::SeqCst);
        assert_eq!(first.process.exit().await.code(), Some(0));
        let _restarted = replica(ports[0]).await;
        second.until_metric("fleet_webhook_verdicts_total", 50.0).await;
    };
    tokio::select! {
        _ = futures::future::join(apply_for_ever(), apply_for_ever()) => {}
        () = operate => {}
    }
}

#[tokio::test]
async fn rules_follow_a_restore_of_etcd() {
    let mut world = Setup::quick().start_without_controller().await;
    let until_verdict = async |world: &World, expected: &str| {
        until(expected, async || world.api.dry_run(&pipeline("a")).await.err().filter(|why| why.contains(expected)))
            .await
    };
    world.cluster.copy_etcd("etcd", "backup").await;
    // The watch must get well ahead of the backup.
    world.api.create_all((0..300).map(|index| core("ConfigMap", "default", &format!("c{index}")))).await;
    world.api.apply(rule("lost", "false")).await;
    until_verdict(&world, "[lost]").await;

    world.cluster.copy_etcd("backup", "etcd").await;

    until_ok("the lost rule to go", async || world.api.dry_run(&pipeline("a")).await).await;
    world.api.apply(rule("new", "false")).await;
    until_verdict(&world, "[new]").await;
}

#[tokio::test]
async fn a_review_that_finds_no_room_is_turned_away_at_once_and_sent_again() {
    let world = Setup::quick().start_without_controller().await;
    let path = "/validate-fleetmanagement-grafana-com-v1alpha1-pipeline";
    let url = format!("https://localhost:{}{path}", world.webhook_port);
    let client = world.cluster.authority.client().build().unwrap();
    // Each declares a length and sends nothing, so it holds its room until it is dropped.
    let hold = |_| {
        let never = reqwest::Body::wrap_stream(futures::stream::pending::<std::io::Result<Vec<u8>>>());
        tokio::spawn(client.post(&url).header("content-length", 10 << 20).body(never).send())
    };
    let (turned_away, _, holders) = futures::future::select_all((0..5).map(hold)).await;
    let turned_away = turned_away.unwrap().unwrap();
    assert_eq!((turned_away.status().as_u16(), turned_away.headers()["retry-after"].to_str().unwrap()), (429, "1"));
    assert_has(&turned_away.text().await.unwrap(), "busy with large or costly objects");

    let large = pipeline("large").with("spec.contents", format!("{CONTENTS}{}", "// padding\n".repeat(10_000)));
    let series = format!("controller_runtime_webhook_requests_total{{webhook=\"{path}\",code=\"429\"}}");
    let make_room = async {
        world.webhook().until_metric(&series, 2.0).await;
        holders.iter().for_each(|holder| holder.abort());
    };
    let (admitted, ()) = tokio::join!(world.api.dry_run(&large), make_room);
    admitted.expect("the API server tries again");
}
