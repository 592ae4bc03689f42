{{/* A role and its binding. Takes a dict: root, name, account, rules, and namespace for a Role. */}}
{{- define "fleet.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "labels" (include "fleet.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}-role
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}-rolebinding
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}-role}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .root.Release.Namespace }}, name: {{ quote .account }}}
{{- end }}

{{/* Takes (list resource verbs). */}}
{{- define "fleet.rule" }}
- {apiGroups: [fleetmanagement.grafana.com], resources: [{{ first . }}], verbs: [{{ last . }}]}
{{- end }}

{{- define "fleet.reconciles" }}
{{- include "fleet.rule" (list . "get, list, watch") }}
{{- include "fleet.rule" (list (printf "%s/status" .) "patch, update") }}
{{- end }}

{{- define "fleet.namespacedRules" }}
{{- $on := .Values.controllers }}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- if $on.pipeline.enabled }}
{{- include "fleet.reconciles" "pipelines" }}
{{- include "fleet.rule" (list "pipelines" "patch") }}
{{- if (.Values.rollouts).readSecrets }}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}
{{- end }}
{{- if $on.collector.enabled }}
{{- include "fleet.reconciles" "collectors" }}
{{- include "fleet.rule" (list "collectors" "patch") }}
{{- else if or $on.remoteAttributePolicy.enabled $on.externalAttributeSync.enabled }}
{{- include "fleet.rule" (list "collectors" "get, list, watch") }}
{{- end }}
{{- if $on.remoteAttributePolicy.enabled }}
{{- include "fleet.reconciles" "remoteattributepolicies" }}
{{- end }}
{{- if $on.externalAttributeSync.enabled }}
{{- include "fleet.reconciles" "externalattributesyncs" }}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
{{- end }}
{{- if $on.collectorDiscovery.enabled }}
{{- include "fleet.reconciles" "collectordiscoveries" }}
{{- include "fleet.rule" (list "collectors" "create, delete") }}
{{- end }}
{{- if $on.pipelineDiscovery.enabled }}
{{- include "fleet.reconciles" "pipelinediscoveries" }}
{{- include "fleet.rule" (list "pipelines" "list, create, patch, delete") }}
{{- end }}
{{- end }}

{{- define "fleet.metricsRules" }}
{{- if and .Values.metrics.enabled .Values.metrics.secure }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
{{- end }}

{{- define "fleet.meshRules" }}
{{- $write := "get, list, watch, create, patch, delete" }}
{{- include "fleet.reconciles" "meshes" }}
{{- include "fleet.rule" (list "pipelines" $write) }}
- {apiGroups: [""], resources: [configmaps, secrets, serviceaccounts, services], verbs: [{{ $write }}]}
- {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [{{ $write }}]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [{{ $write }}]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [{{ $write }}]}
- {apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [{{ $write }}]}
- {apiGroups: [spire.spiffe.io], resources: [clusterspiffeids], verbs: [{{ $write }}]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
{{- /* The controller can grant only what it holds. These are the rights of the agents and of SPIRE. */}}
- {apiGroups: [""], resources: [endpoints, nodes, pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
{{- if .Values.openShift }}
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
{{- end }}
{{- end }}

{{- define "fleet.clusterRules" }}
{{- if .Values.controllers.mesh.enabled }}
{{- include "fleet.meshRules" . }}
{{- end }}
{{- if (.Values.controllers.clusterAttributes).enabled }}
{{- range list "clusterattributepolicies" "clusterattributesyncs" }}
{{- include "fleet.reconciles" . }}
{{- include "fleet.rule" (list . "patch") }}
{{- end }}
{{- end }}
{{- if not .Values.watchNamespaces }}
{{- include "fleet.namespacedRules" . }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
{{- end }}
{{- if or (not .Values.watchNamespaces) .Values.controllers.tenantPolicy.enabled }}
{{- include "fleet.reconciles" "tenantpolicies" }}
{{- end }}
{{- include "fleet.metricsRules" . }}
{{- end }}

{{- define "fleet.ownNamespaceRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
{{- if (.Values.controllers.clusterAttributes).enabled }}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- define "fleet.webhookRules" }}
{{- include "fleet.rule" (list "admissionrules, tenantpolicies" "list, watch") }}
{{- if .Values.controllers.mesh.enabled }}
{{- include "fleet.rule" (list "meshes" "list, watch") }}
{{- end }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- include "fleet.metricsRules" . }}
{{- end }}
