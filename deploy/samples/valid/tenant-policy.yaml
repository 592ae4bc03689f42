# With tenancy on, this group's objects must hold team="payments".
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: TenantPolicy
metadata:
  name: payments
spec:
  subjects:
    - {kind: Group, name: payments}
  requiredMatchers: ['team="payments"']
