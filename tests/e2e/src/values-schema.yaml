# Where the chart's schema says more than the type of a default does. `also` adds values that have no default.
# An umbrella chart passes `global` on, and the `enabled` of its condition.
"": {also: {global: &open {type: object}, enabled: {type: boolean}}}
fleetManagement: {also: {apiBurst: {type: integer}}}
fleetManagement.username: &word {type: [string, integer]}
fleetManagement.apiRatePerSecond: {type: number}
fleetManagement.existingSecret: {type: [string, object], additionalProperties: false, properties: {name: {type: string}}}
resyncInterval: &duration {type: string, pattern: '^([0-9]*\.?[0-9]+(ns|us|ms|s|m|h))+$'}
leaderElection.leaseDuration: *duration
leaderElection.renewDeadline: *duration
leaderElection.retryPeriod: *duration
drift: {enum: [repair, report]}
defaultDeletionPolicy: {enum: [Delete, Orphan]}
deletionBrake.pipelines: &count {type: integer, minimum: 0}
deletionBrake.collectors: *count
lossBrake.percent: {type: integer, minimum: 0, maximum: 100}
lossBrake.collectors: *count
controllers.externalAttributeSync.sourceTargetRate: {type: number}
image.tag: &tag {type: [string, number]}
webhook.image.tag: *tag
image.pullPolicy: &pull {enum: [Always, IfNotPresent, Never]}
webhook.image.pullPolicy: *pull
updateStrategy: *open
resources: *open
webhook.resources: *open
podSecurityContext: *open
securityContext: *open
healthProbe.liveness: *open
healthProbe.readiness: *open
logging.level: {anyOf: [{enum: [debug, info, warn, error, panic]}, {type: integer, minimum: 1}]}
podDisruptionBudget: {also: {maxUnavailable: &share {type: [string, integer, "null"]}}}
podDisruptionBudget.minAvailable: *share
webhook.podDisruptionBudget.maxUnavailable: *word
# Not a number, which would make 1.10 into 1.1.
webhook.alloyVersion: {type: string, pattern: '^(v?[0-9]+\.[0-9]+(\.[0-9].*)?)?$'}
webhook.alloyStability: {enum: ["", generally-available, public-preview, experimental]}
webhook.rules: {type: object, additionalProperties: {enum: [deny, warn, "off", false]}}
webhook.certManager.issuerRef: {also: {group: {type: string}}}
labelGuard.action: {enum: [warn, deny]}
labelGuard.kinds:
  type: array
  items:
    type: object
    additionalProperties: false
    required: [group, kind, resource]
    properties: {group: {type: string}, kind: {type: string}, resource: {type: string}, copiesLabels: {type: boolean}}
