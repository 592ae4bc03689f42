# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: remoteattributepolicies.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: RemoteAttributePolicy
    plural: remoteattributepolicies
    shortNames:
    - fmrap
    singular: remoteattributepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.matchedCount
      name: Matched
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Remote attributes for many collectors at once.
        properties:
          spec:
            description: Attributes for every selected Collector of this namespace.
            properties:
              attributes:
                additionalProperties:
                  type: string
                description: The attributes to set.
                maxProperties: 100
                minProperties: 1
                type: object
                x-kubernetes-validations:
                - message: keys must not be empty
                  rule: self.all(k, size(k) > 0)
                - message: keys that start with collector. are reserved
                  rule: self.all(k, !k.startsWith('collector.'))
                - message: values must be at most 1024 characters
                  rule: self.all(k, size(self[k]) <= 1024)
              priority:
                default: 0
                description: >-
                  Where policies disagree on a key, the highest priority wins, then the first
                  name.
                format: int32
                type: integer
              selector:
                description: Which Collectors get the attributes.
                properties:
                  anchored:
                    description: "Read the matchers as Fleet does: escapes are processed, and an expression must match the whole value."
                    type: boolean
                  collectorIDs:
                    description: Collectors that are selected whatever the matchers say.
                    items:
                      minLength: 1
                      type: string
                    maxItems: 1000
                    type: array
                  matchers:
                    description: Tests on the collector's local attributes and on collector.id.
                    items:
                      maxLength: 200
                      minLength: 1
                      type: string
                    maxItems: 100
                    type: array
                type: object
                x-kubernetes-validations:
                - message: the selector needs at least one matcher or collector ID
                  rule: >-
                    (has(self.matchers) && size(self.matchers) > 0) || (has(self.collectorIDs) &&
                    size(self.collectorIDs) > 0)
            required:
            - attributes
            - selector
            type: object
          status:
            description: Whom the policy reaches.
            properties:
              conditions:
                description: Ready, Synced and Truncated.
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
              matchedCollectorIDs:
                description: The first 1,000 selected IDs. The cap does not limit the policy's effect.
                items:
                  type: string
                maxItems: 1000
                type: array
              matchedCount:
                description: How many Collectors are selected.
                format: int32
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: RemoteAttributePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
