{{- if .Values.standalone }}
apiVersion: v1
kind: Service
metadata:
  {{- include "hooktrim.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "hooktrim.selectorLabels" . | nindent 4 }}
  ports:
    - name: https
      port: {{ int .Values.service.port }}
      targetPort: hooktrim
{{- end }}
