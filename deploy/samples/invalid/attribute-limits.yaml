# Refused by attribute-limits: Fleet takes keys of at most 100 characters.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Collector
metadata:
  name: example
spec:
  id: edge-01
  remoteAttributes:
    kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk: x
