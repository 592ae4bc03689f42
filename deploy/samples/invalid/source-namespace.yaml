# Refused by source-namespace: a Git source must say which repository.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  source: {type: Git}
  contents: prometheus.exporter.self "alloy" { }
