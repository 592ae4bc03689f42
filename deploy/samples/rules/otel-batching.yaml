# Notes in the audit log which Collector pipelines send without batching.
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: AdmissionRule
metadata:
  name: otel-batching
spec:
  kinds: [Pipeline]
  action: Audit
  validations:
    - expression: >-
        !has(config.service) || config.service.pipelines.all(name,
        config.service.pipelines[name].?processors.orValue([]).exists(p, p.startsWith("batch")))
      message: a pipeline has no batch processor
