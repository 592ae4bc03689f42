{{- $name := printf "%s-webhook" (include "fleet.fullname" .) }}
{{- $webhook := .Values.webhook }}
{{- $selector := include "fleet.selector" (list . "webhook") }}
{{- $certDir := $webhook.certDir | default "/etc/fleet/certificate" }}
{{- if $webhook.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleet.metadata" (list . (include "fleet.webhookAccount" .)) | nindent 2 }}
  annotations: {{ toJson $webhook.serviceAccount.annotations }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleet.metadata" (list . (include "fleet.serviceName" (list . "webhook"))) | nindent 2 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: webhook, port: {{ $webhook.servicePort }}, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fleet.metadata" (list . $name) | nindent 2 }}
spec:
  {{- if not $webhook.autoscaling.enabled }}
  replicas: {{ $webhook.replicaCount }}
  {{- end }}
  strategy:
    {{- /* On the node's network, a new pod may need the old one's ports. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 $webhook.hostNetwork }}}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "fleet.webhookAccount" . | quote }}
      {{- include "fleet.podSettings" . | nindent 6 }}
      {{- if $webhook.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with $webhook.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range $webhook.topologySpreadConstraints }}
        - {{ toJson . }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ fromYaml $selector | toJson }}
        {{- end }}
        {{- end }}
      containers:
        - name: webhook
          image: {{ include "fleet.image" (list . $webhook.image) | quote }}
          imagePullPolicy: {{ $webhook.image.pullPolicy }}
          command: [/fleet-webhook]
          args:
            {{- include "fleet.serverArgs" . | nindent 12 }}
            - --webhook-port={{ $webhook.port }}
            - --webhook-cert-path={{ $certDir }}
            {{- if not $webhook.certManager.enabled }}
            - --webhook-cert-name={{ $webhook.certName }}
            - --webhook-cert-key={{ $webhook.certKey }}
            {{- end }}
            - --shutdown-delay=5s
            - --controller-user=system:serviceaccount:{{ .Release.Namespace }}:{{ include "fleet.controllerAccount" . }}
            {{- if or .Values.controllers.externalAttributeSync.allowCIDRs (.Values.rollouts).allowCIDRs }}
            - --rule=source-address=warn
            {{- end }}
            {{- if .Values.labelGuard.enabled }}
            - --rule=volatile-label={{ .Values.labelGuard.action }}
            - --custom-resources
            {{- range .Values.labelGuard.kinds }}
            {{- if .copiesLabels }}
            - {{ printf "--label-copying-kind=%s/%s" .group .kind | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.labelGuard.volatileLabels }}
            - {{ printf "--volatile-label=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- with $webhook.alloyVersion }}
            - {{ printf "--alloy-version=%s" . | quote }}
            {{- end }}
            {{- with $webhook.alloyStability }}
            - --alloy-stability={{ . }}
            {{- end }}
            {{- range $id, $action := $webhook.rules }}
            {{- /* YAML reads a bare off as false. */}}
            - {{ printf "--rule=%s=%s" $id ($action | default "off") | quote }}
            {{- end }}
            {{- range $webhook.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $webhook.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          resources: {{ toJson $webhook.resources }}
          {{- include "fleet.containerSettings" . | nindent 10 }}
            - {name: webhook, containerPort: {{ $webhook.port }}}
          volumeMounts:
            - {name: certificate, mountPath: {{ quote $certDir }}, readOnly: true}
            {{- range $webhook.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: certificate
          secret: {secretName: {{ $webhook.certSecretName | default (printf "%s-certs" $name) | quote }}}
        {{- range $webhook.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if and $webhook.podDisruptionBudget.enabled (or $webhook.autoscaling.enabled (gt (int $webhook.replicaCount) 1)) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fleet.metadata" (list . $name) | nindent 2 }}
spec:
  maxUnavailable: {{ $webhook.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
{{- if $webhook.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "fleet.metadata" (list . $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ quote $name }}}
  minReplicas: {{ $webhook.autoscaling.minReplicas }}
  maxReplicas: {{ $webhook.autoscaling.maxReplicas }}
  metrics:
    {{- range $resource, $target := dict "cpu" $webhook.autoscaling.targetCPUUtilizationPercentage "memory" $webhook.autoscaling.targetMemoryUtilizationPercentage }}
    {{- if $target }}
    - type: Resource
      resource:
        name: {{ $resource }}
        target: {type: Utilization, averageUtilization: {{ $target }}}
    {{- end }}
    {{- end }}
{{- end }}
