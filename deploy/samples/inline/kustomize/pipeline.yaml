apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: node
spec:
  matchers: [collector.os=linux]
  contents: // replaced by node.alloy
