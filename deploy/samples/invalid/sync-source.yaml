# Refused by sync-source: the token would travel without TLS.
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
    http: {url: "http://cmdb.example.com/hosts"}
    secretRef: {name: cmdb}
  mapping:
    collectorIDField: id
    attributeFields: {rack: rack}
