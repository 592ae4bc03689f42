{{- with .Values.registryCredentials }}
{{- if .server }}
{{- $login := dict "username" .username "password" .password "auth" (printf "%s:%s" .username .password | b64enc) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "fleet.metadata" (list $ (printf "%s-registry" (include "fleet.fullname" $))) | nindent 2 }}
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: {{ dict "auths" (dict .server $login) | toJson | b64enc | quote }}
{{- end }}
{{- end }}
