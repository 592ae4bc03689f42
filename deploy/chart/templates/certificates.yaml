{{- if .Values.webhook.certManager.enabled }}
{{- $name := printf "%s-webhook" (include "fleet.fullname" .) }}
{{- $service := include "fleet.serviceName" (list . "webhook") }}
{{- $issuer := .Values.webhook.certManager.issuerRef }}
{{- if not $issuer.name }}
{{- $issuer = dict "kind" "Issuer" "name" (printf "%s-ca" $name) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fleet.metadata" (list . (printf "%s-root" $name)) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fleet.metadata" (list . $issuer.name) | nindent 2 }}
spec:
  isCA: true
  commonName: fleet-webhook-ca
  secretName: {{ $issuer.name }}
  duration: 87600h
  {{- /* With the same key, even a renewed CA vouches for the certificate in use. */}}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fleet.metadata" (list . $issuer.name) | nindent 2 }}
spec:
  ca: {secretName: {{ $issuer.name }}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fleet.metadata" (list . $name) | nindent 2 }}
spec:
  secretName: {{ $name }}-certs
  dnsNames:
    - {{ $service }}.{{ .Release.Namespace }}.svc
    - {{ $service }}.{{ .Release.Namespace }}.svc.cluster.local
  issuerRef: {{ toJson $issuer }}
{{- end }}
