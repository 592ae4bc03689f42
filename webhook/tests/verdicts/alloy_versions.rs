//! How the fleet's version and stability level change a verdict.

use fleet_shared::resources::{Kind, keys::ALLOY_VERSION};
use fleet_webhook::{
    admission::{Facts, Request},
    contents::alloy::{Settings, Stability},
};
use serde_json::{Value, json};

use crate::{assert_only, judge_for, pipeline, verdict};

/// Added in 1.13.
const NEW: &str = "prometheus.echo \"a\" { }\n";
const NEVER_SEEN: &str = "loki.teleport \"a\" { }";

fn running(version: &str) -> Settings {
    Settings { version: version.parse().ok(), ..Settings::default() }
}

fn findings(version: &str, contents: &str) -> Vec<String> {
    judge_for(running(version), json!({"contents": contents}), Value::Null)
}

#[test]
fn a_known_version_is_judged_exactly() {
    assert_eq!(findings("v1.13.1", NEW), [""; 0]);
    assert_only(&findings("1.9", NEW), &["Error", "needs Alloy 1.13 or later", "judged for Alloy 1.9", ALLOY_VERSION]);
    assert_only(&findings("1.18", NEVER_SEEN), &["Error", "no component loki.teleport", ALLOY_VERSION]);
}

#[test]
fn without_a_version_a_name_is_refused_only_if_a_mistake_explains_it() {
    assert_eq!(findings("", NEW), [""; 0]);
    assert_only(&findings("", NEVER_SEEN), &["Warning", "a newer one may have it"]);
    assert_only(&findings("", "loki.echo \"a\" { colour = 1 }"), &["Warning", "a newer one may have it"]);
    for (contents, reason) in [
        ("loki.ecoh \"a\" { }", "did you mean loki.echo?"),
        ("otelcol.exporter.logging \"a\" { }", "was removed in Alloy 1.5"),
        ("export \"a\" { value = sys.teleport() }", "no function sys.teleport; Alloy has sys.env"),
    ] {
        assert_only(&findings("", contents), &["Error", reason, ALLOY_VERSION]);
    }
}

#[test]
fn what_only_older_releases_load_is_a_warning_until_none_loads_it_all() {
    let large_batches = "otelcol.processor.batch \"a\" {\n  send_batch_size = 8000\n  output { }\n}\n";

    assert_only(&findings("", large_batches), &["Warning", "3000 unless it is set", "stops Alloy 1.11 to 1.18"]);
    assert_eq!(findings("1.10", large_batches), [""; 0]);
    assert_only(
        &findings("", &format!("{large_batches}{NEW}")),
        &["Error", ":2:3:", "line 5 stops the releases before"],
    );
}

#[test]
fn beyond_the_table_unknown_names_only_warn() {
    for contents in [NEVER_SEEN, "loki.ecoh \"a\" { }", "export \"a\" { value = sys.teleport() }"] {
        assert_only(&findings("1.40", contents), &["Warning", "Alloy 1.40 may have it"]);
    }
    assert_only(&findings("1.40", "local.file \"a\" { filename = [] }"), &["Error", "[alloy-type]"]);
}

#[test]
fn the_annotation_overrides_the_flag() {
    let annotated = |version: &str| {
        let mut object = pipeline(json!({"contents": NEW}));
        object["metadata"]["annotations"] = json!({ALLOY_VERSION: version});
        verdict(
            Request::create(Kind::Pipeline, "default", object),
            Facts { alloy: running("1.18"), ..Facts::default() },
        )
    };

    assert_only(&annotated("1.9.2"), &["Error", "needs Alloy 1.13"]);
    assert_only(&annotated("latest"), &["Error metadata.annotations", "like 1.18", "[alloy-version]"]);
}

#[test]
fn stability_warns_until_the_level_is_known() {
    let at = |stability, contents: &str| {
        judge_for(Settings { stability, ..running("1.18") }, json!({"contents": contents}), Value::Null)
    };
    let experimental = "export \"a\" { value = array.group_by([], \"a\", true) }";
    let preview = "otelcol.receiver.filelog \"a\" {\n  include = [\"a\"]\n  output { }\n}";
    let community = "otelcol.exporter.googlecloud \"a\" { }";

    assert_only(&at(None, experimental), &["Warning", "--stability.level=experimental", "[alloy-stability]"]);
    assert_only(&at(Some(Stability::PublicPreview), experimental), &["Error", "--alloy-stability"]);
    assert_only(&at(Some(Stability::GenerallyAvailable), preview), &["Error", "--stability.level=public-preview"]);
    assert_eq!(
        [at(Some(Stability::PublicPreview), preview), at(Some(Stability::Experimental), experimental)].concat(),
        [""; 0]
    );
    assert_only(
        &at(Some(Stability::Experimental), community),
        &["Warning", "community component", "[alloy-community]"],
    );
    assert_only(&at(None, "export \"a\" { value = env(\"A\") }"), &["Warning", "use sys.env", "[alloy-deprecated]"]);
}
