# Refused by otel-graph: metric is no signal.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  configType: OpenTelemetryCollector
  contents: |
    receivers: {otlp: }
    exporters: {debug: }
    service:
      pipelines:
        metric:
          receivers: [otlp]
          exporters: [debug]
