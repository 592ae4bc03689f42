# Refused by otel-syntax: this is Alloy syntax.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  configType: OpenTelemetryCollector
  contents: prometheus.exporter.self "alloy" { }
