apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "fleet.admissionMetadata" (list . "validating") | nindent 2 }}
webhooks:
  {{- /* Every kind, whichever controllers are on: an object stored today can take effect tomorrow. */}}
  {{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
  {{- $crd := ($.Files.Get $path | fromYaml).spec }}
  {{- $namespaced := eq $crd.scope "Namespaced" }}
  {{- /* A match condition costs the API server time on each request of its entry, so updates have their own. */}}
  {{- range $updates := list false true }}
  - name: {{ if $updates }}update.{{ end }}v{{ $crd.names.singular }}.kb.io
    failurePolicy: Fail
    {{- include "fleet.call" (list $ (print "/validate-fleetmanagement-grafana-com-v1alpha1-" $crd.names.singular)) | nindent 4 }}
    rules:
      - apiGroups: [{{ $crd.group }}]
        apiVersions: [v1alpha1]
        resources: [{{ $crd.names.plural }}]
        {{- if $updates }}
        operations: [UPDATE]
        {{- else }}
        operations: [CREATE{{ if and $namespaced $.Values.controllers.tenantPolicy.enabled }}, DELETE{{ end }}]
        {{- end }}
    {{- if and $namespaced $.Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $.Values.watchNamespaces }}}
    {{- end }}
    {{- if and $updates (semverCompare ">=1.29.0-0" $.Capabilities.KubeVersion.Version) }}
    {{- /* The webhook admits the rest unseen. Not asking it lets finalizers come off while it is down. */}}
    matchConditions:
      - name: spec-or-steering-changes
        expression: >-
          !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec ||
          ['fleetmanagement.grafana.com/import-mode', 'fleetmanagement.grafana.com/fleet-pipeline-id'].exists(key,
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
    {{- end }}
  {{- end }}
  {{- end }}
{{- $guard := .Values.labelGuard }}
{{- if $guard.enabled }}
  - name: labels.fleetmanagement.grafana.com
    {{- include "fleet.labelCall" (list . "/validate-labels" $guard.kinds) | nindent 4 }}
{{- end }}
{{- if or $guard.strip .Values.controllers.mesh.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "fleet.admissionMetadata" (list . "mutating") | nindent 2 }}
webhooks:
  {{- with $guard.strip }}
  {{- $stripped := list }}
  {{- range $guard.kinds }}
  {{- if has (printf "%s/%s" .group .kind) $guard.strip }}{{ $stripped = append $stripped . }}{{ end }}
  {{- end }}
  {{- if ne (len $stripped) (len (uniq .)) }}{{ fail "each of labelGuard.strip must be the GROUP/KIND of one of labelGuard.kinds" }}{{ end }}
  - name: steady-labels.fleetmanagement.grafana.com
    reinvocationPolicy: IfNeeded
    {{- include "fleet.labelCall" (list $ "/mutate-labels" $stripped) | nindent 4 }}
  {{- end }}
  {{- if .Values.controllers.mesh.enabled }}
  - name: sidecar.fleetmanagement.grafana.com
    reinvocationPolicy: IfNeeded
    {{- include "fleet.foreignCall" (list . "/mutate-pods") | nindent 4 }}
    objectSelector:
      matchLabels: {fleetmanagement.grafana.com/inject: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  {{- end }}
{{- end }}
