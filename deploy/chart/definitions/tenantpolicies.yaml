# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantpolicies.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: TenantPolicy
    plural: tenantpolicies
    shortNames:
    - fmtp
    singular: tenantpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.boundSubjectCount
      name: Subjects
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Confines subjects to the collectors that a matcher selects.
        properties:
          spec:
            description: Confines users, groups and service accounts to part of the fleet.
            properties:
              namespaceSelector:
                description: In which namespaces the policy applies. Absent or empty means all.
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
              requiredMatchers:
                description: Their objects must hold at least one of these matchers.
                items:
                  maxLength: 200
                  type: string
                maxItems: 100
                minItems: 1
                type: array
              subjects:
                description: Whom the policy binds.
                items:
                  description: A user, group or service account.
                  properties:
                    apiGroup:
                      description: Ignored.
                      type: string
                    kind:
                      description: User, Group or ServiceAccount.
                      type: string
                    name:
                      description: The subject's name.
                      type: string
                    namespace:
                      description: The namespace of a ServiceAccount.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-map-type: atomic
                minItems: 1
                type: array
            required:
            - requiredMatchers
            - subjects
            type: object
          status:
            description: Whether the policy can be enforced.
            properties:
              boundSubjectCount:
                description: How many subjects the policy names.
                format: int32
                type: integer
              conditions:
                description: Ready and Valid.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: TenantPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
