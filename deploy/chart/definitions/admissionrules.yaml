# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionrules.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: AdmissionRule
    plural: admissionrules
    shortNames:
    - fmar
    singular: admissionrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kinds
      name: Kinds
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An administrator's own admission rule.
        properties:
          spec:
            description: CEL tests that objects must pass, over their parsed matchers and contents.
            properties:
              action:
                default: Deny
                description: What a failed validation does.
                enum:
                - Deny
                - Warn
                - Audit
                type: string
              kinds:
                description: The kinds that the rule judges. AdmissionRule cannot be one.
                items:
                  description: One of this operator's kinds.
                  enum:
                  - Pipeline
                  - Collector
                  - RemoteAttributePolicy
                  - ExternalAttributeSync
                  - CollectorDiscovery
                  - PipelineDiscovery
                  - TenantPolicy
                  - AdmissionRule
                  type: string
                maxItems: 16
                minItems: 1
                type: array
              namespaceSelector:
                description: In which namespaces the rule applies. Absent or empty means all.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              validations:
                description: The tests.
                items:
                  description: One test.
                  properties:
                    expression:
                      description: CEL that is true for an acceptable object.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    message:
                      description: What to tell the author when it is false.
                      maxLength: 1024
                      type: string
                    messageExpression:
                      description: CEL that gives that text. If it fails, message is used.
                      maxLength: 4096
                      type: string
                  required:
                  - expression
                  type: object
                maxItems: 64
                minItems: 1
                type: array
            required:
            - kinds
            - validations
            type: object
        required:
        - spec
        title: AdmissionRule
        type: object
    served: true
    storage: true
