{{- $name := include "fleet.fullname" . }}
{{- $fleet := .Values.fleetManagement }}
{{- $keys := $fleet.existingSecretKeys }}
{{- $on := .Values.controllers }}
{{- $secret := include "fleet.existingSecret" . }}
{{- $selector := include "fleet.selector" (list . "controller-manager") }}
{{- if not $secret }}
{{- $secret = printf "%s-credentials" $name }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "fleet.metadata" (list . $secret) | nindent 2 }}
data:
  {{ $keys.baseUrl | quote }}: {{ $fleet.baseUrl | b64enc | quote }}
  {{- /* A number from a values file is a float, which would print with an exponent. */}}
  {{ $keys.username | quote }}: {{ ternary $fleet.username (int64 $fleet.username) (kindIs "string" $fleet.username) | toString | b64enc | quote }}
  {{ $keys.password | quote }}: {{ $fleet.password | b64enc | quote }}
{{- end }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleet.metadata" (list . (include "fleet.controllerAccount" .)) | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: {{ .Values.serviceAccount.automount }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fleet.metadata" (list . $name) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy: {{ ternary (pick .Values.updateStrategy "type") .Values.updateStrategy (eq .Values.updateStrategy.type "Recreate") | toJson }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "fleet.controllerAccount" . | quote }}
      {{- include "fleet.podSettings" . | nindent 6 }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else if gt (int .Values.replicaCount) 1 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{ fromYaml $selector | toJson }}
      {{- end }}
      containers:
        - name: manager
          image: {{ include "fleet.image" (list . .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/fleet-controller]
          args:
            {{- include "fleet.serverArgs" . | nindent 12 }}
            - --fleet-credentials-dir=/etc/fleet/credentials
            {{- if $fleet.caSecret }}
            - --fleet-ca-file=/etc/fleet/ca/ca.crt
            {{- end }}
            - --fleet-api-rps={{ $fleet.apiRatePerSecond }}
            - --fleet-api-burst={{ $fleet.apiBurst | default $fleet.apiRateBurst | int }}
            - --resync-interval={{ .Values.resyncInterval }}
            - --drift={{ .Values.drift }}
            {{- /* An upgrade with --reuse-values has neither of these values. */}}
            {{- if eq (toString .Values.deliveryStatus) "false" }}
            - --delivery-status=false
            {{- end }}
            {{- range (.Values.rollouts).allowCIDRs }}
            - {{ printf "--source-allow-cidr=%s" . | quote }}
            {{- end }}
            - --adopt-existing={{ .Values.adoptExisting }}
            - --default-deletion-policy={{ .Values.defaultDeletionPolicy }}
            - --max-pipeline-deletions={{ int .Values.deletionBrake.pipelines }}
            - --max-collector-deletions={{ int .Values.deletionBrake.collectors }}
            {{- with .Values.lossBrake }}
            - --max-loss-percent={{ int .percent }}
            - --max-loss-collectors={{ int .collectors }}
            {{- end }}
            {{- with .Values.clusterId }}
            - {{ printf "--cluster-id=%s" . | quote }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - {{ printf "--watch-namespace=%s" . | quote }}
            {{- end }}
            - --leader-elect={{ .Values.leaderElection.enabled }}
            - --leader-election-lease-duration={{ .Values.leaderElection.leaseDuration }}
            - --leader-election-renew-deadline={{ .Values.leaderElection.renewDeadline }}
            - --leader-election-retry-period={{ .Values.leaderElection.retryPeriod }}
            - --enable-pipeline-controller={{ $on.pipeline.enabled }}
            - --enable-collector-controller={{ $on.collector.enabled }}
            - --enable-policy-controller={{ $on.remoteAttributePolicy.enabled }}
            - --enable-external-sync-controller={{ $on.externalAttributeSync.enabled }}
            {{- if ($on.clusterAttributes).enabled }}
            - --enable-cluster-attributes
            {{- end }}
            - --enable-collector-discovery-controller={{ $on.collectorDiscovery.enabled }}
            - --enable-pipeline-discovery-controller={{ $on.pipelineDiscovery.enabled }}
            - --controller-policy-max-concurrent={{ $on.remoteAttributePolicy.maxConcurrent }}
            - --controller-sync-max-concurrent={{ $on.externalAttributeSync.maxConcurrent }}
            - --controller-discovery-max-concurrent={{ $on.collectorDiscovery.maxConcurrent }}
            - --controller-pipeline-discovery-max-concurrent={{ $on.pipelineDiscovery.maxConcurrent }}
            {{- if or $on.externalAttributeSync.enabled ($on.clusterAttributes).enabled }}
            {{- with $on.externalAttributeSync.maxCells }}
            - --source-max-cells={{ int64 . }}
            {{- end }}
            {{- with $on.externalAttributeSync.maxMiB }}
            - --source-max-mib={{ int64 . }}
            {{- end }}
            - --controller-sync-target-rate={{ $on.externalAttributeSync.sourceTargetRate }}
            - --controller-sync-target-burst={{ $on.externalAttributeSync.sourceTargetBurst }}
            {{- range $on.externalAttributeSync.allowCIDRs }}
            - {{ printf "--source-allow-cidr=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          {{- include "fleet.containerSettings" . | nindent 10 }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/fleet/credentials, readOnly: true}
            {{- if $fleet.caSecret }}
            - {name: fleet-ca, mountPath: /etc/fleet/ca, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: credentials
          secret:
            secretName: {{ quote $secret }}
            items:
              - {key: {{ quote $keys.baseUrl }}, path: base-url}
              - {key: {{ quote $keys.username }}, path: username}
              - {key: {{ quote $keys.password }}, path: password}
        {{- with $fleet.caSecret }}
        - name: fleet-ca
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicaCount) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fleet.metadata" (list . $name) | nindent 2 }}
spec:
  {{- omit .Values.podDisruptionBudget "enabled" | toYaml | nindent 2 }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
