//! One span for each call to Fleet, sent over OTLP when the standard variables ask for it.

use std::{
    env,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use opentelemetry::{
    KeyValue, global,
    trace::{Span, SpanKind, Status, Tracer},
};
use opentelemetry_otlp::{SpanExporter, WithTonicConfig, tonic_types::transport::ClientTlsConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};

const SERVICE: &str = "fleet-management-operator";

/// Sends spans until it is dropped, and then those that are left.
#[derive(Debug)]
pub struct Traces(SdkTracerProvider);

impl Traces {
    /// Starts the exporter, if an endpoint is set.
    pub fn start() -> Result<Option<Self>> {
        let set = |name: String| env::var(name).ok().filter(|value| !value.is_empty());
        let otlp =
            |name| set(format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(set(format!("OTEL_EXPORTER_OTLP_{name}")));
        if otlp("ENDPOINT").is_none() {
            return Ok(None);
        }
        // The library's default is HTTP, but the Go operator's users expect gRPC.
        let exporter = match otlp("PROTOCOL").as_deref() {
            None | Some("grpc") => SpanExporter::builder()
                .with_tonic()
                .with_tls_config(ClientTlsConfig::new().with_enabled_roots())
                .build(),
            Some("http/protobuf") => SpanExporter::builder().with_http().build(),
            Some(_) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf"),
        };
        // The library's message quotes the endpoint, which can hold a password.
        let exporter = exporter.ok().context("cannot export traces; check the OTEL_EXPORTER_OTLP_* variables")?;
        let resource = Resource::builder().with_service_name(set("OTEL_SERVICE_NAME".into()).unwrap_or(SERVICE.into()));
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build();
        global::set_tracer_provider(provider.clone());
        Ok(Some(Self(provider)))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        drop(self.0.shutdown_with_timeout(Duration::from_secs(2)));
    }
}

/// Records a call that has just ended. `took` includes the wait for its turn.
pub fn call(procedure: &str, host: &str, took: Duration, error_code: Option<&'static str>) {
    let (service, method) = procedure.trim_start_matches('/').split_once('/').unwrap_or_default();
    let names = ["rpc.system", "rpc.service", "rpc.method", "server.address", "net.peer.name"];
    let values = ["connect", service, method, host, host].map(String::from);
    let tracer = global::tracer(SERVICE);
    let mut span = (tracer.span_builder(procedure.to_owned()).with_kind(SpanKind::Client))
        .with_start_time(SystemTime::now() - took)
        .with_attributes(names.into_iter().zip(values).map(|(name, value)| KeyValue::new(name, value)))
        .start(&tracer);
    if let Some(code) = error_code {
        span.set_attribute(KeyValue::new("rpc.connect_rpc.error_code", code));
        span.set_status(Status::error(code));
    }
}
