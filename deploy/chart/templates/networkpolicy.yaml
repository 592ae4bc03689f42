{{- if .Values.networkPolicy.enabled }}
{{- $in := .Values.networkPolicy.ingress }}
{{- $out := .Values.networkPolicy.egress }}
{{- range $role, $suffix := dict "controller-manager" "" "webhook" "-webhook" }}
{{- $ingress := $in.extra }}
{{- $egress := $out.extra }}
{{- $peers := list $out.dns $out.kubeAPI }}
{{- if and $.Values.metrics.enabled $in.metrics.enabled }}
{{- $ingress = append $ingress (dict "from" $in.metrics.from "ports" (list (dict "port" $.Values.metrics.port))) }}
{{- end }}
{{- if not $suffix }}
{{- $peers = append $peers $out.fleetAPI }}
{{- $egress = concat $egress $out.externalSources }}
{{- else if $in.webhook.enabled }}
{{- $ingress = append $ingress (dict "from" $in.webhook.from "ports" (list (dict "port" $.Values.webhook.port))) }}
{{- end }}
{{- range $peers }}{{ if .enabled }}{{ $egress = append $egress (omit . "enabled") }}{{ end }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fleet.metadata" (list $ (print (include "fleet.fullname" $) $suffix)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fleet.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress: {{ toJson $ingress }}
  egress: {{ toJson $egress }}
{{- end }}
{{- end }}
