# A collector gets attributes only if it has a Collector object. A CollectorDiscovery can make those.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Collector
metadata:
  name: edge-01
spec:
  id: edge-01
  remoteAttributes:
    tier: gold # outranks the policy below
---
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: RemoteAttributePolicy
metadata:
  name: production-defaults
spec:
  selector:
    matchers: ['env=~"prod|staging"']
    anchored: true # without this, the expression would match nonprod too
  attributes:
    tier: silver
---
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: ExternalAttributeSync
metadata:
  name: cmdb
spec:
  schedule: CRON_TZ=Europe/Berlin 0 6 * * *
  selector:
    matchers: ['env="prod"']
  source:
    kind: SQL
    secretRef: {name: cmdb} # with the key dsn
    sql:
      driver: postgres
      query: SELECT hostname, rack FROM hosts WHERE state <> 'delete'
  mapping:
    collectorIDField: hostname
    attributeFields:
      rack: rack
