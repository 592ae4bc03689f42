# Refused by source-address: the host is inside the cluster.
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
    http: {url: "http://cmdb.inventory.svc/hosts"}
  mapping:
    collectorIDField: id
    attributeFields: {rack: rack}
