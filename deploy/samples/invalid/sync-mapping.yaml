# Refused by sync-mapping: the ID field is blank.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: ExternalAttributeSync
metadata:
  name: example
spec:
  schedule: 1h
  selector:
    matchers: ['env="prod"']
  source:
    kind: HTTP
    http: {url: "https://cmdb.example.com/hosts"}
  mapping:
    collectorIDField: " "
    attributeFields: {rack: rack}
