# Refused by sql-read-only: there is a second statement.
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
    secretRef: {name: cmdb}
    sql: {driver: postgres, query: "SELECT id, rack FROM hosts; DELETE FROM hosts"}
  mapping:
    collectorIDField: id
    attributeFields: {rack: rack}
