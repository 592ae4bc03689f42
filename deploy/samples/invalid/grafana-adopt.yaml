# Refused by grafana-adopt: Grafana's own pipelines are read-only.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
  annotations:
    fleetmanagement.grafana.com/import-mode: adopt
spec:
  matchers: ['env="prod"']
  source: {type: Grafana, namespace: instrumentation}
  contents: prometheus.exporter.self "alloy" { }
