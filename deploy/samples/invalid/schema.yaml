# Refused by schema: the field is called matchers.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: example
spec:
  matcher: ['env="prod"']
  contents: prometheus.exporter.self "alloy" { }
