//! Each check of names, types and wiring, with the words that tell an author what to do.

use fleet_webhook::contents::alloy::{Settings, Stability};
use serde_json::{Value, json};

use crate::{assert_only, judge_for};

/// Components that the cases refer to.
const AROUND: &str = r#"
loki.echo "logs" { }
prometheus.remote_write "metrics" { }
otelcol.exporter.debug "otel" { }
discovery.kubernetes "pods" { role = "pod" }
local.file "key" { filename = "/key" }
"#;

fn findings(contents: &str) -> Vec<String> {
    let settings = Settings { stability: Some(Stability::Experimental), ..Settings::default() };
    judge_for(settings, json!({"contents": format!("{}{AROUND}", contents.replace(';', "\n"))}), Value::Null)
}

/// A scrape whose second line is `line`.
fn scrape(line: &str) -> String {
    let needed = ["targets = []", "forward_to = []"].into_iter().filter(|needed| !line.starts_with(&needed[..7]));
    format!("prometheus.scrape \"a\" {{;{line};{}}}", needed.map(|needed| format!("{needed};")).collect::<String>())
}

#[track_caller]
fn assert_refused(rule: &str, cases: &[(String, &str)]) {
    for (contents, reason) in cases {
        assert_only(&findings(contents), &["Error", reason, &format!("[{rule}]")]);
    }
}

#[test]
fn arguments_and_blocks_are_those_of_the_component() {
    assert_refused(
        "alloy-argument",
        &[
            (
                scrape("scrape_intervall = \"1m\""),
                ":2:1: prometheus.scrape has no argument scrape_intervall; did you mean scrape_interval?",
            ),
            (scrape("basicauth { }"), "has no block basicauth; did you mean basic_auth?"),
            (scrape("username = \"a\""), "it belongs in the block basic_auth of prometheus.scrape"),
            (scrape("basic_auth { job_name = \"a\" }"), "it belongs directly in prometheus.scrape"),
            (scrape("basic_auth = { }"), "is a block, not an argument; write basic_auth { ... }"),
            (scrape("params { }"), "is an argument, not a block; write params = ..."),
            (scrape("basic_auth { };basic_auth { }"), ":3:1: the block basic_auth may be written only once"),
            ("loki.relabel \"a\" { }".into(), "loki.relabel needs the argument forward_to"),
            ("loki.relabel \"a\" { frward_to = [] }".into(), "did you mean forward_to?"),
            ("otelcol.exporter.otlp \"a\" { }".into(), "needs the block client"),
            ("otelcol.exporter.otlp \"a\" { client {;endpoint = \"a\";tls_config { };} }".into(), "did you mean tls?"),
            ("foreach \"a\" {;collection = [];var = \"x\";}".into(), "foreach needs the block template"),
        ],
    );
    assert_refused(
        "alloy-label",
        &[
            ("prometheus.exporter.self { }".into(), "needs a label, as in prometheus.exporter.self \"default\""),
            (scrape("basic_auth \"mine\" { }"), "takes no label"),
        ],
    );
}

#[test]
fn names_in_expressions_exist() {
    assert_refused(
        "alloy-identifier",
        &[
            (scrape("targets = discovery.kubernetes.pods.output"), "has no export output; did you mean targets?"),
            (scrape("job_name = sys.getenv(\"A\")"), "no function sys.getenv"),
            (scrape("job_name = constants.host_name"), "did you mean constants.hostname?"),
            (scrape("job_name = hostname"), ":2:12: hostname is not defined; did you mean constants.hostname?"),
            (scrape("job_name = shop"), "shop is not defined; text needs quotes"),
            (scrape("job_name = argument.team.value"), "argument.team has no argument block"),
            (scrape("job_name = argument.attributes.team"), "its only one is value"),
        ],
    );
}

#[test]
fn values_have_the_types_that_alloy_can_convert() {
    assert_refused(
        "alloy-type",
        &[
            (scrape("honor_labels = \"true\""), "must be true or false, but this is a string; leave out the quotes"),
            (scrape("sample_limit = \"many\""), "must be a number, but this is a string"),
            (scrape("job_name = [\"a\"]"), "leave out the brackets"),
            (scrape("job_name = true"), "put it in quotes"),
            (scrape("basic_auth { password = 7 }"), "must be a secret, but this is a number"),
            (scrape("params = { a = \"b\" }"), ":2:16: each item of params must be a list"),
            (scrape("targets = [discovery.kubernetes.pods.targets]"), "or use array.concat"),
            (scrape("targets = discovery.kubernetes.pods"), "add one of its exports, such as .targets"),
            (scrape("targets = array.concat([], [\"host:80\"])"), "must be a target, but this is a string"),
            (scrape("targets = array.concat({})"), "joins lists, but this is an object"),
            (scrape("forward_to = prometheus.remote_write.metrics.receiver"), "put it in brackets"),
            (
                scrape("forward_to = [loki.echo.logs.receiver]"),
                "Prometheus metrics, but this is a receiver of Loki logs",
            ),
            (scrape("forward_to = [otelcol.exporter.debug.otel.input]"), "otelcol.receiver.prometheus joins the two"),
            (scrape("job_name = \"port\" + 80"), ":2:19: + cannot be applied to a string and a number"),
            (scrape("honor_labels = 1 + 2 * 3"), "but this is a number"),
            (scrape("honor_labels = !\"a\""), "! cannot be applied to a string"),
            (scrape("job_name = string.replace(\"a\", \"b\")"), "takes 3 arguments, but is given 2"),
            (scrape("job_name = string.join(\"a\", \"b\")"), "argument 1 of string.join must be a list"),
            (scrape("job_name = constants.hostname()"), "cannot be called"),
            (scrape("job_name = sys.env"), "call it"),
            (scrape("job_name = sys.env(\"A\").b"), "a string has no field b"),
            (scrape("job_name = discovery.kubernetes.pods.targets[\"a\"].b"), "must be a number, but this is a string"),
        ],
    );
}

#[test]
fn what_alloy_converts_or_cannot_be_known_passes() {
    for line in [
        "job_name = 7",
        "sample_limit = \"4\"",
        "sample_limit = sys.env(\"N\")",
        "job_name = null",
        "job_name = local.file.key.content + \"a\"",
        "bearer_token = local.file.key.content",
        "honor_labels = 1 + 2 * 3 < 4 == true || !false && \"a\" != 1",
        "scrape_interval = \"1h30.5m\"",
        "scrape_timeout = 0",
        "body_size_limit = \"1GiB512MiB\"",
        "job_name = discovery.kubernetes.pods.targets[0][\"a\"]",
        "job_name = discovery.kubernetes[\"pods\"].anything",
        "job_name = constants[\"os\"]",
        "job_name = string.format(\"%s%d\", [], 1)",
        "targets = array.concat(discovery.kubernetes.pods.targets, [{ a = 1 }], encoding.from_json(\"[]\"))",
        "forward_to = [argument.pipeline_exports.value[\"a\"][\"b\"], null]",
    ] {
        assert_eq!(findings(&scrape(line)), [""; 0], "{line}");
    }
    let imported = "import.git \"lib\" {;repository = \"a\";path = \"b\";};lib.any \"x\" { thing = 1 };";
    assert_eq!(findings(&format!("{imported}{}", scrape("targets = lib.any.x.whatever"))), [""; 0]);
}

#[test]
fn literals_have_their_form_and_go_together() {
    let rule = |lines: &str| format!("discovery.relabel \"a\" {{;targets = [];rule {{;{lines};}};}}");
    let writer = "prometheus.remote_write \"a\" {;endpoint { url = \"a\" };endpoint {;  url = \"a\";};}";
    assert_refused(
        "alloy-value",
        &[
            (scrape("scrape_interval = \"1d\""), "write a day as \"24h\""),
            (scrape("scrape_interval = 60"), "write it with a unit"),
            (scrape("body_size_limit = \"4Mi\""), "is no size"),
            (
                scrape("scrape_interval = \"5s\""),
                "scrape_timeout, which is 10s unless it is set, cannot be above scrape_interval",
            ),
            (scrape("bearer_token_file = \"a\";basic_auth { }"), "basic_auth and bearer_token_file exclude each other"),
            (rule("action = \"dorp\""), "did you mean drop?"),
            (rule("action = \"drop\";regex = \"a(?!b)\""), "RE2 has no look-ahead"),
            (rule("source_labels = [\"a\"]"), "rule needs target_label when action is left out"),
            (
                rule("action = \"labeldrop\";target_label = \"a\""),
                "target_label cannot be set when action is labeldrop",
            ),
            (
                "loki.process \"a\" {;forward_to = [];stage.regex { expression = `(a)\\1` };}".into(),
                "no back-references",
            ),
            ("loki.relabel \"a\" {;forward_to = [];max_cache_size = null;}".into(), "cannot be null, empty or zero"),
            (writer.into(), ":3:1: this endpoint is the same as an earlier one"),
        ],
    );
    assert_eq!(findings(&rule("action = sys.env(\"A\");regex = \"(?P<1>a)(?P<1>b){,\\\\pL{999}\"")), [""; 0]);
}

#[test]
fn cycles_are_refused() {
    let process =
        |name: &str, to: &str| format!("loki.process \"{name}\" {{ forward_to = [loki.process.{to}.receiver] }};");
    assert_refused(
        "alloy-cycle",
        &[
            (process("a", "a"), "loki.process.a refers to itself"),
            (
                process("a", "b") + &process("b", "a"),
                ":2:34: this closes a cycle, which Alloy does not allow: loki.process.a -> loki.process.b -> loki.process.a",
            ),
            ("declare \"a\" { b { } };declare \"b\" { a { } }".into(), "declare.a -> declare.b -> declare.a"),
        ],
    );
    let chain: String =
        (0..5000).map(|index| process(&format!("p{index}"), &format!("p{}", (index + 1) % 5000))).collect();
    assert_only(&findings(&chain), &["loki.process.p4 -> ... -> loki.process.p0"]);
}

#[test]
fn a_pipelines_own_components_are_checked_inside_and_out() {
    let sink = "declare \"sink\" {;argument \"url\" { };argument \"tag\" { optional = true };loki.echo \"e\" { };\
        export \"input\" { value = loki.echo.e.receiver };};";
    let using = |lines: &str| format!("{sink}sink \"s\" {{;{lines};}};");
    let sending = |export: &str| using("url = 1") + &scrape(&format!("forward_to = [sink.s.{export}]"));

    assert_eq!(findings(&using("url = 1;tag = 2")), [""; 0]);
    assert_refused(
        "alloy-argument",
        &[
            (using("tag = 2"), "sink needs the argument url"),
            (using("url = 1;tga = 2"), "has no argument tga; did you mean tag?"),
            (using("url = 1;tag { }"), "takes only arguments"),
            (
                using("url = 1").replace("\"e\" { }", "\"e\" { };loki.relabel \"r\" { }"),
                "needs the argument forward_to",
            ),
        ],
    );
    assert_refused(
        "alloy-identifier",
        &[(sending("inptu"), "the declare sink has no export inptu; did you mean input?")],
    );
    assert_refused("alloy-type", &[(sending("input"), "but this is a receiver of Loki logs")]);
    assert_refused(
        "alloy-component",
        &[("declare \"otelcol\" { }".into(), "the declare otelcol hides every component")],
    );
    assert_refused("alloy-required-argument", &[("argument \"url\" { }".into(), "add optional = true")]);
    assert_eq!(findings("argument \"attributes\" { };argument \"url\" { optional = true }"), [""; 0]);
}

#[test]
fn a_declare_that_nothing_uses_only_warns() {
    let broken = "declare \"inner\" { loki.relabel \"r\" { } };declare \"outer\" { inner { } };";

    assert_only(&findings(broken), &["Warning", "fails once the declare around it is used"]);
    assert_only(&findings(&format!("{broken}outer {{ }}")), &["Error", "needs the argument forward_to"]);
}

#[test]
fn a_template_is_checked_with_the_type_of_its_variable() {
    let each = |line: &str| {
        format!(
            "foreach \"f\" {{;collection = discovery.kubernetes.pods.targets;var = \"each\";template {{;{};}};}}",
            scrape(line)
        )
    };

    assert_eq!(findings(&each("targets = [each]")), [""; 0]);
    assert_refused("alloy-type", &[(each("targets = each"), "but this is a target; put it in brackets")]);
    assert_refused("alloy-identifier", &[(each("targets = [item]"), "item is not defined")]);
}
