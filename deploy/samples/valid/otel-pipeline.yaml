# Traces through the OpenTelemetry Collector.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: traces
spec:
  configType: OpenTelemetryCollector
  matchers: ['env="prod"']
  # Deleting this object leaves the pipeline in Fleet.
  deletionPolicy: Orphan
  source: {type: Git, namespace: platform/telemetry}
  contents: |
    receivers:
      otlp/traces:
        protocols:
          grpc:
    processors:
      batch/traces:
    exporters:
      otlphttp/traces:
        endpoint: https://otlp.example.com
    service:
      pipelines:
        traces/main:
          receivers: [otlp/traces]
          processors: [batch/traces]
          exporters: [otlphttp/traces]
