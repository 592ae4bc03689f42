# Refused by alloy-duplicate: two components have one name.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  contents: |
    prometheus.exporter.self "alloy" { }
    prometheus.exporter.self "alloy" { }
