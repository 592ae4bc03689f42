{{- if .Values.rbac.create }}
{{- $name := include "fleet.fullname" . }}
{{- $controller := dict "root" . "account" (include "fleet.controllerAccount" .) }}
{{- with include "fleet.clusterRules" . }}
{{ include "fleet.grant" (merge (dict "name" (printf "%s-manager" $name) "rules" .) $controller) }}
{{- end }}
{{- range uniq .Values.watchNamespaces }}
{{ include "fleet.grant" (merge (dict "name" (printf "%s-manager" $name) "namespace" . "rules" (include "fleet.namespacedRules" $)) $controller) }}
{{- end }}
{{ include "fleet.grant" (merge (dict "name" (printf "%s-leader-election" $name) "namespace" .Release.Namespace "rules" (include "fleet.ownNamespaceRules" .)) $controller) }}
{{ include "fleet.grant" (dict "root" . "account" (include "fleet.webhookAccount" .) "name" (printf "%s-webhook" $name) "rules" (include "fleet.webhookRules" .)) }}
{{- $kinds := "pipelines, collectors, remoteattributepolicies, externalattributesyncs, collectordiscoveries, pipelinediscoveries" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "fleet.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  {{- include "fleet.rule" (list $kinds "get, list, watch") | indent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "fleet.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateToEdit }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  {{- include "fleet.rule" (list $kinds "get, list, watch, create, update, patch, delete, deletecollection") | indent 2 }}
---
# For whoever runs `fleet-controller plan`, `export`, `explain`, `preview` or `status`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-planner
  labels:
    {{- include "fleet.labels" . | nindent 4 }}
rules:
  {{- include "fleet.rule" (list $kinds "get, list") | indent 2 }}
  {{- include "fleet.rule" (list "clusterattributepolicies, clusterattributesyncs" "get, list") | indent 2 }}
  {{- if .Values.controllers.mesh.enabled }}
  {{- include "fleet.rule" (list "meshes" "get, list") | indent 2 }}
  {{- end }}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [fleet-controller-settings], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [fleet-freeze{{ range until 100 }}, fleet-claims-{{ . }}{{ end }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-metrics-reader
  labels:
    {{- include "fleet.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}
