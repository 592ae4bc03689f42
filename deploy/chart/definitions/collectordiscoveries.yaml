# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: collectordiscoveries.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: CollectorDiscovery
    plural: collectordiscoveries
    shortNames:
    - fmcd
    singular: collectordiscovery
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pollInterval
      name: Poll
      type: string
    - jsonPath: .status.collectorsObserved
      name: Observed
      type: integer
    - jsonPath: .status.collectorsManaged
      name: Managed
      type: integer
    - jsonPath: .status.lastSyncTime
      name: Last Sync
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Imports Fleet's collectors as Collector objects.
        properties:
          spec:
            description: Creates a Collector object for each collector that Fleet lists.
            properties:
              includeInactive:
                default: false
                description: Also import collectors that Fleet has marked inactive.
                type: boolean
              policy:
                description: What to do when a collector goes, or a name is taken.
                properties:
                  onCollectorRemoved:
                    default: Keep
                    description: What happens to the object of a collector that is no longer selected.
                    enum:
                    - Keep
                    - Delete
                    type: string
                  onConflict:
                    default: Skip
                    description: What happens when another object has the name.
                    enum:
                    - Skip
                    type: string
                type: object
              pollInterval:
                default: 5m
                description: How often to look; at least 1m.
                type: string
              selector:
                description: Which collectors to import. Empty means all.
                properties:
                  collectorIDs:
                    description: Narrows the selection to these IDs.
                    items:
                      minLength: 1
                      type: string
                    maxItems: 1000
                    type: array
                  matchers:
                    description: Tests on the collector's attributes, read as Fleet reads them.
                    items:
                      maxLength: 200
                      minLength: 1
                      type: string
                    maxItems: 100
                    type: array
                type: object
              targetNamespace:
                description: Where to create the objects. Defaults to this namespace.
                type: string
            type: object
          status:
            description: The outcome of the latest poll.
            properties:
              collectorsManaged:
                description: How many objects this discovery owns.
                format: int32
                type: integer
              collectorsObserved:
                description: How many collectors are selected.
                format: int32
                type: integer
              conditions:
                description: Ready, Synced and TruncatedConflicts.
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
              conflicts:
                description: The first 100 collectors that were not imported.
                items:
                  description: A collector that was not imported.
                  properties:
                    collectorID:
                      description: The collector.
                      type: string
                    crName:
                      description: The object that is in the way.
                      type: string
                    reason:
                      description: Why.
                      enum:
                      - NotOwnedByDiscovery
                      - OwnedByOtherDiscovery
                      - NameSanitizationFailed
                      type: string
                  required:
                  - collectorID
                  - crName
                  - reason
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - collectorID
                x-kubernetes-list-type: map
              lastHandledReconcileAt:
                description: The last value of the reconcile-requested-at annotation that was acted on.
                type: string
              lastSuccessTime:
                description: When a poll last succeeded.
                format: date-time
                type: string
              lastSyncTime:
                description: When the last poll ran.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              staleCollectors:
                description: The IDs of the first 1,000 stale ones.
                items:
                  type: string
                type: array
              staleCount:
                description: How many of those are stale.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: CollectorDiscovery
        type: object
    served: true
    storage: true
    subresources:
      status: {}
