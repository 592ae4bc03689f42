apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "fleet.admissionMetadata" (list . "resources") | nindent 2 }}
webhooks:
  {{- /* Whichever controllers are on: an object stored today can take effect tomorrow. This list never changes. */}}
  {{- range list "admissionrules" "collectordiscoveries" "collectors" "externalattributesyncs" "meshes" "pipelinediscoveries" "pipelines" "remoteattributepolicies" "tenantpolicies" }}
  {{- include "fleet.kindEntries" (list $ .) | trim | nindent 2 }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "fleet.admissionMetadata" (list . "cluster-attributes") | nindent 2 }}
webhooks:
  {{- range list "clusterattributepolicies" "clusterattributesyncs" }}
  {{- include "fleet.kindEntries" (list $ .) | trim | nindent 2 }}
  {{- end }}
{{- $guard := .Values.labelGuard }}
{{- if $guard.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "fleet.admissionMetadata" (list . "label-guard") | nindent 2 }}
webhooks:
  - name: labels.fleetmanagement.grafana.com
    {{- include "fleet.labelCall" (list . "/validate-labels" $guard.kinds) | nindent 4 }}
{{- end }}
{{- with $guard.strip }}
{{- $stripped := list }}
{{- range $guard.kinds }}
{{- if has (printf "%s/%s" .group .kind) $guard.strip }}{{ $stripped = append $stripped . }}{{ end }}
{{- end }}
{{- if ne (len $stripped) (len (uniq .)) }}{{ fail "each of labelGuard.strip must be the GROUP/KIND of one of labelGuard.kinds" }}{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "fleet.admissionMetadata" (list $ "label-strip") | nindent 2 }}
webhooks:
  - name: steady-labels.fleetmanagement.grafana.com
    reinvocationPolicy: IfNeeded
    {{- include "fleet.labelCall" (list $ "/mutate-labels" $stripped) | nindent 4 }}
{{- end }}
{{- if .Values.controllers.mesh.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "fleet.admissionMetadata" (list . "sidecar") | nindent 2 }}
webhooks:
  - name: sidecar.fleetmanagement.grafana.com
    reinvocationPolicy: IfNeeded
    {{- include "fleet.foreignCall" (list . "/mutate-pods") | nindent 4 }}
    objectSelector:
      matchLabels: {fleetmanagement.grafana.com/inject: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
{{- end }}
