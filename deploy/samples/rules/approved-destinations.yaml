# Telemetry goes to our own endpoints only: https://*.example.com, or *.example.com:PORT for gRPC. An address that is
# computed on the collector is refused too, and so are a proxy, a module from elsewhere and any other kind of exporter.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: approved-destinations
spec:
  kinds: [Pipeline]
  validations:
    - expression: >-
        blocks.filter(b, b.name.matches(r"^(prometheus\.remote_write|(prometheus|loki|pyroscope)\.write.*)$")).all(b,
        b.blocks.filter(e, e.name == "endpoint").all(e,
        !e.attributes.exists(name, name.startsWith("proxy_")) && e.attributes.?url.orValue(null) != null &&
        e.attributes.url.matches(r"^https://[a-z0-9.-]+\.example\.com(:[0-9]+)?(/|$)")))
      message: telemetry may be sent only to https://*.example.com
    - expression: >-
        blocks.filter(b, b.name in ["otelcol.exporter.otlp", "otelcol.exporter.otlphttp"]).all(b,
        ([b] + b.blocks.filter(c, c.name == "client")).all(part, !has(part.attributes.proxy_url) &&
        part.attributes.filter(name, name.endsWith("endpoint")).all(name, part.attributes[name] != null &&
        part.attributes[name].matches(r"^(https://[a-z0-9.-]+\.example\.com(:[0-9]+)?(/|$)|[a-z0-9.-]+\.example\.com:[0-9]+$)"))))
      message: an OTLP exporter may send only to *.example.com
    - expression: >-
        blocks.all(b, !b.name.startsWith("otelcol.exporter.") ||
        b.name.split(".")[2] in ["otlp", "otlphttp", "prometheus", "loki", "debug"])
      message: of the otelcol exporters, only otlp, otlphttp, prometheus, loki and debug are approved
    - expression: '!blocks.exists(b, b.name.startsWith("import.") && (b.name != "import.string" || b.attributes.?content.orValue(null) == null))'
      message: a module from elsewhere could send anywhere; write its components into the pipeline
    - expression: >-
        config.?exporters.orValue(null) == null || config.exporters.all(id, id.split("/")[0] in ["debug", "nop"] ||
        (id.split("/")[0] in ["otlp", "otlp_grpc", "otlphttp", "otlp_http", "prometheusremotewrite"] &&
        config.exporters[id] != null && !has(config.exporters[id].proxy_url) &&
        config.exporters[id].filter(name, name.endsWith("endpoint")).all(name,
        config.exporters[id][name].matches(r"^(https://[a-z0-9.-]+\.example\.com(:[0-9]+)?(/|$)|[a-z0-9.-]+\.example\.com:[0-9]+$)"))))
      message: a Collector's exporters must be OTLP or remote write, and send only to *.example.com
