{{- if and .Values.standalone .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hooktrim.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "hooktrim.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "hooktrim.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: hooktrim-admin
      interval: {{ quote .Values.podMonitor.interval }}
{{- end }}
