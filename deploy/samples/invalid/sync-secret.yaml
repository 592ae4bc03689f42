# Refused by sync-secret: a database needs a DSN.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: ExternalAttributeSync
metadata:
  name: example
spec:
  schedule: 1h
  selector:
    matchers: ['env="prod"']
  source:
    kind: SQL
    sql: {driver: mysql, query: "SELECT id, rack FROM hosts"}
  mapping:
    collectorIDField: id
    attributeFields: {rack: rack}
