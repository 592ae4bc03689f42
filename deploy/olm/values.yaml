# The chart's values from which the bundle is generated. OLM has no values, so every controller is on.
openShift: true
fleetManagement:
  existingSecret: fleet-management-credentials
controllers:
  collector: {enabled: true}
  remoteAttributePolicy: {enabled: true}
  externalAttributeSync: {enabled: true}
  clusterAttributes: {enabled: true}
  collectorDiscovery: {enabled: true}
  mesh: {enabled: true}
