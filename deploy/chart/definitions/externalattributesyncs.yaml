# Generated from shared/src/resources by `REGENERATE=1 cargo test --workspace current`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: externalattributesyncs.fleetmanagement.grafana.com
spec:
  group: fleetmanagement.grafana.com
  names:
    categories:
    - fleet
    kind: ExternalAttributeSync
    plural: externalattributesyncs
    shortNames:
    - fmeas
    singular: externalattributesync
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.source.kind
      name: Source
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastSyncTime
      name: Last Sync
      type: date
    - jsonPath: .status.recordsApplied
      name: Records
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Remote attributes from an outside source.
        properties:
          spec:
            description: Attributes read from an HTTP endpoint or a database, on a schedule.
            properties:
              allowEmptyResults:
                default: false
                description: Lets a result with no usable record withdraw every attribute.
                type: boolean
              mapping:
                description: How a record becomes attributes.
                properties:
                  attributeFields:
                    additionalProperties:
                      type: string
                    description: For each attribute key, the field that holds its value.
                    maxProperties: 100
                    minProperties: 1
                    type: object
                    x-kubernetes-validations:
                    - message: keys must not be empty
                      rule: self.all(k, size(k) > 0)
                    - message: keys that start with collector. are reserved
                      rule: self.all(k, !k.startsWith('collector.'))
                    - message: field names must be 1 to 1024 characters
                      rule: self.all(k, size(self[k]) > 0 && size(self[k]) <= 1024)
                  collectorIDField:
                    description: The field that holds the collector's ID.
                    minLength: 1
                    type: string
                  requiredKeys:
                    description: A record that lacks one of these fields is skipped.
                    items:
                      minLength: 1
                      type: string
                    type: array
                required:
                - attributeFields
                - collectorIDField
                type: object
              schedule:
                description: A duration such as 5m, or five-field cron with an optional CRON_TZ= prefix.
                minLength: 1
                type: string
              selector:
                description: Which Collectors may get attributes.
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
              source:
                description: Where the records come from.
                properties:
                  http:
                    description: An endpoint that answers with JSON.
                    properties:
                      method:
                        default: GET
                        description: The request's method. No body is sent.
                        enum:
                        - GET
                        - POST
                        type: string
                      recordsPath:
                        description: >-
                          Keys joined by dots that lead to the array of records. Empty if the answer is
                          the array.
                        type: string
                      url:
                        description: The address. Credentials need https.
                        minLength: 1
                        type: string
                    required:
                    - url
                    type: object
                  kind:
                    description: Which of http and sql applies.
                    enum:
                    - HTTP
                    - SQL
                    type: string
                  secretRef:
                    description: >-
                      A Secret in this namespace. HTTP reads bearer-token, or username and password,
                      and ca.crt; SQL reads dsn.
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                      namespace:
                        description: Empty, or the namespace of this object.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                  sql:
                    description: A database query.
                    properties:
                      driver:
                        description: postgres or mysql.
                        type: string
                      query:
                        description: One statement that only reads.
                        minLength: 1
                        type: string
                    type: object
                required:
                - kind
                type: object
                x-kubernetes-validations:
                - message: kind HTTP needs http and no sql
                  rule: self.kind != 'HTTP' || (has(self.http) && !has(self.sql))
                - message: kind SQL needs sql and no http
                  rule: self.kind != 'SQL' || (has(self.sql) && !has(self.http))
                - message: secretRef needs a name
                  rule: "!has(self.secretRef) || (has(self.secretRef.name) && size(self.secretRef.name) > 0)"
            required:
            - mapping
            - schedule
            - selector
            - source
            type: object
          status:
            description: The outcome of the latest fetch.
            properties:
              conditions:
                description: Ready, Synced, Stalled and Truncated.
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
              lastHandledReconcileAt:
                description: The last value of the reconcile-requested-at annotation that was acted on.
                type: string
              lastSuccessTime:
                description: When it last gave a usable answer.
                format: date-time
                type: string
              lastSyncTime:
                description: When the source was last asked.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ownedCount:
                description: How many collectors have attributes from this sync.
                format: int32
                type: integer
              ownedKeys:
                description: >-
                  The attributes of at most 1,000 of them. The cap does not limit the sync's
                  effect.
                items:
                  description: What a sync gives to one collector.
                  properties:
                    attributes:
                      additionalProperties:
                        type: string
                      description: Its attributes.
                      type: object
                    collectorID:
                      description: The collector.
                      type: string
                  required:
                  - collectorID
                  type: object
                maxItems: 1000
                type: array
              recordsApplied:
                description: How many of them gave attributes to a selected Collector.
                format: int32
                type: integer
              recordsSeen:
                description: How many records it gave.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: ExternalAttributeSync
        type: object
    served: true
    storage: true
    subresources:
      status: {}
