# Refused by selector-empty: it would select nothing. The schema has the same rule.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: RemoteAttributePolicy
metadata:
  name: example
spec:
  selector: {}
  attributes: {tier: gold}
