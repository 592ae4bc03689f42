# Refused by import-mode: the value is spelt read-only.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
  annotations:
    fleetmanagement.grafana.com/import-mode: ReadOnly
spec:
  matchers: ['env="prod"']
  contents: prometheus.exporter.self "alloy" { }
