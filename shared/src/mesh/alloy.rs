//! The local Alloy configuration of each role.
//!
//! Fleet's pipelines cannot refer to a local component. So the secured hop stays in the local file,
//! and meets those pipelines at a port on loopback.

use std::fmt::Write;

use super::{Layout, OWN_ATTRIBUTES, pod};
use crate::addresses::FLEET_SERVICES;

/// Where an agent, or a sidecar, takes OTLP over gRPC for the gateway.
pub const LOCAL_GRPC: &str = "127.0.0.1:4317";
/// The same for OTLP over HTTP.
pub const LOCAL_HTTP: &str = "127.0.0.1:4318";
/// Where the gateway hands everything to a pipeline from Fleet.
pub const HAND_OVER: &str = "127.0.0.1:14317";

/// Part of an OTLP exporter. A gRPC receiver refuses over 4 MiB for good, and the last one on the way is not ours.
pub const SPLIT_BY_SIZE: &str = r#"
  sending_queue {
    batch {
      sizer    = "bytes"
      min_size = 1048576
      max_size = 3145728
    }
  }
"#;

/// `text` as a string literal. Everything but printable ASCII is escaped, so it can only ever be text.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            ' '..='~' => quoted.push(character),
            other => write!(quoted, "\\U{:08x}", u32::from(other)).expect("a String takes any text"),
        }
    }
    quoted + "\""
}

/// The block that enrols a `gateway` or an `agent` in Fleet. `unique` is the variable that tells replicas apart.
pub fn enrolment(mesh: &Layout, cluster_id: &str, role: &str, unique: &str) -> String {
    let own = OWN_ATTRIBUTES.into_iter().zip([cluster_id, &mesh.name, role]);
    let theirs = mesh.spec.attributes.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let attributes: String =
        own.chain(theirs).map(|(key, value)| format!("    {} = {},\n", quote(key), quote(value))).collect();
    let (prefix, folder) = (quote(&format!("{cluster_id}-{}-", mesh.named(role))), pod::CREDENTIALS);
    // Alloy adds the service's name itself, and exits if the result is no path of Fleet's.
    let mut url = String::from(r#"string.trim(string.trim_space(sys.env("FLEET_URL")), "/")"#);
    for service in FLEET_SERVICES {
        url = format!("string.trim_suffix({url}, {})", quote(service));
    }
    format!(
        r#"remotecfg {{
  url  = {url}
  id   = {prefix} + sys.env("{unique}")
  name = sys.env("POD_NAME")
  attributes = {{
{attributes}  }}

  basic_auth {{
    username      = string.trim_space(sys.env("FLEET_USERNAME"))
    password_file = "{folder}/password"
  }}
}}

"#
    )
}

/// Takes OTLP from the mesh, and hands it to a pipeline from Fleet.
pub fn gateway(mesh: &Layout) -> String {
    // Only client_ca_file makes a client's certificate mandatory.
    let tls = if mesh.spec.mtls.enabled { certificates("client_ca_file ") } else { String::new() };
    relay([":4317", ":4318"], &tls, HAND_OVER, CLEAR_TEXT)
}

/// Takes OTLP on loopback, and sends it to the gateway.
pub fn forwarder(mesh: &Layout) -> String {
    let tls = if mesh.spec.mtls.enabled { certificates("ca_file        ") } else { CLEAR_TEXT.into() };
    relay([LOCAL_GRPC, LOCAL_HTTP], "", &format!("{}:4317", mesh.host("gateway")), &tls)
}

const CLEAR_TEXT: &str = "
    tls {
      insecure = true
    }";

fn certificates(trust: &str) -> String {
    let folder = pod::CERTIFICATES;
    format!(
        r#"
    tls {{
      {trust} = "{folder}/bundle.pem"
      cert_file       = "{folder}/svid.pem"
      key_file        = "{folder}/svid.key"
      min_version     = "1.3"
      reload_interval = "1m"
    }}"#
    )
}

fn relay([grpc, http]: [&str; 2], server_tls: &str, next: &str, client_tls: &str) -> String {
    let next = quote(next);
    format!(
        r#"otelcol.receiver.otlp "mesh" {{
  grpc {{
    endpoint          = "{grpc}"
    max_recv_msg_size = "20MiB"{server_tls}
  }}

  http {{
    endpoint = "{http}"{server_tls}
  }}

  output {{
    metrics = [otelcol.exporter.otlp.mesh.input]
    logs    = [otelcol.exporter.otlp.mesh.input]
    traces  = [otelcol.exporter.otlp.mesh.input]
  }}
}}

otelcol.exporter.otlp "mesh" {{
  client {{
    endpoint = {next}{client_tls}
  }}
{SPLIT_BY_SIZE}}}
"#
    )
}
