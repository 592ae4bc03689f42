//! The Pipeline that collects the metrics of one annotated workload.

use fleet_shared::{
    manifests::is_namespace_name,
    mesh::{
        Layout, OWN_ATTRIBUTES,
        alloy::{self, SPLIT_BY_SIZE, quote},
    },
    resources::{keys, namespace_selector},
    watch::Key,
};
use serde_json::{Value, json};

use super::{
    kinds::{Of, text},
    stage::Wanted,
};
use crate::fleet::digest;

/// A Deployment or StatefulSet that asks for a Pipeline.
pub(super) struct Workload<'a> {
    pub(super) kind: Of,
    pub(super) key: &'a Key,
    pub(super) outline: &'a Value,
}

impl Workload<'_> {
    /// The name of its Pipeline. The hash tells apart names that are cut, or that differ only in punctuation.
    pub(super) fn pipeline_key(&self, mesh: &Layout) -> Key {
        let hash = digest(&format!("{}/{}/{}", mesh.name, self.kind.name, self.key));
        let stem = self.key.name[..self.key.name.floor_char_boundary(40)].trim_end_matches(['.', '-']);
        Key::new(&self.key.namespace, &format!("{stem}-metrics-{}", &hash[..10]))
    }

    /// Its Pipeline, or what is wrong with its annotations.
    pub(super) fn pipeline(&self, mesh: &Layout, cluster_id: &str) -> Result<Wanted, String> {
        let key = self.pipeline_key(mesh);
        let matchers = OWN_ATTRIBUTES.into_iter().zip([cluster_id, &mesh.name, "agent"]);
        let spec = json!({
            // Several clusters can share a stack, in which a name is unique.
            "name": format!("mesh_{}_{}", key.name.replace(['.', '-'], "_"), &digest(cluster_id)[..6]),
            "contents": self.contents()?,
            "matchers": matchers.map(|(name, value)| format!("{name}={}", json!(value))).collect::<Vec<_>>(),
            "deletionPolicy": "Delete",
        });
        let owner = json!({"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": self.key.name, "uid": self.outline["uid"]});
        Ok(Wanted::new(Of::PIPELINE, key, json!({keys::MESH: mesh.name}), owner, json!({"spec": spec})))
    }

    fn contents(&self) -> Result<String, String> {
        let path = self.outline["path"].as_str().unwrap_or("/metrics");
        if !path.starts_with('/') || path.len() > 1024 {
            return Err("metrics-path must start with / and have at most 1024 bytes".into());
        }
        let selector = serde_json::from_value(self.outline["selector"].clone()).map_err(|_| "it has no selector")?;
        let [namespace, labels, job, path] =
            [&*self.key.namespace, &namespace_selector(Some(&selector))?.to_string(), &self.key.to_string(), path]
                .map(quote);
        let (owner, port, gateway) = (quote(&self.owner_pattern()), self.port_rules()?, alloy::LOCAL_GRPC);
        Ok(format!(
            r#"discovery.kubernetes "workload" {{
  role = "pod"

  namespaces {{
    names = [{namespace}]
  }}

  selectors {{
    role  = "pod"
    label = {labels}
    field = "status.phase=Running,spec.nodeName=" + sys.env("NODE_NAME")
  }}
}}

discovery.relabel "workload" {{
  targets = discovery.kubernetes.workload.targets

  rule {{
    action        = "keep"
    source_labels = ["__meta_kubernetes_pod_controller_kind", "__meta_kubernetes_pod_controller_name"]
    regex         = {owner}
  }}
{port}
  rule {{
    source_labels = ["__meta_kubernetes_pod_name"]
    target_label  = "instance"
  }}
}}

prometheus.scrape "workload" {{
  targets      = discovery.relabel.workload.output
  job_name     = {job}
  metrics_path = {path}
  forward_to   = [otelcol.receiver.prometheus.workload.receiver]
}}

otelcol.receiver.prometheus "workload" {{
  output {{
    metrics = [otelcol.processor.transform.workload.input]
  }}
}}

// Below the experimental level a scrape passes no types on, so everything would be a gauge.
otelcol.processor.transform "workload" {{
  error_mode = "ignore"

  metric_statements {{
    context    = "metric"
    statements = [`convert_gauge_to_sum("cumulative", true) where IsMatch(name, "_total$")`]
  }}

  output {{
    metrics = [otelcol.exporter.otlp.workload.input]
  }}
}}

otelcol.exporter.otlp "workload" {{
  client {{
    endpoint = "{gateway}"

    tls {{
      insecure = true
    }}
  }}
{SPLIT_BY_SIZE}}}
"#
        ))
    }

    /// Other workloads' pods can have the same labels, but not the same owner.
    fn owner_pattern(&self) -> String {
        let literal = |name: &str| name.replace('.', "\\.");
        match self.kind {
            // A ReplicaSet has its Deployment's name, cut to leave room for a hash.
            Of::DEPLOYMENT => {
                let (name, any) = (&self.key.name, if self.key.name.len() > 242 { ".*" } else { "" });
                format!("ReplicaSet;{}{any}-[a-z0-9]+", literal(&name[..name.floor_char_boundary(242)]))
            }
            _ => format!("StatefulSet;{}", literal(&self.key.name)),
        }
    }

    fn port_rules(&self) -> Result<String, String> {
        let port = text(&self.outline["port"]);
        match port.parse::<u16>() {
            // The pod need not declare the port, so the address is built. An IPv6 one needs brackets.
            Ok(number @ 1..) => Ok([("([^:]+)", "${1}"), ("(.*:.*)", "[${1}]")]
                .map(|(regex, host)| {
                    format!(
                        r#"
  rule {{
    source_labels = ["__meta_kubernetes_pod_ip"]
    regex         = "{regex}"
    replacement   = "{host}:{number}"
    target_label  = "__address__"
  }}
"#
                    )
                })
                .concat()),
            Err(_) if is_namespace_name(port) && port.len() <= 15 && port.contains(char::is_alphabetic) => Ok(format!(
                r#"
  rule {{
    action        = "keep"
    source_labels = ["__meta_kubernetes_pod_container_port_name"]
    regex         = "{port}"
  }}
"#
            )),
            _ => Err("metrics-port must be a number from 1 to 65535, or the name of a container's port".into()),
        }
    }
}
