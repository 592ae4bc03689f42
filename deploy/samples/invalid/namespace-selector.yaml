# Refused by namespace-selector: In needs values.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: TenantPolicy
metadata:
  name: example
spec:
  subjects: [{kind: Group, name: a}]
  requiredMatchers: ['team="a"']
  namespaceSelector:
    matchExpressions: [{key: team, operator: In}]
