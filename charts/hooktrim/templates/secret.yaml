{{- if and .Values.standalone (not .Values.tls.existingSecret) (not .Values.tls.certManager.enabled) }}
{{- if .Values.tls.caBundle }}
{{- fail "tls.caBundle did not sign the certificate that the chart generates: unset it, or set tls.existingSecret or tls.certManager.enabled" }}
{{- end }}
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
