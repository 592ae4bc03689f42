# Refused by selector-ids: an ID is blank.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: RemoteAttributePolicy
metadata:
  name: example
spec:
  selector:
    collectorIDs: [edge-01, " "]
  attributes: {tier: gold}
