//! The costliest inputs that we can construct for each parser, each sent 200 at once to one webhook.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    sync::mpsc,
    time::{Duration, Instant},
};

use axum::body::Bytes;
use fleet_harness::{
    World,
    objects::{CONTENTS, Vary, core, object, pipeline, rule},
    wait::until_ok,
    world::Setup,
};
use serde_json::{Value, json};

use crate::row;

const AT_ONCE: usize = 200;
/// Just under what the API server takes.
const LARGE: usize = 2_900_000;
/// Just under what is tried on the threads that serve connections.
const SMALL: usize = 60_000;

struct Case {
    name: &'static str,
    object: Value,
    is_update: bool,
    /// The expression of an AdmissionRule that is in force meanwhile.
    rule: Option<&'static str>,
}

fn case(name: &'static str, object: Value) -> Case {
    Case { name, object, is_update: false, rule: None }
}

fn fill(piece: &str, bytes: usize) -> String {
    piece.repeat(bytes / piece.len())
}

fn numbered(bytes: usize, piece: impl Fn(usize) -> String) -> String {
    (0..bytes / piece(100_000).len()).map(piece).collect()
}

fn alloy(contents: String) -> Value {
    pipeline("a").with("spec.contents", contents)
}

fn exporting(value: String) -> Value {
    alloy(format!("export \"a\" {{ value = {value} }}"))
}

fn otel(contents: String) -> Value {
    alloy(contents).with("spec.configType", "OpenTelemetryCollector")
}

fn matchers(pattern: &str) -> Value {
    pipeline("a").with("spec.matchers", (0..100).map(|index| format!("a=~\"{index}{pattern}\"")).collect::<Vec<_>>())
}

fn validations(expression: String) -> Value {
    let validation = json!({"expression": expression, "messageExpression": expression});
    object("AdmissionRule", "a", json!({"kinds": ["Pipeline"], "validations": vec![validation; 64]}))
}

fn cases() -> Vec<Case> {
    let long = "x".repeat(180);
    let similar = numbered(100_000, |n| format!("loki.echo \"{long}{n}\" {{}}\n"));
    let unresolved = numbered(8000, |n| format!("loki.echo.{long}{n}y.a.b.c.d.e,"));
    let strays = numbered(600_000, |n| format!("z{n}=1\n"));
    let anchors: String = (0..60).map(|n| format!("&a{n} [")).collect();
    let aliases = numbered(8000, |n| format!("    logs/{n}: {{exporters: *c}}\n"));
    let merges = format!("a: {}{{k: [{}]}}{}", "{<<: ".repeat(60), fill("x,", 900_000), "}".repeat(60));
    let declares = format!("{}{}{}", "declare \"a\" {\n".repeat(120), "a{b=1}\n".repeat(800), "}\n".repeat(120));
    let classes = fill(r"\p{Greek}", LARGE);
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..1 << 20).map(|_| if random.bool() { 'a' } else { 'b' }).collect();
    let noisy = || alloy(format!("{CONTENTS}// {noise}"));
    let search =
        "object.spec.contents.indexOf(object.spec.contents.substring(size(object.spec.contents) / 2) + 'c') < 0";
    let peers = vec![json!({"podSelector": {"matchLabels": {"helm.sh/chart": "a"}}}); 8000];
    let policy = core("NetworkPolicy", "default", "a").with("apiVersion", "networking.k8s.io/v1");
    vec![
        case("Matchers: large classes", matchers(r"\\pL{100}")),
        case("Matchers: folded ranges", matchers(&format!("(?i){}", "[ -\u{10ffff}]".repeat(36)))),
        case("YAML: nested merges", otel(merges)),
        case("YAML: nested anchors", otel(format!("a: {anchors}{}{}", fill("x,", SMALL), "]".repeat(60)))),
        case(
            "YAML: an aliased list",
            otel(format!("x: &c \"{}\"\nservice:\n  pipelines:\n{aliases}", fill("c,", 40_000))),
        ),
        case("YAML: small mappings", otel(format!("a: [{}]", fill("{a: },", LARGE)))),
        case("YAML: flat keys", otel(numbered(LARGE, |n| format!("{n}{}: 1\n", "::a".repeat(60))))),
        case("Alloy: nested lists", exporting(format!("[{}]", fill("[[[[[[[[1]]]]]]]],", LARGE)))),
        case("Alloy: signs", exporting(format!("{}1", fill("-", LARGE)))),
        case("Alloy: nested blocks", alloy(fill("a{a{a{a{a{}}}}}\n", LARGE))),
        case("Alloy: declares", alloy(numbered(LARGE, |n| format!("declare \"d{n}\"{{}}\n")))),
        case("Alloy: unknown arguments", alloy(format!("otelcol.processor.resourcedetection \"a\" {{\n{strays}}}"))),
        case("Alloy: suggestions", alloy(format!("{similar}export \"a\" {{ value = [{unresolved}] }}"))),
        case(
            "Alloy: an expression",
            alloy(format!("loki.process \"a\" {{ stage.regex {{ expression = `{classes}` }} }}")),
        ),
        Case { is_update: true, ..case("JSON: updates of 1 MB", noisy()) },
        case("JSON: small objects", pipeline("a").with("status", vec![json!({"": 0}); LARGE / 7])),
        Case { is_update: true, ..case("Labels: selectors", policy.with("spec.ingress", json!([{"from": peers}]))) },
        case("CEL: compiling brackets", validations(format!("{}1{}", "[".repeat(2000), "]".repeat(2000)))),
        case("CEL: compiling operators", validations(format!("{}1", fill("1?1:-!(1+[1])||", 4000)))),
        case("CEL: compiling patterns", validations(r"'a'.matches(r'\pL{100}')".into())),
        Case { rule: Some("!object.spec.contents.matches('a[ab]{900}c')"), ..case("CEL: matches", noisy()) },
        Case { rule: Some(search), ..case("CEL: indexOf", noisy()) },
        Case { rule: Some("size(blocks) > 0"), ..case("CEL: blocks of nested declares", alloy(declares)) },
    ]
}

/// The webhook's URL for the case, and its review.
fn review(world: &World, case: &Case) -> (String, Bytes) {
    let path = match case.object["kind"].as_str().unwrap_or_default() {
        "NetworkPolicy" => "validate-labels".into(),
        ours => format!("validate-fleetmanagement-grafana-com-v1alpha1-{}", ours.to_lowercase()),
    };
    let mut request = json!({"uid": "u", "operation": "CREATE", "namespace": "default", "object": case.object});
    if case.is_update {
        request = request.with("operation", "UPDATE").with("oldObject", case.object.clone().with("spec.name", "old"));
    }
    (format!("https://127.0.0.1:{}/{path}", world.webhook_port), json!({"request": request}).to_string().into())
}

/// How many of the reviews were admitted, refused and turned away.
async fn send_all(world: &World, case: &Case) -> String {
    let (url, body) = review(world, case);
    let client = world.cluster.authority.client().build().expect("a client");
    let send = async |_| {
        let answer = client.post(&url).body(body.clone()).send().await.ok()?;
        Some(match answer.status().as_u16() {
            429 => "told to retry",
            _ if answer.text().await.ok()?.contains("\"allowed\":true") => "admitted",
            _ => "refused",
        })
    };
    let mut counts = BTreeMap::new();
    for outcome in futures::future::join_all((0..AT_ONCE).map(send)).await {
        *counts.entry(outcome.unwrap_or("cut off")).or_insert(0) += 1;
    }
    counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect::<Vec<_>>().join(", ")
}

/// Asks `/healthz` again and again, and gives the longest wait once told to stop.
fn probe(port: u16, stop: &mpsc::Receiver<()>) -> Duration {
    let mut longest = Duration::ZERO;
    while stop.recv_timeout(Duration::from_millis(20)) == Err(mpsc::RecvTimeoutError::Timeout) {
        let began = Instant::now();
        let mut connection = std::net::TcpStream::connect(("127.0.0.1", port)).expect("the probe port is open");
        connection.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").expect("the request is sent");
        connection.read_to_end(&mut Vec::new()).expect("an answer");
        longest = longest.max(began.elapsed());
    }
    longest
}

async fn flood(world: &World, case: &Case) {
    // It is large enough to need the slow lane, so it shows when that is free again.
    let ordinary = alloy(format!("{CONTENTS}{}", fill("// padding\n", 100_000))).with("metadata.name", "ordinary");
    let (port, (stop, stopped)) = (world.webhook().health_port, mpsc::channel());
    let prober = std::thread::spawn(move || probe(port, &stopped));

    let outcomes = send_all(world, case).await;
    let ended = Instant::now();
    until_ok("an ordinary review", async || world.api.dry_run(&ordinary).await).await;
    let recovery = ended.elapsed();

    drop(stop);
    let longest = prober.join().expect("the prober ends");
    let peak = world.webhook().process.peak_mib();
    row(
        case.name,
        outcomes,
        format!("{peak:.0} MiB so far | /healthz {longest:.0?} | served again after {recovery:.0?}"),
    );
}

pub(crate) async fn run(only: &str) {
    let world = Setup::production().start_without_controller().await;
    for case in cases().iter().filter(|case| case.name.contains(only)) {
        let Some(expression) = case.rule else {
            flood(&world, case).await;
            continue;
        };
        let by_name = format!("object.metadata.name == 'a' ? {expression} : object.metadata.name == 'ordinary'");
        let in_force = world.api.apply(rule("flood", &by_name)).await;
        until_ok("the rule", async || world.api.dry_run(&pipeline("probe")).await.err().ok_or("not yet")).await;
        flood(&world, case).await;
        world.api.delete(&in_force).await;
        until_ok("the rule to go", async || world.api.dry_run(&pipeline("probe")).await).await;
    }
}
