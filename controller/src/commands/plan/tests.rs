//! What plans say, and when their check fails.

use std::{fs, sync::Arc};

use fleet_shared::{
    manifests,
    resources::{Kind, keys},
    watch::Key,
};
use serde_json::{Value, from_value, json};

use super::{forecast, inputs::Inputs, markdown, report::Report, text};
use crate::{
    commands::overlay::Overlay,
    controls::{BrakeFlags, LossLimit},
    fleet::{Mark, Provenance, RemoteCollector, RemotePipeline, Role},
    rehearsal::{ClusterCopy, FleetCopy, Rehearsal, Scene},
    settings::Options,
};

const LOSS_LIMIT: LossLimit = LossLimit { max_loss_percent: 10, max_loss_collectors: 10 };
const SINK: &str = "loki.echo \"all\" { }\nexport \"logs\" { value = loki.echo.all.receiver }\n";

fn reader(component: &str, export: &str) -> String {
    format!("{component} \"a\" {{ forward_to = [argument.pipeline_exports.value[\"sink\"][\"{export}\"]] }}\n")
}

fn object(kind: Kind, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "fleetmanagement.grafana.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn pipeline(name: &str, matcher: &str, contents: &str) -> Value {
    object(Kind::Pipeline, name, json!({"matchers": [matcher], "contents": contents}))
}

fn policy(matcher: &str, key: &str, value: &str) -> Value {
    object(Kind::ClusterAttributePolicy, key, json!({"selector": {"matchers": [matcher]}, "attributes": {key: value}}))
}

/// Ten collectors, of which six have `env=prod`, and objects that a controller has brought to rest.
struct World {
    cluster: ClusterCopy,
    fleet: FleetCopy,
}

impl World {
    fn with(objects: &[Value]) -> Self {
        let collector = |number| {
            let env = if number < 6 { "prod" } else { "dev" };
            let collector: RemoteCollector =
                from_value(json!({"id": format!("h{number}"), "localAttributes": {"env": env}})).unwrap();
            (collector.id.clone(), Arc::new(collector))
        };
        let fleet = FleetCopy { collectors: (0..10).map(collector).collect(), ..FleetCopy::default() };
        let mut rehearsal =
            Rehearsal::start(Self { cluster: ClusterCopy::default(), fleet }.inputs(objects, false).scene);
        while rehearsal.run() && !rehearsal.take_fetches().is_empty() {}
        Self { cluster: rehearsal.cluster, fleet: FleetCopy { calls: 0, ..rehearsal.fleet } }
    }

    fn edit_stored(&mut self, kind: Kind, key: &Key, patch: &Value) {
        let mut stored: Value = self.cluster.get(kind, key).unwrap().parse().unwrap();
        json_patch::merge(&mut stored, patch);
        self.cluster.put(kind, key, stored);
    }

    fn make_in_fleet(&mut self, name: &str, contents: &str) {
        let made: RemotePipeline =
            from_value(json!({"id": name, "name": name, "contents": contents, "matchers": ["env=prod"]})).unwrap();
        self.fleet.pipelines.insert(made.id.clone(), Arc::new(made));
    }

    fn inputs(&self, files: &[Value], prunes: bool) -> Inputs {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": files}).to_string()).unwrap();
        let mut overlay = Overlay::read(&[file.path().into()], "default").unwrap();
        if prunes {
            overlay.prune(true);
        }
        let kinds: Vec<Kind> = Kind::WITH_ATTRIBUTES.into_iter().chain([Kind::Pipeline]).collect();
        let mut cluster = ClusterCopy::default();
        for (kind, key, stored) in self.cluster.all() {
            cluster.put(kind, key, overlay.lay_over(kind, key, stored.parse().unwrap()).unwrap());
        }
        for kind in &kinds {
            for (key, object) in overlay.take_new(*kind) {
                cluster.put(*kind, &key, object);
            }
        }
        let scene = Scene {
            namespace: "system".into(),
            options: Options { cluster_id: "here".into(), ..Options::default() },
            kinds,
            brake: BrakeFlags { max_pipeline_deletions: 2, max_collector_deletions: 0, loss: LOSS_LIMIT },
            cluster,
            claims: Vec::new(),
            fleet: self.fleet.clone(),
        };
        Inputs { scene, edits: overlay.edits, decided: overlay.decided, gaps: Vec::new(), notes: Vec::new(), rate: 3.0 }
    }

    async fn plan(&self, files: &[Value]) -> Report {
        forecast::report(self.inputs(files, false), None).await.unwrap()
    }

    async fn plan_pruning(&self, files: &[Value]) -> Report {
        forecast::report(self.inputs(files, true), None).await.unwrap()
    }
}

#[track_caller]
fn assert_says(report: &Report, part: &str) {
    let text = text::render(report);
    assert!(text.contains(part), "wanted {part:?} in:\n{text}");
}

#[track_caller]
fn assert_fails(report: &Report, failures: &[&str]) {
    assert_eq!(report.checked(0).failures, failures, "{}", text::render(report));
    assert_eq!(report.checked(0).passed, failures.is_empty());
}

#[tokio::test]
async fn a_typo_in_a_policy_fails_the_check_until_it_carries_the_annotation_that_the_plan_prints() {
    let world = World::with(&[policy("env=prod", "tier", "gold"), pipeline("traces", "tier=gold", SINK)]);
    let mut typo = policy("env=prod", "tier", "glod");

    let report = world.plan(&[typo.clone()]).await;

    assert_fails(&report, &["1 held change", "6 collectors would lose a pipeline, and --max-lose is 0"]);
    assert_eq!([5, 6].map(|most| report.checked(most).failures.len()), [2, 1]);
    assert_says(&report, "the edit would take the pipeline traces from 6 of 6 collectors");
    let (name, approval) = report.held[0].annotation.as_ref().unwrap().split_once(": ").unwrap();
    typo["metadata"]["annotations"][name] = approval.into();
    assert_fails(&world.plan(&[typo]).await, &[]);
}

#[tokio::test]
async fn an_edit_of_contents_counts_the_collectors_that_it_reaches() {
    let world = World::with(&[pipeline("a", "env=prod", SINK), pipeline("b", "env=~.+", SINK)]);
    let edited = SINK.replace("all", "every");

    let one = world.plan(&[pipeline("a", "env=prod", &edited)]).await;
    let both = world.plan(&[pipeline("a", "env=prod", &edited), pipeline("b", "env=~.+", &edited)]).await;

    assert_says(&one, "1 pipeline and 6 collectors would change");
    assert_says(&both, "2 pipelines and 10 collectors would change");
    assert_fails(&both, &[]);
}

#[tokio::test]
async fn no_changes_is_said_only_if_nothing_stands_in_the_way() {
    let mut world = World::with(&[pipeline("a", "env=prod", SINK)]);
    world.make_in_fleet("taken", SINK);
    assert_says(&world.plan(&[pipeline("a", "env=prod", SINK)]).await, "No changes.");

    for (file, why) in
        [(pipeline("taken", "env=prod", SINK), "did not make"), (pipeline("b", "env=~(", SINK), "refused")]
    {
        let report = world.plan(&[file]).await;

        assert_fails(&report, &["1 conflict"]);
        assert_says(&report, why);
        assert_eq!(report.headline().0, "This plan is not clean.");
    }
}

#[tokio::test]
async fn a_renamed_object_is_a_conflict_unless_the_old_one_goes_and_a_renamed_pipeline_is_no_loss() {
    let named = |object: &str, name: &str| {
        let mut pipeline = pipeline(object, "env=prod", SINK);
        pipeline["spec"]["name"] = name.into();
        pipeline
    };
    let world = World::with(&[named("old", "logs")]);

    assert_fails(&world.plan(&[named("new", "logs")]).await, &["1 conflict"]);
    assert_says(&world.plan_pruning(&[named("new", "logs")]).await, "No changes.");
    for renamed in [named("old", "other"), named("new", "other")] {
        let report = world.plan_pruning(&[renamed]).await;
        assert_says(&report, "- delete logs");
        assert_fails(&report, &[]);
    }
}

#[tokio::test]
async fn each_broken_dependency_fails_the_check_and_names_its_reader() {
    let sink = pipeline("sink", "env=~.+", SINK);
    let mut world = World::with(std::slice::from_ref(&sink));
    world.make_in_fleet("made_in_the_ui", &reader("loki.process", "logs"));
    assert_fails(&world.plan(std::slice::from_ref(&sink)).await, &[]);

    for (file, why) in [
        (
            pipeline("a", "env=prod", &reader("loki.process", "log")),
            "! a reads the export log of sink, which has none; did you mean logs?",
        ),
        (
            pipeline("a", "env=prod", &reader("prometheus.relabel", "logs")),
            "! a sends Prometheus metrics to the export logs of sink, which takes Loki logs",
        ),
        (
            pipeline("sink", "env=dev", SINK),
            "! made_in_the_ui reads from sink, which is missing on 6 collectors that it reaches, such as h0; this change narrows it",
        ),
    ] {
        let report = world.plan(&[file]).await;
        assert_says(&report, why);
        assert_eq!(report.checked(10).failures, ["1 broken dependency"]);
    }
    let deleted = world.plan_pruning(&[pipeline("other", "env=prod", "a { }")]).await;
    assert_says(&deleted, "! made_in_the_ui reads from sink, and Fleet has no such pipeline; this change deletes it");
}

#[tokio::test]
async fn a_missing_attribute_is_a_warning_unless_the_pipeline_has_a_default() {
    let world = World::with(&[policy("env=prod", "rack", "r1")]);
    let injected = r#"argument.attributes.value["rack"]"#;

    let bare = world.plan(&[pipeline("a", "env=~.+", &format!("a {{ b = {injected} }}"))]).await;
    let guarded = world.plan(&[pipeline("a", "env=~.+", &format!("a {{ b = coalesce({injected}, \"x\") }}"))]).await;

    assert_says(&bare, "~ a reads the attribute rack, which is missing on 4 collectors that it reaches, such as h6");
    assert_fails(&bare, &[]);
    assert!(guarded.dependencies.is_empty());
}

#[tokio::test]
async fn a_selector_that_waits_for_a_remote_attribute_is_told_so() {
    let world = World::with(&[policy("env=prod", "tier", "gold")]);
    let namespaced = object(Kind::RemoteAttributePolicy, "p", policy("tier=gold", "rack", "r1")["spec"].take());

    let report = world
        .plan(&[policy("tier=gold", "zone", "a"), namespaced, object(Kind::Collector, "c", json!({"id": "h0"}))])
        .await;

    let why = "collectors have tier only as a remote attribute, and selectors see local ones";
    assert_eq!(report.notes.iter().filter(|note| note.ends_with(why)).count(), 2, "{:?}", report.notes);
}

#[test]
fn a_rehearsal_rewrites_a_collectors_status_only_if_more_than_its_copies_change() {
    let tier = |value: &str| {
        let spec = json!({"selector": {"matchers": ["env=prod"]}, "attributes": {"tier": value}});
        object(Kind::RemoteAttributePolicy, "tier", spec)
    };
    let collector = |id: &str| object(Kind::Collector, id, json!({"id": id}));
    let world = World::with(&[tier("silver"), collector("h0"), collector("h1")]);
    let renamed = object(Kind::Collector, "h1", json!({"id": "h1", "name": "one"}));

    let mut rehearsal = Rehearsal::start(world.inputs(&[tier("gold"), renamed], false).scene);
    assert!(rehearsal.run());

    let in_fleet = |id: &str| rehearsal.fleet.collectors[id].effective("tier");
    let in_status = |id: &str| {
        let stored: Value = rehearsal.cluster.get(Kind::Collector, &Key::new("default", id)).unwrap().parse().unwrap();
        stored["status"]["effectiveRemoteAttributes"]["tier"].clone()
    };
    assert_eq!(["h0", "h1"].map(in_fleet), ["gold", "gold"]);
    assert_eq!(["h0", "h1"].map(in_status), ["silver", "gold"]);
}

#[tokio::test]
async fn a_sync_that_is_not_fetched_fails_the_check_only_where_it_could_hide_a_change() {
    let spec = json!({
        "source": {"kind": "HTTP", "http": {"url": "https://example.com"}},
        "schedule": "1h",
        "selector": {"matchers": ["env=prod"]},
        "mapping": {"collectorIDField": "id", "attributeFields": {"rack": "rack"}},
    });
    let sync = object(Kind::ClusterAttributeSync, "racks", spec);
    let mut world = World::with(std::slice::from_ref(&sync));
    assert_fails(&world.plan(&[sync]).await, &["not planned: ClusterAttributeSync"]);

    let fetched = json!({"status": {"lastSuccessTime": "2026-01-01T00:00:00Z"}});
    world.edit_stored(Kind::ClusterAttributeSync, &Key::new("", "racks"), &fetched);

    assert_fails(&world.plan(&[policy("env=prod", "tier", "gold")]).await, &[]);
    let contested = world.plan(&[policy("env=prod", "rack", "r1")]).await;
    assert_says(&contested, "what the ClusterAttributeSync racks would set is not known without --fetch");
}

#[tokio::test]
async fn a_wave_of_deletions_is_planned_to_its_end_with_a_word_on_the_brake() {
    let all = ["a", "b", "c", "d"].map(|name| pipeline(name, "env=prod", SINK));
    let world = World::with(&all);

    let wave = world.plan_pruning(&all[..1]).await;

    assert_eq!((wave.pipelines.len(), wave.calls), (3, 3));
    assert_says(&wave, "trip the brake");
    assert!(world.plan_pruning(&all[..2]).await.notes.is_empty());
}

#[tokio::test]
async fn moving_a_pipeline_to_another_namespace_takes_it_away_for_a_while() {
    let world = World::with(&[pipeline("a", "env=prod", SINK)]);
    let mut moved = pipeline("a", "env=prod", SINK);
    moved["metadata"]["namespace"] = "elsewhere".into();

    let report = world.plan_pruning(&[moved]).await;

    assert_says(&report, "a is deleted and made again");
    assert_fails(&report, &["6 collectors would lose a pipeline, and --max-lose is 0"]);
}

#[tokio::test]
async fn a_wrong_cluster_id_fails_the_check_even_where_it_makes_no_conflict() {
    let mut inputs = World::with(&[pipeline("a", "env=prod", SINK)]).inputs(&[policy("env=x", "tier", "a")], true);
    inputs.scene.options.cluster_id = "forgotten".into();

    let report = forecast::report(inputs, None).await.unwrap();

    assert_says(&report, "add --cluster-id here");
    assert_fails(&report, &["not planned: the cluster ID"]);
}

#[tokio::test]
async fn a_rolled_back_pipeline_stays_as_it_is_unless_it_is_deleted_or_decided_on() {
    let mut world = World::with(&[pipeline("a", "env=prod", SINK)]);
    let mut failed = pipeline("a", "env=prod", "bad { }");
    failed["spec"]["rollout"] = json!({"steps": [{"percent": 1}]});
    let mut spec = failed.clone();
    manifests::conform(Kind::Pipeline, &mut spec);
    let rolled_back = json!({"spec": spec["spec"], "status": {"rollout": {"phase": "RolledBack"}}});
    world.edit_stored(Kind::Pipeline, &Key::new("default", "a"), &rolled_back);

    assert_says(
        &world.plan(std::slice::from_ref(&failed)).await,
        "was rolled back, and Fleet keeps its stable version",
    );
    assert!(!world.plan(std::slice::from_ref(&failed)).await.changes);
    assert_says(&world.plan_pruning(&[policy("env=x", "tier", "a")]).await, "- delete a");
    failed["metadata"]["annotations"] = json!({keys::ROLLOUT_PROMOTE: "1"});
    assert_fails(&world.plan(&[failed]).await, &["not planned: a decision on a rollout"]);
}

#[tokio::test]
async fn a_revert_during_a_rollout_takes_the_canary_away() {
    let stable = pipeline("a", "env=prod", SINK);
    let mut world = World::with(std::slice::from_ref(&stable));
    let mark = Mark::of_key("fleet_rollout_0123456789ab").unwrap();
    let mut canary = RemotePipeline::clone(world.fleet.pipelines.values().next().unwrap());
    canary.id = "canary".into();
    canary.name = mark.companion_name("a", Role::Canary);
    canary.matchers.push("fleet_rollout_0123456789ab=~\".+\"".into());
    let name = canary.name.clone();
    let provenance = Provenance { uid: "u", generation: 2, pipeline: &name, role: Role::Canary };
    canary.set_full_stamp("here", &Key::new("default", "a"), provenance);
    world.fleet.pipelines.insert(canary.id.clone(), Arc::new(canary));

    assert_says(&world.plan(&[stable]).await, &format!("- delete {name}"));
}

/// The lines of Markdown that are outside fenced blocks, by CommonMark's rule for closing one.
fn outside_fences(markdown: &str) -> String {
    let mut open: Option<usize> = None;
    let mut outside = String::new();
    for line in markdown.split(['\n', '\r']) {
        let run = line.trim_start().chars().take_while(|c| *c == '`').count();
        match open {
            None if run >= 3 => open = Some(run),
            None => outside += &format!("{line}\n"),
            Some(length) if run >= length && line.trim().len() == run => open = None,
            Some(_) => {}
        }
    }
    assert_eq!(open, None);
    outside
}

#[tokio::test]
async fn a_comment_keeps_users_text_in_code_blocks_and_secrets_out() {
    let hostile = "// @everyone <img src=x>\n```\n`````\r```\n@everyone\u{1b}[2J\npassword = \"hunter2\"\n";
    let mut named = pipeline("a", "env=prod", hostile);
    named["spec"]["name"] = "x\n```\n@everyone".into();

    let comment = markdown::render(
        &World::with(&[policy("env=prod", "tier", "a")])
            .plan(&[named, policy("env=prod", "tier", "\n```\n@everyone")])
            .await,
    );

    assert_eq!(comment.matches("@everyone").count(), 5, "{comment}");
    assert!(!outside_fences(&comment).contains("everyone"), "{comment}");
    assert!(!comment.contains("hunter2") && !comment.contains('\u{1b}'), "{comment}");
}

#[tokio::test]
async fn a_comment_on_a_huge_change_fits_and_still_shows_what_fails() {
    let mut world = World::with(&[pipeline("kept", "env=prod", SINK)]);
    world.make_in_fleet("taken", SINK);
    let contents = format!("// {}\n", "`é".repeat(300)).repeat(30) + &format!("// {}\n", "`".repeat(500));
    let mut files: Vec<_> = (0..150).map(|number| pipeline(&format!("p{number}"), "env=prod", &contents)).collect();
    files.push(pipeline("taken", "env=prod", SINK));
    let mut report = world.plan(&files).await;
    report.check = Some(report.checked(0));

    let comment = markdown::render(&report);

    assert!((40_000..65_536).contains(&comment.len()), "{}", comment.len());
    let outside = outside_fences(&comment);
    assert!(outside.contains("The check fails: 1 conflict.") && outside.contains("more did not fit"), "{outside}");
    assert!(comment.contains("! Pipeline default/taken: Conflict"));
}

#[tokio::test]
async fn an_edit_that_would_be_held_fails_the_check_until_it_carries_the_annotation_that_the_plan_prints() {
    let world = World::with(&[pipeline("a", "env=prod", SINK)]);
    let mut moved = pipeline("a", "env=dev", SINK);

    let report = world.plan(std::slice::from_ref(&moved)).await;

    assert_eq!(report.checked(100).failures, ["1 held change"]);
    assert_says(&report, "the edit would take a from 6 of 6 collectors");
    let (name, approval) = report.held[0].annotation.as_ref().unwrap().split_once(": ").unwrap();
    moved["metadata"]["annotations"] = json!({name: approval});
    assert_fails(&world.plan(std::slice::from_ref(&moved)).await, &[]);
    moved["spec"]["matchers"] = json!(["env=prd"]);
    assert_eq!(world.plan(&[moved]).await.checked(100).failures, ["1 held change"]);
}
