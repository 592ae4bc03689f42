use super::*;

/// Replacements that make a new version out of the stable text.
type Edits = &'static [(&'static str, &'static str)];

const MARK: &str = "fleet_rollout_0123456789ab";

const LOGS: &str = r#"
local.file_match "app" { path_targets = [{__path__ = "/var/log/*.log"}] }
loki.source.file "app" {
  targets    = local.file_match.app.targets
  forward_to = [loki.process.app.receiver] // loki.process.app.receiver
}
loki.process "app" {
  stage.drop { expression = "loki.process.app.receiver" }
  forward_to = [loki.write.out.receiver]
}
loki.write "out" {
  endpoint { url = "https://logs.example.com" }
}
"#;

const OTLP: &str = r#"
otelcol.receiver.otlp "in" {
  http { }
  output { logs = [otelcol.processor.transform.edit.input] }
}
otelcol.processor.transform "edit" {
  log_statements {
    context    = "log"
    statements = [`set(body, "a")`]
  }
  output { logs = [otelcol.exporter.otlphttp.out.input] }
}
otelcol.exporter.otlphttp "out" {
  client { endpoint = "https://otlp.example.com" }
}
"#;

const METRICS: &str = r#"
discovery.kubernetes "pods" { role = "pod" }
remote.kubernetes.secret "token" { name = "token" }
discovery.relabel "pods" {
  targets = discovery.kubernetes.pods.targets
  rule { regex = "a" }
}
prometheus.scrape "pods" {
  targets    = discovery.relabel.pods.output
  forward_to = [prometheus.relabel.first.receiver]
}
prometheus.relabel "first" { forward_to = [prometheus.relabel.second.receiver] }
prometheus.relabel "second" { forward_to = [prometheus.remote_write.out.receiver] }
prometheus.remote_write "out" {
  endpoint { bearer_token = remote.kubernetes.secret.token.data["a"] }
}
"#;

const NEW_STAGE: (&str, &str) = ("stage.drop {", "stage.json { }\nstage.drop {");

fn edited(text: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}

fn words(text: &str) -> String {
    text.split_whitespace().collect()
}

fn ids(text: &str) -> Vec<String> {
    let body = crate::alloy::parse(text).unwrap();
    crate::alloy::blocks(&body).map(|block| block.id().replace(MARK, "M")).collect()
}

/// The picks of a switch, each as `stable | new`, and its copies.
fn summary(contents: &str) -> Vec<String> {
    let picks = contents.split("= {stable = ").skip(1).chain(contents.split("= {unset = ").skip(1));
    let picks = picks.map(|rest| rest.split("}[coalesce").next().unwrap().replace(", new =", " |").replace(MARK, "M"));
    picks.chain(ids(&copies(contents))).collect()
}

#[test]
fn a_switch_picks_arguments_where_it_can_and_copies_where_blocks_have_changed() {
    let shared = format!("{LOGS}export \"in\" {{ value = loki.process.app.receiver }}");
    let rewired = "[loki.process.app.receiver] | [loki.process.app_M.receiver]";
    let cases: [(&str, Edits, &[&str]); 9] = [
        (
            LOGS,
            &[("expression = \"loki", "expression = \"x")],
            &[r#""loki.process.app.receiver" | "x.process.app.receiver""#],
        ),
        (LOGS, &[("logs.example", "other")], &[r#""https://logs.example.com" | "https://other.com""#]),
        (LOGS, &[NEW_STAGE], &[rewired, "loki.process.app_M"]),
        (LOGS, &[("endpoint {", "external_labels = {a = \"b\"}\nendpoint {")], &[r#"null | {a = "b"}"#]),
        (
            LOGS,
            &[("write.out.", "write.other."), ("write \"out\"", "write \"other\"")],
            &["[loki.write.out.receiver] | [loki.write.other_M.receiver]", "loki.write.other_M"],
        ),
        (
            &shared,
            &[NEW_STAGE],
            &[rewired, "loki.process.app.receiver | loki.process.app_M.receiver", "loki.process.app_M"],
        ),
        (
            OTLP,
            &[("log_statements {", "error_mode = \"ignore\"\nlog_statements {")],
            &[
                "[`set(body, \"a\")`] | []",
                "[otelcol.exporter.otlphttp.out.input] | [otelcol.processor.transform.edit_M.input]",
                "otelcol.processor.transform.edit_M",
            ],
        ),
        (METRICS, &[("regex = \"a\"", "regex = \"b\"")], &[r#""a" | "b""#]),
        (
            METRICS,
            &[
                ("[prometheus.relabel.second.receiver]", "[prometheus.remote_write.out.receiver ]"),
                ("[prometheus.relabel.first.receiver]", "[prometheus.relabel.second.receiver]"),
                ("[prometheus.remote_write.out.receiver]", "[prometheus.relabel.first.receiver]"),
            ],
            &[
                "[prometheus.relabel.first.receiver] | [prometheus.relabel.second_M.receiver]",
                "prometheus.relabel.first_M",
                "prometheus.relabel.second_M",
            ],
        ),
    ];
    for (stable, edits, expected) in cases {
        let Switch { contents, deferred } = switch(stable, &edited(stable, edits), MARK);
        let contents = contents.unwrap_or_else(|| panic!("{edits:?}: {deferred:?}"));

        assert_eq!((summary(&contents), deferred), (expected.iter().map(|line| line.to_string()).collect(), vec![]));
        assert_eq!(words(&stable_version(&contents).unwrap()), words(stable));
        assert_eq!(mark_of_switch(&contents).as_deref(), Some(MARK));
    }
}

#[test]
fn what_cannot_be_switched_is_deferred_with_its_reason() {
    let clustered = METRICS.replace("  targets    =", "clustering { enabled = true }\ntargets =");
    let repeated = format!("{LOGS}foreach \"f\" {{ template {{\na.b \"c\" {{ d = loki.process.app.receiver }}\n}} }}");
    let batched = OTLP.replace("processor.transform", "processor.attributes");
    let journal = "loki.source.journal \"j\" { forward_to = [] }\nloki.write \"out\"";
    let cases: [(&str, (&str, &str), &str); 10] = [
        (LOGS, ("loki.write \"out\"", journal), "loki.source.journal.j (it is new"),
        (&LOGS.replace("loki.write \"out\"", journal), (journal, "loki.write \"out\""), "journal.j (it is removed)"),
        (LOGS, ("endpoint {", "wal { }\nendpoint {"), "loki.write.out (it cannot stand twice"),
        (LOGS, ("stage.drop {", "stage.metrics { }\nstage.drop {"), "another label"),
        (&clustered, ("regex = \"a\"", "regex = \"b\""), "discovery.relabel.pods (collectors of one cluster"),
        (METRICS, ("data[\"a\"]", "data[\"b\"]"), "prometheus.remote_write.out (it needs a value"),
        (&repeated, ("a.b \"c\"", "a.b \"e\""), "foreach.f (it belongs to"),
        (&repeated, NEW_STAGE, "loki.process.app (a block that uses it is deferred)"),
        (&batched, ("log_statements {", "action { }\nlog_statements {"), "would restart what feeds it"),
        (LOGS, ("}", ""), "contents (a version does not parse)"),
    ];
    for (stable, edit, reason) in cases {
        let Switch { contents, deferred } = switch(stable, &edited(stable, &[edit]), MARK);

        assert_eq!((contents, deferred.len()), (None, 1), "{deferred:?}");
        assert!(deferred[0].to_string().contains(reason), "{deferred:?}");
    }
}

#[test]
fn a_block_that_uses_a_new_source_waits_for_it_and_the_rest_is_switched() {
    let new =
        edited(LOGS, &[("match \"app\"", "match \"all\""), ("match.app.", "match.all."), ("logs.example", "other")]);

    let Switch { contents, deferred } = switch(LOGS, &new, MARK);

    let parts: Vec<&str> = deferred.iter().map(|deferred| &*deferred.part).collect();
    assert_eq!(parts, ["local.file_match.all", "loki.source.file.app"]);
    assert_eq!(summary(&contents.unwrap()), [r#""https://logs.example.com" | "https://other.com""#]);
}

#[test]
fn no_collector_gets_one_version_of_a_value_and_the_other_of_what_reads_it() {
    let from_file = LOGS.replace("\"https://logs.example.com\"", "encoding.from_json(local.file.a.content).url");
    let from_file = from_file + "local.file \"a\" { filename = \"old.json\" }";
    let cases: [(&str, Edits, [&str; 2]); 2] = [
        (&from_file, &[("old.json", "new.json"), (").url", ").endpoint")], ["local.file.a", "loki.write.out"]),
        (
            METRICS,
            &[("name = \"token\"", "name = \"other\""), ("data[\"a\"]", "data[\"b\"]")],
            ["prometheus.remote_write.out", "remote.kubernetes.secret.token"],
        ),
    ];
    for (stable, edits, parts) in cases {
        let Switch { contents, deferred } = switch(stable, &edited(stable, edits), MARK);

        assert_eq!(contents, None);
        assert!(deferred.iter().map(|deferred| &*deferred.part).eq(parts), "{deferred:?}");
        assert_eq!(switch(stable, &edited(stable, &edits[..1]), MARK).deferred, []);
    }
}

#[test]
fn an_output_that_is_added_stays_absent_on_other_collectors() {
    let new = edited(OTLP, &[("output {", "output {\ntraces = [otelcol.exporter.otlphttp.out.input]\n")]);

    assert_eq!(summary(&switch(OTLP, &new, MARK).contents.unwrap()), ["null | [otelcol.exporter.otlphttp.out.input]"]);
}

#[test]
fn strings_and_comments_stay_text_however_the_file_is_saved() {
    let spaced = LOGS.replace("[loki.process.app.receiver]", "[loki . process ./* a */app.receiver]");
    for stable in [LOGS.to_owned(), format!("\u{feff}{}// the end", LOGS.replace('\n', "\r\n")), spaced] {
        let contents = switch(&stable, &edited(&stable, &[NEW_STAGE]), MARK).contents.unwrap();

        assert_eq!(contents.matches("expression = \"loki.process.app.receiver\"").count(), 2);
        assert!(
            contents.contains("// loki.process.app.receiver") && contents.contains(&format!("app_{MARK}.receiver"))
        );
        assert_eq!(words(&stable_version(&contents).unwrap()), words(&stable));
    }
    let quoting = format!("// a_{MARK}\na \"b\" {{ c = \"{MARK}\" }}");
    assert_eq!((stable_version(&quoting), mark_of_switch(&quoting), copies(&quoting)), (None, None, String::new()));
}

#[test]
fn a_trial_has_what_is_idle_and_cuts_off_or_leaves_out_the_rest() {
    const VALUES: &str = "discovery.relabel.fleet_trial_values";
    let of_logs = trial(None, LOGS, None).unwrap();
    assert!(of_logs.contains("path_targets = []") && of_logs.contains("targets    = []"), "{of_logs}");
    assert!(!of_logs.contains("loki.write.out.receiver"), "{of_logs}");
    let stand_in = "loki.relabel.fleet_trial_stand_in";
    let all = ["local.file_match.app", "loki.source.file.app", "loki.process.app", "loki.write.out", stand_in, VALUES];
    assert_eq!(ids(&of_logs), all);

    let of_an_edit = trial(Some(LOGS), &edited(LOGS, &[NEW_STAGE]), Some(MARK)).unwrap();
    assert_eq!(ids(&of_an_edit), ["loki.process.app", stand_in, VALUES, "discovery.relabel.fleet_trial_probe"]);

    let of_metrics = ids(&trial(None, METRICS, None).unwrap());
    assert!(of_metrics.iter().all(|id| !id.contains("kubernetes") && !id.contains("remote_write")), "{of_metrics:?}");
    assert!(of_metrics.contains(&"prometheus.scrape.pods".into()));
}

#[test]
fn a_listener_in_a_trial_takes_a_free_port_on_loopback() {
    let free = r#"{listen_address="127.0.0.1"listen_port=0}"#;
    for (listener, expected) in [
        ("loki.source.api \"a\" { }", format!("http{free}grpc{free}")),
        (
            "loki.source.api \"a\" { http { listen_port = 80 } }",
            r#"http{listen_port=0listen_address="127.0.0.1"}"#.into(),
        ),
        ("otelcol.receiver.otlp \"a\" { grpc { } }", r#""a"{grpc{endpoint="127.0.0.1:0"}}"#.into()),
    ] {
        let text = words(&trial(None, listener, None).unwrap());
        assert!(text.contains(&expected), "{text}");
    }
}

#[test]
fn a_trial_works_out_the_values_of_what_it_leaves_out() {
    let journal = r#"loki.source.journal "j" { path = sys.env("A") + 1 }"#;
    let first_target = "discovery.dns \"a\" { }\ndiscovery.relabel \"b\" { targets = [discovery.dns.a.targets[0]] }";

    assert!(trial(None, journal, None).unwrap().contains("sys.env(\"A\") + 1,"));
    assert!(!trial(None, first_target, None).unwrap().contains("[][0]"), "with no targets, it would fail");
}
