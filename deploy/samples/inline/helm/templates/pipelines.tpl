{{- /* One Pipeline for each file. Files.Get leaves the braces in Alloy's own templates alone. */}}
{{- range $path, $_ := .Files.Glob "pipelines/*.alloy" }}
{{- $name := base $path | trimSuffix ".alloy" }}
---
apiVersion: fleetmanagement.grafana.com/v1alpha1
kind: Pipeline
metadata:
  name: {{ replace "_" "-" $name }}
spec:
  name: {{ $name }}
  matchers: [collector.os=linux]
  contents: {{ $.Files.Get $path | toJson }}
{{- end }}
