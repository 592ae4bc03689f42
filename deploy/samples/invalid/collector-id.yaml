# Refused by collector-id: the ID is blank.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Collector
metadata:
  name: example
spec:
  id: " "
