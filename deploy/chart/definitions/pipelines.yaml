# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelines.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: Pipeline
    plural: pipelines
    shortNames:
    - fmp
    singular: pipeline
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.enabled
      name: Enabled
      type: boolean
    - jsonPath: .spec.paused
      name: Paused
      type: boolean
    - jsonPath: .spec.configType
      name: Config Type
      type: string
    - jsonPath: .spec.source.type
      name: Source
      type: string
    - jsonPath: .status.id
      name: Fleet ID
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A configuration pipeline in Fleet Management.
        properties:
          spec:
            description: A telemetry configuration, and the collectors that should run it.
            properties:
              configType:
                default: Alloy
                description: The language of the contents.
                enum:
                - Alloy
                - OpenTelemetryCollector
                type: string
              contents:
                description: The Alloy or OpenTelemetry Collector configuration.
                minLength: 1
                type: string
              deletionPolicy:
                description: What deleting an object does in Fleet.
                enum:
                - Delete
                - Orphan
                type: string
              enabled:
                default: true
                description: Whether Fleet hands the pipeline to collectors.
                type: boolean
              matchers:
                description: A collector gets the pipeline when all of these hold, as in env="prod".
                items:
                  maxLength: 200
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
              name:
                description: The name in Fleet, unique in the stack. Defaults to metadata.name.
                type: string
              paused:
                default: false
                description: Stops every Fleet call for this object, its deletion included.
                type: boolean
              source:
                description: Where the pipeline comes from. The type Grafana makes the object read-only.
                properties:
                  namespace:
                    description: Which repository, workspace or feature.
                    type: string
                  type:
                    description: A kind of pipeline source.
                    enum:
                    - Git
                    - Terraform
                    - Grafana
                    - Kubernetes
                    - Unspecified
                    type: string
                type: object
            required:
            - contents
            type: object
          status:
            description: What the controller knows of the pipeline in Fleet.
            properties:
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
                description: When Fleet created the pipeline.
                format: date-time
                type: string
              id:
                description: Fleet's ID of the pipeline.
                type: string
              lastHandledReconcileAt:
                description: The last value of the reconcile-requested-at annotation that was acted on.
                type: string
              lastWrite:
                description: Digests of the last write, against which drift is measured.
                properties:
                  sent:
                    description: Digest of the spec that was sent.
                    type: string
                  stored:
                    description: Digest of the contents that Fleet stored for it.
                    type: string
                required:
                - sent
                - stored
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readOnly:
                description: >-
                  The ID names a pipeline that this object has only read, so it will never delete
                  it.
                type: boolean
              revisionId:
                description: "Not set: Fleet's pipelines carry no revision."
                type: string
              source:
                description: The source as Fleet reports it.
                properties:
                  namespace:
                    description: Which repository, workspace or feature.
                    type: string
                  type:
                    description: A kind of pipeline source.
                    enum:
                    - Git
                    - Terraform
                    - Grafana
                    - Kubernetes
                    - Unspecified
                    type: string
                type: object
              updatedAt:
                description: When the pipeline last changed in Fleet.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: Pipeline
        type: object
    served: true
    storage: true
    subresources:
      status: {}
