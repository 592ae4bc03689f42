//! The committed CRDs and their reference are those that the types give.

use fleet_shared::{
    generated::assert_current,
    resources::{Kind, crds},
};
use serde_json::Value;

#[test]
fn the_committed_crds_are_current() {
    for kind in Kind::ALL {
        let yaml = serde_saphyr::to_string(&crds::definition(kind)).unwrap();
        assert_current(&format!("deploy/chart/definitions/{}.yaml", kind.plural()), &yaml);
    }
}

/// One table row for each field below `schema`.
fn rows(path: &str, schema: &Value, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (path, list) = (format!("{path}{name}"), &field["items"]);
        let choices = field["enum"].as_array().or(list["enum"].as_array());
        let mut facts: Vec<_> =
            choices.into_iter().flatten().filter_map(Value::as_str).map(|choice| format!("`{choice}`")).collect();
        facts = vec![match (field["type"].as_str().unwrap_or_default(), facts.join(", ")) {
            ("array", choices) if choices.is_empty() => {
                format!("list of {}", list["type"].as_str().unwrap_or_default())
            }
            ("array", choices) => format!("list of {choices}"),
            ("object", _) if field["additionalProperties"].is_object() => "map of string".into(),
            (plain, choices) => {
                if choices.is_empty() {
                    plain.into()
                } else {
                    choices
                }
            }
        }];
        facts.extend(
            schema["required"].as_array().filter(|all| all.contains(&name.as_str().into())).map(|_| "required".into()),
        );
        facts.extend(field.get("default").map(|default| format!("default `{default}`")));
        let about = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        *page += &format!("| `{path}` | {} | {about} |\n", facts.join("; "));
        if !["conditions", "namespaceSelector", "resources", "tolerations"].contains(&name.as_str()) {
            rows(&format!("{path}."), field, page);
            rows(&format!("{path}[]."), list, page);
        }
    }
}

#[test]
fn the_resource_reference_is_current() {
    let mut page =
        "# Resources\n\nAll are in `fleetmanagement.grafana.com/v1alpha1`, and `kubectl get fleet` lists them.\n"
            .to_owned();
    for kind in Kind::ALL {
        let (schema, names) = (crds::schema(kind), crds::definition(kind)["spec"]["names"].take());
        let scope = if kind.is_namespaced() { "Namespaced" } else { "Cluster-scoped" };
        let [about, short] = [&schema["description"], &names["shortNames"][0]].map(|text| text.as_str().unwrap());
        page += &format!(
            "\n## {kind}\n\n{about} {scope}; short name `{short}`.\n\n| Field | Type | Meaning |\n|---|---|---|\n"
        );
        for part in ["spec", "status"] {
            rows(&format!("{part}."), &schema["properties"][part], &mut page);
        }
    }
    assert_current("docs/resources.md", &page);
}
