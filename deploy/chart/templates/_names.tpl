{{- define "fleet.name" -}}
{{- /* In an umbrella chart the name is an alias, which may have capitals and underscores. */}}
{{- default (.Chart.Name | lower | replace "_" "-") .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "fleet.fullname" -}}
{{- $name := include "fleet.name" . }}
{{- .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name)) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* A Service's name must fit in 63 characters with its suffix. Takes (list $ suffix). */}}
{{- define "fleet.serviceName" -}}
{{- include "fleet.fullname" (first .) | trunc (int (sub 62 (len (last .)))) | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "fleet.labels" -}}
app.kubernetes.io/name: {{ include "fleet.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A selector cannot change in an upgrade, so it holds fixed labels only. Takes (list $ role). */}}
{{- define "fleet.selector" -}}
app.kubernetes.io/name: {{ include "fleet.name" (first .) | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
control-plane: {{ last . }}
{{- end }}

{{/* Takes (list $ name). */}}
{{- define "fleet.metadata" -}}
name: {{ last . | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "fleet.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "fleet.controllerAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "fleet.fullname" .) "default" .Values.serviceAccount.create) }}
{{- end }}

{{- define "fleet.webhookAccount" -}}
{{- .Values.webhook.serviceAccount.name | default (printf "%s-webhook" (include "fleet.fullname" .)) }}
{{- end }}

{{- define "fleet.existingSecret" -}}
{{- $secret := .Values.fleetManagement.existingSecret }}
{{- if kindIs "map" $secret }}{{ $secret.name | default "" }}{{ else }}{{ $secret | default "" }}{{ end }}
{{- end }}

{{/* Takes (list $ image). */}}
{{- define "fleet.image" -}}
{{- $image := last . }}
{{- if and $image.digest (contains "@" $image.repository) }}{{ fail "image.digest cannot go with a digest in image.repository" }}{{ end }}
{{- if $image.digest }}{{ $image.repository }}@{{ $image.digest }}
{{- else if contains "@" $image.repository }}{{ $image.repository }}
{{- else }}{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}
{{- end }}
{{- end }}
