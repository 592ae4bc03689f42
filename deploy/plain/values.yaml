# The chart's values from which operator.yaml and certs/cert-manager.yaml are generated.
fleetManagement:
  existingSecret: fleet-management-credentials
controllers:
  collector: {enabled: true}
  remoteAttributePolicy: {enabled: true}
  externalAttributeSync: {enabled: true}
  clusterAttributes: {enabled: true}
  collectorDiscovery: {enabled: true}
crds:
  install: false
