# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelinediscoveries.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: PipelineDiscovery
    plural: pipelinediscoveries
    shortNames:
    - fmpd
    singular: pipelinediscovery
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pollInterval
      name: Poll
      type: string
    - jsonPath: .spec.importMode
      name: Mode
      type: string
    - jsonPath: .status.pipelinesObserved
      name: Observed
      type: integer
    - jsonPath: .status.pipelinesManaged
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
        description: Imports Fleet's pipelines as Pipeline objects.
        properties:
          spec:
            description: Creates a Pipeline object for each pipeline that Fleet lists.
            properties:
              importMode:
                default: Adopt
                description: Whether new objects manage their pipeline or only mirror it.
                enum:
                - Adopt
                - ReadOnly
                type: string
              policy:
                description: What to do when a pipeline goes.
                properties:
                  onPipelineRemoved:
                    default: Keep
                    description: What happens to the object of a pipeline that is no longer selected.
                    enum:
                    - Keep
                    - Delete
                    type: string
                type: object
              pollInterval:
                default: 5m
                description: How often to look; at least 1m.
                type: string
              selector:
                description: Which pipelines to import. Empty means all.
                properties:
                  configType:
                    description: The language of a pipeline.
                    enum:
                    - Alloy
                    - OpenTelemetryCollector
                    type: string
                  enabled:
                    description: Only enabled, or only disabled, pipelines.
                    type: boolean
                type: object
              targetNamespace:
                description: Where to create the objects. Defaults to this namespace.
                type: string
            type: object
          status:
            description: The outcome of the latest poll.
            properties:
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
                description: The first 100 pipelines that were not imported.
                items:
                  description: A pipeline that was not imported.
                  properties:
                    crName:
                      description: The object that is in the way.
                      type: string
                    pipelineID:
                      description: The pipeline's name in Fleet.
                      type: string
                    reason:
                      description: Why.
                      enum:
                      - NotOwnedByDiscovery
                      - OwnedByOtherDiscovery
                      - NameSanitizationFailed
                      type: string
                  required:
                  - crName
                  - pipelineID
                  - reason
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - pipelineID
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
              pipelinesManaged:
                description: How many objects this discovery owns.
                format: int32
                type: integer
              pipelinesObserved:
                description: How many pipelines are selected.
                format: int32
                type: integer
              staleCount:
                description: How many of those are stale.
                format: int32
                type: integer
              stalePipelines:
                description: The names of the first 1,000 stale ones.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: PipelineDiscovery
        type: object
    served: true
    storage: true
    subresources:
      status: {}
