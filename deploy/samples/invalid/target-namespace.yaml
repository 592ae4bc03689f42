# Refused by target-namespace: that is no namespace name.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: PipelineDiscovery
metadata:
  name: example
spec:
  targetNamespace: Team_A
