//! What admission says of the cluster-scoped kinds, and of how a sync reads its answer.

use fleet_shared::resources::Kind;
use fleet_webhook::admission::Facts;
use serde_json::{Value, json};

use crate::{assert_only, creation, verdict};

fn cluster_sync(mut http: Value, secret: Value) -> Vec<String> {
    http["url"] = json!("https://cmdb.example.com");
    let spec = json!({
        "source": {"kind": "HTTP", "http": http, "secretRef": secret},
        "schedule": "24h",
        "selector": {"matchers": ["env=~prod"]},
        "mapping": {"collectorIDField": "id", "attributeFields": {"rack": "rack"}},
        "overridable": true,
    });
    verdict(creation(Kind::ClusterAttributeSync, spec), Facts::default())
}

#[test]
fn a_cluster_sync_is_always_anchored_and_has_its_secret_beside_the_controller() {
    assert_eq!(
        cluster_sync(json!({"format": "CSV", "delimiter": "\t", "paging": "Link"}), json!({"name": "s"})),
        [""; 0]
    );
    assert_only(
        &cluster_sync(json!({}), json!({"name": "s", "namespace": "default"})),
        &["controller's namespace", "[sync-secret]"],
    );
}

#[test]
fn a_field_that_would_have_no_effect_is_refused() {
    for (http, parts) in [
        (json!({"format": "CSV", "recordsPath": "a"}), ["http.recordsPath", "only the format JSON"]),
        (json!({"format": "NDJSON", "paging": "Body"}), ["http.paging", "only the format JSON"]),
        (json!({"nextField": "next"}), ["http.nextField", "needs paging: Body"]),
        (json!({"delimiter": ";"}), ["http.delimiter", "needs format: CSV"]),
        (json!({"format": "CSV", "delimiter": "\""}), ["http.delimiter", "other than a quote"]),
    ] {
        assert_only(&cluster_sync(http, json!({"name": "s"})), &parts);
    }
}
