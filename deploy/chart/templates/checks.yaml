{{- /* Values that contradict each other. values.schema.json catches those that are misspelt. */}}
{{- $on := .Values.controllers }}
{{- $fleet := .Values.fleetManagement }}
{{- $webhook := .Values.webhook }}
{{- $budget := .Values.podDisruptionBudget }}
{{- if not (or (include "fleet.existingSecret" .) (and $fleet.baseUrl $fleet.username $fleet.password)) }}
{{- fail "set fleetManagement.existingSecret, or all of fleetManagement.baseUrl, username and password" }}
{{- end }}
{{- if not (or $on.pipeline.enabled $on.collector.enabled $on.remoteAttributePolicy.enabled $on.externalAttributeSync.enabled $on.collectorDiscovery.enabled $on.pipelineDiscovery.enabled $on.mesh.enabled ($on.clusterAttributes).enabled) }}
{{- fail "every controller is off; set one of controllers.*.enabled" }}
{{- end }}
{{- if and $on.collectorDiscovery.enabled (not $on.collector.enabled) }}
{{- fail "controllers.collectorDiscovery.enabled needs controllers.collector.enabled" }}
{{- end }}
{{- if and $on.tenantPolicy.enabled (or .Values.adoptExisting (has "--adopt-existing" .Values.extraArgs) (has "--adopt-existing=true" .Values.extraArgs)) }}
{{- fail "adoptExisting would let a tenant take over any pipeline, so it cannot go with controllers.tenantPolicy.enabled" }}
{{- end }}
{{- if and .Values.watchNamespaces (not .Values.clusterId) }}
{{- fail "watchNamespaces needs clusterId, because Roles cannot read the UID of kube-system" }}
{{- end }}
{{- if and (gt (int .Values.replicaCount) 1) (not .Values.leaderElection.enabled) }}
{{- fail "a replicaCount above 1 needs leaderElection.enabled" }}
{{- end }}
{{- if and $webhook.certManager.enabled (or $webhook.certDir $webhook.certSecretName) }}
{{- fail "webhook.certDir and webhook.certSecretName need webhook.certManager.enabled=false" }}
{{- end }}
{{- if and (not $webhook.certManager.enabled) (not (and $webhook.certSecretName $webhook.caBundle)) }}
{{- fail "without webhook.certManager.enabled, set webhook.certSecretName and webhook.caBundle" }}
{{- end }}
{{- if and $webhook.autoscaling.enabled (gt (int $webhook.autoscaling.minReplicas) (int $webhook.autoscaling.maxReplicas)) }}
{{- fail "webhook.autoscaling.minReplicas is above maxReplicas" }}
{{- end }}
{{- if and $webhook.autoscaling.enabled (not (or $webhook.autoscaling.targetCPUUtilizationPercentage $webhook.autoscaling.targetMemoryUtilizationPercentage)) }}
{{- fail "webhook.autoscaling needs targetCPUUtilizationPercentage or targetMemoryUtilizationPercentage" }}
{{- end }}
{{- if and $budget.enabled (eq (kindIs "invalid" $budget.minAvailable) (kindIs "invalid" $budget.maxUnavailable)) }}
{{- fail "set exactly one of podDisruptionBudget.minAvailable and maxUnavailable" }}
{{- end }}
{{- if and .Values.metrics.service.serviceMonitor.enabled (not .Values.metrics.enabled) }}
{{- fail "metrics.service.serviceMonitor.enabled needs metrics.enabled" }}
{{- end }}
{{- if and .Values.labelGuard.strip (not .Values.labelGuard.enabled) }}
{{- fail "labelGuard.strip needs labelGuard.enabled" }}
{{- end }}
{{- if and $on.mesh.enabled .Values.watchNamespaces }}
{{- fail "a Mesh spans the cluster, so controllers.mesh.enabled cannot go with watchNamespaces" }}
{{- end }}
{{- if and ($on.clusterAttributes).enabled .Values.watchNamespaces }}
{{- fail "controllers.clusterAttributes.enabled reaches the whole fleet, so it cannot go with watchNamespaces" }}
{{- end }}
{{- if not (has (values .Values.registryCredentials | compact | len) (list 0 3)) }}
{{- fail "set all of registryCredentials.server, username and password, or none" }}
{{- end }}
