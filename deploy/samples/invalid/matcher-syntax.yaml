# Refused by matcher-syntax: the bracket is never closed.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env=~"(prod"']
  contents: prometheus.exporter.self "alloy" { }
