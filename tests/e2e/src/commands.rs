//! `plan`, `export` and `explain`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{prelude::*, rendering::objects};

async fn plan(world: &World, arguments: &str, input: &str) -> Value {
    let ran = world.cli(&format!("plan {ATTRIBUTES} --format=json {arguments}"), input).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(ran.code, i32::from(report["changes"] == true));
    report
}

fn files(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

#[tokio::test]
async fn export_then_apply_changes_nothing_and_plan_agrees() {
    let mut world = Setup::quick().with_attributes().start_without_controller().await;
    let long = format!("// {}\n{CONTENTS}", "word ".repeat(60));
    let texts = [
        CONTENTS,
        &long,
        "  a \"b\" {\r\n\tc = `x\n\n  y \n`\r\n}",
        "\ta \"b\" { }\n\n\n",
        "a \"é\" { b = \"\u{85}\u{2028}: #\" }",
    ];
    let names = ["Node.Metrics", "node_metrics", "日志", "yes", &"n".repeat(200)];
    for (name, contents) in names.into_iter().zip(texts) {
        world.fleet.stack().add_pipeline(name).contents = contents.into();
    }
    world.fleet.stack().add_pipeline("0755").enabled = None;
    world
        .fleet
        .stack()
        .edit_pipeline("yes", |edited| edited.source = json!({"type": "SOURCE_TYPE_TERRAFORM", "namespace": "ws"}));
    world.fleet.stack().add_pipeline("grafanas").source = json!({"type": "SOURCE_TYPE_GRAFANA", "namespace": "k8s"});
    let awkward = ["no", "1e3", "", "0x1f", "~", "1_000", "2026-01-01", "12:30", "0o7", "="];
    world.fleet.stack().register("Host.1", &[]).remote_attributes =
        awkward.iter().map(|text| (format!("k{text}"), (*text).into())).chain([("on".into(), "y".into())]).collect();
    let (pipelines, collectors) = {
        let stack = world.fleet.stack();
        (stack.pipelines.clone(), stack.collectors.clone())
    };

    world.fleet.stack().add_pipeline("vector").config_type = "CONFIG_TYPE_VECTOR".into();
    let exported = world.cli("export --collectors", "").await;
    assert_has(&exported.stderr, "the pipeline vector is left out");
    world.fleet.stack().remove_pipeline("vector");
    let exported = exported.ok();
    assert_has(&exported, "  contents: |\n    prometheus.exporter.self \"alloy\" { }\n");
    assert_has(&exported, "# Managed by Terraform.");
    world.cluster.kubectl("apply -f -", &exported).await.ok();

    let folder = world.cluster.path("exported");
    let written = world.cli(&format!("export --collectors --output-dir {}", folder.display()), "").await;
    assert_has(&written.stderr, "yes stays in objects.yaml");
    assert_has(&written.stderr, "would take the character U+0085 out of nnn");
    assert_has(&written.ok(), "Wrote 7 pipelines");
    let manifests = folder.join("objects.yaml");
    let unrendered = world.cluster.kubectl(&format!("apply --dry-run=server -f {}", manifests.display()), "").await;
    assert_has(&unrendered.stderr, "[contents-placeholder]");
    assert_has(&world.cli(&format!("plan -f {}", manifests.display()), "").await.stderr, "is only a placeholder");
    let rendered = world.cluster.kubectl(&format!("kustomize {}", folder.display()), "").await.ok();
    let specs = |text: &str| {
        let specs = objects(text).into_iter().map(|object| object["spec"].to_string());
        specs.filter(|spec| !spec.contains("nnn")).collect::<BTreeSet<_>>()
    };
    assert_eq!(specs(&rendered), specs(&exported));
    for file in ["grafanas.alloy", "0755.alloy", "node-metrics-5bfc3.alloy"] {
        assert!(folder.join(file).exists(), "{file}");
    }
    assert_has(&rendered, "name: host-1\n");

    for stored in world.api.list(&pipeline("")).await {
        assert_eq!(
            stored["spec"]["contents"],
            world.fleet.stack().pipeline(stored["spec"]["name"].as_str().unwrap()).unwrap().contents
        );
    }
    assert_has(
        &world.cli(&format!("plan {ATTRIBUTES}"), "").await.ok(),
        "No changes. Stamping ownership takes 6 calls.",
    );
    world.start_controller(&[]).await;
    world.api.until_all_ready(&pipeline(""), 7).await;
    world.api.until_all_ready(&collector(""), 1).await;
    assert_eq!(world.cli(&format!("plan {ATTRIBUTES} -f - --prune"), &exported).await.ok(), "No changes.\n");
    let meaning = |of: &fleet_harness::simulator::Pipeline| {
        let tokens: String = of.contents.split_whitespace().collect();
        (of.name.clone(), tokens, of.matchers.clone(), of.enabled != Some(false), of.source.clone())
    };
    assert!(world.fleet.stack().pipelines.values().map(meaning).eq(pipelines.values().map(meaning)));
    assert_eq!(world.fleet.stack().collectors, collectors);
    let filtered = world.cli("export --filter name=~(?i)node.* --filter name!=node_metrics", "").await.ok();
    assert_eq!(filtered.matches("kind: ").count(), 1, "{filtered}");
}

#[tokio::test]
async fn plan_shows_the_reach_of_an_attribute_change_and_explain_says_why() {
    let world = Setup::quick().with_attributes().start().await;
    hosts(&world, &["a", "b", "c"]).await;
    world.api.edit(&collector("c"), json!({"remoteAttributes": {"tier": "gold"}})).await;
    world.api.ready(policy("tiers", json!({"tier": "silver"}))).await;
    let tiered = |name: &str| pipeline(name).with("spec.matchers", json!([format!("tier={name}")]));
    world.api.ready(tiered("gold")).await;
    world.api.ready(tiered("silver")).await;
    world.api.until_all_ready(&collector(""), 3).await;
    world.fleet.stack().add_pipeline("left_behind").metadata = stamp("test", "gone");
    world
        .cluster
        .kubectl(&format!("create clusterrolebinding ci --user=bob --clusterrole={RELEASE}-planner"), "")
        .await
        .ok();
    world.fleet.stack().settings.read_only = true;

    let edited = tiered("gold").with("spec.contents", CONTENTS.replace("/api/prom", "/v2"));
    let input =
        files(&[policy("tiers", json!({"tier": "gold"})), edited, pipeline("rival").with("spec.name", "silver")]);
    let ran = world.cli_as("bob", &format!("plan {ATTRIBUTES} -f -"), &input).await;

    assert_eq!(ran.code, 1, "{ran:?}");
    for part in [
        "~ update gold (default/gold)",
        "+       url = \"https://prometheus.example.com/v2/push\"",
        "2 collectors (a, b)\n      ~ tier: \"silver\" -> \"gold\"",
        "+ gold: 1 -> 3 collectors (2 gain it, 0 lose it)",
        "- silver: 2 -> 0 collectors (0 gain it, 2 lose it)",
        "! Pipeline default/rival: Conflict: the name silver in Fleet belongs to the Pipeline default/silver",
        "last written by default/gone",
        "1 pipeline and 3 collectors would change: 2 calls, about 1s. Look at: 1 held change; 1 conflict.",
    ] {
        assert_has(&ran.stdout, part);
    }
    assert_eq!(
        ran.stdout.lines().filter(|line| line.starts_with("      -")).count(),
        1,
        "layout is no change: {}",
        ran.stdout
    );
    let explained = world.cli_as("bob", "explain c", "").await.ok();
    for part in [
        "tier = \"gold\", from the Collector default/c\n      overrides \"silver\", from the RemoteAttributePolicy default/tiers",
        "env = \"prod\", reported by the collector",
        "+ gold: let in by tier=\"gold\"",
        "- silver: kept out by tier=\"silver\", as tier is \"gold\"",
    ] {
        assert_has(&explained, part);
    }

    world.cluster.kubectl(&format!("create configmap fleet-freeze -n {NAMESPACE}"), "").await.ok();
    world.controller().until_metric("fleet_writes_frozen", 1.0).await;
    world.api.edit(&collector("c"), json!({"remoteAttributes": {"tier": "silver"}})).await;
    world
        .fleet
        .stack()
        .faults
        .push(Fault::on("GetCollector", Effect::Refuse("resource_exhausted", "slow down")).times(2));
    let explained: Value = world.cli_as("bob", "explain default/c --format json", "").await.ok().parse().unwrap();
    assert_eq!(
        explained["pending"],
        json!(["+ silver: it is to get this pipeline", "- gold: it is to lose this pipeline"])
    );
    assert_has(&explained["notes"].to_string(), "writes to Fleet are frozen");
    assert_has(&world.api.until_event(&collector("a"), "AttributesUpdated").await, "added tier");
    assert_has(&world.cli("completion zsh", "").await.ok(), "--max-lose");

    let misspelt = pipeline("a").with("spec.matcher", "x").to_string();
    for (user, arguments, input, code, reason) in [
        ("admin", "explain nobody", "", 1, "no collector with the ID nobody"),
        ("admin", "plan -f -", "a: [", 2, "-:1: "),
        ("admin", "plan -f -", &misspelt, 2, "did you mean matchers?"),
        ("admin", "plan -f -", &files(&[pipeline("a"), pipeline("a")]), 2, "in the files twice"),
        ("admin", "plan -f missing.yaml", "", 2, "cannot read missing.yaml"),
        ("admin", "plan --prune -f -", "# the render failed\n", 2, "the files hold no object"),
        ("admin", "export --output-dir docs", "", 2, "docs is not empty"),
        ("admin", "plan --prune", "", 2, "--prune needs -f"),
        ("admin", "export --filter team=a", "", 2, "but not team"),
        ("alice", "plan", "", 2, "cannot list pipelines"),
    ] {
        let ran = world.cli_as(user, arguments, input).await;
        assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.lines().count()), (code, "", 1), "{ran:?}");
        assert_has(&ran.stderr, reason);
    }
    let mut piped = world.command_of("admin", "export");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(tokio::task::spawn_blocking(move || piped.stdout(writer).status()).await.unwrap().unwrap().success());
    world.fleet.stack().faults.push(Fault::on("", Effect::Page(502, "<h1>Bad\nGateway</h1>")));
    let ran = world.cli("plan", "").await;
    assert_eq!(
        (ran.code, ran.stderr.as_str()),
        (2, "fleet-controller: Fleet answered unavailable (HTTP 502): Bad Gateway\n")
    );
}

/// Some of a few Pipelines, Collectors and policies, which compete for names and keys.
fn random_objects(random: &mut fastrand::Rng) -> Vec<Value> {
    let mut pick = |choices: &[&str]| choices[random.usize(..choices.len())].to_owned();
    let mut objects = Vec::new();
    for index in 0..5 {
        let attributes = json!({pick(&["tier", "team"]): pick(&["a", "b"])});
        let name = pick(&[&format!("n{index}"), &format!("n{index}"), &format!("m{index}"), "made_in_the_ui"]);
        objects.push(
            pipeline(&format!("p{index}"))
                .with("spec.name", name)
                .with("spec.matchers", json!([pick(&["tier=a", "team=b", "env=prod", "tier!=b"])]))
                .with("spec.contents", CONTENTS.replace("cloud", &pick(&["cloud", "other"])))
                .with("spec.enabled", pick(&["on", "on", "off"]) == "on")
                .with("spec.deletionPolicy", pick(&["Delete", "Delete", "Orphan"])),
        );
        objects.push(collector(&format!("h{index}")).with("spec.remoteAttributes", attributes.clone()));
        let selector = json!([pick(&["env=prod", "env=dev", "env=~.+"])]);
        let ranked = policy(&format!("r{index}"), json!({pick(&["tier", "team", "zone"]): pick(&["a", "b"])}));
        objects.push(ranked.with("spec.selector.matchers", selector).with("spec.priority", index % 2));
    }
    objects.retain(|_| random.u8(..4) > 0);
    objects
}

/// What Fleet holds, as `plan` speaks of it: pipelines by name, and attributes by collector and key.
fn state(world: &World) -> BTreeMap<String, Value> {
    let stack = world.fleet.stack();
    let pipelines = stack.pipelines.values().map(|of| (of.name.clone(), json!([of.contents, of.matchers, of.enabled])));
    let attributes = stack
        .collectors
        .values()
        .flat_map(|of| of.remote_attributes.iter().map(move |(key, value)| (format!("{} {key}", of.id), json!(value))));
    pipelines.chain(attributes).collect()
}

/// The collectors that get a pipeline, worked out apart from the product's matchers.
fn audience(state: &BTreeMap<String, Value>, name: &str) -> Vec<usize> {
    let Some(pipeline) = state.get(name).filter(|pipeline| pipeline[2] == true) else { return Vec::new() };
    let (key, value) = pipeline[1][0].as_str().unwrap().split_once('=').unwrap();
    let has = |host: usize| match key.trim_end_matches('!') {
        "env" => host < 3,
        key => state.get(&format!("h{host} {key}")).is_some_and(|found| found == value.trim_matches('"')),
    };
    (0..6).filter(|host| has(*host) != key.ends_with('!')).collect()
}

#[tokio::test]
async fn what_plan_prints_is_what_the_controller_then_does() {
    let off = json!({"pipelines": 0, "collectors": 0});
    let setup = Setup::quick().with_attributes().set("deletionBrake", off).set("lossBrake.percent", 100);
    let mut world = setup.start_without_controller().await;
    world.fleet.stack().add_pipeline("made_in_the_ui");
    for host in 0..6 {
        world.fleet.stack().register(&format!("h{host}"), &[("env", if host < 3 { "prod" } else { "dev" })]);
    }
    let (mut stored, mut changes) = (Vec::<Value>::new(), 0);
    for seed in 0..6 {
        let (objects, before) = (random_objects(&mut fastrand::Rng::with_seed(seed)), state(&world));
        let report = plan(&world, "-f - --prune", &files(&objects)).await;
        let writes = world.fleet.stack().writes();

        for old in stored.iter().filter(|old| objects.iter().all(|new| new["metadata"] != old["metadata"])) {
            world.api.try_delete(old).await.unwrap();
        }
        for object in &objects {
            world.api.apply(object.clone()).await;
        }
        // Some notes are only about what the files change.
        let without_notes = |report: &Value| report.clone().with("notes", Value::Null);
        assert_eq!(
            without_notes(&plan(&world, "", "").await),
            without_notes(&report),
            "seed {seed}: -f foretells what is stored"
        );
        world.start_controller(&[]).await;
        until_ok("the work to be done", async || {
            Some(plan(&world, "", "").await).filter(|left| left["calls"] != 0).map_or(Ok(()), Err)
        })
        .await;
        world.settle("ListCollectors").await;
        (world.controller, stored) = (None, objects);

        let (after, items) = (state(&world), |list: &Value| list.as_array().unwrap().clone());
        let mut said: BTreeMap<String, Value> = BTreeMap::new();
        for change in items(&report["pipelines"]) {
            said.insert(change["name"].as_str().unwrap().into(), change["action"].clone());
        }
        for group in items(&report["attributes"]) {
            for (id, change) in items(&group["collectors"])
                .iter()
                .flat_map(|id| items(&group["changes"]).into_iter().map(move |change| (id, change)))
            {
                said.insert(
                    format!("{} {}", id.as_str().unwrap(), change["key"].as_str().unwrap()),
                    change["to"].clone(),
                );
            }
        }
        let changed = before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key));
        let done = changed.map(|key| match (before.get(key), after.get(key)) {
            (_, value) if key.contains(' ') => (key.clone(), json!(value)),
            (None, _) => (key.clone(), json!("create")),
            (_, found) => (key.clone(), json!(if found.is_some() { "update" } else { "delete" })),
        });
        assert_eq!(said, done.collect(), "seed {seed}");
        assert_eq!(report["calls"], world.fleet.stack().writes() - writes, "seed {seed}");
        for name in before.keys().chain(after.keys()).filter(|key| !key.contains(' ') && *key != "made_in_the_ui") {
            let [had, has] = [&before, &after].map(|state| audience(state, name));
            let moved = [(&has, &had), (&had, &has)]
                .map(|(some, others)| some.iter().filter(|host| !others.contains(host)).count());
            let reach =
                items(&report["reach"]).into_iter().find(|reach| reach["pipeline"] == *name).unwrap_or_default();
            assert_eq!(
                ["gain", "lose"].map(|side| reach[side].as_u64().unwrap_or(0) as usize),
                moved,
                "seed {seed}: {name}"
            );
        }
        changes += said.len();
    }
    assert!(changes > 40, "the seeds changed only {changes} things");
}

#[tokio::test]
async fn commands_reach_the_cluster_through_a_proxy_or_past_it() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    let world = Setup::quick().start_without_controller().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let api_server = world.api.url.trim_start_matches("https://").to_owned();
    let (tunnels, mut opened) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            let mut server = tokio::net::TcpStream::connect(&api_server).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tunnels.send(head).unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    let plan = async |exempt: &str| {
        let mut command = world.command_of("admin", "plan");
        for name in ["no_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"] {
            command.env_remove(name);
        }
        command.env("HTTPS_PROXY", &proxy).env("NO_PROXY", exempt);
        fleet_harness::process::run(command, "").await.ok()
    };

    assert_has(&plan("127.0.0.1").await, "No changes");
    assert!(opened.try_recv().is_err());
    assert_has(&plan("").await, "No changes");
    assert_has(&opened.try_recv().unwrap(), "CONNECT 127.0.0.1");
}
