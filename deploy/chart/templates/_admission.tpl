{{/* Takes (list $ "validating") or (list $ "mutating"). */}}
{{- define "fleet.admissionMetadata" -}}
{{- $root := first . }}
{{- $name := include "fleet.fullname" $root }}
{{- $certManager := $root.Values.webhook.certManager -}}
name: {{ $name }}-{{ last . }}-webhook
labels:
  {{- include "fleet.labels" $root | nindent 2 }}
annotations:
  {{- /* After the pods that answer it are healthy. */}}
  argocd.argoproj.io/sync-wave: "1"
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

{{/* An entry for other people's kinds, which can never block a cluster. Takes (list $ path). */}}
{{- define "fleet.foreignCall" -}}
{{- include "fleet.call" . }}
failurePolicy: Ignore
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote (first .).Release.Namespace }}]}
{{- end }}

{{/* Takes (list $ path kinds). */}}
{{- define "fleet.labelCall" -}}
{{- include "fleet.foreignCall" (initial .) }}
rules:
  {{- range last . }}
  - {apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ quote .resource }}], operations: [CREATE, UPDATE]}
  {{- end }}
{{- end }}
