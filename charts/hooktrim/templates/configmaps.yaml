{{- if .Values.trim.config }}
{{- include "hooktrim.checkRules" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hooktrim.fullname" $ }}-rules
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "hooktrim.labels" $ | nindent 4 }}
data:
  {{- dict "rules.yaml" (include "hooktrim.rulesFile" .) | toYaml | nindent 2 }}
{{- end }}
{{- with .Values.upstream.ca.pem }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hooktrim.fullname" $ }}-upstream-ca
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "hooktrim.labels" $ | nindent 4 }}
data:
  {{- dict $.Values.upstream.ca.key . | toYaml | nindent 2 }}
{{- end }}
