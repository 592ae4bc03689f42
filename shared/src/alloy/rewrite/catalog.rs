//! What is known of each kind of component. One that is not listed is neither tried nor copied.

/// What a top-level block is to a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// It does nothing until it gets input, so it can stand twice.
    Transform,
    /// The same, but what it gets leaves the collector.
    Sink,
    /// A source that is harmless once it is cut off in this way.
    Source(CutOff),
    /// A component that may read, listen or connect by itself.
    Active,
    Export,
    Argument,
    /// `declare`, `import`, `foreach`, or an instance of what those define.
    Nested,
}

/// How a source is kept from reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CutOff {
    /// The argument of this name becomes an empty list.
    Targets(&'static str),
    /// Its `http` and `grpc` blocks get a free port on loopback. It listens even if they are not written.
    Server,
    /// The same for those of the two blocks that are written, which have one argument for address and port.
    Endpoints,
}

const TRANSFORMS: [&str; 34] = [
    "discovery.relabel",
    "local.file",
    "loki.enrich",
    "loki.process",
    "loki.relabel",
    "loki.secretfilter",
    "otelcol.auth.basic",
    "otelcol.auth.bearer",
    "otelcol.auth.headers",
    "otelcol.connector.count",
    "otelcol.connector.host_info",
    "otelcol.connector.servicegraph",
    "otelcol.connector.signaltometrics",
    "otelcol.connector.spanlogs",
    "otelcol.connector.spanmetrics",
    "otelcol.exporter.loki",
    "otelcol.exporter.prometheus",
    "otelcol.processor.attributes",
    "otelcol.processor.batch",
    "otelcol.processor.cumulativetodelta",
    "otelcol.processor.deltatocumulative",
    "otelcol.processor.discovery",
    "otelcol.processor.filter",
    "otelcol.processor.groupbyattrs",
    "otelcol.processor.interval",
    "otelcol.processor.memory_limiter",
    "otelcol.processor.probabilistic_sampler",
    "otelcol.processor.span",
    "otelcol.processor.tail_sampling",
    "otelcol.processor.transform",
    "otelcol.receiver.prometheus",
    "prometheus.enrich",
    "prometheus.relabel",
    "pyroscope.relabel",
];

const SINKS: [&str; 8] = [
    "loki.echo",
    "loki.write",
    "otelcol.exporter.debug",
    "otelcol.exporter.otlp",
    "otelcol.exporter.otlphttp",
    "prometheus.echo",
    "prometheus.remote_write",
    "pyroscope.write",
];

/// Alloy makes an `otelcol` component anew when any argument changes. These lose nothing by that.
const RESTART_WITHOUT_LOSS: [&str; 12] = [
    "otelcol.connector.spanlogs",
    "otelcol.exporter.loki",
    "otelcol.exporter.prometheus",
    "otelcol.processor.attributes",
    "otelcol.processor.batch",
    "otelcol.processor.filter",
    "otelcol.processor.groupbyattrs",
    "otelcol.processor.memory_limiter",
    "otelcol.processor.probabilistic_sampler",
    "otelcol.processor.resourcedetection",
    "otelcol.processor.span",
    "otelcol.processor.transform",
];

/// Arguments that people often add, with the value that Alloy takes without them. `null` gives a type's zero value.
const DEFAULTS: [(&str, &str, &str); 15] = [
    ("loki.source.api", "labels", "null"),
    ("loki.source.api", "relabel_rules", "null"),
    ("loki.source.docker", "labels", "null"),
    ("loki.source.docker", "relabel_rules", "null"),
    ("loki.source.journal", "labels", "null"),
    ("loki.source.journal", "relabel_rules", "null"),
    ("loki.write", "endpoint.headers", "null"),
    ("loki.write", "endpoint.tenant_id", "null"),
    ("loki.write", "external_labels", "null"),
    ("prometheus.remote_write", "endpoint.headers", "null"),
    ("prometheus.remote_write", "external_labels", "null"),
    ("prometheus.scrape", "job_name", "null"),
    ("prometheus.scrape", "metrics_path", "\"/metrics\""),
    ("prometheus.scrape", "scrape_interval", "\"60s\""),
    ("prometheus.scrape", "scrape_timeout", "\"10s\""),
];

/// The role of a block that no `declare` or `import` of its module defines.
pub(super) fn role(name: &str) -> Role {
    match name {
        "export" => Role::Export,
        "argument" => Role::Argument,
        "prometheus.scrape" | "pyroscope.scrape" | "loki.source.file" => Role::Source(CutOff::Targets("targets")),
        "local.file_match" => Role::Source(CutOff::Targets("path_targets")),
        "loki.source.api" | "prometheus.receive_http" => Role::Source(CutOff::Server),
        "otelcol.receiver.otlp" => Role::Source(CutOff::Endpoints),
        _ if TRANSFORMS.contains(&name) => Role::Transform,
        _ if SINKS.contains(&name) => Role::Sink,
        _ if name.starts_with("import.") || !name.contains('.') => Role::Nested,
        _ => Role::Active,
    }
}

/// Whether turning one of its wires would close its port for a moment, or drop what it has gathered.
pub(super) fn suffers_from_a_restart(name: &str) -> bool {
    name.starts_with("otelcol.") && !RESTART_WITHOUT_LOSS.contains(&name)
}

/// Whether it passes everything on unchanged once its lists of statements and conditions are empty.
pub(super) fn can_be_bypassed(name: &str) -> bool {
    ["otelcol.processor.filter", "otelcol.processor.transform"].contains(&name)
}

/// The value that stands for an argument which is not written, if that is known.
pub(super) fn default_of(component: &str, argument: &str) -> Option<&'static str> {
    // An empty list would differ from none, and restart the component on every collector.
    if component.starts_with("otelcol.") && argument.starts_with("output.") {
        return Some("null");
    }
    let entry = DEFAULTS.iter().find(|(name, path, _)| *name == component && *path == argument);
    entry.map(|(_, _, value)| *value)
}
