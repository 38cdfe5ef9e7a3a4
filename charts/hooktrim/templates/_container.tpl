{{/*
The proxy as a sidecar, for a chart that has this one as a dependency with `standalone: false`.

    containers:
      - name: webhook
        ...
      {{- include "hooktrim.sidecar" (dict "chart" .Subcharts.hooktrim "webhookPort" 9443 "tlsVolume" "cert") | nindent 6 }}
    volumes:
      - name: cert
        ...
      {{- include "hooktrim.volumes" .Subcharts.hooktrim | nindent 6 }}

chart        this chart's context
webhookPort  where the webhook listens, with TLS
tlsVolume    the pod's volume with the serving certificate
portName     the name for the Service's targetPort; "hooktrim" by default

The sidecar calls the pod's own address, and serves the pair in that volume that the webhook presents.
With upstream.url, upstream.ca or upstream.function it calls that URL, or else 127.0.0.1, and serves
certFile and keyFile from the volume, which are tls.crt and tls.key by default.
*/}}
{{- define "hooktrim.sidecar" -}}
{{- $chart := required "hooktrim.sidecar needs chart, such as .Subcharts.hooktrim" .chart -}}
{{- if $chart.Values.library -}}
{{- fail "library is for the standalone chart: a program on the library needs no sidecar" -}}
{{- end -}}
{{- $port := required "hooktrim.sidecar needs webhookPort" .webhookPort | int -}}
{{- range $name, $own := $chart.Values.ports -}}
{{- if eq (int $own) $port -}}
{{- fail (printf "the webhook has port %d: set hooktrim's ports.%s to another" $port $name) -}}
{{- end -}}
{{- end -}}
{{- $upstream := $chart.Values.upstream -}}
{{- $standsIn := not (or $upstream.url $upstream.function (include "hooktrim.verifiesUpstream" $chart)) -}}
{{- $url := default (printf "https://%s:%d" (ternary "[$(POD_IP)]" "127.0.0.1" $standsIn) $port) $upstream.url -}}
{{- include "hooktrim.container" (merge (dict "url" $url "standsIn" $standsIn) .) -}}
{{- end -}}

{{/* The volumes that the container needs besides its certificate: none, with the default values. */}}
{{- define "hooktrim.volumes" -}}
{{- $upstream := .Values.upstream -}}
{{- if include "hooktrim.verifiesUpstream" . }}
- name: hooktrim-upstream-ca
  {{- if $upstream.ca.secret }}
  secret:
    secretName: {{ quote $upstream.ca.secret }}
  {{- else if $upstream.ca.pem }}
  configMap:
    name: {{ include "hooktrim.fullname" . }}-upstream-ca
  {{- else }}
  configMap:
    name: {{ default "kube-root-ca.crt" $upstream.ca.configMap | quote }}
  {{- end }}
    items:
      - key: {{ quote $upstream.ca.key }}
        path: ca.crt
{{- end }}
{{- with $upstream.clientCertSecret }}
- name: hooktrim-client
  secret:
    secretName: {{ quote . }}
{{- end }}
{{- if .Values.trim.config }}
- name: hooktrim-rules
  configMap:
    name: {{ include "hooktrim.fullname" . }}-rules
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Not empty if the webhook's certificate is checked. A sidecar's call never leaves its pod. */}}
{{- define "hooktrim.verifiesUpstream" -}}
{{- with .Values.upstream -}}
{{- if gt (len (compact (list .ca.secret .ca.configMap .ca.pem))) 1 -}}
{{- fail "set only one of upstream.ca.secret, upstream.ca.configMap and upstream.ca.pem" -}}
{{- end -}}
{{- $named := or .ca.secret .ca.configMap .ca.pem -}}
{{- if and (not $.Values.library) (not (hasPrefix "http://" .url)) (or $named (and $.Values.standalone (not .insecure))) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{- define "hooktrim.container" -}}
{{- $chart := .chart -}}
{{- $values := $chart.Values -}}
- name: hooktrim
  image: {{ include "hooktrim.image" $chart | quote }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  workingDir: /etc/hooktrim
  {{- if $values.library }}
  {{- with $values.extraArgs }}
  args:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  env:
    {{- concat (include "hooktrim.env" . | fromYamlArray) $values.extraEnv | toYaml | nindent 4 }}
  {{- else }}
  args:
    - "serve"
    {{- range include "hooktrim.flags" . | fromYamlArray }}
    - {{ quote . }}
    {{- end }}
    {{- range $values.extraArgs }}
    - {{ quote . }}
    {{- end }}
  {{- $podIP := dict "name" "POD_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP")) }}
  {{- with concat (ternary list (list $podIP) (empty .standsIn)) $values.extraEnv }}
  env:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  ports:
    - name: {{ default "hooktrim" .portName | quote }}
      containerPort: {{ int $values.ports.https }}
    - name: hooktrim-admin
      containerPort: {{ int $values.ports.admin }}
  readinessProbe:
    httpGet: {path: /readyz, port: hooktrim-admin}
    periodSeconds: 2
    timeoutSeconds: 5
  livenessProbe:
    httpGet: {path: /livez, port: hooktrim-admin}
    timeoutSeconds: 5
  resources:
    {{- toYaml $values.resources | nindent 4 }}
  securityContext:
    {{- toYaml $values.securityContext | nindent 4 }}
  volumeMounts:
    - name: {{ required "hooktrim.sidecar needs tlsVolume" .tlsVolume | quote }}
      mountPath: /etc/hooktrim/tls
      readOnly: true
    {{- if include "hooktrim.verifiesUpstream" $chart }}
    - name: hooktrim-upstream-ca
      mountPath: /etc/hooktrim/upstream
      readOnly: true
    {{- end }}
    {{- if $values.upstream.clientCertSecret }}
    - name: hooktrim-client
      mountPath: /etc/hooktrim/client
      readOnly: true
    {{- end }}
    {{- if $values.trim.config }}
    - name: hooktrim-rules
      mountPath: /etc/hooktrim/rules
      readOnly: true
    {{- end }}
    {{- with $values.extraVolumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{/* The flags as variables, for a program on the library. A repeated flag becomes a list with commas. */}}
{{- define "hooktrim.env" -}}
{{- $values := .chart.Values -}}
{{- with $values.upstream -}}
{{- if or .url .function .serverName .insecure .clientCertSecret .ca.secret .ca.configMap .ca.pem $values.observe -}}
{{- fail "a program on the library has no upstream to call or observe: of upstream, set only resend" -}}
{{- end -}}
{{- end -}}
{{- if not (has $values.maxConcurrency (list nil "auto")) -}}
{{- fail "a program on the library has no upstream to queue calls for: leave maxConcurrency as it is" -}}
{{- end -}}
{{- $variables := dict -}}
{{- range include "hooktrim.flags" . | fromYamlArray -}}
{{- $parts := splitn "=" 2 (trimPrefix "--" .) -}}
{{- $name := printf "HOOKTRIM_%s" (upper $parts._0 | replace "-" "_") -}}
{{- $_ := set $variables $name (append (default list (get $variables $name)) (default "true" $parts._1)) -}}
{{- end -}}
{{- range $name, $list := $variables }}
- {name: {{ $name }}, value: {{ join "," $list | quote }}}
{{- end }}
{{- end -}}

{{- define "hooktrim.flags" -}}
{{- $values := .chart.Values -}}
{{- $upstream := $values.upstream -}}
- --listen=0.0.0.0:{{ int $values.ports.https }}
- --admin-listen=0.0.0.0:{{ int $values.ports.admin }}
{{- if .standsIn }}
- --tls-dir=tls
{{- else }}
- {{ printf "--tls-cert=tls/%s" (default "tls.crt" .certFile) | quote }}
- {{ printf "--tls-key=tls/%s" (default "tls.key" .keyFile) | quote }}
{{- end }}
- --wait-for-certs
{{- with .url }}
- {{ printf "--%s=%s" (ternary "function" "upstream" $upstream.function) . | quote }}
{{- end }}
{{- if eq (toString $upstream.functionInput) "request" }}
{{- if not $upstream.function }}
{{- fail "upstream.functionInput is for a function: set upstream.function too" }}
{{- end }}
- --function-input=request
{{- end }}
{{- if include "hooktrim.verifiesUpstream" .chart }}
- --upstream-ca=upstream/ca.crt
{{- else if $upstream.insecure }}
- --upstream-insecure
{{- end }}
{{- with $upstream.serverName }}
- {{ printf "--upstream-server-name=%s" . | quote }}
{{- end }}
{{- if $upstream.clientCertSecret }}
- --upstream-cert=client/tls.crt
- --upstream-key=client/tls.key
{{- end }}
{{- if not $upstream.resend }}
- --no-resend
{{- end }}
{{- with $values.trim }}
{{- if and .config (or .drop .keep .protect) }}
{{- fail "trim.config holds all the rules: move trim.drop, keep and protect into it" }}
{{- else if .config }}
- --config=rules/rules.yaml
{{- end }}
{{- with .managedFields }}
- --managed-fields={{ . }}
{{- end }}
{{- end }}
{{- range $flag := list "drop" "keep" "protect" }}
{{- range get $values.trim $flag }}
- {{ printf "--%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- if and $values.observe $upstream.function }}
{{- fail "observe is for a webhook: a function's answer cannot be relayed unchanged" }}
{{- else if $values.observe }}
- --observe
{{- end }}
{{- with float64 $values.verifySample }}
- --verify-sample={{ . }}
{{- range $values.verifyIgnore }}
- {{ printf "--verify-ignore=%s" . | quote }}
{{- end }}
{{- /* Under --reuse-values from an older chart, the value is missing. */}}
{{- if eq (toString $values.verifySuspend) "false" }}
- --no-suspend
{{- end }}
{{- end }}
{{- with $values.reuse }}
{{- include "hooktrim.checkReuse" (list "reuse" . $values) }}
- --reuse={{ . }}
{{- end }}
{{- if has (toString $values.maxConcurrency) (list "off" "false") }}
- --max-concurrency=off
{{- else if int $values.maxConcurrency }}
- --max-concurrency={{ int $values.maxConcurrency }}
{{- end }}
- --memory-budget={{ $values.memoryBudget }}
- --drain-delay={{ int $values.drainDelaySeconds }}s
- --log-format={{ $values.logFormat }}
{{- end -}}
