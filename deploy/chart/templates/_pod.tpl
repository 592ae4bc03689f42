{{/* What the pods of both Deployments have in common. */}}

{{/* Takes (list $ securityContext). */}}
{{- define "fleet.security" -}}
{{- ternary (omit (last .) "runAsUser" "runAsGroup" "fsGroup") (last .) (first .).Values.openShift | toJson }}
{{- end }}

{{- define "fleet.podSettings" -}}
terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
{{- $settings := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if .Values.registryCredentials.server }}
{{- $_ := set $settings "imagePullSecrets" (append .Values.imagePullSecrets (dict "name" (printf "%s-registry" (include "fleet.fullname" .)))) }}
{{- end }}
{{- range $name, $value := set $settings "securityContext" (include "fleet.security" (list . .Values.podSecurityContext) | fromJson) }}
{{- if $value }}
{{ dict $name $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fleet.serverArgs" -}}
- --health-probe-bind-address=:{{ .Values.healthProbe.port }}
- --metrics-bind-address={{ ternary (printf ":%v" .Values.metrics.port) "0" .Values.metrics.enabled }}
- --metrics-secure={{ .Values.metrics.secure }}
- --enable-http2={{ .Values.enableHTTP2 }}
- --zap-log-level={{ .Values.logging.level }}
- --enable-tenant-policy-enforcement={{ .Values.controllers.tenantPolicy.enabled }}
- --enable-mesh-controller={{ .Values.controllers.mesh.enabled }}
{{- end }}

{{/* Ends inside the list of ports. */}}
{{- define "fleet.containerSettings" -}}
securityContext: {{ include "fleet.security" (list . .Values.securityContext) }}
terminationMessagePolicy: FallbackToLogsOnError
startupProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: health}
  {{- toYaml .Values.healthProbe.liveness | nindent 2 }}
readinessProbe:
  httpGet: {path: /readyz, port: health}
  {{- toYaml .Values.healthProbe.readiness | nindent 2 }}
ports:
  - {name: health, containerPort: {{ .Values.healthProbe.port }}}
  {{- if .Values.metrics.enabled }}
  - {name: metrics, containerPort: {{ .Values.metrics.port }}}
  {{- end }}
{{- end }}
