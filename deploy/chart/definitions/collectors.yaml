# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: collectors.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: Collector
    plural: collectors
    shortNames:
    - fmcol
    singular: collector
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.id
      name: ID
      type: string
    - jsonPath: .status.collectorType
      name: Type
      type: string
    - jsonPath: .status.registered
      name: Registered
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A collector whose remote attributes this cluster manages.
        properties:
          spec:
            description: One collector, and the remote attributes that it should have.
            properties:
              deletionPolicy:
                description: What deleting an object does in Fleet.
                enum:
                - Delete
                - Orphan
                type: string
              enabled:
                description: A disabled collector is served an empty configuration. Left alone when unset.
                type: boolean
              id:
                description: The ID under which the collector registers with Fleet.
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: id cannot change
                  rule: self == oldSelf
              name:
                description: The display name in Fleet. Left alone when unset.
                type: string
              remoteAttributes:
                additionalProperties:
                  type: string
                description: Attributes of this collector. They outrank policies and yield to syncs.
                maxProperties: 100
                type: object
                x-kubernetes-validations:
                - message: keys must not be empty
                  rule: self.all(k, size(k) > 0)
                - message: keys that start with collector. are reserved
                  rule: self.all(k, !k.startsWith('collector.'))
                - message: values must be at most 1024 characters
                  rule: self.all(k, size(self[k]) <= 1024)
            required:
            - id
            type: object
          status:
            description: What the controller knows of the collector in Fleet.
            properties:
              attributeOwners:
                description: Which object supplies each of those attributes.
                items:
                  description: One attribute, and the object that supplies it.
                  properties:
                    key:
                      description: The attribute's key.
                      type: string
                    ownerKind:
                      description: The kind of the supplying object.
                      enum:
                      - Collector
                      - RemoteAttributePolicy
                      - ExternalAttributeSync
                      type: string
                    ownerName:
                      description: Its namespace/name.
                      type: string
                    value:
                      description: The attribute's value.
                      type: string
                  required:
                  - key
                  - ownerKind
                  - ownerName
                  - value
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              collectorType:
                description: Which program a collector is.
                enum:
                - Alloy
                - OpenTelemetryCollector
                - Unspecified
                type: string
              conditions:
                description: Ready and Synced, and Reconciling or Stalled while Ready is False.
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
              createdAt:
                description: When Fleet first heard of the collector.
                format: date-time
                type: string
              disableHeld:
                description: >-
                  spec.enabled was already false when this controller took over, and is not
                  applied until it changes.
                type: boolean
              effectiveRemoteAttributes:
                additionalProperties:
                  type: string
                description: The remote attributes that this cluster has set.
                type: object
              enabled:
                description: Whether the collector is enabled in Fleet.
                type: boolean
              lastHandledReconcileAt:
                description: The last value of the reconcile-requested-at annotation that was acted on.
                type: string
              lastPing:
                description: The same as updatedAt.
                format: date-time
                type: string
              localAttributes:
                additionalProperties:
                  type: string
                description: The attributes that the collector reports.
                type: object
              markedInactiveAt:
                description: When Fleet marked the collector inactive.
                format: date-time
                type: string
              name:
                description: The display name in Fleet.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              registered:
                description: Whether Fleet lists the collector.
                type: boolean
              updatedAt:
                description: >-
                  Fleet's updatedAt when this status was written. A heartbeat alone does not
                  refresh it.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: Collector
        type: object
    served: true
    storage: true
    subresources:
      status: {}
