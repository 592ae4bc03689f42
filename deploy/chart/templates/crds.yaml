{{- if .Values.crds.install }}
{{- /* Deleting a CRD deletes every object of it, and so every pipeline. No tool may do that unasked. */}}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "argocd.argoproj.io/sync-wave" "-1"
  "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" $keep }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
