{{- $name := include "fleet.fullname" . }}
{{- $webhook := .Values.webhook }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}-validating-webhook
  labels:
    {{- include "fleet.labels" . | nindent 4 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    {{- /* Our own CA is injected from its own Certificate, which a renewal of the pods' does not touch. */}}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-webhook{{ if not $webhook.certManager.issuerRef.name }}-ca{{ end }}
  {{- end }}
webhooks:
  {{- /* Every kind, whichever controllers are on: an object stored today can take effect tomorrow. */}}
  {{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
  {{- $crd := ($.Files.Get $path | fromYaml).spec }}
  {{- $namespaced := eq $crd.scope "Namespaced" }}
  - name: v{{ $crd.names.singular }}.kb.io
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      {{- if not $webhook.certManager.enabled }}
      caBundle: {{ quote $webhook.caBundle }}
      {{- end }}
      service:
        namespace: {{ quote $.Release.Namespace }}
        name: {{ include "fleet.serviceName" (list $ "webhook") }}
        port: {{ $webhook.servicePort }}
        path: /validate-fleetmanagement-grafana-com-v1alpha1-{{ $crd.names.singular }}
    rules:
      - apiGroups: [{{ $crd.group }}]
        apiVersions: [v1alpha1]
        resources: [{{ $crd.names.plural }}]
        operations: [CREATE, UPDATE{{ if and $namespaced $.Values.controllers.tenantPolicy.enabled }}, DELETE{{ end }}]
    {{- if and $namespaced $.Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $.Values.watchNamespaces }}}
    {{- end }}
    {{- if semverCompare ">=1.29.0-0" $.Capabilities.KubeVersion.Version }}
    {{- /* The webhook admits the rest unseen. Not asking it lets finalizers come off while it is down. */}}
    matchConditions:
      - name: spec-or-steering-changes
        expression: >-
          request.operation != 'UPDATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec ||
          ['fleetmanagement.grafana.com/import-mode', 'fleetmanagement.grafana.com/fleet-pipeline-id'].exists(key,
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
    {{- end }}
  {{- end }}
