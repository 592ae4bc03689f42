# Refused by rollout: a duration has no unit for days.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  rollout:
    steps: [{percent: 1, hold: 1d}]
  contents: |
    prometheus.exporter.self "alloy" { }
