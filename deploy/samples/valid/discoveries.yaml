# A Collector object for each production collector.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: CollectorDiscovery
metadata:
  name: production
spec:
  selector:
    matchers: ['env="prod"']
  policy:
    onCollectorRemoved: Delete
---
# A read-only Pipeline object for each enabled pipeline.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: PipelineDiscovery
metadata:
  name: enabled
spec:
  importMode: ReadOnly
  selector:
    enabled: true
