{{/*
The metadata of one registration. Takes (list $ purpose).

A CA injector owns a field of each entry, so Helm can never take an entry out of a registration, nor take that field
back. Each registration therefore keeps its entries for good: a new kind or an optional feature gets a new registration,
and so does the change to a CA of the user's.
*/}}
{{- define "fleet.admissionMetadata" -}}
{{- $root := first . }}
{{- $name := include "fleet.fullname" $root }}
{{- $certManager := $root.Values.webhook.certManager -}}
name: {{ $name }}-{{ last . }}{{ if not $certManager.enabled }}-own-ca{{ end }}
labels:
  {{- include "fleet.labels" $root | nindent 2 }}
annotations:
  {{- /* After the pods that answer it are healthy. */}}
  argocd.argoproj.io/sync-wave: "1"
  {{- /* AKS would otherwise exempt every namespace that has a control-plane label. */}}
  admissions.enforcer/disabled: "true"
  {{- if $certManager.enabled }}
  {{- /* Our own CA is injected from its own Certificate, which a renewal of the pods' does not touch. */}}
  cert-manager.io/inject-ca-from: {{ $root.Release.Namespace }}/{{ $name }}-webhook{{ if not $certManager.issuerRef.name }}-ca{{ end }}
  {{- end }}
{{- end }}

{{/* How the API server calls the webhook. Takes (list $ path). */}}
{{- define "fleet.call" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 5
clientConfig:
  {{- if not $root.Values.webhook.certManager.enabled }}
  caBundle: {{ quote $root.Values.webhook.caBundle }}
  {{- end }}
  service:
    namespace: {{ quote $root.Release.Namespace }}
    name: {{ include "fleet.serviceName" (list $root "webhook") }}
    port: {{ $root.Values.webhook.servicePort }}
    path: {{ last . }}
{{- end }}

{{/*
Which requests an entry gets. Takes (list $ operator namespaces conditions), where the operator is In or NotIn.
Some clusters edit namespaceSelector, which Helm then cannot apply again. So it is used only where there is no choice.
*/}}
{{- define "fleet.narrowing" -}}
{{- $operator := index . 1 }}
{{- $namespaces := index . 2 }}
{{- $conditions := last . }}
{{- if semverCompare ">=1.29.0-0" (first .).Capabilities.KubeVersion.Version }}
{{- if $namespaces }}
{{- $test := printf "(request.?namespace.orValue('') in %s) == %t" (toJson $namespaces) (eq $operator "In") }}
{{- $conditions = prepend $conditions (dict "name" "namespace" "expression" $test) }}
{{- end }}
{{- with $conditions }}
matchConditions:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- else if $namespaces }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: {{ $operator }}, values: {{ toJson $namespaces }}}
{{- end }}
{{- end }}

{{/* The updates that the webhook judges. It admits the rest unseen, so finalizers come off while it is down. */}}
{{- define "fleet.judgedUpdates" -}}
{{- $annotations := list "import-mode" "fleet-pipeline-id" -}}
!has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec ||
{{- if .Values.controllers.tenantPolicy.enabled }}
{{- /* These decide who may delete the object. */}}
{{- $annotations = concat $annotations (list "discovered-by" "pipeline-discovered-by") }}
{{- /* Without tenancy nobody may refuse these, so a rollout can be aborted while the webhook is down. */}}
{{- $annotations = concat $annotations (list "rollout-approve" "rollout-promote" "rollout-abort" "rollout-retry" "approve-loss") }}
(has(object.metadata.ownerReferences) && object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences) ||
['discovery-name', 'discovery-namespace', 'pipeline-discovery-name', 'pipeline-discovery-namespace', 'mesh'].exists(key,
object.metadata.?labels[?('fleetmanagement.grafana.com/' + key)] != oldObject.metadata.?labels[?('fleetmanagement.grafana.com/' + key)]) ||
{{- end }}
['{{ join "', '" $annotations }}'].exists(key,
object.metadata.?annotations[?('fleetmanagement.grafana.com/' + key)] != oldObject.metadata.?annotations[?('fleetmanagement.grafana.com/' + key)])
{{- end }}

{{/* The two entries of one of our kinds. Takes (list $ plural). */}}
{{- define "fleet.kindEntries" -}}
{{- $root := first . }}
{{- $crd := ($root.Files.Get (printf "definitions/%s.yaml" (last .)) | fromYaml).spec }}
{{- $namespaced := eq $crd.scope "Namespaced" }}
{{- $judgedByTenancy := or $namespaced (hasPrefix "ClusterAttribute" $crd.names.kind) }}
{{- /* A match condition costs the API server time on each request of its entry, so updates have their own. */}}
{{- range $updates := list false true }}
{{- $conditions := list }}
- name: {{ if $updates }}update.{{ end }}v{{ $crd.names.singular }}.kb.io
  failurePolicy: Fail
  {{- include "fleet.call" (list $root (print "/validate-fleetmanagement-grafana-com-v1alpha1-" $crd.names.singular)) | nindent 2 }}
  rules:
    - apiGroups: [{{ $crd.group }}]
      apiVersions: [v1alpha1]
      resources: [{{ $crd.names.plural }}]
      {{- if $updates }}
      {{- $conditions = list (dict "name" "spec-or-steering-changes" "expression" (include "fleet.judgedUpdates" $root)) }}
      operations: [UPDATE]
      {{- else }}
      operations: [CREATE{{ if and $judgedByTenancy $root.Values.controllers.tenantPolicy.enabled }}, DELETE{{ end }}]
      {{- end }}
  {{- with include "fleet.narrowing" (list $root "In" (ternary $root.Values.watchNamespaces list $namespaced) $conditions) | trim }}
  {{- . | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* An entry for other people's kinds, which can never block a cluster. Takes (list $ path). */}}
{{- define "fleet.foreignCall" -}}
{{- include "fleet.call" . }}
failurePolicy: Ignore
{{- include "fleet.narrowing" (list (first .) "NotIn" (list "kube-system" (first .).Release.Namespace) list) }}
{{- end }}

{{/* Takes (list $ path kinds). */}}
{{- define "fleet.labelCall" -}}
{{- include "fleet.foreignCall" (initial .) }}
rules:
  {{- range last . }}
  - {apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ quote .resource }}], operations: [CREATE, UPDATE]}
  {{- end }}
{{- end }}
