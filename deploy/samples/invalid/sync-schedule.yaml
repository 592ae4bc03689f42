# Refused by sync-schedule: February has no 30th.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: ExternalAttributeSync
metadata:
  name: example
spec:
  schedule: 0 0 30 2 *
  selector:
    matchers: ['env="prod"']
  source:
    kind: HTTP
    http: {url: "https://cmdb.example.com/hosts"}
  mapping:
    collectorIDField: id
    attributeFields: {rack: rack}
