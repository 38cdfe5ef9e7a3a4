{{- if and .Values.standalone .Values.webhook.enabled }}
{{- $webhook := .Values.webhook }}
{{- if not $webhook.type }}
{{- fail "set webhook.type to Mutating or Validating, as in the webhook's own configuration" }}
{{- end }}
{{- if not $webhook.rules }}
{{- fail "set webhook.rules to the operations and resources that the webhook is for" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $webhook.type }}WebhookConfiguration
metadata:
  # The object belongs to no namespace, and two namespaces may hold releases of one name.
  name: {{ include "hooktrim.fullname" . }}.{{ .Release.Namespace }}
  labels:
    {{- include "hooktrim.labels" . | nindent 4 }}
  {{- $annotations := dict }}
  {{- if and .Values.tls.certManager.enabled (not .Values.tls.caBundle) }}
  {{- $annotations = dict "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "hooktrim.fullname" .)) }}
  {{- end }}
  {{- with merge dict (default dict $webhook.annotations) $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: {{ default (include "hooktrim.serviceHost" .) $webhook.name | quote }}
    clientConfig:
      {{- with include "hooktrim.caBundle" . }}
      caBundle: {{ . }}
      {{- end }}
      service:
        name: {{ include "hooktrim.fullname" . | quote }}
        namespace: {{ quote .Release.Namespace }}
        port: {{ int .Values.service.port }}
        path: {{ quote $webhook.path }}
    {{- pick $webhook "rules" "failurePolicy" "timeoutSeconds" "sideEffects" "matchPolicy" "admissionReviewVersions" | toYaml | nindent 4 }}
    {{- if eq $webhook.type "Mutating" }}
    reinvocationPolicy: {{ $webhook.reinvocationPolicy }}
    {{- end }}
    namespaceSelector:
      {{- with $webhook.namespaceSelector.matchLabels }}
      matchLabels:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ include "hooktrim.excludedNamespaces" . }}
        {{- with $webhook.namespaceSelector.matchExpressions }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- range $field := list "objectSelector" "matchConditions" }}
    {{- with get $webhook $field }}
    {{ $field }}:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- end }}
{{- end }}
