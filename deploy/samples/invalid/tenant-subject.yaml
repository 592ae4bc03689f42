# Refused by tenant-subject: a ServiceAccount needs its namespace.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: TenantPolicy
metadata:
  name: example
spec:
  subjects: [{kind: ServiceAccount, name: deployer}]
  requiredMatchers: ['team="a"']
