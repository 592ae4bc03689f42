# An older CRD that Helm installed from crds/, and so does not own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pipelines.fleetmanagement.grafana.com}
spec:
  group: fleetmanagement.grafana.com
  scope: Namespaced
  names: {kind: Pipeline, plural: pipelines}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                contents: {type: string}
                matchers: {type: array, items: {type: string}}
