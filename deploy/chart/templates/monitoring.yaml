{{- $name := include "fleet.fullname" . }}
{{- $metrics := .Values.metrics }}
{{- if $metrics.enabled }}
{{- range $role, $suffix := dict "controller-manager" "metrics" "webhook" "webhook-metrics" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleet.metadata" (list $ (include "fleet.serviceName" (list $ $suffix))) | nindent 2 }}
    app.kubernetes.io/component: metrics
  annotations: {{ toJson $metrics.service.annotations }}
spec:
  type: {{ $metrics.service.type }}
  selector:
    {{- include "fleet.selector" (list $ $role) | nindent 4 }}
  ports:
    - {name: http, port: {{ $metrics.service.port }}, targetPort: metrics}
{{- end }}
{{- end }}
{{- with $metrics.service.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}-metrics-monitor
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ merge (include "fleet.labels" $ | fromYaml) .additionalLabels | toJson }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ include "fleet.name" $ | quote }}
      app.kubernetes.io/instance: {{ quote $.Release.Name }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      interval: {{ .interval }}
      scrapeTimeout: {{ .scrapeTimeout }}
      {{- if $metrics.secure }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- /* Each pod signs its own metrics certificate. */}}
      tlsConfig: {insecureSkipVerify: true}
      {{- end }}
{{- end }}
{{- end }}
{{- /* The alerts and the dashboard find the pods by their job, which is the Service's name. */}}
{{- $stem := $name | trunc 47 | trimSuffix "-" }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (include "fleet.labels" . | fromYaml) .Values.alerts.labels | toJson }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | replace "JOB" $stem | replace "RUNBOOKS" .Values.alerts.runbookUrl | nindent 2 }}
{{- end }}
{{- if .Values.grafana.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fleet.metadata" (list . (printf "%s-dashboard" $name)) | nindent 2 }}
    grafana_dashboard: "1"
data:
  fleet-management-operator.json: {{ .Files.Get "monitoring/dashboard.json" | replace "JOB" $stem | toJson }}
{{- end }}
