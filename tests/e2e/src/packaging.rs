//! The CUE definitions and the OLM bundle, which are generated from the CRDs and the chart.

use std::{fs, process::Command};

use fleet_harness::{
    process::run,
    tools::{tool, workspace},
};
use fleet_shared::{generated::assert_current, resources::Kind};

use crate::{
    prelude::*,
    rendering::{objects, program, read},
};

#[tokio::test]
async fn the_cue_definitions_are_current() {
    let (folder, mut generate) = (tempfile::tempdir().unwrap(), Command::new(tool("cue")));
    let definitions =
        Kind::ALL.map(|kind| workspace().join(format!("deploy/chart/definitions/{}.yaml", kind.plural())));
    generate.current_dir(&folder).args(["get", "crd"]).args(definitions);
    run(generate, "").await.ok();

    for file in Kind::ALL.map(|kind| format!("v1alpha1/{}.cue", kind.singular())) {
        // A manifest may leave its namespace to kubectl.
        let text = fs::read_to_string(folder.path().join(&file))
            .unwrap()
            .replace("\t\tnamespace!: string\n\t\tlabels", "\t\tnamespace?: string\n\t\tlabels");
        assert_current(&format!("deploy/cue/{file}"), &text);
    }
    let by_kind: String = Kind::ALL.map(|kind| format!("\tif kind == \"{kind}\" {{#{kind}}}\n")).concat();
    let kinds = Kind::ALL.map(|kind| format!("\"{kind}\"")).join(" | ");
    let any =
        format!("package v1alpha1\n\n// An object of any of the kinds.\n#Resource: {{\n\tkind: {kinds}\n{by_kind}}}\n");
    assert_current("deploy/cue/v1alpha1/resource.cue", &any);
}

#[tokio::test]
async fn cue_accepts_the_valid_samples_and_refuses_a_wrong_structure() {
    let vet = async |yaml: &str| program(tool("cue"), "vet -c -d #Resource ./deploy/cue/v1alpha1 yaml: -", yaml).await;
    for folder in ["valid", "rules"] {
        for file in workspace().join("deploy/samples").join(folder).read_dir().unwrap() {
            vet(&fs::read_to_string(file.unwrap().path()).unwrap()).await.ok();
        }
    }
    let mesh = objects(&read("deploy/samples/valid/mesh.yaml")).remove(0);
    for (yaml, reason) in [
        (read("deploy/samples/invalid/schema.yaml"), "spec.matcher: field not allowed"),
        (pipeline("a").with("spec.configType", "River").to_string(), "spec.configType"),
        (object("Collector", "a", json!({})).to_string(), "spec.id: field is required"),
        (mesh.with("spec.gateway.replicas", 0).to_string(), "spec.gateway.replicas: invalid value 0"),
    ] {
        let refused = vet(&yaml).await;
        assert_eq!(refused.code, 1, "{reason}");
        assert_has(&refused.stderr, reason);
    }
}

/// OLM brings the webhook's certificate to the default folder, and picks the namespace.
fn deployment(rendered: &Value) -> Value {
    let mut spec = rendered["spec"].clone();
    let pod = &mut spec["template"]["spec"];
    if pod["volumes"][0]["name"] == "certificate" {
        pod.as_object_mut().unwrap().remove("volumes");
        let container = &mut pod["containers"][0];
        container.as_object_mut().unwrap().remove("volumeMounts");
        container["env"] =
            json!([{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
        let arguments = container["args"].as_array().unwrap().iter().filter_map(Value::as_str);
        let arguments = arguments.filter(|argument| !argument.starts_with("--webhook-cert-path"));
        container["args"] = arguments.map(|argument| argument.replace(":default:", ":$(POD_NAMESPACE):")).collect();
    }
    json!({"name": rendered["metadata"]["name"], "spec": spec})
}

fn webhooks(configuration: &Value) -> Vec<Value> {
    let kind = configuration["kind"].as_str().unwrap().replace("WebhookConfiguration", "AdmissionWebhook");
    let define = |webhook: &Value| {
        let kept = [
            "admissionReviewVersions",
            "failurePolicy",
            "objectSelector",
            "reinvocationPolicy",
            "rules",
            "sideEffects",
            "timeoutSeconds",
        ];
        let start = json!({
            "type": kind, "generateName": webhook["name"], "deploymentName": WEBHOOK, "containerPort": 443, "targetPort": 9443,
            "webhookPath": webhook["clientConfig"]["service"]["path"],
        });
        kept.iter()
            .filter(|field| !webhook[**field].is_null())
            .fold(start, |all, field| all.with(field, webhook[*field].clone()))
    };
    configuration["webhooks"].as_array().unwrap().iter().map(define).collect()
}

#[tokio::test]
async fn the_olm_bundle_is_current() {
    let arguments = "deploy/chart --namespace default --values deploy/olm/values.yaml --kube-version 1.34.0";
    let rendered = objects(&program(tool("helm"), &format!("template {RELEASE} {arguments}"), "").await.ok());
    let all = |kind: &str| rendered.iter().filter(|object| object["kind"] == kind).collect::<Vec<_>>();
    let write = |path: &str, value: &Value| {
        assert_current(&format!("deploy/olm/{path}"), &serde_saphyr::to_string(value).unwrap())
    };
    let permissions = |kind: &str| {
        let grant = |binding: &Value| {
            let role =
                all(kind).into_iter().find(|role| role["metadata"]["name"] == binding["roleRef"]["name"]).unwrap();
            json!({"serviceAccountName": binding["subjects"][0]["name"], "rules": role["rules"]})
        };
        all(&format!("{kind}Binding")).into_iter().map(grant).collect::<Value>()
    };
    let owned = all("CustomResourceDefinition").into_iter().map(|crd| {
        let (names, version) = (&crd["spec"]["names"], &crd["spec"]["versions"][0]);
        write(&format!("manifests/{}.yaml", names["plural"].as_str().unwrap()), crd);
        let about = &version["schema"]["openAPIV3Schema"]["description"];
        json!({"name": crd["metadata"]["name"], "kind": names["kind"], "version": version["name"], "description": about})
    });
    let chart = objects(&read("deploy/chart/Chart.yaml")).remove(0);
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let containers =
        all("Deployment").into_iter().map(|deployment| &deployment["spec"]["template"]["spec"]["containers"][0]);
    let configurations = [all("ValidatingWebhookConfiguration"), all("MutatingWebhookConfiguration")].concat();
    let spec = json!({
        "displayName": "Fleet Management operator", "description": chart["description"], "version": chart["appVersion"],
        "maturity": "alpha", "minKubeVersion": "1.29.0", "provider": {"name": RELEASE},
        "installModes": modes.map(|mode| json!({"type": mode, "supported": mode == "AllNamespaces"})),
        "customresourcedefinitions": {"owned": owned.collect::<Value>()},
        "relatedImages": containers.map(|container| json!({"name": container["name"], "image": container["image"]})).collect::<Value>(),
        "webhookdefinitions": configurations.into_iter().flat_map(webhooks).collect::<Value>(),
        "install": {"strategy": "deployment", "spec": {
            "clusterPermissions": permissions("ClusterRole"), "permissions": permissions("Role"),
            "deployments": all("Deployment").into_iter().map(deployment).collect::<Value>(),
        }},
    });
    assert!(!spec.to_string().contains("runAsUser") && !spec.to_string().contains("fsGroup"));
    let metadata = json!({"name": format!("{RELEASE}.v{}", chart["appVersion"].as_str().unwrap())});
    let version = json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "metadata": metadata, "spec": spec});
    write(&format!("manifests/{RELEASE}.clusterserviceversion.yaml"), &version);

    let facts = [
        ("mediatype", "registry+v1"),
        ("manifests", "manifests/"),
        ("metadata", "metadata/"),
        ("package", RELEASE),
        ("channels", "alpha"),
        ("channel.default", "alpha"),
    ];
    let facts = facts.map(|(name, value)| (format!("operators.operatorframework.io.bundle.{name}.v1"), value));
    write("metadata/annotations.yaml", &json!({"annotations": facts.iter().cloned().collect::<Value>()}));
    let labels = facts.map(|(name, value)| format!("LABEL {name}={value}\n")).concat();
    assert_current(
        "deploy/olm/Dockerfile",
        &format!("FROM scratch\n{labels}COPY manifests /manifests/\nCOPY metadata /metadata/\n"),
    );
}

#[tokio::test]
async fn actionlint_accepts_the_sample_workflow_and_our_own() {
    let mut lint = Command::new(tool("actionlint"));
    // Whether shellcheck and pyflakes are installed must not change the verdict.
    lint.current_dir(workspace()).args(["-shellcheck=", "-pyflakes=", "deploy/samples/github/fleet.yaml"]);
    lint.args([".github/workflows/ci.yaml", ".github/workflows/release.yaml"]);

    assert_eq!(run(lint, "").await.ok(), "");
}
