# Refused by poll-interval: the shortest is 1m.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: CollectorDiscovery
metadata:
  name: example
spec:
  pollInterval: 10s
