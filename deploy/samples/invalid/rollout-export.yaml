# Refused by rollout-export: other pipelines find an export by its pipeline's name, and a canary has another.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matchers: ['env="prod"']
  rollout:
    steps: [{percent: 1}]
  contents: |
    export "region" {
      value = "eu"
    }
