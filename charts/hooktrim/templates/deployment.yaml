{{- if .Values.standalone }}
{{- $url := .Values.upstream.url }}
{{- if not (or $url .Values.library) }}
{{- fail "set upstream.url to the webhook's address, such as https://injector.platform.svc:443" }}
{{- end }}
{{- $local := has (urlParse $url).hostname (list "127.0.0.1" "::1" "localhost") }}
{{- if and (hasPrefix "http://" $url) (not $local) (not .Values.upstream.insecure) }}
{{- fail "upstream.url is plain HTTP, and objects hold secrets: use https, or set upstream.insecure=true" }}
{{- end }}
{{- if and (not .Values.upstream.function) (regexMatch "://[^/]+/." $url) }}
{{- fail "upstream.url must end after the port: each request brings its own path, which is webhook.path" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hooktrim.metadata" . | nindent 2 }}
spec:
  {{- with include "hooktrim.replicas" . }}
  replicas: {{ . }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "hooktrim.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "hooktrim.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := dict }}
      {{- with include "hooktrim.rulesFile" . }}
      {{- /* New rules start new pods, so hooktrim itself reads them during this upgrade. */}}
      {{- $annotations = dict "checksum/rules" (sha256sum .) }}
      {{- end }}
      {{- with merge $annotations (default dict .Values.podAnnotations) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: {{ not (empty .Values.serviceAccountName) }}
      # A Service's variables start with its name, and could be taken for HOOKTRIM_* settings.
      enableServiceLinks: false
      # The drain, then the longest time that the API server gives a webhook.
      terminationGracePeriodSeconds: {{ add .Values.drainDelaySeconds 30 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if .Values.topologySpread.enabled }}
      topologySpreadConstraints:
        {{- range .Values.topologySpread.topologyKeys }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: {{ $.Values.topologySpread.whenUnsatisfiable }}
          labelSelector:
            matchLabels:
              {{- include "hooktrim.selectorLabels" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        {{- include "hooktrim.container" (dict "chart" . "url" $url "tlsVolume" "hooktrim-tls") | nindent 8 }}
      volumes:
        - name: hooktrim-tls
          secret:
            secretName: {{ include "hooktrim.tlsSecret" . | quote }}
        {{- include "hooktrim.volumes" . | trim | nindent 8 }}
{{- end }}
