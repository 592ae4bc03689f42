# -- Replaces the chart's name in object names and labels.
nameOverride: ""
# -- Replaces the prefix of every object's name.
fullnameOverride: ""

fleetManagement:
  # -- The stack's Fleet Management URL, with or without a service name at its end.
  baseUrl: ""
  # -- The stack's numeric Fleet Management instance ID.
  username: ""
  # -- An access policy token with the scopes fleet-management:read and fleet-management:write.
  password: ""
  # -- A Secret that holds those three instead, as `NAME` or `{name: NAME}`. A change to it needs no restart.
  existingSecret: ""
  # -- The keys in that Secret, or in the one that the chart makes.
  existingSecretKeys:
    baseUrl: base-url
    username: username
    password: password
  # -- A Secret whose `ca.crt` is trusted for Fleet.
  caSecret: ""
  # -- Calls a second. Everything that uses the stack shares Fleet's limit.
  apiRatePerSecond: 3
  # -- Calls at once after a quiet time. `apiBurst` is another name for it, and wins.
  apiRateBurst: 50

# -- This cluster's name in the stamps on pipelines; by default the UID of kube-system. Set it, so that a rebuilt cluster owns the same pipelines.
clusterId: ""
# -- The time between lists of Fleet.
resyncInterval: 60s
# -- `repair` undoes changes made in Fleet; `report` only shows them in status.
drift: repair
# -- Lets any Pipeline take over a namesake that no other cluster has stamped.
adoptExisting: false
# -- What deleting an object does if it sets no `deletionPolicy`: `Delete` or `Orphan`.
defaultDeletionPolicy: Delete
# -- Confines the controller to these namespaces, with Roles. It needs `clusterId`.
watchNamespaces: []
# -- Reports in each Pipeline's status how many collectors get it, and how many of those fail to load.
deliveryStatus: true

rollouts:
  # -- Lets the controller get Secrets in the namespaces that it watches, for the `secretRef` of a check.
  readSecrets: false
  # -- Loopback, link-local or private ranges in which a check may ask Prometheus. Sources may then use them too.
  allowCIDRs: []

deletionBrake:
  # -- Deleting more Pipelines than this at once needs approval; 0 turns that off.
  pipelines: 20
  # -- The same for Collectors.
  collectors: 500

lossBrake:
  # -- A change needs approval if it takes a pipeline or a sync's key from all its collectors, or from more than this share of them; 100 turns that off.
  percent: 10
  # -- Short of all, it needs approval only if that is also more collectors than this.
  collectors: 10

controllers:
  pipeline:
    # -- Reconcile Pipelines.
    enabled: true
  collector:
    # -- Reconcile Collectors. This is what writes attributes to Fleet.
    enabled: false
  remoteAttributePolicy:
    # -- Apply RemoteAttributePolicies.
    enabled: false
    # -- Policy statuses that are written at once.
    maxConcurrent: 4
  externalAttributeSync:
    # -- Run ExternalAttributeSyncs. This lets the controller read Secrets.
    enabled: false
    # -- Requests or queries that are sent to one host or database at once.
    maxConcurrent: 4
    # -- Fetches a second from one target; 0 is unlimited.
    sourceTargetRate: 0
    # -- Fetches at once from one target.
    sourceTargetBurst: 4
    # -- Loopback, link-local or private ranges that sources may use.
    allowCIDRs: []
    # -- The most IDs and values that all syncs together may map.
    maxCells: 2000000
    # -- The most memory, in MiB, that the records of all syncs together may take. Raise the controller's memory limit by three times what you add. 
    maxMiB: 64
  clusterAttributes:
    # -- Apply ClusterAttributePolicies and ClusterAttributeSyncs. They need no other switch, and take the limits on sources from `externalAttributeSync`. This lets the controller read the Secrets of its own namespace.
    enabled: false
  collectorDiscovery:
    # -- Run CollectorDiscoveries. It needs `controllers.collector.enabled`.
    enabled: false
    # -- Discoveries that poll at once.
    maxConcurrent: 1
  pipelineDiscovery:
    # -- Run PipelineDiscoveries.
    enabled: true
    # -- Discoveries that poll at once.
    maxConcurrent: 1
  mesh:
    # -- Install Meshes and inject sidecars. Alpha. It gives the controller rights that equal cluster-admin.
    enabled: false
  tenantPolicy:
    # -- Enforce TenantPolicies at admission.
    enabled: false

image:
  # -- The controller's image. None is published: build and push your own.
  repository: fleet-controller
  # -- Its tag; by default the chart's app version.
  tag: ""
  # -- Its digest, which outranks the tag.
  digest: ""
  # -- Its pull policy.
  pullPolicy: IfNotPresent
# -- Pull secrets of both Deployments.
imagePullSecrets: []
registryCredentials:
  # -- A registry for which to make the pull secret `<release>-registry`. Both Deployments use it, and a Mesh can.
  server: ""
  # -- The user name there.
  username: ""
  # -- Its password.
  password: ""
# -- Leave user and group IDs to OpenShift, whose restricted-v2 refuses fixed ones.
openShift: false

# -- Controller replicas. One leads; the others stand by.
replicaCount: 1
# -- The controller's update strategy.
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 0
    maxSurge: 1
# -- The controller's resources, sized for 150,000 collectors under cluster-scoped policies, or 30,000 with Collector objects.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 256Mi
# -- More arguments for the controller.
extraArgs: []
# -- More variables for the controller, such as `HTTPS_PROXY` or `OTEL_EXPORTER_OTLP_ENDPOINT`.
extraEnv: []
# -- More volumes for the controller.
extraVolumes: []
# -- Their mounts.
extraVolumeMounts: []
# -- The controller's affinity. With several replicas, the default prefers different nodes.
affinity: {}

serviceAccount:
  # -- Create the controller's ServiceAccount.
  create: true
  # -- Mount its token.
  automount: true
  # -- Its annotations.
  annotations: {}
  # -- Its name; by default the release's full name.
  name: ""

leaderElection:
  # -- Reconcile only while holding the Lease.
  enabled: true
  # -- How long others wait for a silent leader.
  leaseDuration: 15s
  # -- How long a leader goes on without renewing.
  renewDeadline: 10s
  # -- The time between attempts.
  retryPeriod: 2s

podDisruptionBudget:
  # -- A budget for the controller, when it has several replicas. Set `minAvailable` or `maxUnavailable`.
  enabled: false
  # -- Set this to null to use `maxUnavailable`.
  minAvailable: 1

webhook:
  image:
    # -- The webhook's image. None is published: build and push your own.
    repository: fleet-webhook
    # -- Its tag; by default the chart's app version.
    tag: ""
    # -- Its digest, which outranks the tag.
    digest: ""
    # -- Its pull policy.
    pullPolicy: IfNotPresent
  # -- Webhook replicas, unless autoscaling is on.
  replicaCount: 2
  autoscaling:
    # -- Let a HorizontalPodAutoscaler own the replica count.
    enabled: false
    # -- The fewest replicas.
    minReplicas: 2
    # -- The most replicas.
    maxReplicas: 6
    # -- The CPU target; 0 for none.
    targetCPUUtilizationPercentage: 70
    # -- The memory target; 0 for none.
    targetMemoryUtilizationPercentage: 0
  # -- The port that the pods listen on.
  port: 9443
  # -- The Service's port.
  servicePort: 443
  # -- Use the node's network, where the API server cannot reach pods.
  hostNetwork: false
  # -- The version of Alloy that the fleet runs, in quotes, such as `"1.18"`. Empty refuses only what no known version loads.
  alloyVersion: ""
  # -- The fleet's `--stability.level`: `generally-available`, `public-preview` or `experimental`. Empty warns of whatever is not generally available.
  alloyStability: ""
  # -- Changes to built-in rules, as `ID: deny`, `warn` or `"off"`.
  rules: {}
  # -- The webhook's resources. The limit leaves room for several reviews of the largest size.
  resources:
    requests:
      cpu: 100m
      memory: 48Mi
    limits:
      memory: 512Mi
  # -- The webhook's affinity.
  affinity: {}
  # -- Replaces the default spread over nodes and zones.
  topologySpreadConstraints: []
  podDisruptionBudget:
    # -- A budget for the webhook, when it has several replicas.
    enabled: true
    # -- How many may be down.
    maxUnavailable: 1
  serviceAccount:
    # -- Create the webhook's ServiceAccount.
    create: true
    # -- Its annotations.
    annotations: {}
    # -- Its name; by default the release's full name with `-webhook`.
    name: ""
  # -- More arguments for the webhook.
  extraArgs: []
  # -- More variables for the webhook.
  extraEnv: []
  # -- More volumes for the webhook.
  extraVolumes: []
  # -- Their mounts.
  extraVolumeMounts: []
  certManager:
    # -- Get the certificate from cert-manager.
    enabled: true
    issuerRef:
      # -- Your own issuer. By default the chart makes one, with a CA that lasts ten years.
      name: ""
      # -- Its kind.
      kind: ClusterIssuer
  # -- Without cert-manager: the Secret that holds the certificate.
  certSecretName: ""
  # -- Without cert-manager: where to mount it.
  certDir: ""
  # -- Without cert-manager: the certificate's key in the Secret.
  certName: tls.crt
  # -- Without cert-manager: the private key's key in the Secret.
  certKey: tls.key
  # -- Without cert-manager: the CA that signed it, as PEM in base64.
  caBundle: ""

labelGuard:
  # -- Check the labels of `labelGuard.kinds` at admission. It fails open.
  enabled: false
  # -- `warn` or `deny`. A label that does not change is never denied.
  action: warn
  # -- The kinds to check, each with `group`, `kind` and `resource`. Add `copiesLabels: true` for an operator that the guard does not know. For a built-in kind, its selectors are checked.
  # @default -- those whose operators are known to copy labels
  kinds:
    - {group: hyperspike.io, kind: Valkey, resource: valkeys}
    - {group: redis.redis.opstreelabs.in, kind: Redis, resource: redis}
    - {group: redis.redis.opstreelabs.in, kind: RedisCluster, resource: redisclusters}
    - {group: redis.redis.opstreelabs.in, kind: RedisReplication, resource: redisreplications}
    - {group: redis.redis.opstreelabs.in, kind: RedisSentinel, resource: redissentinels}
    - {group: databases.spotahome.com, kind: RedisFailover, resource: redisfailovers}
    - {group: goharbor.io, kind: HarborCluster, resource: harborclusters}
    - {group: jaegertracing.io, kind: Jaeger, resource: jaegers}
  # -- Those of `labelGuard.kinds`, as `GROUP/KIND`, whose volatile labels are stripped at creation and whose labels are then held steady.
  strip: []
  # -- More volatile labels. A final `*` matches any ending.
  volatileLabels: []

# -- Annotations of both Deployments' pods.
podAnnotations: {}
# -- Labels of both Deployments' pods.
podLabels: {}
# -- The node selector of both.
nodeSelector: {}
# -- The tolerations of both.
tolerations: []
# -- The priority class of both.
priorityClassName: ""
# -- The grace period of both. The webhook needs 11 seconds to drain.
terminationGracePeriodSeconds: 30
# -- The pod security context of both.
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
# -- The container security context of both.
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  runAsUser: 65532
  runAsGroup: 65532
  capabilities:
    drop: [ALL]
# -- Offer HTTP/2 on the TLS ports.
enableHTTP2: false

logging:
  # -- debug, info, warn or error.
  level: info

healthProbe:
  # -- The port of /healthz and /readyz.
  port: 8081
  # -- The liveness probe of both.
  liveness:
    initialDelaySeconds: 45
    periodSeconds: 20
    timeoutSeconds: 1
    failureThreshold: 3
  # -- The readiness probe of both.
  readiness:
    initialDelaySeconds: 5
    periodSeconds: 10
    timeoutSeconds: 1
    failureThreshold: 3

metrics:
  # -- Serve /metrics.
  enabled: true
  # -- Its port.
  port: 8080
  # -- Serve it over HTTPS, to callers that are bound to the metrics-reader ClusterRole.
  secure: false
  service:
    # -- The type of the metrics Services.
    type: ClusterIP
    # -- Their port.
    port: 8080
    # -- Their annotations.
    annotations: {}
    serviceMonitor:
      # -- Create a ServiceMonitor.
      enabled: false
      # -- Its labels.
      additionalLabels: {}
      # -- Its interval.
      interval: 30s
      # -- Its time-out.
      scrapeTimeout: 10s

alerts:
  # -- Create a PrometheusRule.
  enabled: false
  # -- Its labels.
  labels: {}
  # -- Where your copy of docs/runbooks.md is; each alert links to its section.
  runbookUrl: docs/runbooks.md

grafana:
  dashboards:
    # -- Create a ConfigMap for Grafana's dashboard sidecar.
    enabled: false

rbac:
  # -- Create roles and bindings.
  create: true
  # -- Add our kinds to the built-in `edit` role. Without tenancy, whoever can write a Pipeline reaches every collector.
  aggregateToEdit: true

crds:
  # -- Install and upgrade the CRDs with the chart. They outlast an uninstall.
  install: true

networkPolicy:
  # -- Create a NetworkPolicy for each Deployment.
  enabled: false
  # -- Who may connect. An empty `from` is everyone.
  ingress:
    webhook:
      enabled: true
      from: []
    metrics:
      enabled: true
      from: []
    extra: []
  # -- Where pods may connect to. An empty `to` is everywhere. The webhook gets only `dns`, `kubeAPI` and `extra`.
  egress:
    dns:
      enabled: true
      to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: kube-dns
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: openshift-dns
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: UDP, port: 5353}
        - {protocol: TCP, port: 5353}
    kubeAPI:
      enabled: true
      to: []
      ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
    fleetAPI:
      enabled: true
      to: []
      ports:
        - {protocol: TCP, port: 443}
    externalSources: []
    extra: []
