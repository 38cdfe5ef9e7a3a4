{{- if and .Values.standalone (not .Values.tls.existingSecret) (not .Values.tls.certManager.enabled) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "hooktrim.tlsSecret" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hooktrim.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- include "hooktrim.generatedTLS" . | nindent 2 }}
{{- end }}
