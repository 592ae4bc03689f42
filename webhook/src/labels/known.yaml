# What the label guard knows. Flags add to both lists. Labels are matched by key and never guessed
# from their looks, because many that look volatile, such as pod-template-hash, belong in selectors.
labels:
  - {key: kubenix/hash, changes: whenever any object of the kubenix project does}
  - {key: kubenix/module-version, changes: with each version of the module}
  - {key: helm.sh/chart, changes: with each version of the chart}
  - {key: chart, value: '-v?\d+\.\d+\.\d+\S*$', changes: with each version of the chart}
  - {key: app.kubernetes.io/version, changes: with each release of the application}
  - {key: app.kubernetes.io/managed-by, value: '^skaffold-v', changes: with each version of Skaffold}
  - {key: skaffold.dev/run-id, changes: with each run of Skaffold}
  - {key: skaffold.dev/docker-api-version, changes: with the Docker version}
  - {key: kustomize.toolkit.fluxcd.io/checksum, changes: with the contents of the Flux source}

# A controller sets these on both the selector and the pods. No flag makes them volatile.
selectorLabels:
  - pod-template-hash
  - controller-revision-hash
  - pod-template-generation
  - statefulset.kubernetes.io/pod-name
  - apps.kubernetes.io/pod-index
  - batch.kubernetes.io/controller-uid
  - batch.kubernetes.io/job-name
  - controller-uid
  - job-name
  - rollouts-pod-template-hash
  - istio.io/rev
  - service.istio.io/canonical-revision
  - version
  - serving.knative.dev/revision
  - serving.knative.dev/revisionUID
  - deployment
  - deploymentconfig

operators:
  - group: hyperspike.io
    kinds: [Valkey]
    effect: its Services lose every endpoint
    overrides: [app.kubernetes.io/name, app.kubernetes.io/instance, app.kubernetes.io/component]
  - group: redis.redis.opstreelabs.in
    kinds: [Redis, RedisCluster, RedisReplication, RedisSentinel]
    effect: its Services lose their endpoints until the pods have rolled
  - group: databases.spotahome.com
    kinds: [RedisFailover]
    effect: its PodDisruptionBudget covers no pod
  - group: goharbor.io
    kinds: [HarborCluster]
    effect: the PodDisruptionBudget of its Redis covers no pod
  - group: jaegertracing.io
    kinds: [Jaeger]
    copies: [spec.labels, spec.*.labels]
    effect: its Deployments, whose selectors cannot change, no longer take updates
