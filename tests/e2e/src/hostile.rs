//! Stated limits, starving connections, and credentials that must not show.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_harness::{databases::Database, tools::binary};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{prelude::*, rendering::program, source::Source};

#[tokio::test]
async fn each_limit_of_lint_holds_at_its_value_and_refuses_beyond() {
    let alloy = |contents: String| pipeline("a").with("spec.contents", contents).to_string();
    let padded = |text: &str, size: usize| format!("{text}{}", " ".repeat(size - text.len()));
    let nested = |open: &str, close: &str, depth: usize| format!("{}{}", open.repeat(depth), close.repeat(depth));
    let attribute =
        |key: String, value: String| collector("a").with("spec.remoteAttributes", json!({key: value})).to_string();
    type Manifest<'a> = &'a dyn Fn(usize) -> String;
    let cases: [(usize, &str, Manifest<'_>); 8] = [
        (3 << 20, "limit of 3 MiB", &|size| alloy(padded("a { }", size))),
        (128, "limit of 128 levels", &|depth| alloy(nested("a {", "}", depth))),
        (64, "64 levels", &|depth| format!("apiVersion: v1\nkind: Other\na: {}", nested("[", "]", depth - 1))),
        (4096, "at most 4096", &|size| rule("a", &padded("true", size)).to_string()),
        (200, "at most 200", &|size| pipeline("a").with("spec.matchers", json!([padded("a=b", size)])).to_string()),
        (100, "at most 100 items", &|count| pipeline("a").with("spec.matchers", vec!["a=b"; count]).to_string()),
        (100, "over 100 characters", &|size| attribute("é".repeat(size), "v".into())),
        (150, "over 150 characters", &|size| attribute("k".into(), "é".repeat(size))),
    ];
    for (limit, reason, manifest) in cases {
        let lint = async |size| program(binary("fleet-webhook"), "lint --format=json -", &manifest(size)).await;
        lint(limit).await.ok();
        for size in [limit + 1, limit * 10] {
            let refused = lint(size).await;
            assert_eq!(refused.code, 1, "{reason} at {size}");
            assert_has(&refused.stdout, reason);
        }
    }
}

#[tokio::test]
async fn each_limit_of_a_source_holds_at_its_value_and_refuses_beyond() {
    // On a busy machine the rows must run into their own limit, and not into that of time.
    let setup = Setup::quick().with_attributes().set("extraArgs", json!(["--source-timeout=5m"]));
    let (world, database) = (setup.start().await, Database::postgres().await);
    hosts(&world, &["a"]).await;
    let dsn =
        format!("host=127.0.0.1 port={} user=cmdb password='{}'", database.port, fleet_harness::databases::PASSWORD);
    world.api.apply(secret("database", json!({"dsn": dsn}))).await;
    let record = r#"[{"id": "a", "rack": "1"}]"#;
    for (excess, reason) in [(0, "Synced"), (1, "SourceFailed")] {
        let source = Source::plain(format!("{record}{}", " ".repeat((10 << 20) + excess - record.len()))).await;
        let query = format!("SELECT 'a' AS id, 1 AS rack FROM generate_series(1, {})", 500_000 + excess);
        for (name, source, words) in
            [("http", http(&source.url), "limit of 10 MiB"), ("sql", sql("postgres", &query), "500,000 rows")]
        {
            let applied = world.api.apply(sync(&format!("{name}{excess}"), source)).await;
            let found = world
                .api
                .until(&applied, |found| {
                    !["", "Applying"].contains(&condition(found, "Ready")["reason"].as_str().unwrap_or_default())
                })
                .await;
            assert!(
                condition(&found, "Ready")["reason"] == reason && message(&found).contains(words) == (excess > 0),
                "{found}"
            );
        }
    }
}

#[tokio::test]
async fn idle_and_slow_connections_do_not_starve_the_webhook() {
    let world = Setup::quick().start_without_controller().await;
    let mut idle = Vec::new();
    for index in 0..300 {
        let mut connection = TcpStream::connect(("127.0.0.1", world.webhook_port)).await.unwrap();
        // Every second one begins a TLS record, and never ends it.
        connection.write_all(&[22, 3, 1, 2, 0][..index % 2 * 5]).await.unwrap();
        idle.push(connection);
    }
    let url =
        format!("https://localhost:{}/validate-fleetmanagement-grafana-com-v1alpha1-pipeline", world.webhook_port);
    let client = world.cluster.authority.client().build().unwrap();
    let stall = async |_| {
        let never = reqwest::Body::wrap_stream(futures::stream::pending::<std::io::Result<Vec<u8>>>());
        client.post(&url).body(never).send().await.unwrap().status().as_u16()
    };
    let mut stalled = std::pin::pin!(futures::future::join_all((0..100).map(stall)));

    // The API server waits five seconds for the webhook, so a starved one would refuse these.
    let codes = loop {
        tokio::select! {
            codes = &mut stalled => break codes,
            admitted = async { world.api.dry_run(&pipeline("a")).await } => drop(admitted.unwrap()),
        }
    };
    assert_eq!(codes, [408; 100]);
}

#[tokio::test]
async fn no_credential_reaches_a_log_an_event_a_status_or_a_metric() {
    const MARKER: &str = "m4rker-0f-a-secret";
    let mut setup =
        Setup::quick().with_attributes().set("controllers.mesh.enabled", true).set("logging.level", "debug");
    setup.fleet.password = format!("{MARKER}-fleet");
    let (world, database) = (setup.start().await, Database::postgres().await);
    let source = Source::secure(&world, "");
    source.answer(401, format!("you sent {MARKER}"));
    hosts(&world, &["a"]).await;

    let (ca, port) = (world.cluster.authority.pem(), database.port);
    for (index, (source, data)) in [
        (http(&source.url), json!({"bearer-token": MARKER, "ca.crt": ca})),
        (http(&source.url), json!({"username": "me", "password": MARKER, "ca.crt": ca})),
        (http(&source.url), json!({"bearer-token": format!("{MARKER}\n\u{1}x"), "ca.crt": MARKER})),
        (sql("postgres", "SELECT 1"), json!({"dsn": format!("postgres://cmdb:{MARKER}@127.0.0.1:{port}/cmdb")})),
        (sql("postgres", "SELECT 1"), json!({"dsn": format!("host=127.0.0.1 port={MARKER} password='{MARKER}")})),
        (
            sql("postgres", "SELECT 1"),
            json!({"dsn": format!("host=127.0.0.1 port={port} sslmode={MARKER}"), "tls.key": MARKER}),
        ),
        (
            sql("mysql", "SELECT 1"),
            json!({"dsn": format!("cmdb:{MARKER}@tcp(127.0.0.1:{})/cmdb", fleet_harness::process::free_port())}),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("s{index}");
        world.api.apply(secret(&name, data)).await;
        let failing = world.api.apply(sync(&name, source.with("secretRef.name", name.as_str()))).await;
        world.api.until(&failing, |found| condition(found, "Ready")["status"] == "False").await;
    }
    world
        .api
        .apply(secret("collectors", json!({"base-url": "https://a.example", "username": "1", "password": MARKER})))
        .await;
    let mesh = object("Mesh", "m", json!({"installNamespace": "default", "credentialsSecret": "collectors"}));
    world.api.until_unready(&world.api.apply(mesh).await, "Installing").await;
    let literal = pipeline("a").with("spec.contents", format!("a {{ password = \"{MARKER}\" }}"));
    world
        .fleet
        .stack()
        .faults
        .push(Fault::on("Create", Effect::Page(502, "<p>no route for m4rker-0f-a-secret-fleet</p>")));
    world.api.until_unready(&world.api.apply(literal.clone()).await, "SyncFailed").await;
    let refusal =
        world.api.dry_run(&literal.with("spec.contents", format!("a {{ password = \"{MARKER} }}"))).await.unwrap_err();

    // kubectl finds a category only in its cache, which Helm filled before there were CRDs.
    world.cluster.kubectl("api-resources", "").await.ok();
    let statuses = world.cluster.kubectl("get fleet -A -o jsonpath={.items[*].status}", "").await.ok();
    assert_has(&statuses, "no route for [redacted]");
    let mut shown =
        vec![refusal, statuses, world.cluster.kubectl("get events,configmaps,deployments -A -o json", "").await.ok()];
    for pod in [world.controller(), world.webhook()] {
        shown.extend([pod.process.log(), pod.metrics().await]);
    }
    let encoded = [MARKER.into(), format!("me:{MARKER}"), format!("12345:{MARKER}-fleet")]
        .map(|text| BASE64_STANDARD.encode(text));
    for line in shown.iter().flat_map(|text| text.lines()) {
        assert!(!line.contains(MARKER) && !encoded.iter().any(|secret| line.contains(secret)), "{line}");
    }
}
