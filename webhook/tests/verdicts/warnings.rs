//! What is admitted, but hardly meant.

use fleet_shared::resources::Kind;
use fleet_webhook::admission::Facts;
use serde_json::{Value, json};

use crate::{assert_only, creation, judge, verdict};

const CONTENTS: &str = "loki.echo \"a\" { }";

#[test]
fn a_doubtful_pipeline_gets_one_warning() {
    for (mut fields, warning) in [
        (json!({"matchers": []}), "[matchers-empty]"),
        (json!({"matchers": ["query=\"a=b\"", "team=a b"]}), "write team=\"a b\" [matcher-quoting]"),
        (json!({"matchers": ["team='a'"]}), "write team=\"a\" [matcher-quoting]"),
        (json!({"source": {"type": "Kubernetes"}}), "[source-kubernetes]"),
    ] {
        fields["contents"] = json!(CONTENTS);
        assert_only(&judge(fields, Value::Null), &["Warning", warning]);
    }
}

#[test]
fn a_doubtful_selector_gets_one_warning() {
    let policy = |matcher| json!({"selector": {"matchers": [matcher]}, "attributes": {"tier": "gold"}});
    for (kind, spec, warning) in [
        (Kind::RemoteAttributePolicy, policy("env=~prod"), "set anchored: true [selector-reading]"),
        (Kind::RemoteAttributePolicy, policy("tier=gold"), "[selector-remote]"),
        (Kind::PipelineDiscovery, json!({}), "[discovery-everything]"),
    ] {
        assert_only(&verdict(creation(kind, spec), Facts::default()), &["Warning", warning]);
    }
}
